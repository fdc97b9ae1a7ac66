"""Reading and writing settings."""

from typing import Any, Literal

from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.files import AbsolutePath


class ConfigLayerSource(WireModel):
    type: Literal["user", "sessionFlags"]
    file: str | None = None
    profile: str | None = None


class ConfigLayerMetadata(WireModel):
    name: ConfigLayerSource
    version: str


class ConfigLayer(ConfigLayerMetadata):
    config: JsonObject


class ConfigReadParams(WireModel):
    include_layers: bool | None = None


class ConfigReadResponse(WireModel):
    config: JsonObject
    origins: dict[str, ConfigLayerMetadata]
    layers: list[ConfigLayer] | None = None


class ConfigRequirementsReadResponse(WireModel):
    requirements: None = None


class ConfigEdit(WireModel):
    key_path: str
    value: Any
    merge_strategy: Literal["replace", "upsert"]


class ConfigWriteParams(WireModel):
    file_path: AbsolutePath | None = None
    expected_version: str | None = None


class ConfigValueWriteParams(ConfigWriteParams, ConfigEdit):
    """One edit. A null value deletes the key."""


class ConfigBatchWriteParams(ConfigWriteParams):
    edits: list[ConfigEdit]


class OverriddenMetadata(WireModel):
    message: str
    overriding_layer: ConfigLayerMetadata
    effective_value: Any


class ConfigWriteResponse(WireModel):
    status: Literal["ok", "okOverridden"]
    version: str
    file_path: str
    overridden_metadata: OverriddenMetadata | None = None
