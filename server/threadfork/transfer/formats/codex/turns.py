"""Makes the records of a rollout's turn, with what a reader sees of Codex's tool calls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from threadfork.history.items import (
    Action,
    AgentMessage,
    CommandRun,
    Entry,
    ExternalCall,
    FileChange,
    FileEdit,
    ImageView,
    Mention,
    Message,
    Part,
    Progress,
    Reasoning,
    ReviewMark,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
    text_of,
)
from threadfork.history.records import Context, Failure, NewRecord, TokensUsed, TurnEnded, Usage
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.models.responses import phase_of
from threadfork.transfer.formats.codex.events import Event, Kind, model_item, without_surroundings
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.recording import (
    NO_TOKENS,
    Recording,
    command_line,
    parts_of,
    words_of,
)
from threadfork.transfer.scratch import Scratch, ScratchList
from threadfork.transfer.source import SourceTurn
from threadfork.transfer.values import count, table, tables, text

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


_IMAGE_FRAME = re.compile(r"</?image( name=.*)?>")
_USAGE = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
    "total_tokens",
)
_SEALED = ("compaction", "compaction_summary")


@dataclass(slots=True, eq=False, repr=False)
class CodexTurn(SourceTurn):
    """A turn of a Codex rollout. Its events are kept in the scratch database."""

    prompts: int  # in the history, up to its end
    is_cut: bool  # it has a start and no end
    before_number: int | None
    turns: "TurnList"

    def before(self) -> "CodexTurn | None":
        return turn_at(self.turns, self.before_number)

    def numbered(self, number: int) -> "CodexTurn":
        return self.turns.turn(number)

    def events(self) -> list[Event]:
        return self.turns.events[self.number][0]

    def records(self, reader: Reader) -> list[NewRecord]:
        events = self.events()
        kinds = [event[0] for event in events]
        began = events[kinds.index("started") if "started" in kinds else 0][2]
        recording = Recording(self.id, began, self.cwd)
        if "action" in kinds:
            recording.shown_calls = {call_id(*e[1]) for e in events if e[0] == "action"}
        # Codex repeats the last count when a turn begins, and that is no response of this turn.
        tokens = self._tokens_before() if "compacted" in kinds or "tokens" in kinds else NO_TOKENS
        return _Translation(recording, reader, events, kinds, tokens).records(is_cut=self.is_cut)

    def _tokens_before(self) -> TokensUsed:
        turn = self.before()
        while turn:
            for kind, value, *_ in reversed(turn.events()):
                if kind in ("tokens", "compacted"):
                    return _tokens(*value) if kind == "tokens" else NO_TOKENS
            turn = turn.before()
        return NO_TOKENS


class TurnList:
    """The turns of a file, and of those that inherit from it, by number."""

    def __init__(self, scratch: Scratch) -> None:
        self.fields = ScratchList[tuple[Any, ...]](scratch, tuple)
        self.events = ScratchList[tuple[list[Event]]](scratch, tuple)

    def turn(self, number: int) -> CodexTurn:
        fields: tuple[Any, ...] = (*self.fields[number], self)
        return CodexTurn(*fields)


def turn_at(turns: TurnList, number: int | None) -> CodexTurn | None:
    return None if number is None else turns.turn(number)


def _tokens(last: JsonObject, total: JsonObject) -> TokensUsed:
    return TokensUsed(_usage(last), _usage(total))


class _Translation:
    def __init__(
        self,
        recording: Recording,
        reader: Reader,
        events: Sequence[Event],
        kinds: Sequence[str],
        tokens: TokensUsed,
    ) -> None:
        self._out = recording
        self._reader = reader
        self._events = events
        self._tokens = tokens
        self._kinds = kinds
        self._asked = False

    def records(self, *, is_cut: bool) -> list[NewRecord]:
        out, ending = self._out, TurnEnded("interrupted" if is_cut else "completed")
        for kind, value, at_ms, _, _, _ in self._events:
            if at_ms > out.at_ms:
                out.at_ms = at_ms
            if kind == "ended":
                outcome, message = value
                failure = Failure(message or "The turn failed.") if outcome == "failed" else None
                ending = TurnEnded(outcome, failure)
            elif kind not in ("started", "cwd"):
                self._add(kind, value)
        return out.end(ending)

    @cached_property
    def _answers(self) -> set[str]:
        return {value[0] for kind, value, *_ in self._events if kind == "answer"}

    @cached_property
    def _summaries(self) -> list[str]:
        return [value[0] for kind, value, *_ in self._events if kind == "compacted"]

    def _add(self, kind: Kind, value: Any) -> None:
        out = self._out
        match kind:
            case "prompt":
                self._asked = True
                out.show(UserMessage(out.item_id(), self._prompt(*value)))
            case "unshown" if value[0] in self._answers:
                pass
            case "unshown" if any(summary.endswith(value[0]) for summary in self._summaries):
                pass
            case "unshown" if self._answers or not self._asked:
                out.add(Context(Message("assistant", (Text(value[0]),))))
            case "answer" | "unshown" if value[0]:
                out.show(AgentMessage(out.item_id(), value[0], phase_of({"phase": value[1]})))
            case "thought" if any(value):  # its encrypted state works only for the account's key
                out.show(Reasoning(out.item_id(), tuple(value[0]), tuple(value[1])))
            case "told":
                out.add(Context(Message("user", parts_of(value, self._reader))))
            case "call":
                out.call(ToolCall(*value))
            case "result":
                result = self._result(*value)
                shell = shell_output(result)
                out.show_result(result, failed=bool(shell and shell[1]), shell=shell)
                out.add(Context(result))
            case "action":
                out.show(action(out, self._reader, *value))
            case "tokens" if (tokens := _tokens(*value)) != self._tokens:
                self._tokens = tokens
                out.add(tokens)
            case "compacted":
                self._compacted(*value)

    def _prompt(self, shown: list[JsonObject] | None, sent: object) -> tuple[Part, ...]:
        """The words are the client's. Only the model's copy holds the bytes of a local image."""
        if shown is None:
            return self._unframed(sent)
        images = [block for block in tables(sent) if "image_url" in block]
        parts: list[Part] = []
        for block in shown:
            if type(words := block.get("text")) is str:
                parts += [Text(words)] if words else []
                continue
            match block:
                case {"type": "mention" | "skill", "name": str(name), "path": str(path)}:
                    parts.append(Mention(name, path))
                case {"type": "local_image"} | {"image_url": _}:
                    parts += parts_of([images.pop(0) if images else block], self._reader)
                case _:
                    parts += parts_of([block], self._reader)
        return (*parts, *parts_of(images, self._reader)) if images else tuple(parts)

    def _unframed(self, content: object) -> tuple[Part, ...]:
        parts = parts_of(content, self._reader)
        return tuple(p for p in parts if not (type(p) is Text and _IMAGE_FRAME.fullmatch(p.text)))

    def _result(self, call_id: str, output: object) -> ToolResult:
        content = output.get("content") if isinstance(output, dict) else output
        return ToolResult(call_id, parts_of(content, self._reader))

    def _compacted(self, message: str, history: list[JsonObject]) -> None:
        if not message and any(item.get("type") in _SEALED for item in history):
            self._reader.warn(
                "A compaction's summary is encrypted, so it has no checkpoint and the model is "
                "told the turns before it instead."
            )
            return
        request: list[Part] = []
        kept: list[Entry] = []
        for kind, value in filter(None, map(model_item, history)):
            if kind == "told" and "".join(words_of(value)) != message:
                parts = self._unframed(without_surroundings(value))
                if kept:
                    kept.append(Message("user", parts))
                else:
                    request += parts
            elif kind == "unshown":
                kept.append(Message("assistant", (Text(text(value[0])),)))
            elif kind == "call":
                kept.append(ToolCall(*value))
            elif kind == "result":
                kept.append(self._result(*value))
        # Releases that write a replacement history put a fixed line before the summary.
        summary = (message.partition("\n")[2] if history else "") or message
        by_itself = "prompt" in self._kinds
        self._out.compacted(summary, tuple(request), kept, self._tokens, by_itself=by_itself)


def _usage(usage: JsonObject) -> Usage:
    return Usage(*[count(usage[name]) if name in usage else 0 for name in _USAGE])
