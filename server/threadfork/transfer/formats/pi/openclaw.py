"""Finds the conversations in OpenClaw's SQLite store, which has one database for each agent.

A *node* is a conversation, and a *window* is one transcript of it. A rewind copies the transcript
to a new window, so the windows of a node that begin with the same entry are one thread.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path

from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.refusal import Refusal
from threadfork.transfer import database
from threadfork.transfer.database import Database
from threadfork.transfer.events import Reading, Title
from threadfork.transfer.formats.pi.entries import readings_of
from threadfork.transfer.formats.pi.files import is_header, media_near, openclaw_agents
from threadfork.transfer.jsonl import DAMAGED, Reader, unpacked
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import bad_source, file_name, table, text, thread_id_for, time_ms

_LIVE = "transcript_events"
_COLD, _DELETED = "session_transcript_cold_archives", "session_transcript_archives"


@dataclass(frozen=True, slots=True)
class _Window:
    id: str
    key: str  # of its node
    header: JsonObject
    first_entry: str
    created_at_ms: int

    @property
    def thread_id(self) -> str:
        return thread_id_for(self.id, self.header.get("timestamp"))


class Stores(Finder):
    @staticmethod
    def usual_places() -> Iterable[Path]:
        return [agent / "agent" / "openclaw-agent.sqlite" for agent in openclaw_agents()]

    def __init__(self) -> None:
        self._nodes: dict[tuple[Path, str], JsonObject] = {}
        self._threads: list[tuple[File, list[_Window]]] = []  # each with its latest window first
        self._current: dict[str, str] = {}  # the thread of each node, in any agent's database
        self._thread_of: dict[str, str] = {}  # by the id of any window

    def expects(self, path: Path) -> bool:
        return path.name == "openclaw-agent.sqlite"

    def take_file(self, file: File, head: bytes) -> bool:
        if not head.startswith(database.SIGNATURE):
            return False
        with database.opened(file.path) as store:
            if not store.columns(_LIVE):
                return False
            nodes = {text(row.get("session_key")): row for row in _rows(store, "session_nodes")}
            copies = defaultdict[tuple[str, str], list[_Window]](list)
            for window in _windows(store, file, nodes):
                copies[window.key or window.id, window.first_entry].append(window)
        self._nodes |= {(file.path, key): node for key, node in nodes.items()}
        share = file._replace(size=file.size // max(1, len(copies)))
        for (key, _), windows in copies.items():
            current = nodes.get(key, {}).get("current_session_id")
            windows.sort(key=lambda each: (each.id == current, each.created_at_ms), reverse=True)
            self._threads.append((share, windows))
            self._thread_of |= {each.id: windows[0].thread_id for each in windows}
            if windows[0].id == current or key not in self._current:
                self._current[key] = windows[0].thread_id
        return True

    def sources(self) -> list[Source]:
        return [self._source(file, *windows) for file, windows in self._threads]

    def _source(self, file: File, window: _Window, *older: _Window) -> Source:
        node = self._nodes.get((file.path, window.key), {})
        is_current = node.get("current_session_id") == window.id
        facts = table(parsed(text(node.get("entry_json"))))
        name = node.get("label") or facts.get("label") or node.get("display_name")
        forked_id = text(node.get("fork_source_session_id"))
        parent_id = self._thread_of.get(forked_id) or self._current.get(
            text(node.get("fork_source_session_key"))
        )
        spawner = text(node.get("spawned_by") or facts.get("spawnedBy"))
        return Source(
            id=window.id,
            thread_id=window.thread_id,
            path=file.path,
            size=file.size,
            created_at_ms=min(each.created_at_ms for each in (window, *older)),
            cwd=text(window.header.get("cwd")),
            parent_id=parent_id or (thread_id_for(forked_id) if forked_id else None),
            agent_of=self._current.get(spawner) if "subagent:" in window.key else None,
            former_ids=tuple(each.thread_id for each in older),
            id_recurs=not older,
            is_primary=True,
            archived=not is_current or bool(node.get("archived_at")),
            originator="openclaw",
            read=partial(_read, file.path, window, text(name) if is_current else ""),
        )


def _rows(store: Database, name: str) -> Iterator[JsonObject]:
    """Without the blobs."""
    if columns := {each for each in store.columns(name) if each.isidentifier()} - {"archive_blob"}:
        yield from store.rows(f"SELECT [{'], ['.join(columns)}] FROM {name}")


def _windows(store: Database, file: File, nodes: dict[str, JsonObject]) -> Iterator[_Window]:
    keys = {each: "" for (each,) in store.tuples(f"SELECT DISTINCT session_id FROM {_LIVE}")}
    for name in (_COLD, _DELETED, "session_windows"):
        for row in _rows(store, name):
            if name != "session_windows" or row["session_id"] in keys:
                keys[row["session_id"]] = text(row.get("session_key"))
    keys |= {each: k for k, node in nodes.items() if (each := node["current_session_id"]) in keys}
    with closing(Reader(lambda _: None)) as reader:
        for window_id, key in keys.items():
            try:
                first = list(islice(_entries(store, file.path, window_id, reader), 2))
            except (Refusal, OSError):  # its own import will report it
                first = []
            header = next(filter(is_header, first), {})
            entry = next((each for each in first if each is not header), {})
            at_ms = time_ms(header.get("timestamp") or entry.get("timestamp"), file.mtime_ms)
            if entry or not first:
                yield _Window(window_id, key, header, text(entry.get("id")) or window_id, at_ms)


def _read(path: Path, window: _Window, name: str, reader: Reader) -> Iterator[Reading]:
    with database.opened(path) as store:
        entries, cwd = _entries(store, path, window.id, reader), text(window.header.get("cwd"))
        yield from readings_of(entries, window.created_at_ms, cwd, media_near(path), reader)
    if damaged := reader.passed_over[DAMAGED]:
        reader.warn(f"Skipped {damaged} of its entries, which cannot be read.")
    if name:
        yield Title(name)


def _entries(store: Database, path: Path, window_id: str, reader: Reader) -> Iterator[JsonObject]:
    packed = "event_zstd" if "event_zstd" in store.columns(_LIVE) else "NULL"
    query = (
        f"SELECT CAST(event_json AS BLOB), {packed} FROM {_LIVE} WHERE session_id = ? ORDER BY seq"
    )
    is_live = False
    for plain, compressed in store.tuples(query, window_id):
        is_live = True
        try:
            entry = reader.parse(plain or b"".join(unpacked(BytesIO(compressed or b"?"))))
        except Refusal:
            reader.pass_over(DAMAGED)
        else:
            yield from filter(None, [entry])
    if not is_live:
        for line in _archived(store, path, window_id, reader):
            row = table(line.get("row")) or line  # a cold archive may hold the table's rows
            if "type" in line or (line := table(parsed(text(row.get("event_json"))))):
                yield line


def _archived(store: Database, path: Path, window_id: str, reader: Reader) -> Iterator[JsonObject]:
    """The lines of a transcript that was deleted, or moved out for its age."""
    for name, folder in ((_COLD, "sessions/cold"), (_DELETED, "sessions")):
        query = f"SELECT * FROM {name} WHERE session_id = ? ORDER BY rowid DESC"
        if store.columns(name) and (row := next(store.rows(query, window_id), None)):
            blob, archive = row.get("archive_blob"), file_name(text(row.get("archive_name")))
            data = blob.encode() if isinstance(blob, str) else blob
            place = path.parent.parent / folder / archive
            if not (data or place.is_file()):
                raise bad_source(f"the transcript of {window_id} is in {place}, which is missing")
            lines = reader.lines_in(BytesIO(data), archive) if data else reader.lines(place)
            return (line for _, line in lines)
    raise bad_source(f"the transcript of {window_id} is gone; import it again")
