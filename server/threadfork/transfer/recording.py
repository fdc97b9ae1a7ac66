"""Makes the records of one turn from its events."""

from dataclasses import replace
from operator import add

from threadfork import limits
from threadfork.history.context import BEFORE_CALL, CALL, entry_bytes
from threadfork.history.items import (
    Action,
    AgentMessage,
    CommandRun,
    Compaction,
    Entry,
    ExternalCall,
    FailedChange,
    FileChange,
    Item,
    Message,
    Progress,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
    text_of,
)
from threadfork.history.records import (
    Body,
    Compacted,
    Context,
    Failure,
    ItemDone,
    NewRecord,
    Retold,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Usage,
)
from threadfork.transfer import events as e
from threadfork.transfer.content import arguments_in
from threadfork.transfer.events import Event, Timed
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.turns import Turn

_ENCRYPTED = (
    "The summary that was made here is encrypted, and only the program that made it can read it. "
    "The latest prompts and answers before it follow in its place."
)
_CLEARED = (Text("This result was dropped to save room."),)
_COMPLETED, _INTERRUPTED = TurnEnded("completed"), TurnEnded("interrupted")


def records_of(turn: Turn, events: list[Timed], reader: Reader) -> list[NewRecord]:
    if isinstance(whole := events[0][1], e.Stored):
        return whole.records
    return _Recording(turn, events, reader).records()


