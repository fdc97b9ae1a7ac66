"""What an import has found, in an order that lets forks refer to their parents, and its results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from threadfork.importers.discovery import discover
from threadfork.importers.merging import Status
from threadfork.importers.source import Source
from threadfork.jsontext import JsonObject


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
    """Each source's oldest ancestor among them, and the sources by that and by their depth."""
    by_id = {source.thread_id: source for source in sources}
    places: dict[str, tuple[str, int]] = {}
    for source in sources:
        trail: dict[str, None] = {}
        link: str | None = source.thread_id
        while link and link not in places and link not in trail:
            trail[link] = None
            link = next(
                (i for i in (by_id[link].parent_id, *by_id[link].needs) if i in by_id), None
            )
        for thread_id in reversed(trail):
            root, depth = places.get(link or "", (thread_id, -1))
            places[link := thread_id] = root, depth + 1
    ordered = sorted(sources, key=lambda s: (*places[s.thread_id], s.created_at_ms))
    return {thread_id: root for thread_id, (root, _) in places.items()}, ordered
