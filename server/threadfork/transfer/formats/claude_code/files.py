"""Finds Claude Code's sessions and their sub-agents. A file has no header.

A sub-agent has a file of its own, or in older releases, lines among those of its session.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from pathlib import Path

from threadfork.history.records import GitInfo
from threadfork.ids import is_uuid
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.events import Reading
from threadfork.transfer.formats.claude_code.calls import RESULTS
from threadfork.transfer.formats.claude_code.entries import (
    copied_id,
    is_message,
    parent_of,
    readings_of,
)
from threadfork.transfer.jsonl import Reader, document, lines_with, opening
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import derived_id, folder_from, table, text, thread_id_for, time_ms

_SIGNS = {"parentUuid", "leafUuid", "isSnapshotUpdate"}
_SUB_AGENTS = "subagents"
_OF_AGENT = re.compile(rb'"isSidechain": ?true')

Lines = Callable[[Reader], Iterable[JsonObject]]


class Sessions(Finder):
    def __init__(self) -> None:
        super().__init__()
        self._taken: set[Path] = set()

    @staticmethod
    def usual_places() -> Iterable[Path]:
        return [folder_from("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"]

    def take_file(self, file: File, head: bytes) -> bool:
        """A tool's output is no conversation, even if the tool printed one."""
        return file.path.parent.name == RESULTS and is_uuid(file.path.parent.parent.name)

    def take_line(self, file: File, line: JsonObject, rest: Iterator[JsonObject]) -> bool:
        is_entry = line.get("type") in ("user", "assistant") and "uuid" in line
        is_named = "sessionId" in line and is_uuid(file.path.name.partition(".jsonl")[0].lower())
        if "type" not in line or not (is_entry or is_named or _SIGNS & line.keys()):
            return False
        self._taken.add(file.path)
        add = self._add_agent if file.path.name.startswith("agent-") else self._add_session
        add(file, filter(is_message, chain([line], rest)))
        return True

    def sources(self) -> list[Source]:
        """A session brings its sub-agents, also if only its own file was named."""
        for source in [each for each in self.found if not each.agent_of]:
            for path in sorted(_folder_of(source.path).glob(f"{_SUB_AGENTS}/**/agent-*.jsonl")):
                if path not in self._taken and path.is_file():
                    with suppress(OSError, Refusal), path.open("rb") as file:
                        facts = File(path, path.stat().st_size, source.created_at_ms)
                        self._add_agent(facts, filter(is_message, opening(file)))
        return self.found

    def _add_session(self, file: File, messages: Iterator[JsonObject]) -> None:
        """A file that holds only bookkeeping and slash commands is no conversation."""
        folder, session_id = _folder_of(file.path), ""
        own = (line for line in messages if not _is_agents(line))
        if first := next(own, None):
            session_id = _session_id(folder, first)
            parent_id, last_copied = _origin(first, own, session_id)
            name = text(document(folder / "custom-title.json").get("customTitle"))
            source = _source(file, first, folder, name, partial(_session_lines, file.path))
            source = replace(
                source,
                id=session_id,
                thread_id=thread_id_for(session_id),
                created_at_ms=time_ms(last_copied.get("timestamp"), file.mtime_ms),
                parent_id=parent_id,
            )
            self.found.append(source)
        self._add_inline_agents(file, folder, session_id)

    def _add_agent(self, file: File, messages: Iterator[JsonObject]) -> None:
        if not (first := next(messages, None)):
            return
        path = file.path
        folder = next((p.parent for p in path.parents if p.name == _SUB_AGENTS), _folder_of(path))
        facts, session_id = document(path.with_suffix(".meta.json")), _session_id(folder, first)
        agent_id = text(first.get("agentId")) or _folder_of(path).name.removeprefix("agent-")
        source = _source(file, first, folder, text(facts.get("description")), partial(_lines, path))
        self.found.append(_as_agent(source, agent_id, session_id, text(facts.get("parentAgentId"))))

    def _add_inline_agents(self, file: File, folder: Path, session_id: str) -> None:
        firsts: dict[str, tuple[int, JsonObject]] = {}
        lasts: dict[str, int] = {}
        spoken: set[str] = set()
        for offset, agent_id, line in _inline_lines(file.path, 0):
            if agent_id not in firsts:
                firsts[agent_id] = offset, line | {"message": None, "toolUseResult": None}
            lasts[agent_id] = offset
            spoken.update([agent_id] if is_message(line) else [])
        for agent_id in filter(spoken.__contains__, firsts):
            start, first = firsts[agent_id]
            lines = partial(_lines_of_agent, file.path, agent_id, start, lasts[agent_id])
            source = _source(file._replace(size=lasts[agent_id] - start), first, folder, "", lines)
            owner = session_id or text(first.get("sessionId")) or folder.name
            self.found.append(_as_agent(source, agent_id, owner))


