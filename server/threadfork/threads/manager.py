"""`ThreadManager`: the one door to threads, for any front end."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
from threadfork.history.operations import Operation
from threadfork.history.records import Gap, Goal
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.jsontext import JsonObject
from threadfork.models.registry import Providers
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.comparisons import Comparison
from threadfork.store.fork_points import Checkpoint
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import Page, PageQuery, TurnItem
from threadfork.store.queries import mark_imported_cwd, parents_first
from threadfork.store.search import Hit, SearchQuery
from threadfork.store.store import Store
from threadfork.threads import (
    diffs,
    editing,
    events,
    forking,
    goals,
    merging,
    opening,
    operations,
    sampling,
    special_turns,
    state,
    turns,
    workspace_merge,
    workspace_removal,
)
from threadfork.threads.agent_family import stop_those_with_more, stored_below
from threadfork.threads.background_commands import as_now, with_running
from threadfork.threads.blocking import blocking
from threadfork.threads.events import ThreadView
from threadfork.threads.following import Following
from threadfork.threads.forking import ForkRequest
from threadfork.threads.garbage import collect_garbage
from threadfork.threads.live import LiveThread, LiveThreads
from threadfork.threads.merging import Merged, MergeRequest
from threadfork.threads.model_choices import ModelChoice, model_choices
from threadfork.threads.opening import NewThread, Opened
from threadfork.threads.operations import OperationResult, Options, Scope
from threadfork.threads.peers import PeerWatcher
from threadfork.threads.services import Services, ThreadLocks
from threadfork.threads.settings import Configurer, Overrides
from threadfork.threads.size_guard import Decision, Fit, fit_of
from threadfork.threads.special_turns import Review
from threadfork.threads.state import Action
from threadfork.threads.subscriptions import Caller, Client, ClientRequests, Subscriptions
from threadfork.threads.tool_session import ToolSession
from threadfork.threads.turns import Input
from threadfork.tools.events import Warned
from threadfork.tools.mcp import McpLease, McpPool
from threadfork.tools.shell import TerminalInfo
from threadfork.workspaces.diffs import Diff, DiffOptions
from threadfork.workspaces.service import Merge, MergeOptions, Removed, Workspaces
from threadfork.workspaces.update import Update
from threadfork.workspaces.workspace import Standing

if TYPE_CHECKING:
    from threadfork.threads.blame import Blame, Credit
    from threadfork.threads.pull import Pulled
    from threadfork.threads.push import Pushed, PushRequest
    from threadfork.threads.rewrite import Outcome as RewriteOutcome
    from threadfork.threads.rewrite import RewriteRequest
    from threadfork.threads.tries import Contest, TryRequest
    from threadfork.transfer.plan import Result
    from threadfork.transfer.remotes.layout import Head


class ThreadManager:
    """Has a method for each thing that a user does with threads.

    Each checks the thread's state against the table in `state.py`. One that changes a thread or
    reads its turns takes that thread's lock first. Interrupting and slow work on files take none.
    """

    def __init__(
        self, config: ConfigSource, store: Store, providers: Providers, tasks: TaskGroup
    ) -> None:
        self.config = config
        self.providers = providers
        self.tasks = tasks  # for work that outlives its request; it is cancelled on exit
        self.workspaces = workspaces = Workspaces(config.home, store.has_file, store.old_snapshots)
        self.configurer = configurer = Configurer(config, workspaces)
        self.subscriptions = subscriptions = Subscriptions()
        self.mcp_pool = pool = McpPool(tasks, config.home)
        self._mcp = pool.lease()  # for questions that name no thread
        self._store = store
        self._contests: dict[str, Contest] = {}
        self._threads = LiveThreads(
            store,
            configurer,
            subscriptions,
            lambda: ToolSession(workspaces, tasks, pool),
            lambda child: opening.unload_if_abandoned(self._services, child, by_choice=True),
        )
        self._services = Services(
            store,
            workspaces,
            providers,
            configurer,
            self._threads,
            ThreadLocks(),
            subscriptions,
            ClientRequests(subscriptions),
            tasks,
            store.new_cache(limits.CONTEXT_CACHE_BYTES),
        )
        self._following = Following(self._services)

    # Opening

    async def start(self, caller: Caller, new: NewThread) -> Opened:
        return await opening.start(self._services, caller, new)

    async def resume(self, caller: Caller, thread_id: str, overrides: Overrides) -> Opened:
        async with self._lock_and_check("resume", thread_id):
            opened = await opening.resume(self._services, caller, thread_id, overrides)
            await self._following.catch_up(thread_id)
            return opened

    async def fork(self, caller: Caller, request: ForkRequest) -> tuple[Opened, Decision]:
        async def unlock() -> None:
            await lock.aclose()
            await caller.begin_slow_work()

        try:
            async with AsyncExitStack() as lock:
                await lock.enter_async_context(self._lock_and_check("fork", request.parent_id))
                return await forking.fork(self._services, caller, request, unlock)
        except Refusal as refusal:
            forking.announce_request(caller, request)
            failed = events.ForkFailed(request.new.name, refusal.message)
            caller.client.send_event(request.parent_id, None, failed)
            raise

    async def subscribe(self, caller: Caller, thread_id: str) -> ThreadView:
        async with self._lock_and_check("inspect", thread_id):
            caller.hold(thread_id)
            if live := self._threads.get(thread_id):
                await opening.subscribe(self._services, caller, live)
            else:
                await self._following.join(caller.client, thread_id)
            return await self.read(thread_id)

    async def rewrite(self, caller: Caller, request: "RewriteRequest") -> "RewriteOutcome":
        from threadfork.threads.rewrite import rewrite  # most servers never need it

        async with AsyncExitStack() as lock:
            await lock.enter_async_context(self._lock_and_check("fork", request.thread_id))
            return await rewrite(self._services, caller, request, lock.aclose)

    async def unsubscribe(
        self, client: Client, thread_id: str
    ) -> Literal["unsubscribed", "notSubscribed", "notLoaded"]:
        async with self._services.locks.holding(thread_id):
            return opening.unsubscribe(self._services, client, thread_id)

    # Reading

    async def read(self, thread_id: str) -> ThreadView:
        if (info := await blocking(self._store.info, thread_id)) is None:
            state.check("read", "missing", thread_id)
        assert info
        return self._threads.view(info)

    async def list(self, query: ThreadQuery) -> Sequence[ThreadView]:
        return [self._threads.view(info) for info in await blocking(self._store.select, query)]

    async def search(
        self, query: SearchQuery, check: Callable[[], None]
    ) -> tuple[Sequence[Hit], Sequence[ThreadView]]:
        """The hits, and those of their threads that still exist. `check` may raise to give up."""
        hits = await blocking(self._store.search.find, query, check)
        infos = await blocking(self._store.infos, [hit.thread_id for hit in hits])
        return hits, [self._threads.view(info) for info in infos]

    async def config_of(self, thread_id: str) -> Config:
        """The config that a thread's next turn would have."""
        cwd = (await self.read(thread_id)).info.brief_settings.cwd
        return await blocking(self.config.load, self._threads.config_of(thread_id), cwd)

    async def models(self, provider: str | None) -> Sequence[ModelChoice]:
        return await model_choices(self.config, self.providers, provider)

    def loaded_ids(self) -> Sequence[str]:
        return sorted(live.id for live in self._threads.loaded())

    async def family(self, thread_id: str) -> Sequence[ThreadView]:
        await self._check("inspect", thread_id)
        members = parents_first(await blocking(self._store.family, thread_id))
        return [self._threads.view(info) for info in members]

    async def all_turns(self, thread_id: str) -> Page[Turn]:
        return await self._turns(thread_id, PageQuery())

    async def turns(self, thread_id: str, query: PageQuery) -> Page[Turn]:
        await self._check("page", thread_id)
        return await self._turns(thread_id, query)

    async def items(self, thread_id: str, query: PageQuery, turn_id: str | None) -> Page[TurnItem]:
        await self._check("page", thread_id)
        live = self._threads.get(thread_id)
        running_id = live.turn.id if live and live.turn else None
        page = await blocking(self._store.items, thread_id, query, turn_id, running_id)
        now = [TurnItem(each.turn_id, as_now(live, each.timed)) for each in page.entries]
        return replace(page, entries=now)

    async def checkpoints(self, thread_id: str, after: str | None, limit: int) -> Page[Checkpoint]:
        await self._check("inspect", thread_id)
        return await blocking(self._store.checkpoints, thread_id, after, limit)

    async def checkpoint(
        self, thread_id: str, checkpoint_id: str, model: str | None
    ) -> tuple[Checkpoint, Fit]:
        await self._check("inspect", thread_id)
        found = await blocking(self._store.checkpoint, thread_id, checkpoint_id)
        return found, await fit_of(self._services, thread_id, found.compacted.tokens_before, model)

    async def list_operations(self, thread_id: str) -> Sequence[Operation]:
        await self._check("inspect", thread_id)
        return await blocking(self._store.operations.of, thread_id)

    async def diff_turns(self, thread_id: str, turn_id: str | None, options: DiffOptions) -> Diff:
        await self._check("inspect", thread_id)
        return await blocking(diffs.of_turns, self._services, thread_id, turn_id, options)

    async def diff_threads(
        self, thread_id: str, other_id: str, options: DiffOptions
    ) -> tuple[Diff, str | None]:
        await self._check("inspect", thread_id)
        return await blocking(diffs.between, self._services, thread_id, other_id, options)

    async def blame(self, path: str, line: int | None) -> "Blame":
        from threadfork.threads.blame import blame

        return await blocking(blame, self._services, path, line)

    async def why(
        self, caller: Caller, path: str, line: int, question: str | None
    ) -> "tuple[tuple[Opened, Decision], Credit, str]":
        """Fork the turn that wrote a line. Returns the fork, that turn, and what to ask."""
        from threadfork.threads.blame import question_for

        request, prompt = question_for(found := await self.blame(path, line), line, question)
        return await self.fork(caller, request), found.credits[0], prompt

    def id_at(self, path: str) -> str | None:
        """The thread that a path in the home names, even if its file has moved since."""
        if not (thread_id := layout.thread_id_in(path)) or "\0" in path:
            return None
        home = self._store.home
        folder = (home / path).parent.resolve()
        kept = (os.path.realpath(home / name) for name in (layout.LIVE, layout.ARCHIVE))
        return thread_id if any(map(folder.is_relative_to, kept)) else None

    # Turns

    async def start_turn(
        self, caller: Caller, thread_id: str, given: Input, overrides: Overrides
    ) -> Turn:
        async with self._lock_loaded("use", thread_id) as live:
            turn = await turns.start(self._services, caller, live, given, overrides)
            await stop_those_with_more(self._services, live)
            return turn

    async def sample(
        self, thread_id: str, turn_id: str, prompt: str, model: str | None
    ) -> sampling.Sample:
        async with self._lock_loaded("use", thread_id) as live:
            asked = await sampling.request_for(self._services, live, turn_id, prompt, model)
        return await sampling.sample(self._services, *asked)

    async def steer(self, caller: Caller, thread_id: str, turn_id: str, given: Input) -> None:
        async with self._lock_loaded("use", thread_id) as live:
            await turns.steer(self._services, caller, live, turn_id, given)

    async def interrupt(self, caller: Caller, thread_id: str, turn_id: str) -> None:
        if self._is_followed(thread_id):
            async with self._lock_loaded("use", thread_id):
                pass  # it is refused if another server runs the turn
        await turns.interrupt(caller, self._loaded("use", thread_id), turn_id)

    async def inject(self, thread_id: str, items: Sequence[JsonObject]) -> None:
        async with self._lock_loaded("use", thread_id) as live:
            await turns.inject(self._services, live, items)

    async def configure(self, caller: Caller, thread_id: str, overrides: Overrides) -> Settings:
        async with self._lock_loaded("use", thread_id) as live:
            await turns.configure(self._services, caller, live, overrides)
            await stop_those_with_more(self._services, live)
            return live.settings

    async def set_goal(self, caller: Caller, thread_id: str, changes: JsonObject) -> Goal:
        async with self._lock_and_check("set_goal", thread_id):
            return await goals.set_goal(self._services, caller, thread_id, changes)

    async def clear_goal(self, caller: Caller, thread_id: str) -> bool:
        async with self._lock_and_check("set_goal", thread_id):
            return await goals.clear_goal(self._services, caller, thread_id)

    async def copy_goal(self, caller: Caller, parent_id: str, fork_id: str) -> None:
        async with self._lock_and_check("set_goal", fork_id):
            await goals.copy_goal(self._services, caller, parent_id, fork_id)

    async def review(self, caller: Caller, thread_id: str, asked: Review) -> Turn:
        async with self._lock_loaded("run_alone", thread_id) as live:
            return await special_turns.start_review(self._services, caller, live, asked)

    async def compact(self, caller: Caller, thread_id: str) -> None:
        async with self._lock_loaded("run_alone", thread_id) as live:
            await special_turns.start_compaction(self._services, caller, live)

    async def run_command(self, caller: Caller, thread_id: str, line: str, timeout_ms: int) -> None:
        async with self._lock_loaded("run_alone", thread_id) as live:
            await special_turns.start_command(self._services, caller, live, line, timeout_ms)

    def answer(self, client: Client, request_id: object, answer: JsonObject | str) -> None:
        """Take a client's answer to an approval or to a call of its own tool."""
        self._services.client_requests.answer(client, request_id, answer)

    async def idle(self) -> None:
        """Wait for the turns that are running now."""
        for live in self._threads.loaded():
            if live.turn:
                await live.turn.finished()

    # Tools

    @asynccontextmanager
    async def for_command(
        self, thread_id: str | None, overrides: Overrides
    ) -> AsyncIterator[tuple[Settings, Config]]:
        """Give the settings for a client's own command: a thread's, or else a new thread's.

        The thread's workspace cannot be removed meanwhile.
        """
        if thread_id is None:
            yield self.configurer.for_command({}, None, overrides)
            return
        async with self._lock_and_check("inspect", thread_id):
            info, live = await self._threads.info(thread_id), self._threads.get(thread_id)
            base = live.settings if live else await blocking(self._store.settings, info)
        if base.no_environment:
            raise Refusal("no-environment", "the thread has no shell: its `environments` is empty")
        with ExitStack() as held:
            if chain := base.workspaces:
                held.enter_context(closing(await blocking(self.workspaces.using, chain[-1])))
            base = base if live else mark_imported_cwd(base, info.summary)
            yield self.configurer.for_command(self._threads.config_of(thread_id), base, overrides)

    def terminals(self, thread_id: str) -> Sequence[TerminalInfo]:
        if self._is_followed(thread_id):
            return ()
        return self._loaded("use", thread_id).tool_session.terminals.list()

    async def end_terminal(self, thread_id: str, process_id: str) -> bool:
        if self._is_followed(thread_id):
            return False
        return await self._loaded("use", thread_id).tool_session.terminals.terminate(process_id)

    async def end_terminals(self, thread_id: str) -> None:
        if not self._is_followed(thread_id):
            await self._loaded("use", thread_id).tool_session.terminals.close()

    def config_in_force(self, thread_id: str | None) -> tuple[Config, str]:
        """A loaded thread's config and folder, or those of a new thread in the server's folder."""
        if thread_id is None:
            return self.configurer.config({}, None), os.getcwd()
        passed_on = self._store.info(thread_id) if self._is_followed(thread_id) else None
        settings = (
            passed_on.brief_settings if passed_on else self._loaded("use", thread_id).settings
        )
        return self.configurer.config(self._threads.config_of(thread_id), settings), settings.cwd

    def mcp_servers(self, thread_id: str | None) -> McpLease:
        """The MCP servers of `config_in_force`. Any that are new or changed are started."""
        config, cwd = self.config_in_force(thread_id)
        live = self._threads.get(thread_id) if thread_id else None
        lease = live.tool_session.mcp if live else self._mcp
        lease.connect(config.mcp_servers, cwd)
        return lease

    def reload_mcp_servers(self) -> None:
        self.config_in_force(None)  # a broken config is refused, even with no thread loaded
        self._mcp.close()
        for live in self._threads.loaded():
            if not live.turn:  # its model may be using one, and its next turn reads the config
                self.mcp_servers(live.id)
        self.mcp_pool.reconnect(lambda connection: connection.state == "failed")

    # Changes other than turns

    async def rename(self, caller: Caller, thread_id: str, name: str) -> None:
        async with self._lock_and_check("annotate", thread_id):
            await editing.rename(self._services, caller, thread_id, name)

    async def set_git_info(self, thread_id: str, patch: Mapping[str, str | None]) -> ThreadView:
        async with self._lock_and_check("annotate", thread_id):
            return await editing.patch_git_info(self._services, thread_id, patch)

    async def repair(self, thread_id: str) -> tuple[ThreadView, Sequence[Gap]]:
        async with self._lock_and_check("annotate", thread_id):
            return await editing.repair(self._services, thread_id)

    async def archive(self, caller: Caller, thread_id: str) -> None:
        async with self._lock_and_check("archive", thread_id):
            await editing.archive(self._services, caller, thread_id)
        await self._move_sub_agents(caller, thread_id, "archive")

    async def unarchive(self, caller: Caller, thread_id: str) -> ThreadView:
        async with self._lock_and_check("unarchive", thread_id):
            view = await editing.unarchive(self._services, caller, thread_id)
        await self._move_sub_agents(caller, thread_id, "unarchive")
        return view

    async def _move_sub_agents(
        self, caller: Caller, parent_id: str, action: Literal["archive", "unarchive"]
    ) -> None:
        """Have sub-agents follow their parent into the archive, or out. One lock at a time."""
        move = editing.archive if action == "archive" else editing.unarchive
        for each in await stored_below(self._services, parent_id, archived=action == "unarchive"):
            try:
                async with self._lock_and_check(action, each):
                    await move(self._services, caller, each)
            except Refusal as refusal:
                warning = Warned(f"The sub-agent {each} is not {action}d: {refusal}")
                caller.client.send_event(parent_id, None, warning)

    async def revert(self, caller: Caller, thread_id: str, before_turn_id: str) -> ThreadView:
        async with self._lock_and_check("go_back", thread_id):
            return await operations.revert(self._services, caller, thread_id, before_turn_id)

    async def restore(
        self, caller: Caller, thread_id: str, checkpoint_id: str
    ) -> tuple[ThreadView, str]:
        async with self._lock_and_check("go_back", thread_id):
            return await operations.restore(self._services, caller, thread_id, checkpoint_id)

    async def rewind(
        self, caller: Caller, thread_id: str, before_turn_id: str, scope: Scope, options: Options
    ) -> OperationResult:
        async with self._lock_and_check("go_back", thread_id):
            return await operations.rewind(
                self._services, caller, thread_id, before_turn_id, scope, options
            )

    async def undo(
        self, caller: Caller, thread_id: str, operation_id: str, options: Options
    ) -> OperationResult:
        await self._check("go_back", thread_id)
        past = await blocking(operations.find, self._store, thread_id, operation_id)
        async with self._services.locks.holding(thread_id, past.thread_id):
            await self._check("go_back", thread_id)
            return await operations.undo(self._services, caller, thread_id, past, options)

    async def merge_thread(self, caller: Caller, request: MergeRequest) -> Merged:
        await self._owner(request.thread_id)  # a workspace may have outlived its thread
        merged = await merging.merge(self._services, caller, request)
        if merged.into_id:  # it may have subscribers here, and not be loaded
            self._following.look_soon(merged.into_id)
        return merged

    async def delete(self, caller: Caller, thread_id: str) -> None:
        async with self._lock_and_check("delete", thread_id):
            await editing.delete(self._services, caller, thread_id)

    async def import_path(self, caller: Caller, path: Path, *, dry_run: bool) -> "Sequence[Result]":
        from threadfork.threads.importing import import_path  # the importers are slow to load

        return await import_path(self._services, caller, path, dry_run=dry_run)

    # Remotes. The network is slow, so only a pull's last step takes a lock

    async def push(self, caller: Caller, request: "PushRequest") -> "Pushed":
        from threadfork.threads.push import push

        async with self._lock_and_check("inspect", request.thread_id):
            info = await self._threads.info(request.thread_id)
            if info.summary.open_turn_id and not info.runs_elsewhere:
                async with self._threads.writing(info.id):
                    pass  # which ends a turn that a crash left open
        await caller.begin_slow_work()
        return await push(self._services, request, partial(self.rewrite, caller))

    async def pull(self, caller: Caller, remote: str | None, thread_id: str, cwd: str) -> "Pulled":
        from threadfork.threads.pull import pull

        await caller.begin_slow_work()
        return await pull(self._services, caller, remote, thread_id, cwd)

    async def list_remote(
        self, remote: str | None, cwd: str
    ) -> "tuple[Mapping[str, Head], Sequence[str]]":
        from threadfork.threads.remotes import list_threads

        return await blocking(list_threads, self._services, remote, cwd)

    async def delete_remote(self, remote: str | None, thread_id: str, cwd: str) -> None:
        from threadfork.threads.remotes import delete_thread

        await blocking(delete_thread, self._services, remote, thread_id, cwd)

    # A fork's own files, which have locks of their own that other servers see too

    async def diff(self, thread_id: str, options: DiffOptions) -> Diff:
        return await blocking(self.workspaces.diff, await self._owner(thread_id), options)

    async def base_file(self, thread_id: str, path: str) -> bytes | None:
        return await blocking(self.workspaces.base, await self._owner(thread_id), path)

    async def merge(self, caller: Caller, thread_id: str, options: MergeOptions) -> Merge:
        if (owner := await self._owner(thread_id)) != thread_id:
            options = replace(options, thread_id=thread_id)
        return await workspace_merge.merge(self._services, caller, owner, options)

    async def update_workspace(
        self, caller: Caller, thread_id: str, options: MergeOptions
    ) -> Update:
        if (owner := await self._owner(thread_id)) != thread_id:
            options = replace(options, thread_id=thread_id)
        return await workspace_merge.update(self._services, caller, owner, options)

    async def workspace_standing(self, thread_id: str) -> tuple[Standing, Sequence[str]]:
        owner = await self._owner(thread_id)
        return await workspace_removal.standing(self._services, thread_id, owner)

    async def leave_workspace(self, caller: Caller, thread_id: str) -> ThreadView:
        async with self._lock_and_check("annotate", thread_id):
            return await workspace_removal.leave(self._services, caller, thread_id)

    async def remove_workspace(
        self, caller: Caller, thread_id: str, path: str, *, force: bool, discard: bool = False
    ) -> Removed:
        await self._owner(thread_id)  # only its owner may remove it
        return await workspace_removal.remove(
            self._services, caller, thread_id, path, force=force, discard=discard
        )

    # Tries of one prompt

    async def try_prompt(self, caller: Caller, request: "TryRequest") -> Comparison:
        """Run the tries to their end. All clients hear `ComparisonUpdated` meanwhile."""
        from threadfork.threads.tries import Contest  # slow to load, and seldom needed

        if request.id in self._contests or next(self._store.comparisons.find(request.id), None):
            raise Refusal("invalid-input", f"the id {request.id} is in use; make a new one")
        contest = self._contests[request.id] = Contest(self, self._services, caller, request)
        try:
            await self._check("fork", request.parent_id)
            return await contest.run()
        finally:
            del self._contests[request.id]

    def stop_tries(self, comparison_id: str) -> None:
        """Stop a comparison, if this server is still running it."""
        if contest := self._contests.get(comparison_id):
            contest.stop()

    async def comparisons(
        self, any_id: str | None, cwd: str | None, most: int | None
    ) -> Sequence[Comparison]:
        """Those with this id, parent or try, and of the project around `cwd`, newest first."""
        from threadfork.threads.tries import stored

        return await blocking(stored, self._services, self._contests, any_id, cwd, most)

    # The server's own life

    def connect(self, client: Client) -> None:
        self.subscriptions.join(client)

    def disconnect(self, client: Client) -> None:
        """Forget a client. Its running turns go on, and their threads are unloaded afterwards."""
        client.closed.set()
        self._services.client_requests.forget(client)
        for thread_id in self.subscriptions.leave(client):
            opening.unload_if_abandoned(self._services, thread_id, by_choice=False)

    async def attend(self) -> None:
        """Follow other servers and tidy the home, until cancelled. No request waits for this."""
        peers = PeerWatcher(self._services, self._following)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(peers.follow)
            for chore in (
                self._store.catch_up,
                partial(collect_garbage, self._store),
                self.workspaces.snapshots.prune,
            ):
                with suppress(Refusal):  # the request that meets the same trouble reports it
                    await blocking(chore)

    async def close(self) -> None:
        await self._threads.close()

    @asynccontextmanager
    async def _lock_and_check(self, action: Action, thread_id: str) -> AsyncIterator[None]:
        async with self._services.locks.holding(thread_id):
            await self._check(action, thread_id)
            yield

    @asynccontextmanager
    async def _lock_loaded(self, action: Action, thread_id: str) -> AsyncIterator[LiveThread]:
        async with self._services.locks.holding(thread_id):
            if self._is_followed(thread_id):
                await self._check("resume", thread_id)
                live, _, _ = await opening.load(self._services, thread_id, Overrides())
                await self._following.catch_up(thread_id)
                self.subscriptions.tell_subscribers(
                    thread_id, None, events.Reconfigured(live.settings)
                )
            yield self._loaded(action, thread_id)

    def _is_followed(self, thread_id: str) -> bool:
        """Whether it has subscribers and is not loaded, as when it has passed to another server."""
        return not self._threads.get(thread_id) and bool(self.subscriptions.subscribers(thread_id))

    def _loaded(self, action: Action, thread_id: str) -> LiveThread:
        live = self._threads.get(thread_id)
        state.check(
            action, "unloaded" if live is None else "running" if live.turn else "loaded", thread_id
        )
        assert live
        return live

    async def _check(self, action: Action, thread_id: str) -> None:
        """Raise Refusal unless the thread's state allows the action."""
        live = self._threads.get(thread_id)
        now: state.State
        if live and live.ephemeral:
            now = "ephemeral"
        elif live and state.REFUSALS[action].keys().isdisjoint(("new", "archived", "loaded")):
            now = "loaded"  # only the store can tell those three apart, and here it need not
        elif (info := await blocking(self._store.info, thread_id)) is None:
            now = "missing"
        elif info.archived:
            now = "archived"  # even if it is loaded, as when its file was moved by hand
        elif live:
            now = "loaded" if info.on_disk else "new"
        else:
            now = "unloaded"
        state.check(action, now, thread_id)

    async def _owner(self, thread_id: str) -> str:
        """The thread that owns the workspace which this one works in. It may be deleted."""
        info = await blocking(self._store.info, thread_id)
        if info is None and await blocking(self.workspaces.get, thread_id) is None:
            await self._check("inspect", thread_id)
        chain = info.brief_settings.workspaces if info else None
        return chain[-1] if chain else thread_id

    async def _turns(self, thread_id: str, query: PageQuery) -> Page[Turn]:
        """Read turns under the lock, or a turn that is just beginning would look interrupted."""
        async with self._services.locks.holding(thread_id):
            live = self._threads.get(thread_id)
            running_id = live.turn.id if live and live.turn else None
            page = await blocking(self._store.turns, thread_id, query, running_id)
            return with_running(live, page)


@asynccontextmanager
async def open_manager(config: ConfigSource, began_ms: int) -> AsyncIterator[ThreadManager]:
    """Run a manager on the config's home. On leaving, running turns are stored as interrupted."""
    providers = Providers()
    with closing(Store(config.home)) as store:
        async with anyio.create_task_group() as tasks:
            manager = ThreadManager(config, store, providers, tasks)
            store.change_log.follow(began_ms)
            with suppress(OSError, Refusal):  # before any request; it is one listing if all is well
                manager.workspaces.recover()
            with suppress(OSError):
                store.finish_operations()
            if not manager.workspaces.migration.is_done():
                tasks.start_soon(_migrate, manager.workspaces)
            yield manager
            store.set_stopping(True)
            tasks.cancel_scope.cancel()
        store.set_stopping(False)
        await manager.close()
        await providers.close()


async def _migrate(workspaces: Workspaces) -> None:
    """Move an earlier release's snapshots into the home, even if the server is about to exit."""
    with anyio.CancelScope(shield=True), suppress(Refusal):  # the next server tries again
        await blocking(workspaces.migration.everything)
