"""Finds the conversations at a path by their content, and orders them with parents first."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from threadfork import limits
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.formats.claude_code.files import Sessions
from threadfork.transfer.formats.codex.library import Library
from threadfork.transfer.formats.opencode.storage import Storage
from threadfork.transfer.formats.pi.files import SessionFiles
from threadfork.transfer.formats.pi.openclaw import Stores
from threadfork.transfer.formats.portable import Exports
from threadfork.transfer.jsonl import opening
from threadfork.transfer.reconcile import Status
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import bad_source

FINDERS: Sequence[type[Finder]] = (Library, SessionFiles, Stores, Sessions, Storage, Exports)

_PASSED_OVER = {".git", "node_modules"}
_NOT_A_CONVERSATION = "it has no header or table of a conversation in a format that can be imported"
_SIGNATURE_BYTES = 64


@dataclass(frozen=True, slots=True)
class Unreadable:
    path: Path
    cause: str


def usual_places() -> list[Path]:
    """Those that exist."""
    return [place for finder in FINDERS for place in finder.usual_places() if os.path.exists(place)]


def discover(paths: Sequence[Path], home: Path) -> tuple[list[Source], list[Unreadable]]:
    """The sources at these paths come first, and then the others that they need."""
    search = _Search(home)
    for path in paths:
        try:
            is_folder = stat.S_ISDIR(path.stat().st_mode)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise Refusal("path-not-found", f"cannot read {path}: {cause}") from None
        for file in search.files_under(path) if is_folder else [path]:
            search.take(file, was_named=not is_folder)
    return search.sources(), search.unreadable


def cause_of(error: Exception) -> str:
    if not isinstance(error, Refusal | OSError):
        return f"it holds something unexpected ({type(error).__name__}: {error})"
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


class _Search:
    def __init__(self, home: Path) -> None:
        self.unreadable: list[Unreadable] = []
        self._home = os.path.realpath(home)
        self._finders = [kind() for kind in FINDERS]

    def sources(self) -> list[Source]:
        found = [source for finder in self._finders for source in finder.sources()]
        primary = {i: s for s in found if s.is_primary for i in (*s.former_ids, s.thread_id)}
        copies: defaultdict[object, dict[object, Source]] = defaultdict(dict)
        for source in found:
            main = primary.get(source.thread_id, source)
            is_apart = source.id_recurs and main.id_recurs and source.thread_id == main.thread_id
            begun = (source if is_apart else main).created_at_ms if main.id_recurs else None
            copies[main.thread_id, begun][source.path, source.id] = source
        return _with_shared_starts([_fullest(list(each.values())) for each in copies.values()])

    def files_under(self, root: Path) -> Iterator[Path]:
        visited = {self._home}  # links may loop

        def refused(error: OSError) -> None:
            self.unreadable.append(Unreadable(Path(error.filename), cause_of(error)))

        for folder, folders, names in os.walk(root, onerror=refused, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(set(folders) - _PASSED_OVER)
            yield from (Path(folder, name) for name in sorted(names))

    def take(self, path: Path, *, was_named: bool) -> None:
        is_expected = was_named or any(finder.expects(path) for finder in self._finders)
        try:
            if not self._is_taken(path) and is_expected:
                raise bad_source(_NOT_A_CONVERSATION if path.stat().st_size else "it is empty")
        except Exception as error:  # a file may hold anything, and fails alone
            if is_expected or ".jsonl" in path.name:
                self.unreadable.append(Unreadable(path, cause_of(error)))

    def _is_taken(self, path: Path) -> bool:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise bad_source("it is not a regular file")
        file = File(path, status.st_size, max(0, status.st_mtime_ns // 1_000_000))
        with path.open("rb") as opened:
            head = opened.read(_SIGNATURE_BYTES)
            if any(finder.take_file(file, head) for finder in self._finders):
                return True
            opened.seek(0)
            for line in islice(lines := opening(opened), limits.IMPORT_HEAD_LINES):
                if any(finder.take_line(file, line, lines) for finder in self._finders):
                    return True
        return False


def _fullest(copies: list[Source]) -> Source:
    chosen = max(copies, key=lambda source: (source.is_primary, source.size))
    others = (each.path for each in copies if each is not chosen)
    return replace(chosen, duplicates=(*chosen.duplicates, *others))


def _with_shared_starts(sources: list[Source]) -> list[Source]:
    """Of those that begin alike and whose parents are unknown, each needs the one before it."""
    ids = {source.thread_id for source in sources}
    latest: dict[object, tuple[str]] = {}
    linked: dict[Source, Source] = {}
    for source in sorted(sources, key=lambda each: (each.created_at_ms, each.size)):
        if source.start and source.parent_id not in ids:
            linked[source] = replace(source, needs=latest.get(source.start, ()))
            latest[source.start] = (source.thread_id,)
    return [linked.get(source, source) for source in sources]


@dataclass(slots=True)
class Result:
    path: Path
    source_id: str | None = None
    status: Status = "failed"
    thread_id: str | None = None
    branch_thread_ids: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    name: str | None = None
    passed_over: dict[str, int] = field(default_factory=dict)
    is_copy: bool = False  # of another source, whose row names it

    def as_row(self) -> JsonObject:
        return {
            "sourceId": self.source_id,
            "threadId": self.thread_id,
            "branchThreadIds": self.branch_thread_ids,
            "status": self.status,
            "path": str(self.path),
            "warnings": self.warnings,
            "passedOver": self.passed_over,
            "error": self.error,
        }


class Plan:
    """Making one reads the first lines of each file, and nothing in the home."""

    def __init__(self, paths: Sequence[Path], home: Path) -> None:
        found, unreadable = discover(paths, home)
        self.roots, self.sources = _by_family(found)
        self.by_source = {source: Result(source.path, source.id) for source in found}
        self._unreadable = [Result(u.path, error=f"{u.path}: {u.cause}") for u in unreadable]

    @property
    def results(self) -> list[Result]:
        """Those of the paths that were given stand before those of their ancestors."""
        return [*(each for each in self.by_source.values() if not each.is_copy), *self._unreadable]


def _by_family(sources: Sequence[Source]) -> tuple[dict[str, str], list[Source]]:
    """The eldest of all that each source is linked with, and the sources by that and by depth.

    A fork may inherit from a thread that is not on the line of its parents, if one of them is gone.
    """
    created = {source.thread_id: source.created_at_ms for source in sources}
    ids = created.keys()
    older = {s.thread_id: [i for i in s.older_ids if i in ids] for s in sources}
    linked = {thread_id: list(links) for thread_id, links in older.items()}
    for thread_id, links in older.items():
        for link in links:
            linked[link].append(thread_id)
    depths, roots = _depths(older), dict[str, str]()
    for root in sorted(ids, key=lambda each: (depths[each], each)):
        waiting = [root]
        while waiting:
            if (thread_id := waiting.pop()) not in roots:
                roots[thread_id] = root
                waiting += linked[thread_id]

    def order(source: Source) -> tuple[object, ...]:
        """Of those that share an id, the one that is in use comes first, and gets it."""
        thread_id = source.thread_id
        place = roots[thread_id], depths[thread_id], created[thread_id], thread_id
        return *place, source.archived, -source.size

    return roots, sorted(sources, key=order)


def _depths(older: dict[str, list[str]]) -> dict[str, int]:
    """The longest way back from each. A link that closes a cycle does not count."""
    depths: dict[str, int] = {}
    for start in older:
        trail = {} if start in depths else {start: None}
        while trail:
            links = older[last := next(reversed(trail))]
            if unseen := [i for i in links if i not in depths and i not in trail]:
                trail[unseen[0]] = None
            else:
                depths[last] = max((depths[i] + 1 for i in links if i in depths), default=0)
                trail.popitem()
    return depths
