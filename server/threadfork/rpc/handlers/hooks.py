"""`hooks/list`."""

import os

from anyio.to_thread import run_sync

from threadfork.config.hooks import Hook, Hooks
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves_json
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.hooks import HooksListParams


@serves_json(methods.HOOKS_LIST)
async def list_hooks(call: Call, params: HooksListParams) -> JsonObject:
    if params.thread_id:
        config, cwd = call.manager.config_in_force(inputs.thread_id(params.thread_id))
        return {"data": [_entry(cwd, config.context.hooks)]}
    cwds = params.cwds or [os.getcwd()]
    return {"data": [await run_sync(_in_folder, call.manager.config, cwd) for cwd in cwds]}


def _in_folder(source: ConfigSource, cwd: str) -> JsonObject:
    try:
        return _entry(cwd, source.load(cwd=absolute("cwd", cwd)).context.hooks)
    except ConfigError as error:
        fault = {"path": str(error.path or source.path), "message": error.message}
        return _entry(cwd, Hooks()) | {"errors": [fault]}


def _entry(cwd: str, hooks: Hooks) -> JsonObject:
    unmet = [f"{name} cannot run, so threads are refused." for name in hooks.unmet.values()]
    rows = list(map(_row, hooks.listed))
    return {"cwd": cwd, "hooks": rows, "warnings": [*unmet, *hooks.warnings], "errors": []}


def _row(hook: Hook) -> JsonObject:
    return views.hook(hook) | {
        "key": hook.key,
        "command": hook.handler.command,
        "async": hook.handler.is_async,
        "matcher": hook.matcher,
        "timeoutSec": hook.seconds,
        "additionalContextLimit": hook.handler.context_tokens,
        "enabled": hook.enabled,
        "isManaged": hook.trust == "managed",
        "currentHash": hook.hash,
        "trustStatus": hook.trust,
    }