def _source(file: File, first: JsonObject, folder: Path, name: str, lines: Lines) -> Source:
    """What a conversation's first message tells, but for its ids."""
    at_ms, branch = time_ms(first.get("timestamp"), file.mtime_ms), text(first.get("gitBranch"))
    first_id = copied_id(first) or text(first.get("uuid"))

    def read(reader: Reader) -> Iterator[Reading]:
        return readings_of(lines(reader), at_ms, folder, name, reader)

    return Source(
        id="",
        thread_id="",
        path=file.path,
        size=file.size,
        created_at_ms=at_ms,
        cwd=text(first.get("cwd")),
        start=(first_id, at_ms) if first_id else None,
        archived=document(folder / "archived.json").get("archived") is True,
        originator="claude-code",
        git_info=GitInfo(branch=branch) if branch else None,
        read=read,
    )


def _as_agent(source: Source, agent_id: str, session_id: str, spawner: str = "") -> Source:
    """A fork copies its session's sub-agents, ids and all."""
    above = derived_id(session_id, "agent", spawner) if spawner else thread_id_for(session_id)
    thread_id = derived_id(session_id, "agent", agent_id)
    return replace(source, id=agent_id, thread_id=thread_id, agent_of=above)


def _folder_of(session: Path) -> Path:
    return session.with_name(session.name.partition(".")[0] or session.name)


def _session_id(folder: Path, line: JsonObject) -> str:
    """Copied lines can name another session, so the name of the file counts first."""
    is_named = is_uuid(folder.name.lower())
    return folder.name if is_named else text(line.get("sessionId")) or folder.name


def _origin(
    first: JsonObject, later: Iterator[JsonObject], session_id: str
) -> tuple[str | None, JsonObject]:
    """The thread that a session is a copy of, and the last message that was copied.

    A copy of a copy still names the first session on its first lines, so the last name counts.
    """
    parent_id, last = None, first
    for line in chain([first], later):
        forked_from = table(line.get("forkedFrom")).get("sessionId")
        names = map(text, (forked_from, line.get("requestSessionId"), line.get("sessionId")))
        if other := next((name for name in names if name not in ("", session_id)), None):
            parent_id, last = thread_id_for(other), line
        elif line.get("type") == "assistant":
            break
    return parent_id, last


def _is_agents(line: JsonObject) -> bool:
    return line.get("isSidechain") is True


def _lines(path: Path, reader: Reader) -> Iterator[JsonObject]:
    return (line for _, line in reader.lines(path))


def _session_lines(path: Path, reader: Reader) -> Iterator[JsonObject]:
    return (line for line in _lines(path, reader) if not _is_agents(line))


def _inline_lines(path: Path, start: int) -> Iterator[tuple[int, str, JsonObject]]:
    """The lines of sub-agents, each with its offset and its agent, whose lines may alternate.

    An agent that has no id is named after its first line.
    """
    agents: dict[str | None, str] = {}
    for offset, line in lines_with(path, _OF_AGENT, start):
        if _is_agents(line):
            uuid = text(line.get("uuid")) or f"#{offset}"
            agents[uuid] = text(line.get("agentId")) or agents.get(parent_of(line), uuid)
            yield offset, agents[uuid], line


def _lines_of_agent(
    path: Path, agent_id: str, first: int, last: int, reader: Reader
) -> Iterator[JsonObject]:
    reader.report(last - first)
    found = takewhile(lambda each: each[0] <= last, _inline_lines(path, first))
    return (line for _, owner, line in found if owner == agent_id)
