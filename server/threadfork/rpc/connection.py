"""One client's connection: reads its messages, and answers them up to `initialize`.

Nothing that this module imports is slow to load, so that `initialize` is answered early. After
that, `session.py` serves the requests.
"""

import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio

from threadfork import __version__, limits
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import envelope
from threadfork.rpc.envelope import Answer, Notification, Rejected, Request, validated
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.transports.stream import Frame, Transport
from threadfork_protocol import PROTOCOL_VERSION
from threadfork_protocol.session import InitializeParams

# The table of methods has these too, but it loads every wire model.
INITIALIZE = "initialize"
CONFIG_WARNING = "configWarning"


Message = Request | Answer | Rejected


class Connection:
    """Reads and parses one client's messages, and keeps its outbox writing."""

    def __init__(self, transport: Transport, outbox: Outbox) -> None:
        self._transport = transport
        self.outbox = outbox
        self.handshake = Handshake(outbox)
        self.on_notification: Callable[[Notification], None] = lambda _: None
        self._frames: deque[Frame] = deque()
        self._waiting: Message | None = None
        self._patience = anyio.CancelScope()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Write queued messages in the background. On leaving, wait until all are written."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.outbox.run)
            yield
            with self._patience:
                await self.outbox.flushed()
            tasks.cancel_scope.cancel()

    async def greet(self, config: ConfigSource) -> None:
        """Answer messages until the client has initialized, or its input has ended."""
        while not self.handshake.params and (message := await self.take()):
            self.handshake.take(message, config)

    async def has_more(self) -> bool:
        """Waits for the next message that needs an answer. False if the input ends first."""
        with suppress(anyio.EndOfStream):
            while not self._waiting:
                if self._frames:
                    if isinstance(message := envelope.parse(self._frames.popleft()), Notification):
                        self.on_notification(message)
                    else:
                        self._waiting = message
                else:
                    await self.outbox.caught_up()
                    self._frames += await self._transport.receive()
        return self._waiting is not None

    def stop(self) -> None:
        """Read no more, and wait only briefly for a client that is not reading."""
        self._transport.stop_receiving()
        self.outbox.stop_waiting()
        self._patience.deadline = anyio.current_time() + limits.SHUTDOWN_FLUSH_SECONDS

    async def take(self) -> Message | None:
        """Return the next message, or None if the input has ended."""
        await self.has_more()
        message, self._waiting = self._waiting, None
        return message


class Handshake:
    """Answers `initialize`, and rejects every request that comes before it."""

    def __init__(self, outbox: Outbox) -> None:
        self.params: InitializeParams | None = None  # once it has succeeded
        self.tagged = False
        self.warned: set[str] = set()  # about keys of the config
        self._outbox = outbox

    def take(self, message: Request | Answer | Rejected, config: ConfigSource) -> None:
        if isinstance(message, Rejected):
            self._outbox.put(envelope.encode(message.reply(), tagged=message.tagged or self.tagged))
        elif isinstance(message, Request):
            self.tagged |= message.tagged
            for each in self._answers(message, config):
                self._outbox.put(envelope.encode(each, tagged=self.tagged))

    def _answers(self, request: Request, config: ConfigSource) -> Iterator[JsonObject]:
        if request.method != INITIALIZE:
            code = envelope.INVALID_REQUEST
            yield Rejected(request.id, code, "Not initialized", "not-initialized").reply()
            return
        try:
            self.params = validated(InitializeParams, request.params)
        except Refusal as fault:
            yield Rejected(request.id, envelope.INVALID_PARAMS, fault.message, fault.reason).reply()
            return
        yield {"id": request.id, "result": _result(self.params, config)}
        if CONFIG_WARNING not in opted_out(self.params):
            for warning in _config_warnings(config, self.warned):
                yield {"method": CONFIG_WARNING, "params": warning}


def opted_out(params: InitializeParams) -> set[str]:
    """The names of the notifications that the client asked not to get."""
    return set((params.capabilities and params.capabilities.opt_out_notification_methods) or ())


def _result(params: InitializeParams, config: ConfigSource) -> JsonObject:
    # Clients read the protocol's version from just after the first slash.
    name = params.client_info.name[: limits.LABEL_CHARS]
    name = "".join(c if c.isalnum() or c in "._-" else "_" for c in name) or "client"
    return {
        "userAgent": f"{name}/{PROTOCOL_VERSION} (threadfork {__version__})",
        "codexHome": str(config.home),
        "platformFamily": "unix",
        "platformOs": "macos" if sys.platform == "darwin" else sys.platform,
    }


def ignored_keys(warnings: Sequence[str]) -> JsonObject:
    """The params of one `configWarning`, with a line for each thing that is ignored."""
    return {"summary": "\n".join(warnings), "details": None, "path": None, "range": None}


def _config_warnings(source: ConfigSource, warned: set[str]) -> Iterator[JsonObject]:
    try:
        config = source.load()
    except ConfigError as error:
        position = {"line": error.line, "column": 1}
        yield {
            "summary": f"Invalid configuration: {error.detail}",
            "details": "Threads can be listed and read, but not run, until this is fixed.",
            "path": error.path and str(error.path),
            "range": {"start": position, "end": position} if error.line else None,
        }
        return
    if config.context.warnings:
        warned.update(config.context.warnings)
        yield ignored_keys(config.context.warnings)
    if config.model or config.has_model:
        return
    yield {
        "summary": (
            "No model is configured, so the offline `echo` provider answers. It is not a language "
            f"model. Run `threadfork init`, or set `model` and `model_provider` in {source.path}."
        ),
        "details": (
            'With OPENAI_API_KEY or ANTHROPIC_API_KEY set, `model = "NAME"` is enough. For a local '
            'model, add `model_provider = "ollama"` or `"lmstudio"`, or name a '
            "[model_providers.ID] table that has a `base_url` and a `wire_api`."
        ),
        "path": str(source.path),
        "range": None,
    }
