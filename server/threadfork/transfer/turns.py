"""The turns that were read from a family's sources, which wait in the scratch database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from threadfork.transfer.events import Counts, Timed
from threadfork.transfer.scratch import Scratch, ScratchDict, ScratchList

NO_COUNTS = (0,) * 6, (0,) * 6


class Turn(NamedTuple):
    """A link in a history. Histories that begin alike share their first keys, in any file."""

    number: int
    before: int | None
    key: str  # a digest of its content and of the key before it
    id: str | None  # None: what the model was told between two turns
    cwd: str | None
    selected_tools: list[str] | None
    start: int  # the depth of its first event, which is how many come before it on its path
    end: int
    prompts: int  # on its path, up to its end
    counts: tuple[Counts, Counts]  # at its end: the last response's tokens, and their sum
    counts_before: tuple[Counts, Counts]
    started_at_ms: int
    ended_at_ms: int
    is_empty: bool = False  # it only keeps books, and is in no history


class Place(NamedTuple):
    """Where a step's events lie: the number of the turn in which they end, and their depths."""

    turn: int | None
    start: int
    end: int


class Turns:
    """Each turn and its events, by number."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch
        self.marks = ScratchDict[Place](scratch)
        self._turns = ScratchList[Turn](scratch)
        self._events = ScratchDict[list[Timed]](scratch)

    def __len__(self) -> int:
        return len(self._turns)

    def __getitem__(self, number: int) -> Turn:
        return self._turns[number]

    def add(self, turn: Turn, events: list[Timed]) -> None:
        self._turns.append(turn)
        self._events[str(turn.number)] = events

    def events(self, turn: Turn) -> list[Timed]:
        return self._events.get(str(turn.number)) or []

    def before(self, turn: Turn) -> Turn | None:
        return None if turn.before is None else self[turn.before]

    def backwards(self, tip: Turn | None) -> Iterator[Turn]:
        while tip:
            yield tip
            tip = self.before(tip)


class Branch(NamedTuple):
    tip: Turn
    was_reset: bool  # it is what the conversation held before it started afresh


@dataclass(frozen=True, slots=True)
class Conversation:
    turns: Turns
    tip: Turn | None
    updated_at_ms: int
    name: str | None
    branches: Sequence[Branch]
    whole: bool  # no file that it inherits from is missing
    is_tree: bool  # its format can hold branches
    has_edits: bool  # some of its turns name the items of others

    @property
    def key(self) -> str:
        return self.tip.key if self.tip else ""

    def has(self, key: str) -> bool:
        return not key or any(turn.key == key for turn in self.turns.backwards(self.tip))


class Stretch:
    """The turns that lead to a conversation's tip, after the last known one, which is `base`."""

    def __init__(self, conversation: Conversation, known: Callable[[Turn], object]) -> None:
        self.first: Turn | None = None
        self._turns = turns = conversation.turns
        self._numbers = ScratchList[int](turns.scratch)
        for turn in takewhile(lambda each: not known(each), turns.backwards(conversation.tip)):
            self._numbers.append(turn.number)
            self.first = turn
        self.base = turns.before(self.first) if self.first else conversation.tip

    def __iter__(self) -> Iterator[Turn]:
        """Oldest first."""
        for index in reversed(range(len(self._numbers))):
            yield self._turns[self._numbers[index]]
