"""The threads that this server has loaded, and so alone may write."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import anyio

from threadfork import limits
from threadfork.agent.budget import Budget
from threadfork.agent.channel import HookSession, TurnEvent
from threadfork.agent.instructions import news
from threadfork.config.schema import Config
from threadfork.history.context import standing_context
from threadfork.history.records import Body, Header, NewRecord, Record, Usage
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store.queries import ThreadInfo, no_rollout
from threadfork.store.store import Store
from threadfork.threads import state
from threadfork.threads.blocking import blocking
from threadfork.threads.events import Status, StatusChanged, ThreadView, TokensUpdated
from threadfork.threads.garbage import collect_garbage
from threadfork.threads.goal_keeper import GoalKeeper
from threadfork.threads.open_items import OpenItems
from threadfork.threads.settings import Configured, Configurer, Overrides
from threadfork.threads.shared_answers import SharedAnswers
from threadfork.threads.subscriptions import Subscriptions
from threadfork.threads.tool_session import ToolSession
from threadfork.threads.workspace_paths import settled, view_of

if TYPE_CHECKING:
    from threadfork.agent.hooks import TurnHooks


class ActiveTurn(Protocol):
    budget: Budget
    hooks: "TurnHooks | None"
    output_schema: JsonObject | None
    open_items: OpenItems

    @property
    def id(self) -> str: ...

    @property
    def history(self) -> Sequence[Record]: ...

    def as_begun(self) -> Turn: ...

    def emit(self, event: TurnEvent) -> None: ...

    def start_feed(self) -> None:
        """Let other servers follow the turn, from its start."""

    async def interrupt(self) -> None:
        """Stop the turn, and wait until its end is on disk."""

    async def finished(self) -> None: ...

    async def ready_for_changes(self) -> None: ...

    async def add(self, bodies: Sequence[Body]) -> Turn | None:
        """Put records on disk as part of this turn. None if it has ended instead."""


@dataclass(slots=True, eq=False, repr=False)
class LiveThread:
    id: str
    family_id: str
    settings: Settings
    config: JsonObject  # a request's overrides, which are never stored
    tool_session: ToolSession
    goal: GoalKeeper
    ephemeral: bool = False
    raw_events: bool = False
    hook_session: HookSession | None = None
    status: Status = "idle"
    turn: ActiveTurn | None = None
    warned: set[str] = field(default_factory=set)
    answers: SharedAnswers | None = None  # while it is a try: for it and its sub-agents
    parent_id: str | None = None  # of a sub-agent
    depth: int = 0  # how many parents are above it
    parent: "LiveThread | None" = None  # while that is loaded too
    children: "list[LiveThread]" = field(default_factory=list)  # its loaded sub-agents
    starting: int = 0  # sub-agents below it whose turn is about to begin
    used_by_agents: Usage | None = None  # by its sub-agents, at any depth
    last_tokens: tuple[str, TokensUpdated] | None = None  # as last announced, with the turn's id

    @property
    def is_busy(self) -> bool:
        """Whether a turn or a command runs, or a comparison is still trying a prompt in it."""
        return bool(self.turn or self.answers or self.tool_session.has_commands)

    def ancestors(self) -> "list[LiveThread]":
        return [self.parent, *self.parent.ancestors()] if self.parent else []

    def descendants(self) -> "list[LiveThread]":
        return [each for child in self.children for each in (child, *child.descendants())]

    def running_turns(self) -> list[ActiveTurn]:
        """Its own turn, and those of its sub-agents."""
        return [each.turn for each in (self, *self.descendants()) if each.turn]

    async def charge_goals(self, usage: Usage) -> None:
        """Count a response against this thread's goal, and those of the threads that spawned it."""
        if self.goal.is_active:
            await self.goal.charge(self.turn.id if self.turn else None, usage)
            if not self.goal.is_active:  # its budget is spent
                self.wind_down()
                await self.tell_goal()
        if self.parent:
            await self.parent.charge_goals(usage)

    def wind_down(self) -> None:
        """Leave its turn, and those of its sub-agents, only a few more steps."""
        if self.turn:
            self.turn.budget.wind_down()
        for child in self.children:
            child.wind_down()

    async def end_hook_session(self) -> None:
        if self.hook_session and self.hook_session.end:
            await self.hook_session.end()

    async def tell_goal(self) -> None:
        """Tell a running turn's model what has changed about the goal."""
        if self.turn and (told := news(standing_context(self.turn.history), self.goal.topics)):
            await self.turn.add(told)

    async def stop_turn(self) -> None:
        """Stop its turn and its sub-agents."""
        if self.turn:
            await self.turn.interrupt()
        await self.stop_sub_agents()

    async def stop_sub_agents(self) -> None:
        if self.children:
            async with anyio.create_task_group() as tasks:
                for child in self.children:
                    tasks.start_soon(child.stop_turn)


