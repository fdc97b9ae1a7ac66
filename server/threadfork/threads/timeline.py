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
        # By thread and folder, the last of its turns that ran elsewhere: pulled, or copied.
        self._brought: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._root_at = cache(_root_at)
        copies = _copies(sightings)
        merges = {each.summary.id for each in operations if each.summary}  # these wrote nothing
        turns = (each for each in sightings if each.turn_id not in merges)
        events: list[Sighting | Operation] = [*turns, *operations]
        for event in sorted(events, key=lambda each: _time_of(each, copies)):
            if isinstance(event, Operation):
                self._add_operation(event)
            elif (event.header.id, event.seq) in copies:
                self._add_copy(event, copies[event.header.id, event.seq])
            else:
                self._add_sighting(event)

    def add_present(self, root: str, tree: str, at_ms: int, after_turn_id: str | None) -> None:
        """End with a folder's files as they are now. A workspace's began after that turn."""
        owners = [each.id for each in self._workspaces.values() if each.path == root]
        parents = self._from_elsewhere(root, after_turn_id)
        parents += (version for each in owners for version in self._brought[each].values())
        self._add(root, tree, at_ms, parents, always=True)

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

    def roots_of(self, sighting: Sighting) -> list[str]:
        """The folders from which a turn's paths may count."""
        cwd = f"{sighting.settings.cwd}/"
        known = (path for pair in self._sources.items() for path in pair)
        around = [path for path in known if cwd.startswith(f"{path}/") or sighting.pulled]
        return [self._root_of(sighting), sighting.repository.removesuffix("/.git"), *around]

    def _root_of(self, sighting: Sighting) -> str:
        chain = sighting.settings.workspaces
        if chain and (workspace := self._workspaces.get(chain[-1])):
            return workspace.path
        return self._root_at(sighting.settings.cwd, sighting.repository)

    def _add_sighting(self, seen: Sighting) -> None:
        # A pulled turn ran in a folder of another machine.
        root, parents = seen.header.id if seen.pulled else self._root_of(seen), []
        running = self._open[root]
        if seen.is_start:
            running.pop(seen.header.id, None)  # a turn that was killed has no last snapshot
            before = self._last_turns.get(seen.header.id, seen.header.forked_at_turn_id)
            parents = self._from_elsewhere(root, before)
            parents += () if seen.pulled else self._brought.pop(seen.header.id, {}).values()
        elif end := self._ends.get(self._last_turns.get(seen.merged_from or "")):
            parents = [end[1]]  # no operation in the log tells of it, as after a pull
        if (version := self._add(root, seen.tree, seen.at_ms, parents)) is not None:
            self._ends[seen.turn_id] = root, version
            if seen.pulled:
                self._brought[seen.header.id][root] = version
        self._last_turns[seen.header.id] = seen.turn_id
        if seen.is_start:
            running[seen.header.id] = seen
        else:
            running.pop(seen.header.id, None)

    def _add_copy(self, seen: Sighting, original: Sighting) -> None:
        if end := self._ends.get(original.turn_id):
            self._brought[seen.header.id][end[0]] = end[1]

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
            parents += self._brought[workspace.id].values() if is_merge else ()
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


def _copies(sightings: Sequence[Sighting]) -> dict[tuple[str, int], Sighting]:
    """Find the original of each snapshot that a rewrite has copied, by the copy's thread and place.

    A copy keeps its time. If the original is gone, the oldest copy stands for it.
    """
    older = [each for each in sightings if each.at_ms < each.header.created_at_ms]
    times = {each.at_ms for each in older}
    alike = [each for each in sightings if each.at_ms in times]
    alike.sort(key=lambda each: -each.header.created_at_ms)
    first = {(each.at_ms, each.is_start): each for each in alike}
    pairs = ((each, first[each.at_ms, each.is_start]) for each in older)
    return {
        (each.header.id, each.seq): original for each, original in pairs if original is not each
    }


def _time_of(event: Sighting | Operation, copies: Container[tuple[str, int]]) -> int:
    if isinstance(event, Operation):
        return event.created_at_ms
    return event.header.created_at_ms if (event.header.id, event.seq) in copies else event.at_ms


def _root_at(cwd: str, repository: str) -> str:
    """The top of the folder in which a snapshot of `repository` was taken. It may be gone."""
    around = repository_around(cwd)
    if around and str(around.common_dir) == repository:
        return str(around.root)
    root = repository.removesuffix("/.git")
    return root if f"{cwd}/".startswith(f"{root}/") else cwd
