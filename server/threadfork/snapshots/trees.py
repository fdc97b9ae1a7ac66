"""Reads, edits, compares and merges the trees in a snapshot store. No working file is touched."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from threadfork import limits
from threadfork.history.operations import Change, ChangeStatus
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Repository
from threadfork.snapshots.store import SnapshotStore
from threadfork.system.git import Git, joined, split

LINK, EXECUTABLE, FOLDER = "120000", "100755", "40000"
_STATUSES: dict[str, ChangeStatus] = {"A": "added", "D": "deleted"}
_PATCH = ("diff-tree", "-r", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv")
_USAGE = 129  # git's exit status for an option that it does not know


@dataclass(frozen=True, slots=True)
class Blob:
    """One file of a tree: git's mode for it, and the id of its content."""

    mode: str
    id: str


@dataclass(frozen=True, slots=True)
class Edit:
    """What one path holds in two trees."""

    path: str
    before: Blob | None
    after: Blob | None


@dataclass(frozen=True, slots=True)
class ThreeWay:
    """A merged tree, in which each path that conflicts is as on our side."""

    tree: str
    conflicts: Set[str] = frozenset()
    marked: str = ""  # on a conflict: git's own result, with its markers
    commits: tuple[str, ...] = ()  # and the base, our side and theirs, as the markers name them


def blobs(git: Git, tree: str, paths: Sequence[str] = ()) -> dict[str, Blob]:
    found, literal = {}, (f":(literal){path}" for path in paths)
    for entry in git.fields("ls-tree", "-r", "-z", "--full-tree", tree, "--", *literal):
        about, _, path = entry.partition("\t")
        mode, _, name = about.split()
        found[path] = Blob(mode, name)
    return found


def entries_of(listing: bytes, tree: str) -> Iterator[tuple[str, Blob]]:
    """Parse the bytes of a tree object, whose id tells how long ids are."""
    for mode, name, raw_id in re.findall(
        rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2), listing
    ):
        yield os.fsdecode(name), Blob(mode.decode(), raw_id.hex())


def edits(git: Git, old: str, new: str, paths: Sequence[str] = ()) -> list[Edit]:
    if old == new:
        return []
    flags = ("-r", "-z", "--no-renames")
    fields, found = iter(git.fields("diff-tree", *flags, old, new, "--", *paths)), []
    for about, path in zip(fields, fields, strict=True):
        old_mode, new_mode, old_id, new_id, status = about[1:].split()
        before = None if status == "A" else Blob(old_mode, old_id)
        found.append(Edit(path, before, None if status == "D" else Blob(new_mode, new_id)))
    return found


def changes(git: Git, old: str, new: str, paths: Sequence[str] = ()) -> list[Change]:
    flags = ("-r", "-z", "--name-status", "--find-renames", old, new, "--", *paths)
    fields, found = iter(git.fields("diff-tree", *flags) if old != new else ()), []
    for letter in fields:
        path = next(fields)
        if letter.startswith("R"):
            found.append(Change(next(fields), "renamed", path))
        else:
            found.append(Change(path, _STATUSES.get(letter, "modified")))
    return found


def edited(store: SnapshotStore, tree: str, files: Mapping[str, Blob | None]) -> str:
    """Return a tree with some files replaced. None deletes one."""
    if not files:
        return tree
    git, nothing = store.at(store.scratch), Blob("0", "0" * len(tree))
    ordered = sorted(files.items(), key=lambda item: item[1] is not None)
    lines = (f"{(blob or nothing).mode} {(blob or nothing).id}\t{path}" for path, blob in ordered)
    git.run("read-tree", tree)
    git.run("update-index", "-z", "--index-info", stdin=joined(lines))
    return git.line("write-tree")


def keeping(store: SnapshotStore, tree: str, other: str, paths: Collection[str]) -> str:
    """Return a tree in which some paths are as in another."""
    known = blobs(store.git, other) if paths else {}
    return edited(store, tree, {path: known.get(path) for path in paths})


def stored(store: SnapshotStore, data: bytes) -> str:
    """Store a file's content, and return its id."""
    return store.git.line("hash-object", "-w", "--stdin", stdin=data)


def patch(
    git: Git, old: str, new: str, paths: Sequence[str], most_bytes: int, *, is_exact: bool
) -> bytes:
    """Return a patch, cut off one byte after `most_bytes`. Only an exact one holds binary files."""
    # Past this size git calls a file binary, and does not compare its lines.
    git = git.with_settings({"core.bigFileThreshold": str(limits.WORKSPACE_DIFF_BYTES)})
    with git.start(*_PATCH, *["--binary"] * is_exact, old, new, "--", *paths) as process:
        assert process.stdout
        found: bytes = process.stdout.read(most_bytes + 1)
        if len(found) > most_bytes:
            process.kill()
        elif process.wait():
            raise Refusal("git-failed", f"`git diff-tree` failed in {git.folder}")
    return found


