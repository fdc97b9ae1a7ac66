"""Turns the server's values into Codex's JSON: threads, turns, items and settings.

These are dicts, and `shapes.py` has the types of the most common. The conformance suite checks
them all against the schema.
"""

from base64 import b64encode
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath
from typing import Final, Literal

from pydantic.alias_generators import to_camel

from threadfork.agent.channel import HookRan
from threadfork.config.hooks import Hook
from threadfork.config.permissions import BUILT_IN_PROFILES
from threadfork.history.items import (
    Action,
    AgentCall,
    AgentMessage,
    CommandRun,
    Compaction,
    ExternalCall,
    FailedChange,
    FileChange,
    FileEdit,
    HookPrompt,
    Image,
    ImageView,
    Item,
    Mention,
    Part,
    Plan,
    Progress,
    Reasoning,
    ReviewMark,
    Skill,
    Text,
    UserMessage,
    WebSearch,
    text_of,
)
from threadfork.history.records import (
    Failure,
    Gap,
    GitInfo,
    Goal,
    Header,
    MissingKey,
    PricedUsage,
    TokensUsed,
    Usage,
)
from threadfork.history.settings import Sandbox, Settings
from threadfork.history.turns import TimedItem, Turn
from threadfork.jsontext import JsonObject
from threadfork.rpc import shapes
from threadfork.rpc.envelope import to_json
from threadfork.snapshots.conflicts import Conflict
from threadfork.store.search import Hit
from threadfork.threads.events import Status, ThreadView
from threadfork.threads.opening import Opened
from threadfork.tools.shell.actions import CommandAction, actions_of
from threadfork.workspaces.service import Change
from threadfork.workspaces.workspace import Workspace
from threadfork_protocol import PROTOCOL_VERSION
from threadfork_protocol.actions import ActionStatus
from threadfork_protocol.threads import WorkspaceFork
from threadfork_protocol.turns import TurnItemsView
from threadfork_protocol.workspaces import ChangedFile, ConflictDetail

SOURCE = "vscode"  # what Codex reports for its app server; pickers list only this and "cli"

_STATUSES: dict[Status, shapes.ThreadStatus] = {
    "unloaded": {"type": "notLoaded"},
    "idle": {"type": "idle"},
    "active": {"type": "active", "activeFlags": []},
    "waiting": {"type": "active", "activeFlags": ["waitingOnApproval"]},
    "asking": {"type": "active", "activeFlags": ["waitingOnUserInput"]},
    "failed": {"type": "systemError"},
}
_INTERRUPTIONS: dict[Progress, Literal["stopped", "cutOff"]] = {
    "stopped": "stopped",
    "cut off": "cutOff",
}
_AGENT_TOOLS = {"spawn": "spawnAgent", "send": "sendInput", "wait": "wait", "close": "closeAgent"}
_ERROR_NAMES = {
    "context_window": "contextWindowExceeded",
    "quota": "usageLimitExceeded",
    "rate_limit": "rateLimitExceeded",
    "overloaded": "serverOverloaded",
    "server": "internalServerError",
    "unauthorized": "unauthorized",
    "bad_request": "badRequest",
    **dict.fromkeys(("policy", "image", "no_vision", "no_tools", "reasoning"), "badRequest"),
}
_HTTP_ERROR_NAMES = {
    "connection": "httpConnectionFailed",
    "not_found": "httpConnectionFailed",
    "proxy": "httpConnectionFailed",
    "disconnected": "responseStreamDisconnected",
}


def status(value: Status) -> shapes.ThreadStatus:
    return _STATUSES[value]


