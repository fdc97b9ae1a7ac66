"""What every format is read into.

A source is read twice. The first reading finds its turns and keeps little more than a key for
each. The second makes records, one turn at a time, of only those that the home lacks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from threadfork.history.records import Draft, GitInfo
from threadfork.importers.jsonl import Reader
from threadfork.values import frozen


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class SourceTurn:
    """A link in a history. Histories that begin alike share their first keys, in any file."""

    before: "SourceTurn | None"
    key: str  # a digest of its content and of the key before it
    id: str | None  # None: what the model was told between two turns
    cwd: str | None
    selected_tools: list[str] | None = None

    def drafts(self, reader: Reader) -> list[Draft]:
        raise NotImplementedError


@frozen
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
    rivals: tuple[Path, ...] = ()  # other files with its id, which are not read
    read: Callable[[Reader], Conversation]


def lineage(tip: SourceTurn | None, known: Callable[[SourceTurn], object]) -> list[SourceTurn]:
    """The turns that lead to `tip`, after the last one that is known."""
    turns = []
    while tip and not known(tip):
        turns.append(tip)
        tip = tip.before
    return turns[::-1]
