"""The paths under a folder: those that git does not ignore in a repository, and all elsewhere."""

import os
import selectors
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from threadfork import limits

# A repository's own config may name programs: a file monitor, hooks, and a command to fetch with.
_LS_FILES = (
    *("git", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"),
    *("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard"),
)
_GIT_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_SUBMODULE_MODE = "160000"


def list_paths(root: str, cancelled: threading.Event) -> list[str]:
    """Relative paths, a folder's with a final slash. Shallow ones first if a bound is met."""
    deadline = time.monotonic() + limits.SEARCH_LISTING_SECONDS
    found: dict[str, None] = {}
    waiting = deque([""])
    while waiting and not cancelled.is_set() and time.monotonic() < deadline:
        prefix = waiting.popleft()
        for name in _children(os.path.join(root, prefix), deadline, is_root=not prefix):
            if len(found) >= limits.SEARCH_PATHS:
                return list(found)
            path = prefix + name
            if name.endswith("/") and path not in found:
                waiting.append(path)
            while path and path not in found:  # git names no folders
                found[path] = None
                path = path[: path.rfind("/", 0, -1) + 1]
    return list(found)


def _children(folder: str, deadline: float, *, is_root: bool) -> Iterator[str]:
    """A name that ends in a slash is a folder still to be listed."""
    is_repository = os.path.lexists(os.path.join(folder, ".git"))
    if is_root or is_repository:
        names = _ask_git(folder, deadline)
        # A root that its repository ignores was still asked for by name.
        if names or (is_repository and names is not None):
            yield from names
            return
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name != ".git":
                yield entry.name + "/" * entry.is_dir(follow_symlinks=False)


def _ask_git(folder: str, deadline: float) -> list[str] | None:
    """None where there is no repository, or no git."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    try:
        git = subprocess.Popen(
            _LS_FILES,
            cwd=folder,
            env=environment | _GIT_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return None
    output = bytearray()
    with git, selectors.DefaultSelector() as selector:
        assert git.stdout
        selector.register(git.stdout, selectors.EVENT_READ)
        while len(output) < limits.SEARCH_GIT_BYTES and selector.select(
            deadline - time.monotonic()
        ):
            if not (chunk := os.read(git.stdout.fileno(), limits.MIB)):
                break
            output += chunk
        else:
            git.kill()
    if git.returncode and not output:
        return None
    names = map(_name_in, os.fsdecode(bytes(output)).split("\0")[:-1])
    # From inside a submodule that is not checked out, git names the folder itself.
    return [name for name in names if not name.startswith(("./", "../", "/"))]


def _name_in(record: str) -> str:
    if record.startswith("? "):
        return record[2:]
    staged, _, name = record.partition("\t")
    return name + "/" * staged.startswith(_SUBMODULE_MODE, 2)