def thread(view: ThreadView, history_gaps: Sequence[Gap] = ()) -> shapes.Thread:
    info = view.info
    summary, header, settings = info.summary, info.summary.header, info.brief_settings
    git = summary.git_info
    return {
        "id": header.id,
        "sessionId": header.id,
        "name": summary.name,
        "preview": info.preview,
        "status": status(view.status),
        "ephemeral": info.ephemeral,
        "path": info.path,
        "cwd": settings.cwd,
        "model": settings.model or None,
        "modelProvider": settings.provider,
        "reasoningEffort": settings.effort,
        "createdAt": header.created_at_ms // 1000,
        "updatedAt": summary.updated_at_ms // 1000,
        "recencyAt": summary.last_turn_at_ms // 1000,
        "historyMode": header.history_mode,
        "cliVersion": PROTOCOL_VERSION,
        "source": _source(header),
        "parentThreadId": header.parent_thread_id,
        "agentNickname": header.name if header.parent_thread_id else None,
        "originator": header.originator,
        "threadSource": header.thread_source,
        "gitInfo": _git_info(git) if git else None,
        "projectId": None,
        "forkedFromId": header.forked_from_id,
        "forkedAtTurnId": header.forked_at_turn_id,
        "workspaceFork": workspace(view.workspace),
        "sharedWorkspace": workspace(view.shared_workspace),
        "unconfined": not settings.sandbox.is_confined,
        "turns": [],
        "historyGaps": gaps(history_gaps),
    }


def _source(header: Header) -> str | JsonObject:
    if not header.parent_thread_id:
        return SOURCE
    spawn = {"parent_thread_id": header.parent_thread_id, "depth": header.depth}
    return {"subAgent": {"thread_spawn": spawn | {"agent_nickname": header.name}}}


def workspace_fork(value: Workspace) -> WorkspaceFork:
    return WorkspaceFork(
        id=value.id,
        provider=value.provider,
        name=value.name,
        path=value.path,
        source_path=value.source_path,
        branch=value.branch,
        status=value.status,
    )


def workspace(value: Workspace | None) -> JsonObject | None:
    return to_json(workspace_fork(value)) if value else None


def base64(data: bytes | None) -> str | None:
    return None if data is None else b64encode(data).decode()


def conflict_details(conflicts: Sequence[Conflict]) -> list[ConflictDetail]:
    return [
        ConflictDetail(path=c.path, hunks=c.hunks, marked_text=c.marked_text) for c in conflicts
    ]


def changed_files(changes: Sequence[Change], binary: Collection[str] = ()) -> list[ChangedFile]:
    files = [
        ChangedFile(path=change.path, status=change.status, old_path=change.old_path)
        if change.old_path
        else ChangedFile(path=change.path, status=change.status)
        for change in changes
    ]
    for file in files:
        if file.path in binary:
            file.binary = True
    return files


def opened(value: Opened) -> JsonObject:
    """The fields that the reply to a start, resume or fork has besides the thread."""
    return _settings(value.settings) | {
        "sandbox": _sandbox(value.settings.sandbox_in_effect),
        "reasoningEffort": value.settings.effort,
        "instructionSources": value.instruction_sources,
    }


def thread_settings(value: Settings) -> JsonObject:
    of_mode = {
        "model": value.model,
        "reasoning_effort": value.effort,
        "developer_instructions": value.mode_instructions or None,
    }
    return _settings(value) | {
        "sandboxPolicy": _sandbox(value.sandbox_in_effect),
        "collaborationMode": {"mode": value.mode, "settings": of_mode},
        "effort": value.effort,
        "summary": value.reasoning_summary,
    }


def turn(value: Turn, items_view: TurnItemsView) -> shapes.Turn:
    ended = value.ended_at_ms
    return {
        "id": value.id,
        "rootTurnId": value.id,
        "status": "inProgress" if value.status == "running" else value.status,
        "items": [item(*timed) for timed in _shown_items(value.items, items_view)],
        "itemsView": items_view,
        "error": error(value.failure) if value.failure else None,
        "interruptedBy": value.interrupted_by,
        "startedAt": value.started_at_ms // 1000,
        "completedAt": ended and ended // 1000,
        "durationMs": ended and max(0, ended - value.started_at_ms),
        "usage": turn_usage(value.usage) if value.usage else None,
    }


