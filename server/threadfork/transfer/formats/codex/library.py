"""The rollouts of a Codex home as threads, each followed back through the files that it needs.

A rollout's first lines say whose it is and what it inherits.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from threadfork import limits
from threadfork.config.home import codex_home
from threadfork.history.records import GitInfo
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.events import Folder, Incomplete, Mark, Reading, Resume, Title, step
from threadfork.transfer.formats.codex.lines import names_a_prompt, sayings_in
from threadfork.transfer.formats.codex.reading import Cut, readings_of
from threadfork.transfer.jsonl import Line, Reader, opening
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import (
    bad_source,
    count,
    file_name,
    ids_in_name,
    table,
    text,
    thread_id_for,
    time_ms,
)

LIVE, ARCHIVE = "sessions", "archived_sessions"

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")
_EVERYTHING = 2**64 - 1
_META_KEPT = ("id", "cwd", "git", "originator", "thread_source", "source", "parent_thread_id")


@dataclass(frozen=True, slots=True)
class Paginated:
    """A `history_base`. Its offset no longer holds if the file's line endings were changed."""

    file_id: str
    ordinal: int
    offset: int


@dataclass(frozen=True, slots=True)
class Counted:
    """A `fork_reference`."""

    file_id: str
    path: str  # where the parent was then
    prompts: int | None  # None: all of them
    at_ms: int


@dataclass(frozen=True, slots=True)
class CodexFile:
    path: Path
    size: int
    thread_id: str
    file_id: str  # the thread's id, but in a file that a revert began
    created_at_ms: int
    meta: JsonObject
    parent_id: str | None
    base: Paginated | Counted | None
    has_header: bool


def _codex_file(found: File, header: JsonObject, rest: Iterable[JsonObject]) -> CodexFile | None:
    """From one of a file's first lines. If the header is lost, the file's name gives the id."""
    meta, named = table(header.get("payload", header)), ids_in_name(found.path.name)
    oldest = "type" not in header and {"id", "timestamp", "instructions"} <= header.keys()
    if not (has_header := oldest or header.get("type") == "session_meta"):
        if header.get("type") not in ("response_item", "event_msg"):
            return None
        if not named:
            raise bad_source("its first line, which names the conversation, is lost or torn")
        meta = {"id": named[0]}
    if "format_version" in meta:
        raise bad_source(
            "it is a rollout of another threadfork home; run `threadfork export "
            "--format jsonl` there, and import the result"
        )
    if not (source_id := text(meta.get("id"))):
        return None
    thread_id = thread_id_for(source_id)
    file = CodexFile(
        found.path,
        found.size,
        thread_id,
        named[1] if named[:-1] == [thread_id] else thread_id,
        time_ms(meta.get("timestamp"), time_ms(header.get("timestamp"), found.mtime_ms)),
        {name: meta.get(name) for name in _META_KEPT},
        thread_id_for(parent) if (parent := text(meta.get("forked_from_id"))) else None,
        None,
        has_header,
    )
    base = table(meta.get("history_base"))
    if base_id := text(base.get("thread_id")).lower():
        ordinal, offset = base.get("end_ordinal_exclusive"), base.get("end_byte_offset")
        return replace(file, base=Paginated(base_id, count(ordinal), count(offset)))
    for line in islice(rest, limits.IMPORT_HEAD_LINES):
        payload = table(line.get("payload"))
        if line.get("type") == "session_meta" and text(payload.get("id")) not in ("", source_id):
            file = replace(file, parent_id=file.parent_id or thread_id_for(payload["id"]))
        elif line.get("type") == "fork_reference":
            reference = _reference(file, payload, time_ms(line.get("timestamp"), 0))
            return replace(file, base=reference, parent_id=file.parent_id or reference.file_id)
        elif line.get("type") == "response_item":
            break
    return file


def _reference(file: CodexFile, payload: JsonObject, at_ms: int) -> Counted:
    path, nth = text(payload.get("rollout_path")), payload.get("nth_user_message")
    file_id = next(reversed(ids_in_name(path)), file.parent_id or thread_id_for(path))
    number = int(nth) if isinstance(nth, int | float) else -1
    prompts = None if number >= _EVERYTHING else number
    return Counted(file_id, path, prompts, max(at_ms, file.created_at_ms))


def _rollout_at(path: Path) -> CodexFile | None:
    with suppress(Refusal, OSError, ValueError):  # whoever needs it is warned that it is missing
        if path.is_file():
            found = File(path, path.stat().st_size, int(path.stat().st_mtime * 1000))
            with path.open("rb") as file:
                for line in islice(lines := opening(file), limits.IMPORT_HEAD_LINES):
                    if rollout := _codex_file(found, line, lines):
                        return rollout
    return None


class _Outcome(NamedTuple):
    """Of reading a file that others may inherit from."""

    is_read: bool
    loss: str | None  # why some of its history is missing
    last_ordinal: int | None = None


