"""Stores a folder's files as a git tree, byte for byte, and writes such a tree out again.

The project's own git lists the paths, and the store's git reads the files, with no filter. An index
that lasts tells it which files have not changed, and those are not read again.
"""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.listing import Listing, included_in, list_work
from threadfork.snapshots.store import SnapshotStore, names_in
from threadfork.system import copying
from threadfork.system.git import Git, joined, split

# HEAD is unborn, so this lists the whole index, and says of each file whether it has changed.
_STATUS = ("status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=all")
_REFUSED_NAME = re.compile(rb"^Ignoring path (.*)$", re.MULTILINE)
_BATCH_FILES, _BATCH_BYTES = 10_000, 64 * limits.MIB  # for one git process
_WORTH_A_PACK = 100  # files

Progress = Callable[[int, int], None]
"""Is given the files and bytes that are still to be copied, before each batch. It may raise."""


@dataclass(frozen=True, slots=True)
class Capture:
    """A folder's files as a tree, and what the tree does not hold."""

    tree: str
    listing: Listing
    unread: set[str]  # git cannot read or store these; a folder ends in a slash
    large: set[str]  # untracked, and over the limit


def capture(
    store: SnapshotStore,
    folder: Folder,
    *,
    also: Collection[str] = (),
    private: Collection[str] = (),
    any_size: bool = False,
    progress: Progress = lambda files, size: None,
) -> Capture:
    """Store a folder's work, with `also` even if ignored or large, and never with `private`."""
    attempts = limits.SNAPSHOT_ATTEMPTS  # a file can change while git reads it
    while True:
        try:
            return _capture(store, folder, set(also), set(private), any_size, progress)
        except Refusal as refusal:
            if refusal.reason != "git-failed" or not (attempts := attempts - 1):
                raise


def _capture(
    store: SnapshotStore,
    folder: Folder,
    also: set[str],
    private: set[str],
    any_size: bool,
    progress: Progress,
) -> Capture:
    root, repository = folder.root, folder.repository
    index, tree = store.last_index(root)
    git = store.at(root, index)
    with git.running(*_STATUS) as finish:
        listing = list_work(root, None if repository else store.at(root), folder.skip)
        status = finish(b"", None)
    if status.returncode:  # a damaged index costs only time
        index.unlink(missing_ok=True)
        tree = None
    entries = [] if status.returncode else split(status.stdout)
    known = {entry[3:] for entry in entries}
    unchanged = {entry[3:] for entry in entries if entry[1] == " "}
    private |= included_in(repository.notes) if repository else set()
    wanted = (listing.files - private | also) - listing.sparse
    if closed := tuple(listing.closed):
        unchanged = {path for path in unchanged if not path.startswith(closed)}
    sizes, unread = _sizes(store, root, wanted - unchanged)
    limited = set() if any_size else listing.untracked - also
    large = {path for path in limited & sizes.keys() if sizes[path] > limits.SNAPSHOT_FILE_BYTES}
    sizes = {path: size for path, size in sizes.items() if path not in large}
    if gone := known - (wanted & unchanged) - sizes.keys():
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=joined(gone))
    if len(sizes) > _WORTH_A_PACK and not names_in(store.objects / "pack"):
        git = git.with_settings({"core.bigFileThreshold": "1"})  # git streams such files to a pack
    for number, (paths, files, size) in enumerate(_batches(sizes)):
        if number:  # so that a long first snapshot can be stopped, and taken up again
            store.keep_index(root, index, git.line("write-tree"))
        progress(files, size)
        unread.update(add_files(git, paths))
    if tree is None or gone or sizes:
        tree = git.line("write-tree")
    store.keep_index(root, index, tree)
    return Capture(tree, listing, unread.union(closed), large)


def capture_some(store: SnapshotStore, folder: Folder, paths: set[str]) -> Capture | None:
    """Read only these paths, and take the rest from the folder's last capture.

    None if there was none, or if one of them cannot be read.
    """
    index, tree = store.last_index(folder.root)
    git, (sizes, unread) = store.at(folder.root, index), _sizes(store, folder.root, paths)
    if tree is None or unread:
        return None
    try:
        if gone := paths - sizes.keys():
            git.run("update-index", "--force-remove", "-z", "--stdin", stdin=joined(gone))
        refused = set(add_files(git, sizes))
        return Capture(git.line("write-tree"), Listing(set(sizes)), refused, set())
    except Refusal:  # a damaged index, or a file that changed meanwhile
        return None


def _sizes(store: SnapshotStore, root: Path, paths: set[str]) -> tuple[dict[str, int], set[str]]:
    """Return the size of each path that is a file or a link, and the paths that cannot be read."""
    sizes, unread, folders = {}, set(), copying.Folders(root)
    modes = {}
    for path in sorted(filter(folders.lead_to, paths)):
        place = f"{root}/{path}"
        try:
            status = os.lstat(place)
        except FileNotFoundError:
            continue
        except OSError:
            unread.add(path)
            continue
        mode = status.st_mode
        if stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and os.access(place, os.R_OK)):
            sizes[path], modes[path] = status.st_size, mode
        elif not stat.S_ISDIR(mode):
            unread.add(path)
    store.note_permissions(root, modes)
    return sizes, unread


def _batches(sizes: Mapping[str, int]) -> Iterator[tuple[list[str], int, int]]:
    """Yield the paths of each batch, with the files and bytes that are left before it."""
    files, left = len(sizes), sum(sizes.values())
    paths: list[str] = []
    taken = 0
    for path, size in sizes.items():
        paths.append(path)
        taken += size
        if len(paths) in (_BATCH_FILES, files) or taken >= _BATCH_BYTES:
            yield paths, files, left
            files, left, paths, taken = files - len(paths), left - taken, [], 0


def add_files(git: Git, paths: Collection[str], *flags: str) -> list[str]:
    """Add files to an index, and return the names that git will not store.

    `git add` is avoided, because it would run git in nested repositories.
    """
    adding = ("update-index", *flags, "--add", "--remove", "--replace", "-z", "--stdin")
    errors = git.run(*adding, stdin=joined(paths)).stderr
    return [os.fsdecode(name) for name in _REFUSED_NAME.findall(errors)]


def check_out(store: SnapshotStore, tree: str, root: Path) -> Path:
    """Write a tree's files into an empty folder. Returns the git index that describes them."""
    git = store.at(root, index := store.spare_path()).with_settings({"checkout.workers": "0"})
    git.run("read-tree", "--reset", "-u", tree)
    return index
