"""Describes the difference between two trees for a client, within the limits of one reply."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from threadfork import limits
from threadfork.history.operations import Change
from threadfork.refusal import Refusal
from threadfork.snapshots import trees
from threadfork.system.git import Git
from threadfork.workspaces.workspace import too_many


@dataclass(frozen=True, slots=True)
class DiffOptions:
    paths: Sequence[str] = ()  # git's pathspecs; none means all
    with_patch: bool = False
    with_contents: bool = False


@dataclass(frozen=True, slots=True)
class Diff:
    files: list[Change]
    diff: str  # for reading
    warnings: list[str]
    patch: bytes | None = None  # whole and exact, if it was asked for
    contents: dict[str, list[bytes | None]] | None = None  # each file before and after, likewise
    binary: Collection[str] = ()  # the files whose lines the diff does not show
    root: str | None = None  # the folder that the paths start from


def diff_of(git: Git, old: str, new: str, options: DiffOptions, warnings: list[str]) -> Diff:
    """Compare two trees, and add to the warnings what was left out."""
    if any("\0" in path or path[:1] in "/" or ".." in path.split("/") for path in options.paths):
        raise Refusal("invalid-path", "each of `paths` must lie in the project, from its root")
    sides = (old, new, options.paths)
    files = trees.changes(git, *sides)
    warnings = warnings + too_many(files, "changed files")
    shown = trees.patch(git, *sides, limits.WORKSPACE_DIFF_BYTES, is_exact=False)
    if is_cut := len(shown) > limits.WORKSPACE_DIFF_BYTES:
        shown = shown[: shown.rfind(b"\ndiff --git ") + 1 or shown.rfind(b"\n") + 1]
    text, patch = shown.decode(errors="replace"), None
    if options.with_patch:
        patch = trees.patch(git, *sides, limits.WORKSPACE_PATCH_BYTES, is_exact=True)
        if len(patch) > limits.WORKSPACE_PATCH_BYTES:
            raise _too_large("the patch is")
    elif is_cut:
        warnings.append("the diff is too long and was cut short; name some paths to see theirs")
    elif text.encode() != shown:
        warnings.append("bytes that are not UTF-8 show as U+FFFD; a merge and a patch keep them")
    contents = _contents(git, trees.edits(git, *sides)) if options.with_contents else None
    binary = trees.binary_files(git, *sides) if is_cut or "\nBinary files " in text else ()
    listed = files[: limits.WORKSPACE_CHANGES]
    return Diff(listed, text, warnings, patch, contents, binary, str(git.folder))


def _contents(git: Git, edits: list[trees.Edit]) -> dict[str, list[bytes | None]]:
    names = "".join(f"{blob.id}\n" for e in edits for blob in (e.before, e.after) if blob)
    sizes = git.line("cat-file", "--batch-check=%(objectsize)", stdin=names.encode()).split()
    if sum(map(int, sizes)) > limits.WORKSPACE_PATCH_BYTES:
        raise _too_large("the changed files are")
    with trees.blob_reader(git) as reader:
        return {
            e.path: [b"".join(reader.read(blob)) if blob else None for blob in (e.before, e.after)]
            for e in edits
        }


def _too_large(what: str) -> Refusal:
    most = limits.WORKSPACE_PATCH_BYTES // limits.MIB
    return Refusal("too-large", f"{what} over {most} MiB; ask for some `paths` at a time")