class Library(Finder):
    """Finds Codex's rollouts, and those elsewhere in their homes that they inherit from."""

    def __init__(self) -> None:
        self._named_bases: dict[Path, str] = {}  # file ids, where only a path finds the base
        self._files: dict[str, CodexFile] = {}
        self._taken: set[Path] = set()
        self._copies: defaultdict[str, dict[Path, None]] = defaultdict(dict)  # by file id
        self._newest: dict[str, str] = {}  # each thread's present file
        self._cuts: defaultdict[Path, list[Cut]] = defaultdict(list)  # where others inherit
        self._listings: dict[Path, dict[str, list[Path]]] = {}  # of each home, by the ids in names
        self._names: dict[Path, dict[str, str]] = {}

    @staticmethod
    def usual_places() -> Iterable[Path]:
        return codex_home() / LIVE, codex_home() / ARCHIVE

    def expects(self, path: Path) -> bool:
        return path.name.startswith("rollout-") and ".jsonl" in path.name

    def take_line(self, file: File, line: JsonObject, rest: Iterator[JsonObject]) -> bool:
        if rollout := _codex_file(file, line, rest):
            self._add(rollout)
        return bool(rollout)

    def _add(self, file: CodexFile) -> None:
        """Of two copies, one that is not compressed counts, and then the longer one."""
        self._taken.add(file.path)
        self._copies[file.file_id][file.path] = None
        known = self._files.get(file.file_id)
        if known is None or _fullness(file) > _fullness(known):
            self._files[file.file_id] = file
        newest = self._newest.setdefault(file.thread_id, file.file_id)
        if file.file_id != file.thread_id and (newest == file.thread_id or file.file_id > newest):
            self._newest[file.thread_id] = file.file_id

    def sources(self) -> list[Source]:
        """The threads that were added, and then those elsewhere in their homes that they need."""
        waiting, seen = list(self._files.values()), set(self._files)
        for file in waiting:
            for other in self._needed_by(file):
                self._add(other)
                if other.file_id not in seen:
                    seen.add(other.file_id)
                    waiting.append(other)
        needs: dict[str, dict[str, None]] = {thread_id: {} for thread_id in self._newest}
        for file in self._files.values():
            if base := self._base_of(file):
                self._cuts[base.path] += _cuts_for(file)
                if base.thread_id != file.thread_id:
                    needs[file.thread_id][base.thread_id] = None
        return [self._source(self._files[f], tuple(needs[t])) for t, f in self._newest.items()]

    def _needed_by(self, file: CodexFile) -> Iterator[CodexFile]:
        """Add each before asking for the next."""
        yield from self._find_near(file.path, file.thread_id)
        if file.base:
            yield from self._find_near(file.path, file.base.file_id)
        if isinstance(file.base, Counted) and not self._base_of(file):
            given, name = file.base.path, file_name(file.base.path)
            places = (file.path.parent / given, home_of(file.path) / given, file.path.parent / name)
            for found in filter(None, map(_rollout_at, places)):
                if found.thread_id != file.thread_id:
                    self._named_bases[file.path] = found.file_id
                    yield found
                    return

    def _find_near(self, rollout: Path, wanted_id: str) -> Iterator[CodexFile]:
        """The files of a rollout's home that have this id in their names."""
        if (home := home_of(rollout)) not in self._listings:
            by_id = self._listings[home] = defaultdict(list)
            for pattern in (f"{LIVE}/**/rollout-*", f"{ARCHIVE}/**/rollout-*", "rollout-*"):
                for path in sorted(home.glob(pattern)):
                    for each in ids_in_name(path.name):
                        by_id[each].append(path)
        for path in self._listings[home].pop(wanted_id, ()):
            if path not in self._taken and (found := _rollout_at(path)):
                yield found

    def _source(self, file: CodexFile, needs: tuple[str, ...]) -> Source:
        first = self._files.get(file.thread_id, file)
        parent_id = first.parent_id
        if first.path in self._named_bases and (base := self._base_of(first)):
            parent_id = base.thread_id
        agent_of = _agent_of(first.meta)
        is_stray_agent = _agent_facts(first.meta) is not None and not agent_of  # such as a reviewer
        git = table(first.meta["git"])
        url = _URL_CREDENTIALS.sub("", text(git.get("repository_url")))
        git_info = (text(git.get("commit_hash")), text(git.get("branch")), url)
        return Source(
            id=file.meta["id"],
            thread_id=file.thread_id,
            path=file.path,
            size=file.size,
            created_at_ms=first.created_at_ms,
            cwd=text(file.meta["cwd"]),
            parent_id=parent_id,
            agent_of=agent_of,
            needs=needs,
            archived=is_stray_agent or ARCHIVE in file.path.parts[-5:],
            originator=text(first.meta["originator"]),
            thread_source=text(first.meta["thread_source"]),
            git_info=GitInfo(*(each or None for each in git_info)) if any(git_info) else None,
            duplicates=tuple(path for path in self._copies[file.file_id] if path != file.path),
            read=partial(self._read, file),
        )

    def _read(self, file: CodexFile, reader: Reader) -> Iterator[Reading]:
        """Those of its ancestors that are unread come first, for the marks that it resumes at."""
        unread, link = {file.path: file}, self._base_of(file)
        while link and link.path not in reader.notes:
            if link.path in unread:
                raise bad_source(f"its history leads back to {link.path.name}, in a cycle")
            unread[link.path], link = link, self._base_of(link)
        for link in reversed(unread.values()):
            warnings, passed_over = reader.warnings.copy(), reader.passed_over.copy()
            try:
                yield from self._read_file(link, reader)
            except (Refusal, OSError) as error:
                reader.notes[link.path] = _Outcome(False, str(error))
                if link is file:
                    raise
            if link.thread_id != file.thread_id:
                reader.warnings, reader.passed_over = warnings, passed_over
        if loss := reader.notes[file.path].loss:
            yield Incomplete(loss)
        if name := self._names_in(home_of(file.path)).get(file.thread_id):
            yield Title(name)

    def _read_file(self, file: CodexFile, reader: Reader) -> Iterator[Reading]:
        resume, loss = self._inherited(file, reader)
        last_ordinal = None

        def lines() -> Iterator[Line]:
            nonlocal last_ordinal
            for line in reader.lines(file.path):
                if type(ordinal := line[1].get("ordinal")) is int:
                    last_ordinal = ordinal
                yield line

        if not file.has_header:
            reader.warn("Its first line is lost, and with it its folder and what it inherits.")
        yield resume
        if cwd := text(file.meta["cwd"]):
            yield step(file.created_at_ms, [Folder(cwd)])
        with file.path.open("rb") as opened:
            has_events = any(map(names_a_prompt, opening(opened)))
        sayings = sayings_in(lines(), file.created_at_ms, reader, has_events=has_events)
        yield from readings_of(sayings, self._cuts[file.path], cwd, reader)
        yield Mark(file.file_id)
        reader.notes[file.path] = _Outcome(True, loss, last_ordinal)

    def _inherited(self, file: CodexFile, reader: Reader) -> tuple[Resume, str | None]:
        """Where a file's history begins, and why some of that is missing."""
        lacking = "The turns that it inherits from {} are left out: {}."
        if (cut := file.base) is None:
            return Resume(), None
        if (base := self._base_of(file)) is None:
            return Resume(), lacking.format(cut.file_id, "that rollout was not found")
        is_read, loss, last_ordinal = reader.notes[base.path]
        if not is_read:
            return Resume(), lacking.format(base.path.name, loss)
        marks = [each.mark for each in _cuts_for(file)]
        if isinstance(cut, Paginated):
            if not cut.ordinal or last_ordinal is None:
                return Resume((marks[1],)), loss
            if last_ordinal < cut.ordinal - 1:
                loss = f"Some turns that it inherits are left out: {base.path.name} is cut short."
            return Resume((marks[0],)), loss
        if cut.prompts is None:
            return Resume((marks[0],)), loss
        if cut.prompts < 0:
            return Resume(warning="It inherits no turns: its fork_reference has no count."), loss
        past = (
            f"It inherits no turns: its fork_reference counts {cut.prompts} user messages, "
            f"which is past the end of thread {base.thread_id}."
        )
        # The count was made when the fork was, so a later rollback must not shift it.
        return Resume((marks[0], base.file_id), cut.prompts, past), loss

    def _base_of(self, file: CodexFile) -> CodexFile | None:
        if file.base is None:
            return None
        return self._files.get(self._named_bases.get(file.path, file.base.file_id))

    def _names_in(self, home: Path) -> dict[str, str]:
        if home not in self._names:
            names = self._names[home] = {}
            with suppress(OSError, Refusal), closing(Reader(lambda _: None)) as reader:
                for _, line in reader.lines(home / "session_index.jsonl"):
                    names[text(line.get("id")).lower()] = text(line.get("thread_name"))
        return self._names[home]


