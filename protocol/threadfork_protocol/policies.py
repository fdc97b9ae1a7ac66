"""What a thread may do without asking."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, model_validator

from threadfork_protocol.base import WireModel


class GranularApprovals(WireModel):
    model_config = ConfigDict(alias_generator=None)

    mcp_elicitations: bool
    """Whether an MCP server's own questions are put to the user. If false, they are declined. A
    call that needs approval asks either way."""
    rules: bool
    """Whether a command that matches a `prompt` rule is put to the user. If false, it is declined.
    """
    sandbox_approval: bool
    """Whether the agent may ask to go beyond the sandbox, as under `on-request`. If false, it is
    declined, as under `never`."""
    request_permissions: bool = False
    """Stored and ignored: the agent has no tool that asks for more permissions."""
    skill_approval: bool = False
    """Stored and ignored: skills need no approval of their own."""


class GranularApprovalPolicy(WireModel):
    granular: GranularApprovals
    """Which kinds of question may be put to the user."""


AskForApproval = Literal["untrusted", "on-request", "never"] | GranularApprovalPolicy
ApprovalsReviewer = Literal["user", "auto_review", "guardian_subagent"]
SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]


class DangerFullAccessPolicy(WireModel):
    type: Literal["dangerFullAccess"] = "dangerFullAccess"
    """Selects no sandbox: commands can do all that the server's user can."""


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
    """Selects a sandbox in which commands read files, except credentials, and change none."""
    network_access: bool | None = None
    """Whether commands may use the network although they cannot write. False by default."""


class ExternalSandboxPolicy(WireModel):
    type: Literal["externalSandbox"] = "externalSandbox"
    """Says that you confine the whole server, as in a container, so it adds no sandbox of its own.
    """
    network_access: Literal["restricted", "enabled"] | None = None
    """Whether your sandbox lets commands use the network; `restricted` by default. The server does
    not enforce it."""


class WorkspaceWritePolicy(_ConfinedPolicy):
    type: Literal["workspaceWrite"] = "workspaceWrite"
    """Selects a sandbox in which commands write only in the thread's folder, `writableRoots` and
    the temporary folders. `.git` stays read-only."""
    network_access: bool | None = None
    """Whether commands may use the network, as to install packages. False by default."""
    writable_roots: list[str] | None = None
    """More folders that may be written, besides the thread's own. A relative path starts from
    there."""
    exclude_slash_tmp: bool | None = None
    """Do not open the machine's `/tmp` for writing. False by default."""
    exclude_tmpdir_env_var: bool | None = None
    """Do not open the folder that `$TMPDIR` names for writing. False by default."""


SandboxPolicy = Annotated[
    DangerFullAccessPolicy | ReadOnlyPolicy | ExternalSandboxPolicy | WorkspaceWritePolicy,
    Field(discriminator="type"),
]


class ActivePermissionProfile(WireModel):
    id: str
    """The profile's name, as `permissionProfile/list` gives it and `permissions` takes it."""


class TurnEnvironmentParams(WireModel):
    """Where commands run."""

    environment_id: str
    """Must be `local`, the server's machine. Any other is refused with `unknown-environment`."""
    cwd: str
    """The absolute path of the thread's folder. It wins over the request's own `cwd`."""
    runtime_workspace_roots: list[str] | None = None
    """The project folders that a writing sandbox opens. If given, `cwd` is writable only when it
    lies within one."""


class SettingsParams(WireModel):
    """Settings that both a thread and a turn can be given. They hold for later turns too."""

    model: str | None = None
    """The model for this and later turns, by its provider's name for it. Left out, a thread keeps
    its own, and a new one gets the config's."""
    cwd: str | None = None
    """The folder that the agent works in from now on. A relative path starts at the server's
    folder, which is also a new thread's default."""
    approval_policy: AskForApproval | Literal["on-failure"] | None = None
    """When to ask the user: `untrusted` for every command and patch, `on-request` only to go beyond
    the sandbox, or `never`. `on-failure` is read as `on-request`."""
    approvals_reviewer: ApprovalsReviewer | None = None
    """Stored and reported, with no other effect: approvals always go to the thread's subscribers.
    """
    permissions: str | None = None
    """Confine the thread by this `id` from `permissionProfile/list`. It cannot be combined with
    `sandbox` or `sandboxPolicy`."""
    environments: list[TurnEnvironmentParams] | None = None
    """`[]` takes away the shell and the files, also from forks. One `local` entry brings them back.
    """
    runtime_workspace_roots: list[str] | None = None
    """More project folders, which the sandbox treats as it does `cwd`. They open nothing in a
    read-only sandbox."""
    service_tier: str | None = None
    """The tier of speed and price to ask OpenAI's APIs for, such as `flex` or `fast`. Unlike in
    other settings, a null clears it."""
