"""The tools with which a model starts, steers, awaits, merges and closes sub-agents."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Protocol

from pydantic import AfterValidator, Field, StringConstraints

from threadfork import jsontext, limits
from threadfork.history.items import AgentCall, AgentState, FileChange, FileEdit, Part, Text
from threadfork.history.operations import Change
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.models.model import ToolSpec
from threadfork.refusal import Refusal
from threadfork.tools import specs
from threadfork.tools.patch.applying import Patcher
from threadfork.tools.results import clip
from threadfork.tools.tool import Arguments, Invocation, Tool, ToolError
from threadfork.workspaces.workspace import Merge

_Id = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=64)]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=limits.NAME_BYTES // 4)]
_CONFLICT = (
    "Nothing was merged, because these files conflict. Its versions are in `workspace`: bring its "
    "changes over by hand, or have it undo them in those files, and merge again."
)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it must not be empty")
    return text


class _Message(Arguments):
    message: Annotated[str, AfterValidator(_not_blank)]


class Spawn(_Message):
    """The arguments of `spawn_agent`."""

    fork_context: bool = False
    workspace: bool = False
    model: _Name = ""
    reasoning_effort: _Name = ""


class _Target(Arguments):
    target: _Id


class _Input(_Message, _Target):
    interrupt: bool = False


class _Wait(Arguments):
    targets: list[_Id] = Field(min_length=1, max_length=limits.AGENTS_OPEN)
    timeout_ms: float = Field(limits.AGENT_WAIT_MS, allow_inf_nan=False)


@dataclass(frozen=True, slots=True)
class Spawned:
    thread_id: str
    settings: Settings
    warnings: Sequence[str]


@dataclass(frozen=True, slots=True)
class MergePlan:
    """A dry run of a sub-agent's merge, and the edits that it stands for."""

    merge: Merge
    workspace_path: str
    edits: tuple[FileEdit, ...]


class Agents(Protocol):
    """What a running turn can do with its thread's sub-agents. Each method may raise Refusal."""

    @property
    def thread_id(self) -> str: ...

    async def spawn(self, call_id: str, asked: Spawn, settings: Settings) -> Spawned:
        """Start a sub-agent with no more authority than `settings` give."""

    async def send(self, target: str, message: str, settings: Settings, *, interrupt: bool) -> str:
        """Steer its turn, or start one. Returns that turn's id."""

    async def wait(self, targets: Sequence[str], seconds: float) -> list[AgentState]:
        """Wait until one of them is not running, the time is up, or the caller has new input."""

    async def changed_files(self, target: str) -> Sequence[Change]: ...

    async def close(self, target: str) -> tuple[AgentState, str | None]:
        """Stop and unload it. Returns its state before, and what became of its own files."""

    async def plan_merge(self, target: str) -> MergePlan: ...

    async def merge(self, target: str, plan: MergePlan) -> Merge:
        """Merge exactly what the plan lists."""


@dataclass(frozen=True, slots=True)
class _AgentTool:
    """Gives the model a function's result, or its refusal, as JSON."""

    spec: ToolSpec
    work: Callable[[Invocation], Awaitable[JsonObject]]

    async def run(self, call: Invocation) -> Sequence[Part]:
        try:
            result = await self.work(call)
        except (Refusal, ToolError) as error:
            if isinstance(call.item, AgentCall):
                call.track(replace(call.item, error=clip(str(error))))
            raise ToolError(jsontext.dumps({"error": str(error)}).decode()) from None
        return [Text(jsontext.dumps(result).decode())]


