"""What a reader sees of Codex's tool calls."""

import re
from urllib.parse import unquote

from threadfork.history.actions import (
    Action,
    CommandRun,
    ExternalCall,
    FileChange,
    FileEdit,
    ImageView,
    Progress,
    ReviewMark,
)
from threadfork.history.items import ToolResult
from threadfork.history.parts import Text, text_of
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.transfer.formats.content import parts_of
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.recording import Recording, command_line
from threadfork.transfer.values import table, text

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,9})$", re.MULTILINE)
_OUTPUT = "\nOutput:\n"
_PREAMBLE_CHARS = 512


def call_id(kind: str, item: JsonObject) -> str:
    return text(item.get("call_id")) or text(item.get("id"))


def action(out: Recording, reader: Reader, kind: str, item: JsonObject) -> Action:
    item_id, status = out.item_id(), _status(item)
    match kind:
        case "command":
            return CommandRun(
                item_id,
                command_line(item.get("command")),
                _path(item.get("cwd")) or out.cwd,
                status,
                Text(text(item.get("aggregated_output"))),
                _exit_code(item),
                by_user=item.get("source") == "user_shell",
            )
        case "patch":
            changes = table(item.get("changes")).items()
            return FileChange(item_id, tuple(_edit(p, table(c)) for p, c in changes), status)
        case "image":
            return ImageView(item_id, _path(item.get("path")))
        case "mcp":
            return _mcp_call(item_id, item, reader)
        case "entered":
            return ReviewMark(item_id, "entered", text(item.get("user_facing_hint")))
        case "exited":
            verdict = table(item.get("review_output")).get("overall_explanation")
            return ReviewMark(item_id, "exited", text(verdict))
    return ExternalCall(item_id, "client", None, "web_search", item, "completed")


def shell_output(result: ToolResult) -> tuple[str, int | None] | None:
    """A command's own output and its exit code, if the result is that of a command."""
    whole = text_of(result.parts)
    if (at := whole.find(_OUTPUT, 0, _PREAMBLE_CHARS)) >= 0:
        code = _EXIT_CODE.search(whole, 0, at)
        return whole[at + len(_OUTPUT) :], int(code[1]) if code else None
    match parsed(whole) if whole.startswith('{"output"') else None:
        case {"output": str(output), "metadata": dict(metadata)}:
            return output, _exit_code(metadata)
    return None


def _exit_code(item: JsonObject) -> int | None:
    code = item.get("exit_code")
    return code if type(code) is int and abs(code) < 2**31 else None


def _status(item: JsonObject) -> Progress:
    if item.get("status") == "declined":
        return "declined"
    failed = item.get("status") == "failed" or item.get("success") is False
    return "failed" if failed else "completed"


def _path(value: object) -> str:
    path = text(value)
    return unquote(path.removeprefix("file://")) if path.startswith("file://") else path


def _edit(path: str, change: JsonObject) -> FileEdit:
    match change.get("type"):
        case "add":
            return FileEdit(path, "add", text(change.get("content")))
        case "delete":
            return FileEdit(path, "delete", text(change.get("content")))
    moved_to = text(change.get("move_path")) or None
    return FileEdit(path, "update", text(change.get("unified_diff")), moved_to)


def _mcp_call(item_id: str, item: JsonObject, reader: Reader) -> ExternalCall:
    """An item holds the call's fields itself; an event, under `invocation` and `Ok` or `Err`."""
    call, outcome = table(item.get("invocation")) or item, table(item.get("result"))
    result = table(outcome.get("Ok")) or outcome
    error = text(outcome.get("Err")) or text(table(item.get("error")).get("message"))
    return ExternalCall(
        item_id,
        "mcp",
        text(call.get("server")),
        text(call.get("tool")),
        table(call.get("arguments")),
        "failed" if error or result.get("isError") else _status(item),
        parts_of(error or result.get("content"), reader),
    )
