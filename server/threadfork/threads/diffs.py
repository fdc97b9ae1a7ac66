"""What a turn or a whole thread changed in the files, and how two threads' differ. Blocking."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from threadfork.history.operations import undone
from threadfork.history.records import FilesSeen
from threadfork.refusal import Refusal
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.reversal import start_of
from threadfork.snapshots.service import WHEN_TAKEN, Snapshot
from threadfork.snapshots.store import SnapshotStore, open_store
from threadfork.store.fork_points import AtTurn
from threadfork.store.queries import no_rollout
from threadfork.threads.services import Services
from threadfork.threads.turn_actions import TurnActions
from threadfork.threads.turn_changes import TurnChanges, Turns
from threadfork.threads.workspace_paths import chain_of, source_folder
from threadfork.workspaces.diffs import Diff, DiffOptions, diff_of
from threadfork.workspaces.workspace import naming

_MIXED = "these were also edited between the turns, and the diff holds those edits too"


@dataclass(frozen=True, slots=True)
class ThreadFolder:
    """Where a thread's files are, or else the project that its removed workspace came from."""

    folder: Folder
    is_its_own: bool
    cwd: str
    roots: list[str]  # where its turns may have run: here, or in what its workspace came from


def folder_of(services: Services, thread_id: str) -> ThreadFolder:
    if (info := services.store.info(thread_id)) is None:
        raise no_rollout(thread_id)
    settings, workspaces = info.brief_settings, services.workspaces
    cwd, chain = settings.cwd, chain_of(settings, workspaces)
    roots = [path for workspace in chain for path in (workspace.path, workspace.source_path)]
    while chain and chain[-1].status != "active":
        cwd = source_folder(cwd, [chain.pop()])
    is_its_own = cwd == settings.cwd
    if not os.path.isdir(cwd):  # a turn may have moved the subfolder that it ran in
        cwd = chain[-1].path if chain else _project_of(services, thread_id, cwd)
    root = services.configurer.config(services.threads.config_of(thread_id), None).workspaces.root
    folder = workspaces.folder_around(cwd, root, chain[-1].id if chain else None)
    workspaces.migration.attempt(folder.identity)
    return ThreadFolder(folder, is_its_own, cwd, [str(folder.root), *roots])


def _project_of(services: Services, thread_id: str, cwd: str) -> str:
    seen, _ = services.store.files(thread_id, None)
    if seen and Path(cwd).is_relative_to(root := _root_of(seen)) and os.path.isdir(root):
        return root
    advice = "If it has moved, name its new place: `cwd` in `thread/resume`, or `-C DIR`"
    raise Refusal("cwd-missing", f"the thread's folder {cwd} does not exist. {advice}")


def _root_of(seen: FilesSeen) -> str:
    return seen.repository.removesuffix("/.git")


def read_turns(
    services: Services,
    thread_id: str,
    place: ThreadFolder,
    turn_ids: Sequence[str],
    *,
    holding: bool,
) -> Turns:
    """Read what turns did. With `holding`, those whose files are rewound already are left out."""
    log = services.store.operations.of(thread_id)
    gone = undone(log)
    rewound = {
        each for past in log if holding and past.id not in gone for each in past.rewound_turn_ids
    }
    found = services.store.turn_records(
        thread_id, [each for each in turn_ids if each not in rewound]
    )
    bodies = (record.body for records in found.values() for record in records)
    roots = [*place.roots, *{_root_of(body) for body in bodies if isinstance(body, FilesSeen)}]
    return Turns({turn_id: TurnActions(records, roots) for turn_id, records in found.items()}, log)


def no_snapshot(thread_id: str, advice: str = "") -> Refusal:
    return Refusal(
        "no-snapshot", f"thread {thread_id} has no snapshot of those files ({WHEN_TAKEN}){advice}"
    )


def of_turns(services: Services, thread_id: str, turn_id: str | None, options: DiffOptions) -> Diff:
    """Return what one turn changed, or all of the thread's own, without the edits between them."""
    if turn_id is None:
        turn_ids = [each for each, seq in services.store.turn_places(thread_id).items() if seq]
    else:
        services.store.check_fork_point(thread_id, AtTurn("before", turn_id))
        turn_ids = [turn_id]
    if not turn_ids:
        return Diff([], "", [], b"" if options.with_patch else None)
    place = folder_of(services, thread_id)
    turns, folder = (
        read_turns(services, thread_id, place, turn_ids, holding=not turn_id),
        place.folder,
    )
    with open_store(services.workspaces.home, folder.store, is_read_only=True) as store:
        changes = TurnChanges(services.workspaces.snapshots, store, folder, turns, is_rewind=False)
        if turns.actions and not changes.has_snapshot:
            raise no_snapshot(thread_id)
        last = changes.steps[0].after if changes.steps else store.git.empty_tree()
        first, conflicts = start_of(store, folder, last, changes.steps)
        warnings = changes.warnings + naming(_MIXED, conflicts)
        return diff_of(store.at(folder.root), first, last, options, warnings)


def between(
    services: Services, thread_id: str, other_id: str, options: DiffOptions
) -> tuple[Diff, str | None]:
    """Return the diff from one thread's files to another's, and the last turn that they share.

    A thread's files are those in its folder. If it shares that with the other thread, or has lost
    it, they are those that its last turn left.
    """
    places = {each: folder_of(services, each) for each in (thread_id, other_id)}
    theirs = services.store.turn_places(other_id)
    common = next((each for each in services.store.turn_places(thread_id) if each in theirs), None)
    roots = [place.folder.root for place in places.values() if place.is_its_own]
    folder, sides = places[thread_id].folder, {}
    with open_store(services.workspaces.home, folder.store, is_read_only=True) as store:
        for each, place in places.items():
            if not place.is_its_own or roots.count(place.folder.root) > 1:
                sides[each] = _last_snapshot(services, each, store, folder)
            elif not place.folder.is_project:
                raise no_snapshot(each)
            else:
                with services.workspaces.snapshots.journal.reading(place.folder.root):
                    sides[each] = capture(store, place.folder).tree
        return diff_of(
            store.at(folder.root), sides[thread_id], sides[other_id], options, []
        ), common


def _last_snapshot(services: Services, thread_id: str, store: SnapshotStore, folder: Folder) -> str:
    seen, _ = services.store.files(thread_id, None)
    with suppress(Refusal):
        if seen:
            snapshot = Snapshot.of(seen)
            return services.workspaces.snapshots.load(snapshot, store, folder)
    raise no_snapshot(thread_id)
