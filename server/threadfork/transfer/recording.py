"""Collects the records of one turn, with its text and images, whatever format it comes from."""

import shlex
from collections.abc import Sequence

from threadfork import jsontext, limits
from threadfork.history.context import entry_bytes
from threadfork.history.images import image_from_url
from threadfork.history.items import (
    Action,
    CommandRun,
    Compaction,
    Entry,
    ExternalCall,
    Image,
    Item,
    Message,
    Part,
    Progress,
    Text,
    ToolCall,
    ToolResult,
    text_of,
)
from threadfork.history.records import (
    Body,
    Compacted,
    Context,
    ItemDone,
    NewRecord,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Usage,
)
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.refusal import Refusal
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.values import tables, text, texts

_DETAILS = ("low", "high", "original")


def parts_of(content: object, reader: Reader) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (Text(content),)
    parts: list[Part] = []
    for block in tables(content):
        if type(words := block.get("text")) is str:  # the usual case, and `match` is slow
            parts.append(Text(words))
        elif picture := _image_in(block, reader):
            parts.append(picture)
    return tuple(parts)


def words_of(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in tables(content) if type(block.get("text")) is str]


def _image_in(block: JsonObject, reader: Reader) -> Image | None:
    match block:
        case {"image_url": str(url)}:
            return _image(url, block.get("detail"), reader)
        case {"type": "image", "data": str(data)}:  # the bytes tell their own type
            return _image(f"data:application/octet-stream;base64,{data}", None, reader)
    reader.warn(f"Left out content of the type `{text(block.get('type'))[:64]}`.")
    return None


def _image(url: str, detail: object, reader: Reader) -> Image | None:
    try:
        return image_from_url(url, detail if detail in _DETAILS else None)
    except Refusal as refusal:
        reader.warn(f"Left out an image: {refusal.message}.")
        return None


NO_TOKENS = TokensUsed(Usage(), Usage())

_SHELLS = {"bash", "container.exec", "exec", "exec_command", "shell", "shell_command"}


class Recording:
    def __init__(self, turn_id: str | None, at_ms: int, cwd: str | None) -> None:
        self.at_ms = at_ms
        self.cwd = cwd or "/"
        self.shown_calls: set[str] = set()  # those for which the source has an item of its own
        self._turn_id = turn_id
        self._drafts = [NewRecord(TurnStarted(), turn_id, at_ms)] if turn_id else []
        self._items = 0
        self._calls: dict[str, tuple[ToolCall, int]] = {}

    def item_id(self) -> str:
        """A source's own ids may be missing, or recur."""
        self._items += 1
        return f"{self._turn_id}-{self._items}"

    def add(self, body: Body) -> None:
        self._drafts.append(NewRecord(body, self._turn_id, self.at_ms))

    def show(self, item: Item, started_at_ms: int | None = None) -> None:
        done = ItemDone(item, started_at_ms or self.at_ms)
        self._drafts.append(NewRecord(done, self._turn_id, self.at_ms))

    def call(self, call: ToolCall) -> None:
        self._calls[call.call_id] = call, self.at_ms
        self.add(Context(call))

    def show_result(
        self, result: ToolResult, *, failed: bool, shell: tuple[str, int | None] | None = None
    ) -> None:
        """`shell` is the output and the exit code, where the result says more than those."""
        if result.call_id in self._calls:
            self._show_call(result, "failed" if failed else "completed", shell)

    def compacted(
        self,
        summary: str,
        request: tuple[Part, ...],
        kept: Sequence[Entry],
        before: TokensUsed,
        *,
        by_itself: bool,
    ) -> None:
        size = entry_bytes(Message("user", (Text(summary), *request))) // limits.BYTES_PER_TOKEN
        tokens = TokensUsed(Usage(input=size, total=size), before.total)
        item_id, reason = self.item_id(), "auto-threshold" if by_itself else "manual"
        self.add(Compacted(item_id, reason, summary, request, before.last.total, tokens))
        for entry in kept:
            self.add(Context(entry))
        self.show(Compaction(item_id))

    def end(self, ending: TurnEnded) -> list[NewRecord]:
        for call_id in list(self._calls):
            self._show_call(ToolResult(call_id, ()), "failed", None)
        if self._turn_id:
            self.add(ending)
        return self._drafts

    def _show_call(
        self, result: ToolResult, status: Progress, shell: tuple[str, int | None] | None
    ) -> None:
        call, began = self._calls.pop(result.call_id)
        if call.call_id in self.shown_calls:
            return
        arguments, action = _arguments(call), None
        if call.name in _SHELLS and (command := _command(arguments)):
            output, exit_code = shell or (text_of(result.parts), None)
            cwd = text(arguments.get("workdir"))
            cwd = cwd if cwd.startswith("/") else self.cwd
            action = CommandRun(self.item_id(), command, cwd, status, Text(output), exit_code)
        self.show(action or self._external(call.name, arguments, status, result.parts), began)

    def _external(
        self, name: str, arguments: JsonObject, status: Progress, parts: tuple[Part, ...]
    ) -> Action:
        match name.split("__", 2):
            case ["mcp", server, tool]:
                return ExternalCall(self.item_id(), "mcp", server, tool, arguments, status, parts)
        return ExternalCall(self.item_id(), "client", None, name, arguments, status, parts)


def as_json(value: object) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value).decode()


def command_line(command: object) -> str:
    if isinstance(command, str):
        return command
    match texts(command):
        case [_, "-c" | "-lc", script]:
            return script
        case argv:
            return shlex.join(argv)


def _command(arguments: JsonObject) -> str:
    return command_line(arguments.get("cmd") or arguments.get("command"))


def _arguments(call: ToolCall) -> JsonObject:
    value, most = parsed(call.arguments), limits.JSON_DEPTH // 2
    may_be_deep = call.arguments.count("{") + call.arguments.count("[") > most
    if isinstance(value, dict) and not (may_be_deep and jsontext.is_deeper_than(value, most)):
        return value
    return {"input": call.arguments}
