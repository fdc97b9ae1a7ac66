"""One turn from its first record to its last. It is the agent's channel to the thread."""

import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import anyio
from anyio.abc import TaskGroup

from threadfork.agent.budget import Budget, TurnLimits, stopped
from threadfork.agent.channel import Failed, ItemCompleted, ItemStarted, Responded, TurnEvent
from threadfork.history.context import ModelContext, entry_of
from threadfork.history.items import Action, Entry
from threadfork.history.outline import latest_tokens
from threadfork.history.records import (
    SERVER_ENDED,
    Body,
    CommandUpdated,
    Compacted,
    Context,
    Failure,
    GoalStatus,
    InputDelivered,
    ItemBegun,
    ItemDone,
    NewRecord,
    Record,
    SettingsChanged,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Usage,
)
from threadfork.history.settings import Settings, settings_to_json
from threadfork.history.turns import TimedItem, Turn, turn_from, usage_of
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.models.model import ModelError
from threadfork.refusal import Refusal
from threadfork.threads import feed_lines
from threadfork.threads.background_commands import keep_open
from threadfork.threads.blocking import blocking
from threadfork.threads.events import ContextGrew, Event, TokensUpdated, TurnBegan, TurnFinished
from threadfork.threads.live import LiveThread
from threadfork.threads.open_items import OpenItems
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Client
from threadfork.threads.turn_inputs import TurnInputs
from threadfork.threads.turn_snapshots import TurnSnapshots
from threadfork.threads.workspace_paths import chain_of
from threadfork.tools.events import ClientToolCall, DiffUpdated, Question, UserQuestions, Warned
from threadfork.tools.tool import TurnCancelled

if TYPE_CHECKING:
    from threadfork.agent.hooks import TurnHooks

log = logging.getLogger(__name__)


