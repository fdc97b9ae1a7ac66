"""`Snapshots`: takes the snapshots of turns, finds them again, and frees them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.history.records import FilesSeen
from threadfork.refusal import Refusal
from threadfork.snapshots import filters
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import SHA256_SUFFIX, Folder, store_name
from threadfork.snapshots.journal import Journal
from threadfork.snapshots.store import (
    SnapshotStore,
    names_in,
    open_store,
    pack,
    prune,
    stores_in,
    unlocked_store,
)
from threadfork.system import disk, git
from threadfork.system.copying import size_of

WHEN_TAKEN = (
    "each turn of a stored thread takes one, unless they are off or its folder is `~` or `/`"
)

_PRUNE_SECONDS = 2.0  # that a delete waits for the store's other users
_UNSTORED = ".unstored"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A folder's files at one moment, as a git tree."""

    repository: str  # git's common dir, or a plain folder
    tree: str
    left_out: tuple[str, ...] = ()  # the first few of the large or unreadable files
    store: str | None = None  # None marks a tree of filtered bytes, which release 0.1.0 took

    @staticmethod
    def of(seen: FilesSeen) -> "Snapshot":
        return Snapshot(seen.repository, seen.tree, seen.left_out, seen.store)


class Snapshots:
    """The snapshots of one home. Every method blocks."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self.journal = Journal(home)
        self._too_large: dict[Path, Refusal] = {}
        self._packed: set[str] = set()  # stores that have not grown since `pack` looked

    def take(
        self, folder: Folder, thread_id: str, copying: Callable[[int], None] = lambda size: None
    ) -> Snapshot:
        """Take a snapshot, which the thread holds until `release`.

        `copying` is told now and then how many bytes are left to copy, and may raise to give up.
        """

        def progress(files: int, size: int) -> None:
            is_large = files > limits.SNAPSHOT_PLAIN_FILES or size > limits.SNAPSHOT_PLAIN_BYTES
            if is_large and not folder.repository:
                raise self._too_large.setdefault(folder.root, _too_large(folder.root))
            self._packed.discard(folder.store)
            copying(size)

        if folder.root in self._too_large and not folder.repository:  # even to list it is slow
            raise _too_large(folder.root)
        with (
            refusing("take a snapshot of", folder.root),
            open_store(self._home, folder.store) as store,
        ):
            with self.journal.reading(folder.root):
                taken = capture(store, folder, progress=progress)
            store.set_ref(f"snapshots/{thread_id}/{taken.tree}", taken.tree)
        left_out = sorted(taken.unread | taken.large)[: limits.SNAPSHOT_LEFT_OUT]
        return Snapshot(str(folder.identity), taken.tree, tuple(left_out), folder.store)

    def pack(self, name: str) -> None:
        """Pack a store, if it has grown enough."""
        if name not in self._packed:
            self._packed.add(name)
            pack(self._home, name)

    def load(self, snapshot: Snapshot, store: SnapshotStore, folder: Folder) -> str:
        """Return the tree of a snapshot's exact bytes, once it is in this folder's open store."""
        tree, lost = snapshot.tree, _lost(snapshot)
        if not tree.isalnum():
            raise lost
        if not store.has(tree):
            holder = next(
                (each for each in self._holders(snapshot, folder) if _has(each, tree)), None
            )
            if holder is None or (len(tree) == 64) != folder.store.endswith(SHA256_SUFFIX):
                raise lost
            store.fetch(holder, [tree])
        if snapshot.store:
            return tree
        for name in stores_in(self._home):
            other = unlocked_store(self._home, name)
            if (converted := other.ref(f"converted/{tree}")) and other.has(converted):
                if not store.has(converted):
                    store.fetch(other.git, [converted])
                return converted
        converted = filters.exact_tree(store, folder.repository, tree)
        if not store.is_read_only:
            store.set_ref(f"converted/{tree}", converted)
        return converted

    def _holders(self, snapshot: Snapshot, folder: Folder) -> list[git.Git]:
        """List where a tree may be: in any store, as projects move, or still in a repository."""
        first = snapshot.store or store_name(Path(snapshot.repository))
        names = sorted(stores_in(self._home), key=lambda name: name != first)
        repositories = () if snapshot.store else (Path(snapshot.repository), folder.identity)
        return [unlocked_store(self._home, name).git for name in names] + list(
            map(git.without_files, repositories)
        )

    def held(self) -> dict[str, set[str]]:
        """Return the trees that each thread holds."""
        trees: dict[str, set[str]] = {}
        for store in self._stores():
            for thread_id in store.ref_names("snapshots"):
                trees.setdefault(thread_id, set()).update(store.ref_names(f"snapshots/{thread_id}"))
        return trees

    @contextmanager
    def until_stored(self, thread_id: str) -> Iterator[None]:
        """Mark a thread that holds snapshots before it has a file. A failure leaves the mark."""
        disk.make_folder(self._home / "snapshots")
        (mark := self._mark(thread_id)).touch(0o600)
        yield
        with suppress(OSError):
            mark.unlink()

    def unstored(self) -> list[str]:
        """List the threads that `until_stored` has marked."""
        names = names_in(self._home / "snapshots")
        return [name.removesuffix(_UNSTORED) for name in names if name.endswith(_UNSTORED)]

    def unmark(self, thread_id: str, *, is_stored: bool) -> None:
        """Remove a mark that a failure has left. A thread that was never stored holds nothing."""
        for store in () if is_stored else self._stores():
            store.drop_refs(f"snapshots/{thread_id}")
        self._mark(thread_id).unlink(missing_ok=True)

    def release(self, keep: Mapping[str, Collection[str]]) -> None:
        """Let go of these threads' snapshots but for the trees given, and erase what none holds."""
        for store in self._stores():
            for thread_id, kept in keep.items():
                for tree in set(store.ref_names(f"snapshots/{thread_id}")).difference(kept):
                    store.drop_refs(f"snapshots/{thread_id}/{tree}")
                if not store.ref_names(f"snapshots/{thread_id}"):
                    store.drop_refs(f"snapshots/{thread_id}")
        self.prune(timeout=_PRUNE_SECONDS)

    def forget_operations(self, thread_ids: Collection[str]) -> None:
        """Let go of the files that would undo these deleted threads' operations."""
        for store in self._stores():
            for thread_id in thread_ids:
                store.drop_refs(f"operations/{thread_id}")

    def prune(self, *, always: bool = False, timeout: float = 0) -> None:
        """Erase what no ref holds any more. A store that fails is tried again the next time."""
        for name in stores_in(self._home):
            with suppress(OSError, Refusal):
                prune(self._home, name, always=always, timeout=timeout)

    def size(self) -> int:
        """Count the bytes of all stores."""
        return size_of(self._home / "snapshots")

    def _mark(self, thread_id: str) -> Path:
        return self._home / "snapshots" / f"{thread_id}{_UNSTORED}"

    def _stores(self) -> list[SnapshotStore]:
        return [unlocked_store(self._home, name) for name in stores_in(self._home)]


def _has(holder: git.Git, tree: str) -> bool:
    return (holder.folder / "objects").is_dir() and not holder.attempt(
        "cat-file", "-e", tree
    ).returncode


def _lost(snapshot: Snapshot) -> Refusal:
    message = f"the home no longer has that turn's snapshot of {snapshot.repository}"
    return Refusal("no-snapshot", f'{message}; use files "current"')


def _too_large(root: Path) -> Refusal:
    size = f"{limits.SNAPSHOT_PLAIN_FILES:,} files or {limits.SNAPSHOT_PLAIN_BYTES // 10**9} GB"
    message = f"{root} is no git repository, and holds over {size}"
    return Refusal("too-large", f"{message}; work in a smaller folder, or run `git init` there")