def item(value: Item, started_at_ms: int, completed_at_ms: int | None) -> shapes.ThreadItem:
    timed: shapes.TimedItem = {
        "id": value.id,
        "startedAtMs": started_at_ms,
        "completedAtMs": completed_at_ms,
    }
    match value:
        case AgentMessage():
            return {"type": "agentMessage", "text": value.text, "phase": value.phase, **timed}
        case UserMessage():
            parts = [_part(part) for part in value.parts]
            return {"type": "userMessage", "content": parts, "clientId": value.client_id, **timed}
        case Plan():
            return {"type": "plan", "text": value.text, **timed}
        case Reasoning():
            summary, content = value.summary, value.content
            return {"type": "reasoning", "summary": summary, "content": content, **timed}
    return _action(value, timed, completed_at_ms and max(0, completed_at_ms - started_at_ms))


def error(failure: Failure) -> shapes.TurnError:
    info: str | JsonObject = _ERROR_NAMES.get(failure.kind, "other")
    if failure.kind in _HTTP_ERROR_NAMES:
        info = {_HTTP_ERROR_NAMES[failure.kind]: {"httpStatusCode": failure.http_status}}
    return {
        "message": failure.message,
        "codexErrorInfo": info,
        "additionalDetails": None,
        "missingEnvVar": failure.variable if isinstance(failure, MissingKey) else None,
    }


def token_usage(tokens: TokensUsed, window: int | None, by_agents: Usage | None) -> JsonObject:
    total = tokens.total + by_agents if by_agents else tokens.total
    shape = {"total": usage(total), "last": usage(tokens.last), "modelContextWindow": window}
    if by_agents:
        shape["subAgents"] = usage(by_agents) | _cost(by_agents)
    return shape | _cost(total)


def _cost(value: Usage) -> JsonObject:
    return {"costUsd": value.nanodollars / 1e9} if isinstance(value, PricedUsage) else {}


def turn_usage(value: Usage) -> JsonObject:
    return usage(value) | _cost(value)


def usage(value: Usage) -> JsonObject:
    return {
        "totalTokens": value.total,
        "inputTokens": value.input,
        "cachedInputTokens": value.cached_input,
        "cacheWriteInputTokens": value.cache_write_input,
        "outputTokens": value.output,
        "reasoningOutputTokens": value.reasoning_output,
    }


def goal(thread_id: str, value: Goal) -> JsonObject:
    return {
        "threadId": thread_id,
        "objective": value.objective,
        "status": to_camel(value.status),
        "tokenBudget": value.token_budget,
        "tokensUsed": value.tokens_used,
        "timeUsedSeconds": value.ms_used // 1000,
        "createdAt": value.created_at_ms // 1000,
        "updatedAt": value.updated_at_ms // 1000,
    }


def hook(value: Hook) -> JsonObject:
    """The fields that a listed hook and a run of one share."""
    return {
        "eventName": value.event[0].lower() + value.event[1:],
        "handlerType": "command",
        "source": value.source,
        "sourcePath": value.path,
        "displayOrder": value.order,
        "statusMessage": value.handler.status_message,
    }


def hook_run(value: HookRan) -> JsonObject:
    return hook(value.hook) | {
        "id": value.run_id,
        "executionMode": "async" if value.hook.handler.is_async else "sync",
        "scope": "thread" if value.hook.event.endswith("Start") else "turn",
        "status": value.status,
        "startedAt": value.start_ms // 1000,
        "completedAt": value.end_ms and value.end_ms // 1000,
        "durationMs": value.end_ms and max(0, value.end_ms - value.start_ms),
        "entries": [{"kind": kind, "text": text} for kind, text in value.entries],
    }


def gaps(values: Sequence[Gap]) -> list[shapes.HistoryGap]:
    return [{"threadId": g.thread_id, "reason": g.reason, "message": g.message} for g in values]


def last_answer(items: Sequence[TimedItem]) -> list[TimedItem]:
    return [timed for timed in items if isinstance(timed.item, AgentMessage)][-1:]


