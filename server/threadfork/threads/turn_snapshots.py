"""Records the state of the files at the start and at the end of one turn."""

from collections.abc import Awaitable, Callable
from typing import Literal

import anyio

from threadfork.history.records import FilesSeen
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking
from threadfork.workspaces import snapshots


class TurnSnapshots:
    def __init__(
        self,
        thread_id: str,
        cwd: str,
        record: Callable[[FilesSeen], Awaitable[None]],
        warn: Callable[[str], None],
    ) -> None:
        self.has_begun = anyio.Event()
        self._thread_id = thread_id
        self._cwd = cwd
        self._record = record
        self._warn = warn

    async def begin(self) -> None:
        """Runs beside the model's first response."""
        try:
            await self._see("start")
        finally:
            self.has_begun.set()

    async def end(self) -> None:
        await self._see("end")

    async def _see(self, moment: Literal["start", "end"]) -> None:
        try:
            taken = await blocking(snapshots.take, self._cwd, self._thread_id)
            with anyio.CancelScope(shield=True):
                await self._record(FilesSeen(moment, taken.repository, taken.tree, taken.left_out))
        except Refusal as refusal:
            self._warn(f"This turn's files are not recorded, so no fork can get them: {refusal}")
            return
        if taken.left_out:
            what = "untracked files over 10 MB, unreadable files and nested repositories"
            self._warn(f"Snapshots leave out {what}: {', '.join(taken.left_out)}")
