"""Finds the session files of pi, and those that OpenClaw wrote before it had a database."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from threadfork import limits
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.events import Reading, Title
from threadfork.transfer.formats.pi.entries import readings_of
from threadfork.transfer.jsonl import Reader, document, opening
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import (
    file_name,
    folder_from,
    ids_in_name,
    table,
    text,
    thread_id_for,
    time_ms,
)

_RETIRED = re.compile(r"\.jsonl\.(reset|deleted)\.")  # OpenClaw's names for ended sessions
_BACKUP = re.compile(r"\.checkpoint\.[0-9a-f-]{36}\.jsonl$|\.jsonl\.bak[.-].*")


def openclaw_agents() -> list[Path]:
    return sorted(folder_from("OPENCLAW_STATE_DIR", "~/.openclaw").glob("agents/*"))


def media_near(path: Path) -> Path:
    """The folder of attachments, from a file in `agents/<agent>/<folder>`."""
    return path.parent.parent.parent.parent / "media" / "inbound"


def is_header(line: JsonObject) -> bool:
    return line.get("type") == "session" and bool(text(line.get("id")))


def thread_id_of(header: JsonObject) -> str:
    """An id such as `main` recurs in unrelated sessions, so their times tell them apart."""
    return thread_id_for(header["id"], header.get("timestamp"))


class SessionFiles(Finder):
    def __init__(self) -> None:
        super().__init__()
        self._indexes: dict[Path, dict[str, tuple[str, str]]] = {}

    @staticmethod
    def usual_places() -> Iterable[Path]:
        pi = folder_from("PI_CODING_AGENT_DIR", "~/.pi/agent")
        return [each / "sessions" for each in (pi, *openclaw_agents())]

    def take_line(self, file: File, line: JsonObject, rest: Iterator[JsonObject]) -> bool:
        header, path = line, file.path
        if not (has_header := is_header(line)):
            if not (line.get("type") == "message" and "parentId" in line):
                return False
            name = next(iter(ids_in_name(path.name)), path.name.partition(".jsonl")[0])
            header = {"id": name, "timestamp": line.get("timestamp")}
        created_at_ms, cwd = time_ms(header.get("timestamp"), 0), text(header.get("cwd"))
        label, spawner = self._index(path.parent).get(header["id"], ("", ""))
        is_retired = bool(_RETIRED.search(path.name))
        at_ms = created_at_ms or file.mtime_ms
        source = Source(
            id=header["id"],
            thread_id=thread_id_of(header),
            path=path,
            size=file.size,
            created_at_ms=at_ms,
            cwd=cwd,
            parent_id=_parent(path, header),
            agent_of=thread_id_for(spawner) if spawner else None,
            id_recurs=bool(created_at_ms),
            archived=is_retired,
            originator="pi",
            read=partial(_read, path, at_ms, cwd, "" if is_retired else label, has_header),
        )
        self.found.append(source)
        return True

    def sources(self) -> list[Source]:
        """OpenClaw copies a session before a repair or a compaction. The session itself counts."""
        paths, backups = {each.path for each in self.found}, defaultdict[Path, list[Path]](list)
        for path in sorted(paths):
            if (original := path.with_name(_BACKUP.sub(".jsonl", path.name))) != path:
                backups[original].append(path)
        unread = {path for each in backups.keys() & paths for path in backups[each]}
        kept = (each for each in self.found if each.path not in unread)
        return [replace(each, duplicates=tuple(backups[each.path])) for each in kept]

    def _index(self, folder: Path) -> dict[str, tuple[str, str]]:
        """From OpenClaw's list, by session id: the label, and the session that spawned it."""
        if folder not in self._indexes:
            nodes = {key: table(node) for key, node in document(folder / "sessions.json").items()}
            self._indexes[folder] = {
                text(node.get("sessionId")): (
                    text(node.get("label")),
                    text(nodes.get(text(node.get("spawnedBy")), {}).get("sessionId")),
                )
                for node in nodes.values()
            }
        return self._indexes[folder]


def _read(
    path: Path, at_ms: int, cwd: str, label: str, has_header: bool, reader: Reader
) -> Iterator[Reading]:
    if not has_header:
        reader.warn("It has no header, so its file's name gives its id, and its folder is unknown.")
    yield Title(label)
    entries = (entry for _, entry in reader.lines(path))
    yield from readings_of(entries, at_ms, cwd, media_near(path), reader)


def _parent(path: Path, header: JsonObject) -> str | None:
    """The id is in the parent's header. Its file name often has it too, and may be all there is."""
    if not (given := text(header.get("parentSession")) or text(header.get("branchedFrom"))):
        return None
    name = file_name(given)
    folder = file_name(given.removesuffix(name).rstrip("/\\"))
    for place in (path.parent / name, path.parent.parent / folder / name, Path(given)):
        with suppress(Refusal, OSError, ValueError):
            if place != path and place.is_file():
                with place.open("rb") as file:
                    lines = islice(opening(file), limits.IMPORT_HEAD_LINES)
                    if parent := next(filter(is_header, lines), None):
                        return thread_id_of(parent)
    return next(iter(ids_in_name(given)), None)
