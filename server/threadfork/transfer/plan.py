"""What an import has found, in an order that lets forks refer to their parents, and its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from threadfork.jsontext import JsonObject
from threadfork.transfer.discovery import discover
from threadfork.transfer.reconcile import Status
from threadfork.transfer.source import Source


@dataclass(slots=True)
class Result:
    path: Path
    source_id: str | None = None
    status: Status = "failed"
    thread_id: str | None = None
    branch_thread_ids: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    name: str | None = None

    def as_row(self) -> JsonObject:
        return {
            "sourceId": self.source_id,
            "threadId": self.thread_id,
            "branchThreadIds": self.branch_thread_ids,
            "status": self.status,
            "path": str(self.path),
            "warnings": self.warnings,
            "error": self.error,
        }


class Plan:
    """Making one reads the first lines of each file, and nothing in the home."""

    def __init__(self, paths: Sequence[Path], home: Path) -> None:
        found, unreadable = discover(paths, home)
        self.roots, self.sources = _by_family(found)
        self.by_id = {source.thread_id: Result(source.path, source.id) for source in found}
        self._unreadable = [Result(u.path, error=f"{u.path}: {u.cause}") for u in unreadable]

    @property
    def results(self) -> list[Result]:
        """Those of the paths that were given stand before those of their ancestors."""
        return [*self.by_id.values(), *self._unreadable]


def _by_family(sources: Sequence[Source]) -> tuple[dict[str, str], list[Source]]:
    """The eldest of all that each source is linked with, and the sources by that and by depth.

    A fork may inherit from a thread that is not on the line of its parents, if one of them is gone.
    """
    ids = {source.thread_id for source in sources}
    older = {s.thread_id: [i for i in (s.parent_id, *s.needs) if i and i in ids] for s in sources}
    linked = {thread_id: list(links) for thread_id, links in older.items()}
    for thread_id, links in older.items():
        for link in links:
            linked[link].append(thread_id)
    depths, roots = _depths(older), dict[str, str]()
    for root in sorted(ids, key=lambda each: (depths[each], each)):
        waiting = [root]
        while waiting:
            if (thread_id := waiting.pop()) not in roots:
                roots[thread_id] = root
                waiting += linked[thread_id]
    return roots, sorted(
        sources, key=lambda s: (roots[s.thread_id], depths[s.thread_id], s.created_at_ms)
    )


def _depths(older: dict[str, list[str]]) -> dict[str, int]:
    """The longest way back from each. A link that closes a cycle does not count."""
    depths: dict[str, int] = {}
    for start in older:
        trail = {} if start in depths else {start: None}
        while trail:
            links = older[last := next(reversed(trail))]
            if unseen := [i for i in links if i not in depths and i not in trail]:
                trail[unseen[0]] = None
            else:
                depths[last] = max((depths[i] + 1 for i in links if i in depths), default=0)
                trail.popitem()
    return depths
