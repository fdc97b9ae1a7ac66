"""Tells which project a folder belongs to, for `--here`, `--last` and the lists of threads."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from threadfork.files.repository import is_marked, upwards

_REPOSITORIES = (".git", ".hg", ".jj", ".svn")
_MANIFESTS = (
    *("pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod", "pom.xml"),
    *("build.gradle", "build.gradle.kts", "Gemfile", "composer.json", "mix.exs"),
)


def top_of(folder: str) -> str | None:
    """The top of the repository around a folder, or else the nearest folder with a manifest."""
    folders = _below_shared(folder)
    marked = (
        each for kind in (_REPOSITORIES, _MANIFESTS) for each in folders if is_marked(each, kind)
    )
    return next(marked, None)


def way_up(folder: str) -> list[str]:
    """The folder and its parents in the same project, nearest first.

    If nothing marks the project's top, they end below a folder that holds repositories.
    """
    folders = _below_shared(folder)
    if top := top_of(folder):
        return folders[: folders.index(top) + 1]
    return [folders[0], *takewhile(lambda each: not _has_repositories(each), folders[1:])]


def _below_shared(folder: str) -> list[str]:
    folder, *above = upwards(os.path.realpath(folder))
    return [folder, *takewhile(lambda each: not _is_shared(each), above)]


def _has_repositories(folder: str) -> bool:
    try:
        return any(is_marked(f"{folder}/{name}", _REPOSITORIES) for name in os.listdir(folder))
    except OSError:
        return True


def _is_shared(folder: str) -> bool:
    """Whether unrelated projects lie in it: it is `~`, is above that, or is like `/tmp`."""
    with suppress(OSError):
        if os.stat(folder).st_mode & stat.S_ISVTX:
            return True
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder)


class Projects:
    """Finds folders' projects. A workspace belongs to the project that it was forked from."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources  # by the workspace's path
        self.top = cache(self._top)

    def name(self, folder: str) -> str:
        top = self.top(folder)
        return "~" if top == os.path.expanduser("~") else os.path.basename(top) or top or "-"

    def around(self, here: str) -> Callable[[str], bool]:
        """A test of whether a thread's folder is in the project that the user stands in."""
        tops = way_up(self._in_source(os.path.realpath(here)))
        return lambda folder: self.top(folder) in tops

    def _top(self, folder: str) -> str:
        if not os.path.isabs(folder) or "\0" in folder:  # as an imported thread's may be
            return folder
        folder = self._in_source(os.path.realpath(folder))
        return top_of(folder) or folder

    def _in_source(self, folder: str) -> str:
        for _ in self._sources:  # a fork of a fork takes several steps
            if not (top := next(filter(self._sources.get, upwards(folder)), None)):
                break
            folder = self._sources[top] + folder.removeprefix(top)
        return folder
