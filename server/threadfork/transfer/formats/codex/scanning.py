"""The first reading of a rollout: its turns, and what its history was at each moment."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from threadfork import limits
from threadfork.ids import is_uuid
from threadfork.models.fitting import parsed
from threadfork.transfer.formats.codex.events import Event, events_in
from threadfork.transfer.formats.codex.turns import CodexTurn, TurnList, turn_at
from threadfork.transfer.jsonl import Line, Reader, damage_warnings
from threadfork.transfer.recording import words_of
from threadfork.transfer.scratch import ScratchDict, ScratchList
from threadfork.transfer.values import count, id_from_key, key_after, table, texts

_SELECTION = "active_selected_tools"
_WITHOUT_CONTENT = {"started", "cwd", "tokens"}


class Position(NamedTuple):
    """A place in a history: after `tip`, and after the `begun` events of the next turn."""

    tip: CodexTurn | None = None
    begun: tuple[Event, ...] = ()


class _Milestone(NamedTuple):
    offset: int
    ordinal: int
    at_ms: int
    tip_number: int | None


Measure = Callable[[_Milestone], int]
"""Something that only grows along a file."""


@dataclass(slots=True)
class _OpenTurn:
    cwd: str | None
    selected_tools: list[str] | None
    id: str | None = None  # None until it has a start; empty if that names no id
    prompts: int = 0
    events: list[Event] = field(default_factory=list)


class Scan:
    def __init__(
        self, reader: Reader, path: Path, base: Position, cwd: str | None, at_ms: int
    ) -> None:
        self.updated_at_ms = at_ms
        self.tip = base.tip
        self.last_ordinal: int | None = None  # of any line, while a milestone's is an event's
        self.warnings: list[str] = []
        self._reader = reader
        self._path = path
        self._base = base
        self._created_at_ms = at_ms
        self._has_events = _has_events(reader, path)
        self._turns = base.tip.turns if base.tip else TurnList(reader.scratch)
        self._ids = ScratchDict[bool](reader.scratch)
        self._milestones = ScratchList(reader.scratch, _Milestone._make)
        self._cwd = cwd
        self._has_own_turn = False
        self._turn = self._next_turn()
        self._take_all(base.begun, are_own=False)
        self._take_all(self._events(), are_own=True)
        self._close(is_cut=self._turn.id is not None)

    def before(self, measure: Measure, limit: int) -> Position:
        """The history just before the first line that measures `limit` or more."""
        (tip, begun), offset, at_ms = self._base, 0, self._created_at_ms
        if passed := bisect_left(self._milestones, limit, key=measure):
            offset, _, at_ms, tip_number = self._milestones[passed - 1]
            tip, begun = turn_at(self._turns, tip_number), ()
        lines = self._reader.lines(self._path, offset)
        later = events_in(lines, at_ms, has_events=self._has_events)
        events = list(takewhile(lambda event: measure(_place_of(event)) < limit, later))
        has_content = any(event[0] not in ("cwd", "tokens") for event in events)
        return Position(tip, (*begun, *events) if has_content else begun)

    def _events(self) -> Iterator[Event]:
        damage: Counter[str] = Counter()

        def lines() -> Iterator[Line]:
            for line in self._reader.lines(self._path, damage=damage):
                if type(ordinal := line[2].get("ordinal")) is int:
                    self.last_ordinal = ordinal
                yield line

        yield from events_in(lines(), self._created_at_ms, has_events=self._has_events)
        self.warnings = damage_warnings(self._path, damage)

    def _take_all(self, events: Iterable[Event], *, are_own: bool) -> None:
        ordinal, at_ms = -1, self.updated_at_ms  # the greatest so far

        def mark(offset: int) -> None:
            if are_own:
                self._has_own_turn = True
                tip_number = self.tip.number if self.tip else None
                self._milestones.append(_Milestone(offset, ordinal, at_ms, tip_number))

        for event in events:
            kind, value, event_ms, start, end, event_ordinal = event
            if kind in ("started", "prompt", "rolled_back") and _ends_before(self._turn, kind):
                self._close(is_cut=self._turn.id is not None)
                mark(start)
            if event_ms > at_ms:
                at_ms = event_ms
            if event_ordinal > ordinal:
                ordinal = event_ordinal
            if kind == "rolled_back":
                self._roll_back(count(value))
                mark(end)
                continue
            turn = self._turn
            turn.events.append(event)
            if kind == "started":
                turn.id = value
            elif kind == "cwd":
                turn.cwd = value or turn.cwd
            elif kind == "prompt":
                turn.prompts += 1
            elif kind == "result" and (names := _selection(value[1])) is not None:
                turn.selected_tools = names
            elif kind == "ended":
                self._close(is_cut=False)
                mark(end)
        if are_own:
            self.updated_at_ms = at_ms

    def _close(self, *, is_cut: bool) -> None:
        turn, before = self._turn, self.tip
        content = [event[:2] for event in turn.events if event[0] not in _WITHOUT_CONTENT]
        if content and (turn.id is not None or any(kind != "ended" for kind, _ in content)):
            key = key_after(before.key if before else "", (turn.id, content))
            is_turn = turn.id is not None or any(k not in ("told", "unshown") for k, _ in content)
            fields = (
                key,
                self._unique_id(turn.id, key) if is_turn else None,
                turn.cwd,
                turn.selected_tools,
                len(self._turns.fields),
                turn.prompts + (before.prompts if before else 0),
                is_cut,
                before.number if before else None,
            )
            self.tip = CodexTurn(*fields, self._turns)
            self._turns.fields.append(fields)
            self._turns.events.append((turn.events,))
        self._turn = self._next_turn()

    def _unique_id(self, own_id: str | None, key: str) -> str:
        if not (own_id and is_uuid(own_id)) or self._ids.get(own_id):
            return id_from_key(key)
        self._ids[own_id] = True
        return own_id

    def _roll_back(self, turns: int) -> None:
        while turns and self.tip:
            turns -= self.tip.id is not None
            self.tip = self.tip.before()
        self._turn = self._next_turn()

    def _next_turn(self) -> _OpenTurn:
        if self.tip is None:
            return _OpenTurn(self._cwd, None)
        cwd = self.tip.cwd if self._has_own_turn else self._cwd
        return _OpenTurn(cwd, self.tip.selected_tools)


def _ends_before(turn: _OpenTurn, kind: str) -> bool:
    """Older releases mark no turn's start: there, each prompt is one."""
    if kind == "started":
        return turn.id is not None or turn.prompts > 0
    return kind == "rolled_back" or (turn.id is None and turn.prompts > 0)


