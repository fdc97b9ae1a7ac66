"""The handshake."""

import sys

from threadfork import __version__, limits
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.jsontext import JsonObject
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import PROTOCOL_VERSION, methods
from threadfork_protocol.session import InitializeParams


@serves(methods.INITIALIZE)
async def initialize(call: Call, params: InitializeParams) -> JsonObject:
    call.client.initialize(params)
    call.manager.audience.join(call.client)
    if warning := _config_warning(call.manager.config):
        call.notify(methods.CONFIG_WARNING.name, warning)
    # Clients read the protocol's version from just after the first slash.
    name = params.client_info.name[: limits.LABEL_CHARS]
    name = "".join(c if c.isalnum() or c in "._-" else "_" for c in name) or "client"
    return {
        "userAgent": f"{name}/{PROTOCOL_VERSION} (threadfork {__version__})",
        "codexHome": str(call.manager.config.home),
        "platformFamily": "unix",
        "platformOs": "macos" if sys.platform == "darwin" else sys.platform,
    }


def _config_warning(source: ConfigSource) -> JsonObject | None:
    try:
        config = source.load()
    except ConfigError as error:
        position = {"line": error.line, "column": 1}
        return {
            "summary": f"Invalid configuration: {error.detail}",
            "details": "Threads can be listed and read, but not run, until this is fixed.",
            "path": error.path and str(error.path),
            "range": {"start": position, "end": position} if error.line else None,
        }
    if config.has_model:
        return None
    return {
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