def binary_files(git: Git, old: str, new: str, paths: Sequence[str]) -> set[str]:
    """Return the changed files that `patch` does not show as lines."""
    git = git.with_settings({"core.bigFileThreshold": str(limits.WORKSPACE_DIFF_BYTES)})
    counts = git.fields(
        "diff-tree", "-r", "-z", "--numstat", "--no-renames", old, new, "--", *paths
    )
    return {each.removeprefix("-\t-\t") for each in counts if each.startswith("-\t-\t")}


class BlobReader:
    """Reads blobs, one after another, through one git process."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests, self._answers = requests, answers

    def read(self, blob: Blob) -> Iterator[bytes]:
        self._requests.write(f"{blob.id}\n".encode())
        self._requests.flush()
        _, *about = self._answers.readline().split() or [b""]
        left = int(about[1]) if len(about) == 2 else -1
        while left > 0 and (piece := self._answers.read(min(left, limits.MIB))):
            left -= len(piece)
            yield piece
        if left or self._answers.read(1) != b"\n":
            raise Refusal("git-failed", f"git could not read {blob.id} from the snapshot store")


@contextmanager
def blob_reader(git: Git) -> Iterator[BlobReader]:
    with git.start("cat-file", "--batch") as process:
        assert process.stdin
        assert process.stdout
        yield BlobReader(process.stdin, process.stdout)


def three_way(
    store: SnapshotStore,
    rules: Repository | None,
    base: str,
    ours: str,
    theirs: str,
    *,
    has_drivers: bool = True,
) -> ThreeWay:
    """Merge two trees as `git merge` would, with the attributes and merge drivers of `rules`.

    To take a change back, leave the drivers out: one such as `union` would keep it without a word.
    """
    if ours == base or theirs in (base, ours):
        return ThreeWay(ours if theirs == base else theirs)
    root = store.git.commit(base, "base")
    sides = [store.git.commit(tree, "side", root) for tree in (ours, theirs)]
    git = store.written_by(rules.git) if rules else store.at(store.scratch)
    tree, paths = _merge_tree(
        git if has_drivers else store.at(store.scratch), sides, renormalize=False
    )
    if not paths:
        return ThreeWay(tree)
    mine = blobs(store.git, ours)
    # Where a file meets a folder, git moves the file to `<path>~<commit>`.
    conflicts = {path.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for path in paths}
    plain = conflicts if has_drivers or not rules else without_driver(git, conflicts)
    mended = _merge_as_text(store, git, sides, plain, mine) if rules else {}
    unchanged = {path: mine.get(path) for path in paths | conflicts}
    merged = edited(store, tree, unchanged | mended)
    return ThreeWay(merged, conflicts - mended.keys(), tree, (root, *sides))


def _merge_tree(git: Git, sides: list[str], *, renormalize: bool) -> tuple[str, set[str]]:
    settings = {"merge.directoryRenames": "false", "merge.renames": "true"}
    settings |= {"merge.conflictStyle": "diff3", "merge.renormalize": str(renormalize)}
    git = git.with_settings(settings)
    flags = ("--write-tree", "-z", "--name-only", "--no-messages")
    finished = git.run("merge-tree", *flags, *sides, accept=(0, 1, _USAGE))
    if finished.returncode == _USAGE:
        raise Refusal("git-too-old", "merging into a source that has changed needs git 2.38")
    tree, *paths = split(finished.stdout) or [""]
    if finished.returncode and not paths:
        raise Refusal("git-failed", f"`git merge-tree` failed in {git.folder}")
    return tree, set(filter(None, paths))


def without_driver(git: Git, paths: set[str]) -> set[str]:
    """Choose the paths that have no `merge` attribute."""
    said = git.fields("check-attr", "-z", "--stdin", "merge", stdin=joined(paths))
    return {
        path for path, value in zip(said[::3], said[2::3], strict=True) if value == "unspecified"
    }


def _merge_as_text(
    store: SnapshotStore, git: Git, sides: list[str], paths: set[str], ours: Mapping[str, Blob]
) -> dict[str, Blob | None]:
    """Merge again the files whose sides differ in a way that the project's git evens out.

    That is mostly line endings, and the result has those of our side.
    """
    asked = ("check-attr", "-z", "--stdin", "text", "eol", "working-tree-encoding")
    said = git.fields(*asked, stdin=joined(paths))
    paths = paths.intersection(ours)
    if git.attempt("config", "core.autocrlf").stdout.strip() in (b"", b"false"):
        rules = zip(said[::3], said[2::3], strict=True)
        paths &= {path for path, value in rules if value not in ("unspecified", "unset")}
    if not paths:
        return {}
    tree, left = _merge_tree(git, sides, renormalize=True)
    merged = blobs(store.git, tree)
    is_plain = all("~" not in path for path in left)  # or a file has only made way for a folder
    mended: dict[str, Blob | None] = dict.fromkeys(paths - left - merged.keys() if is_plain else ())
    for path in (paths - left).intersection(merged):
        text = git.run("cat-file", "--filters", f"--path={path}", merged[path].id).stdout
        mine = store.git.run("cat-file", "blob", ours[path].id).stdout
        if b"\0" not in mine:
            text = text.replace(b"\r\n", b"\n").replace(
                b"\n", b"\r\n" if b"\r\n" in mine else b"\n"
            )
        mended[path] = Blob(merged[path].mode, stored(store, text))
    return mended
