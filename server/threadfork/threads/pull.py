"""Pulls a thread from a git remote. Nothing in it is trusted, and none of it runs."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Literal

from threadfork import __version__, limits
from threadfork.history.names import fork_name
from threadfork.history.records import FilesSeen, Header, NewRecord, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.refusal import Refusal
from threadfork.snapshots import trees, writing
from threadfork.snapshots.blame import trees_of
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.listing import GITLINK
from threadfork.snapshots.reversal import Step, plan_reversal
from threadfork.snapshots.service import Snapshot
from threadfork.snapshots.store import SnapshotStore
from threadfork.store.fork_points import ForkPoint
from threadfork.system.git import Git
from threadfork.threads import events, forking, state
from threadfork.threads.blocking import blocking, within_blocking
from threadfork.threads.diffs import folder_of
from threadfork.threads.events import ThreadView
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
from threadfork.transfer.remotes.layout import Head, Shot
from threadfork.workspaces.bases import Base
from threadfork.workspaces.workspace import naming

Status = Literal["pulled", "updated", "unchanged", "diverged"]

_UNSAFE = "these links lead out of the project, or are nested repositories, and are left out"
_LINK_BYTES = 4096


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
        settings = await blocking(incoming.extend, copy)
        if settings and (live := services.threads.get(thread_id)):
            live.settings = settings
        return settings is not None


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
        self._services, self._remote, self._store, self._clone = services, remote, store, clone
        self._git, self._id = remote.git, thread_id
        taken = list(takewhile(services.store.has_file, ids_for(thread_id, "pulled")))
        self._free_id = next(islice(ids_for(thread_id, "pulled"), len(taken), None))
        self.copies = self._read(taken)[::-1]
        for copy in self.copies:  # so that the fetch leaves out what we have
            layout.commit_files(self._git, copy.shots)
        self._head: Head = layout.read_head(self._git, remote.fetch([thread_id])[thread_id])
        self._commits = layout.turn_commits(self._git, self._head)
        self._shots = self._safe_shots()

    def copy_with_all(self) -> Local | None:
        return next((each for each in self.copies if begins(self._commits, each.commits)), None)

    def copy_behind(self) -> Local | None:
        behind = (each for each in self.copies if begins(each.commits, self._commits))
        return max(behind, key=lambda each: len(each.commits), default=None)

    def extend(self, copy: Local) -> Settings | None:
        """Add the new turns to our copy, and return its settings. None if the files cannot."""
        store, thread_id = self._services.store, copy.info.id
        rollout, last = store.find(thread_id), copy.info.summary.last_span
        if rollout is None or store.has_grown(rollout, last.last if last else 0):
            raise Refusal("turn-active", f"thread {thread_id} changed during the pull; pull again")
        before = settings = store.blobs.settings(thread_id, rollout.summary.settings)
        turns, base, tree = self._new_part(copy, len(copy.commits))
        with ExitStack() as made:
            if base and tree:
                chain = chain_of(settings, self._services.workspaces)
                if chain and chain[-1].status == "active":
                    if not self._bring_into(thread_id, chain[-1].id, base, tree):
                        return None
                elif self._clone_lacks(base, tree):
                    if chain or self._services.workspaces.get(thread_id):
                        self.warnings.append(
                            "The thread's workspace is gone, so the turns are in a fork."
                        )
                        return None
                    settings = self._make_workspace(
                        made, rollout.summary.header, settings, base, tree
                    )
            change = [NewRecord(SettingsChanged(settings_to_json(settings)))] * (settings != before)
            self._hold(thread_id, turns)
            with store.no_deletes():
                staging = store.staging(rollout)
                staging.extend(rollout, map(staging.lines, [change, *turns]), reverts=True)
        return settings

    def create(self) -> str:
        """Store a new thread, which refers to the most that this home has of its history."""
        services, store, head = self._services, self._services.store, self._head
        relative, shared, cut = self._longest_shared()
        turns, base, tree = self._new_part(relative, shared)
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
            if not relative or relative.info.brief_settings.workspaces:  # or the clone has its work
                base, tree = self._whole_change()
            if base and tree and self._clone_lacks(base, tree):
                settings = self._make_workspace(made, header, settings, base, tree)
            self._hold(header.id, turns)
            with store.no_deletes():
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

    # The history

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
            ends = [
                (n, link.place)
                for n, (link, a, b) in enumerate(triples, 1)
                if a == b and link.place
            ]
            if ends and ends[-1][0] > best[1]:
                shared, (holder_id, seq) = ends[-1]
                best = (
                    (local, shared, ForkPoint(found, seq))
                    if (found := store.find(holder_id))
                    else best
                )
        return best

    def _new_part(
        self, local: Local | None, shared: int
    ) -> tuple[list[list[NewRecord]], str | None, str | None]:
        """Read the turns after the shared ones, and give the trees before and after them."""
        old_ids = {link.turn_id for link in local.links[:shared]} if local else set()
        snapshots = {
            (shot.turn, str(shot.moment)): (shot, tree) for shot, tree in self._shots.items()
        }
        turns, seen = [], set(old_ids)
        for records in layout.read_turns(self._git, self._commits[shared:], str(self._clone.root)):
            turn_id = records[0].turn_id if records else None
            if turn_id and turn_id in seen:
                raise layout.damaged(f"it has turn {turn_id} twice")
            seen.add(turn_id)
            for moment, at, beside in (("start", 1, 0), ("end", -1, -1)):
                if turn_id and (found := snapshots.get((turn_id, moment))):
                    records.insert(at, replace(records[beside], body=self._seen(*found)))
            turns.append(records)
        old = [tree for shot, tree in self._shots.items() if shot.turn in old_ids]
        new = [tree for shot, tree in self._shots.items() if shot.turn in seen - old_ids]
        return turns, [*old[-1:], *new, None][0], [None, *new][-1]

    def _seen(self, shot: Shot, tree: str) -> FilesSeen:
        clone = self._clone
        return FilesSeen(shot.moment, str(clone.identity), tree, (), clone.store, pulled=shot.model)

    def _cwd(self) -> str:
        place = Path(os.path.realpath(self._clone.root / self._head.cwd.replace("\0", "")))
        is_there = (
            place.is_relative_to(self._clone.root) and place.is_dir() and ".git" not in place.parts
        )
        return str(place if is_there else self._clone.root)

    # The files

    def _safe_shots(self) -> dict[Shot, str]:
        """Copy the snapshots into the project's store, without what could lead out of a folder."""
        git, shots = self._git, layout.read_shots(self._git, self._head.files)
        if not shots or not self._clone.is_project:
            self.warnings += ["That folder is no project, so the files stay behind."] * bool(shots)
            return {}
        changes = layout.changes_in(git, shots.values())
        if sum(layout.sizes_of(git, [each.blob.id for each in changes])) > limits.REMOTE_FILE_BYTES:
            raise layout.damaged(f"its files are over {limits.REMOTE_FILE_BYTES // 10**9} GB")
        if unsafe := set(_unsafe(git, changes)):
            self.warnings += naming(_UNSAFE, unsafe)
            shots = layout.read_shots(git, layout.commit_files(git, shots, unsafe))
        return shots

    def _whole_change(self) -> tuple[str | None, str | None]:
        """The trees before and after all the turns. What the clone lacks counts as their work."""
        if not (found := list(self._shots.values())):
            return None, None
        self._copy_in([found[0], found[-1]])
        lacking = trees.edits(self._store.git, found[0], self._present())
        gone = dict.fromkeys(edit.path for edit in lacking if not edit.after)
        return trees.edited(self._store, found[0], gone), found[-1]

    def _present(self) -> str:
        with self._services.workspaces.snapshots.journal.reading(self._clone.root):
            return capture(self._store, self._clone).tree

    def _clone_lacks(self, base: str, tree: str) -> bool:
        self._copy_in([base, tree])
        present = self._present()
        merged = trees.three_way(self._store, None, base, present, tree)
        return bool(merged.conflicts) or merged.tree != present

    def _make_workspace(
        self, made: ExitStack, header: Header, settings: Settings, base: str, tree: str
    ) -> Settings:
        """Give the thread these files, and a base from which a merge brings what is new in them."""
        services, clone = self._services, self._clone
        files = Snapshot(str(clone.identity), tree, (), clone.store)
        asked = forking.WorkspaceOptions(None, "turn", {})
        header = replace(header, forked_from_id=header.id)  # no other thread works in the source
        request, _ = forking.workspace_request(
            services, {}, header, settings, header.name, asked, files
        )
        moved = made.enter_context(
            forking.in_new_workspace(services.workspaces, request, settings, self.warnings)
        )
        commit = clone.repository.git.resolve("HEAD^{commit}") if clone.repository else None
        Base(base, commit).store_as(self._store, header.id, "origin")
        return moved

    def _bring_into(self, thread_id: str, workspace_id: str, base: str, tree: str) -> bool:
        """Merge the new turns' changes into the thread's workspace, unless they conflict."""
        self._copy_in([base, tree])
        store, workspaces = self._store, self._services.workspaces
        folder, journal = folder_of(self._services, thread_id).folder, workspaces.snapshots.journal
        if folder.store != self._clone.store:
            self.warnings.append("The thread works in another project, so the turns are in a fork.")
            return False
        with closing(workspaces.using(workspace_id)), journal.writing(folder.root):
            plan = plan_reversal(
                store, folder, [Step(tree, base, trees.edits(store.git, tree, base))]
            )
            self.warnings += naming(
                "the turns are in a fork, since you too have changed", plan.conflicts
            )
            if not plan.conflicts:
                writing.write(journal, store, plan, None)
        return not plan.conflicts

    def _hold(self, thread_id: str, turns: Sequence[Sequence[NewRecord]]) -> None:
        named = {r.body.tree for records in turns for r in records if isinstance(r.body, FilesSeen)}
        self._copy_in(list(named))
        for tree in named:
            self._store.set_ref(f"snapshots/{thread_id}/{tree}", tree)

    def _copy_in(self, wanted: Sequence[str]) -> None:
        """Copy trees into the project's store, but for the objects that its present files have."""
        known = trees_of(self._store.git, wanted)
        if missing := [tree for tree in wanted if tree not in known]:
            self._store.fetch(self._git, [*missing, f"^{self._present()}"])


def _unsafe(git: Git, changes: Sequence[layout.Change]) -> Iterator[str]:
    """Yield nested repositories, and any link but one that goes up in the project, then down."""
    yield from (each.path for each in changes if each.blob.mode == GITLINK)
    links = [each for each in changes if each.blob.mode == trees.LINK]
    sizes = layout.sizes_of(git, [each.blob.id for each in links])
    with trees.blob_reader(git) as reader:
        for link, size in zip(links, sizes, strict=True):
            target = b"".join(reader.read(link.blob)) if size < _LINK_BYTES else b"/"
            rest = re.sub(rb"^(\.\./)+", b"", target + b"/")
            ups, parts = (len(target) + 1 - len(rest)) // 3, rest.lower().split(b"/")
            if rest.startswith(b"/") or ups > link.path.count("/") or {b"..", b".git"} & set(parts):
                yield link.path