class RunningTurn:
    """Stores and announces what happens in one turn."""

    def __init__(
        self,
        services: Services,
        live: LiveThread,
        starter: Client,
        inputs: TurnInputs,
        allowed: TurnLimits,
        payer: Budget | None = None,
    ) -> None:
        self.id = new_id()
        self.history = inputs.history
        self.output_schema: JsonObject | None = None
        self.window: int | None = None
        self.hooks: TurnHooks | None = None
        self.admitted = anyio.Event()  # what waited for hooks is stored, or never will be
        self.budget = Budget(allowed, lambda: usage_of(self.history[self._first :]), payer)
        self._services = services
        self.open_items = OpenItems()
        self._feed: BinaryIO | None = None
        self._live = live
        self.starter = starter
        self._threads = services.threads
        self._store = services.store
        self._workspaces = services.workspaces
        self._subscriptions = services.subscriptions
        self._client_requests = services.client_requests
        self._model_context = inputs.model_context
        self._first = len(self.history)
        self._held = inputs.held
        self._turn_snapshots: TurnSnapshots | None = None
        self._scope = anyio.CancelScope()
        self._writing = anyio.Lock(fast_acquire=True)
        self._queued: list[Record] = []
        self._steered = anyio.Event()
        self._over = False
        self._finished = anyio.Event()

    async def begin(self, opening: Sequence[Body]) -> Turn:
        """Put the turn's first records on disk, and announce it."""
        records = await self._append([TurnStarted(), *opening], durable=True)
        turn = self.as_begun()
        self._live.turn = self
        self._live.goal.start_clock()
        self._threads.set_status(self._live, "active")
        self._tell(TurnBegan(turn))
        self._announce_whole(records)
        return turn

    async def admit(self, bodies: Sequence[Body]) -> None:
        """Put the rest of the turn's opening on disk, once its hooks have let it through."""
        async with self._writing:
            self._announce_whole(await self._append(bodies, durable=True))
        self.admitted.set()

    def watch_files(
        self, settings: Settings, workspaces_root: str | None, tasks: TaskGroup
    ) -> None:
        self._turn_snapshots = TurnSnapshots(
            self._workspaces, self._live.id, settings, workspaces_root, self.record, self.warn_once
        )
        tasks.start_soon(self._turn_snapshots.begin)

    def warn_once(self, message: str) -> None:
        if message not in self._live.warned:
            self._live.warned.add(message)
            self.emit(Warned(message))

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        end, timer = TurnEnded("interrupted"), anyio.move_on_after(self.budget.allowed.seconds)
        try:
            with self._scope, timer:
                await work()
                end = TurnEnded("completed")
            if timer.cancelled_caught:
                end = TurnEnded("failed", stopped("its time was up"))
        except TurnCancelled:
            pass
        except ModelError as error:
            end = TurnEnded("failed", error.failure)
        except Refusal as refusal:
            end = TurnEnded("failed", Failure(refusal.message))
        except Exception:
            log.exception("turn %s failed", self.id)
            end = TurnEnded("failed", Failure("internal error; see the server's log"))
        finally:
            is_exiting = anyio.current_effective_deadline() == -math.inf
            if is_exiting and end.outcome == "interrupted" and not self._scope.cancel_called:
                end = TurnEnded("interrupted", SERVER_ENDED)
            with anyio.CancelScope(shield=True):
                if end.outcome == "interrupted" or (end.failure and end.failure.kind == "limit"):
                    await self._live.stop_sub_agents()
                is_cut = end.outcome == "interrupted" or timer.cancelled_caught
                if is_cut:
                    self._hurry_snapshots()
                await self._leave_commands(stop_own=is_cut)
                if self._turn_snapshots:
                    await self._turn_snapshots.has_begun.wait()
                    if not is_exiting:  # clients give a server little time to exit
                        await self._turn_snapshots.end()
                if self.hooks and end.outcome == "interrupted" and not is_exiting:
                    await self.hooks.note_interrupt()
                self._held.close()
                with suppress(Refusal):  # `_finish` meets the same trouble, and reports it
                    await self._live.goal.end_turn(self.id, end.failure)
                await self._finish(end)

    async def _leave_commands(self, *, stop_own: bool) -> None:
        """Store what the model has seen of the commands that go on after this turn."""
        own = {timed.item.id for timed in self.so_far().items} if stop_own else ()
        if polled := await self._live.tool_session.terminals.end_turn(own):
            with suppress(Refusal):  # the turn's last record reports it
                await self.record(*map(CommandUpdated, polled))

    def context(self, origin: str) -> list[Entry]:
        before = (
            self._model_context if origin == self._model_context.origin else ModelContext(origin)
        )
        return before.of(self.history).entries()

    def so_far(self) -> Turn:
        return turn_from(self.id, self.history[self._first :])

    async def interrupt(self) -> None:
        self._scope.cancel()
        self._hurry_snapshots()
        await self.finished()

    def _hurry_snapshots(self) -> None:
        if self._turn_snapshots:
            self._turn_snapshots.hurry()

    async def finished(self) -> None:
        await self._finished.wait()

    async def add(self, bodies: Sequence[Body]) -> Turn | None:
        async with self._writing:
            if not self._over:
                queued = [replace(b, queued=True) if isinstance(b, Context) else b for b in bodies]
                records = await self._append(queued, durable=True)
                self._queued += (r for r in records if isinstance(r.body, ItemDone | Context))
                for done in (r.body for r in records if isinstance(r.body, ItemDone)):
                    self.emit(ItemStarted(done.item, done.started_at_ms))
                    self._steered.set()
                return self.as_begun()
        await self.finished()
        return None

    @property
    def has_news(self) -> bool:
        return bool(self._queued)

    async def steered(self) -> None:
        """Wait for input that the model has not been given. Each input ends one such wait."""
        await self._steered.wait()
        self._steered = anyio.Event()

    async def take_input(self, *, or_end: bool) -> bool:
        """Deliver what came meanwhile. With `or_end` and no input, the turn takes no more."""
        async with self._writing:
            has_input = any(isinstance(record.body, ItemDone) for record in self._queued)
            if not (has_input if or_end else self._queued):
                self._over = or_end
                return False
            await self._append([InputDelivered()], durable=False)
            self._announce_whole(self._queued)
            self._queued, self._steered = [], anyio.Event()
            return True

    async def record(self, *bodies: Body) -> None:
        async with self._writing:
            records = await self._append(bodies, durable=False)
        for record in records:
            self._announce(record)
        if self._live.parent_id and (used := usage_of(records)):
            self.budget.charge(used)
            self._threads.charge_parents(self._live, used)
        if any(isinstance(body, Compacted) for body in bodies):
            await self.end_size_guard()

    async def end_size_guard(self) -> None:
        """Let the thread be compacted as any other is, from now on."""
        if self.must_compact or self._live.settings.size_rule:
            with anyio.CancelScope(shield=True):
                await self._amend(compact_first=None, size_rule=None)

    @property
    def must_compact(self) -> bool:
        return bool(self._live.settings.compact_first)

    async def ready_for_changes(self) -> None:
        """Wait until the turn's first snapshot is whole, and no merge there is half done."""
        if self._turn_snapshots:
            await self._turn_snapshots.has_begun.wait()
        with suppress(Refusal):  # the turn's last snapshot reports it
            await blocking(self._workspaces.snapshots.journal.settle, self._live.settings.cwd)

    async def select_tools(self, names: list[str]) -> None:
        await self._amend(selected_tools=names)

    async def ask(self, question: Question) -> JsonObject | str:
        is_approval = not isinstance(question, ClientToolCall)
        if is_approval:
            is_models = isinstance(question, UserQuestions)
            self._threads.set_status(self._live, "asking" if is_models else "waiting")
        try:
            put = partial(self._client_requests.ask, self._live.id, self.id, question, self.starter)
            for each in (self._live, *self._live.ancestors()):
                if each.answers and (chain := chain_of(self._live.settings, self._workspaces)):
                    return await each.answers.ask(chain[-1].path, question, put)
            return await put()
        finally:
            if is_approval:
                self._threads.set_status(self._live, "active")

    async def count(self, usage: Usage) -> None:
        await self.record(TokensUsed(usage, latest_tokens(self.history).total + usage))
        await self._live.charge_goals(usage)

    async def end_goal(self, status: GoalStatus) -> bool:
        return await self._live.goal.end(self.id, status)

    def emit(self, event: TurnEvent) -> None:
        if isinstance(event, Responded) and not self._live.raw_events:
            return
        if isinstance(event, ItemStarted) and getattr(event.item, "status", None) == "running":
            # Not in a worker thread: the action must not begin before its record is written.
            begun = NewRecord(ItemBegun(cast(Action, event.item)), self.id, event.at_ms)
            with suppress(OSError, Refusal):  # the action's own record reports it
                self._store.append(self._live.id, [begun], durable=False)
        self.open_items.take(event)
        self._tell(event)

    def start_feed(self) -> None:
        if self._feed is None:
            self._feed = self._store.feeds.create(self._live.id)
            done = (timed for timed in self.so_far().items if timed.item.id not in self.open_items)
            counted = [r.body for r in self.history[self._first :] if type(r.body) is TokensUsed]
            tokens = (TokensUpdated(each, self.window) for each in counted[-1:])
            for event in (*map(ItemCompleted, done), *tokens, *self.open_items.replay()):
                self._write_feed(event)

    def _write_feed(self, event: Event) -> None:
        if self._feed:
            with suppress(OSError):
                self._feed.write(feed_lines.encode(self.id, event))

    async def room(self) -> None:
        await self._subscriptions.room(self._live.id)

    async def _amend(self, **changes: Any) -> None:
        async with self._writing:
            settings = self._live.settings = replace(self._live.settings, **changes)
            await self._append([SettingsChanged(settings_to_json(settings))], durable=False)

    async def _finish(self, end: TurnEnded) -> None:
        async with self._writing:
            self._over = True
            try:
                await self._append([end], durable=True)
            except Refusal as refusal:
                end = TurnEnded("failed", end.failure or Failure(refusal.message))
            turn = replace(self.so_far(), status=end.outcome, failure=end.failure)
            self._announce_whole(self._queued)  # undelivered, it stands at the turn's end
            if (diff := self._live.tool_session.end_turn()) is not None:
                self.emit(DiffUpdated(diff))
            if feed := self._feed:
                self._feed = None
                feed.close()
                self._store.feeds.discard(self._live.id)
            self._live.turn = None
            self._threads.set_status(self._live, "failed" if end.outcome == "failed" else "idle")
            if end.outcome == "failed" and end.failure:
                self.emit(Failed(end.failure, will_retry=False))
            self._tell(TurnFinished(turn))
            self._finished.set()

    async def _append(self, bodies: Sequence[Body], *, durable: bool) -> list[Record]:
        drafts = [NewRecord(body, self.id) for body in bodies]
        records = await blocking(self._store.append, self._live.id, drafts, durable=durable)
        self.history += records
        return records

    def as_begun(self) -> Turn:
        return Turn(self.id, "running", (), self.history[self._first].at_ms)

    def _announce_whole(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record.body, ItemDone) and record.body.item.id not in self.open_items:
                self.emit(ItemStarted(record.body.item, record.body.started_at_ms))
            self._announce(record)

    def _announce(self, record: Record) -> None:
        if isinstance(body := record.body, ItemDone):
            if not keep_open(self._services, self._live, self.id, body):
                self.emit(ItemCompleted(TimedItem(body.item, body.started_at_ms, record.at_ms)))
        elif isinstance(body, TokensUsed):
            update = TokensUpdated(body, self.window, self._live.used_by_agents)
            self._live.last_tokens = self.id, update
            self._tell(update)
        if self._live.raw_events and (entry := entry_of(record)):
            self._tell(ContextGrew(entry))

    def _tell(self, event: Event) -> None:
        self._write_feed(event)
        self._subscriptions.tell_subscribers(self._live.id, self.id, event)
