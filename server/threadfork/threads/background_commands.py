"""Follows a command that outlives its call: streams its output, and completes its item at its end.

The item was stored in its turn, as the call left it. Its end is a later record, which may stand in
another turn or in none.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio

from threadfork.agent.channel import ItemCompleted, TurnEvent
from threadfork.history.items import CommandRun
from threadfork.history.records import CommandUpdated, ItemDone
from threadfork.history.turns import TimedItem, Turn
from threadfork.ids import now_ms
from threadfork.refusal import Refusal
from threadfork.store.pages import Page
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services
from threadfork.tools.shell.terminals import Terminal


def keep_open(services: Services, live: LiveThread, turn_id: str, done: ItemDone) -> bool:
    """Start to follow an item's process, if that still runs. Returns whether it does."""
    if not (isinstance(item := done.item, CommandRun) and item.is_left_running):
        return False
    if terminal := live.tool_session.terminals.find(item.process_id or ""):
        terminal.reported = anyio.Event()
        services.tasks.start_soon(_follow, services, live, turn_id, terminal, done.started_at_ms)
    return terminal is not None


def as_now(live: LiveThread | None, timed: TimedItem) -> TimedItem:
    """A stored item, or its command as that is now, if it still runs in this server."""
    if live and isinstance(item := timed.item, CommandRun) and item.is_left_running:
        terminal = live.tool_session.terminals.find(item.process_id or "")
        if terminal and terminal.info.item_id == item.id and not terminal.ended.is_set():
            now = replace(terminal.as_item(), status="running")
            return TimedItem(now, timed.started_at_ms, None)
    return timed


def with_running(live: LiveThread | None, page: Page[Turn]) -> Page[Turn]:
    if not (live and live.tool_session.terminals.list()):
        return page
    turns = [replace(t, items=[as_now(live, each) for each in t.items]) for t in page.entries]
    return replace(page, entries=turns)


async def _follow(
    services: Services, live: LiveThread, turn_id: str, terminal: Terminal, started_at_ms: int
) -> None:
    def tell(event: TurnEvent) -> None:
        if live.turn and live.turn.id == turn_id:
            live.turn.emit(event)
        else:
            services.subscriptions.tell_subscribers(live.id, turn_id, event)

    try:
        async with terminal.streaming(tell, partial(services.subscriptions.room, live.id)):
            await terminal.ended.wait()
        item = terminal.as_item()
        with suppress(Refusal):  # the next turn reports a disk that fails
            await _store(services, live, CommandUpdated(item))
        tell(ItemCompleted(TimedItem(item, started_at_ms, now_ms())))
    finally:
        if terminal.reported:
            terminal.reported.set()


async def _store(services: Services, live: LiveThread, update: CommandUpdated) -> None:
    # A turn may wait for this while the lock's holder waits for that turn, so it needs no lock.
    if not (live.turn and await live.turn.add([update])):
        async with services.locks.holding(live.id):
            if services.threads.get(live.id) is live:
                await services.threads.append(live.id, [update])
