"""The `config/*` methods and `configRequirements/read`: read and write settings."""

from collections.abc import Sequence

from anyio import Lock
from anyio.to_thread import run_sync
from pydantic.alias_generators import to_camel

from threadfork.config import origins, writing
from threadfork.config.codex_keys import is_on
from threadfork.config.layers import Layer, Layers
from threadfork.config.secrecy import public
from threadfork.config.writing import parse_edit
from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork_protocol import config as wire
from threadfork_protocol import methods
from threadfork_protocol.base import Empty

# Requests that are sent without waiting for replies take effect in their order.
IN_ORDER = Lock(fast_acquire=True)
_WRITE_ERROR_CODES = {
    "invalid-config": "configValidationError",
    "config-version-conflict": "configVersionConflict",
    "config-read-only": "configLayerReadonly",
}


@serves(methods.CONFIG_READ)
async def read(call: Call, params: wire.ConfigReadParams) -> wire.ConfigReadResponse:
    cwd = absolute("cwd", params.cwd) if params.cwd else None
    async with IN_ORDER:
        layers = await run_sync(call.manager.config.layers, None, cwd)
    stack = [
        wire.ConfigLayer(
            name=_source(each), version=origins.version(layers, each), config=public(each.values)
        )
        for each in origins.shown_layers(layers)
    ]
    return wire.ConfigReadResponse(
        config=origins.effective(layers),
        origins={key: _metadata(layers, each) for key, each in origins.origins(layers).items()},
        layers=stack if params.include_layers else None,
    )


@serves_json(methods.CONFIG_REQUIREMENTS_READ)
async def read_requirements(call: Call, params: Empty) -> JsonObject:
    required = await run_sync(call.manager.config.requirements)
    if not required.model_fields_set:
        return {"requirements": None}
    same = required.model_dump(include=set(wire.ConfigRequirements.model_fields))
    modes = required.sandbox_modes
    return {
        "requirements": {to_camel(name): value for name, value in same.items()}
        | {
            "allowedSandboxModes": modes and [m for m in modes if m != "external-sandbox"],
            "featureRequirements": {k: is_on(v) for k, v in required.features.items()} or None,
        }
    }


@serves(methods.CONFIG_VALUE_WRITE)
async def write_value(call: Call, params: wire.ConfigValueWriteParams) -> wire.ConfigWriteResponse:
    return await _write(call, [params], params)


@serves(methods.CONFIG_BATCH_WRITE)
async def write_batch(call: Call, params: wire.ConfigBatchWriteParams) -> wire.ConfigWriteResponse:
    return await _write(call, params.edits, params)


async def _write(
    call: Call, asked: Sequence[wire.ConfigEdit], params: wire.ConfigWriteParams
) -> wire.ConfigWriteResponse:
    try:
        edits = [parse_edit(e.key_path, e.value, merge=e.merge_strategy == "upsert") for e in asked]
        async with IN_ORDER:
            layers = await run_sync(
                writing.write, call.manager.config, edits, params.file_path, params.expected_version
            )
    except Refusal as refusal:
        if code := _WRITE_ERROR_CODES.get(refusal.reason):
            raise Refusal(refusal.reason, refusal.message, config_write_error_code=code) from None
        raise
    overridden = None
    if hidden := origins.overriding(layers, edits):
        layer, value = hidden
        by = f"the profile `{layer.profile}`" if layer.profile else layer.path or "a -c flag"
        overridden = wire.OverriddenMetadata(
            message=f"Saved, but overridden by {by}",
            overriding_layer=_metadata(layers, layer),
            effective_value=value,
        )
    return wire.ConfigWriteResponse(
        status="okOverridden" if overridden else "ok",
        version=layers.version,
        file_path=str(call.manager.config.path),
        overridden_metadata=overridden,
    )


def _metadata(layers: Layers, layer: Layer) -> wire.ConfigLayerMetadata:
    return wire.ConfigLayerMetadata(name=_source(layer), version=origins.version(layers, layer))


def _source(layer: Layer) -> wire.ConfigLayerSource:
    if layer.path and layer.kind == "project":
        return wire.ConfigLayerSource(type="project", dot_codex_folder=str(layer.path.parent))
    if layer.kind == "system":
        return wire.ConfigLayerSource(type="system", file=str(layer.path))
    if layer.kind == "managed":
        return wire.ConfigLayerSource(type="legacyManagedConfigTomlFromFile", file=str(layer.path))
    if layer.path:
        return wire.ConfigLayerSource(type="user", file=str(layer.path), profile=layer.profile)
    return wire.ConfigLayerSource(type="sessionFlags")
