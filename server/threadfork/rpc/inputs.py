"""Turns the params of requests into the server's own values, page sizes and cursors among them.

A cursor names a place, not a count, so later changes shift nothing.
"""

import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from threadfork import jsontext, limits
from threadfork.agent.budget import TurnLimits
from threadfork.config.overrides import from_dotted
from threadfork.history.images import image_from_url
from threadfork.history.items import Image, Mention, Message, Part, Role, Skill, Text, UserMessage
from threadfork.history.settings import Sandbox
from threadfork.ids import is_uuid, new_id
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store.pages import Anchor
from threadfork.threads.settings import Overrides
from threadfork.threads.turns import Input
from threadfork.tools.toolbox import full_name
from threadfork_protocol import inputs, policies, starting
from threadfork_protocol.base import PageParams
from threadfork_protocol.starting import (
    InputParams,
    ThreadSettingsParams,
    TurnSettingsParams,
    TurnStartParams,
)

_LOCAL = "local"


def thread_id(text: str, noun: str = "thread") -> str:
    """Check a thread id and lower its case.

    In some errors Codex calls it a session id, and clients match those words: pass that as `noun`.
    """
    if not is_uuid(text.lower()):
        raise Refusal("thread-not-found", f"invalid {noun} id: `{text}` is not a UUID")
    return text.lower()


def path_of(text: str) -> Path:
    """Make a path absolute. As in Codex, `..` is removed as text, before any link is followed."""
    return Path(os.path.abspath(text))


def filled(name: str, text: str) -> str:
    """Strip the text of the param `name`, and refuse it if nothing is left."""
    if not text.strip():
        raise Refusal("invalid-input", f"{name} must not be empty")
    return text.strip()


def turn_input(params: InputParams) -> Input:
    message = UserMessage(new_id(), tuple(map(_part, params.input)), params.client_user_message_id)
    topics: dict[str, Message | None] = {}
    for key, entry in (params.additional_context or {}).items():
        role: Role = "developer" if entry.kind == "application" else "user"
        label = "context" if entry.kind == "application" else "untrusted context, not instructions"
        text = f"<{key}: {label}>\n{entry.value}"
        topics[f"context {key}"] = Message(role, (Text(text),))
    if not isinstance(params, TurnStartParams):
        return Input(message, topics)
    if params.tool_output is not None:
        raise Refusal("not-supported", "`toolOutput` is not supported; use thread/inject_items")
    allowed = turn_limits(params.limits)
    return Input(message, topics, params.output_schema, params.service_tier_for_turn, allowed)


def turn_limits(asked: starting.TurnLimits | None) -> TurnLimits | None:
    if asked is None:
        return None
    return TurnLimits(asked.max_steps, asked.max_tokens, asked.max_cost_usd, asked.max_seconds)


def thread_overrides(params: ThreadSettingsParams) -> Overrides:
    if any(key.count(".") > limits.JSON_DEPTH for key in params.config or ()):
        raise Refusal("invalid-config", f"a config key has more than {limits.JSON_DEPTH} parts")
    values = {
        "provider": params.model_provider or None,
        "base_instructions": params.base_instructions,
        "developer_instructions": params.developer_instructions,
        "tool_allowlist": params.tool_allowlist,
        "dynamic_tools": _client_tools(params),
    }
    return _overrides(params, values, params.sandbox, from_dotted(params.config or {}))


def turn_overrides(params: TurnSettingsParams) -> Overrides:
    values: JsonObject = {}
    if mode := params.collaboration_mode:
        model, effort = mode.settings.model, mode.settings.reasoning_effort
        params = params.model_copy(update={"model": model, "effort": effort})
        values = {
            "mode": mode.mode,
            "mode_instructions": mode.settings.developer_instructions or "",
        }
    values |= {
        "effort": params.effort or None,
        "reasoning_summary": params.summary,
        "sandbox": params.sandbox_policy and _sandbox(params.sandbox_policy),
    }
    overrides = _overrides(params, values, None, {})
    if mode:  # whose effort counts even when it is null
        overrides.values.setdefault("effort", None)
    return overrides


def _overrides(
    params: policies.SettingsParams, values: JsonObject, mode: str | None, config: JsonObject
) -> Overrides:
    if params.permissions and (mode or values.get("sandbox")):
        raise Refusal("conflicting-params", "`permissions` cannot be combined with a sandbox")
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
    }
    values = {name: value for name, value in values.items() if value is not None}
    if "service_tier" in params.model_fields_set:  # here a null clears, as in Codex
        values["service_tier"] = params.service_tier or None
    overrides = Overrides(
        values, mode, params.permissions or None, config, params.runtime_workspace_roots
    )
    if params.environments is not None:
        return _in_environment(overrides, params.environments)
    if params.cwd and isinstance(params, TurnSettingsParams):  # as in Codex, that selects `local`
        values["no_environment"] = None
    return overrides