class AgentTools:
    """The five tools. A merge shows as a change of files, and the others as an `AgentCall`."""

    def __init__(self, agents: Agents, patcher: Patcher) -> None:
        self._agents = agents
        self._patcher = patcher

    def all(self) -> list[Tool]:
        return [
            _AgentTool(specs.SPAWN_AGENT, self._spawn),
            _AgentTool(specs.WAIT_AGENT, self._wait),
            _AgentTool(specs.SEND_INPUT, self._send),
            _AgentTool(specs.CLOSE_AGENT, self._close),
            _AgentTool(specs.MERGE_AGENT, self._merge),
        ]

    async def _spawn(self, call: Invocation) -> JsonObject:
        given = call.parse(Spawn)
        item = AgentCall(call.id, "spawn", self._agents.thread_id, prompt=given.message)
        call.track(item)
        child = await self._agents.spawn(call.id, given, call.settings)
        item = replace(item, model=child.settings.model, effort=child.settings.effort)
        _complete(call, item, [AgentState(child.thread_id, "running")])
        place = child.settings.cwd if given.workspace else None
        return _filled(agent_id=child.thread_id, workspace=place, warnings=child.warnings)

    async def _send(self, call: Invocation) -> JsonObject:
        given = call.parse(_Input)
        target, message = given.target, given.message
        item = AgentCall(call.id, "send", self._agents.thread_id, (target,), prompt=message)
        call.track(item)
        turn_id = await self._agents.send(target, message, call.settings, interrupt=given.interrupt)
        _complete(call, item, [AgentState(target, "running")])
        return {"submission_id": turn_id}

    async def _wait(self, call: Invocation) -> JsonObject:
        given = call.parse(_Wait)
        targets = tuple(dict.fromkeys(given.targets))
        item = AgentCall(call.id, "wait", self._agents.thread_id, targets)
        call.track(item)
        seconds = max(0, min(given.timeout_ms, limits.AGENT_WAIT_MAX_MS)) / 1000
        states = await self._agents.wait(targets, seconds)
        ended = [state for state in states if state.status != "running"]
        room = limits.TOOL_OUTPUT_BYTES // 2 // max(1, len(ended))  # so that the JSON stays whole
        ended = [replace(each, message=each.message and clip(each.message, room)) for each in ended]
        result: JsonObject = {"status": {}, "files": {}, "timed_out": not ended}
        for state in ended:
            result["status"][state.thread_id] = _status(state)
            if state.status != "not_found":
                result["files"][state.thread_id] = await self._files(state.thread_id, room // 2)
        _complete(call, item, ended)
        return result | _filled(running=[s.thread_id for s in states if s.status == "running"])

    async def _files(self, target: str, room: int) -> object:
        try:
            return _listed(await self._agents.changed_files(target), room)
        except Refusal as refusal:
            return clip(f"unknown: {refusal.message}", room)

    async def _close(self, call: Invocation) -> JsonObject:
        target = call.parse(_Target).target
        item = AgentCall(call.id, "close", self._agents.thread_id, (target,))
        call.track(item)
        before, files = await self._agents.close(target)
        message = before.message and clip(before.message, limits.TOOL_OUTPUT_BYTES // 2)
        before = replace(before, message=message)
        _complete(call, item, [before])
        return _filled(previous_status=_status(before), workspace=files)

    async def _merge(self, call: Invocation) -> JsonObject:
        target = call.parse(_Target).target
        plan, room = await self._agents.plan_merge(target), limits.TOOL_OUTPUT_BYTES // 2
        merge = plan.merge
        if merge.conflicts:
            said = [Text(f"Nothing was merged. These conflict: {', '.join(merge.conflicts)}")]
            call.show_rejection(specs.MERGE_AGENT.name, said)
            found = {"conflicts": merge.conflicts[: limits.MERGED_FILES_LISTED]}
            return {
                "status": "conflict",
                **found,
                "workspace": plan.workspace_path,
                "note": _CONFLICT,
            }
        if plan.edits:
            call.track(FileChange(call.id, plan.edits))
            await self._patcher.permit(call, plan.edits)
            merge = await self._agents.merge(target, plan)
            call.track(FileChange(call.id, plan.edits, "completed"))
        result = {"status": "merged", "files": _listed(merge.files, room)}
        return result | _filled(warnings=merge.warnings)


def _complete(call: Invocation, item: AgentCall, states: Sequence[AgentState]) -> None:
    targets = item.targets or tuple(state.thread_id for state in states)
    call.track(replace(item, status="completed", targets=targets, states=tuple(states)))


def _status(state: AgentState) -> object:
    """A sub-agent's state, in the form that Codex's models know."""
    has_message = state.status in ("completed", "errored") or state.message
    return {state.status: state.message} if has_message else state.status


def _listed(changes: Sequence[Change], room: int) -> list[object]:
    """As many of the changes as fit in `room` bytes, and then the number of the others."""
    listed: list[object] = []
    for change in changes:
        entry = _filled(path=change.path, status=change.status, old_path=change.old_path)
        if (room := room - len(jsontext.dumps(entry))) < 0:
            return [*listed, {"more": len(changes) - len(listed)}]
        listed.append(entry)
    return listed


def _filled(**fields: object) -> JsonObject:
    return {name: value for name, value in fields.items() if value}
