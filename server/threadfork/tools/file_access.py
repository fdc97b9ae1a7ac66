"""Applies a thread's bounds to the files as they are now, and adds what is always protected."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from threadfork import limits
from threadfork.config.home import codex_home
from threadfork.config.permissions import Access, is_pattern
from threadfork.files.access import refusing
from threadfork.files.repository import git_folders, up_to_project_root
from threadfork.tools.bounds import ROOT, STRICTEST_FIRST, Bounds, access_at, with_parents
from threadfork.tools.credentials import blanked_files, credential_paths

# Programs outside the sandbox obey what is in these, so they are read-only at any depth.
_GIT = ".git"
_AGENT_FOLDERS = (".codex", ".agents", ".threadfork")
PROTECTED_NAMES = (_GIT, *_AGENT_FOLDERS, ".aws")
_STEERING = ("config.toml", "hooks.json", "rules", "skills", "AGENTS.md", "AGENTS.override.md")
_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")


@dataclass(slots=True)
class FileAccess:
    """The access that a thread has to each path. The deepest entry at or above a path decides.

    All paths are real: they hold no symlink and no `..`.
    """

    entries: dict[Path, Access] = field(default_factory=dict)
    links: dict[Path, str] = field(default_factory=dict)  # on the way to an entry, with their text
    reserved: set[Path] = field(default_factory=set)  # entries that a command must not create
    fixed: set[Path] = field(default_factory=set)  # folders that a command sees no new entry of
    blanked: dict[Path, bytes] = field(default_factory=dict, repr=False)  # what a command reads
    protected_names: tuple[str, ...] = ()
    _real_folders: dict[Path, Path] = field(default_factory=dict, repr=False)

    def at(self, path: Path) -> Access:
        return access_at(path, self.entries)

    def hides(self, path: Path) -> bool:
        """Whether the server's own tools must keep a real path from the model."""
        is_ours = bool(self.protected_names) and path.is_relative_to("/proc")  # the server's keys
        return is_ours or path in self.blanked or "deny" in (self.at(path), self._in_any_case(path))

    def may_write(self, path: Path) -> bool:
        """Whether the server's own tools may write a path whose folder is real."""
        if self.hides(path) or path in self.links or self._in_any_case(path) != "write":
            return False
        root = next((each for each in (path, *path.parents) if each in self.entries), ROOT)
        names = map(str.lower, path.relative_to(root).parts)
        return self.at(path) == "write" and not any(name in self.protected_names for name in names)

    def resolve(self, path: Path) -> Path:
        """The real path. Each link on the way is noted, since a new one would lead elsewhere."""
        if path.name in ("", "..") or os.path.islink(path):
            return self._follow(path)
        if (folder := path.parent) not in self._real_folders:
            self._real_folders[folder] = self._follow(folder)
        return (
            path if self._real_folders[folder] == folder else self._real_folders[folder] / path.name
        )

    def _follow(self, path: Path) -> Path:
        real, hops, pending = ROOT, 0, list(reversed(path.parts))
        while pending:
            step = real.parent if (name := pending.pop()) == ".." else real / name
            if hops < limits.LINK_HOPS and os.path.islink(step):
                self.links[step] = os.readlink(step)
                pending += reversed(Path(self.links[step]).parts)
                hops += 1
            else:
                real = step
        return real

    def _in_any_case(self, path: Path) -> Access:
        """Some file systems ignore case."""
        strictest_last = sorted(self.entries.items(), key=lambda e: -STRICTEST_FIRST.index(e[1]))
        folded = {Path(str(entry).casefold()): access for entry, access in strictest_last}
        return access_at(Path(str(path).casefold()), folded)


def file_access(bounds: Bounds, *, for_writing: bool = True) -> FileAccess:
    """Work out the access to each path. Blocks.

    Projects are searched for what must stay read-only only if `for_writing` is set.
    """
    files = FileAccess(protected_names=PROTECTED_NAMES if bounds.protective else ())
    for access in reversed(STRICTEST_FIRST):
        paths = [path for path in bounds.granted if bounds.granted[path] == access]
        files.entries |= dict.fromkeys(map(files.resolve, paths), access)
    files.reserved = {path for path, access in files.entries.items() if access != "write"}
    for path in _matches(bounds.denied_patterns):
        files.entries[files.resolve(path)] = "deny"
    closed = list(_matches(bounds.forbidden))
    if bounds.protective:
        named = {files.resolve(path) for path in bounds.named}
        repositories = _protect_settings(files, bounds, named) if for_writing else []
        _hide_credentials(files, bounds, named, repositories)
        files.fixed |= {files.resolve(path).parent for path in bounds.config_files}
        closed += (*bounds.config_files, *bounds.private_paths)
    for path in map(files.resolve, closed):
        files.entries = {p: a for p, a in files.entries.items() if path not in with_parents(p)}
        files.entries[path] = "deny"
        files.reserved.add(path)
    return files


