"""The three-way merge of a fork's files into its source's. It is worked out on trees alone."""

import os
from dataclasses import dataclass
from pathlib import Path

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.system.git import joined, split
from threadfork.system.locks import one_at_a_time
from threadfork.workspaces import apply_merge, copying
from threadfork.workspaces.changes import Change, Merge, naming, too_many
from threadfork.workspaces.diff import UNREAD
from threadfork.workspaces.ledger import Ledger, Reading, differing
from threadfork.workspaces.registry import Registry

_USAGE = 129  # git's exit status for an option that it does not know


@dataclass(frozen=True, slots=True)
class Outcome:
    source: str  # the source's tree before
    merged: str  # and after
    steps: list[Change]  # from the one to the other, without renames
    conflicts: list[str]


def merge(ledger: Ledger, registry: Registry, *, dry_run: bool) -> Merge:
    base = ledger.base()
    fork = ledger.read_fork(base)
    with one_at_a_time(ledger.entry.source):
        outcome = work_out(ledger, base, fork)
        if not (dry_run or outcome.conflicts):
            if outcome.steps:
                _apply(ledger, registry, outcome)
            ledger.advance(fork.tree)
    conflicts, most = outcome.conflicts, limits.WORKSPACE_CHANGES
    files = ledger.changes(*((base, fork.tree) if conflicts else (outcome.source, outcome.merged)))
    warnings = naming(UNREAD, fork.unread)
    warnings += too_many(files, "changed files") + too_many(conflicts, "conflicts")
    return Merge("conflict" if conflicts else "merged", files[:most], conflicts[:most], warnings)


def work_out(ledger: Ledger, base: str, fork: Reading) -> Outcome:
    folder = ledger.entry.source
    if not folder.is_dir():
        advice = "`thread/workspace/diff` still gives the work as a patch"
        message = f"{folder}, which this workspace was forked from, is gone; {advice}"
        raise Refusal("source-missing", message)
    if fork.tree == base:
        return Outcome(base, base, [], [])
    touched = [change.path for change in ledger.changes(base, fork.tree, renames=False)]
    source = ledger.read_source(base, touched)
    merged, conflicts = _merge_trees(ledger, base, source.tree, fork.tree)
    steps = ledger.changes(source.tree, merged, renames=False)
    if not conflicts:
        deleted = {step.path for step in steps if step.status == "deleted"}
        conflicts = {step.path for step in steps if _is_blocked(folder, step, deleted)}
    conflicts |= (source.unread | source.sparse) & {step.path for step in steps}
    return Outcome(source.tree, merged, steps, sorted(conflicts))


def _merge_trees(ledger: Ledger, base: str, ours: str, theirs: str) -> tuple[str, set[str]]:
    if ours in (base, theirs):
        return theirs, set()
    root = ledger.store.commit(base, "base")
    sides = [ledger.store.commit(tree, "side", root) for tree in (ours, theirs)]
    git = ledger.at(ledger.entry.source, "source")
    git = git.with_settings({"merge.directoryRenames": "false", "merge.renames": "true"})
    flags = ("--write-tree", "-z", "--name-only", "--no-messages")
    finished = git.run("merge-tree", *flags, *sides, accept=(0, 1, _USAGE))
    if finished.returncode == _USAGE:
        raise Refusal("git-too-old", "merging into a source that has changed needs git 2.38")
    tree, *paths = split(finished.stdout) or [""]
    if finished.returncode and not paths:
        raise Refusal("git-failed", f"`git merge-tree` failed in {git.folder}")
    # Where a file meets a folder, git moves the file to `<path>~<commit>`.
    return tree, {p.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for p in paths if p}


def _is_blocked(root: Path, step: Change, deleted: set[str]) -> bool:
    """Whether something that no tree holds, such as an ignored link, is in a new file's way."""
    if step.status != "added":
        return False
    for parent in copying.parents(step.path):
        if parent in deleted or not os.path.lexists(root / parent):
            return False
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            return True
    place = root / step.path
    if not os.path.lexists(place):
        return False
    if place.is_symlink() or not place.is_dir():
        # Where case is ignored, the file that is found may be one that goes.
        twins = (path for path in deleted if path.casefold() == step.path.casefold())
        return not any(os.path.samestat(place.lstat(), (root / twin).lstat()) for twin in twins)
    inner = (
        Path(parent, name)
        for parent, folders, files in os.walk(place)
        for name in (*files, *(f for f in folders if os.path.islink(os.path.join(parent, f))))
    )
    return any(str(path.relative_to(root)) not in deleted for path in inner)


def _apply(ledger: Ledger, registry: Registry, outcome: Outcome) -> None:
    entry = ledger.entry
    swap = apply_merge.Swap(entry.source, entry.workspace.id)
    written = [step.path for step in outcome.steps if step.status != "deleted"]
    deleted = [step.path for step in outcome.steps if step.status == "deleted"]
    registry.begin("merge", entry)
    try:
        merged = ledger.at(entry.source, "merged")
        (ledger.state / "merged.index.lock").unlink(missing_ok=True)
        merged.run("read-tree", outcome.merged)
        prefix = f"--prefix={swap.prepare()}/"
        merged.run("checkout-index", prefix, "-z", "--stdin", stdin=joined(written))
        if edited := {*written, *deleted}.intersection(
            differing(ledger.at(entry.source, "source"))
        ):
            [message] = naming("nothing was merged, as these changed meanwhile; try again", edited)
            raise Refusal("source-changed", message)
        swap.carry_out(written, deleted, entry.path)
    finally:
        swap.settle()
        registry.end("merge", entry.workspace.id)
