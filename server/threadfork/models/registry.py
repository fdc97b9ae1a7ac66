"""Finds a provider's model, over HTTP or the offline `echo`, and what is known of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING

import anyio
from cachetools import LRUCache

from threadfork import limits
from threadfork.config.models import named_window, window_of
from threadfork.config.providers import ECHO, LOCAL, OPENROUTER, ProviderConfig, provider_not_found
from threadfork.config.schema import Config
from threadfork.history.items import Message, text_of
from threadfork.history.records import Failure, Usage
from threadfork.models import catalogue, served
from threadfork.models.catalogue import Facts
from threadfork.models.endpoint import Endpoint, endpoint_for
from threadfork.models.model import (
    MessageDone,
    Model,
    ModelError,
    ModelRequest,
    OnEvents,
    Stage,
    TextDelta,
)
from threadfork.models.proxies import NoClient

if TYPE_CHECKING:
    from threadfork.models.recovery import Mends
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


@dataclass(slots=True)
class Lessons:
    """What this process has learned of one model at one address."""

    said: served.Served | None = None
    window: int | None = None  # as a refusal named it
    mends: "Mends | None" = None

    def note_refusal(self, error: ModelError, window: int | None) -> None:
        if error.failure.kind == "connection":  # it may come back with other settings
            self.said = self.window = None
        elif window and window >= limits.LEAST_WINDOW:
            self.window = window


class Providers:
    """Gives the model of a provider, and owns the connections and lessons that all turns share."""

    def __init__(self) -> None:
        self._clients: dict[tuple[bool, str | None], Http] = {}  # by TLS, and by proxy
        self._loading = anyio.Lock()
        self._lessons = LRUCache[tuple[str, str, str, str], Lessons](limits.MODELS_REMEMBERED)
        self._remembering = Lock()  # `known_facts` is called from worker threads too

    async def model(self, config: Config, provider_id: str) -> Model:
        if provider_id == ECHO:
            return Echo()
        endpoint = _endpoint(config, provider_id)
        client = await self._client(endpoint)
        return client.model(endpoint, partial(self._lessons_of, config, provider_id))

    async def facts(
        self,
        config: Config,
        provider_id: str,
        model: str,
        request: Mapping[str, object],
        *,
        may_load: bool = True,
    ) -> Facts:
        """`known_facts`, after asking a server that knows better. It is asked only once."""
        lessons = self._lessons_of(config, provider_id, model)
        is_needed = provider_id in LOCAL or not named_window(model, config, request)
        if provider_id != ECHO and is_needed and not (lessons.said and lessons.said.is_final):
            endpoint = _endpoint(config, provider_id)
            is_new = provider_id == OPENROUTER and not catalogue.look_up(provider_id, model).window
            if is_new or served.is_local(endpoint):
                fetch = partial((await self._client(endpoint)).fetch, endpoint)
                lessons.said = await served.ask(fetch, endpoint, model, may_load=may_load)
        return self.known_facts(config, provider_id, model, request)

    def known_facts(
        self, config: Config, provider_id: str, model: str, request: Mapping[str, object]
    ) -> Facts:
        """The facts of a model: by the config, or else its server, or else the catalogue."""
        lessons = self._lessons_of(config, provider_id, model)
        said = lessons.said or served.Served()
        is_self_hosted = provider_id in LOCAL or (said.window and provider_id != OPENROUTER)
        facts = Facts() if is_self_hosted else catalogue.look_up(provider_id, model)
        known = min(filter(None, (said.window or facts.window, lessons.window)), default=None)
        window, warning = window_of(model, config, request, known), said.warning
        if said.window and window and window > said.window:
            warning = (
                f"The config gives `{model}` a window of {window} tokens, but its server has "
                f"{said.window}, and may drop the start of a long request. Make them agree."
            )
        vision = facts.vision if said.vision is None else said.vision
        facts = replace(facts, window=window, vision=vision, warning=warning)
        return catalogue.overridden(facts, config.models.get(model))

    async def offered(self, config: Config, provider_id: str) -> list[str]:
        """The models that a provider has for this user: none without its key."""
        try:
            endpoint = _endpoint(config, provider_id)
            if provider_id == OPENROUTER or served.is_local(endpoint):
                fetch = partial((await self._client(endpoint)).fetch, endpoint)
                if names := await served.names(fetch):
                    return names
        except ModelError:
            return []
        return catalogue.models_of(provider_id) if config.is_at_vendor(provider_id) else []

    async def get_models(self, endpoint: Endpoint) -> tuple[int, bytes]:
        """The HTTP status and the body of the list of models. Raises ModelError with no answer."""
        return await (await self._client(endpoint)).get(endpoint, served.MODELS)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def _lessons_of(self, config: Config, provider_id: str, model: str) -> Lessons:
        table = config.provider(provider_id) or ProviderConfig()
        with self._remembering:
            key = provider_id, table.base_url, table.wire_api, model
            return self._lessons.setdefault(key, Lessons())

    async def _client(self, endpoint: Endpoint) -> "Http":
        if (way := _way_to(endpoint)) not in self._clients:
            async with self._loading:
                if way not in self._clients:
                    self._clients[way] = await anyio.to_thread.run_sync(_load_http, *way)
        return self._clients[way]


def preload(config: Config) -> None:
    """Do the slow part of making the default provider's client. Blocks."""
    with suppress(ModelError):  # the turn that needs the client says so
        _load_http(*_way_to(_endpoint(config, config.default_provider)))


def _endpoint(config: Config, provider_id: str) -> Endpoint:
    if provider := config.provider(provider_id):
        return endpoint_for(provider_id, provider)
    advice = "to config.toml, or resume the thread with another `modelProvider`"
    raise ModelError(Failure(f"{provider_not_found(provider_id)} {advice}"))


def _way_to(endpoint: Endpoint) -> tuple[bool, str | None]:
    return endpoint.url.startswith("https:"), endpoint.proxy


def _load_http(secure: bool, proxy: str | None) -> "Http":
    from threadfork.models.remote import Http

    try:
        return Http(secure=secure, proxy=proxy)
    except NoClient as error:
        raise ModelError(Failure(str(error))) from None