def _hide_credentials(
    files: FileAccess, bounds: Bounds, named: set[Path], repositories: list[Path]
) -> None:
    opened = {files.resolve(path) for path in bounds.opened}
    home = files.resolve(Path.home())
    hidden = set[Path]()
    for path in map(files.resolve, credential_paths()):
        is_device = os.access(path, os.F_OK) and not (path.is_file() or path.is_dir())
        if not (is_device or path in with_parents(home) or files.at(path) == "deny"):
            hidden.add(path)
    inside = {p: files.at(p) for p in opened if any(each in hidden for each in p.parents)}
    files.entries |= dict.fromkeys(hidden - named - opened, "deny")
    files.entries |= inside
    blanked = blanked_files([folder / "config" for folder in repositories])
    files.blanked = {
        path: text
        for path, text in blanked.items()
        if path not in named | opened and files.at(path) != "deny"
    }


def _protect_settings(files: FileAccess, bounds: Bounds, named: set[Path]) -> list[Path]:
    """Make repositories and agents' settings read-only. Returns the repositories' own folders."""
    projects = [files.resolve(path) for path in bounds.projects]
    roots = [path for path, access in files.entries.items() if access == "write"]
    for root in roots:
        if _GIT in root.parts and not any(map(root.is_relative_to, named)):
            files.entries[root] = "read"
    # A temporary folder is shared with other programs, so no name is reserved in it.
    missing = [project / _GIT for project in projects if project != ROOT]
    folders = (Path(each) for project in projects for each in up_to_project_root(project))
    missing += (folder / name for folder in folders if folder != ROOT for name in _AGENT_FOLDERS)
    missing += (path.parent for path in bounds.config_files)
    around = (f / name for root in roots for f in (root, *root.parents) for name in PROTECTED_NAMES)
    found = [*filter(os.path.lexists, (*around, codex_home())), *_nested(files, projects)]
    repositories = [each for git in found if git.name == _GIT for each in git_folders(git)]

    def protect(path: Path, *, reserve: bool = True) -> None:
        real = files.resolve(path)
        if real not in named and real not in roots and files.at(real) == "write":
            files.entries[real] = "read"
            files.reserved |= {real} if reserve else set()

    for path in (*missing, *found, *repositories):
        protect(path)
    for folder in (*found, *missing):
        if folder.name != _GIT and files.resolve(folder) not in named:
            files.fixed |= {files.resolve(folder)} & set(roots)
            # These matter where the folder is itself a project, or where they are links.
            for path in (*(folder / name for name in _STEERING), *folder.glob("rules/*.rules")):
                protect(path)
    for folder in repositories:
        protect(folder / "config", reserve=False)
        protect(folder / "hooks", reserve=False)
    return repositories


def _nested(files: FileAccess, projects: list[Path]) -> Iterator[Path]:
    """What has a protected name, at any depth in the projects."""
    skipped = {*_KERNEL_FOLDERS, *(str(p) for p in files.entries if files.at(p) != "write")}
    pending = list({str(project) for project in projects} - skipped)
    skipped.update(pending)
    settled_ns = time.time_ns() - limits.RACY_FOLDER_NS
    while pending:
        folder = pending.pop()
        try:
            found = os.lstat(folder)
            listing = _cached_listing if found.st_ctime_ns < settled_ns else _listing
            children, protected = listing(folder, found.st_ino, found.st_ctime_ns)
        except OSError:
            continue
        pending += (child for child in children if child not in skipped)
        yield from map(Path, protected)


def _listing(folder: str, *version: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A folder's ordinary subfolders, and its entries that have a protected name."""
    children, protected = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in PROTECTED_NAMES:
                protected.append(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                children.append(entry.path)
    return tuple(children), tuple(protected)


_cached_listing = lru_cache(limits.LISTED_FOLDERS)(_listing)


def _matches(patterns: Iterable[str]) -> Iterator[Path]:
    """pathlib takes `**` only as a whole name, so `**.env` is read as `**/*.env`."""
    for pattern in patterns:
        whole = re.sub(r"\*\*+(?=[^/*])", "**/*", re.sub(r"(?<=[^/*])\*\*+", "*", pattern))
        with refusing("match", Path(pattern)):
            yield from ROOT.glob(whole.lstrip("/")) if is_pattern(pattern) else [Path(pattern)]
