"""`Timeline`: every state in which a project's folders were seen, and what led to each."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter

from threadfork import limits
from threadfork.history.operations import Operation
from threadfork.snapshots.blame import Version
from threadfork.snapshots.folder import repository_around
from threadfork.store.queries import Sighting
from threadfork.workspaces.workspace import Workspace


@dataclass(frozen=True, slots=True)
class _Seen:
    since_ms: int  # from when the folder may have held this version
    version: int


class Timeline:
    """The snapshots of turns and of operations, as versions that lead to each other.

    Each folder has a chain of them. A fork, a merge, an update and an undo join two chains.
    `running` has, for each version, the turns that ran while it came about.
    """

    def __init__(
        self,
        sightings: Sequence[Sighting],
        operations: Sequence[Operation],
        workspaces: Sequence[Workspace],
        trees: Container[str],
    ) -> None:
        self.versions: list[Version] = []
        self.running: list[tuple[Sighting, ...]] = []
        self._workspaces = {workspace.id: workspace for workspace in workspaces}
        self._sources = {workspace.path: workspace.source_path for workspace in workspaces}
        self._trees = trees  # those that are not lost
        self._chains: defaultdict[str, list[_Seen]] = defaultdict(list)
        self._open: defaultdict[str, dict[str, Sighting]] = defaultdict(dict)  # by their threads
        self._ends: dict[str | None, tuple[str, int]] = {}  # of turns, and before operations
        self._last_turns: dict[str, str] = {}  # of threads
        self._root_at = cache(_root_at)
        events: list[tuple[int, Sighting | Operation]] = [
            (s.at_ms, s) for s in _originals(sightings)
        ]
        events += [(operation.created_at_ms, operation) for operation in operations]
        for _, event in sorted(events, key=lambda pair: pair[0]):
            if isinstance(event, Sighting):
                self._add_sighting(event)
            else:
                self._add_operation(event)

    def add_present(self, root: str, tree: str, at_ms: int, after_turn_id: str | None) -> None:
        """End with a folder's files as they are now. A workspace's began after that turn."""
        self._add(root, tree, at_ms, self._from_elsewhere(root, after_turn_id), always=True)

    def around(self, seconds: Sequence[int]) -> Iterator[int]:
        """Yield the versions that the busiest folders held during any of these seconds."""
        since = attrgetter("since_ms")
        for second in seconds:
            held = []
            for chain in self._chains.values():
                first, last = (
                    bisect_right(chain, s * 1000, key=since) for s in (second, second + 1)
                )
                held += [chain[max(first - 1, 0) : last]] * bool(last)
            held.sort(key=lambda seen: seen[-1].since_ms, reverse=True)
            yield from (each.version for seen in held[: limits.BLAME_FOLDERS] for each in seen)

    def root_of(self, sighting: Sighting) -> str:
        chain = sighting.settings.workspaces
        if chain and (workspace := self._workspaces.get(chain[-1])):
            return workspace.path
        return self._root_at(sighting.settings.cwd, sighting.repository)

    def _add_sighting(self, seen: Sighting) -> None:
        # A pulled turn ran in a folder of another machine.
        root, parents = seen.header.id if seen.pulled else self.root_of(seen), []
        running = self._open[root]
        if seen.is_start:
            running.pop(seen.header.id, None)  # a turn that was killed has no last snapshot
            before = self._last_turns.get(seen.header.id, seen.header.forked_at_turn_id)
            parents = self._from_elsewhere(root, before)
        if (version := self._add(root, seen.tree, seen.at_ms, parents)) is not None:
            self._ends[seen.turn_id] = root, version
        self._last_turns[seen.header.id] = seen.turn_id
        if seen.is_start:
            running[seen.header.id] = seen
        else:
            running.pop(seen.header.id, None)

    def _add_operation(self, operation: Operation) -> None:
        assert operation.files
        files, at_ms = operation.files, operation.created_at_ms
        if (before := self._add(files.root, files.before, at_ms, [])) is not None:
            self._ends[operation.id] = files.root, before
        if operation.undoes in self._ends:
            parents = [self._ends[operation.undoes][1]]
        elif workspace := self._workspaces.get(operation.workspace_id or ""):
            is_merge = operation.kind == "merge"
            parents = self._latest(workspace.path if is_merge else workspace.source_path)
        else:
            parents = []
        self._add(files.root, files.after, at_ms, parents, by_turns=False)

    def _from_elsewhere(self, root: str, turn_id: str | None) -> list[int]:
        """The versions in other folders that a folder's files may come from, after that turn."""
        other_root, version = self._ends.get(turn_id, (root, 0))
        is_new = root in self._sources and not self._latest(root)
        return [version] * (other_root != root) + (
            self._latest(self._sources[root]) if is_new else []
        )

    def _latest(self, root: str) -> list[int]:
        return [seen.version for seen in self._chains[root][-1:]]

    def _add(
        self,
        root: str,
        tree: str,
        at_ms: int,
        others: list[int],
        *,
        by_turns: bool = True,
        always: bool = False,
    ) -> int | None:
        if tree not in self._trees:
            return None
        own = self._latest(root)
        if own and self.versions[own[0]].tree == tree and not always:
            return own[0]
        running = tuple(self._open[root].values()) if by_turns else ()
        self.versions.append(Version(tree, tuple(dict.fromkeys(own + others))))
        self.running.append(running)
        # A turn may commit its work before its last snapshot.
        chain, began = self._chains[root], min((turn.at_ms for turn in running), default=at_ms)
        chain.append(
            _Seen(max(began, chain[-1].since_ms) if chain else began, len(self.versions) - 1)
        )
        return chain[-1].version


def _originals(sightings: Sequence[Sighting]) -> Iterator[Sighting]:
    """Leave out a rewrite's copy of a snapshot, which keeps its time, while the first is there."""
    newest_first = sorted(sightings, key=lambda each: -each.header.created_at_ms)
    first = {(each.at_ms, each.is_start): each for each in newest_first}
    for each in sightings:
        if each.at_ms >= each.header.created_at_ms or first[each.at_ms, each.is_start] is each:
            yield each


def _root_at(cwd: str, repository: str) -> str:
    """The top of the folder in which a snapshot of `repository` was taken. It may be gone."""
    around = repository_around(cwd)
    if around and str(around.common_dir) == repository:
        return str(around.root)
    root = repository.removesuffix("/.git")
    return root if f"{cwd}/".startswith(f"{root}/") else cwd
