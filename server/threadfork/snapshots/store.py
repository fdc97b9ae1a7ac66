"""The snapshot store: one private, bare git repository for each project, in the home.

snapshots/<name>/                             the repository, with no alternates
    refs/threadfork/snapshots/<thread>/<tree> a snapshot that the thread's records name
    refs/threadfork/bases/<thread>/           what a workspace is compared with
    refs/threadfork/removed/<thread>          the work of a removed workspace
    refs/threadfork/operations/<thread>/<id>  a tree or a base that one of its operations names
    refs/threadfork/converted/<tree>          the exact form of a tree of filtered bytes
    indexes/<folder>/<tree>                   the git index of a folder's last snapshot
    private/<folder>                          the files there that others could not read
    scratch/                                  temporary files
snapshots/<name>.lock                         shared by its users, and exclusive while it is pruned

We write refs and replace indexes ourselves. So git takes no lock that a kill could leave behind.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from threadfork.snapshots.folder import SHA256_SUFFIX, path_key
from threadfork.system import copying, disk
from threadfork.system.git import Git, joined, split
from threadfork.system.locks import Lock

REFS = "refs/threadfork"

_CONFIG = """\
[core]
\trepositoryFormatVersion = {version}
\tbare = true
\tcompression = 1
\texcludesFile = /dev/null
\tprotectNTFS = false
[gc]
\tauto = 0
\tpackRefs = false
"""
_SHA256_CONFIG = "[extensions]\n\tobjectFormat = sha256\n"
_EXACT_BYTES = "* -text -filter -ident -working-tree-encoding\n"
NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_DURABLE = {"core.fsync": "committed,index,pack-metadata", "core.fsyncMethod": "batch"}
_PASSING = {"core.fsync": "none", "core.compression": "0"}

# Packing starts when one of these is passed.
_LOOSE_OBJECTS, _LOOSE_KIB, _PACKS = 1000, 4096, 16
_PRUNE_DUE = "prune-due"


@dataclass(frozen=True, slots=True)
class SnapshotStore:
    """An open store. A read-only one puts new objects only in its scratch folder."""

    path: Path
    scratch: Path
    is_read_only: bool = False

    @property
    def objects(self) -> Path:
        return (self.scratch if self.is_read_only else self.path) / "objects"

    @property
    def git(self) -> Git:
        return self._own(Git(self.path, self.path, has_files=False))

    def at(self, folder: Path, index: Path | None = None) -> Git:
        """Run the store's git on a folder's files, with an empty index unless one is given."""
        return self._own(Git(folder, self.path, index or self.spare_path()))

    def _own(self, git: Git) -> Git:
        return self.written_by(git).with_variables(NO_USER_CONFIG)

    def written_by(self, git: Git) -> Git:
        """Have a project's git use the store's objects in place of its own."""
        git = git.with_settings(_PASSING if self.is_read_only else _DURABLE)
        return git.with_variables({"GIT_OBJECT_DIRECTORY": str(self.objects)})

    def spare_path(self) -> Path:
        return self.scratch / os.urandom(8).hex()

    def has(self, name: str) -> bool:
        return self.git.attempt("cat-file", "-e", name).returncode == 0

    def fetch(self, source: Git, names: Collection[str]) -> None:
        """Copy objects from another repository, with all that they refer to and it has."""
        revisions = "".join(f"{name}\n" for name in names).encode()
        flags = ("-q", "--revs", "--missing=allow-any", "--delta-base-offset")
        # git would write its temporary pack in the source, which may be on another disk.
        taking = self.written_by(source).also_reading(_objects_of(source))
        taking.run("pack-objects", *flags, str(self.objects / "pack" / "pack"), stdin=revisions)
        disk.sync_path(self.objects / "pack")
        shallow = _objects_of(source).with_name("shallow")
        if shallow.exists():
            known = self.path / "shallow"
            disk.create(known, [file.read_bytes() for file in (known, shallow) if file.exists()])

    # Refs

    def ref_path(self, name: str) -> Path:
        return self.path / REFS / name

    def ref(self, name: str) -> str | None:
        try:
            return self.ref_path(name).read_text().strip()
        except FileNotFoundError:
            return None

    def set_ref(self, name: str, target: str) -> None:
        assert not self.is_read_only, "its new objects go with its scratch folder"
        if self.ref(name) != target:
            disk.create(self.ref_path(name), f"{target}\n".encode())

    def ref_names(self, folder: str) -> list[str]:
        return names_in(self.ref_path(folder))

    def drop_refs(self, name: str) -> None:
        """Delete a ref, or a folder of them. The next `prune` frees what only they held."""
        if os.path.lexists(self.ref_path(name)):
            with suppress(OSError):  # a full disk must not stop a delete
                (self.path / _PRUNE_DUE).touch()
            copying.delete(self.ref_path(name))

    # Indexes, by which git knows the files that it need not read again

    def last_index(self, folder: Path) -> tuple[Path, str | None]:
        """Return a private copy of a folder's index, and the tree that it holds if there is one."""
        copy, kept = self.spare_path(), self._indexes(folder)
        for tree in names_in(kept):
            with suppress(FileNotFoundError):  # another process has just replaced it
                _link_or_copy(kept / tree, copy)
                return copy, tree
        return copy, None

    def keep_index(self, folder: Path, index: Path, tree: str) -> None:
        kept = self._indexes(folder)
        if self.is_read_only or not index.exists():
            return
        kept.mkdir(parents=True, exist_ok=True)
        older = set(names_in(kept)) - {tree}
        _link_or_copy(index, copy := self.spare_path())
        copy.replace(kept / tree)
        for name in older:
            (kept / name).unlink(missing_ok=True)

    def drop_index(self, folder: Path) -> None:
        if not self.is_read_only:
            shutil.rmtree(self._indexes(folder), ignore_errors=True)
            (self.path / "private" / path_key(folder)).unlink(missing_ok=True)

    def private_files(self, folder: Path) -> set[str]:
        """Return the files of a folder that were private when last read. No tree records that."""
        with suppress(FileNotFoundError):
            return set(split((self.path / "private" / path_key(folder)).read_bytes()))
        return set()

    def note_permissions(self, folder: Path, modes: Mapping[str, int]) -> None:
        known = self.private_files(folder) if modes else set()
        now = known - modes.keys() | {path for path, mode in modes.items() if not mode & 0o004}
        if now != known and not self.is_read_only:
            disk.create(self.path / "private" / path_key(folder), joined(sorted(now)))

    def _indexes(self, folder: Path) -> Path:
        return self.path / "indexes" / path_key(folder)


