"""Deleting: a rollout is cut down to what living threads still need, and goes with the last one.

Everything here runs under `Locks.deleting`, so no new reference can appear meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from threadfork.history.lines import Changed, decode, encode_note
from threadfork.history.records import FilesSeen, Header, Record
from threadfork.ids import is_uuid
from threadfork.store import disk
from threadfork.store.blobs import Blobs
from threadfork.store.catalog import Catalog
from threadfork.store.lineage import Lineage
from threadfork.store.locks import Locks
from threadfork.store.rollout import Rollout
from threadfork.store.todo import Todo


@dataclass(slots=True)
class Erased:
    thread_ids: list[str] = field(default_factory=list)  # whose files went or shrank
    # By thread and repository, the trees that are still named. The other snapshots can go.
    trees: dict[tuple[str, str], set[str]] = field(default_factory=dict)


class Eraser:
    """One erasure, which also finishes those that a crash or a pin has left undone.

    It can be run again after a failure.
    """

    def __init__(self, catalog: Catalog, blobs: Blobs, locks: Locks) -> None:
        self.erased = Erased()
        self._catalog = catalog
        self._blobs = blobs
        self._locks = locks
        self._todo = Todo.read(catalog.home)
        self._pinned: set[str] = set()

    def erase(self, family_id: str | None, deleted_id: str | None) -> None:
        """Delete that thread, if one is named, and trim the family's earlier tombstones."""
        self._catalog.make_sure()
        self._todo.families.update(filter(None, [family_id]))
        for each in sorted(self._todo.families, key=lambda each: each != family_id):
            self._erase_in(each, deleted_id)
        for name in unused_blobs(self._catalog, filter(self._blobs.exists, self._todo.blobs)):
            self._blobs.remove(name)
        for draft in (*self._catalog.shelves.drafts(), *self._blobs.drafts()):
            disk.remove(draft)  # a crash left it, and it may hold the same words
        self.erased.thread_ids = sorted(self._todo.threads)

    def finish(self) -> None:
        """Call this once the indexes have forgotten the threads too."""
        now, done = Todo.read(self._catalog.home), self._todo
        families = now.families - done.families | self._pinned
        Todo(families, now.threads - done.threads, now.blobs - done.blobs).write(self._catalog.home)

    def _erase_in(self, family_id: str, deleted_id: str | None) -> None:
        members = self._relatives(family_id)
        doomed = [m for m in members if m.id == deleted_id or m.summary.header.deleted]
        doomed.sort(key=lambda rollout: rollout.id != deleted_id)
        doomed_ids = {rollout.id for rollout in doomed}
        living = [member for member in members if member.id not in doomed_ids]
        families = {member.summary.header.family_id for member in members}
        is_pinned = any(map(self._locks.pinned_elsewhere, families))
        is_pinned = is_pinned or bool(self._catalog.named_by_unreadable(doomed_ids))
        if doomed and (is_pinned or not all(member.on_disk for member in living)):
            self._pinned.add(family_id)  # what holds it back may go without a word, by a kill
        needs, forebears = self._needs(living), _forebears(living, members)
        self._catalog.confirm()
        for rollout in filter(lambda rollout: rollout.on_disk, doomed):
            kept = set(range(1, rollout.last_seq + 1)) if is_pinned else _kept(rollout, needs)
            self._cut_down(rollout, kept, stays=bool(kept) or is_pinned or rollout.id in forebears)

    def _relatives(self, family_id: str) -> list[Rollout]:
        """The family, and whoever is tied to it by a reference: one may have lost its header."""
        members: dict[str, Rollout] = {}
        families: set[str] = set()
        waiting = self._family(family_id, families)
        while waiting:
            if (member := waiting.pop()).id in members:
                continue
            members[member.id] = member
            waiting += self._family(member.summary.header.family_id, families)
            named = self._catalog.used_by(member) if member.on_disk else ()
            tied = {*self._catalog.users(member.id), *filter(is_uuid, named)} - members.keys()
            waiting += filter(None, map(self._catalog.find_readable, tied))
        return list(members.values())

    def _family(self, family_id: str, seen: set[str]) -> list[Rollout]:
        if family_id in seen:
            return []
        seen.add(family_id)
        held = [r for r in self._catalog.in_memory() if r.summary.header.family_id == family_id]
        return [*held, *self._catalog.family(family_id)]

    def _needs(self, living: Sequence[Rollout]) -> dict[str, dict[int, int]]:
        """By rollout, the first and last record of each stretch that some history runs through."""
        needs: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for member in living:
            for segment in Lineage(self._catalog, member).surviving_segments():
                stretches = needs[segment.rollout.id]
                known = stretches.get(segment.first)
                stretches[segment.first] = max(segment.last, known or 0)
                if known is not None:
                    break  # and so is all that lies before it
        return needs

    def _cut_down(self, rollout: Rollout, kept: set[int], *, stays: bool) -> None:
        header = rollout.summary.header
        if header.deleted and stays:
            spans = rollout.spans(1, rollout.last_seq, descending=False)
            if sum(span.records for span in spans) == len(kept):
                return
        self._todo.blobs.update(filter(self._blobs.exists, self._catalog.used_by(rollout)))
        self._todo.threads.add(rollout.id)
        self._todo.families.add(header.family_id)
        self._todo.write(self._catalog.home)
        lines = self._lines(rollout, kept)
        if stays:
            self._catalog.rewrite(rollout, _tombstone(header, kept, lines))
        else:
            for _ in lines:  # to learn of its snapshots
                pass
            self._catalog.remove(rollout.id)

    def _lines(self, rollout: Rollout, kept: set[int]) -> Iterator[bytes]:
        seq, last = 0, max(kept, default=0)
        for line in self._catalog.lines(rollout):
            if seq >= last and b'"files"' not in line:
                continue
            value = decode(line)
            if isinstance(value, Record) and value.seq > seq:
                seq = value.seq
                if isinstance(value.body, FilesSeen):
                    trees = self.erased.trees.setdefault((rollout.id, value.body.repository), set())
                    trees.update([value.body.tree] if seq in kept else ())
                if seq in kept:
                    yield line
            elif isinstance(value, Changed) and seq + 1 in kept:  # its words may yet be of use
                yield line


def unused_blobs(catalog: Catalog, names: Iterable[str]) -> set[str]:
    unused = {name for name in names if not catalog.users(name)}
    catalog.confirm()
    return unused - catalog.named_by_unreadable(unused)


def _kept(rollout: Rollout, needs: dict[str, dict[int, int]]) -> set[int]:
    """Each stretch with the jump into it, and the settings that hold where it begins."""
    kept: set[int] = set()
    for first, last in needs.get(rollout.id, {}).items():
        kept.update(range(first - 1, last + 1), [rollout.settings_seq(first - 1)])
    return kept - {0}


def _forebears(living: Sequence[Rollout], members: Sequence[Rollout]) -> set[str]:
    """Those that the tree of forks needs, even if no history does."""
    parents = {member.id: member.summary.header.forked_from_id for member in members}
    forebears: set[str] = set()
    for member in living:
        parent_id = parents[member.id]
        while parent_id and parent_id not in forebears:
            forebears.add(parent_id)
            parent_id = parents.get(parent_id)
    return forebears


def _tombstone(header: Header, kept: set[int], lines: Iterable[bytes]) -> Iterator[bytes]:
    header = replace(
        header,
        deleted=True,
        name=None,
        settings=header.settings if kept else {},
        inherits=header.inherits if 1 in kept else None,
    )
    yield encode_note(header, header.created_at_ms)
    yield from lines
