"""Makes entries a well-formed request: no stray reasoning, and a result for each call."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from threadfork.history.items import Entry, Message, Reasoning, ToolCall, ToolResult
from threadfork.history.parts import Text

_NO_RESULT = (Text("This call was cut off before it gave a result."),)


class Pairing:
    """Each run of calls, under ids that are unique, is followed by exactly its results.

    Providers reject another model's reasoning, and any that leads to nothing the model did.
    """

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._context: list[Entry] = []
        self._thoughts: list[Entry] = []  # that wait for what they lead to
        self._due: list[str] = []  # the ids of the present run of calls
        self._places: dict[str, int] = {}  # of each call's result, or -1 while it is due
        self._unanswered: dict[str, str] = {}  # a call's unique id, by the one that it came with
        self._repeats: Counter[str] = Counter()

    def entries(self) -> list[Entry]:
        return self._context + [ToolResult(call_id, _NO_RESULT) for call_id in self._due]

    def after(self, entries: Iterable[Entry]) -> "Pairing":
        """A copy that has taken these too."""
        new = Pairing(self._origin)
        new._context, new._thoughts = self._context.copy(), self._thoughts.copy()
        new._due, new._places = self._due.copy(), self._places.copy()
        new._unanswered, new._repeats = self._unanswered.copy(), self._repeats.copy()
        for entry in entries:
            new._take(entry)
        return new

    def _take(self, entry: Entry) -> None:
        if isinstance(entry, Reasoning):
            if entry.opaque and entry.origin == self._origin:
                self._thoughts.append(entry)
            return
        if self._thoughts:
            is_answer = isinstance(entry, Message) and entry.role == "assistant"
            if is_answer or isinstance(entry, ToolCall):
                self._end_run()
                self._context += self._thoughts
            self._thoughts = []
        if isinstance(entry, ToolCall):
            self._call(entry)
            return
        if self._due:
            self._end_run()
        if isinstance(entry, Message):
            self._context.append(entry)
        elif (call_id := self._unanswered.pop(entry.call_id, None)) is not None:
            result = entry if call_id == entry.call_id else replace(entry, call_id=call_id)
            self._context[self._places[call_id]] = result

    def _call(self, call: ToolCall) -> None:
        call_id = call.call_id
        while call_id in self._places:
            self._repeats[call.call_id] += 1
            call_id = f"{call.call_id}_{self._repeats[call.call_id]}"
        self._places[call_id], self._unanswered[call.call_id] = -1, call_id
        self._context.append(call if call_id == call.call_id else replace(call, call_id=call_id))
        self._due.append(call_id)

    def _end_run(self) -> None:
        for call_id in self._due:
            self._places[call_id] = len(self._context)
            self._context.append(ToolResult(call_id, _NO_RESULT))
        self._due = []
