"""The `recall` tool: the model searches and reads the earlier turns of its own history."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import anyio

from threadfork import limits
from threadfork.history.context import CALL, RECALL, entry_of
from threadfork.history.items import Message, Part, Text, ToolCall, ToolResult, text_of
from threadfork.history.records import Compacted, Context, ItemDone, Record, Retold
from threadfork.history.turns import in_delivery_order
from threadfork.refusal import Refusal
from threadfork.store.pages import StoredHistory
from threadfork.tools import specs
from threadfork.tools.tool import Arguments, Invocation, ToolError

_GAPS = "Some of the history is lost from storage, so this may not be all."


class _Request(Arguments):
    query: str = ""
    turn: int = 0
    offset: int = 0


@dataclass(slots=True)
class _Said:
    id: str | None  # by which it may be retold
    speaker: str
    text: str


class Recall:
    """Reads one history through the store, so it sees no more than a reader of that thread."""

    spec = specs.RECALL

    def __init__(self, history: Callable[[], StoredHistory], turn_id: str) -> None:
        self._history = history
        self._turn_id = turn_id  # of the running turn

    async def run(self, call: Invocation) -> Sequence[Part]:
        asked = call.parse(_Request)
        if not (asked.turn or asked.query.strip()):
            raise ToolError("Give `query` to search, or `turn` to read. Turns count from 1.")
        if len(asked.query) > limits.FIND_QUERY_CHARS:
            raise ToolError(f"The query is longer than {limits.FIND_QUERY_CHARS} characters.")
        try:
            return [Text(await anyio.to_thread.run_sync(self._answer, asked))]
        except (OSError, Refusal) as error:
            raise ToolError(f"The history cannot be read: {error}") from None

    def _answer(self, asked: _Request) -> str:
        history, offset = self._history(), max(0, asked.offset)
        texts = _texts(history, self._turn_id)
        if asked.query.strip():
            chosen = (each for each in texts if asked.turn in (0, each[0]))
            answer = _search(chosen, asked.query, offset)
        else:
            answer = _read(texts, asked.turn, offset)
        return f"{answer}\n{_GAPS}" if history.gaps else answer


def _texts(history: StoredHistory, running_id: str) -> Iterator[tuple[int, str]]:
    """Yield each turn's number and its text, as the model was last told it."""
    turns: list[list[_Said]] = [[]]
    latest: dict[str | None, _Said] = {}  # a model may use a call's id again
    for stored in history:
        records = [Record(0, "", "", 0, new.turn_id, new.body, 0) for new in stored.records]
        calls = [e for e in map(entry_of, records) if isinstance(e, ToolCall)]
        recalls = {call.call_id for call in calls if call.name == RECALL}
        if stored.id == running_id:  # the model still has all of it since its last compaction
            cuts = [at for at, each in enumerate(records) if isinstance(each.body, Compacted)]
            records = records[: max(cuts, default=0)]
        for record in in_delivery_order(records):
            if isinstance(record.body, Retold):
                if old := latest.get(record.body.target):
                    old.text = text_of(record.body.parts)
            elif (said := _said(record)) and said.id not in recalls:
                turns[-1].append(said)
                latest[said.id] = said
        if stored.id:
            turns.append([])
    for number, turn in enumerate(turns[:-1], 1):
        yield number, "\n".join(f"[{said.speaker}] {said.text}" for said in turn)


def _said(record: Record) -> _Said | None:
    body = record.body
    if isinstance(body, Context) and body.topic:  # instructions, which the model still has
        return None
    match entry_of(record):
        case Message(role, parts):
            return _Said(body.item.id if isinstance(body, ItemDone) else None, role, text_of(parts))
        case ToolCall(call_id, name, arguments) if name != RECALL:
            return _Said(CALL + call_id, name, arguments)
        case ToolResult(call_id, parts):
            return _Said(call_id, "result", text_of(parts))
    return None


def _read(texts: Iterator[tuple[int, str]], number: int, offset: int) -> str:
    count = 0
    for count, text in texts:
        if count == number:
            end = offset + limits.RECALL_CHARS
            more = f"\n[It goes on at offset {end}, of {len(text)}.]" if end < len(text) else ""
            return f"Turn {number}:\n{text[offset:end] or '(nothing)'}{more}"
    raise ToolError(f"There is no turn {number}. The turns are 1 to {count}.")


def _search(texts: Iterator[tuple[int, str]], query: str, skipped: int) -> str:
    """List the turns that hold every word, newest first, with the text around the best place."""
    words = sorted(query.split(), key=len, reverse=True)
    patterns = [re.compile(re.escape(word), re.IGNORECASE) for word in words]
    phrase = re.compile(r"\s+".join(map(re.escape, query.split())), re.IGNORECASE)
    hits, reach = deque[str](), limits.RECALL_EXCERPT_CHARS // 2
    for number, text in texts:
        if (first := patterns[0].search(text)) and all(each.search(text) for each in patterns):
            start = max(0, (phrase.search(text) or first).start() - reach)
            hits.appendleft(f"Turn {number}, offset {start}: {text[start : start + 2 * reach]}")
    if not (shown := list(hits)[skipped : (end := skipped + limits.RECALL_HITS)]):
        return "No earlier turn holds all of those words." if not hits else "There are no more."
    more = [f"[{len(hits) - end} older turns match too: search with offset {end}.]"]
    return "\n\n".join(shown + more * (len(hits) > end))
