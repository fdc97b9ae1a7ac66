"""What changed in a fork since its base."""

import os
from pathlib import PurePosixPath

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.workspaces.changes import Diff, naming, too_many
from threadfork.workspaces.ledger import Ledger

UNREAD = "these cannot be read or stored by git, and are left out"
_PATCH = ("diff-tree", "-r", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv")


def diff(ledger: Ledger) -> Diff:
    base = ledger.base()
    fork = ledger.read_fork(base)
    files = ledger.changes(base, fork.tree)
    warnings = naming(UNREAD, fork.unread) + too_many(files, "changed files")
    # Past this size git calls a file binary, and does not load it.
    large = {"core.bigFileThreshold": str(limits.WORKSPACE_DIFF_BYTES)}
    git = ledger.at(ledger.entry.path, "fork").with_settings(large)
    with git.start(*_PATCH, base, fork.tree) as process:
        assert process.stdout
        patch = process.stdout.read(limits.WORKSPACE_DIFF_BYTES + 1)
        if len(patch) > limits.WORKSPACE_DIFF_BYTES:
            process.kill()
            patch = patch[: patch.rfind(b"\ndiff --git ") + 1 or patch.rfind(b"\n") + 1]
            warnings.append("the diff is too long and was cut short; a merge takes all of it")
        elif process.wait():
            raise Refusal("git-failed", f"`git diff-tree` failed in {git.folder}")
    return Diff(files[: limits.WORKSPACE_CHANGES], patch.decode(errors="replace"), warnings)


def base_file(ledger: Ledger, path: str) -> bytes | None:
    """As it would be checked out, so that its line endings compare with the fork's file."""
    place = PurePosixPath(os.path.normpath(ledger.entry.path / path))
    if "\0" in path or not place.is_relative_to(ledger.entry.path):
        raise Refusal("path-outside-workspace", f"{path!r} is not in {ledger.entry.path}")
    name, git = str(place.relative_to(ledger.entry.path)), ledger.at(ledger.entry.path, "fork")
    if name == ".":
        return None
    entries = git.fields("ls-tree", "-z", "--long", ledger.base(), "--", f":(literal){name}")
    if not entries:
        return None
    mode, kind, blob, size = entries[0].partition("\t")[0].split()
    if kind != "blob":
        return None
    if int(size) > limits.FILE_READ_BYTES:
        raise Refusal("too-large", f"{name} was larger than {limits.FILE_READ_BYTES:,} bytes")
    how = ("blob",) if mode == "120000" else ("--filters", f"--path={name}")
    return git.run("cat-file", *how, blob).stdout
