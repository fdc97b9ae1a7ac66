"""Reading and writing settings."""

from collections.abc import Sequence

from anyio import Lock
from anyio.to_thread import run_sync
from pydantic.alias_generators import to_camel

from threadfork.config import origins, writing
from threadfork.config.codex_keys import is_on
from threadfork.config.edit import parse_edit
from threadfork.config.layers import Layer, Layers
from threadfork.config.public import public
from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import DetailedRefusal, serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.config import (
    ConfigBatchWriteParams,
    ConfigEdit,
    ConfigReadParams,
    ConfigRequirements,
    ConfigValueWriteParams,
    ConfigWriteParams,
)

# Requests that are sent without waiting for replies take effect in their order.
_IN_ORDER = Lock(fast_acquire=True)
_SYSTEM_LAYERS = {"system": "system", "managed": "legacyManagedConfigTomlFromFile"}
_WRITE_ERROR_CODES = {
    "invalid-config": "configValidationError",
    "config-version-conflict": "configVersionConflict",
    "config-read-only": "configLayerReadonly",
}


@serves(methods.CONFIG_READ)
async def read(call: Call, params: ConfigReadParams) -> JsonObject:
    cwd = absolute("cwd", params.cwd) if params.cwd else None
    async with _IN_ORDER:
        layers = await run_sync(call.manager.config.layers, None, cwd)
    shown = origins.shown_layers(layers)
    stack = [_metadata(layers, each) | {"config": public(each.values)} for each in shown]
    return {
        "config": origins.effective(layers),
        "origins": {key: _metadata(layers, each) for key, each in origins.origins(layers).items()},
        "layers": stack if params.include_layers else None,
    }


@serves(methods.CONFIG_REQUIREMENTS_READ)
async def read_requirements(call: Call, params: Empty) -> JsonObject:
    required = await run_sync(call.manager.config.requirements)
    if not required.model_fields_set:
        return {"requirements": None}
    same = required.model_dump(include=set(ConfigRequirements.model_fields))
    modes = required.sandbox_modes
    return {
        "requirements": {to_camel(name): value for name, value in same.items()}
        | {
            "allowedSandboxModes": modes and [m for m in modes if m != "external-sandbox"],
            "featureRequirements": {k: is_on(v) for k, v in required.features.items()} or None,
        }
    }


@serves(methods.CONFIG_VALUE_WRITE)
async def write_value(call: Call, params: ConfigValueWriteParams) -> JsonObject:
    return await _write(call, [params], params)


@serves(methods.CONFIG_BATCH_WRITE)
async def write_batch(call: Call, params: ConfigBatchWriteParams) -> JsonObject:
    return await _write(call, params.edits, params)


async def _write(call: Call, asked: Sequence[ConfigEdit], params: ConfigWriteParams) -> JsonObject:
    try:
        edits = [parse_edit(e.key_path, e.value, merge=e.merge_strategy == "upsert") for e in asked]
        async with _IN_ORDER:
            layers = await run_sync(
                writing.write, call.manager.config, edits, params.file_path, params.expected_version
            )
    except Refusal as refusal:
        if code := _WRITE_ERROR_CODES.get(refusal.reason):
            raise DetailedRefusal(refusal, {"config_write_error_code": code}) from None
        raise
    overridden = None
    if hidden := origins.overriding(layers, edits):
        layer, value = hidden
        by = f"the profile `{layer.profile}`" if layer.profile else layer.path or "a -c flag"
        overridden = {
            "message": f"Saved, but overridden by {by}",
            "overridingLayer": _metadata(layers, layer),
            "effectiveValue": value,
        }
    return {
        "status": "okOverridden" if overridden else "ok",
        "version": layers.version,
        "filePath": str(call.manager.config.path),
        "overriddenMetadata": overridden,
    }


def _metadata(layers: Layers, layer: Layer) -> JsonObject:
    name: JsonObject = {"type": "sessionFlags"}
    if layer.path and layer.kind == "project":
        name = {"type": "project", "dotCodexFolder": str(layer.path.parent)}
    elif layer.kind in _SYSTEM_LAYERS:
        name = {"type": _SYSTEM_LAYERS[layer.kind], "file": str(layer.path)}
    elif layer.path:
        name = {"type": "user", "file": str(layer.path), "profile": layer.profile}
    return {"name": name, "version": origins.version(layers, layer)}
