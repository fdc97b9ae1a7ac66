"""Finds the conversations at a path, by their content."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from threadfork.config.home import codex_home
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.formats import portable
from threadfork.transfer.formats.codex import files as codex_files
from threadfork.transfer.formats.codex.files import CodexFile
from threadfork.transfer.formats.codex.library import ARCHIVE, LIVE, Library, home_of
from threadfork.transfer.formats.pi import sessions as pi_sessions
from threadfork.transfer.jsonl import opening
from threadfork.transfer.source import Source
from threadfork.transfer.unpacking import bad_source
from threadfork.transfer.values import file_name, ids_in_name, table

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
    return replace(chosen, rivals=tuple(each.path for each in sources if each is not chosen))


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
