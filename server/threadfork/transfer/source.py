"""What a format gives the import: a finder of its conversations, and a reader for each."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from threadfork.history.records import GitInfo
from threadfork.jsontext import JsonObject
from threadfork.transfer.events import Reading
from threadfork.transfer.jsonl import Reader


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Source:
    """One conversation of another program, as far as its first lines or its row tell."""

    id: str
    thread_id: str
    path: Path
    size: int
    created_at_ms: int
    cwd: str | None
    parent_id: str | None = None  # the thread that it is a fork of
    agent_of: str | None = None  # the thread whose sub-agent it is
    needs: tuple[str, ...] = ()  # other threads that hold some of its history
    start: Hashable = None  # names its first message, which a copy that names no parent has too
    former_ids: tuple[str, ...] = ()  # the thread ids that it had before, newest first
    id_recurs: bool = False  # a conversation that began at another time may have this id too
    is_primary: bool = False  # files with its id, or a former one, are left-over copies
    archived: bool = False
    originator: str | None = None
    thread_source: str | None = None
    git_info: GitInfo | None = None
    is_export: bool = False
    duplicates: tuple[Path, ...] = ()  # other files with its id, which are not read
    read: Callable[[Reader], Iterable[Reading]]

    @property
    def older_ids(self) -> list[str]:
        """The threads that must be imported before it."""
        return [each for each in (*self.needs, self.parent_id, self.agent_of) if each]


class File(NamedTuple):
    path: Path
    size: int
    mtime_ms: int


class Finder:
    """Finds one format's conversations among files. Each `take` says whether the file is its own.

    A `take` raises `Refusal` for a file of its own that cannot be imported.
    """

    def __init__(self) -> None:
        self.found: list[Source] = []

    @staticmethod
    def usual_places() -> Iterable[Path]:
        return ()

    def expects(self, path: Path) -> bool:
        """Whether a file of this name ought to hold a conversation."""
        return False

    def take_file(self, file: File, head: bytes) -> bool:
        """Judge any file by its name and its first bytes."""
        return False

    def take_line(self, file: File, line: JsonObject, rest: Iterator[JsonObject]) -> bool:
        """Judge a file of JSON lines by one of its first. Only the owner may read `rest`."""
        return False

    def sources(self) -> list[Source]:
        """Those of the files that it took, and then any others that belong with them."""
        return self.found
