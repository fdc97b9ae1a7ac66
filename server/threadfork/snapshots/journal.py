"""Changes the user's files, all or none, even across a kill. Patches and operations use it.

New files wait in a scratch folder near their place. Each old file is first moved into that folder,
and only then checked, so a save can never slip in between the check and the change. The new file
is then linked in, which fails if the user has saved a file there meanwhile.

The journal is a file in the home, `journal/<folder>-<id>.<state>`, that lists the steps:

staging   no file of the user's has changed yet
applying  some may have
undoing   the old files are being put back
done      all are in place, and only the scratch folders are left
"""

import hashlib
import json
import logging
import os
import shutil
import stat
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.snapshots import nofollow
from threadfork.snapshots.folder import path_key
from threadfork.snapshots.store import names_in
from threadfork.system import disk
from threadfork.system.locks import Lock

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class NewFile:
    """What a path is to hold."""

    version: str
    read: Callable[[], Iterable[bytes]]
    mode: int | None = None  # None follows the umask
    like: Path | None = None  # the file whose owner and extended attributes it takes


@dataclass(frozen=True, slots=True)
class Replacement:
    """One file's change. `before` is the version that must be there, and `path` is a real path."""

    path: Path
    before: str | None
    after: NewFile | None


class FileChanged(Exception):
    """A file was not as expected, so the change was undone. The argument is its path."""


def version_of(blob_id: str, *, is_link: bool) -> str:
    """Name one state of a file, by git's id for its bytes."""
    return f"{'link' if is_link else 'file'}:{blob_id}"


def version_of_bytes(data: bytes, *, is_link: bool) -> str:
    return version_of(_blob_id("sha256", len(data), [data]), is_link=is_link)


class Journal:
    """The unfinished changes of one home, and the locks that keep readers from seeing them."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._folder = home / "journal"
        self.kept = self._folder / "kept"  # versions whose place the user had taken meanwhile

    @contextmanager
    def reading(self, root: Path) -> Iterator[None]:
        """Keep changes out of a project's folder, in which none is half done."""
        while True:
            self.settle(root)
            with self._lock(path_key(root), shared=True):
                if not self._entries(path_key(root)):
                    yield
                    return

    @contextmanager
    def writing(self, root: Path) -> Iterator[None]:
        """Keep readers and other changes out of a project's folder. `apply` needs this."""
        self.settle(root)
        with self._lock(path_key(root)):
            self._settle(path_key(root))
            yield

    def apply(
        self,
        root: Path,
        replacements: Sequence[Replacement],
        *,
        prune: Collection[Path] = (),
        renames: Sequence[tuple[Path, Path]] = (),
    ) -> None:
        """Make all the replacements, or raise FileChanged or OSError and make none.

        With them, the folders in `prune` go if they are empty, and the files of the home in
        `renames` get their new names.
        """
        name = os.urandom(8).hex()
        # Removals go first, because a new folder may take a removed file's name.
        ordered = sorted(replacements, key=lambda each: each.after is not None)
        in_home = [[str(path.relative_to(self.home)) for path in pair] for pair in renames]
        steps, made = _steps(ordered, f".threadfork-{name}")
        plan = _Plan(str(root), steps, made, sorted(map(str, prune)), in_home)
        change = _Change(self, self._folder / f"{path_key(root)}-{name}.staging", plan)
        disk.create(change.file, plan.encoded())
        try:
            change.stage(ordered)
            change.carry_out()
        except BaseException:
            with _unfinished(root):
                change.finish(self.home)
            raise
        with suppress(OSError):  # the files are in place, and the next `settle` clears up
            change.finish(self.home)

    def settle(self, folder: Path | str) -> None:
        """Wait for the changes in or around a folder, and settle those whose server has died."""
        for file in self._entries():
            with suppress(FileNotFoundError, ValueError):  # `recover` reports a damaged one
                cwd = Path(os.path.realpath(folder))
                root = self._follow(file, cwd)
                if root.is_dir() and (root.is_relative_to(cwd) or cwd.is_relative_to(root)):
                    with self._lock(path_key(root)):
                        self._settle(path_key(root))

    def recover(self) -> None:
        """Settle every change whose server has died, without waiting for any other."""
        for file in self._entries():
            with suppress(OSError, ValueError):
                self._follow(file, Path.cwd())
        for key in {file.name.partition("-")[0] for file in self._entries()}:
            try:
                with self._lock(key, timeout=0):
                    self._settle(key)
            except BlockingIOError:
                continue
            except (OSError, Refusal) as error:
                _log.warning("%s", error)

    def _follow(self, file: Path, cwd: Path) -> Path:
        """Return a change's folder. If that has moved to around `cwd`, the journal is updated."""
        plan = _read(file)
        root, scratch = Path(plan.root), {Path(step.stem).parent for step in plan.steps}
        if any(map(Path.is_dir, scratch)):
            return root
        within = [folder.relative_to(root) for folder in scratch if folder.is_relative_to(root)]
        for place in (cwd, *cwd.parents):
            if place != root and any((place / folder).is_dir() for folder in within):
                with self._lock(path_key(root)):
                    moved = file.with_name(f"{path_key(place)}-{file.name.partition('-')[2]}")
                    if file.exists() and not moved.exists():
                        disk.create(moved, plan.moved_to(place).encoded())
                    disk.remove(file)
                return place
        return root

    def abandoned(self) -> list[str]:
        """Describe each change whose server has died, and what will become of it."""
        found: list[str] = []
        for key in sorted({file.name.partition("-")[0] for file in self._entries()}):
            with suppress(BlockingIOError), self._lock(key, shared=True, timeout=0):
                found += map(_described, self._entries(key))
        return found

    def _settle(self, key: str) -> None:
        for file in self._entries(key):
            try:
                plan = _read(file)
            except ValueError:
                raise Refusal("change-unfinished", _described(file)) from None
            with _unfinished(Path(plan.root)):
                change = _Change(self, file, plan)
                if file.suffix == ".applying" and change.is_worth_finishing():
                    with suppress(FileChanged, OSError):
                        change.carry_out(is_recovery=True)
                change.finish(self.home)

    def _entries(self, key: str = "") -> list[Path]:
        names = names_in(self._folder)
        return [self._folder / name for name in names if "." in name and name.startswith(key)]

    def _lock(self, key: str, *, shared: bool = False, timeout: float | None = None) -> Lock:
        disk.make_folder(self._folder / "locks")
        return Lock(self._folder / "locks" / key, shared=shared, timeout=timeout)