class LiveThreads:
    def __init__(
        self,
        store: Store,
        configurer: Configurer,
        subscriptions: Subscriptions,
        new_tool_session: Callable[[], ToolSession],
        on_orphaned: Callable[[str], None],
    ) -> None:
        """`on_orphaned` is given each loaded sub-agent whose parent is unloaded."""
        self._on_orphaned = on_orphaned
        self.configurer = configurer
        self._workspaces = configurer.workspaces
        self._new_tool_session = new_tool_session
        self._store = store
        self._subscriptions = subscriptions
        self._threads: dict[str, LiveThread] = {}
        self._configs: dict[str, JsonObject] = {}  # of unloaded threads, oldest first
        self._raw: set[str] = set()  # passed to other servers, while they sent raw events
        self._wanted: set[str] = set()  # of other servers, which have not refused them yet

    def get(self, thread_id: str) -> LiveThread | None:
        return self._threads.get(thread_id)

    def config_of(self, thread_id: str) -> JsonObject:
        """The overrides that requests to this server have given the thread."""
        live = self._threads.get(thread_id)
        return live.config if live else self._configs.get(thread_id, {})

    def loaded(self) -> list[LiveThread]:
        return list(self._threads.values())

    @asynccontextmanager
    async def equipping(self, config: Config, cwd: str) -> AsyncIterator[ToolSession]:
        """Make the tool session for a thread about to be added; start its required MCP servers."""
        tool_session = self._new_tool_session()
        try:
            required = {name: each for name, each in config.mcp_servers.items() if each.required}
            tool_session.mcp.connect(required, cwd)
            await tool_session.mcp.start_required()
            yield tool_session
        except BaseException:
            tool_session.mcp.close()
            raise

    def add(
        self,
        header: Header,
        settings: Settings,
        config: JsonObject,
        tool_session: ToolSession | None = None,
    ) -> LiveThread:
        """Load a thread that is claimed in the store already."""
        tool_session = tool_session or self._new_tool_session()
        goal = GoalKeeper(self._store, self._subscriptions, header.id, None)
        live = LiveThread(header.id, header.family_id, settings, config, tool_session, goal)
        live.raw_events = header.id in self._raw
        self._raw.discard(header.id)
        if header.parent_thread_id:
            live.parent_id, live.depth = header.parent_thread_id, header.depth
        for other in self._threads.values():
            for parent, child in ((other, live), (live, other)):
                if child.parent_id == parent.id and child.depth > parent.depth:
                    child.parent = parent
                    parent.children.append(child)
                    self._subscriptions.follow(child.id, parent.id)
        self._threads[live.id] = live
        return live

    def charge_parents(self, live: LiveThread, usage: Usage) -> None:
        """Add what a sub-agent has used to the totals of the threads above it."""
        for parent in live.ancestors():
            parent.used_by_agents = (parent.used_by_agents or Usage()) + usage
            if parent.last_tokens:
                turn_id, last = parent.last_tokens
                update = replace(last, by_agents=parent.used_by_agents)
                self._subscriptions.tell_subscribers(parent.id, turn_id, update)

    async def unload(self, live: LiveThread, *, keeps_subscribers: bool = False) -> None:
        await live.stop_turn()
        del self._threads[live.id]
        if live.config:
            self._configs[live.id] = live.config
            if len(self._configs) > limits.UNLOADED_CONFIGS:
                del self._configs[next(iter(self._configs))]
        self._store.release(live.id)
        self.set_status(live, "unloaded")
        if not keeps_subscribers:
            self._subscriptions.dismiss(live.id)
        elif live.raw_events:
            self._raw.add(live.id)
        if live.parent:
            live.parent.children.remove(live)
            self._subscriptions.follow(live.id, None)
        for child in live.children:
            child.parent = None
            self._subscriptions.follow(child.id, None)
            self._on_orphaned(child.id)
        await live.tool_session.close()
        await live.end_hook_session()
        await self._collect_garbage(live)

    async def close(self) -> None:
        """Release all threads, at the server's end when no turn runs any more."""
        for live in self.loaded():
            self._store.release(live.id)
        async with anyio.create_task_group() as tasks:
            for live in self.loaded():
                tasks.start_soon(live.end_hook_session)
        for live in {live.family_id: live for live in self.loaded() if live.ephemeral}.values():
            await self._collect_garbage(live)

    async def _collect_garbage(self, live: LiveThread) -> None:
        """Erase the records of deleted threads that only this ephemeral fork still needed."""
        if live.ephemeral and live.family_id != live.id:
            with suppress(Refusal):  # the doctor finds what is left
                await blocking(collect_garbage, self._store, live.family_id)

    def set_status(self, live: LiveThread, status: Status) -> None:
        live.status = status
        self._subscriptions.broadcast(live.id, StatusChanged(status))

    def view(self, info: ThreadInfo) -> ThreadView:
        live = self._threads.get(info.id)
        status = live.status if live else "active" if info.runs_elsewhere else "unloaded"
        return view_of(info, status, self._workspaces)

    def configure(self, live: LiveThread, overrides: Overrides) -> Configured:
        """A loaded thread's config, and its settings under a request's."""
        found = self.configurer.configure(live.config, live.settings, overrides, exactly=True)
        return replace(found, settings=settled(found.settings, self._workspaces))

    async def info(self, thread_id: str) -> ThreadInfo:
        if info := await blocking(self._store.info, thread_id):
            return info
        raise no_rollout(thread_id)

    async def append(self, thread_id: str, bodies: Sequence[Body]) -> None:
        """Put records on disk, inside the running turn if there is one, which stays unbroken."""
        live = self._threads.get(thread_id)
        if not (live and live.turn and await live.turn.add(bodies)):
            await blocking(
                self._store.append, thread_id, list(map(NewRecord, bodies)), durable=True
            )

    @asynccontextmanager
    async def writing(
        self, thread_id: str, action: state.Action | None = None, *, keep: bool = False
    ) -> AsyncIterator[None]:
        """Be the thread's writer, loaded or not. `keep` keeps a new claim if all goes well.

        `action` is checked again, since the last writer may have archived the thread meanwhile.
        """
        if thread_id in self._threads:
            yield
            return
        await self._claim(thread_id)
        kept = False
        try:
            if action:
                is_archived = (await self.info(thread_id)).archived
                state.check(action, "archived" if is_archived else "unloaded", thread_id)
            yield
            kept = keep
        finally:
            if not kept:
                self._store.release(thread_id)

    def note_kept(self, thread_id: str) -> None:
        """Stop waiting for a thread that its writer will not give up."""
        self._wanted.discard(thread_id)

    async def _claim(self, thread_id: str) -> None:
        """Become the thread's writer. Another server that has it idle is asked to give it up."""
        store, deadline = self._store, None
        try:
            while True:
                try:
                    return await blocking(
                        store.claim, thread_id, self._workspaces.snapshots.journal.settle
                    )
                except Refusal as refusal:
                    if refusal.reason != "thread-has-writer":
                        raise
                    if deadline is None and not (await self.info(thread_id)).runs_elsewhere:
                        deadline = anyio.current_time() + limits.HAND_OVER_SECONDS
                        self._wanted.add(thread_id)
                        store.change_log.post("wanted", thread_id)
                    elif thread_id not in self._wanted or anyio.current_time() > (deadline or 0):
                        raise
                await anyio.sleep(limits.PEER_POLL_SECONDS)
        finally:
            self._wanted.discard(thread_id)