def stores_in(home: Path) -> list[str]:
    return [name for name in names_in(home / "snapshots") if "." not in name]


def names_in(folder: Path) -> list[str]:
    """List a folder that may be missing, without the files that are still being written."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []


@contextmanager
def open_store(home: Path, name: str, *, is_read_only: bool = False) -> Iterator[SnapshotStore]:
    """Open a store, and create it if need be. Nothing is pruned from it while it is open."""
    path = home / "snapshots" / name
    disk.make_folder(path.parent)
    with Lock(path.with_suffix(".lock"), shared=True):
        if not (path / "HEAD").exists():
            _create(path)
        _unpack_refs(path)
        store = SnapshotStore(path, path / "scratch" / os.urandom(8).hex(), is_read_only)
        try:
            store.scratch.mkdir(parents=True)
            if is_read_only:
                for part in ("info", "pack"):
                    (store.objects / part).mkdir(parents=True)
                (store.objects / "info" / "alternates").write_text("../../../objects\n")
            yield store
        finally:
            shutil.rmtree(store.scratch, ignore_errors=True)


def unlocked_store(home: Path, name: str) -> SnapshotStore:
    """Return a store for reading or dropping refs, which needs no lock and no free space."""
    path = home / "snapshots" / name
    _unpack_refs(path)
    return SnapshotStore(path, path / "scratch")


def pack(home: Path, name: str) -> None:
    """Pack the loose objects once there are many, so that similar versions share their bytes.

    Only the small packs are rewritten, and nothing is dropped, so others may use the store.
    """
    store = unlocked_store(home, name)
    with Lock(store.path.with_suffix(".lock"), shared=True):
        lines = store.git.line("count-objects", "-v").splitlines()
        count = {name: int(number) for name, number in (line.split(": ") for line in lines)}
        if count["count"] > _LOOSE_OBJECTS or count["size"] > _LOOSE_KIB or count["packs"] > _PACKS:
            store.git.run("repack", "-q", "-d", "-n", "--geometric=2", "--no-write-bitmap-index")


def prune(home: Path, name: str, *, always: bool = False, timeout: float = 0) -> None:
    """Erase the objects that no ref holds, if refs were dropped since the last time.

    A store that is still in use after `timeout` seconds is left for the next call.
    """
    store = unlocked_store(home, name)
    if not (always or (store.path / _PRUNE_DUE).exists()):
        return
    with suppress(BlockingIOError), Lock(store.path.with_suffix(".lock"), timeout=timeout):
        copying.delete(store.scratch)
        held = _held_snapshots(store)
        for tree in set(store.ref_names("converted")).difference(held):
            store.drop_refs(f"converted/{tree}")
        has_refs = any(files for _, _, files in os.walk(store.path / "refs"))
        if not (has_refs or names_in(store.path / "worktrees")):
            (store.path / "HEAD").unlink(missing_ok=True)
            copying.delete(store.path / "indexes")  # before the objects that they name
            copying.delete(store.path)
            return
        store.scratch.mkdir()
        _reset_indexes(store, held)
        _repack(store)
        (store.path / _PRUNE_DUE).unlink(missing_ok=True)


def _held_snapshots(store: SnapshotStore) -> list[str]:
    """List the trees that threads hold. Those of the newest thread come last."""
    threads = store.ref_names("snapshots")
    return [tree for thread in threads for tree in store.ref_names(f"snapshots/{thread}")]


def _reset_indexes(store: SnapshotStore, held: list[str]) -> None:
    """Leave no index that names an object which is about to go."""
    for index in list(store.path.glob("indexes/*/*")):
        if index.name not in held:
            index.rename(draft := store.spare_path())
            # A reset keeps what git knows of the files that are the same in both trees.
            git = store.at(store.scratch, draft)
            if held and git.attempt("read-tree", "--reset", held[-1]).returncode == 0:
                draft.replace(index.with_name(held[-1]))
            disk.sync_path(index.parent)


def _repack(store: SnapshotStore) -> None:
    """Put all that is held in one pack. `git gc` would fail on a tree from a partial clone."""
    flags = ("-q", "--all", "--indexed-objects", "--missing=allow-any", "--delta-base-offset")
    packs = store.objects / "pack"
    made = {
        f"pack-{name}" for name in store.git.line("pack-objects", *flags, f"{packs}/pack").split()
    }
    disk.sync_path(packs)
    for file in packs.iterdir():
        if file.stem not in made:
            file.unlink(missing_ok=True)
    for folder in store.objects.iterdir():
        if folder != packs:
            copying.delete(folder)


def _create(path: Path) -> None:
    """Write what `git init --bare` would. Two processes may do so at once, and HEAD comes last."""
    is_sha256 = path.name.endswith(SHA256_SUFFIX)
    config = _CONFIG.format(version=int(is_sha256)) + _SHA256_CONFIG * is_sha256
    for part in ("objects/pack", "refs"):
        disk.make_folder(path / part)
    disk.create(path / "config", config.encode())
    disk.create(path / "info" / "attributes", _EXACT_BYTES.encode())
    disk.create(path / "HEAD", b"ref: refs/heads/main\n")


def _unpack_refs(path: Path) -> None:
    """Make each ref a file again, if someone has run `git pack-refs` in the store."""
    with suppress(FileNotFoundError, NotADirectoryError):
        for line in (path / "packed-refs").read_text().splitlines():
            target, _, name = line.partition(" ")
            if name.startswith("refs/") and not (path / name).exists():
                disk.create(path / name, f"{target}\n".encode())
        disk.remove(path / "packed-refs")


def _objects_of(git: Git) -> Path:
    return Path(git.line("rev-parse", "--path-format=absolute", "--git-path", "objects"))


def _link_or_copy(source: Path, destination: Path) -> None:
    """Copy an index with its time, by which git knows the entries that are too recent to trust."""
    try:
        os.link(source, destination)  # git replaces an index, and never writes into one
    except OSError:
        shutil.copy2(source, destination)
