"""Merges a workspace's own work into its source's files.

The merge is worked out on trees in the store. The journal then writes it, and moves the base in
the same step.
"""

import filecmp
import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.snapshots import nofollow, trees
from threadfork.snapshots.journal import FileChanged, Journal, NewFile, Replacement, version_of
from threadfork.snapshots.listing import repositories_in, walk_work
from threadfork.snapshots.store import REFS
from threadfork.snapshots.trees import EXECUTABLE, LINK, Blob, BlobReader, Edit
from threadfork.system import copying
from threadfork.workspaces import commits
from threadfork.workspaces.bases import Base
from threadfork.workspaces.comparison import UNREAD, Comparison
from threadfork.workspaces.registry import Registration
from threadfork.workspaces.workspace import Merge, MergeOptions, naming, too_many

_IGNORED = "these new or changed files are ignored, so they stay in the workspace"
_NESTED = "the files of these nested repositories are merged, but their new commits are not"
_DROPPED = "the source has dropped earlier work in these files, which `again` would bring back"
_MOST_LINES_COMPARED = 5000


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a merge would do."""

    source: str  # the source's tree before
    merged: str  # and after
    edits: list[Edit]  # from the one to the other
    conflicts: set[str]
    absent: set[str]  # in the source's tree, but outside its sparse checkout
    dropped: set[str]  # where the source has undone work that was merged earlier
    rewritten: set[str]  # where it has replaced such work with its own
    built_upon: set[str]  # where it seems to have kept such work, and edited right beside it

    @property
    def token(self) -> str:
        described = ascii((self.edits, sorted(self.conflicts)))
        return hashlib.sha256(described.encode()).hexdigest()[:32]


def merge(comparison: Comparison, journal: Journal, state: Path, options: MergeOptions) -> Merge:
    """Merge, or say what that would do. For a dry run, the store is open read-only."""
    entry, store = comparison.entry, comparison.store
    with journal.reading(entry.path):
        fork, warnings = comparison.fork, _left_behind(comparison, state)
    with (journal.reading if options.dry_run else journal.writing)(entry.source):
        outcome = work_out(comparison, again=options.again)
        if options.expected not in (None, outcome.token):
            message = "the files have changed since that dry run, so nothing was merged"
            raise Refusal("workspace-changed", f"{message}; review the merge again")
        if outcome.conflicts:
            files = trees.changes(store.git, comparison.base.tree, fork.tree)
        else:
            files = trees.changes(store.git, outcome.source, outcome.merged)
        if not (options.dry_run or outcome.conflicts):
            _apply(comparison, journal, outcome)
    if comparison.project and not outcome.conflicts:
        ref = f"{REFS}/replaced/{entry.workspace.id}"
        what = f"the merge discards your uncommitted work here; {ref} in {store.path} keeps it"
        warnings += naming(what, comparison.uncommitted_and_undone(outcome.edits))
    conflicts, dropped = sorted(outcome.conflicts), sorted(outcome.dropped)
    most = limits.WORKSPACE_CHANGES
    warnings += naming(_DROPPED, dropped)
    warnings += too_many(files, "changed files") + too_many(conflicts, "conflicts")
    return Merge(
        "conflict" if conflicts else "merged",
        files[:most],
        conflicts[:most],
        warnings,
        outcome.token,
        dropped[:most],
    )


def work_out(comparison: Comparison, *, again: bool = False) -> Outcome:
    """Compute the merged tree and its conflicts, without changing any working file."""
    store, project, fork = comparison.store, comparison.project, comparison.fork
    base, origin = comparison.base.tree, comparison.origin.tree
    own = {start: trees.edits(store.git, start, fork.tree) for start in {base, origin}}
    touched = {edit.path for edits in own.values() for edit in edits}
    if not touched and comparison.entry.source.is_dir():
        return Outcome(base, base, [], set(), set(), set(), set(), set())
    source = comparison.read_source(touched)
    merged, conflicts = trees.three_way(store, project, base, source.tree, fork.tree)
    dropped, rewritten, built_upon = set[str](), set[str](), set[str]()
    if origin != base and not conflicts:
        # Merge once more from the very start. Whatever that changes, the source once got and lost.
        whole, clashes = trees.three_way(store, project, origin, merged, fork.tree)
        built_upon = _built_upon(comparison, merged, [e for e in own[origin] if e.path in clashes])
        clashes -= built_upon
        if again:
            merged, conflicts = whole, clashes
        else:
            dropped, rewritten = {e.path for e in trees.edits(store.git, merged, whole)}, clashes
    edits = trees.edits(store.git, source.tree, merged)
    deleted = {edit.path for edit in edits if not edit.after}
    if not conflicts:
        conflicts = {e.path for e in edits if _is_blocked(comparison.entry.source, e, deleted)}
    closed = tuple(source.listing.closed)
    # git's markers would arrive as if they were work.
    unfit = source.unread | fork.listing.unmerged | (deleted & source.listing.sparse)
    conflicts |= {e.path for e in edits if e.path in unfit or e.path.startswith(closed)}
    return Outcome(
        source.tree, merged, edits, conflicts, source.listing.sparse, dropped, rewritten, built_upon
    )


def _built_upon(comparison: Comparison, source: str, edits: list[Edit]) -> set[str]:
    """Choose the files in which the source has the fork's new lines and lacks its deleted ones."""
    if not edits:
        return set()
    theirs, found = trees.blobs(comparison.store.git, source), set()
    with trees.blob_reader(comparison.store) as reader:
        for edit in edits:
            if edit.after and edit.path in theirs:
                old, new, now = (
                    b"".join(reader.read(blob)).splitlines() if blob else []
                    for blob in (edit.before, edit.after, theirs[edit.path])
                )
                if max(map(len, (old, new, now))) > _MOST_LINES_COMPARED:
                    continue
                added, deleted = _lines_lost(new, old), _lines_lost(old, new)
                if not added & _lines_lost(new, now) and deleted <= _lines_lost(old, now):
                    found.add(edit.path)
    return found