def _git_info(git: GitInfo) -> JsonObject:
    return {"sha": git.sha, "branch": git.branch, "originUrl": git.origin_url}


def _settings(value: Settings) -> JsonObject:
    sandbox = value.sandbox_in_effect
    built_in = (name for name, mode in BUILT_IN_PROFILES.items() if Sandbox(mode) == sandbox)
    profile = sandbox.profile or next(built_in, None)
    return {
        "model": value.model,
        "modelProvider": value.provider,
        "cwd": value.cwd,
        "approvalPolicy": value.approval_policy,
        "approvalsReviewer": value.approvals_reviewer,
        "activePermissionProfile": profile and {"id": profile},
        "serviceTier": value.service_tier,
    }


def _shown_items(items: Sequence[TimedItem], items_view: TurnItemsView) -> Sequence[TimedItem]:
    if items_view == "summary":
        return [t for t in items if isinstance(t.item, UserMessage)][:1] + last_answer(items)
    return items if items_view == "full" else ()


def _part(part: Part) -> JsonObject:
    match part:
        case Text():
            elements = [
                {
                    "byteRange": {"start": e["start"], "end": e["end"]},
                    "placeholder": e["placeholder"],
                }
                for e in part.elements
            ]
            return {"type": "text", "text": part.text, "text_elements": elements}
        case Image(path=None):
            return {"type": "image", "url": part.as_url, "detail": part.detail}
        case Image():
            return {"type": "localImage", "path": part.path, "detail": part.detail}
        case Mention() | Skill():
            return {"type": part.type, "name": part.name, "path": part.path}


def _sandbox(value: Sandbox) -> JsonObject:
    match value.mode:
        case "danger-full-access":
            return {"type": "dangerFullAccess"}
        case "external":
            network = "enabled" if value.network else "restricted"
            return {"type": "externalSandbox", "networkAccess": network}
        case "workspace-write":
            return {
                "type": "workspaceWrite",
                "networkAccess": value.network,
                "writableRoots": value.writable_roots,
                "excludeSlashTmp": value.exclude_slash_tmp,
                "excludeTmpdirEnvVar": value.exclude_tmpdir,
            }
    return {"type": "readOnly", "networkAccess": value.network}


def search_results(hits: Iterable[Hit], threads: Iterable[ThreadView]) -> list[JsonObject]:
    """Pair each hit with its thread. A hit whose thread has gone since is left out."""
    by_id = {view.info.id: view for view in threads}
    return [
        {"thread": thread(view), "snippet": hit.snippet, "turnId": hit.turn_id}
        for hit in hits
        if (view := by_id.get(hit.thread_id))
    ]


def _action(value: Action, timed: shapes.TimedItem, duration_ms: int | None) -> shapes.ThreadItem:
    match value:
        case CommandRun():
            by_agent: Final = "unifiedExecInteraction" if value.is_follow_up else "agent"
            return {
                "type": "commandExecution",
                "command": value.command,
                "cwd": value.cwd,
                "commandActions": command_actions(value.command, value.cwd),
                "status": _progress(value.status),
                "interruption": _INTERRUPTIONS.get(value.status),
                "aggregatedOutput": value.output.text if value.output else None,
                "exitCode": value.exit_code,
                "processId": value.process_id,
                "source": "userShell" if value.by_user else by_agent,
                "durationMs": duration_ms,
                **timed,
            }
        case FileChange():
            return {
                "type": "fileChange",
                "changes": [_edit(edit) for edit in value.edits],
                "status": _progress(value.status),
                "interruption": _INTERRUPTIONS.get(value.status),
                "error": value.error if isinstance(value, FailedChange) else None,
                **timed,
            }
        case ExternalCall():
            shared: shapes.ToolCallItem = {
                "tool": value.tool,
                "arguments": value.arguments,
                "durationMs": duration_ms,
                "status": _progress(value.status),
                "interruption": _INTERRUPTIONS.get(value.status),
                **timed,
            }
            return _mcp_call(value, shared) if value.via == "mcp" else _client_call(value, shared)
        case AgentCall():
            return _agent_call(value, timed)
        case Compaction():
            return {"type": "contextCompaction", **timed}
        case HookPrompt():
            fragment = {"text": value.text, "hookRunId": value.run_id}
            return {"type": "hookPrompt", "fragments": [fragment], **timed}
        case WebSearch():
            return {"type": "webSearch", "query": value.subject, "action": _search(value), **timed}
        case ImageView():
            return {"type": "imageView", "path": value.path, **timed}
        case ReviewMark(edge="entered"):
            return {"type": "enteredReviewMode", "review": value.text, **timed}
        case ReviewMark():
            return {"type": "exitedReviewMode", "review": value.text, **timed}


