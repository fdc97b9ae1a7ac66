"""What do a workspace fork and a snapshot add to git's own work, on 10,000 files?

Exits non-zero if a fork takes more than 1.5 times a bare `git worktree add`, or a snapshot of an
unchanged tree more than twice `git status`, or a fork of a small project with a 300 MB virtual
environment more than 1.2 times `cp -a` of that environment. The two sides of each ratio take turns.
"""

import os
import platform
import random
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from threadfork.ids import new_id
from threadfork.limits import RACY_FOLDER_NS
from threadfork.system.copying import size_of
from threadfork.workspaces.service import Request, Workspaces

FILES, FILE_BYTES, EDITS = 10_000, 2048, 50
THREAD = new_id()
FORK_ROUNDS, SNAPSHOT_ROUNDS = 7, 40
MOST_FORK_RATIO, MOST_SNAPSHOT_RATIO, MOST_ENVIRONMENT_RATIO = 1.5, 2.0, 1.2
ENVIRONMENT_BYTES, SMALL_PROJECT_FILES = 300_000_000, 200


def git(folder, *args):
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0")
    return subprocess.check_output(["git", *identity, *map(str, args)], cwd=folder)


def build_repository(folder, files=FILES):
    text = random.Random(0)
    for number in range(files):
        path = folder / f"package{number % 20}" / f"module{number % 500}" / f"file{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.randbytes(FILE_BYTES // 2).hex("\n", 32))
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    git(folder, "gc", "-q")


def build_environment(project):
    """A real environment with the project as editable, filled up with copies of our own packages.

    So it has the mix of small and large files that installed packages have.
    """
    venv.create(folder := project / ".venv", symlinks=True, with_pip=True)
    (project / ".git/info/exclude").write_text(".venv\n")
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "project.pth").write_text(f"{project}\n")
    ours = sorted(path for path in Path(sysconfig.get_path("purelib")).iterdir() if path.is_dir())
    size = size_of(folder)
    for number, package in enumerate(cycle(ours)):
        if size >= ENVIRONMENT_BYTES:
            break
        size += size_of(shutil.copytree(package, packages / f"{number}_{package.name}"))
    return folder


def edit(folder):
    for number, path in enumerate(sorted(folder.glob("package0/*/*"))[:EDITS]):
        path.write_text("edited\n")
        path.with_name(f"untracked{number}.txt").write_text("new\n")


def settle(folder):
    """Git reads again each file that is as recent as its index, which would flatter us."""
    time.sleep(RACY_FOLDER_NS / 1e9)
    git(folder, "status")


def timed(action, *args):
    began = time.perf_counter()
    result = action(*args)
    return result, (time.perf_counter() - began) * 1000


def make_fork(workspaces, source, scratch):
    root = str(scratch / "forks")
    request = Request(new_id(), new_id(), str(source), None, None, "current", {}, root)
    with workspaces.making(request) as made:
        return Path(made.workspace.path)


def time_forks(workspaces, source, scratch):
    fork = partial(make_fork, workspaces, source, scratch)

    def bare():
        git(source, "worktree", "add", "-q", folder := scratch / "bare" / new_id())
        return folder

    assert git(fork(), "status", "-s") == git(source, "status", "-s")
    return in_turns(fork, bare)


def time_environment(workspaces, scratch):
    build_repository(source := scratch / "small", SMALL_PROJECT_FILES)
    environment, fork = build_environment(source), partial(make_fork, workspaces, source, scratch)
    files = sum(len(names) for _, _, names in os.walk(environment))
    print(f"An environment of {size_of(environment) / 1e6:.0f} MB in {files:,} files, and `cp -a`:")

    def bare():
        subprocess.check_call(["cp", "-a", environment, folder := scratch / new_id()])
        return folder

    first = fork()
    asked = [first / ".venv/bin/python", "-c", "import sys; print(sys.path[-1], end='')"]
    assert subprocess.check_output(asked) == bytes(first)
    os.sync()
    return in_turns(fork, bare)


def in_turns(fork, bare):
    """The median times of two ways to make a folder."""
    times = {fork: [], bare: []}
    for number in range(FORK_ROUNDS):
        for side in (fork, bare) if number % 2 else (bare, fork):
            folder, elapsed = timed(side)
            times[side].append(elapsed)
            shutil.rmtree(folder)
    return median(times[fork]), median(times[bare])


def take(workspaces, source):
    return workspaces.snapshots.take(workspaces.folder_around(str(source), None), THREAD)


def time_snapshots(workspaces, source):
    ours, theirs, first = [], [], take(workspaces, source)
    for _ in range(SNAPSHOT_ROUNDS):
        snapshot, elapsed = timed(take, workspaces, source)
        assert snapshot == first
        ours.append(elapsed)
        theirs.append(timed(git, source, "status")[1])
    return median(ours), median(theirs)


def report(label, ours, theirs, most):
    print(f"{label:<28}{ours:>9.1f}{theirs:>9.1f}{ours / theirs:>8.2f}{most:>8.1f}")
    return ours / theirs <= most


def main():
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    version = git(".", "--version").decode().strip()
    print(f"{platform.platform()}, {os.cpu_count()} cores, {version}, {FILES:,} files")
    print(f"{'median, ms':<28}{'ours':>9}{'bare':>9}{'ratio':>8}{'limit':>8}")
    scratch, met = Path(tempfile.mkdtemp()).resolve(), []
    try:
        build_repository(source := scratch / "project")
        workspaces = Workspaces(scratch / "home", lambda _: True, lambda _: ())
        settle(source)
        print(f"{'the first snapshot':<28}{timed(take, workspaces, source)[1]:>9.1f}")
        for state in ("clean", f"{2 * EDITS} changes"):
            settle(source)
            met.append(
                report(
                    f"snapshot, {state}", *time_snapshots(workspaces, source), MOST_SNAPSHOT_RATIO
                )
            )
            met.append(
                report(f"fork, {state}", *time_forks(workspaces, source, scratch), MOST_FORK_RATIO)
            )
            edit(source)
        times = time_environment(workspaces, scratch)
        met.append(report("fork, with the environment", *times, MOST_ENVIRONMENT_RATIO))
    finally:
        shutil.rmtree(scratch)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
