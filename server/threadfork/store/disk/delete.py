"""Deletes a thread: its rollout is cut down to what living threads need, and goes with the last.

Everything here runs under `Locks.deleting`, so no new reference can appear meanwhile.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from threadfork import jsontext
from threadfork.history.codec import Changed, decode, encode_note
from threadfork.history.records import FilesSeen, Header, Record
from threadfork.ids import is_uuid
from threadfork.store.disk.backend import FileBackend
from threadfork.store.lineage import Lineage
from threadfork.store.rollout import Rollout
from threadfork.system import disk

_NAME = "erasing.json"


@dataclass(slots=True)
class DeleteJournal:
    """What a delete has begun, noted in the home so that the next one can finish it."""

    families: set[str] = field(default_factory=set)
    threads: set[str] = field(default_factory=set)
    blobs: set[str] = field(default_factory=set)

    @staticmethod
    def exists(home: Path) -> bool:
        return (home / _NAME).exists()

    @staticmethod
    def read(home: Path) -> "DeleteJournal":
        """Read the journal. A damaged one counts as empty, which leaves garbage for the doctor."""
        try:
            lists = jsontext.loads((home / _NAME).read_bytes())
            return DeleteJournal(**{name: set(map(str, names)) for name, names in lists.items()})
        except (OSError, ValueError, TypeError, AttributeError):
            return DeleteJournal()

    def write(self, home: Path) -> None:
        """Save the journal if possible. A full disk must not stop a delete, which makes room."""
        lists = {name: sorted(names) for name, names in asdict(self).items()}
        with suppress(OSError):
            if any(lists.values()):
                disk.create(home / _NAME, jsontext.dumps(lists))
            else:
                disk.remove(home / _NAME)


@dataclass(slots=True)
class Erased:
    thread_ids: list[str] = field(default_factory=list)  # whose files went or shrank
    # By thread and repository, the trees that are still named. The other snapshots can go.
    trees: dict[tuple[str, str], set[str]] = field(default_factory=dict)


class Deleter:
    """One erasure, which also finishes those that a crash or a pin has left undone.

    It can be run again after a failure.
    """

    def __init__(self, backend: FileBackend, in_memory: Callable[[], list[Rollout]]) -> None:
        self.erased = Erased()
        self._backend = backend
        self._blobs = backend.blobs
        self._locks = backend.locks
        self._in_memory = in_memory
        self._journal = DeleteJournal.read(backend.home)
        self._pinned: set[str] = set()

    def erase(self, family_id: str | None, deleted_id: str | None) -> None:
        """Delete that thread, if one is named, and trim the family's earlier tombstones.

        Call `FileBackend.make_sure` before taking the lock, as its cost grows with the home.
        """
        self._backend.stay_sure()
        self._journal.families.update(filter(None, [family_id]))
        for each in sorted(self._journal.families, key=lambda each: each != family_id):
            self._erase_in(each, deleted_id if each == family_id else None)
        if unused := unused_blobs(self._backend, filter(self._blobs.exists, self._journal.blobs)):
            self._backend.catch_up(thorough=True)  # any file may have come to name one just now
            for name in unused_blobs(self._backend, unused):
                self._blobs.remove(name)
        for temporary in (*self._backend.rollout_paths.drafts(), *self._blobs.drafts()):
            disk.remove(temporary)  # a crash left it, and it may hold the same words
        self.erased.thread_ids = sorted(self._journal.threads)

    def finish(self) -> None:
        """Clear the journal of what is done, once the indexes have forgotten the threads too."""
        now, done = DeleteJournal.read(self._backend.home), self._journal
        families = now.families - done.families | self._pinned
        DeleteJournal(families, now.threads - done.threads, now.blobs - done.blobs).write(
            self._backend.home
        )

    def _erase_in(self, family_id: str, deleted_id: str | None) -> None:
        needs = _Needs(self._backend, deleted_id)
        doomed = self._doomed(family_id, deleted_id, needs.families)
        to_cut = [rollout for rollout in doomed if needs.may_shrink(rollout)]
        in_memory = [
            rollout
            for rollout in self._in_memory()
            if rollout.id != deleted_id and rollout.summary.header.family_id in needs.families
        ]
        for rollout in in_memory:
            needs.add(rollout)
        is_pinned = any(map(self._locks.pinned_elsewhere, needs.families))
        is_pinned = is_pinned or bool(self._backend.named_by_unreadable([r.id for r in doomed]))
        if doomed and (is_pinned or in_memory):
            self._pinned.add(family_id)  # what holds it back may go without a word, by a kill
        self._backend.confirm()
        for rollout in to_cut:
            if is_pinned:
                if not rollout.summary.header.deleted:
                    self._cut_down(rollout, set(range(1, rollout.last_seq + 1)), stays=True)
            elif not needs.is_all_needed(rollout):
                self._cut_down(rollout, needs.kept(rollout), stays=needs.stays(rollout))

    def _doomed(self, family_id: str, deleted_id: str | None, families: set[str]) -> list[Rollout]:
        """The thread to delete, then the tombstones of its family. Adds to `families`.

        Ancestors' families count too, as a thread that lost its header is a family of its own.
        """
        families.add(family_id)
        found: dict[str, Rollout] = {}
        waiting = [*self._backend.tombstones(family_id), *filter(None, [deleted_id])]
        while waiting:
            thread_id = waiting.pop()
            rollout = None if thread_id in found else self._backend.find_readable(thread_id)
            if rollout:
                found[thread_id] = rollout
                waiting += filter(is_uuid, self._backend.used_by(rollout))
                if (family := rollout.summary.header.family_id) not in families:
                    families.add(family)
                    waiting += self._backend.tombstones(family)
        return [r for r in found.values() if r.id == deleted_id or r.summary.header.deleted]

    def _cut_down(self, rollout: Rollout, kept: set[int], *, stays: bool) -> None:
        header = rollout.summary.header
        self._journal.blobs.update(filter(self._blobs.exists, self._backend.used_by(rollout)))
        self._journal.threads.add(rollout.id)
        self._journal.families.add(header.family_id)
        self._journal.write(self._backend.home)
        lines = self._lines(rollout, kept)
        if stays:
            self._backend.rewrite(rollout, _tombstone(header, kept, lines))
        else:
            for _ in lines:  # to learn of its snapshots
                pass
            self._backend.remove(rollout.id)

    def _lines(self, rollout: Rollout, kept: set[int]) -> Iterator[bytes]:
        seq, last = 0, max(kept, default=0)
        for line in self._backend.lines(rollout):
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


def unused_blobs(backend: FileBackend, names: Iterable[str]) -> set[str]:
    unused = {name for name in names if not any(backend.users(name))}
    backend.confirm()
    return unused - backend.named_by_unreadable(unused)


class _Needs:
    """What living threads need of deleted ones. Only descendants are asked, never siblings."""

    def __init__(self, backend: FileBackend, deleted_id: str | None) -> None:
        self.families: set[str] = set()  # of the threads that were looked at
        self._backend = backend
        self._deleted_id = deleted_id
        # By rollout, the first and last record of each stretch that some history runs through.
        self._stretches: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._forebears: set[str] = set()  # the tree of forks needs them, even if no history does
        self._explored: set[str] = set()  # each was added with all of its descendants
        self._held: dict[str, int] = {}  # how many records each tombstone holds

    def may_shrink(self, rollout: Rollout) -> bool:
        """Add the needs of its descendants. False as soon as they need all of a tombstone."""
        if self.is_all_needed(rollout):
            return False
        for descendant in self._descendants(rollout.id):
            self.families.add(descendant.summary.header.family_id)
            is_living = descendant.id != self._deleted_id and not descendant.summary.header.deleted
            if is_living and self.add(descendant) and self.is_all_needed(rollout):
                return False
        return True

    def add(self, living: Rollout) -> bool:
        """Add what this thread needs, also to undo a revert. False if all was needed already."""
        is_new = False
        for last in (living.last_seq, *(seq - 1 for seq in living.reference_seqs() if seq > 1)):
            for segment in Lineage(self._backend, living, last).surviving_segments():
                stretches = self._stretches[segment.rollout.id]
                known = stretches.get(segment.first)
                if known is None or known < segment.last:
                    stretches[segment.first] = segment.last
                    is_new |= segment.rollout.id != living.id
                if known is not None:
                    break  # and so is all that lies before it
        parent_id = living.summary.header.forked_from_id
        while parent_id and parent_id not in self._forebears:
            self._forebears.add(parent_id)
            parent, is_new = self._backend.find_readable(parent_id), True
            parent_id = parent.summary.header.forked_from_id if parent else None
        return is_new

    def kept(self, rollout: Rollout) -> set[int]:
        """The records to keep: each stretch, with its reference and its first settings."""
        kept: set[int] = set()
        for first, last in self._stretches[rollout.id].items():
            kept.update(range(first - 1, last + 1), [rollout.settings_seq(first - 1)])
        return kept - {0}

    def stays(self, rollout: Rollout) -> bool:
        return rollout.id in self._forebears or bool(self.kept(rollout))

    def is_all_needed(self, rollout: Rollout) -> bool:
        """Whether this is a tombstone from which there is nothing to erase."""
        if not (rollout.summary.header.deleted and self.stays(rollout)):
            return False
        if rollout.id not in self._held:
            spans = rollout.spans(1, rollout.last_seq, descending=False)
            self._held[rollout.id] = sum(span.records for span in spans)
        return self._held[rollout.id] == len(self.kept(rollout))

    def _descendants(self, thread_id: str) -> Iterator[Rollout]:
        """The threads that name this one, those that name them, and so on."""
        seen, waiting = {thread_id}, [thread_id]
        while waiting:
            for user in self._backend.users(waiting.pop()):
                if user not in seen and user not in self._explored:
                    seen.add(user)
                    waiting.append(user)
                    if rollout := self._backend.find_readable(user):
                        yield rollout
        self._explored |= seen


def _tombstone(header: Header, kept: set[int], lines: Iterable[bytes]) -> Iterator[bytes]:
    header = replace(
        header,
        deleted=True,
        name=None,
        git_info=None,
        settings=header.settings if kept else {},
        inherits=header.inherits if 1 in kept else None,
    )
    yield encode_note(header, header.created_at_ms)
    yield from lines