def command_actions(command: str, cwd: str) -> list[JsonObject]:
    return [_command_action(each) for each in actions_of(command, cwd)]


def _command_action(action: CommandAction) -> JsonObject:
    command, name = action.command, action.path and (PurePath(action.path).name or action.path)
    match action.kind:
        case "read":
            return {"type": "read", "command": command, "name": name, "path": action.path}
        case "list":
            return {"type": "listFiles", "command": command, "path": name}
        case "search":
            return {"type": "search", "command": command, "query": action.query, "path": name}
    return {"type": "unknown", "command": command}


def _progress(progress: Progress) -> ActionStatus:
    match progress:
        case "running":
            return "inProgress"
        case "stopped" | "cut off":
            return "failed"  # Codex has no word for them
    return progress


def _search(value: WebSearch) -> JsonObject:
    if value.pattern:
        return {"type": "findInPage", "url": value.url, "pattern": value.pattern}
    if value.url:
        return {"type": "openPage", "url": value.url}
    if value.queries:
        return {"type": "search", "query": value.queries[0], "queries": value.queries}
    return {"type": "other"}


def _edit(edit: FileEdit) -> JsonObject:
    kind: JsonObject = {"type": edit.kind}
    if edit.kind == "update":
        kind["move_path"] = edit.moved_to
    return {"path": edit.path, "kind": kind, "diff": edit.diff}


def _agent_call(call: AgentCall, timed: shapes.TimedItem) -> shapes.CollabAgentToolCallItem:
    return {
        "type": "collabAgentToolCall",
        "tool": _AGENT_TOOLS[call.tool],
        "status": _progress(call.status),
        "interruption": _INTERRUPTIONS.get(call.status),
        "senderThreadId": call.sender_id,
        "receiverThreadIds": call.targets,
        "prompt": call.prompt,
        "model": call.model,
        "reasoningEffort": call.effort,
        "agentsStates": {
            each.thread_id: {"status": to_camel(each.status), "message": each.message}
            for each in call.states
        },
        "error": call.error,
        **timed,
    }


def _mcp_call(call: ExternalCall, shared: shapes.ToolCallItem) -> shapes.McpToolCallItem:
    failed = {"message": text_of(call.parts) or "the call did not finish"}
    return {
        "type": "mcpToolCall",
        "server": call.owner,
        "result": {"content": _mcp_content(call.parts)} if call.status == "completed" else None,
        "error": failed if shared["status"] == "failed" else None,
        **shared,
    }


def _mcp_content(parts: Sequence[Part]) -> list[JsonObject]:
    return [
        {"type": "image", "data": part.data, "mimeType": part.media_type}
        if isinstance(part, Image)
        else {"type": "text", "text": text_of([part])}
        for part in parts
    ]


def _client_call(call: ExternalCall, shared: shapes.ToolCallItem) -> shapes.DynamicToolCallItem:
    content = [
        {"type": "inputImage", "imageUrl": part.as_url}
        if isinstance(part, Image)
        else {"type": "inputText", "text": text_of([part])}
        for part in call.parts
    ]
    running = call.status == "running"
    return {
        "type": "dynamicToolCall",
        "namespace": call.owner,
        "contentItems": None if running else content,
        "success": None if running else call.status == "completed",
        **shared,
    }
