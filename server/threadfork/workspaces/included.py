"""`.worktreeinclude`: ignored files that come along, and stay out of every tree."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from threadfork import limits
from threadfork.files.access import read_bounded
from threadfork.snapshots.folder import repository_at
from threadfork.snapshots.listing import INCLUDED, REBUILDABLE
from threadfork.system import copying
from threadfork.system.git import Git, joined, split
from threadfork.system.text import plain_text
from threadfork.workspaces.provider import Plan
from threadfork.workspaces.workspace import naming

_FILE = ".worktreeinclude"
_CACHES = tuple(f"{name}/" for name in REBUILDABLE if "cache" in name)  # nobody misses these


def patterns(source: Path) -> bytes:
    """Read the patterns of `.worktreeinclude`, which are in gitignore's syntax."""
    if not os.path.lexists(source / _FILE):
        return b""
    data = read_bounded(source / _FILE, limits.WORKSPACE_INCLUDE_BYTES)
    return plain_text(data, source / _FILE).encode()


def bring(plan: Plan, wanted: bytes, path: Path, state: Path) -> list[str]:
    """Copy what the patterns name and the source ignores. Returns warnings."""
    if not wanted.strip():
        return []
    source, fork = Git(plan.source), repository_at(path)
    (file := state / "patterns").write_bytes(wanted)
    named = source.fields("ls-files", "-z", "--others", "--ignored", f"--exclude-from={file}")
    file.unlink()
    named = [name for name in named if not plan.skips(name)]
    paths: set[str] = set()
    for name in _ignored(source, named):
        inner = copying.walk(plan.source / name, []) if name.endswith("/") else [""]
        paths.update(name + rest for rest in inner)
    above = {parent for name in paths for parent in copying.parents(name)}
    links = tuple(f"{parent}/" for parent in above if os.path.islink(path / parent))
    blocked = {name for name in paths if name.startswith(links)}
    paths -= blocked
    exposed = paths - _ignored(fork.git, sorted(paths)) if fork else set()
    paths -= exposed
    left = copying.copy_paths(plan.source, path, sorted(paths))
    tracked = set(fork.git.fields("ls-files", "-z")) if fork else set()
    for folder in (state, *([fork.notes] if fork else [])):
        folder.mkdir(exist_ok=True)
        (folder / INCLUDED).write_bytes(joined(paths - tracked))
    return [
        *naming(f"{_FILE} names these, but they could not be copied", [*left, *blocked]),
        *naming(
            f"{_FILE} names these, but the fork's .gitignore would let them be committed, "
            "so they were left behind",
            exposed,
        ),
    ]


def name_the_rest(plan: Plan, path: Path) -> list[str]:
    """Return a warning that names the ignored files which were not copied."""
    flags = ("--others", "--ignored", "--exclude-standard", "--directory", "--no-empty-directory")
    ignored = set(Git(plan.source).fields("ls-files", "-z", *flags))
    left = [
        name
        for top in ignored
        if not any(f"{parent}/" in ignored for parent in copying.parents(top.rstrip("/")))
        for name in _lacking(plan, path, top)
    ]
    return naming(f"git ignores these and {_FILE} does not name them, so they stayed behind", left)


def _lacking(plan: Plan, path: Path, top: str) -> Iterator[str]:
    """List the source's paths under `top` that the fork lacks, looking inside shared folders."""
    waiting = [top]
    while waiting:
        name = waiting.pop()
        if plan.skips(name) or name.endswith(_CACHES):
            continue
        if not os.path.lexists(f"{path}/{name.rstrip('/')}"):
            yield name
        elif name.endswith("/"):
            with suppress(OSError), os.scandir(plan.source / name) as entries:
                waiting += (
                    name + entry.name + "/" * entry.is_dir(follow_symlinks=False)
                    for entry in entries
                )


def _ignored(git: Git, paths: list[str]) -> set[str]:
    asked = joined(f"./{path}" for path in paths)  # a leading colon would be read as magic
    flags = ("--no-index", "-z", "--stdin")
    answer = git.run("check-ignore", *flags, stdin=asked, accept=(0, 1)).stdout
    return {path.removeprefix("./") for path in split(answer)}
