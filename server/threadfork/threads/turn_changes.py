"""Works out what turns changed in the files, from their snapshots and their actions. Blocking.

Two snapshots show all that changed during a turn, whoever changed it. The turn's patches and
commands tell the agent's work from the user's.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from threadfork import limits
from threadfork.history.items import CommandRun, ExternalCall, FileChange, FileEdit
from threadfork.history.records import FilesSeen, ItemDone, Record
from threadfork.refusal import Refusal
from threadfork.snapshots import filters, trees
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.listing import PLAIN_EXCLUDES, REBUILDABLE, walk_work
from threadfork.snapshots.reversal import Step
from threadfork.snapshots.service import Snapshot, Snapshots
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Edit
from threadfork.system import copying
from threadfork.system.git import is_installed, joined, split
from threadfork.workspaces.workspace import naming

_DOUBTFUL = "these may not be the agent's work alone, as nothing that it did accounts for them"
_FOREIGN = "left out, since they changed during a turn but not by the agent"
_UNENDED = "left out, since their turn has no last snapshot and nothing that it did names them"
_UNSEEN = "left out, since they are ignored, large or outside the project, and no snapshot has them"
_NO_SNAPSHOT = "left out, since these turns have no snapshot of this project"
_IGNORED = "these were written since that turn began, and stay as they are, since they are ignored"
_RAN_GIT = "the agent ran git: its commits, branches and staged changes stay as they are"
_MOVES_HEAD = re.compile(r"\bgit\b[^\n;&|]* (add|commit|push|pull|merge|rebase|switch|checkout)\b")


@dataclass(slots=True)
class TurnActions:
    """What one turn did that can change files."""

    snapshots: dict[str, FilesSeen] = field(default_factory=dict)  # by the moment
    patches: list[FileEdit] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)  # and the arguments of outside tools

    @staticmethod
    def of(records: Sequence[Record]) -> "TurnActions":
        found = TurnActions()
        for record in records:
            match record.body:
                case FilesSeen() as seen:
                    found.snapshots[seen.moment] = seen
                case ItemDone(item=FileChange(status="completed", edits=edits)):
                    found.patches += edits
                case ItemDone(item=CommandRun() as run) if run.status != "declined":
                    found.commands.append(run.command)
                case ItemDone(item=ExternalCall() as call) if call.status != "declined":
                    found.commands.append(str(call.arguments))
        return found


class TurnChanges:
    """The agent's changes in some turns, newest first, as trees in the open store of `folder`."""

    def __init__(
        self,
        snapshots: Snapshots,
        store: SnapshotStore,
        folder: Folder,
        turns: Mapping[str, Sequence[Record]],
    ) -> None:
        self.steps: list[Step] = []
        self._snapshots, self._store, self._folder = snapshots, store, folder
        self._loaded: dict[str, str] = {}
        self._notes: defaultdict[str, set[str]] = defaultdict(set)
        self.has_snapshot, following = False, None
        for turn_id, records in turns.items():
            actions = TurnActions.of(records)
            if start := self._tree(actions.snapshots.get("start")):
                self.has_snapshot = True
                self._add(actions, start, following)
            elif actions.patches or actions.commands:
                self._notes[_NO_SNAPSHOT].add(turn_id)
            following = start or following

    @property
    def is_unknown(self) -> bool:
        """Whether a turn may have changed files, though none of them has a snapshot."""
        return not self.has_snapshot and _NO_SNAPSHOT in self._notes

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
            snapshot = Snapshot(seen.repository, seen.tree, seen.left_out, seen.store)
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
        patched, unmatched = _by_path(actions.patches, edits)
        notes[_UNSEEN].update(self._unseen(unmatched, end))
        said = "\n".join(actions.commands)
        unnamed = {p for p in edits.keys() - patched.keys() if os.path.basename(p) not in said}
        unseen = self._half_seen(
            actions, start, end, [e for p, e in edits.items() if p not in patched]
        )
        others = unnamed - unseen if not ended or not (said or unmatched) else set()
        notes[_UNSEEN] |= unseen
        notes[_FOREIGN if ended else _UNENDED] |= others
        notes[_DOUBTFUL] |= unnamed - unseen - others
        unsaid = {p: each for p, each in patched.items() if os.path.basename(p) not in said}
        notes[_DOUBTFUL].update(self._beyond_patches(unsaid, edits))
        before = trees.edited(store, start, {p: edits.pop(p).after for p in unseen | others})
        if not edits:
            return
        step = Step(before, end, list(edits.values()))
        if self.steps and self.steps[-1].before == end:  # nobody wrote between the two turns
            later = self.steps.pop()
            step = Step(before, later.after, [*step.edits, *later.edits])
        self.steps.append(step)

    def _unseen(self, patches: Sequence[FileEdit], end: str) -> Iterator[str]:
        """Yield the patched files that are in no snapshot. Others ended as they began."""
        known = trees.blobs(self._store.git, end) if patches else {}
        added = {patch.path for patch in patches if patch.kind == "add"}
        for patch in _by_path(patches, known)[1]:
            if patch.path not in added or os.path.lexists(patch.path):
                yield patch.path.removeprefix(f"{self._folder.root}/")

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

    def _beyond_patches(
        self, patched: Mapping[str, list[FileEdit]], edits: Mapping[str, Edit]
    ) -> Iterator[str]:
        """Yield the patched files with a new or a lost line that none of their patches has."""
        if not patched:
            return
        with trees.blob_reader(self._store.git) as reader:
            for path, patches in patched.items():
                old, new = (
                    _lines(b"".join(reader.read(blob)).decode(errors="replace")) if blob else set()
                    for blob in (edits[path].before, edits[path].after)
                )
                shown = (_lines(p.diff, 1 if p.kind == "update" else 0) for p in patches)
                if (old ^ new).difference(*shown) and not any(p.moved_to for p in patches):
                    yield path


def side_effects(
    store: SnapshotStore, folder: Folder, turns: Mapping[str, Sequence[Record]]
) -> list[str]:
    """Return warnings about what the turns' commands may have done that no snapshot holds."""
    commands = [each for records in turns.values() for each in TurnActions.of(records).commands]
    if not (commands and folder.is_project and is_installed()):
        return []
    began_ms = min(records[0].at_ms for records in turns.values() if records)
    ignored = list(_ignored_since(store, folder, began_ms * 1_000_000))
    return naming(_IGNORED, ignored) + [_RAN_GIT] * any(map(_MOVES_HEAD.search, commands))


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


def _by_path(
    patches: Sequence[FileEdit], paths: Collection[str]
) -> tuple[dict[str, list[FileEdit]], list[FileEdit]]:
    """Group patches by the project's paths that they wrote, and list those that wrote none.

    A patch has absolute paths, maybe in a parent's folder, so the longest ending counts.
    """
    found: defaultdict[str, list[FileEdit]] = defaultdict(list)
    unmatched = []
    for patch in patches:
        names = filter(None, (patch.path, patch.moved_to))
        matches = set[str]()
        for name in {each for given in names for each in (given, os.path.realpath(given))}:
            parts = name.split("/")
            endings = ("/".join(parts[start:]) for start in range(len(parts)))
            matches.update(islice((ending for ending in endings if ending in paths), 1))
        for path in matches:
            found[path].append(patch)
        unmatched += [] if matches else [patch]
    return dict(found), unmatched


def _lines(text: str, skipped: int = 0) -> set[str]:
    return {line[skipped:].strip("\r\ufeff") for line in text.split("\n")} - {""}
