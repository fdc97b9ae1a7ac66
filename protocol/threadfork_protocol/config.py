"""Reading and writing settings."""

from typing import Any, Literal

from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.files import AbsolutePath, PathText
from threadfork_protocol.policies import ApprovalsReviewer, AskForApproval, SandboxMode


class ConfigLayerSource(WireModel):
    type: Literal["system", "user", "project", "sessionFlags", "legacyManagedConfigTomlFromFile"]
    file: str | None = None
    dot_codex_folder: str | None = None
    profile: str | None = None


class ConfigLayerMetadata(WireModel):
    name: ConfigLayerSource
    version: str


class ConfigLayer(ConfigLayerMetadata):
    config: JsonObject


class ConfigReadParams(WireModel):
    include_layers: bool | None = None
    cwd: PathText | None = None


class ConfigReadResponse(WireModel):
    config: JsonObject
    origins: dict[str, ConfigLayerMetadata]
    layers: list[ConfigLayer] | None = None


class ConfigRequirements(WireModel):
    """What the administrator's `requirements.toml` allows. A null sets no limit."""

    allow_local: bool
    allowed_approval_policies: list[AskForApproval] | None = None
    allowed_approvals_reviewers: list[ApprovalsReviewer] | None = None
    allowed_sandbox_modes: list[SandboxMode] | None = None
    allowed_permission_profiles: dict[str, bool] | None = None
    default_permissions: str | None = None
    allowed_model_providers: list[str] | None = None
    model_provider: str | None = None
    allow_login_shell: bool | None = None
    additional_developer_instructions: str | None = None
    feature_requirements: dict[str, bool] | None = None


class ConfigRequirementsReadResponse(WireModel):
    requirements: ConfigRequirements | None = None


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
