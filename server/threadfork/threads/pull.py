"""Pulls a thread from a git remote. Nothing in it is trusted, and none of it runs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Literal

from threadfork import __version__, limits
from threadfork.history.names import fork_name
from threadfork.history.records import Header, NewRecord, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.store import SnapshotStore
from threadfork.store.fork_points import ForkPoint
from threadfork.threads import events, state, workspace_removal
from threadfork.threads.blocking import blocking, within_blocking
from threadfork.threads.events import ThreadView
from threadfork.threads.pulled_files import PulledFiles
from threadfork.threads.remotes import (
    Local,
    begins,
    connected,
    ids_for,
    not_on,
    project_at,
    read_local,
)
from threadfork.threads.services import Services
from threadfork.threads.settings import settings_for_import
from threadfork.threads.subscriptions import Caller
from threadfork.threads.workspace_paths import chain_of
from threadfork.transfer.remotes import layout
from threadfork.transfer.remotes.connection import Remote

Status = Literal["pulled", "updated", "unchanged", "diverged"]


@dataclass(frozen=True, slots=True)
class Pulled:
    status: Status
    view: ThreadView
    warnings: list[str]


async def pull(
    services: Services, caller: Caller, given: str | None, thread_id: str, cwd: str
) -> Pulled:
    """Fetch with no lock held, and then add the new turns to our copy, or make a thread."""
    async with within_blocking(_fetched(services, given, thread_id, cwd)) as incoming:
        status: Status = "unchanged"
        if same := incoming.copy_with_all():
            local_id = same.info.id
        elif (behind := incoming.copy_behind()) and await _extend(services, incoming, behind):
            status, local_id = "updated", behind.info.id
        else:
            status = "pulled" if not incoming.copies else "updated" if behind else "diverged"
            local_id = await blocking(incoming.create)
    view = services.threads.view(await services.threads.info(local_id))
    caller.hold(local_id)
    if status != "unchanged":
        is_new = all(local_id != copy.info.id for copy in incoming.copies)
        event = events.Started(view) if is_new else events.Changed("reverted")
        services.subscriptions.broadcast(local_id, event)
    return Pulled(status, view, incoming.warnings)


async def _extend(services: Services, incoming: "_Incoming", copy: Local) -> bool:
    thread_id = copy.info.id
    async with AsyncExitStack() as held:
        await held.enter_async_context(services.locks.holding(thread_id))
        if (live := services.threads.get(thread_id)) and live.turn:
            state.check("run_alone", "running", thread_id)
        await held.enter_async_context(services.threads.writing(thread_id))
        await blocking(_require_unchanged, services, copy)
        chain = chain_of(copy.info.brief_settings, services.workspaces)
        if chain and chain[-1].status == "removed":
            await workspace_removal.move_out(services, thread_id)
        settings = await blocking(incoming.extend, copy)
        if settings and (live := services.threads.get(thread_id)) and live.settings != settings:
            live.settings = settings
            services.subscriptions.tell_subscribers(thread_id, None, events.Reconfigured(settings))
        return settings is not None


def _require_unchanged(services: Services, copy: Local) -> None:
    rollout, last = services.store.find(copy.info.id), copy.info.summary.last_span
    if rollout is None or services.store.has_grown(rollout, last.last if last else 0):
        raise Refusal("turn-active", f"thread {copy.info.id} changed during the pull; pull again")


@contextmanager
def _fetched(
    services: Services, given: str | None, thread_id: str, cwd: str
) -> Iterator["_Incoming"]:
    folder = project_at(services, cwd)
    with connected(services, given, folder, with_files=True) as (remote, store):
        if thread_id not in remote.threads:
            raise not_on(remote, thread_id)
        yield _Incoming(services, remote, store, folder, thread_id)


class _Incoming:
    """A remote thread that has been fetched and checked, beside this home's copies of it."""

    def __init__(
        self,
        services: Services,
        remote: Remote,
        store: SnapshotStore,
        clone: Folder,
        thread_id: str,
    ) -> None:
        self.warnings: list[str] = []
        self._services, self._remote, self._clone = services, remote, clone
        taken = list(takewhile(self._is_taken, ids_for(thread_id, "pulled")))
        self._free_id = next(islice(ids_for(thread_id, "pulled"), len(taken), None))
        self.copies = self._read(taken)[::-1]
        for copy in self.copies:  # so that the fetch leaves out what we have
            layout.commit_files(remote.git, copy.shots)
        self._head = head = layout.read_head(remote.git, remote.fetch([thread_id])[thread_id])
        self._commits = layout.turn_commits(remote.git, head)
        self._files = PulledFiles(services, remote.git, store, clone, head.files, self.warnings)
        if taken and not self.copies:
            what = "a deleted thread has left forks or a workspace under that id"
            self.warnings.append(f"The thread has a new id here, since {what}.")

    def copy_with_all(self) -> Local | None:
        return next((each for each in self.copies if begins(self._commits, each.commits)), None)

    def copy_behind(self) -> Local | None:
        behind = (each for each in self.copies if begins(each.commits, self._commits))
        return max(behind, key=lambda each: len(each.commits), default=None)

    def extend(self, copy: Local) -> Settings | None:
        """Add the new turns to our copy, and return its settings. None if the files cannot."""
        store, thread_id = self._services.store, copy.info.id
        rollout = store.find(thread_id)
        assert rollout  # the caller is its writer
        before = settings = store.blobs.settings(thread_id, rollout.summary.settings)
        turns, work = self._new_part(copy, len(copy.commits))
        with ExitStack() as made:
            if work:
                moved = self._files.for_update(made, rollout.summary.header, settings, *work)
                if moved is None:
                    return None
                settings = moved
            change = [NewRecord(SettingsChanged(settings_to_json(settings)))] * (settings != before)
            self._files.hold(thread_id, turns)
            with store.no_deletes():
                staging = store.staging(rollout)
                staging.extend(rollout, map(staging.lines, [change, *turns]), reverts=True)
        return settings

    def create(self) -> str:
        """Store a new thread, which refers to the most that this home has of its history."""
        services, store, head = self._services, self._services.store, self._head
        relative, shared, cut = self._longest_shared()
        turns, work = self._new_part(relative, shared)
        config = services.configurer.config({}, None, str(self._clone.root))
        settings = replace(settings_for_import(config), cwd=self._cwd(), cwd_from_file=None)
        is_fork = bool(self.copies)
        header = Header(
            id=self._free_id,
            family_id=cut.rollout.summary.header.family_id if cut else head.family_id,
            created_at_ms=head.created_at_ms,
            settings={},
            server_version=__version__,
            forked_from_id=self.copies[-1].info.id if is_fork else head.forked_from_id,
            name=fork_name(head.name, "pulled") if is_fork else head.name,
        )
        if header.forked_from_id == header.id:
            raise layout.damaged("it is its own parent")
        with store.importing() as hold, ExitStack() as made:
            hold(header.id)
            if store.has_file(header.id):
                raise Refusal(
                    "turn-active", "another pull of this thread has just ended; pull again"
                )
            # The clone has seen the shared turns' work only if they ran in it.
            if not relative or relative.info.brief_settings.workspaces or not work:
                work = self._files.whole_work()
            if work:
                settings = self._files.for_new_thread(made, header, settings, *work)
            with store.no_deletes(), services.workspaces.snapshots.until_stored(header.id):
                self._files.hold(header.id, turns)
                self._write(replace(header, settings=settings_to_json(settings)), cut, turns)
        return header.id

    def _write(self, header: Header, cut: ForkPoint | None, turns: list[list[NewRecord]]) -> None:
        store, opening = self._services.store, []
        staging = store.staging()
        if cut:
            if (
                not (now := store.find(cut.rollout.id))
                or now.indexed.scan != cut.rollout.indexed.scan
            ):
                raise Refusal("turn-active", "a relative was deleted during the pull; pull again")
            reference = staging.reference_to(cut, "fork_reference")
            opening = [NewRecord(reference, None, header.created_at_ms)]
            last_turn_id = reference.tally.last_turn_id
            header = replace(header, inherits=reference.target, forked_at_turn_id=last_turn_id)
        staging.create(header, [], map(staging.lines, [opening, *turns]), archived=False)

    def _is_taken(self, thread_id: str) -> bool:
        workspace = self._services.workspaces.get(thread_id)  # which may outlive its thread
        has_files = workspace is not None and workspace.status != "removed"
        return has_files or self._services.store.has_file(thread_id)

    def _read(self, thread_ids: Sequence[str]) -> list[Local]:
        infos, root = self._services.store.infos(thread_ids), self._clone.root
        return [read_local(self._services, self._remote, info, root) for info in infos]

    def _longest_shared(self) -> tuple[Local | None, int, ForkPoint | None]:
        """Find the relative that has most of the history, how many links, and where they end."""
        store, head = self._services.store, self._head
        family = store.family_ids(head.family_id)
        others = list(dict.fromkeys(filter(None, (head.forked_from_id, *family))))
        best: tuple[Local | None, int, ForkPoint | None] = None, 0, None
        for local in [*self.copies, *self._read(others[: limits.REMOTE_RELATIVES])]:
            triples = zip(local.links, local.commits, self._commits, strict=False)
            ends = [(n, x.place) for n, (x, a, b) in enumerate(triples, 1) if a == b and x.place]
            if ends and ends[-1][0] > best[1]:
                shared, (holder_id, seq) = ends[-1]
                if holder := store.find(holder_id):
                    best = local, shared, ForkPoint(holder, seq)
        return best

    def _new_part(
        self, local: Local | None, shared: int
    ) -> tuple[list[list[NewRecord]], tuple[str, str] | None]:
        """Read the turns after the shared ones, and give the trees before and after them."""
        old_ids = {link.turn_id for link in local.links[:shared]} if local else set()
        shots, root = self._files.shots, str(self._clone.root)
        by_place = {(shot.turn, str(shot.moment)): shot for shot in shots}
        turns, seen = [], set(old_ids)
        for records in layout.read_turns(self._remote.git, self._commits[shared:], root):
            turn_id = records[0].turn_id if records else None
            if turn_id and turn_id in seen:
                raise layout.damaged(f"it has turn {turn_id} twice")
            seen.add(turn_id)
            for moment, at, beside in (("start", 1, 0), ("end", -1, -1)):
                if turn_id and (shot := by_place.get((turn_id, moment))):
                    records.insert(at, replace(records[beside], body=self._files.record_of(shot)))
            turns.append(records)
        new_ids = seen - old_ids
        old = [tree for shot, tree in shots.items() if shot.turn in old_ids]
        new = [tree for shot, tree in shots.items() if shot.turn in new_ids]
        return turns, ((old[-1] if old else new[0], new[-1]) if new else None)

    def _cwd(self) -> str:
        place = Path(os.path.realpath(self._clone.root / self._head.cwd.replace("\0", "")))
        is_there = (
            place.is_relative_to(self._clone.root) and place.is_dir() and ".git" not in place.parts
        )
        return str(place if is_there else self._clone.root)