def _place_of(event: Event) -> _Milestone:
    _, _, at_ms, _, end, ordinal = event
    return _Milestone(end, ordinal, at_ms, None)


def by_ordinal(place: _Milestone) -> int:
    return place.ordinal


def by_offset(place: _Milestone) -> int:
    return place.offset - 1


def by_time(place: _Milestone) -> int:
    return place.at_ms


def before_prompt(position: Position, number: int) -> Position | None:
    """The history before that prompt, counted from 0, or None if there is no such prompt."""
    tip, events = position
    holder = None
    while tip and tip.prompts > number:
        holder, tip = tip, tip.before()
    events = tuple(holder.events()) if holder else events
    passed = asked = tip.prompts if tip else 0
    for index, (kind, *_) in enumerate(events):
        if kind == "prompt" and asked == number:
            begun = events[:index]
            matters = asked > passed or any(each[0] == "compacted" for each in begun)
            return Position(tip, begun if matters else ())
        asked += kind == "prompt"
    return None


def _has_events(reader: Reader, path: Path) -> bool:
    """Whether the file names its prompts, or has only the model's side."""
    for _, _, line in reader.lines(path):
        payload = table(line.get("payload"))
        if line.get("type") == "event_msg" and (
            payload.get("type") == "user_message"
            or table(payload.get("item")).get("type") == "UserMessage"
        ):
            return True
    return False


def _selection(output: object) -> list[str] | None:
    for words in words_of(output.get("content") if isinstance(output, dict) else output):
        names = table(parsed(words)).get(_SELECTION) if _SELECTION in words else None
        if isinstance(names, list):
            return texts(names)[-limits.TOOLS_SELECTED :]
    return None
