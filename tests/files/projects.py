"""Real repositories, and a home to fork them from."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.workspaces import MergeOptions, Refusal, Request, Workspaces, new_id

LINES = "".join(f"line {number}\n" for number in range(1, 21))
LARGE = 10_000_001
THREAD = new_id()
PROVIDERS = ("git-worktree", "copy")


def git(folder, *args, check=True):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    local = ("-c", "protocol.file.allow=always", "--no-optional-locks")
    argv = ["git", *identity, *local, *map(str, args)]
    finished = subprocess.run(argv, cwd=folder, capture_output=True, check=False)
    assert not (check and finished.returncode), finished.stderr.decode()
    return os.fsdecode(finished.stdout).rstrip("\n")


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(folder, files=None):
    write(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files=None):
    folder.mkdir(parents=True)
    git(folder, "init", "-q", "-b", "main", "--template=")
    if files:
        commit(folder, files)
    return folder


def contents(folder):
    """Each file's bytes and whether it is executable, and each link's target."""
    found = {}
    for path in Path(folder).rglob("*"):
        name = path.relative_to(folder)
        if ".git" in name.parts:
            continue
        if path.is_symlink():
            found[str(name)] = os.readlink(path)
        elif path.is_file():
            found[str(name)] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return found


def git_state(folder):
    """What a fork, a snapshot and a merge must leave alone."""
    git_dir = Path(git(folder, "rev-parse", "--absolute-git-dir"))
    files = {n: (git_dir / n).read_bytes() for n in ("HEAD", "index") if (git_dir / n).exists()}
    return files, git(folder, "show-ref", "--head", "HEAD", "stash", check=False)


def objects_in(folder):
    """The files that hold a repository's objects, LFS's too."""
    return {path for path in (folder / ".git").rglob("objects/*/*") if path.is_file()}


def refusal(reason, call, *args, **kwargs):
    with pytest.raises(Refusal) as caught:
        call(*args, **kwargs)
    assert caught.value.reason == reason, caught.value.message
    return caught.value.message


def changed(result):
    return {change.path: change.status for change in result.files}


class Desk(Workspaces):
    def __init__(self, folder):
        self.home, self.root, self.threads = folder / "home", folder / "root", set()
        super().__init__(self.home, self.threads.__contains__, lambda _: ())

    def take(self, cwd, thread_id=THREAD):
        return self.snapshots.take(self.folder_around(str(cwd), str(self.root)), thread_id)

    def files_of(self, snapshot):
        """A snapshot's files, as `contents` gives them."""
        store, folder = self.home / "snapshots" / snapshot.store, self.home.with_name(new_id())
        folder.mkdir()
        index = f"--index-output={folder}.index"
        git(
            folder,
            "--git-dir",
            store,
            "--work-tree=.",
            "read-tree",
            "-u",
            "--reset",
            index,
            snapshot.tree,
        )
        return contents(folder)

    def merge(self, workspace_id, **options):
        return super().merge(workspace_id, MergeOptions(**options))

    def request(self, cwd, provider=None, files="current", name="try", config=None, root=None):
        root = str(root or self.root)
        return Request(new_id(), new_id(), str(cwd), name, provider, files, config or {}, root)

    def make(self, *args, **kwargs):
        with self.making(self.request(*args, **kwargs)) as made:
            self.threads.add(made.workspace.id)
        return made

    def fork(self, *args, **kwargs):
        """The workspace's id and its folder."""
        workspace = self.make(*args, **kwargs).workspace
        return workspace.id, Path(workspace.path)
