"""The first reading of a rollout: where its turns lie, and what its history was at each moment."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from threadfork import limits
from threadfork.ids import is_uuid
from threadfork.importers.codex.events import Event, events_in
from threadfork.importers.codex.turns import CodexTurn, Extent
from threadfork.importers.content import words_of
from threadfork.importers.jsonl import Line, Reader, damage_warnings
from threadfork.importers.values import count, id_from_key, key_after, table, texts
from threadfork.providers.fitting import parsed

_SELECTION = "active_selected_tools"


class Position(NamedTuple):
    """A place in a history: after `tip`, and after the `begun` lines of the next turn."""

    tip: CodexTurn | None = None
    begun: tuple[Extent, ...] = ()


class _Milestone(NamedTuple):
    offset: int
    ordinal: int
    at_ms: int
    position: Position


Measure = Callable[[_Milestone | Event], int]
"""Something that only grows along a file."""


@dataclass(slots=True)
class _OpenTurn:
    cwd: str | None
    selected_tools: list[str] | None
    id: str | None = None  # None until it has a start; empty if that names no id
    prompts: int = 0
    content: list[tuple[str, object]] = field(default_factory=list)
    extents: list[Extent] = field(default_factory=list)


class Scan:
    def __init__(
        self, reader: Reader, path: Path, base: Position, cwd: str | None, at_ms: int
    ) -> None:
        damage: Counter[str] = Counter()
        self.updated_at_ms = at_ms
        self._reader = reader
        self._cwd = cwd
        self.tip = base.tip
        self._ordinal = -1
        self._ids: set[str] = set()
        self._whole = Extent(path, _has_events(reader, path), 0, 0, at_ms)
        self._milestones = [_Milestone(0, -1, 0, base)]
        self._turn = self._next_turn()
        for extent in base.begun:
            self._take_all(extent, list(extent.events(reader)))
        self.last_ordinal: int | None = None  # of any line, while `_ordinal` is an event's
        lines = self._noting(reader.lines(path, damage=damage))
        self._take_all(self._whole, events_in(lines, at_ms, has_events=self._whole.has_events))
        self._close(is_cut=self._turn.id is not None)
        self.warnings = damage_warnings(path, damage)

    def before(self, measure: Measure, limit: int) -> Position:
        """The history just before the first line that measures `limit` or more."""
        last = self._milestones[max(0, bisect_left(self._milestones, limit, key=measure) - 1)]
        lines = self._reader.lines(self._whole.path, last.offset)
        end, has_content = last.offset, False
        for event in events_in(lines, last.at_ms, has_events=self._whole.has_events):
            if measure(event) >= limit:
                break
            end, has_content = event.end, has_content or event.kind not in ("cwd", "tokens")
        begun = [self._whole._replace(start=last.offset, end=end, at_ms=last.at_ms)]
        return Position(last.position.tip, (*last.position.begun, *begun[:has_content]))

    def _noting(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            if type(ordinal := line[2].get("ordinal")) is int:
                self.last_ordinal = ordinal
            yield line

    def _take_all(self, source: Extent, events: Iterable[Event]) -> None:
        start = end = -1  # of the open turn's lines in this file
        for event in events:
            kind, turn = event.kind, self._turn
            if kind == "rolled_back" or self._begins_another(kind):
                self._extend(source, start, end)
                self._close(is_cut=turn.id is not None)
                self._mark(source, event.start)
                start = -1
            if source is self._whole:
                self.updated_at_ms = max(self.updated_at_ms, event.at_ms)
                self._ordinal = max(self._ordinal, event.ordinal or -1)
            if kind == "rolled_back":
                self._roll_back(count(event.value))
                self._mark(source, event.end)
                continue
            start, end = event.start if start < 0 else start, event.end
            self._take(event)
            if kind == "ended":
                self._extend(source, start, end)
                self._close(is_cut=False)
                self._mark(source, end)
                start = -1
        self._extend(source, start, end)

    def _begins_another(self, kind: str) -> bool:
        """Older releases mark no turn's start: there, each prompt is one."""
        turn = self._turn
        if kind == "started":
            return turn.id is not None or turn.prompts > 0
        return kind == "prompt" and turn.id is None and turn.prompts > 0

    def _take(self, event: Event) -> None:
        turn, kind = self._turn, event.kind
        if kind == "cwd":
            if event.value not in ("", turn.cwd):  # else the turns share one string
                turn.cwd = event.value
        elif kind == "started":
            turn.id = event.value
        elif kind != "tokens":
            turn.content.append((kind, event.value))
            turn.prompts += kind == "prompt"
            if kind == "result" and (names := _selection(event.value[1])) is not None:
                turn.selected_tools = names

    def _extend(self, source: Extent, start: int, end: int) -> None:
        if start >= 0:
            at_ms = max(source.at_ms, self._milestones[-1].at_ms)
            self._turn.extents.append(Extent(source.path, source.has_events, start, end, at_ms))

    def _close(self, *, is_cut: bool) -> None:
        turn, before = self._turn, self.tip
        kinds = {kind for kind, _ in turn.content}
        if kinds and (turn.id is not None or kinds != {"ended"}):
            key = key_after(before.key if before else "", (turn.id, turn.content))
            own_id = turn.id if turn.id and is_uuid(turn.id) and turn.id not in self._ids else None
            self._ids.add(turn_id := own_id or id_from_key(key))
            is_turn = turn.id is not None or kinds - {"told", "unshown"}
            self.tip = CodexTurn(
                before=before,
                key=key,
                id=turn_id if is_turn else None,
                cwd=turn.cwd,
                selected_tools=turn.selected_tools,
                extents=tuple(turn.extents),
                prompts=turn.prompts + (before.prompts if before else 0),
                is_cut=is_cut,
            )
        self._turn = self._next_turn()

    def _roll_back(self, turns: int) -> None:
        while turns and self.tip:
            turns -= self.tip.id is not None
            self.tip = _before(self.tip)
        self._turn = self._next_turn()

    def _next_turn(self) -> _OpenTurn:
        tip = self.tip
        cwd = tip.cwd if tip and len(self._milestones) > 1 else self._cwd
        return _OpenTurn(cwd, tip.selected_tools if tip else None)

    def _mark(self, source: Extent, offset: int) -> None:
        if source is self._whole:
            at = Position(self.tip)
            self._milestones.append(_Milestone(offset, self._ordinal, self.updated_at_ms, at))


def by_ordinal(place: _Milestone | Event) -> int:
    return -1 if place.ordinal is None else place.ordinal


def by_offset(place: _Milestone | Event) -> int:
    return place.end - 1 if isinstance(place, Event) else place.offset - 1


def by_time(place: _Milestone | Event) -> int:
    return place.at_ms


def before_prompt(reader: Reader, position: Position, number: int) -> Position | None:
    """The history before that prompt, counted from 0, or None if there is no such prompt."""
    tip, extents = position
    while tip and tip.prompts > number:
        extents, tip = tip.extents, _before(tip)
    passed = asked = tip.prompts if tip else 0
    for index, extent in enumerate(extents):
        for event in extent.events(reader):
            if event.kind == "prompt" and asked == number:
                begun = (*extents[:index], extent._replace(end=event.start))
                return Position(tip, begun if asked > passed else ())
            asked += event.kind == "prompt"
    return None


def _before(turn: CodexTurn) -> CodexTurn | None:
    return turn.before if isinstance(turn.before, CodexTurn) else None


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
