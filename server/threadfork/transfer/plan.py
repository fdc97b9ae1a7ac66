"""Finds the conversations at a path by their content, and orders them with parents first."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from threadfork.config.home import codex_home
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.formats import portable
from threadfork.transfer.formats.codex import library as codex_files
from threadfork.transfer.formats.codex.library import ARCHIVE, LIVE, CodexFile, Library, home_of
from threadfork.transfer.formats.pi import sessions as pi_sessions
from threadfork.transfer.jsonl import opening
from threadfork.transfer.reconcile import Status
from threadfork.transfer.source import Source
from threadfork.transfer.values import bad_source, file_name, ids_in_name, table

_PASSED_OVER = {".git", "node_modules"}
_NOT_A_CONVERSATION = "it is not JSON lines that begin with a header of Codex, pi or an export"


@dataclass(frozen=True, slots=True)
class Unreadable:
    path: Path
    cause: str


def usual_places() -> list[Path]:
    """Those that exist."""
    pi = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    openclaw = Path(os.environ.get("OPENCLAW_STATE_DIR") or "~/.openclaw").expanduser()
    places = [codex_home() / LIVE, codex_home() / ARCHIVE, pi / "sessions"]
    places += sorted(openclaw.glob("agents/*/sessions"))
    return [place for place in places if os.path.isdir(place)]


def discover(paths: Sequence[Path], home: Path) -> tuple[list[Source], list[Unreadable]]:
    """The sources at these paths come first, and then the others that they need."""
    search = _Search(home)
    for path in paths:
        try:
            is_folder = stat.S_ISDIR(path.stat().st_mode)
        except (OSError, ValueError) as error:
            raise Refusal("path-not-found", f"cannot read {path}: {cause_of(error)}") from None
        for file in search.files_under(path) if is_folder else [path]:
            search.take(file, was_named=not is_folder)
    return search.sources(), search.unreadable


def cause_of(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


class _Search:
    def __init__(self, home: Path) -> None:
        self.unreadable: list[Unreadable] = []
        self._home = os.path.realpath(home)
        self._codex = Library(self._rollouts_near, _rollout_at)
        self._others: list[Source] = []
        self._taken: set[Path] = set()
        self._by_id: dict[Path, dict[str, list[Path]]] = {}  # the files of each Codex home

    def sources(self) -> list[Source]:
        rollouts = self._codex.sources()
        by_id: defaultdict[str, dict[Path, Source]] = defaultdict(dict)
        for source in (*rollouts, *self._others):
            by_id[source.thread_id][source.path] = source
        return [_largest(list(files.values())) for files in by_id.values()]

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
        self._taken.add(path)
        is_rollout = path.name.startswith("rollout-") and ".jsonl" in path.name
        try:
            found = _recognise(path)
            if found is None and (was_named or is_rollout):
                raise bad_source(_NOT_A_CONVERSATION if path.stat().st_size else "it is empty")
        except (Refusal, OSError) as error:
            if was_named or ".jsonl" in path.name:
                self.unreadable.append(Unreadable(path, cause_of(error)))
            return
        if isinstance(found, CodexFile):
            self._codex.add(found)
        elif found:
            self._others.append(found)

    def _rollouts_near(self, rollout: Path, wanted_id: str) -> Iterator[CodexFile]:
        if (home := home_of(rollout)) not in self._by_id:
            by_id = self._by_id[home] = defaultdict(list)
            for path in _rollouts_in(home):
                for each in ids_in_name(path.name):
                    by_id[each].append(path)
        for path in self._by_id[home].pop(wanted_id, ()):
            if path not in self._taken and (found := _rollout_at(path)):
                yield found


def _rollout_at(path: Path) -> CodexFile | None:
    with suppress(Refusal, OSError, ValueError):  # whoever needs it is warned that it is missing
        if isinstance(found := _recognise(path), CodexFile):
            return found
    return None


def _largest(sources: list[Source]) -> Source:
    chosen = max(sources, key=lambda source: source.size)
    return replace(chosen, duplicates=tuple(each.path for each in sources if each is not chosen))


def _rollouts_in(home: Path) -> Iterable[Path]:
    patterns = (f"{LIVE}/**/rollout-*", f"{ARCHIVE}/**/rollout-*", "rollout-*")
    return [path for pattern in patterns for path in sorted(home.glob(pattern))]


def _recognise(path: Path) -> CodexFile | Source | None:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise bad_source("it is not a regular file")
    facts = path, status.st_size, max(0, status.st_mtime_ns // 1_000_000)
    with path.open("rb") as file:
        for line in (lines := opening(file)):
            if portable.is_header(line):
                return portable.source(*facts, line)
            if pi_sessions.is_header(line):
                return pi_sessions.session(*facts, line, _pi_parent(path, line))
            if "format_version" in table(line.get("payload")):
                raise bad_source(
                    "it is a rollout of another threadfork home; run `threadfork export "
                    "--format jsonl` there, and import the result"
                )
            if codex_files.is_header(line):
                return codex_files.codex_file(*facts, line, lines)
            if line.get("type") in ("response_item", "event_msg") or (
                line.get("type") == "message" and "parentId" in line
            ):
                raise bad_source("its first line, which names the conversation, is lost or torn")
    return None


def _pi_parent(path: Path, header: JsonObject) -> str | None:
    """The id is in the parent's header. Its file name often has it too, and may be all there is."""
    if not (given := pi_sessions.parent_path(header)):
        return None
    name = file_name(given)
    folder = file_name(given.removesuffix(name).rstrip("/\\"))
    for place in (path.parent / name, path.parent.parent / folder / name, Path(given)):
        with suppress(Refusal, OSError, ValueError):
            if place != path and place.is_file():
                with place.open("rb") as file:
                    if parent := next(filter(pi_sessions.is_header, opening(file)), None):
                        return pi_sessions.thread_id_of(parent)
    return next(iter(ids_in_name(given)), None)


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

    def as_row(self) -> JsonObject:
        return {
            "sourceId": self.source_id,
            "threadId": self.thread_id,
            "branchThreadIds": self.branch_thread_ids,
            "status": self.status,
            "path": str(self.path),
            "warnings": self.warnings,
            "error": self.error,
        }


class Plan:
    """Making one reads the first lines of each file, and nothing in the home."""

    def __init__(self, paths: Sequence[Path], home: Path) -> None:
        found, unreadable = discover(paths, home)
        self.roots, self.sources = _by_family(found)
        self.by_id = {source.thread_id: Result(source.path, source.id) for source in found}
        self._unreadable = [Result(u.path, error=f"{u.path}: {u.cause}") for u in unreadable]

    @property
    def results(self) -> list[Result]:
        """Those of the paths that were given stand before those of their ancestors."""
        return [*self.by_id.values(), *self._unreadable]


def _by_family(sources: Sequence[Source]) -> tuple[dict[str, str], list[Source]]:
    """The eldest of all that each source is linked with, and the sources by that and by depth.

    A fork may inherit from a thread that is not on the line of its parents, if one of them is gone.
    """
    ids = {source.thread_id for source in sources}
    older = {s.thread_id: [i for i in (s.parent_id, *s.needs) if i and i in ids] for s in sources}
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
    return roots, sorted(
        sources, key=lambda s: (roots[s.thread_id], depths[s.thread_id], s.created_at_ms)
    )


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
