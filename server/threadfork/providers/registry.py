"""From a provider's id to a model that can be asked."""

from typing import TYPE_CHECKING

import anyio

from threadfork.config.schema import ECHO, Config
from threadfork.config.source import provider_not_found
from threadfork.history.records import Failure
from threadfork.providers import chat, messages, responses
from threadfork.providers.echo import Echo
from threadfork.providers.endpoint import endpoint_for
from threadfork.providers.model import Model, ModelError
from threadfork.providers.remote import Api, Remote

if TYPE_CHECKING:
    from threadfork.providers.http import Http

_APIS: dict[str, Api] = {
    "responses": responses.prepare,
    "chat": chat.prepare,
    "messages": messages.prepare,
}


class Providers:
    def __init__(self) -> None:
        self._http: Http | None = None
        self._loading = anyio.Lock()

    async def model(self, config: Config, provider_id: str) -> Model:
        if provider_id == ECHO:
            return Echo()
        provider = config.provider(provider_id)
        if provider is None:
            advice = "to config.toml, or resume the thread with another `modelProvider`"
            raise ModelError(Failure(f"{provider_not_found(provider_id)} {advice}"))
        endpoint = endpoint_for(provider_id, provider)
        return Remote(await self._client(), endpoint, _APIS[provider.wire_api])

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    async def _client(self) -> "Http":
        if self._http is None:
            async with self._loading:
                self._http = self._http or await anyio.to_thread.run_sync(_load_http)
        return self._http


def _load_http() -> "Http":
    from threadfork.providers.http import Http

    try:
        return Http()
    except (ImportError, OSError, ValueError) as error:
        # Its text may hold a proxy's password.
        advice = "check the *_PROXY and SSL_CERT_* environment variables"
        raise ModelError(Failure(f"HTTP cannot start ({type(error).__name__}): {advice}")) from None