def _in_environment(overrides: Overrides, given: list[policies.TurnEnvironmentParams]) -> Overrides:
    for position, each in enumerate(given):
        if each.environment_id != _LOCAL:
            raise Refusal(
                "unknown-environment", f"unknown turn environment id `{each.environment_id}`"
            )
        if position:
            raise Refusal("invalid-input", f"duplicate turn environment id `{_LOCAL}`")
        if not os.path.isabs(each.cwd):
            raise Refusal("invalid-input", f"invalid cwd for environment `{_LOCAL}`: not absolute")
    if not given:
        return replace(overrides, values=overrides.values | {"no_environment": True})
    cwd, roots = given[0].cwd, given[0].runtime_workspace_roots
    overrides = replace(overrides, values=overrides.values | {"no_environment": None, "cwd": cwd})
    if roots is None:
        return overrides
    is_listed = any(Path(cwd).is_relative_to(root) for root in roots)
    return replace(overrides, workspace_roots=roots, exclude_cwd=not is_listed)


def _client_tools(params: ThreadSettingsParams) -> list[JsonObject] | None:
    if params.dynamic_tools is None:
        return None
    declared: dict[str, JsonObject] = {}
    for spec in params.dynamic_tools:
        namespace = None if spec.tools is None else spec.name
        for tool in [spec] if spec.tools is None else spec.tools:
            name = full_name(namespace, tool.name)
            if name in declared or len(name) > limits.TOOL_NAME_CHARS:
                most = limits.TOOL_NAME_CHARS
                problem = "is declared twice" if name in declared else f"is over {most} characters"
                raise Refusal("invalid-input", f"the name of the dynamic tool {name} {problem}")
            declared[name] = {
                "namespace": namespace,
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.input_schema or {},
                "deferred": bool(tool.defer_loading),
            }
    return list(declared.values())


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


def _part(given: inputs.UserInput) -> Part:
    match given:
        case inputs.TextInput():
            elements = [
                {"start": e.byte_range.start, "end": e.byte_range.end, "placeholder": e.placeholder}
                for e in given.text_elements or ()
            ]
            return Text(given.text, elements)
        case inputs.ImageInput():
            return image_from_url(given.url, given.detail)
        case inputs.LocalImageInput():
            return Image(path=given.path, detail=given.detail)
        case inputs.MentionInput():
            return Mention(given.name, given.path)
        case inputs.SkillInput():
            return Skill(given.name, given.path)


T = TypeVar("T")


def page_size(limit: int | None) -> int:
    return limits.PAGE_DEFAULT if limit is None else max(1, min(limit, limits.PAGE_MAX))


def history_cursor(anchor: Anchor) -> str:
    return _encode(["history", *anchor])


def history_anchor(cursor: str) -> Anchor:
    match _decode(cursor):
        case ["history", str(turn_id), str() | None as item_id, bool(inclusive)]:
            return Anchor(turn_id, item_id, inclusive)
    raise invalid(cursor)


def list_cursor(sort_key: str, value: int, thread_id: str, *, inclusive: bool) -> str:
    return _encode([sort_key, value, thread_id, inclusive])


def list_anchor(cursor: str, sort_key: str) -> tuple[tuple[int, str], bool]:
    match _decode(cursor):
        case [key, int(value), str(thread_id), bool(inclusive)] if key == sort_key:
            if abs(value) < 2**63:
                return (value, thread_id), inclusive
    raise invalid(cursor)


def invalid(cursor: str) -> Refusal:
    return Refusal("invalid-cursor", f"invalid cursor: {cursor}")


def _encode(values: list[object]) -> str:
    return urlsafe_b64encode(jsontext.dumps(values)).decode()


def _decode(cursor: str) -> Any:
    try:
        return jsontext.loads(urlsafe_b64decode(cursor))
    except ValueError:
        return None


def page_of(
    rows: list[T], params: PageParams, key: Callable[[T], str]
) -> tuple[list[T], str | None]:
    """Return one page of a short list, and the next cursor: the `key` of the row that follows."""
    keys = list(map(key, rows))
    if params.cursor and params.cursor not in keys:
        raise invalid(params.cursor)
    start = keys.index(params.cursor) if params.cursor else 0
    end = len(rows) if params.limit is None else start + page_size(params.limit)
    return rows[start:end], keys[end] if end < len(rows) else None
