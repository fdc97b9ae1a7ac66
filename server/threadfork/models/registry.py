"""Finds the model for a provider's id: one over HTTP, or `echo`, the offline stand-in."""

from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from threadfork import limits
from threadfork.config.providers import ECHO, ProviderConfig, provider_not_found
from threadfork.config.schema import Config
from threadfork.history.items import Message, text_of
from threadfork.history.records import Failure, Usage
from threadfork.models.endpoint import endpoint_for
from threadfork.models.model import (
    MessageDone,
    Model,
    ModelError,
    ModelRequest,
    OnEvents,
    Stage,
    TextDelta,
)

if TYPE_CHECKING:
    from threadfork.models.remote import Http

_EDGE = 10  # prompts quoted from each end of a long history
_QUOTE_CHARS = 200


class Echo:
    def retries(self, stage: Stage) -> int:
        return 0

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        messages = [entry for entry in request.context if isinstance(entry, Message)]
        prompts = [message for message in messages if message.role == "user"]
        answers = sum(message.role == "assistant" for message in messages)
        lines = [
            "[echo: not a language model] "
            f"I was given {len(prompts)} prompt(s) and {answers} earlier answer(s):"
        ]
        for number, prompt in enumerate(prompts, 1):
            if number <= _EDGE or number > len(prompts) - _EDGE:
                lines.append(f"\n{number}. {_quote(prompt)}")
        text = "".join(lines)
        given = sum(_estimate(text_of(message.parts)) for message in messages)
        usage = Usage(input=given, output=_estimate(text), total=given + _estimate(text))
        await on_events([*map(TextDelta, lines), MessageDone(text), usage])


def _quote(prompt: Message) -> str:
    text = text_of(prompt.parts)
    return " ".join(text[:_QUOTE_CHARS].split()) + ("…" if len(text) > _QUOTE_CHARS else "")


def _estimate(text: str) -> int:
    return -(-len(text.encode()) // limits.BYTES_PER_TOKEN)


class Providers:
    """Gives the model of a provider, and owns the HTTP connections that all models share."""

    def __init__(self) -> None:
        self._clients: dict[bool, Http] = {}  # by whether they speak TLS
        self._loading = anyio.Lock()

    async def model(self, config: Config, provider_id: str) -> Model:
        if provider_id == ECHO:
            return Echo()
        provider = config.provider(provider_id)
        if provider is None:
            advice = "to config.toml, or resume the thread with another `modelProvider`"
            raise ModelError(Failure(f"{provider_not_found(provider_id)} {advice}"))
        endpoint = endpoint_for(provider_id, provider)
        client = await self._client(_is_secure(provider))
        return client.model(endpoint)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def _client(self, secure: bool) -> "Http":
        if secure not in self._clients:
            async with self._loading:
                if secure not in self._clients:
                    self._clients[secure] = await anyio.to_thread.run_sync(_load_http, secure)
        return self._clients[secure]


def preload(config: Config) -> None:
    """Do the slow part of making the default provider's client. Blocks."""
    if provider := config.provider(config.default_provider):
        with suppress(ModelError):  # the turn that needs the client says so
            _load_http(_is_secure(provider))


def _is_secure(provider: ProviderConfig) -> bool:
    return urlsplit(provider.base_url).scheme == "https"


def _load_http(secure: bool) -> "Http":
    from threadfork.models.remote import Http

    try:
        return Http(secure=secure)
    except (ImportError, OSError, ValueError) as error:
        # Its text may hold a proxy's password.
        advice = "check the *_PROXY and SSL_CERT_* environment variables"
        raise ModelError(Failure(f"HTTP cannot start ({type(error).__name__}): {advice}")) from None
