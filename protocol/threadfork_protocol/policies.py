"""What a thread may do without asking."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from threadfork_protocol.base import WireModel


class GranularApprovals(WireModel):
    model_config = ConfigDict(alias_generator=None)

    mcp_elicitations: bool
    rules: bool
    sandbox_approval: bool
    request_permissions: bool = False
    skill_approval: bool = False


class GranularApprovalPolicy(WireModel):
    granular: GranularApprovals


AskForApproval = Literal["untrusted", "on-request", "never"] | GranularApprovalPolicy
ApprovalsReviewer = Literal["user", "auto_review", "guardian_subagent"]
SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]


class DangerFullAccessPolicy(WireModel):
    type: Literal["dangerFullAccess"] = "dangerFullAccess"


class _ConfinedPolicy(WireModel):
    @model_validator(mode="before")
    @classmethod
    def _no_limit_on_reads(cls, values: Any) -> Any:
        """Older clients could limit reads here, and would believe that the limit holds."""
        for name in ("access", "readOnlyAccess") if isinstance(values, dict) else ():
            if values.get(name) not in (None, {"type": "fullAccess"}):
                raise ValueError(f"`{name}` is not supported; limit reads by a permission profile")
        return values


class ReadOnlyPolicy(_ConfinedPolicy):
    type: Literal["readOnly"] = "readOnly"
    network_access: bool | None = None


class ExternalSandboxPolicy(WireModel):
    type: Literal["externalSandbox"] = "externalSandbox"
    network_access: Literal["restricted", "enabled"] | None = None


class WorkspaceWritePolicy(_ConfinedPolicy):
    type: Literal["workspaceWrite"] = "workspaceWrite"
    network_access: bool | None = None
    writable_roots: list[str] | None = None
    exclude_slash_tmp: bool | None = None
    exclude_tmpdir_env_var: bool | None = None


SandboxPolicy = Annotated[
    DangerFullAccessPolicy | ReadOnlyPolicy | ExternalSandboxPolicy | WorkspaceWritePolicy,
    Field(discriminator="type"),
]


class ActivePermissionProfile(WireModel):
    id: str


class TurnEnvironmentParams(WireModel):
    """Where commands run. The only one is `local`. Its roots are all that is writable."""

    environment_id: str
    cwd: str
    runtime_workspace_roots: list[str] | None = None


class SettingsParams(WireModel):
    """Settings that both a thread and a turn can be given. They hold for later turns too."""

    model: str | None = None
    cwd: str | None = None
    approval_policy: AskForApproval | Literal["on-failure"] | None = None
    approvals_reviewer: ApprovalsReviewer | None = None
    permissions: str | None = None
    environments: list[TurnEnvironmentParams] | None = None
    runtime_workspace_roots: list[str] | None = None
    service_tier: str | None = None
