"""Makes steps of the messages of an opencode session."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from threadfork.history.items import FileEdit, Mention, Part, Text, text_of
from threadfork.jsontext import JsonObject
from threadfork.transfer import content
from threadfork.transfer import events as e
from threadfork.transfer.events import Event, Reading, Title, step
from threadfork.transfer.jsonl import DAMAGED, Reader
from threadfork.transfer.values import count, table, tables, text, time_ms

_BOOKKEEPING = {
    *("step-start", "step-finish", "patch", "snapshot", "retry", "agent", "text", "reasoning"),
    *("agent-switched", "model-switched", "system"),
}
_BY_USER = "The following tool was executed by the user"
_DECLINED = "The user rejected permission"
_PAIR = "oldString", "newString"


class Message(NamedTuple):
    id: str
    at_ms: int
    info: JsonObject
    parts: list[JsonObject] | None  # None: it is of the newer API, and `info` holds its content


def readings_of(
    session: JsonObject, messages: Iterable[Message], reader: Reader
) -> Iterator[Reading]:
    translation = _Translation(text(session.get("directory")), reader)
    revert, is_undone = table(session.get("revert")), False
    for message in messages:
        if message.id == revert.get("messageID") and revert.get("partID") and message.parts:
            parts = takewhile(lambda part: part.get("id") != revert["partID"], message.parts)
            yield translation.step(message._replace(parts=list(parts)))
        if is_undone := is_undone or message.id == revert.get("messageID"):
            reader.pass_over("reverted message")
        else:
            yield translation.step(message)
    if damaged := reader.passed_over[DAMAGED]:
        reader.warn(f"Skipped {damaged} of its messages and parts, which cannot be read.")
    # A session that has shrunk is still later than it was.
    yield step(time_ms(table(session.get("time")).get("updated"), 0), [])
    yield Title(text(session.get("title")))


class _Translation:
    def __init__(self, cwd: str, reader: Reader) -> None:
        self._cwd, self._reader = cwd, reader
        self._compaction: JsonObject = {}  # the part that asks for the next summary
        self._is_by_user = False  # the next response is a command that the user ran

    def step(self, message: Message) -> e.Step:
        info, at_ms = message.info, message.at_ms
        events = self._events(info, _parts_in(info) if message.parts is None else message.parts)
        ended_ms = max(at_ms, time_ms(table(info.get("time")).get("completed"), 0))
        timed = [(at_ms if isinstance(x, e.Call) else ended_ms, x) for x in events]
        return e.Step(ended_ms, timed, (message.id,))

    def _events(self, info: JsonObject, parts: list[JsonObject]) -> list[Event]:
        match kind := info.get("role"):
            case "user":
                return self._request(parts)
            case "assistant" if info.get("summary") is True:
                return self._summary(info, parts)
            case "assistant":
                return self._response(info, parts)
            case "synthetic":
                return [e.Told((Text(text(info.get("text"))),))]
            case "shell":
                output = info.get("output")
                output = text(output) or text(table(output).get("output"))
                code = content.exit_code(info.get("exit"))
                return [e.UserCommand(text(info.get("command")), output, code, bool(code))]
            case "compaction" if summary := text(info.get("summary")):
                kept = (e.Told((Text(recent),)),) if (recent := text(info.get("recent"))) else ()
                return [e.Compacted(summary, info.get("reason") == "auto", kept=kept)]
        self._reader.pass_over_kind(kind, _BOOKKEEPING)
        return []

    def _request(self, parts: list[JsonObject]) -> list[Event]:
        own: list[Part] = []
        told: list[Part] = []
        for part in parts:
            match part.get("type"):
                case "text" if part.get("ignored") is True:
                    self._reader.pass_over("ignored text")
                case "text":
                    (told if part.get("synthetic") else own).append(Text(text(part.get("text"))))
                case "file":
                    own += self._file(part)
                case "subtask":
                    own.append(Text(text(part.get("prompt"))))
                case "compaction":
                    self._compaction = part
                case kind:
                    self._reader.pass_over_kind(kind, _BOOKKEEPING)
        self._is_by_user = not own and text_of(told) == _BY_USER
        if self._is_by_user:
            return [e.Cue()]
        events: list[Event] = [e.Prompt(tuple(own))] if own else []
        return [*events, e.Told(tuple(told))] if told else events

    def _file(self, part: JsonObject) -> e.Parts:
        url = text(part.get("url") or part.get("uri"))
        if url.startswith("file://"):
            path = unquote(url.removeprefix("file://").partition("?")[0])
            return (Mention(text(part.get("filename") or part.get("name")) or path, path),)
        if text(part.get("mime")).startswith("image/"):
            return content.image_at(url, self._reader)
        self._reader.pass_over("attachment", "Left out an attachment that is no image.")
        return ()

    def _summary(self, info: JsonObject, parts: list[JsonObject]) -> list[Event]:
        asked, self._compaction = self._compaction, {}
        is_done = info.get("finish") or (not asked and table(info.get("time")).get("completed"))
        if info.get("error") or not is_done:
            self._reader.pass_over("unfinished summary")
            return []
        summary = "\n".join(text(part.get("text")) for part in parts if part.get("type") == "text")
        first_kept = text(asked.get("tail_start_id")) or None
        return [e.Compacted(summary, asked.get("auto") is True, first_kept=first_kept)]

    def _response(self, info: JsonObject, parts: list[JsonObject]) -> list[Event]:
        events: list[Event] = []
        results: list[Event] = []  # after all the calls, as the model made them at once
        cwd = text(table(info.get("path")).get("cwd")) or self._cwd
        for part in parts:
            match part.get("type"):
                case "text" if words := text(part.get("text")):
                    events.append(e.Answer(words))
                case "reasoning" if words := text(part.get("text")):
                    events.append(e.Thought((words,)))
                case "tool" | "tool-invocation":
                    call, result = self._tool(_as_tool(part), cwd)
                    if self._is_by_user and call.command:
                        events.append(_user_command(call, result))
                    else:
                        events.append(call)
                        results += [result] if result else []
                case kind:
                    self._reader.pass_over_kind(kind, _BOOKKEEPING)
        self._is_by_user = False
        return [*events, *results, *_tokens(table(info.get("tokens"))), *_ending(info)]

    def _tool(self, part: JsonObject, cwd: str) -> tuple[e.Call, e.Result | None]:
        state = table(part.get("state"))
        given, name = table(state.get("input")), text(part.get("tool") or part.get("name"))
        call = e.Call(
            text(part.get("callID") or part.get("id")), name or "tool", content.as_json(given)
        )
        path = content.absolute(given.get("filePath") or given.get("path"), cwd)
        match name:
            case "bash" | "shell":
                call.command = text(given.get("command"))
                call.cwd = text(given.get("workdir")) or cwd
            case "write":
                call.edits = content.written(path, given.get("content"))
            case "edit" | "multiedit":
                call.edits = content.replaced(path, tables(given.get("edits")) or [given], *_PAIR)
            case "patch" | "apply_patch":
                call.edits = content.patched(given.get("patchText"), cwd)
        is_done = state.get("status") in ("completed", "error")
        return call, self._result(call, state) if is_done else None

    def _result(self, call: e.Call, state: JsonObject) -> e.Result:
        facts = table(state.get("metadata") or state.get("structured"))
        blocks = tables(state.get("content"))
        error = _message_of(state.get("error")) if state["status"] == "error" else ""
        words = [error] if error else content.words_of(state.get("output") or blocks)
        if error and (printed := text(facts.get("output"))):  # before it was interrupted
            words = [f"{printed}\n{error}"]
        files = [*tables(state.get("attachments")), *(b for b in blocks if "text" not in b)]
        parts = (*map(Text, words), *(part for each in files for part in self._file(each)))
        result = e.Result(call.id, parts, exit_code=content.exit_code(facts.get("exit")))
        result.is_cleared = bool(table(state.get("time")).get("compacted"))
        was_killed = call.command and "exit" in facts and facts["exit"] is None
        if state["status"] == "error" or result.exit_code or was_killed:
            result.status = "declined" if error.startswith(_DECLINED) else "failed"
        if call.command and len(words) > 1 and words[-1].startswith("Command exited with"):
            result.output = "".join(words[:-1])
        if len(call.edits) == 1 and (edit := call.edits[0]).kind == "update":
            result.edits = _with_real_diff(edit, facts.get("diff"))
        return result


def _with_real_diff(edit: FileEdit, diff: object) -> content.Edits:
    return () if edit.moved_to else content.with_diff(edit.path, diff)


def _parts_in(info: JsonObject) -> list[JsonObject]:
    """Of a message of the newer API."""
    words = [{"type": "text", "text": info["text"]}] if info.get("text") else []
    files = [file | {"type": "file"} for file in tables(info.get("files"))]
    return [*words, *files, *tables(info.get("content"))]


def _as_tool(part: JsonObject) -> JsonObject:
    """The first releases stored a call in another shape."""
    if not (old := table(part.get("toolInvocation"))):
        return part
    status = "completed" if old.get("state") == "result" else "running"
    state = {"status": status, "input": old.get("args"), "output": old.get("result")}
    return {"callID": old.get("toolCallId"), "tool": old.get("toolName"), "state": state}


def _user_command(call: e.Call, result: e.Result | None) -> e.UserCommand:
    if result is None:
        return e.UserCommand(call.command, "", None, True)
    failed = result.status != "completed"
    return e.UserCommand(call.command, text_of(result.parts), result.exit_code, failed)


def _tokens(usage: JsonObject) -> list[Event]:
    cache, reasoning = table(usage.get("cache")), count(usage.get("reasoning"))
    fresh, made = usage.get("input"), usage.get("output")
    return content.tokens(fresh, cache.get("read"), cache.get("write"), made, reasoning)


def _ending(info: JsonObject) -> list[Event]:
    if not (error := info.get("error")):
        return []
    if table(error).get("name") == "MessageAbortedError":
        return [e.Ended("interrupted")]
    return [e.Ended("failed", _message_of(error))]


def _message_of(error: object) -> str:
    facts = table(table(error).get("data")) or table(error)
    return text(error) or text(facts.get("message")) or text(table(error).get("name"))