class _Recording:
    """An item's id is made of its event's index, by which an edit in a later turn names it."""

    def __init__(self, turn: Turn, events: list[Timed], reader: Reader) -> None:
        self._turn, self._events, self._reader = turn, events, reader
        self._at_ms = turn.started_at_ms
        self._records = [NewRecord(TurnStarted(), turn.id, self._at_ms)] if turn.id else []
        self._counts = turn.counts_before
        self._calls: dict[str, tuple[e.Call, str, int]] = {}  # with an item's id, and the time
        self._shown = {each.action.id for _, each in events if isinstance(each, e.Shown)}
        self._edits = {
            each.index: each.now
            for _, each in events
            if isinstance(each, e.Edited) and not each.turn_id
        }
        self._cue: e.Parts = ()
        self._request: e.Parts = ()

    def records(self) -> list[NewRecord]:
        ending, is_started = _COMPLETED, False
        for index, (at_ms, event) in enumerate(self._events):
            self._at_ms = max(self._at_ms, at_ms)
            if isinstance(event, e.Ended):
                failure = Failure(event.message or "The turn failed.")
                ending = TurnEnded(event.outcome, failure if event.outcome == "failed" else None)
            elif isinstance(event, e.Started):
                ending, is_started = _INTERRUPTED, True
            else:
                self._take(event, index)
                if not is_started and isinstance(event, e.Prompt | e.Answer | e.Call):
                    ending = _COMPLETED if isinstance(event, e.Answer) else _INTERRUPTED
        for call_id in list(self._calls):
            self._show_call(e.Result(call_id, (), "failed"))
        if self._turn.id:
            self._add(ending)
        return self._records

    def _take(self, event: Event, index: int) -> None:
        item_id = f"{self._turn.id}-{index}"
        if self._cue and isinstance(event, e.Answer | e.Thought | e.Call | e.Prompt):
            self._tell(None if isinstance(event, e.Prompt) else e.Told(self._cue))
            self._cue = ()
        match event:
            case e.Tokens():
                self._count(event)
            case e.Call():
                self._calls[event.id] = event, item_id, self._at_ms
                self._tell(event)
            case e.Result():
                self._show_call(event)
                self._tell(event)
            case e.Answer():
                self._show(AgentMessage(item_id, event.text, event.phase))
            case e.Thought():
                self._show(Reasoning(item_id, event.summary, event.content))
            case e.Prompt():
                self._request = event.parts + event.attached
                self._show(UserMessage(item_id, self._request))
            case e.Shown():
                self._show(self._own(event.action, item_id))
            case e.Told():
                self._tell(self._edits.get(index, event))
            case e.Cue():
                self._cue = event.parts or self._cue
            case e.UserCommand():
                self._show(self._user_command(event, item_id))
                self._tell(self._edits.get(index, event))
            case e.Compacted():
                self._compacted(event, item_id)
            case e.Edited():
                self._retell(event)

    def _add(self, body: Body) -> None:
        self._records.append(NewRecord(body, self._turn.id, self._at_ms))

    def _show(self, item: Item, started_at_ms: int | None = None) -> None:
        self._add(ItemDone(item, started_at_ms or self._at_ms))

    def _tell(self, event: Event | None) -> None:
        if entry := _entry(event):
            self._add(Context(entry))

    def _count(self, tokens: e.Tokens) -> None:
        """A count that says nothing new is a repeat."""
        counts = tokens.last, tokens.total or tuple(map(add, self._counts[1], tokens.last))
        if counts != self._counts:
            self._counts = counts
            self._add(TokensUsed(Usage(*counts[0]), Usage(*counts[1])))

    def _own(self, action: Action, item_id: str) -> Action:
        if isinstance(action, CommandRun):
            return replace(action, id=item_id, cwd=self._folder(action.cwd))
        return replace(action, id=item_id)

    def _folder(self, given: str) -> str:
        return given if given.startswith("/") else self._turn.cwd or given or "/"

    def _user_command(self, event: e.UserCommand, item_id: str) -> CommandRun:
        status: Progress = "failed" if event.failed else "completed"
        cwd, output = self._folder(""), Text(event.output)
        return CommandRun(
            item_id, event.command, cwd, status, output, event.exit_code, by_user=True
        )

    def _show_call(self, result: e.Result) -> None:
        if (waiting := self._calls.pop(result.id, None)) and result.id not in self._shown:
            call, item_id, began = waiting
            self._show(self._action(call, result, item_id), began)

    def _action(self, call: e.Call, result: e.Result, item_id: str) -> Action:
        status = result.status
        output = text_of(result.parts) if result.output is None else result.output
        if edits := result.edits or call.edits:
            if status == "failed":
                return FailedChange(item_id, edits, status, error=output)
            return FileChange(item_id, edits, status)
        if call.command:
            cwd = self._folder(call.cwd)
            return CommandRun(item_id, call.command, cwd, status, Text(output), result.exit_code)
        arguments = arguments_in(call.arguments)
        parts = result.parts if result.output is None else (Text(output),)
        match call.name.split("__", 2):
            case ["mcp", server, tool]:
                return ExternalCall(item_id, "mcp", server, tool, arguments, status, parts)
        return ExternalCall(item_id, "client", None, call.name, arguments, status, parts)

    def _compacted(self, event: e.Compacted, item_id: str) -> None:
        summary = _ENCRYPTED if event.summary is None else event.summary
        kept = list(filter(None, map(_entry, event.kept)))
        asked = {part.text for each in kept for part in _words_of_user(each)}
        request = event.request or (self._request if event.automatic else ())
        request = tuple(p for p in request if not (isinstance(p, Text) and p.text in asked))
        size = entry_bytes(Message("user", (Text(summary), *request))) // limits.BYTES_PER_TOKEN
        tokens = TokensUsed(Usage(input=size, total=size), Usage(*self._counts[1]))
        reason = "auto-threshold" if event.automatic else "manual"
        before = event.tokens_before or self._counts[0][-1]
        self._add(Compacted(item_id, reason, summary, request, before, tokens))
        for entry in kept:
            self._add(Context(entry))
        self._show(Compaction(item_id))

    def _retell(self, change: e.Edited) -> None:
        now = _entry(change.now)
        parts = now.parts if isinstance(now, Message | ToolResult) else ()
        match change.was:
            case e.Prompt() | e.Answer():
                self._add(Retold(f"{change.turn_id or self._turn.id}-{change.index}", parts))
            case e.Result(id=call_id):
                self._add(Retold(call_id, parts))
            case e.Call(id=call_id) if isinstance(now, Message):
                self._add(Retold(BEFORE_CALL + call_id, parts))
            case e.Call(id=call_id):
                arguments = (Text(now.arguments),) if isinstance(now, ToolCall) else ()
                self._add(Retold(CALL + call_id, arguments))
            case _ if change.turn_id:
                self._reader.warn("An edit of an earlier turn's extension message is not applied.")


def _words_of_user(entry: Entry) -> list[Text]:
    is_users = isinstance(entry, Message) and entry.role == "user"
    return [part for part in getattr(entry, "parts", ()) if is_users and isinstance(part, Text)]


def _entry(event: Event | None) -> Entry | None:
    """What the model is told of an event."""
    match event:
        case e.Call():
            return ToolCall(event.id, event.name, event.arguments)
        case e.Result():
            return ToolResult(event.id, _CLEARED if event.is_cleared else event.parts)
        case e.Told() if event.parts:
            return Message("assistant" if event.by_model else "user", event.parts)
        case e.Prompt():
            return Message("user", event.parts + event.attached)
        case e.Answer():
            return Message("assistant", (Text(event.text),))
        case e.UserCommand() if event.is_told:
            words = f"The user ran `{event.command}`, which printed:\n{event.output}"
            return Message("user", (Text(words),))
    return None
