"""The rollouts of a Codex home as threads, each followed back through the files that it needs.

A rollout's first lines say whose it is and what it inherits.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from threadfork.history.records import GitInfo
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.formats.codex import scanning
from threadfork.transfer.formats.codex.scanning import Position, Scan
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.source import Conversation, Source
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

_EVERYTHING = 2**64 - 1
_META_KEPT = ("id", "cwd", "git", "originator", "thread_source")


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


def is_header(line: JsonObject) -> bool:
    oldest = "type" not in line and {"id", "timestamp", "instructions"} <= line.keys()
    return oldest or line.get("type") == "session_meta"


def codex_file(
    path: Path, size: int, mtime_ms: int, header: JsonObject, rest: Iterable[JsonObject]
) -> CodexFile | None:
    meta, named = table(header.get("payload", header)), ids_in_name(path.name)
    if not (source_id := text(meta.get("id"))):
        return None
    thread_id = thread_id_for(source_id)
    file = CodexFile(
        path,
        size,
        thread_id,
        named[1] if named[:-1] == [thread_id] else thread_id,
        time_ms(meta.get("timestamp"), time_ms(header.get("timestamp"), mtime_ms)),
        {name: meta.get(name) for name in _META_KEPT},
        thread_id_for(parent) if (parent := text(meta.get("forked_from_id"))) else None,
        None,
    )
    base = table(meta.get("history_base"))
    if base_id := text(base.get("thread_id")).lower():
        ordinal, offset = base.get("end_ordinal_exclusive"), base.get("end_byte_offset")
        return replace(file, base=Paginated(base_id, count(ordinal), count(offset)))
    for line in rest:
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


LIVE, ARCHIVE = "sessions", "archived_sessions"

_URL_CREDENTIALS = re.compile(r"(?<=://)[^/]*@")


class _Reading(NamedTuple):
    scan: Scan | None  # None if the file cannot be read
    loss: str | None  # why some of the history is missing
    warnings: list[str]


class Library:
    def __init__(
        self,
        find_near: Callable[[Path, str], Iterable[CodexFile]],
        find_at: Callable[[Path], CodexFile | None],
    ) -> None:
        """`find_near` gives the files around a path that have this id in their names."""
        self._find_near = find_near
        self._find_at = find_at
        self._named_bases: dict[
            Path, str
        ] = {}  # file ids, for references that only a path resolves
        self._files: dict[str, CodexFile] = {}
        self._newest: dict[str, str] = {}  # each thread's present file
        self._names: dict[Path, dict[str, str]] = {}

    def add(self, file: CodexFile) -> None:
        """Of two copies, one that is not compressed counts, and then the longer one."""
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
                self.add(other)
                if other.file_id not in seen:
                    seen.add(other.file_id)
                    waiting.append(other)
        needs: dict[str, dict[str, None]] = {thread_id: {} for thread_id in self._newest}
        for file in self._files.values():
            if (base := self._base_of(file)) and base.thread_id != file.thread_id:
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
            for found in filter(None, map(self._find_at, places)):
                if found.thread_id != file.thread_id:
                    self._named_bases[file.path] = found.file_id
                    yield found
                    return

    def _source(self, file: CodexFile, needs: tuple[str, ...]) -> Source:
        first = self._files.get(file.thread_id, file)
        parent_id = first.parent_id
        if first.path in self._named_bases and (base := self._base_of(first)):
            parent_id = base.thread_id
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
            needs=needs,
            archived=ARCHIVE in file.path.parts[-5:],
            originator=text(first.meta["originator"]),
            thread_source=text(first.meta["thread_source"]),
            git_info=GitInfo(*(each or None for each in git_info)) if any(git_info) else None,
            read=partial(self._read, file),
        )

    def _read(self, file: CodexFile, reader: Reader) -> Conversation:
        unread: dict[Path, CodexFile] = {}
        link: CodexFile | None = file
        while link and link.path not in reader.scans:
            if link.path in unread:
                raise bad_source(f"its history leads back to {link.path.name}, in a cycle")
            unread[link.path], link = link, self._base_of(link)
        for link in reversed(unread.values()):
            reader.scans[link.path] = self._scan(link, reader)
        scan, loss, warnings = reader.scans[file.path]
        if scan is None:
            raise bad_source(loss)
        for warning in (*filter(None, [loss]), *warnings):
            reader.warn(warning)
        name = self._names_in(home_of(file.path)).get(file.thread_id)
        return Conversation(scan.tip, scan.updated_at_ms, name, whole=loss is None)

    def _scan(self, file: CodexFile, reader: Reader) -> _Reading:
        position, loss, warnings = Position(), None, list[str]()
        try:
            if file.base:
                position, loss, warnings = self._inherited(file, file.base, reader)
            scan = Scan(reader, file.path, position, text(file.meta["cwd"]), file.created_at_ms)
        except (Refusal, OSError) as error:
            return _Reading(None, str(error), [])
        return _Reading(scan, loss, warnings + scan.warnings)

    def _inherited(
        self, file: CodexFile, cut: Paginated | Counted, reader: Reader
    ) -> tuple[Position, str | None, list[str]]:
        lacking = "The turns that it inherits from {} are left out: {}."
        if (base := self._base_of(file)) is None:
            return Position(), lacking.format(cut.file_id, "that rollout was not found"), []
        scan, loss, warnings = reader.scans[base.path]
        if scan is None:
            return Position(), lacking.format(base.path.name, loss), []
        warnings = warnings if base.thread_id == file.thread_id else []
        if isinstance(cut, Paginated):
            if not cut.ordinal or scan.last_ordinal is None:
                return scan.before(scanning.by_offset, cut.offset), loss, warnings
            if scan.last_ordinal < cut.ordinal - 1:
                loss = f"Some turns that it inherits are left out: {base.path.name} is cut short."
            return scan.before(scanning.by_ordinal, cut.ordinal), loss, warnings
        then = scan.before(scanning.by_time, cut.at_ms + 1)
        if cut.prompts is None:
            return then, loss, warnings
        if cut.prompts < 0:
            return Position(), loss, ["It inherits no turns: its fork_reference has no count."]
        # The count was made when the fork was, so a later rollback must not shift it.
        for history in (then, Position(scan.tip)):
            if position := scanning.before_prompt(history, cut.prompts):
                return position, loss, warnings
        past = (
            f"It inherits no turns: its fork_reference counts {cut.prompts} user messages, "
            f"which is past the end of thread {base.thread_id}."
        )
        return Position(), loss, [past]

    def _base_of(self, file: CodexFile) -> CodexFile | None:
        if file.base is None:
            return None
        return self._files.get(self._named_bases.get(file.path, file.base.file_id))

    def _names_in(self, home: Path) -> dict[str, str]:
        if home not in self._names:
            names = self._names[home] = {}
            with suppress(OSError, Refusal), closing(Reader(lambda _: None)) as reader:
                for _, _, line in reader.lines(home / "session_index.jsonl"):
                    names[text(line.get("id")).lower()] = text(line.get("thread_name"))
        return self._names[home]


def home_of(rollout: Path) -> Path:
    """The folder that holds `sessions`, or for a rollout that was copied out, its own."""
    folders = (folder for folder in rollout.parents[:4] if folder.name in (LIVE, ARCHIVE))
    return next(folders, rollout).parent


def _fullness(file: CodexFile) -> tuple[bool, int]:
    return file.path.suffix != ".zst", file.size
