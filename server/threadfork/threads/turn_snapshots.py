"""Takes a turn's two snapshots: one beside the model's first response, and one at its end."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

import anyio

from threadfork import limits
from threadfork.history.records import FilesSeen
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.service import Snapshot
from threadfork.system import git
from threadfork.threads.blocking import blocking
from threadfork.workspaces.service import Workspaces


class TurnSnapshots:
    """Records the state of the files at the start and at the end of one turn."""

    def __init__(
        self,
        workspaces: Workspaces,
        thread_id: str,
        settings: Settings,
        workspaces_root: str | None,
        record: Callable[[FilesSeen], Awaitable[None]],
        warn: Callable[[str], None],
    ) -> None:
        self.has_begun = anyio.Event()
        self._workspaces = workspaces
        self._thread_id = thread_id
        self._settings = settings
        self._workspaces_root = workspaces_root
        self._record = record
        self._warn = warn
        self._folder: Folder | None = None
        self._is_hurried = False

    async def begin(self) -> None:
        try:
            await self._see("start", self._take_first)
        finally:
            self.has_begun.set()
        if self._folder:
            with suppress(Refusal):  # it is tried again after the next change
                await blocking(self._workspaces.snapshots.pack, self._folder.store)

    async def end(self) -> None:
        await self._see("end", self._take)

    def hurry(self) -> None:
        """Give up any snapshot that has much to copy. The next one goes on from there."""
        self._is_hurried = True

    async def _see(
        self, moment: Literal["start", "end"], take: Callable[[], Snapshot | None]
    ) -> None:
        try:
            if (taken := await blocking(take)) is None:
                return
            seen = FilesSeen(moment, taken.repository, taken.tree, taken.left_out, taken.store)
            with anyio.CancelScope(shield=True):
                await self._record(seen)
        except Refusal as refusal:
            self._warn(f"This turn's files are not recorded, so no fork can get them: {refusal}")
            return
        if taken.left_out:
            what = "untracked files over 10 MB and unreadable files"
            self._warn(f"Snapshots leave out {what}: {', '.join(taken.left_out)}")

    def _take_first(self) -> Snapshot | None:
        cwd, chain = self._settings.cwd, self._settings.workspaces
        if not os.path.isdir(cwd):
            return None
        folder = self._workspaces.folder_around(
            cwd, self._workspaces_root, chain[-1] if chain else None
        )
        if folder.is_project and (git.is_installed() or (folder.root / ".git").exists()):
            self._folder = folder
            self._workspaces.migration.attempt(folder.identity)
        return self._take()

    def _take(self) -> Snapshot | None:
        if self._folder is None:
            return None
        return self._workspaces.snapshots.take(self._folder, self._thread_id, self._copying)

    def _copying(self, size: int) -> None:
        if size > limits.SNAPSHOT_NOTICE_BYTES:
            if self._is_hurried:
                raise Refusal("interrupted", "the turn was stopped while they were being copied")
            notice = (
                f"This project's snapshot has over {limits.SNAPSHOT_NOTICE_BYTES // 10**6} MB to "
                "copy, and tools wait for it. Later snapshots copy only what has changed."
            )
            anyio.from_thread.run_sync(self._warn, notice)
