"""A thread that nobody listens to is unloaded, which frees it for other servers."""

from typing import Literal

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.threads.audience import Audience, Client
from threadfork.threads.events import Changed
from threadfork.threads.lanes import Lanes
from threadfork.threads.live import LiveThread, LiveThreads


class Unloader:
    def __init__(
        self,
        config: ConfigSource,
        audience: Audience,
        threads: LiveThreads,
        lanes: Lanes,
        tasks: TaskGroup,
    ) -> None:
        self._config = config
        self._audience = audience
        self._threads = threads
        self._lanes = lanes
        self._tasks = tasks

    def unsubscribe(
        self, client: Client, thread_id: str
    ) -> Literal["unsubscribed", "notSubscribed", "notLoaded"]:
        if self._threads.get(thread_id) is None:
            return "notLoaded"
        if not self._audience.unsubscribe(client, thread_id):
            return "notSubscribed"
        self.review(thread_id)
        return "unsubscribed"

    def review(self, thread_id: str, *, by_choice: bool = True) -> None:
        """The thread has lost a subscriber, who may not have meant to go."""
        if (live := self._threads.get(thread_id)) and not self._audience.subscribers(thread_id):
            grace = limits.EPHEMERAL_GRACE_SECONDS if live.ephemeral and not by_choice else 0
            self._tasks.start_soon(self._unload_when_idle, live, grace)

    async def _unload_when_idle(self, live: LiveThread, grace: int) -> None:
        while True:
            if live.turn:
                await live.turn.finished()
            if delay := max(grace, self._delay(live)):
                await anyio.sleep(delay)
            async with self._lanes.enter(live.id):
                if self._threads.get(live.id) is not live or self._audience.subscribers(live.id):
                    return
                if live.turn is None:
                    await self._threads.unload(live)
                    self._audience.tell_all(live.id, Changed("closed"))
                    return

    def _delay(self, live: LiveThread) -> int:
        try:
            return self._config.load(live.config).thread_unload_delay_secs
        except ConfigError:
            return 0
