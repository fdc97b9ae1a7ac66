"""Converts between a project's trees and the store's.

A project's trees hold *filtered* bytes: LFS pointers, git-crypt's ciphertext, LF for CRLF. The
store's hold each file's *exact* bytes. The two kinds must never be compared with each other.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from threadfork.snapshots import trees
from threadfork.snapshots.capture import add_files, check_out
from threadfork.snapshots.folder import Repository, repository_at
from threadfork.snapshots.listing import GITLINK
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Blob
from threadfork.system import copying
from threadfork.system.git import Git, joined


def exact_blobs(
    store: SnapshotStore, git: Git, tree: str, paths: Collection[str] | None = None
) -> dict[str, Blob]:
    """Store some files of a project's tree, or all, as the project's `git` would check them out.

    Submodules are left out, and so are the files that a partial clone has not fetched.
    """
    if paths is not None and not paths:
        return {}
    folder = _new_folder(store)
    _write_out(store, git, tree, paths, folder)
    return _stored(store, folder)


def exact_tree(store: SnapshotStore, repository: Repository | None, tree: str) -> str:
    """Convert a filtered tree that is in the store. With no repository, its bytes stay as they are.

    A submodule's commit becomes its files, if the repository has that commit.
    """
    folder = _new_folder(store)
    waiting = [("", repository.git.also_reading(store.objects) if repository else store.git, tree)]
    while waiting:
        prefix, git, name = waiting.pop()
        for path, commit in _write_out(store, git, name, None, folder / prefix).items():
            inner = repository_at(repository.root / prefix / path) if repository else None
            if inner and inner.git.attempt("cat-file", "-e", commit).returncode == 0:
                waiting.append((f"{prefix}{path}/", inner.git.without_filters(), commit))
    return trees.edited(store, store.git.empty_tree(), _stored(store, folder))


def exact_trees(
    store: SnapshotStore, repository: Repository, filtered: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Convert many trees, and yield each with its exact form. A file is converted once a change."""
    git = repository.git.also_reading(store.objects)
    last: tuple[str, str] | None = None
    for tree in filtered:
        edits = trees.edits(store.git, last[0], tree) if last else []
        blobs = (blob for edit in edits for blob in (edit.before, edit.after) if blob)
        if last and all(blob.mode != GITLINK for blob in blobs):
            files: dict[str, Blob | None] = {edit.path: None for edit in edits}
            last = tree, trees.edited(store, last[1], files | exact_blobs(store, git, tree, files))
        else:
            last = tree, exact_tree(store, repository, tree)
        yield last


def filtered_tree(store: SnapshotStore, repository: Repository, tree: str) -> str:
    """Put a tree of the store's in a project's repository, as `git add` would, and under no ref."""
    check_out(store, tree, folder := _new_folder(store))
    git = elsewhere(store, repository.git, folder)
    add_files(git, trees.blobs(store.git, tree))
    return git.line("write-tree")


def same_when_filtered(
    store: SnapshotStore, repository: Repository, folder: Path, filtered: Mapping[str, Blob]
) -> set[str]:
    """Return the paths for which `git add` in `folder` would store the blob in `filtered`."""
    git = store.written_by(elsewhere(store, repository.git, folder))
    add_files(git, filtered, "--info-only")
    now = _index_blobs(git)
    return {path for path in now if now[path].id == filtered[path].id}


def _write_out(
    store: SnapshotStore, git: Git, tree: str, paths: Collection[str] | None, folder: Path
) -> dict[str, str]:
    """Check files out through a project's filters. Returns the commit of each submodule."""
    folder.mkdir(parents=True, exist_ok=True)
    git = elsewhere(store, git, folder)
    git.run("read-tree", tree)
    listed = git.run("rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", tree)
    missing = {name[1:] for name in listed.stdout.decode().split()}
    found = _index_blobs(git)
    files = {
        path for path, blob in found.items() if blob.mode != GITLINK and blob.id not in missing
    }
    wanted = files if paths is None else files.intersection(paths)
    git.run("checkout-index", "-z", "--stdin", stdin=joined(wanted))
    return {path: blob.id for path, blob in found.items() if blob.mode == GITLINK}


def _stored(store: SnapshotStore, folder: Path) -> dict[str, Blob]:
    git = store.at(folder)
    paths = copying.walk(folder, [])
    add_files(git, [p for p in paths if (folder / p).is_symlink() or (folder / p).is_file()])
    found = _index_blobs(git)
    copying.delete(folder)
    return found


def _index_blobs(git: Git) -> dict[str, Blob]:
    entries = (entry.partition("\t") for entry in git.fields("ls-files", "-z", "--stage"))
    return {path: Blob(*about.split()[:2]) for about, _, path in entries}


def elsewhere(store: SnapshotStore, git: Git, folder: Path) -> Git:
    """Point a project's git at another folder, with an empty index of its own."""
    git_dir = git.git_dir or git.folder / ".git"
    moved = replace(git, folder=folder, git_dir=git_dir, index=store.spare_path(), has_files=True)
    # An LFS file whose object is gone stays a pointer. It is not downloaded.
    offline = {"lfs.url": f"file://{os.devnull}", "lfs.skipDownloadErrors": "true"}
    return moved.with_settings({"core.sparseCheckout": "false", **offline})


def _new_folder(store: SnapshotStore) -> Path:
    (folder := store.spare_path()).mkdir()
    return folder
