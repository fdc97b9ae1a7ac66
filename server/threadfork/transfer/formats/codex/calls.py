"""Codex's tool calls, their results, and the items that its clients see of them."""

import re
from urllib.parse import unquote

from threadfork.history.items import (
    Action,
    CommandRun,
    ExternalCall,
    FileChange,
    FileEdit,
    ImageView,
    Progress,
    ReviewMark,
    Text,
    WebSearch,
    text_of,
)
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.transfer.content import (
    arguments_in,
    as_json,
    command_line,
    exit_code,
    parts_of,
    patched,
)
from threadfork.transfer.events import Call, Result
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.values import table, text, texts

_SHELLS = {"bash", "container.exec", "exec", "exec_command", "shell", "shell_command"}
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,9})$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_OUTPUT = "\nOutput:\n"
_PREAMBLE_CHARS = 512
_DECLINED = re.compile(r"(exec command |patch )?rejected by user")
# How Codex words a call that it could not carry out. A command's own output has a frame.
_FAILURE = re.compile(
    r"(exec(_command| command)?|write_stdin|apply_patch|patch|Script|tool call)\b[^\n:]{0,20}"
    r"(failed|rejected|error)|execution error|failed (to|in sandbox)|unsupported call|err: "
    r"|aborted( by user.*)?$|Wall time: .*\naborted|command timed out|unable to locate image"
)


def call(call_id: str, name: str, arguments: str, cwd: str) -> Call:
    if name not in _SHELLS and name != "apply_patch":
        return Call(call_id, name, arguments)
    given = arguments_in(arguments)
    argv, workdir = given.get("cmd") or given.get("command"), text(given.get("workdir"))
    command, patch = command_line(argv), given.get("input") or given.get("patch")
    if command.startswith("apply_patch"):
        patch = texts(argv)[-1] if texts(argv) else command
    elif name != "apply_patch":
        return Call(call_id, name, arguments, command, workdir)
    return Call(call_id, name, arguments, command, workdir, patched(patch, workdir or cwd))


def result(call: Call | None, call_id: str, given: object, reader: Reader) -> Result:
    parts = parts_of(given.get("content") if isinstance(given, dict) else given, reader)
    whole = text_of(parts)
    output, code = _unframed(whole)
    if output is not None:
        failed = bool(code) or whole.startswith("Script failed")
    elif call and call.name == "apply_patch":
        failed = not whole.startswith(("Success", "Done"))
    else:
        failed = table(given).get("success") is False or bool(_FAILURE.match(whole))
    status: Progress = "declined" if _DECLINED.match(whole) else "failed" if failed else "completed"
    is_action = call and (call.command or call.edits)
    return Result(call_id, parts, status, code, output=output if is_action else None)


def finish(call: Call | None, result: Result, running: dict[str, Result]) -> None:
    """Give a command that outlasted its call the outcome that a later `write_stdin` reports."""
    if call is None:
        return
    if result.exit_code is None:
        if call.command and (found := _RUNNING.search(text_of(result.parts), 0, _PREAMBLE_CHARS)):
            running[found[1]] = result
    elif call.name == "write_stdin":
        session_id = str(arguments_in(call.arguments).get("session_id"))
        if began := running.pop(session_id, None):
            began.status, began.exit_code = result.status, result.exit_code


def _unframed(whole: str) -> tuple[str | None, int | None]:
    """A command's own output and its exit code, if the result is that of a command."""
    if (at := whole.find(_OUTPUT, 0, _PREAMBLE_CHARS)) >= 0:
        code = _EXIT_CODE.search(whole, 0, at)
        return whole[at + len(_OUTPUT) :], int(code[1]) if code else None
    match parsed(whole) if whole.startswith('{"output"') else None:
        case {"output": str(output), "metadata": dict(metadata)}:
            return output, exit_code(metadata.get("exit_code"))
    return None, None


def action(kind: str, item: JsonObject, reader: Reader) -> Action:
    """Its id is that of its call."""
    call_id = text(item.get("call_id")) or text(item.get("id"))
    match kind:
        case "command" | "command_end":
            return CommandRun(
                call_id,
                command_line(item.get("command")),
                _path(item.get("cwd")),
                _status(item),
                Text(text(item.get("aggregated_output"))),
                exit_code(item.get("exit_code")),
                by_user=item.get("source") == "user_shell",
            )
        case "patch":
            changes = table(item.get("changes")).items()
            return FileChange(call_id, tuple(_edit(p, table(c)) for p, c in changes), _status(item))
        case "image":
            return ImageView(call_id, _path(item.get("path")))
        case "mcp":
            return _mcp_call(call_id, item, reader)
        case "entered":
            return ReviewMark(call_id, "entered", text(item.get("user_facing_hint")))
        case "exited":
            verdict = table(item.get("review_output")).get("overall_explanation")
            return ReviewMark(call_id, "exited", text(verdict))
    return search_in(item)


def search_in(item: JsonObject) -> WebSearch:
    """From a search's event or from its action, which may also be a look at a page."""
    step = table(item.get("action")) or item
    url, pattern = (text(step.get(name)) or None for name in ("url", "pattern"))
    query = text(step.get("query")) or ("" if url or pattern else text(item.get("query")))
    return WebSearch("", tuple(filter(None, texts(step.get("queries")) or [query])), url, pattern)


def _status(item: JsonObject) -> Progress:
    if item.get("status") == "declined":
        return "declined"
    failed = item.get("status") == "failed" or item.get("success") is False
    return "failed" if failed or exit_code(item.get("exit_code")) else "completed"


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


def _mcp_call(call_id: str, item: JsonObject, reader: Reader) -> ExternalCall:
    """An item holds the call's fields itself; an event, under `invocation` and `Ok` or `Err`."""
    call, outcome = table(item.get("invocation")) or item, table(item.get("result"))
    result = table(outcome.get("Ok")) or outcome
    error = text(outcome.get("Err")) or text(table(item.get("error")).get("message"))
    return ExternalCall(
        call_id,
        "mcp",
        text(call.get("server")),
        text(call.get("tool")),
        arguments_in(as_json(table(call.get("arguments")))),
        "failed" if error or result.get("isError") else _status(item),
        parts_of(error or result.get("content"), reader),
    )
