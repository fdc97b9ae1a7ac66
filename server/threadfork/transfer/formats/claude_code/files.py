"""Finds Claude Code's sessions and their sub-agents. A file has no header."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

from threadfork import limits
from threadfork.history.records import GitInfo
from threadfork.ids import is_uuid
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.events import Reading, Title
from threadfork.transfer.formats.claude_code.entries import is_message, readings_of
from threadfork.transfer.jsonl import Reader, document, opening
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import (
    derived_id,
    folder_from,
    table,
    text,
    thread_id_for,
    time_ms,
)

_SIGNS = {"parentUuid", "leafUuid", "isSnapshotUpdate"}
_SUB_AGENTS = "subagents"


class Sessions(Finder):
    def __init__(self) -> None:
        super().__init__()
        self._taken: set[Path] = set()
        self._first_copies: dict[str, str] = {}  # of each sub-agent, since a fork copies its file

    @staticmethod
    def usual_places() -> Iterable[Path]:
        return [folder_from("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"]

    def take_line(self, file: File, line: JsonObject, rest: Iterator[JsonObject]) -> bool:
        is_entry = line.get("type") in ("user", "assistant") and "uuid" in line
        is_named = "sessionId" in line and is_uuid(file.path.name.partition(".")[0].lower())
        if "type" not in line or not (is_entry or is_named or _SIGNS & line.keys()):
            return False
        self._taken.add(file.path)
        self._add(file, chain([line], rest))
        return True

    def sources(self) -> list[Source]:
        """A session brings its sub-agents, also if only its own file was named."""
        for source in self.found.copy():
            for path in sorted(_folder_of(source.path).glob(f"{_SUB_AGENTS}/**/agent-*.jsonl")):
                if path not in self._taken and path.is_file():
                    with suppress(OSError, Refusal), path.open("rb") as file:
                        facts = File(path, path.stat().st_size, source.created_at_ms)
                        self._add(facts, opening(file))
        return self.found

    def _add(self, file: File, lines: Iterator[JsonObject]) -> None:
        """A file that holds only bookkeeping and slash commands is no conversation."""
        messages = filter(is_message, lines)
        if not (first := next(messages, None)):
            return
        path, stem = file.path, file.path.name.partition(".")[0]
        is_agent = first.get("isSidechain") is True
        session_id = stem if is_uuid(stem.lower()) else text(first.get("sessionId")) or stem
        folder = _folder_of(path)
        if is_agent and (owner := next((p for p in path.parents if p.name == _SUB_AGENTS), None)):
            folder = owner.parent
            session_id = folder.name if is_uuid(folder.name.lower()) else session_id
        source_id, thread_id = session_id, thread_id_for(session_id)
        parent_id, own, needs = None, first, list[str]()
        if is_agent:
            source_id = text(first.get("agentId")) or stem.removeprefix("agent-")
            thread_id = derived_id(session_id, "agent", source_id)
            needs = [self._first_copies.setdefault(source_id, thread_id)]
        else:
            parent_id, own = _origin(first, messages, session_id)
        at_ms, branch = time_ms(own.get("timestamp"), file.mtime_ms), text(first.get("gitBranch"))
        source = Source(
            id=source_id,
            thread_id=thread_id,
            path=path,
            size=file.size,
            created_at_ms=at_ms,
            cwd=text(first.get("cwd")),
            parent_id=parent_id,
            agent_of=thread_id_for(session_id) if is_agent and not is_uuid(stem) else None,
            needs=tuple(each for each in needs if each != thread_id),
            archived=document(folder / "archived.json").get("archived") is True,
            originator="claude-code",
            git_info=GitInfo(branch=branch) if branch else None,
            read=partial(_read, path, folder, at_ms, is_agent),
        )
        self.found.append(source)


def _folder_of(session: Path) -> Path:
    return session.with_name(session.name.partition(".")[0] or session.name)


def _origin(
    first: JsonObject, later: Iterator[JsonObject], session_id: str
) -> tuple[str | None, JsonObject]:
    """The thread that a session is a copy of, and about where its own messages begin.

    A copy of a copy still names the first session on its first lines, so the last name counts.
    """
    parent, last = "", first
    while True:
        lines = chain([last], islice(later, limits.IMPORT_HEAD_LINES))
        for line in islice(lines, bool(parent), None):
            names = table(line.get("forkedFrom")).get("sessionId"), line.get("requestSessionId")
            others = (text(name) for name in (*names, line.get("sessionId")) if name != session_id)
            if other := next(filter(None, others), None):
                parent, last = other, line
                break
            if line.get("type") == "assistant":
                return (thread_id_for(parent) if parent else None), last
        else:
            return (thread_id_for(parent) if parent else None), last


def _read(
    path: Path, folder: Path, at_ms: int, is_agent: bool, reader: Reader
) -> Iterator[Reading]:
    lines = (line for _, line in reader.lines(path))
    name = document(folder / "custom-title.json").get("customTitle")
    if is_agent:
        name = document(path.with_suffix(".meta.json")).get("description")
    yield Title(text(name))
    yield from readings_of(lines, at_ms, folder, reader, is_agent=is_agent, is_named=bool(name))