def _described(file: Path) -> str:
    with suppress(ValueError):
        if os.path.isdir(root := _read(file).root):
            return f"a change to the files in {root} was cut short; the next server clears it up"
        advice = f"run `threadfork doctor --fix` in its new place, or if it is gone delete {file}"
        return f"{root} was moved during a merge or a patch; {advice}"
    return f"the journal {file} is damaged; look for `.threadfork-*` in the project, then delete it"


@contextmanager
def _unfinished(root: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"a change to the files in {root} is half done, and cannot be undone ({error})"
        advice = "remove the cause, and run `threadfork doctor --fix`"
        raise Refusal("change-unfinished", f"{message}; {advice}") from None


@dataclass(frozen=True, slots=True)
class _Step:
    """One replacement. It may have these files in the scratch folder:

    new   what is to take the place
    old   what was there
    copy  the old bytes, once `old` itself is being overwritten
    out   what an undo has taken from the place
    """

    path: str
    stem: str  # of those files
    before: str | None
    after: str | None
    in_place: bool  # the old file gets the new bytes, so that its hard links see them

    @property
    def place(self) -> Path:
        return Path(self.path)

    def spare(self, kind: str) -> Path:
        return Path(f"{self.stem}.{kind}")

    def has(self, kind: str) -> bool:
        return nofollow.status(self.spare(kind)) is not None

    def is_done(self) -> bool:
        if not nofollow.status(Path(self.stem).parent) or (self.before and not self.has("old")):
            return False
        placed = self.spare("old" if self.has("copy") else "new")
        return not self.has("new") or nofollow.is_same_file(placed, self.place)

    def carry_out(self) -> None:
        old, new = self.spare("old"), self.spare("new")
        if self.before and not self.has("copy"):
            if not self.has("old"):
                nofollow.rename(self.place, old)
            if nofollow.is_being_written(old) or not _holds(old, self.before):
                raise FileChanged(self.path)
        if self.in_place:
            if not self.has("copy"):
                nofollow.unlink(draft := self.spare("draft"))
                nofollow.create(draft, nofollow.pieces(old), stat.S_IMODE(old.lstat().st_mode))
                nofollow.rename(draft, self.spare("copy"))
                disk.sync_path(old.parent)
            nofollow.overwrite(old, new)
            nofollow.move_in(old, self.place, stays=True)
            nofollow.unlink(new)
        elif self.after:
            nofollow.move_in(new, self.place)


@dataclass(frozen=True, slots=True)
class _Plan:
    """What the journal file holds."""

    root: str
    steps: list[_Step]
    made: list[str]  # folders that the new files need
    prune: list[str]
    renames: list[list[str]]

    def encoded(self) -> bytes:
        return json.dumps(asdict(self)).encode()  # orjson cannot carry a path that is not UTF-8

    def moved_to(self, root: Path) -> "_Plan":
        def moved(path: str) -> str:
            return (
                str(root / Path(path).relative_to(self.root))
                if Path(path).is_relative_to(self.root)
                else path
            )

        steps = [replace(step, path=moved(step.path), stem=moved(step.stem)) for step in self.steps]
        return _Plan(
            str(root), steps, [*map(moved, self.made)], [*map(moved, self.prune)], self.renames
        )


def _read(file: Path) -> _Plan:
    try:
        stored = json.loads(file.read_bytes())
        return _Plan(**stored | {"steps": [_Step(**step) for step in stored["steps"]]})
    except (KeyError, TypeError) as error:
        raise ValueError(error) from None


def _steps(replacements: Sequence[Replacement], scratch: str) -> tuple[list[_Step], list[str]]:
    """Return the steps, and the folders that they will make."""
    paths = {each.path for each in replacements}
    found = {path: status for path in paths if (status := nofollow.status(path))}
    uses = Counter((status.st_dev, status.st_ino) for status in found.values())
    steps, made = [], set[str]()
    for number, each in enumerate(replacements):
        # The scratch folder is in the nearest folder that stays, and so on the same disk.
        above = each.path.parents[::-1]
        staying = list(takewhile(lambda folder: folder not in paths and folder.is_dir(), above))
        made.update(map(str, above[len(staying) :]))
        after, old = each.after.version if each.after else None, found.get(each.path)
        in_place = (
            old is not None
            and all(version and not _is_link(version) for version in (each.before, after))
            and uses[old.st_dev, old.st_ino] == 1
            and (
                old.st_nlink > 1
                or (not nofollow.COPIES_ATTRIBUTES and os.access(each.path, os.W_OK))
            )
        )
        stem = str(staying[-1] / scratch / str(number))
        steps.append(_Step(str(each.path), stem, each.before, after, in_place))
    return steps, sorted(made)


class _Change:
    """Carries out or undoes one plan. Each method can be repeated after a kill."""

    def __init__(self, journal: Journal, file: Path, plan: _Plan) -> None:
        self.file = file
        self._kept = journal.kept / file.stem
        self._plan = plan
        self._scratch = {Path(step.stem).parent for step in plan.steps}

    def stage(self, replacements: Sequence[Replacement]) -> None:
        for folder in self._scratch:
            nofollow.make_private_folder(folder)
            nofollow.create(folder / ".gitignore", [b"*\n"], None)
        for step, replacement in zip(self._plan.steps, replacements, strict=True):
            if (new := replacement.after) and _is_link(new.version):
                nofollow.create_link(step.spare("new"), b"".join(new.read()))
            elif new:
                nofollow.create(step.spare("new"), new.read(), new.mode, new.like)
        self._enter("applying")

    def carry_out(self, *, is_recovery: bool = False) -> None:
        for step in self._plan.steps:
            try:
                if not (is_recovery and step.is_done()):
                    step.carry_out()
            except (FileNotFoundError, FileExistsError, NotADirectoryError):
                raise FileChanged(step.path) from None
        for step in self._plan.steps:
            # A program that had the old file open may have written to it since.
            if step.before and not step.in_place and not _holds(step.spare("old"), step.before):
                raise FileChanged(step.path)
            # An editor may have saved its older text over ours.
            if not (is_recovery or _holds(step.place, step.after)):
                raise FileChanged(step.path)
        self._enter("done")

    def is_worth_finishing(self) -> bool:
        """Whether all files are in place, or the user has built on one of them."""
        done = [step for step in self._plan.steps if step.is_done()]
        edited = [step for step in done if not _holds(step.place, step.after)]
        if any(_holds(step.place, step.before) for step in edited):
            return False  # the user has begun to put the files back
        return bool(edited) or len(done) == len(self._plan.steps)

    def finish(self, home: Path) -> None:
        """Undo the change unless it is done, and clear up."""
        os.stat(self._plan.root)  # the journal must stay until a project that has moved is found
        if self.file.suffix in (".applying", ".undoing"):
            self._undo()
        is_done = self.file.suffix == ".done"
        for source, destination in self._plan.renames:
            with suppress(FileNotFoundError):
                if is_done:
                    (home / source).replace(home / destination)
                    disk.sync_path((home / destination).parent)
                else:
                    (home / source).unlink()
        for folder in self._scratch:
            nofollow.remove_tree(folder)
        nofollow.remove_empty(self._plan.prune if is_done else ())
        disk.remove(self.file)

    def _undo(self) -> None:
        self._enter("undoing")
        for step in self._plan.steps:
            out, old = step.spare("out"), step.spare("old")
            if step.after and step.is_done() and not step.has("out") and not step.place.is_dir():
                with suppress(FileNotFoundError, NotADirectoryError):
                    nofollow.rename(step.place, out)
            if step.has("out") and not _holds(out, step.after):  # it is the user's by now
                if step.has("copy") and nofollow.is_same_file(out, old):
                    nofollow.rename(step.spare("copy"), old)
                self._put_back(step, "out")
            nofollow.unlink(out)
        nofollow.remove_empty(self._plan.made)
        for step in self._plan.steps:
            if step.has("old"):
                if step.has("copy") and not _holds(step.spare("old"), step.before):
                    nofollow.overwrite(step.spare("old"), step.spare("copy"))
                nofollow.unlink(step.spare("copy"))
                self._put_back(step, "old")
        self._enter("staging")  # as at first, only the scratch folders differ from the user's files

    def _put_back(self, step: _Step, kind: str) -> None:
        """Move a file back to its place, or to the home if the user has saved another there."""
        spare = step.spare(kind)
        try:
            nofollow.move_in(spare, step.place)
        except (FileExistsError, NotADirectoryError):
            if not all(_holds(path, step.before) for path in (spare, step.place)):
                kept = self._kept / kind / step.place.relative_to("/")
                disk.make_folder(kept.parent)
                shutil.move(spare, kept)
                _log.warning(
                    "%s was saved during a change; an earlier version is %s", step.path, kept
                )

    def _enter(self, state: str) -> None:
        """Record a new state, once all that led to it is on disk."""
        paths = (*self._plan.made, *(step.path for step in self._plan.steps))
        for folder in self._scratch.union(Path(path).parent for path in paths):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                disk.sync_path(f"{folder}/")
        self.file = self.file.rename(self.file.with_suffix(f".{state}"))
        disk.sync_path(self.file.parent)


def _is_link(version: str) -> bool:
    return version.startswith("link:")


def _holds(path: Path, version: str | None) -> bool:
    """Whether the file or link at a path is this version. None stands for no file and no link."""
    found = nofollow.status(path)
    if found is None or stat.S_ISDIR(found.st_mode):
        return version is None
    is_link = stat.S_ISLNK(found.st_mode)
    if version is None or not (is_link or stat.S_ISREG(found.st_mode)):
        return False
    algorithm = "sha1" if len(version.partition(":")[2]) == 40 else "sha256"
    try:
        data = [nofollow.read_link(path)] if is_link else nofollow.pieces(path)
        return version == version_of(_blob_id(algorithm, found.st_size, data), is_link=is_link)
    except (FileNotFoundError, PermissionError, Refusal):
        return False


def _blob_id(algorithm: str, size: int, data: Iterable[bytes]) -> str:
    digest = hashlib.new(algorithm, b"blob %d\0" % size, usedforsecurity=False)
    for piece in data:
        digest.update(piece)
    return digest.hexdigest()
