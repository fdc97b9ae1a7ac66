"""What every format is read into.

A source is taken in two steps. The first finds its turns and a key for each. The second makes
records, one turn at a time, of only those that the home lacks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from threadfork.history.records import GitInfo, NewRecord
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.scratch import Scratch, ScratchList


@dataclass(slots=True, eq=False, repr=False)
class SourceTurn:
    """A link in a history. Histories that begin alike share their first keys, in any file."""

    key: str  # a digest of its content and of the key before it
    id: str | None  # None: what the model was told between two turns
    cwd: str | None
    selected_tools: list[str] | None
    number: int  # by which `numbered` finds it

    def before(self) -> "SourceTurn | None":
        """Made anew at each call: a history may be too long to hold."""
        raise NotImplementedError

    def numbered(self, number: int) -> "SourceTurn":
        """Any turn of its history."""
        raise NotImplementedError

    def records(self, reader: Reader) -> list[NewRecord]:
        raise NotImplementedError


@dataclass(frozen=True, slots=True)
class Conversation:
    tip: SourceTurn | None
    updated_at_ms: int
    name: str | None
    branches: Sequence[tuple[str, SourceTurn]] = ()  # each with a lasting label
    whole: bool = True  # no file that it inherits from is missing


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """One thread of another program, as far as the first lines of its file tell."""

    id: str
    thread_id: str
    path: Path
    size: int
    created_at_ms: int
    cwd: str | None
    parent_id: str | None = None  # a thread id, as in `needs`
    needs: tuple[str, ...] = ()  # the threads whose files hold some of its history
    archived: bool = False
    originator: str | None = None
    thread_source: str | None = None
    git_info: GitInfo | None = None
    is_export: bool = False
    duplicates: tuple[Path, ...] = ()  # other files with its id, which are not read
    read: Callable[[Reader], Conversation]


def backwards(tip: SourceTurn | None) -> Iterator[SourceTurn]:
    while tip:
        yield tip
        tip = tip.before()


class Stretch:
    """The turns that lead to `tip`, after the last one that is known, which is `base`."""

    def __init__(
        self, tip: SourceTurn | None, known: Callable[[SourceTurn], object], scratch: Scratch
    ) -> None:
        self.first: SourceTurn | None = None
        self._numbers = ScratchList[tuple[int]](scratch, tuple)
        for turn in takewhile(lambda each: not known(each), backwards(tip)):
            self._numbers.append((turn.number,))
            self.first = turn
        self.base = self.first.before() if self.first else tip

    def __iter__(self) -> Iterator[SourceTurn]:
        """Oldest first."""
        if self.first:
            for index in reversed(range(len(self._numbers))):
                yield self.first.numbered(self._numbers[index][0])
