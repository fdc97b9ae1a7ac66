"""Names that are safe for a branch and for a folder, on any file system."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator

from threadfork import limits
from threadfork.system.git import Git

_PREFIX = "threadfork"


def safe(name: str | None, fallback: str) -> str:
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", name or "").lower())
    return "-".join(words)[: limits.WORKSPACE_NAME_CHARS].strip("-") or fallback


def candidates(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in range(2, limits.WORKSPACE_NAME_NUMBERS))
    yield from (f"{name}-{os.urandom(4).hex()}" for _ in itertools.count())


class Branches:
    """The names that a repository has taken. `a/b` takes `a` too, as refs are files."""

    def __init__(self, git: Git) -> None:
        listing = ("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        names = git.line(*listing).lower().split("\n")
        self._prefix = f"{_PREFIX}-" if _PREFIX in names else f"{_PREFIX}/"
        ours = (name for name in names if name.startswith(self._prefix))
        self._taken = {name.removeprefix(self._prefix).partition("/")[0] for name in ours}

    def free(self, name: str) -> str | None:
        return None if name in self._taken else self._prefix + name
