"""Writes the difference between two trees into a folder, as one operation of the log."""

import hashlib
import os
import stat
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from threadfork import limits
from threadfork.history.operations import FilesMove, Operation
from threadfork.refusal import Refusal
from threadfork.snapshots import nofollow, trees
from threadfork.snapshots.capture import Capture
from threadfork.snapshots.journal import FileChanged, Journal, NewFile, Replacement, version_of
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import EXECUTABLE, LINK, Blob, BlobReader, Edit, ThreeWay
from threadfork.store.operations import OperationLog
from threadfork.system import copying


@dataclass(frozen=True, slots=True)
class Plan:
    """What would change in a folder."""

    root: Path
    before: str  # its tree now
    after: str
    edits: list[Edit]  # from the one to the other
    conflicts: Mapping[str, ThreeWay | None]  # None: no merge conflicts, but it cannot be written
    absent: Collection[str] = ()  # in `before`, but outside the folder's sparse checkout

    @property
    def token(self) -> str:
        """A name that is the same for any plan that changes the same files in the same way."""
        described = ascii((self.edits, sorted(self.conflicts)))
        return hashlib.sha256(described.encode()).hexdigest()[:32]


def blocked(root: Path, now: Capture, edits: Sequence[Edit]) -> set[str]:
    """Choose the edits that cannot be made in a folder, whose files are `now`."""
    deleted, closed = {edit.path for edit in edits if not edit.after}, tuple(now.listing.closed)
    return {
        edit.path
        for edit in edits
        if edit.path in now.unread
        or edit.path.startswith(closed)
        or _is_blocked(root, edit, deleted)
    }


def _is_blocked(root: Path, edit: Edit, deleted: set[str]) -> bool:
    """Whether something that no tree holds, such as an ignored link, is in a new file's way."""
    if edit.before:
        return False
    for parent in copying.parents(edit.path):
        if parent in deleted or not os.path.lexists(root / parent):
            return False
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            return True
    place = root / edit.path
    if not os.path.lexists(place):
        return False
    if place.is_symlink() or not place.is_dir():
        # Where case is ignored, the file that is found may be one that goes.
        twins = (path for path in deleted if path.casefold() == edit.path.casefold())
        return not any(os.path.samestat(place.lstat(), (root / twin).lstat()) for twin in twins)
    inner = (
        Path(parent, name)
        for parent, folders, files in os.walk(place)
        for name in (*files, *(f for f in folders if os.path.islink(os.path.join(parent, f))))
    )
    return any(str(path.relative_to(root)) not in deleted for path in inner)


def write(
    journal: Journal,
    store: SnapshotStore,
    plan: Plan,
    operation: Operation | None,
    *,
    renames: Sequence[tuple[Path, Path]] = (),
    like: Path | None = None,
    modes: Mapping[str, int] | None = None,
    staying: Path = Path("/"),
) -> None:
    """Carry out a plan and log its operation, all or nothing. The caller holds `journal.writing`.

    A new file has the permissions in `modes`, or else those of its twin in the folder `like`.
    Folders that it empties go, but for `staying`.
    """
    root = plan.root
    written = (edit.path for edit in plan.edits if edit.after)
    folders = {parent for path in written for parent in copying.parents(path)}
    made = [folder for folder in folders if not (root / folder).is_dir()]
    deleted = [edit.path for edit in plan.edits if not edit.after]
    emptied = {root / parent for path in deleted for parent in copying.parents(path)}
    modes = dict.fromkeys(store.private_files(root), 0o600) | dict(modes or {})
    if operation:
        renames = [*renames, *_stage(journal.home, store, plan, operation, deleted)]
    with trees.blob_reader(store.git) as reader:
        replacements = [_replacement(reader, plan, edit, like, modes) for edit in plan.edits]
        try:
            journal.apply(root, replacements, prune=emptied - {staying.resolve()}, renames=renames)
        except FileChanged as changed:
            path = os.path.relpath(str(changed), root)
            what = (
                "nothing was changed; try again. This was saved meanwhile, or is open for writing"
            )
            raise Refusal("source-changed", f"{what}: {path}") from None
    for folder in made:
        with suppress(OSError):
            if like:
                nofollow.limit_permissions(root / folder, (like / folder).stat().st_mode)


def _stage(
    home: Path, store: SnapshotStore, plan: Plan, operation: Operation, deleted: list[str]
) -> list[tuple[Path, Path]]:
    """Keep all that an undo will need, and return the renames that put the operation in the log."""
    bases = (commit for move in operation.bases for commit in (move.before, move.after))
    for name in (plan.before, plan.after, *bases):
        for thread_id in operation.thread_ids:
            store.set_ref(f"operations/{thread_id}/{name}", name)
    found = ((path, nofollow.status(plan.root / path)) for path in deleted)
    modes = {path: status.st_mode & 0o777 for path, status in found if status}
    files = FilesMove(str(plan.root), store.path.name, plan.before, plan.after, modes)
    changes = operation.changes[: limits.WORKSPACE_CHANGES]
    return OperationLog(home).stage(replace(operation, files=files, changes=changes))


def _replacement(
    reader: BlobReader, plan: Plan, edit: Edit, like: Path | None, modes: Mapping[str, int]
) -> Replacement:
    """Describe one file's change. A file that stays keeps its permissions."""
    place, blob = plan.root / edit.path, edit.after
    before = None if edit.path in plan.absent or not edit.before else _version(edit.before)
    if blob is None:
        return Replacement(place, before, None)
    models = (place, (like or plan.root) / edit.path)
    model = next((path for path in models if path.is_file() and not path.is_symlink()), None)
    mode = model.stat().st_mode & 0o777 if model else modes.get(edit.path, 0o644)
    was_executable = (
        edit.before.mode == EXECUTABLE
        if edit.before and model == place
        else bool(mode & stat.S_IXUSR)
    )
    if was_executable != (blob.mode == EXECUTABLE):  # all that git records
        mode = mode & 0o666 if was_executable else mode | (mode & 0o444) >> 2
    return Replacement(
        place, before, NewFile(_version(blob), partial(reader.read, blob), mode, model)
    )


def _version(blob: Blob) -> str:
    return version_of(blob.id, is_link=blob.mode == LINK)