def _lines_lost(lines: list[bytes], other: list[bytes]) -> set[int]:
    """Return the numbers of the lines that a diff to `other` would delete."""
    blocks = SequenceMatcher(None, lines, other).get_matching_blocks()
    kept = (number for block in blocks for number in range(block.a, block.a + block.size))
    return set(range(len(lines))).difference(kept)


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


def _left_behind(comparison: Comparison, state: Path) -> list[str]:
    """Return warnings that name the work which no merge brings."""
    entry, fork = comparison.entry, comparison.fork
    stored = trees.blobs(comparison.store.git, fork.tree).keys() | fork.unread
    ignored = [
        path
        for path, _ in walk_work(entry.path)
        if not (
            path in stored or path.endswith("/") or is_in_source(entry.path, entry.source, path)
        )
    ]
    nested = [folder for folder in repositories_in(entry.path, fork.listing) if folder]
    changed = commits.with_new_commits(entry, state, nested)
    roots = [str(repository.root.relative_to(entry.path)) for repository in changed]
    return naming(UNREAD, fork.unread) + naming(_IGNORED, ignored) + naming(_NESTED, roots)


def is_in_source(workspace: Path, source: Path, path: str) -> bool:
    """Whether the source has the very same file or link."""
    ours, theirs = workspace / path, source / path
    if os.path.realpath(theirs.parent) != str(theirs.parent):  # it may lead into the workspace
        return False
    with suppress(OSError):
        if ours.is_symlink() or theirs.is_symlink():
            return ours.readlink() == theirs.readlink()
        return filecmp.cmp(ours, theirs, shallow=False)
    return False


def _apply(comparison: Comparison, journal: Journal, outcome: Outcome) -> None:
    entry, store = comparison.entry, comparison.store
    Base(comparison.fork.tree, comparison.base.commit).store_as(store, entry.workspace.id, "next")
    refs, replaced = store.ref_path(f"bases/{entry.workspace.id}"), f"replaced/{entry.workspace.id}"
    if outcome.edits:
        earlier = filter(None, [store.ref(replaced)])
        store.set_ref(
            replaced, store.git.commit(outcome.source, "Keep the files before a merge", *earlier)
        )
    written = (edit.path for edit in outcome.edits if edit.after)
    folders = {parent for path in written for parent in copying.parents(path)}
    made = [folder for folder in folders if not (entry.source / folder).is_dir()]
    deleted = (edit.path for edit in outcome.edits if not edit.after)
    emptied = {entry.source / parent for path in deleted for parent in copying.parents(path)}
    with trees.blob_reader(store) as reader:
        replacements = [_replacement(reader, entry, edit, outcome) for edit in outcome.edits]
        try:
            journal.apply(
                entry.source,
                replacements,
                prune=emptied,
                renames=[(refs / "next", refs / "merged")],
            )
        except FileChanged as changed:
            path = os.path.relpath(str(changed), entry.source)
            what = "nothing was merged; try again. This was saved meanwhile, or is open for writing"
            raise Refusal("source-changed", *naming(what, [path])) from None
    for folder in made:
        with suppress(OSError):
            nofollow.limit_permissions(entry.source / folder, (entry.path / folder).stat().st_mode)


def _replacement(
    reader: BlobReader, entry: Registration, edit: Edit, outcome: Outcome
) -> Replacement:
    """Describe one file's change. It keeps its permissions, and a new file has the fork's."""
    place, blob = entry.source / edit.path, edit.after
    before = None if edit.path in outcome.absent or not edit.before else _version(edit.before)
    if blob is None:
        return Replacement(place, before, None)
    models = (place, entry.path / edit.path)
    model = next((path for path in models if path.is_file() and not path.is_symlink()), None)
    mode = model.stat().st_mode & 0o777 if model else 0o644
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
