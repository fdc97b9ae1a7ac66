"""Reading and writing settings."""

from typing import Any, Literal

from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.files import AbsolutePath, PathText
from threadfork_protocol.policies import ApprovalsReviewer, AskForApproval, SandboxMode


class ConfigLayerSource(WireModel):
    type: Literal["system", "user", "project", "sessionFlags", "legacyManagedConfigTomlFromFile"]
    """`user` is threadfork's or Codex's file, or a profile. `sessionFlags` is the server's command
    line. `project` is a trusted project's file, and the other two are the administrator's."""
    file: str | None = None
    """The path of the TOML file. Absent for `project` and `sessionFlags`."""
    dot_codex_folder: str | None = None
    """For a `project` layer, the `.codex` folder that holds its `config.toml`."""
    profile: str | None = None
    """For a `user` layer, the config profile that it stands for, or null for a whole file."""


class ConfigLayerMetadata(WireModel):
    name: ConfigLayerSource
    """Which file, profile or flags the layer is."""
    version: str
    """Changes when the layer does. The user's layers share one, which a write takes as
    `expectedVersion`."""


class ConfigLayer(ConfigLayerMetadata):
    config: JsonObject
    """What this layer alone sets, under the keys of `config.toml`, without possible secrets."""


class ConfigReadParams(WireModel):
    include_layers: bool | None = None
    """Also return each layer by itself, in `layers`."""
    cwd: PathText | None = None
    """Read the settings as a thread in this folder gets them, with a trusted project's own."""


class ConfigReadResponse(WireModel):
    config: JsonObject
    """The settings in force, under the keys of `config.toml`. Defaults and possible secrets are
    left out, but `model_provider` is always there."""
    origins: dict[str, ConfigLayerMetadata]
    """The layer that decides each value, by its dotted key."""
    layers: list[ConfigLayer] | None = None
    """The layers, strongest first. Null without `includeLayers`."""


class ConfigRequirements(WireModel):
    """What the administrator's `requirements.toml` allows. A null sets no limit."""

    allow_local: bool
    """False if threads may not run on this machine. threadfork has no other, so it then refuses
    them."""
    allowed_approval_policies: list[AskForApproval] | None = None
    """The only values that `approvalPolicy` may have. A thread that opens with another gets the
    first."""
    allowed_approvals_reviewers: list[ApprovalsReviewer] | None = None
    """The only values that `approvalsReviewer` may have. A thread that opens with another gets the
    first."""
    allowed_sandbox_modes: list[SandboxMode] | None = None
    """The only sandbox modes that may be used on this host. It always includes `read-only`."""
    allowed_permission_profiles: dict[str, bool] | None = None
    """Whether each profile may be used, by its id. One that is not listed is barred."""
    default_permissions: str | None = None
    """The profile for a thread whose config chooses none, or whose sandbox is barred."""
    allowed_model_providers: list[str] | None = None
    """The ids of the only providers that threads may use. Others are refused with `restricted`."""
    model_provider: str | None = None
    """The provider that every thread gets, whatever its config or a request says."""
    allow_login_shell: bool | None = None
    """Whether the agent's commands may run in a login shell, in place of the user's setting."""
    additional_developer_instructions: str | None = None
    """Text of the administrator's that the model is told in every thread."""
    feature_requirements: dict[str, bool] | None = None
    """The keys of `[features]` that are forced on or off."""


class ConfigRequirementsReadResponse(WireModel):
    requirements: ConfigRequirements | None = None
    """The limits that no config or request can lift. Null if the administrator has set none."""


class ConfigEdit(WireModel):
    key_path: str
    """The key as `config.toml` spells it, with dots between tables: `mcp_servers.docs.enabled`."""
    value: Any
    """The JSON to store there. A null deletes the key, and an array may not hold one."""
    merge_strategy: Literal["replace", "upsert"]
    """For a table, `upsert` merges into the one that is there. `replace` drops its other keys,
    except those that `config/read` hides."""


class ConfigWriteParams(WireModel):
    file_path: AbsolutePath | None = None
    """If given, it must be the home's `config.toml`. Any other file is refused with
    `config-read-only`."""
    expected_version: str | None = None
    """The user layer's `version` as you last read it. If it has changed, the write is refused with
    `config-version-conflict`."""


class ConfigValueWriteParams(ConfigWriteParams, ConfigEdit):
    """One edit to the home's `config.toml`."""


class ConfigBatchWriteParams(ConfigWriteParams):
    edits: list[ConfigEdit]
    """The changes, made in this order. If one is refused, none is saved."""


class OverriddenMetadata(WireModel):
    message: str
    """A sentence for the user that names what overrides the saved value."""
    overriding_layer: ConfigLayerMetadata
    """The stronger layer, such as a profile or a `-c` flag."""
    effective_value: Any
    """What holds at the edited key instead. Null if nothing does, or if it may be a secret."""


class ConfigWriteResponse(WireModel):
    status: Literal["ok", "okOverridden"]
    """The edit is saved either way. `okOverridden` says that a stronger layer hides it."""
    version: str
    """The user layer's version after the write, for the next `expectedVersion`."""
    file_path: str
    """The file that holds the edit, which is always the home's `config.toml`."""
    overridden_metadata: OverriddenMetadata | None = None
    """What hides the first overridden edit. Null if `status` is `ok`."""