def _cuts_for(file: CodexFile) -> list[Cut]:
    """The places in its base at which a file may begin."""
    match file.base:
        case Paginated(ordinal=ordinal, offset=offset):
            by_offset = Cut("end", offset + 1, f"{file.file_id} offset")
            return [Cut("ordinal", ordinal, f"{file.file_id} ordinal"), by_offset]
        case Counted(at_ms=at_ms):
            return [Cut("at_ms", at_ms + 1, f"{file.file_id} time")]
    return []


def _agent_facts(meta: JsonObject) -> object:
    source = table(meta["source"])
    return source.get("subagent") or source.get("subAgent")


def _agent_of(meta: JsonObject) -> str | None:
    spawn = table(table(_agent_facts(meta)).get("thread_spawn"))
    parent = text(spawn.get("parent_thread_id")) or text(meta["parent_thread_id"])
    return thread_id_for(parent) if parent else None


def home_of(rollout: Path) -> Path:
    """The folder that holds `sessions`, or for a rollout that was copied out, its own."""
    folders = (folder for folder in rollout.parents[:4] if folder.name in (LIVE, ARCHIVE))
    return next(folders, rollout).parent


def _fullness(file: CodexFile) -> tuple[bool, int]:
    return file.path.suffix != ".zst", file.size
