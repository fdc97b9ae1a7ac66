"""Starts, steers, awaits, merges and closes a thread's sub-agents, for its model's tools.

A sub-agent is a fork that names its parent in its header. These functions run inside the parent's
turn, which keeps the parent loaded, so they never take the parent's lock. They take a child's.
"""

import os
import textwrap
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import anyio

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.history.items import (
    AgentState,
    FileEdit,
    Message,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.operations import Change
from threadfork.history.records import Body, Context, ItemDone, Record, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.refusal import Refusal
from threadfork.store.fork_points import AtRecord
from threadfork.threads import (
    diffs,
    events,
    forking,
    opening,
    state,
    workspace_removal,
)
from threadfork.threads.agent_family import narrowed, state_of, within_parents
from threadfork.threads.blocking import blocking
from threadfork.threads.forking import Child, ForkRequest, WorkspaceOptions
from threadfork.threads.launch_turn import TurnRequest, launch
from threadfork.threads.live import LiveThread
from threadfork.threads.opening import NewThread, Opened
from threadfork.threads.running_turn import RunningTurn
from threadfork.threads.services import Services
from threadfork.threads.settings import Overrides
from threadfork.threads.size_guard import TOO_LARGE
from threadfork.threads.subscriptions import Unheld
from threadfork.tools.agents import MergePlan, Spawn, Spawned
from threadfork.tools.patch.diffs import unified_hunks
from threadfork.tools.results import clip
from threadfork.workspaces.diffs import DiffOptions
from threadfork.workspaces.workspace import Merge, MergeOptions, Workspace

_ROLE = (
    "You are a sub-agent: your task comes from another agent, which reads your last answer and "
    "nothing else of your work. Do that task alone, and end with what that agent needs to know."
)
_FORKED = (
    "The sub-agent has started, and you are that sub-agent. The conversation above is your "
    "parent's, which goes on with it. Your own task follows."
)


class SubAgents:
    """The sub-agents of one thread, as one of its turns works with them."""

    def __init__(
        self, services: Services, live: LiveThread, running: RunningTurn, config: Config
    ) -> None:
        self.thread_id = live.id
        self._services = services
        self._live = live
        self._running = running
        self._config = config
        self._caller = Unheld(running.starter)

    async def spawn(self, call_id: str, asked: Spawn, settings: Settings) -> Spawned:
        if self._live.depth >= (most := self._config.agents.max_depth):
            fact = (
                f"sub-agents may be nested {most} deep (`agents.max_depth`), and you are that deep"
            )
            raise Refusal("agent-limit", f"{fact}. Do the work yourself")
        call, seq = _call_and_point(self._running.history, call_id)
        with self._place(is_new=True):
            opened = await self._fork(asked, settings, seq)
            header, before = opened.view.info.summary.header, list[Body]()
            if header.forked_at_turn_id:
                before = [Context(call), Context(ToolResult(call_id, (Text(_FORKED),)))]
            async with self._services.locks.holding(header.id):
                child = await self._loaded(header.id)
                await self._start_turn(child, child.settings, asked.message, before)
        return Spawned(child.id, child.settings, opened.warnings)

    async def send(self, target: str, message: str, settings: Settings, *, interrupt: bool) -> str:
        await self._state(target)
        async with self._services.locks.holding(target):
            child = await self._loaded(target)
            if interrupt or self._for(child.settings, settings) != child.settings:
                await child.stop_turn()
            if child.turn and (turn := await child.turn.add([_said(message, queued=True)])):
                return turn.id
            child.config = self._live.config
            own = self._services.threads.configure(child, Overrides()).settings
            with self._place(is_new=False):
                return await self._start_turn(child, self._for(own, settings), message, [])

    async def wait(self, targets: Sequence[str], seconds: float) -> list[AgentState]:
        def read() -> list[AgentState]:
            return [state_of(self._services, self.thread_id, target) for target in targets]

        async def until(event: Callable[[], Awaitable[None]]) -> None:
            await event()
            tasks.cancel_scope.cancel()

        async def one_has_ended() -> None:
            with suppress(Refusal):  # the last read reports it
                while {each.status for each in await blocking(read)} == {"running"}:  # noqa: ASYNC110
                    await anyio.sleep(limits.CHANGE_LOG_TICK_SECONDS)

        turns = [each.turn for each in self._live.children if each.turn and each.id in targets]
        ends = [self._running.steered, *(turn.finished for turn in turns)]
        if len(turns) < len(targets):  # it has ended, or the user runs it in another server
            ends.append(one_has_ended)
        with anyio.move_on_after(seconds):
            async with anyio.create_task_group() as tasks:
                for event in ends:
                    tasks.start_soon(until, event)
        return await blocking(read)

    async def changed_files(self, target: str) -> Sequence[Change]:
        services = self._services
        if (workspace := services.workspaces.get(target)) and workspace.status == "active":
            return (await blocking(services.workspaces.diff, target)).files
        return (await blocking(diffs.of_turns, services, target, None, DiffOptions())).files

    async def close(self, target: str) -> tuple[AgentState, str | None]:
        services, before = self._services, await self._state(target)
        async with services.locks.holding(target):
            if child := services.threads.get(target):
                with anyio.CancelScope(shield=True):
                    await services.threads.unload(child)
                services.subscriptions.broadcast(target, events.Changed("closed"))
            elif before.status == "running":
                raise Refusal("thread-has-writer", "the user has it running in another window")
        if not (workspace := services.workspaces.get(target)) or workspace.status != "active":
            return before, None
        try:
            await workspace_removal.remove(
                services, self._caller, target, workspace.path, force=False
            )
        except Refusal:
            return before, f"kept in {workspace.path}; merge_agent still brings its work"
        async with services.locks.holding(target):  # so that it can take further turns
            await workspace_removal.leave(services, self._caller, target)
        return before, "removed, since it held no unmerged work"

    async def plan_merge(self, target: str) -> MergePlan:
        workspaces = self._services.workspaces
        if (await self._state(target)).status == "running":
            raise Refusal("turn-active", "it is still running; call wait_agent first")
        if not (workspace := workspaces.get(target)) or workspace.status == "removed":
            raise Refusal("not-a-workspace-fork", "it shares your files, so nothing is to merge")
        merge = await blocking(workspaces.merge, target, MergeOptions(dry_run=True))
        if len(merge.files) >= limits.WORKSPACE_CHANGES:  # the rest could not be checked
            fact = f"it changed {limits.WORKSPACE_CHANGES:,} files or more"
            raise Refusal("too-large", f"{fact}; ask the user to run `threadfork merge {target}`")
        if merge.conflicts or not merge.files:
            return MergePlan(merge, workspace.path, ())
        diff = await blocking(workspaces.diff, target, DiffOptions(with_contents=True))
        edits = await blocking(_edits, workspace, merge.files, diff.contents or {})
        return MergePlan(merge, workspace.path, edits)

    async def merge(self, target: str, plan: MergePlan) -> Merge:
        options = MergeOptions(expected=plan.merge.token)
        merge = await blocking(self._services.workspaces.merge, target, options)
        if merge.conflicts:
            raise Refusal("workspace-changed", "the files have changed meanwhile; merge again")
        self._services.subscriptions.broadcast(target, events.WorkspaceMerged(merge.files))
        return merge

    async def _fork(self, asked: Spawn, settings: Settings, seq: int) -> Opened:
        chosen = {"model": asked.model, "effort": asked.reasoning_effort}
        overrides = Overrides({name: value for name, value in chosen.items() if value})
        request = ForkRequest(
            self.thread_id,
            AtRecord(seq),
            NewThread(overrides, self._live.ephemeral, name=_name(asked.message)),
            workspace=WorkspaceOptions(None, "current", {}) if asked.workspace else None,
            child=Child(settings, self._live.depth + 1, asked.fork_context),
        )
        try:
            opened, _ = await forking.fork(
                self._services, self._caller, request, self._caller.begin_slow_work
            )
        except Refusal as refusal:
            if refusal.reason != TOO_LARGE:
                raise
            fact = refusal.message.partition(". ")[0]
            raise Refusal(TOO_LARGE, f"{fact}. Leave out `fork_context`") from None
        return opened

    async def _start_turn(
        self, child: LiveThread, settings: Settings, message: str, before: Sequence[Body]
    ) -> str:
        """Start a turn that spends from the same budget as the caller's."""
        # The user may have given the parent less since its turn began.
        settings = await within_parents(self._services, self.thread_id, settings, self._config)
        changed = (
            [] if settings == child.settings else [SettingsChanged(settings_to_json(settings))]
        )
        task = TurnRequest(
            self._services.configurer.config(child.config, settings),
            settings,
            [_said(message, queued=False)],
            [*changed, *before],
            {"role": Message("developer", (Text(_ROLE),))},
            limits=self._running.budget.left(),
            payer=self._running.budget,
        )
        return (await launch(self._services, self._caller, child, task)).id

    def _for(self, child: Settings, caller: Settings) -> Settings:
        """A child's settings for a message from the caller, which goes to no other provider."""
        if child.provider != caller.provider:
            child = replace(child, provider=caller.provider, model=caller.model)
        return narrowed(self._services, child, caller, self._config)

    async def _state(self, target: str) -> AgentState:
        """Raises Refusal unless the target is one of this thread's own sub-agents."""
        found = await blocking(state_of, self._services, self.thread_id, target)
        if found.status == "not_found":
            raise Refusal("thread-not-found", f"you have started no sub-agent with the id {target}")
        return found

    async def _loaded(self, target: str) -> LiveThread:
        """Load a child, if it is not loaded. The caller holds its lock."""
        threads = self._services.threads
        if child := threads.get(target):
            return child
        is_archived = (await threads.info(target)).archived
        state.check("resume", "archived" if is_archived else "unloaded", target)
        return (await opening.load(self._services, target, Overrides(config=self._live.config)))[0]

    @contextmanager
    def _place(self, *, is_new: bool) -> Iterator[None]:
        """Hold a place for one more running sub-agent while it starts, or raise Refusal."""
        root, most = [self._live, *self._live.ancestors()][-1], self._config.agents.most_running
        below = root.descendants()
        if root.starting + sum(each.turn is not None for each in below) >= most:
            key = "`agents.max_concurrent_threads_per_session`"
            fact = f"the limit of {most} running sub-agents ({key}) is reached"
            raise Refusal("agent-limit", f"{fact}. Wait for one to end, or close one")
        if is_new and len(below) >= limits.AGENTS_OPEN:
            fact = f"the limit of {limits.AGENTS_OPEN} open sub-agents is reached"
            raise Refusal("agent-limit", f"{fact}. Close those that you no longer need")
        root.starting += 1
        try:
            yield
        finally:
            root.starting -= 1


def _call_and_point(history: Sequence[Record], call_id: str) -> tuple[ToolCall, int]:
    """Find a call, and the last record before the calls of its response.

    A fork from there holds the parent's last request whole, and no call that is still open.
    """
    found = None
    for record in reversed(history):
        call = record.body.entry if isinstance(record.body, Context) else None
        if isinstance(call, ToolCall):
            found = call if call.call_id == call_id else found
        elif found:
            return found, record.seq
    raise AssertionError("a call is recorded, inside its turn, before it runs")


def _name(message: str) -> str:
    line = "".join(filter(str.isprintable, " ".join(message[: limits.NAME_BYTES].split())))
    short = textwrap.shorten(line, limits.AGENT_NAME_CHARS, placeholder="…")
    return short if short != "…" else line[: limits.AGENT_NAME_CHARS]


def _said(message: str, *, queued: bool) -> ItemDone:
    return ItemDone(UserMessage(new_id(), (Text(message),)), now_ms(), queued)


def _edits(
    workspace: Workspace, changes: Sequence[Change], contents: dict[str, list[bytes | None]]
) -> tuple[FileEdit, ...]:
    """Describe each file that a merge writes, by the sub-agent's own change to it."""
    edits = []
    for change in changes:
        old, new = change.old_path or change.path, change.path
        before = contents.get(old, [None, None])[0] or b""
        after = contents.get(new, [None, None])[1] or b""
        old, new = (os.path.join(workspace.source_path, path) for path in (old, new))
        if change.status == "added":
            edits.append(FileEdit(new, "add", _shown(after)))
        elif change.status == "deleted":
            edits.append(FileEdit(old, "delete", _shown(before)))
        else:
            hunks = _shown(unified_hunks(before, after))
            edits.append(FileEdit(old, "update", hunks, new if new != old else None))
    return tuple(edits)


def _shown(data: bytes) -> str:
    return "[not text]" if b"\0" in data else clip(data.decode(errors="replace"))
