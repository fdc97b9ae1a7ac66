"""All that a connection answers up to `initialize`. It needs neither threads nor the handlers."""

import sys
from collections.abc import Iterator, Sequence

from threadfork import __version__, limits
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import envelope
from threadfork.rpc.envelope import Answer, Rejected, Request
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.params import validated
from threadfork_protocol import PROTOCOL_VERSION
from threadfork_protocol.session import InitializeParams

# The table of methods has these too, but it loads every wire model.
INITIALIZE = "initialize"
CONFIG_WARNING = "configWarning"


class Handshake:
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
            f"model. Set `model` and `model_provider` in {source.path}."
        ),
        "details": (
            'With OPENAI_API_KEY or ANTHROPIC_API_KEY set, `model = "NAME"` is enough. For a local '
            'model, add `model_provider = "ollama"` or `"lmstudio"`, or name a '
            "[model_providers.ID] table that has a `base_url` and a `wire_api`."
        ),
        "path": str(source.path),
        "range": None,
    }
