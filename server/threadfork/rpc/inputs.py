"""Wire params in the server's own terms."""

from collections.abc import Sequence

from threadfork.config.overrides import from_dotted
from threadfork.history.items import Part, Text, UserMessage
from threadfork.history.settings import Sandbox
from threadfork.ids import is_uuid, new_id
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.threads.overrides import Overrides
from threadfork_protocol import policies
from threadfork_protocol.items import UserInput
from threadfork_protocol.opening import ThreadSettingsParams, ThreadStartParams
from threadfork_protocol.turns import TurnStartParams

_PROFILE_MODES = {
    ":read-only": "read-only",
    ":workspace": "workspace-write",
    ":danger-full-access": "danger-full-access",
}


def thread_id(text: str, called: str = "thread") -> str:
    """Codex calls the id a session id in some errors, and clients match those words."""
    if not is_uuid(text.lower()):
        raise Refusal("thread-not-found", f"invalid {called} id: `{text}` is not a UUID")
    return text.lower()


def user_message(content: Sequence[UserInput], client_id: str | None) -> UserMessage:
    return UserMessage(new_id(), tuple(map(_part, content)), client_id)


def thread_overrides(params: ThreadSettingsParams) -> Overrides:
    values = {
        "provider": params.model_provider or None,
        "base_instructions": params.base_instructions,
        "developer_instructions": params.developer_instructions,
        "tool_allowlist": params.tool_allowlist,
        "dynamic_tools": params.dynamic_tools if isinstance(params, ThreadStartParams) else None,
    }
    return _overrides(params, values, params.sandbox, from_dotted(params.config or {}))


def turn_overrides(params: TurnStartParams) -> Overrides:
    values = {
        "effort": params.effort or None,
        "reasoning_summary": params.summary,
        "sandbox": params.sandbox_policy and _sandbox(params.sandbox_policy),
    }
    return _overrides(params, values, None, {})


def _overrides(
    params: policies.SettingsParams, values: JsonObject, mode: str | None, config: JsonObject
) -> Overrides:
    if params.permissions:
        if mode or values.get("sandbox"):
            raise Refusal("conflicting-params", "`permissions` cannot be combined with a sandbox")
        mode = _PROFILE_MODES[params.permissions]
    policy = params.approval_policy
    values |= {
        "model": params.model or None,
        "cwd": params.cwd or None,
        "approval_policy": (
            policy.model_dump()
            if isinstance(policy, policies.GranularApprovalPolicy)
            else "on-request"
            if policy == "on-failure"
            else policy
        ),
        "approvals_reviewer": params.approvals_reviewer,
        "service_tier": params.service_tier or None,
    }
    return Overrides({k: v for k, v in values.items() if v is not None}, mode, config)


def _sandbox(policy: policies.SandboxPolicy) -> Sandbox:
    match policy:
        case policies.DangerFullAccessPolicy():
            return Sandbox("danger-full-access")
        case policies.ReadOnlyPolicy():
            return Sandbox("read-only", bool(policy.network_access))
        case policies.ExternalSandboxPolicy():
            return Sandbox("external", policy.network_access == "enabled")
        case policies.WorkspaceWritePolicy():
            return Sandbox(
                "workspace-write",
                bool(policy.network_access),
                tuple(policy.writable_roots or ()),
                bool(policy.exclude_slash_tmp),
                bool(policy.exclude_tmpdir_env_var),
            )


def _part(given: UserInput) -> Part:
    elements = [
        {"start": e.byte_range.start, "end": e.byte_range.end, "placeholder": e.placeholder}
        for e in given.text_elements or ()
    ]
    return Text(given.text, elements)
