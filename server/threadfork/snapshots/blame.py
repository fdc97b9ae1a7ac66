"""Follows a file's lines back through snapshots, by having `git blame` read them as commits."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from threadfork.snapshots.folder import Repository
from threadfork.system.git import Git

_BRANCH = "refs/heads/blame"  # which is never written
_BLAME = ("blame", "--incremental", "--root", "-w")
_ENTRY = re.compile(rb"^(\w{40,64}) (\d+) (\d+) (\d+)\n((?:.*\n)*?)filename (.*)\n", re.MULTILINE)
_TIME = re.compile(rb"^(?:author|committer)-time (\d+)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Version:
    """A project's files at one time. Its lines may come from `parents`, which are earlier ones."""

    tree: str
    parents: tuple[int, ...]  # by their places in the list of versions


class Source(NamedTuple):
    """Where a line first stood."""

    version: int
    path: str
    line: int


class Commit(NamedTuple):
    """One of the project's own commits."""

    seconds: tuple[int, ...]  # when it was written, and when it was committed
    id: str


def trees_of(git: Git, names: Collection[str]) -> dict[str, str]:
    """Return the tree of each of these trees or commits that the repository has."""
    names = [name for name in names if name.isalnum()]
    asked = "".join(f"{name}^{{tree}}\n" for name in names).encode()
    found = git.line("cat-file", "--buffer", "--batch-check=%(objectname)", stdin=asked)
    pairs = zip(names, found.splitlines(), strict=True)
    return {name: tree for name, tree in pairs if tree.isalnum()}


def trace(
    git: Git, versions: Sequence[Version], path: str, passing: Collection[int] = ()
) -> dict[int, Source]:
    """Find the source of each line of a file in the last version, by the line's number.

    A line that was moved keeps its source, and one that was copied does not. White space is
    ignored. A line that one of the versions in `passing` changed is followed on to the one most
    like it. `git` must write to a scratch folder.
    """
    commits = _as_commits(git, versions)
    places = {commit: place for place, commit in enumerate(commits)}
    passed = [f"--ignore-rev={commits[place]}" for place in passing]

    def sources(*flags: str) -> dict[int, Source]:
        output = git.run(*_BLAME, *flags, *passed, commits[-1], "--", path).stdout
        return {now: Source(places[c], name, then) for now, c, name, then, _ in _lines_in(output)}

    found = sources("-C")
    uses = Counter(found.values())
    if copies := [line for line, source in found.items() if uses[source] > 1]:
        unmoved = sources()
        found |= {line: unmoved[line] for line in copies}
    return found


def commits_of(repository: Repository, path: str, text: bytes, since: int) -> dict[int, Commit]:
    """Find the commit that brought each line of a file, where that is from the Unix time on."""
    flags = ("--no-textconv", f"--max-age={since}", "--contents", "-", "--", path)
    # It fails for a file that is not tracked, and in a clone that lacks old versions.
    output = repository.git.without_filters().attempt(*_BLAME, *flags, stdin=text).stdout
    known: dict[str, Commit] = {}
    found = {}
    for line, commit, _, _, about in _lines_in(output):
        if commit not in known:
            known[commit] = Commit(tuple(map(int, _TIME.findall(about))), commit)
        if commit.strip("0") and max(known[commit].seconds, default=0) >= since:
            found[line] = known[commit]
    return found


def _as_commits(git: Git, versions: Sequence[Version]) -> list[str]:
    script = []
    for mark, version in enumerate(versions, 1):
        script += [] if version.parents else [f"reset {_BRANCH}"]
        script += [f"commit {_BRANCH}", f"mark :{mark}", f"committer <> {mark} +0000", "data 0"]
        script += [f"{'merge' if n else 'from'} :{p + 1}" for n, p in enumerate(version.parents)]
        script += [f'M 040000 {version.tree} ""', ""]
    script += [*(f"get-mark :{mark + 1}" for mark in range(len(versions))), f"reset {_BRANCH}", ""]
    git = git.with_settings({"pack.compression": "0"})
    return git.line("fast-import", "--quiet", stdin="\n".join(script).encode()).split()


def _lines_in(output: bytes) -> Iterator[tuple[int, str, str, int, bytes]]:
    """Yield each line's number, its commit, its path and number there, and that commit's facts."""
    for commit, then, now, count, about, name in _ENTRY.findall(output):
        is_quoted = name.startswith(b'"')
        path = os.fsdecode(
            name[1:-1].decode("unicode_escape").encode("latin-1") if is_quoted else name
        )
        for step in range(int(count)):
            yield int(now) + step, commit.decode(), path, int(then) + step, about
