"""What a thread may do without asking."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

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


class ReadOnlyPolicy(WireModel):
    type: Literal["readOnly"] = "readOnly"
    network_access: bool | None = None


class ExternalSandboxPolicy(WireModel):
    type: Literal["externalSandbox"] = "externalSandbox"
    network_access: Literal["restricted", "enabled"] | None = None


class WorkspaceWritePolicy(WireModel):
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


class SettingsParams(WireModel):
    """Settings that both a thread and a turn can be given. They hold for later turns too."""

    model: str | None = None
    cwd: str | None = None
    approval_policy: AskForApproval | Literal["on-failure"] | None = None
    approvals_reviewer: ApprovalsReviewer | None = None
    permissions: Literal[":read-only", ":workspace", ":danger-full-access"] | None = None
    runtime_workspace_roots: list[str] | None = None
    service_tier: str | None = None
