"""Builds a conversation from a reader's steps: its turns, their keys, and its other branches."""

from collections.abc import Iterator
from dataclasses import fields, replace
from operator import add, attrgetter
from typing import get_args

from threadfork import limits
from threadfork.history.items import text_of
from threadfork.transfer import events as e
from threadfork.transfer.edits import edited, for_model
from threadfork.transfer.events import LAST, Event, Reading, Step, Timed
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.scratch import ScratchDict
from threadfork.transfer.source import Source
from threadfork.transfer.turns import NO_COUNTS, Branch, Conversation, Place, Turn, Turns
from threadfork.transfer.values import id_from_key, key_after

_ERRANDS = {e.Compacted, e.UserCommand}  # after a turn's last reply, they are a turn of their own
_NEWS = {e.Told, e.Cue, e.Folder}  # after a turn's last reply, they belong to the next
_SEEN = {e.Prompt, e.Answer, e.Thought, e.Call, e.Result, e.Shown, e.Edited, *_ERRANDS}
_CONTENT = {e.Told, *_SEEN}
_KEYED = {
    kind: attrgetter("__class__.__name__", *(each.name for each in fields(kind) if each.compare))
    for kind in get_args(Event)
    if kind not in (e.Tokens, e.Folder, e.Cue)
}
_ROOT = Place(None, 0, 0)


def read_conversation(source: Source, reader: Reader, turns: Turns) -> Conversation:
    tree = _Tree(source, reader, turns)
    for reading in source.read(reader):
        tree.take(reading)
    return tree.finish()


