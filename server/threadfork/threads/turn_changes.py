"""Works out what turns changed in the files, from their snapshots and their actions. Blocking.

Two snapshots show all that changed during a turn, whoever changed it. The turn's patches and
commands tell the agent's work from the user's.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from threadfork import limits
from threadfork.history.operations import Operation
from threadfork.history.records import FilesSeen
from threadfork.refusal import Refusal
from threadfork.snapshots import filters, trees
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import Folder, repository_at
from threadfork.snapshots.listing import PLAIN_EXCLUDES, REBUILDABLE, walk_work
from threadfork.snapshots.reversal import Step
from threadfork.snapshots.service import Snapshot, Snapshots
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Blob, Edit
from threadfork.system import copying
from threadfork.system.git import is_installed, joined, split
from threadfork.threads.turn_actions import TurnActions
from threadfork.workspaces.workspace import naming

_DOUBTFUL = "these may not be the agent's work alone, as nothing that it did accounts for them"
_FOREIGN = "left out, since they changed during a turn but not by the agent"
_UNENDED = "left out, since their turn has no last snapshot, and they may have changed after it"
_UNSEEN = "left out, since they were ignored, large or outside the project, and in no snapshot"
_NO_SNAPSHOT = "left out, since these turns have no snapshot of this project"
_IGNORED = "these were written since that turn began, and stay as they are, since they are ignored"
_OLDER = "these stay, since they were moved or checked out, and may have no other copy"
_RAN_GIT = "the agent ran git: its commits, branches and staged changes stay as they are"
_CLOCK_SLACK_MS = 2000  # by which a file's time may lag, as on FAT


@dataclass(frozen=True, slots=True)
class Turns:
    """Some turns of a thread, newest first, and what else bears on whose changes they hold."""

    actions: dict[str, TurnActions]
    operations: Sequence[Operation]  # the thread's; a merge may land in the middle of a turn


class TurnChanges:
    """The agent's changes in some turns, newest first, as trees in the open store of `folder`.

    With `is_rewind`, a new file that may be the only copy of an older one is no change.
    """

    def __init__(
        self,
        snapshots: Snapshots,
        store: SnapshotStore,
        folder: Folder,
        turns: Turns,
        *,
        is_rewind: bool,
    ) -> None:
        self.steps: list[Step] = []
        self._snapshots, self._store, self._folder = snapshots, store, folder
        self._operations, self._is_rewind = turns.operations, is_rewind
        self._loaded: dict[str, str] = {}
        self._notes: defaultdict[str, set[str]] = defaultdict(set)
        self._has_users_turn = any(x.by_user or x.is_merge for x in turns.actions.values())
        self.has_snapshot, following = False, None
        for turn_id, actions in turns.actions.items():
            if start := self._tree(actions.snapshots.get("start")):
                self.has_snapshot = True
                if actions.is_merge and (end := self._tree(actions.snapshots.get("end"))):
                    self.steps.append(Step(start, end, trees.edits(store.git, start, end)))
                else:
                    self._add(actions, start, following)
            elif actions.patches or actions.outside or actions.commands_write:
                self._notes[_NO_SNAPSHOT].add(turn_id)
            following = start or following

    @property
    def is_unknown(self) -> bool:
        """Whether a turn may have changed files, though none of them has a snapshot."""
        return not self.has_snapshot and _NO_SNAPSHOT in self._notes

    @property
    def may_be_users(self) -> bool:
        """Whether the steps may hold lines that the user wrote: by hand, in a fork or a command."""
        return self._has_users_turn or bool(self._notes.get(_DOUBTFUL))

    @property
    def warnings(self) -> list[str]:
        return [said for what, paths in self._notes.items() for said in naming(what, paths)]

    def _tree(self, seen: FilesSeen | None) -> str | None:
        """Load a snapshot, unless it is lost or is of another project that is still there."""
        folder = self._folder
        if seen is None:
            return None
        is_ours = seen.store == folder.store or Path(seen.repository) in (
            folder.identity,
            folder.root,
        )
        if not is_ours and os.path.isdir(seen.repository):
            return None
        try:
            snapshot = Snapshot.of(seen)
            if seen.tree not in self._loaded:
                self._loaded[seen.tree] = self._snapshots.load(snapshot, self._store, folder)
            return self._loaded[seen.tree]
        except Refusal as refusal:
            if refusal.reason != "no-snapshot":
                raise
            return None

    def _add(self, actions: TurnActions, start: str, following: str | None) -> None:
        """Add one turn's step. `following` is the next turn's first snapshot."""
        store, notes = self._store, self._notes
        ended = self._tree(actions.snapshots.get("end"))
        end = ended or following or capture(store, self._folder).tree
        edits = {edit.path: edit for edit in trees.edits(store.git, start, end)}
        notes[_UNSEEN].update(self._unseen(actions, edits, end))
        explained = set(self._explained(actions, edits))
        unpatched = [edit for path, edit in edits.items() if path not in actions.patches]
        unnamed = {edit.path for edit in unpatched if not actions.names(edit.path)}
        later = (p for p in edits.keys() - explained if self._time_of(p, 0) > actions.ended_ms)
        reasons = {
            _UNSEEN: self._half_seen(actions, start, end, unpatched),
            _OLDER: self._older(actions, start, edits) if self._is_rewind else set(),
            _UNENDED: set() if ended else {*later, *(p for p in unnamed if not edits[p].after)},
            _FOREIGN: unnamed & self._merged_in(actions) if actions.may_write_any else unnamed,
        }
        staying: dict[str, Blob | None] = {}
        for why, paths in reasons.items():
            notes[why] |= paths - staying.keys()
            staying |= {path: edits.pop(path).after for path in paths - staying.keys()}
        notes[_DOUBTFUL].update(p for p in edits.keys() - explained if not actions.names(p))
        if not edits:
            return
        step = Step(trees.edited(store, start, staying), end, list(edits.values()))
        if self.steps and self.steps[-1].before == end:  # nobody wrote between the two turns
            newer = self.steps.pop()
            step = Step(step.before, newer.after, [*step.edits, *newer.edits])
        self.steps.append(step)

    def _unseen(self, actions: TurnActions, edits: Collection[str], end: str) -> Iterator[str]:
        """Yield what was patched and is in no snapshot, and the large files that came or went."""
        yield from actions.outside
        if len(left_out := [set(seen.left_out) for seen in actions.snapshots.values()]) == 2:
            yield from left_out[0] ^ left_out[1]
        unchanged = actions.patches.keys() - edits
        for path in unchanged.difference(trees.blobs(self._store.git, end) if unchanged else ()):
            if actions.patches[path][0].kind != "add" or os.path.lexists(self._folder.root / path):
                yield path

    def _explained(self, actions: TurnActions, edits: Mapping[str, Edit]) -> Iterator[str]:
        """Yield the files in which nothing has changed but by the turn's patches."""
        if patched := [edits[path] for path in actions.patches if path in edits]:
            with trees.blob_reader(self._store.git) as reader:
                for edit in patched:
                    old, new = (
                        b"".join(reader.read(b)) if b else b"" for b in (edit.before, edit.after)
                    )
                    yield from [edit.path] * actions.explains(edit.path, old, new)

    def _merged_in(self, actions: TurnActions) -> set[str]:
        """Return the paths that operations changed during the turn."""
        during = (
            o for o in self._operations if actions.began_ms < o.created_at_ms < actions.ended_ms
        )
        changes = [change for operation in during for change in operation.changes]
        return {path for change in changes for path in (change.path, change.old_path) if path}

    def _older(self, actions: TurnActions, start: str, edits: Mapping[str, Edit]) -> set[str]:
        """Choose the new files that came from where no snapshot looks, or from a checkout."""
        lost = {edit.before.id for edit in edits.values() if edit.before}
        added = [
            p
            for p, edit in edits.items()
            if edit.after and not edit.before and edit.after.id not in lost
        ]
        if "sparse-checkout" in actions.git_commands:
            return {path for path in added if path not in actions.patches}
        began = actions.began_ms - _CLOCK_SLACK_MS
        found = {path for path in added if self._time_of(path, began) < began}
        for path in set(added).intersection(actions.moves):
            patches = actions.patches.get(old := actions.moves[path])
            found.update([path] * (old not in edits and not (patches and patches[0].kind == "add")))
        for folder in {parent for path in added for parent in copying.parents(path)}:
            if repository_at(self._folder.root / folder) and not trees.blobs(
                self._store.git, start, [folder]
            ):
                found.update(path for path in added if path.startswith(f"{folder}/"))
        return found

    def _time_of(self, path: str, if_gone: int) -> int:
        try:
            return (self._folder.root / path).lstat().st_mtime_ns // 1_000_000
        except OSError:
            return if_gone

    def _half_seen(self, actions: TurnActions, start: str, end: str, edits: list[Edit]) -> set[str]:
        """Choose the files that may only seem new or gone, since one snapshot overlooked them."""
        added = [edit.path for edit in edits if not edit.before]
        gone = [
            e.path for e in edits if not e.after and os.path.lexists(self._folder.root / e.path)
        ]
        left_out = tuple(path for seen in actions.snapshots.values() for path in seen.left_out)
        closed = tuple(path for path in left_out if path.endswith("/"))
        large = {path for path in (*added, *gone) if path in left_out or path.startswith(closed)}
        return large | self._ignored_by(start, added) | self._ignored_by(end, gone)

    def _ignored_by(self, tree: str, paths: Collection[str]) -> set[str]:
        """Choose the paths that the `.gitignore` files of a snapshot ignore."""
        if not paths:
            return set()
        store = self._store
        (folder := store.spare_path()).mkdir()
        above = {"", *(f"{parent}/" for path in paths for parent in copying.parents(path))}
        names = [f"{prefix}.gitignore" for prefix in above]
        with trees.blob_reader(store.git) as reader:
            for name, blob in trees.blobs(store.git, tree, names).items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(b"".join(reader.read(blob)))
        repository = self._folder.repository
        git = filters.elsewhere(store, repository.git, folder) if repository else store.at(folder)
        asked = joined(f"./{path}" for path in paths)
        found = git.run("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, accept=(0, 1))
        return {path.removeprefix("./") for path in split(found.stdout)}


def side_effects(store: SnapshotStore, folder: Folder, turns: Turns) -> list[str]:
    """Return warnings about what the turns' commands may have done that no snapshot holds."""
    writing = [actions for actions in turns.actions.values() if actions.commands_write]
    if not (writing and folder.is_project and is_installed()):
        return []
    ignored = list(_ignored_since(store, folder, writing[-1].began_ms * 1_000_000))
    return naming(_IGNORED, ignored) + [_RAN_GIT] * any(each.git_commands for each in writing)


def _ignored_since(store: SnapshotStore, folder: Folder, since_ns: int) -> Iterator[str]:
    """Yield the ignored files and folders that were written since then, but for caches."""
    root, repository = folder.root, folder.repository
    git = repository.git if repository else store.at(root)
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for path in git.fields(*listing, *(() if repository else PLAIN_EXCLUDES)):
        if (root / path).name in REBUILDABLE or root / path in folder.skip:
            continue
        with suppress(OSError):
            inner = islice(walk_work(root / path), limits.IGNORED_FOLDER_FILES)
            found = [s for _, s in inner] if path.endswith("/") else [(root / path).lstat()]
            if any(status.st_mtime_ns >= since_ns for status in found):
                yield path
