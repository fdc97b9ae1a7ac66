"""Reading and writing settings."""

from collections.abc import Sequence

from anyio.to_thread import run_sync

from threadfork.config import origins, writing
from threadfork.config.edit import parse_edit
from threadfork.config.public import public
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
    ConfigValueWriteParams,
    ConfigWriteParams,
)

_LANE = "config.toml"  # requests that are sent without waiting take effect in their order
_WRITE_ERROR_CODES = {
    "invalid-config": "configValidationError",
    "config-version-conflict": "configVersionConflict",
    "config-read-only": "configLayerReadonly",
}


@serves(methods.CONFIG_READ)
async def read(call: Call, params: ConfigReadParams) -> JsonObject:
    async with call.manager.lanes.enter(_LANE):
        layers = await run_sync(call.manager.config.layers)
    stack = [_metadata(each) | {"config": public(each.values)} for each in origins.stack(layers)]
    return {
        "config": origins.effective(layers),
        "origins": {key: _metadata(layer) for key, layer in origins.origins(layers).items()},
        "layers": stack if params.include_layers else None,
    }


@serves(methods.CONFIG_REQUIREMENTS_READ)
async def read_requirements(call: Call, params: Empty) -> JsonObject:
    return {"requirements": None}


@serves(methods.CONFIG_VALUE_WRITE)
async def write_value(call: Call, params: ConfigValueWriteParams) -> JsonObject:
    return await _write(call, [params], params)


@serves(methods.CONFIG_BATCH_WRITE)
async def write_batch(call: Call, params: ConfigBatchWriteParams) -> JsonObject:
    return await _write(call, params.edits, params)


async def _write(call: Call, asked: Sequence[ConfigEdit], params: ConfigWriteParams) -> JsonObject:
    try:
        edits = [parse_edit(e.key_path, e.value, merge=e.merge_strategy == "upsert") for e in asked]
        async with call.manager.lanes.enter(_LANE):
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
        by = f"the profile `{layer.profile}`" if layer.profile else "a -c flag"
        overridden = {
            "message": f"Saved, but overridden by {by}",
            "overridingLayer": _metadata(layer),
            "effectiveValue": value,
        }
    return {
        "status": "okOverridden" if overridden else "ok",
        "version": layers.version,
        "filePath": str(layers.path),
        "overriddenMetadata": overridden,
    }


def _metadata(layer: origins.Layer) -> JsonObject:
    user = {"type": "user", "file": str(layer.file), "profile": layer.profile}
    return {"name": user if layer.file else {"type": "sessionFlags"}, "version": layer.version}
