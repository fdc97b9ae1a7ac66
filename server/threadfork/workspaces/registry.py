"""What the home knows of each workspace.

workspaces/<id>.json          its entry, which outlives the thread and the files
workspaces/<id>/              its locks, and what a removal kept
workspaces/pending/<id>.<job> a job that has begun and not ended
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from threadfork.ids import is_uuid
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Folder, folder_at, repository_at, store_name
from threadfork.system import disk
from threadfork.system.locks import Lock
from threadfork.workspaces.workspace import Workspace

Job = Literal["name", "make", "merge", "remove"]  # only release 0.1.0 noted a merge here
_JOBS: tuple[Job, ...] = get_args(Job)


@dataclass(frozen=True, slots=True)
class Registration:
    """What the home stores about one workspace."""

    workspace: Workspace
    repository: str | None  # the source's common dir
    head: str | None  # the source's commit when the fork was made
    store: str  # the snapshot store of its base
    fingerprint: str | None  # of the source's folder, by which it is found after a move
    has_git: bool = False

    @property
    def path(self) -> Path:
        return Path(self.workspace.path)

    @property
    def source(self) -> Path:
        return Path(self.workspace.source_path)

    @property
    def is_fork_of_a_workspace(self) -> bool:
        return self.source.parent.parent == self.path.parent.parent

    def now(self) -> Workspace:
        """Return the workspace with its present status.

        It is missing if it has lost its repository. Otherwise a folder that was deleted and made
        again would look as if the fork had deleted every file.
        """
        if self.workspace.status == "removed":
            return self.workspace
        is_there = repository_at(self.path) if self.has_git else os.path.isdir(self.path)
        return self.workspace if is_there else replace(self.workspace, status="missing")


def fingerprint(folder: Path) -> str | None:
    """Name a folder in a way that a rename does not change. None if there is no such folder."""
    with suppress(OSError):
        if folder.is_dir():
            return f"{folder.stat().st_ino}-{disk.birth_of(folder)}"
    return None


class Registry:
    """Reads and writes the home's `workspaces` folder."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._folder = home / "workspaces"
        self._pending = self._folder / "pending"

    def state(self, workspace_id: str) -> Path:
        return self._folder / workspace_id

    def folder(self, entry: Registration, root: Path) -> Folder:
        """Describe a workspace's folder or its source's, for a capture into its store."""
        ours = (self.home, entry.path.parent, entry.path.parent.parent)
        return folder_at(root, entry.store, (path for path in ours if path != root))

    def lock(
        self, workspace_id: str, name: str, *, shared: bool = False, wait: bool = True
    ) -> Lock:
        disk.make_folder(self.state(workspace_id))
        path = self.state(workspace_id) / f"{name}.lock"
        return Lock(path, shared=shared, timeout=None if wait else 0)

    def ids(self) -> list[str]:
        stems = (name.removesuffix(".json") for name in _names(self._folder) if "." in name)
        return list(filter(is_uuid, stems))

    def read(self, workspace_id: str) -> Registration | None:
        return _read(self._folder / f"{workspace_id}.json") if is_uuid(workspace_id) else None

    def entries(self) -> list[Registration]:
        """Return the entries that can be read, oldest first."""
        found = []
        for workspace_id in self.ids():
            with suppress(Refusal):
                found.append(self.read(workspace_id))
        return list(filter(None, found))

    def write(self, entry: Registration) -> None:
        disk.create(self._folder / f"{entry.workspace.id}.json", _encode(entry))

    def forget(self, workspace_id: str) -> None:
        (self._folder / f"{workspace_id}.json").unlink(missing_ok=True)

    def begin(self, job: Job, entry: Registration) -> None:
        disk.make_folder(self._pending)
        marker = _encode(entry, begun_in=self._pending.stat().st_ino)
        disk.create(self._pending / f"{entry.workspace.id}.{job}", marker)

    def was_begun_here(self, job: Job, workspace_id: str) -> bool:
        """False in a copy of the home. The original may have finished the job, and gone on."""
        here = self._pending.stat().st_ino
        marker = json.loads((self._pending / f"{workspace_id}.{job}").read_bytes())
        return bool(marker.get("begun_in", here) == here)

    def named(self, workspace_id: str) -> None:
        """Record that we created the folder, so that recovery from a crash may delete it."""
        marker = self._pending / f"{workspace_id}.name"
        marker.rename(marker.with_suffix(".make"))
        disk.sync_path(self._pending)

    def end(self, job: Job, workspace_id: str) -> None:
        with suppress(FileNotFoundError):
            (self._pending / f"{workspace_id}.{job}").unlink()
            disk.sync_path(self._pending)

    def begun(self, job: Job, workspace_id: str) -> Registration | None:
        return _read(self._pending / f"{workspace_id}.{job}")

    def pending(self) -> list[tuple[Job, str]]:
        names = [name.partition(".") for name in _names(self._pending)]
        return [(job, i) for job in _JOBS for i, _, kind in names if kind == job and is_uuid(i)]


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _encode(entry: Registration, **more: int) -> bytes:
    """Encode an entry with `json`, because orjson cannot carry a path that is not UTF-8."""
    return json.dumps(asdict(entry) | more, indent=2).encode() + b"\n"


def _read(file: Path) -> Registration | None:
    try:
        stored = json.loads(file.read_bytes())
        fields = {"copies": (), "python_path": (), **stored["workspace"]}
        fields = {name: fields[name] for name in Workspace.__dataclass_fields__}
        fields["copies"] = tuple(dict(fields["copies"]).items())
        fields["python_path"] = tuple(fields["python_path"])
        workspace, repository = Workspace(**fields), stored["repository"]
        store = stored.get("store") or store_name(Path(repository or workspace.source_path))
        entry = Registration(
            workspace,
            repository,
            stored["head"],
            store,
            stored.get("fingerprint"),
            stored["has_git"],
        )
        if not (entry.path.is_absolute() and entry.source.is_absolute()):
            raise ValueError("a path is not absolute")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        message = f"cannot read the workspace's entry {file} ({error}); restore or delete that file"
        raise Refusal("workspace-damaged", message) from None
    return entry