class _Tree:
    """The path that is being read is `_before`, which is stored, and then the open events."""

    def __init__(self, source: Source, reader: Reader, turns: Turns) -> None:
        self._source, self._reader, self._turns = source, reader, turns
        self._before: Turn | None = None
        self._open: list[Timed] = []
        self._is_started = False  # the open events have a `Started`
        self._places = ScratchDict[Place](turns.scratch)  # of steps, by id
        self._open_places: dict[str, Place] = {}
        self._open_marks: dict[str, Place] = {}
        self._ends: dict[str, Branch] = {}  # of the paths that were left, by key
        self._has_grown = False  # since the last jump
        self._jumped_to: str | None = None  # the key of the turn at whose end that jump landed
        self._updated_at_ms = source.created_at_ms
        self._name: str | None = None
        self._whole, self._is_tree, self._has_edits = True, False, False

    def take(self, reading: Reading) -> None:
        match reading:
            case Step():
                self._step(reading)
            case e.Mark(name):
                self._open_marks[name] = self._here()
            case e.Resume():
                self._resume(reading)
            case e.RolledBack(count):
                self._close()
                while count and self._before:
                    count -= self._before.id is not None
                    self._before = self._turns.before(self._before)
            case e.Title(name):
                self._name = name
            case e.Incomplete(warning):
                self._whole = False
                self._reader.warn(warning)

    def finish(self) -> Conversation:
        self._close()
        tip = self._before
        on_path = (tip and tip.key, self._jumped_to)
        branches = [branch for key, branch in self._ends.items() if key not in on_path]
        facts = self._whole, self._is_tree, self._has_edits
        return Conversation(self._turns, tip, self._updated_at_ms, self._name, branches, *facts)

    # Steps, and moving about the tree

    def _step(self, step: Step) -> None:
        self._updated_at_ms = max(self._updated_at_ms, step.at_ms)
        self._is_tree |= bool(step.ids)
        if step.ids and self._is_repeated(step):
            return self._reader.pass_over("repeated line")
        if step.aside:
            return self._put_aside(step)
        if step.parent != LAST:
            self._go_to(step)
        start = self._depth()
        for timed in step.events:
            self._add(timed)
        end = self._depth()
        for each in step.ids:
            self._open_places[each] = Place(None, min(start, end), end)
        return None

    def _is_repeated(self, step: Step) -> bool:
        if not (place := self._place_of(step.ids[-1])):
            return False
        held = self._events_at(step.ids[-1], place)[1][place.start - place.end :]
        return not step.events or [each for _, each in held] == [each for _, each in step.events]

    def _put_aside(self, step: Step) -> None:
        if step.events:
            self._open_places[back := "\0"] = self._here()
            self._leave()
            self._land(self._place_of(back) or _ROOT)
            self._step(step._replace(aside=False))
            self._close()
            self._land(self._place_of(back) or _ROOT)
            self._reader.pass_over("side entry")
        elif step.parent in self._open_places or not (place := self._place_of(step.parent or "")):
            end = self._open_places.get(step.parent or "", self._here()).end
            self._open_places |= dict.fromkeys(step.ids, Place(None, end, end))
        else:
            self._places.update((each, place._replace(start=place.end)) for each in step.ids)

    def _go_to(self, step: Step) -> None:
        """Make the step's parent the end of the open events."""
        parent = step.parent or ""
        if (place := self._open_places.get(parent)) and place.end == self._depth():
            return
        if parent and not self._place_of(parent) and self._depth():
            outcome = "is a root" if step.root_if_lost else "follows the one before it"
            self._reader.warn(f"An entry's parent is not in the file, so it {outcome}.")
            if not step.root_if_lost:
                return
        self._leave()
        self._land(self._place_of(parent) or _ROOT)

    def _leave(self, *, was_reset: bool = False) -> None:
        self._close()
        if self._before and (self._has_grown or was_reset):
            self._ends[self._before.key] = Branch(self._before, was_reset)

    def _land(self, place: Place) -> None:
        """Open the events of a turn again, as far as a place. None may be open."""
        self._before, self._has_grown, self._jumped_to = None, False, None
        if place.turn is None:
            return
        turn = self._turns[place.turn]
        events, kept = self._turns.events(turn), place.end - turn.start
        if not any(type(event) in _SEEN for _, event in events[kept:]):
            self._jumped_to = turn.key
        self._before, self._open = self._turns.before(turn), events[:kept]
        self._is_started = any(type(event) is e.Started for _, event in self._open)
        if self._is_started and type(self._open[-1][1]) is e.Ended and not turn.is_empty:
            self._before, self._open, self._is_started = turn, [], False

    def _resume(self, resume: e.Resume) -> None:
        self._close()
        self._updated_at_ms = self._source.created_at_ms
        places = filter(None, map(self._turns.marks.get, resume.marks))
        if (number := resume.prompts) is not None:
            places = filter(None, (self._before_prompt(place, number) for place in places))
        if (place := next(places, None)) is None and resume.warning:
            self._reader.warn(resume.warning)
        self._land(place or _ROOT)

    def _before_prompt(self, place: Place, number: int) -> Place | None:
        """Inside the prompt's turn, if an earlier prompt or a compaction is there."""
        for turn in self._turns.backwards(None if place.turn is None else self._turns[place.turn]):
            before = self._turns.before(turn)
            if (passed := before.prompts if before else 0) <= number:
                events = self._turns.events(turn)[: place.end - turn.start]
                kinds = [type(event) for _, event in events]
                asked = [index for index, kind in enumerate(kinds) if kind is e.Prompt]
                if number - passed >= len(asked):
                    return None
                index = asked[number - passed]
                if number > passed or e.Compacted in kinds[:index]:
                    return Place(turn.number, turn.start + index, turn.start + index)
                return Place(turn.before, turn.start, turn.start)
        return None

    def _depth(self) -> int:
        return (self._before.end if self._before else 0) + len(self._open)

    def _here(self) -> Place:
        return Place(None, depth := self._depth(), depth)

    def _place_of(self, step_id: str) -> Place | None:
        return self._open_places.get(step_id) or self._places.get(step_id)

    def _events_at(self, step_id: str, place: Place) -> tuple[Turn | None, list[Timed]]:
        """The turn of a step, unless that is open, and its events up to the end of the step."""
        if step_id in self._open_places or place.turn is None:
            return None, self._open[: max(0, len(self._open) + place.end - self._depth())]
        turn = self._turns[place.turn]
        return turn, self._turns.events(turn)[: place.end - turn.start]

    # Events

    def _add(self, timed: Timed) -> None:
        at_ms, event = timed
        if isinstance(event, e.Edit):
            return self._edit(at_ms, event)
        if isinstance(event, e.Reset):
            return self._reset(event)
        if isinstance(event, e.Compacted):
            timed = at_ms, self._with_kept(event)
        kind = type(event)
        opens = kind is e.Cue or (isinstance(event, e.Prompt) and not event.steers)
        if kind is e.Started or (opens and not self._is_started):
            self._close(for_next=True)
        if kind in _SEEN and not self._has_grown:
            self._has_grown = True
            self._ends.pop(self._jumped_to or "", None)
        self._open.append(timed)
        self._is_started |= kind is e.Started
        if kind is e.Stored or (kind is e.Ended and self._is_started):
            self._store(len(self._open))
        return None

    def _edit(self, at_ms: int, edit: e.Edit) -> None:
        if not (place := self._place_of(edit.target)):
            return self._reader.pass_over("edit of a missing entry")
        self._has_edits = True
        turn, events = self._events_at(edit.target, place)
        first = max(0, len(events) + place.start - place.end)
        for offset, was, now in edited([event for _, event in events[first:]], edit):
            change = e.Edited(turn and turn.id, first + offset, place.start + offset, was, now)
            self._add((at_ms, change))
        return None

    def _reset(self, reset: e.Reset) -> None:
        _, kept = self._since(reset.first_kept)
        self._leave(was_reset=True)
        self._land(_ROOT)
        for timed in kept:
            if type(timed[1]) not in (e.Compacted, e.Edited):
                self._add(timed)

    def _with_kept(self, event: e.Compacted) -> e.Compacted:
        if event.summary is None:
            return replace(event, kept=self._latest_messages())
        if event.first_kept is None:
            return event
        start, kept = self._since(event.first_kept)
        return replace(event, kept=for_model([each for _, each in kept], start))

    def _latest_messages(self) -> tuple[Event, ...]:
        room, messages = limits.IMPORT_RECENT_CHARS, list[Event]()
        for _, event in self._path_backwards():
            if isinstance(event, e.Prompt | e.Answer):
                room -= len(event.text if isinstance(event, e.Answer) else text_of(event.parts)) + 1
                if room < 0:
                    break
                messages.append(event)
        return tuple(reversed(messages))

    def _since(self, step_id: str | None) -> tuple[int, list[Timed]]:
        """A step's depth and the events from there on, which are none if it is off the path."""
        if not (step_id and (place := self._place_of(step_id))):
            return 0, []
        depths = range(self._depth(), max(place.start - 1, 0), -1)
        events = [timed for _, timed in zip(depths, self._path_backwards(), strict=False)][::-1]
        first = self._depth() - len(events)
        last_of_step = [each for _, each in self._events_at(step_id, place)[1][-1:]]
        on_path = [each for _, each in events[place.end - 1 - first : place.end - first]]
        is_off = last_of_step and last_of_step != on_path
        return place.start, [] if is_off else events[place.start - first :]

    def _path_backwards(self) -> Iterator[Timed]:
        yield from reversed(self._open)
        for turn in self._turns.backwards(self._before):
            yield from reversed(self._turns.events(turn))

    # Turns

    def _close(self, *, for_next: bool = False) -> None:
        """Store the open events as turns. With `for_next`, news for the next turn stays open."""
        kinds = [type(event) for _, event in self._open]
        if self._is_started:
            self._store(len(kinds))
        elif not (for_next and _SEEN.isdisjoint(kinds)):
            last = own = len(kinds)
            while last and kinds[last - 1] in _NEWS:
                last = own = last - 1
            while own and (kinds[own - 1] in _NEWS or kinds[own - 1] in _ERRANDS):
                own -= 1
            if own < last and not _CONTENT.isdisjoint(kinds[:own]):
                self._store(own)
                last -= own
            self._store(last if for_next else len(self._open))
        if not for_next:
            self._file_places(self._before.number if self._before else None, self._depth())

    def _store(self, count: int) -> None:
        if count:
            events, self._open = self._open[:count], self._open[count:]
            self._turns.add(turn := self._turn_of(events), events)
            self._file_places(turn.number, turn.end)
            self._is_started = False
            if self._has_grown and (end := self._ends.get(turn.key)) and not end.was_reset:
                del self._ends[turn.key]  # this path repeats that branch
            self._before = self._before if turn.is_empty else turn

    def _file_places(self, number: int | None, end: int) -> None:
        pairs = (self._open_places, self._places), (self._open_marks, self._turns.marks)
        for waiting, filed in pairs:
            if names := [name for name, place in waiting.items() if place.end <= end]:
                filed.update((name, Place(number, *waiting.pop(name)[1:])) for name in names)

    def _turn_of(self, events: list[Timed]) -> Turn:
        old = self._before or Turn(
            -1, None, "", None, self._source.cwd, None, 0, 0, 0, NO_COUNTS, NO_COUNTS, 0, 0
        )
        cwd, tools, prompts, counts = old.cwd, old.selected_tools, old.prompts, old.counts
        for _, event in events:
            if isinstance(event, e.Tokens):
                counts = event.last, event.total or tuple(map(add, counts[1], event.last))
            elif isinstance(event, e.Prompt):
                prompts += 1
            elif isinstance(event, e.Folder):
                cwd = event.cwd
            elif isinstance(event, e.Selected):
                tools = event.tools
        key, turn_id, started_at_ms = _identity(old.key, events)
        if isinstance(whole := events[0][1], e.Stored):
            tools = whole.selected_tools
        return Turn(
            *(len(self._turns), self._before and old.number, key, turn_id, cwd, tools),
            *(old.end, old.end + len(events), prompts, counts, old.counts),
            *(started_at_ms, max(at_ms for at_ms, _ in events), key == old.key),
        )


def _identity(before: str, events: list[Timed]) -> tuple[str, str | None, int]:
    """A turn's key, id and time. The id stays the same while the turn grows."""
    at_ms, first = events[0]
    if isinstance(first, e.Stored):
        return first.key, first.id, at_ms
    kinds = {type(event) for _, event in events}
    if kinds.isdisjoint(_CONTENT) and not kinds >= {e.Started, e.Ended}:
        return before, None, at_ms
    key = key_after(
        before, [keyed(each) for _, each in events if (keyed := _KEYED.get(type(each)))]
    )
    for at_ms, event in events:
        if isinstance(event, e.Started) and event.id:
            return key, event.id, at_ms
        if type(event) in _SEEN or type(event) is e.Started:
            return key, id_from_key(key_after(before, (at_ms, _KEYED[type(event)](event)))), at_ms
    return key, None, events[0][0]
