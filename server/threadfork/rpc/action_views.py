"""The agent's actions in the shapes of Codex's items."""

from collections.abc import Sequence

from threadfork.history.actions import (
    Action,
    CommandRun,
    Compaction,
    ExternalCall,
    FileChange,
    FileEdit,
    ImageView,
    Progress,
    ReviewMark,
)
from threadfork.history.parts import Image, Part, text_of
from threadfork.jsontext import JsonObject


def action(value: Action, duration_ms: int | None) -> JsonObject:
    match value:
        case CommandRun():
            by_agent = "unifiedExecInteraction" if value.is_follow_up else "agent"
            return {
                "type": "commandExecution",
                **command(value.command, value.cwd),
                "status": _status(value.status),
                "aggregatedOutput": value.output.text if value.output else None,
                "exitCode": value.exit_code,
                "processId": value.process_id,
                "source": "userShell" if value.by_user else by_agent,
                "durationMs": duration_ms,
            }
        case FileChange():
            changes = [_edit(edit) for edit in value.edits]
            return {"type": "fileChange", "changes": changes, "status": _status(value.status)}
        case ExternalCall():
            shape = {"tool": value.tool, "arguments": value.arguments, "durationMs": duration_ms}
            specific = _mcp_call(value) if value.via == "mcp" else _client_call(value)
            return {**specific, **shape, "status": _status(value.status)}
        case Compaction():
            return {"type": "contextCompaction"}
        case ImageView():
            return {"type": "imageView", "path": value.path}
        case ReviewMark():
            return {"type": f"{value.edge}ReviewMode", "review": value.text}


def command(text: str, cwd: str) -> JsonObject:
    return {"command": text, "cwd": cwd, "commandActions": [{"type": "unknown", "command": text}]}


def _status(progress: Progress) -> str:
    return "inProgress" if progress == "running" else progress


def _edit(edit: FileEdit) -> JsonObject:
    kind: JsonObject = {"type": edit.kind}
    if edit.kind == "update":
        kind["move_path"] = edit.moved_to
    return {"path": edit.path, "kind": kind, "diff": edit.diff}


def _mcp_call(call: ExternalCall) -> JsonObject:
    failed = {"message": text_of(call.parts) or "the call did not finish"}
    return {
        "type": "mcpToolCall",
        "server": call.owner,
        "result": {"content": _mcp_content(call.parts)} if call.status == "completed" else None,
        "error": failed if call.status == "failed" else None,
    }


def _mcp_content(parts: Sequence[Part]) -> list[JsonObject]:
    return [
        {"type": "image", "data": part.data, "mimeType": part.media_type}
        if isinstance(part, Image)
        else {"type": "text", "text": text_of([part])}
        for part in parts
    ]


def _client_call(call: ExternalCall) -> JsonObject:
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
    }
