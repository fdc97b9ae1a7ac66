"""What can be asked of a home without writing to it. Any thread may call it."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from threadfork.history.codec import decode
from threadfork.history.items import Action
from threadfork.history.outline import Summary
from threadfork.history.records import (
    Context,
    FilesSeen,
    Gap,
    Header,
    ItemDone,
    NewRecord,
    Origin,
    Record,
    Totals,
    TurnEnded,
    TurnStarted,
    Usage,
)
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.disk.backend import FileBackend
from threadfork.store.fork_points import (
    AtTurn,
    Checkpoint,
    ForkPoint,
    ForkTarget,
    files_at,
    find_checkpoint,
    find_fork_point,
    first_records_of_fork,
)
from threadfork.store.gil import yielding
from threadfork.store.index import Index, Indexed, ThreadQuery
from threadfork.store.lineage import Lineage
from threadfork.store.memory import MemoryBackend
from threadfork.store.pages import (
    Page,
    PageQuery,
    StoredHistory,
    TurnItem,
    checkpoints_page,
    items_page,
    turns_page,
)
from threadfork.store.rollout import Rollout

if TYPE_CHECKING:
    from threadfork.store.stretches import Stretches


@dataclass(frozen=True, slots=True)
class ThreadInfo:
    indexed: Indexed
    on_disk: bool
    path: str | None  # None if ephemeral; where the file will be, if there is none yet
    preview: str
    brief_settings: Settings
    runs_elsewhere: bool  # another process is in the middle of a turn

    @property
    def summary(self) -> Summary:
        return self.indexed.summary

    @property
    def id(self) -> str:
        return self.summary.header.id

    @property
    def archived(self) -> bool:
        return layout.is_archived(self.indexed.stamp.path)

    @property
    def ephemeral(self) -> bool:
        return self.path is None


class Sighting(NamedTuple):
    """One of a turn's two snapshots, with where and under which settings it was taken."""

    header: Header  # of its thread
    settings: Settings  # as a list shows them
    seq: int
    turn_id: str
    at_ms: int
    is_start: bool
    tree: str
    store: str | None
    repository: str
    pulled: str | None  # these two are as in `FilesSeen`
    merged_from: str | None

    @property
    def model(self) -> str:
        """The turn's model, as `provider/model`."""
        return self.pulled or f"{self.settings.provider}/{self.settings.model}"


T = TypeVar("T")
_SCAN_SECONDS_AT_EXIT = 1.0
_NOTE_HEAD_BYTES = 80  # in which a line's type stands


@dataclass(frozen=True, slots=True)
class ForkOrigin:
    """What a fork at some point would begin with: its first records and its settings."""

    drafts: Sequence[NewRecord]
    settings: Settings
    tally: Totals
    point: ForkPoint
    parent: Summary

    @property
    def last_turn_id(self) -> str | None:
        return self.tally.last_turn_id

    @property
    def holder(self) -> Rollout:
        return self.point.rollout

    def emptied(self) -> "ForkOrigin":
        return replace(self, drafts=(), tally=Totals())


class Queries:
    """The half of `Store` that only reads."""

    def __init__(self, home: Path, index: Index | None) -> None:
        self.home = home
        self.backend = FileBackend(home, index)  # outside this package, for the doctor alone
        self.locks = self.backend.locks
        self.blobs = self.backend.blobs
        self._memory = MemoryBackend(self.backend)

    def find(self, thread_id: str) -> Rollout | None:
        """A thread's own records, also if it is deleted and only its forks keep it."""
        return self.backend.reading(lambda: self._find(thread_id))

    def find_readable(self, thread_id: str) -> Rollout | None:
        """As `find`, but None for a file that cannot be read."""
        return self.backend.reading(lambda: self._find_readable(thread_id))

    def stored_ids(self) -> set[str]:
        return set(self.backend.paths())

    def runs_elsewhere(self, thread_id: str) -> bool:
        """Whether another process is the thread's writer."""
        return self.locks.claimed_elsewhere(thread_id)

    def info(self, thread_id: str) -> ThreadInfo | None:
        def read() -> ThreadInfo | None:
            rollout = self._find(thread_id)
            if rollout is None or rollout.summary.header.deleted:
                return None
            return self._infos([rollout])[0]

        return self.backend.reading(read)

    def infos(self, thread_ids: Sequence[str]) -> list[ThreadInfo]:
        """Describe these threads, in order, leaving out those that are gone or unreadable."""

        def read() -> list[ThreadInfo]:
            found = map(self._find_readable, thread_ids)
            return self._infos([each for each in found if each and not each.summary.header.deleted])

        return self.backend.reading(read)

    def has_file(self, thread_id: str) -> bool:
        return bool(self.backend.rollout_paths.copies(thread_id))

    def catch_up(self) -> None:
        """Check the index against the files now, so that the first list need not."""
        if self.backend.paths():
            self.backend.reading(self.backend.catch_up)

    def select(self, query: ThreadQuery) -> list[ThreadInfo]:
        return self.backend.reading(lambda: self._infos(self.backend.select(query)))

    def family(self, thread_id: str) -> list[ThreadInfo]:
        """The thread's family, in no order. Ephemeral relatives are left out."""

        def read(rollout: Rollout) -> list[ThreadInfo]:
            family_id = rollout.summary.header.family_id
            unstored = [
                other
                for other in self._memory.all()
                if other.summary.header.family_id == family_id and other.indexed.stamp.path
            ]
            members = [rollout, *unstored, *self.backend.family(family_id)]
            return self._infos(list({member.id: member for member in members}.values()))

        return self._read(thread_id, read)

    def used_by_sub_agents(self, thread_id: str) -> Usage | None:
        """Add up what a thread's sub-agents have used, at any depth, less what they inherited."""

        def read() -> Usage | None:
            used = []
            for rollout in self.backend.below(thread_id):
                start = rollout.last_reference(1)[1]
                before = start.tally.tokens.total if start and start.tally.tokens else Usage()
                if (now := rollout.summary.tally.tokens) and now.total.total > before.total:
                    used.append(now.total - before)
            return sum(used, Usage()) if used else None

        return self.backend.reading(read)

    def settings(self, info: ThreadInfo) -> Settings:
        return self.blobs.settings(info.id, info.summary.settings)

    def turns(self, thread_id: str, query: PageQuery, running_turn_id: str | None) -> Page[Turn]:
        """`running_turn_id` is this process's; another's is known by its lock."""

        def read(rollout: Rollout) -> Page[Turn]:
            running = running_turn_id or self._turn_elsewhere(rollout)
            return turns_page(
                Lineage(self.backend, rollout, whole=query == PageQuery()), query, running
            )

        return self._read(thread_id, read)

    def items(
        self,
        thread_id: str,
        query: PageQuery,
        turn_id: str | None,
        running_turn_id: str | None = None,
    ) -> Page[TurnItem]:
        def read(rollout: Rollout) -> Page[TurnItem]:
            running = running_turn_id or self._turn_elsewhere(rollout)
            return items_page(Lineage(self.backend, rollout), query, turn_id, running)

        return self._read(thread_id, read)

    def history(self, thread_id: str) -> tuple[list[Record], list[Gap]]:
        """What the model's context is made from, and the gaps in it that are not accepted."""

        def read(rollout: Rollout) -> tuple[list[Record], list[Gap]]:
            lineage = Lineage(self.backend, rollout)
            records = lineage.records()
            return records, lineage.unrepaired(records)

        return self._read(thread_id, read)

    def checkpoints(self, thread_id: str, after_id: str | None, limit: int) -> Page[Checkpoint]:
        return self._read(
            thread_id, lambda r: checkpoints_page(Lineage(self.backend, r), after_id, limit)
        )

    def checkpoint(self, thread_id: str, checkpoint_id: str) -> Checkpoint:
        return self._read(
            thread_id, lambda r: find_checkpoint(Lineage(self.backend, r), checkpoint_id)
        )

    def files(self, thread_id: str, at: ForkTarget) -> tuple[FilesSeen | None, bool]:
        """The snapshot for a fork point, and whether it is of that very moment."""
        return self._read(
            thread_id, lambda r: files_at(self.backend, find_fork_point(self.backend, r, at))
        )

    def fork_origin(self, thread_id: str, at: ForkTarget) -> ForkOrigin:
        """Work out what a fork would begin with. Hold `no_deletes` until the fork is made."""

        def read(rollout: Rollout) -> ForkOrigin:
            point = find_fork_point(self.backend, rollout, at)
            settings = self.blobs.settings(point.rollout.id, point.rollout.settings_at(point.seq))
            _, totals = point.rollout.state_at(point.seq)
            new_records = first_records_of_fork(self.backend, point)
            settings = mark_imported_cwd(settings, rollout.summary)
            return ForkOrigin(new_records, settings, totals, point, rollout.summary)

        return self._read(thread_id, read)

    def check_fork_point(self, thread_id: str, at: ForkTarget) -> None:
        """Refuse a turn or a checkpoint that is not in the thread's history."""
        self._read(thread_id, lambda rollout: find_fork_point(self.backend, rollout, at))

    def last_seq(self, thread_id: str) -> int:
        return self._read(thread_id, lambda rollout: rollout.last_seq)

    def turn_places(self, thread_id: str, at: ForkTarget = None) -> dict[str, int]:
        """The turns up to a point, newest first, and where each begins: 0 if it is inherited."""

        def read(rollout: Rollout) -> dict[str, int]:
            point = find_fork_point(self.backend, rollout, at)
            span_refs = Lineage(self.backend, point.rollout, point.seq).span_refs(descending=True)
            return {
                span.turn_id: span.first if segment.rollout.id == thread_id else 0
                for segment, span in span_refs
                if span.turn_id
            }

        return self._read(thread_id, read)

    def turns_since(self, thread_id: str, turn_id: str) -> list[str]:
        """The ids of a turn and of those after it, newest first."""

        def read(rollout: Rollout) -> list[str]:
            find_fork_point(self.backend, rollout, AtTurn("before", turn_id))
            span_refs = Lineage(self.backend, rollout).span_refs(descending=True)
            turn_ids = filter(None, (span.turn_id for _, span in span_refs))
            return [*takewhile(turn_id.__ne__, turn_ids), turn_id]

        return self._read(thread_id, read)

    def turn_records(
        self, thread_id: str, turn_ids: Sequence[str], keep: Callable[[Record], bool] | None = None
    ) -> dict[str, list[Record]]:
        """Read some records of these turns: by default, their snapshots and their actions."""

        def read(rollout: Rollout) -> dict[str, list[Record]]:
            lineage = Lineage(self.backend, rollout)
            found: dict[str, list[Record]] = {turn_id: [] for turn_id in turn_ids}
            left = len(found)
            for span_ref in yielding(lineage.span_refs(descending=True)):
                if not left:
                    break
                if (turn_id := span_ref.span.turn_id) and turn_id in found:
                    found[turn_id] = list(filter(keep or _is_about_files, lineage.load(span_ref)))
                    left -= 1
            return found

        return self._read(thread_id, read)

    def sightings(self, thread_ids: Sequence[str]) -> list[Sighting]:
        """List the snapshots of these threads' own turns, from the index."""

        def read() -> list[Sighting]:
            rollouts = filter(None, map(self._find_readable, thread_ids))
            return [each for rollout in rollouts for each in self._sightings(rollout)]

        return self.backend.reading(read)

    def records_around(self, seen: Sighting) -> Sequence[Record]:
        """Read the turn that a snapshot belongs to, even if it was reverted."""

        def read() -> Sequence[Record]:
            rollout = self._find_readable(seen.header.id)
            is_there = rollout and seen.seq <= rollout.last_seq
            return rollout.records(rollout.span_at(seen.seq)) if rollout and is_there else ()

        return self.backend.reading(read)

    def family_ids(self, family_id: str) -> list[str]:
        """The ids of a family's stored threads, deleted ones too, the newest first."""
        members = self.backend.reading(lambda: self.backend.family(family_id))
        return [each.id for each in sorted(members, key=lambda r: -r.summary.header.created_at_ms)]

    @cached_property
    def stretches(self) -> "Stretches":
        from threadfork.store.stretches import Stretches  # most servers never rewrite

        return Stretches(self.backend, self._read, self._memory.all)

    def stored_history(self, thread_id: str) -> StoredHistory:
        """The whole history, a turn at a time, for an export."""

        def find() -> Rollout:
            if (rollout := self._find(thread_id)) is None:
                raise no_rollout(thread_id)
            return rollout

        return StoredHistory(self.backend, find)

    def origin_notes(self, rollout: Rollout) -> Iterator[Origin]:
        """What imports have noted in a thread, oldest first."""
        for line in self.backend.lines(rollout):
            if b'"origin"' in line[:_NOTE_HEAD_BYTES] and isinstance(note := decode(line), Origin):
                yield note

    def old_snapshots(self, thread_ids: Collection[str] | None) -> Iterator[tuple[str, str, str]]:
        """Yield the thread, repository and tree of each snapshot that release 0.1.0 took.

        None reads every thread, deleted ones too. A long search gives up when the server exits.
        """
        paths, patience = self.backend.paths(), time.monotonic() + _SCAN_SECONDS_AT_EXIT
        for thread_id in paths.keys() & (paths if thread_ids is None else thread_ids):
            if self.backend.stopping and time.monotonic() > patience:
                raise Refusal("storage-failed", "the server is stopping")
            with suppress(FileNotFoundError):
                fd, _ = self.backend.rollout_paths.open(thread_id, paths[thread_id], os.O_RDONLY)
                with open(fd, "rb") as file:
                    for line in file:
                        match decode(line) if b'"files"' in line[:_NOTE_HEAD_BYTES] else None:
                            case Record(body=FilesSeen(store=None) as seen):
                                yield thread_id, seen.repository, seen.tree

    def point_at(self, thread_id: str, seq: int) -> ForkPoint | None:
        """The point at a record, unless that is lost or its thread is deleted."""
        rollout = self.find_readable(thread_id)
        if not rollout or rollout.summary.header.deleted or not 0 < seq <= rollout.last_seq:
            return None
        return ForkPoint(rollout, seq)

    def span_records(self, rollout: Rollout, seq: int) -> Sequence[Record]:
        """All the records of the turn that holds this one."""
        return self.backend.reading(lambda: rollout.records(rollout.span_at(seq)))

    def has_grown(self, rollout: Rollout, seq: int) -> bool:
        """Whether the history has changed since that record. Settings do not count."""

        def read() -> bool:
            if not 0 <= seq <= rollout.last_seq:
                return True
            for span in rollout.spans(1, rollout.last_seq, descending=True):
                if span.last <= seq:
                    break
                if span.turn_id or span.is_reference:
                    return True
            return rollout.state_at(seq)[1].entries != rollout.summary.tally.entries

        return self.backend.reading(read)

    def _turn_elsewhere(self, rollout: Rollout) -> str | None:
        turn_id = rollout.summary.open_turn_id
        return turn_id if turn_id and self.locks.claimed_elsewhere(rollout.id) else None

    def _find(self, thread_id: str) -> Rollout | None:
        return self._memory.find(thread_id) or self.backend.find(thread_id)

    def _find_readable(self, thread_id: str) -> Rollout | None:
        return self._memory.find(thread_id) or self.backend.find_readable(thread_id)

    def _read(self, thread_id: str, read: Callable[[Rollout], T]) -> T:
        def attempt() -> T:
            rollout = self._find(thread_id)
            if rollout is None or rollout.summary.header.deleted:
                raise no_rollout(thread_id)
            return read(rollout)

        return self.backend.reading(attempt)

    def _sightings(self, rollout: Rollout) -> Iterator[Sighting]:
        header = rollout.summary.header
        changes = [(0, header.settings), *rollout.facts("settings")][::-1]
        for seq, (turn_id, at_ms, moment, *snapshot) in rollout.facts("files"):
            while changes and changes[-1][0] < seq:
                now = self.blobs.brief_settings(changes.pop()[1])
            yield Sighting(header, now, seq, turn_id, at_ms, moment == "start", *snapshot)

    def _infos(self, rollouts: Sequence[Rollout]) -> list[ThreadInfo]:
        known: dict[str, Rollout | None] = {rollout.id: rollout for rollout in rollouts}
        return [self._info(each.indexed, known, on_disk=each.on_disk) for each in rollouts]

    def _info(
        self, indexed: Indexed, known: dict[str, Rollout | None], *, on_disk: bool
    ) -> ThreadInfo:
        """`known` collects the rollouts that hold previews."""
        summary, path = indexed.summary, indexed.stamp.path
        preview, prompt = "", None if summary.header.deleted else summary.tally.first_prompt
        if prompt and prompt.thread_id not in known:
            known[prompt.thread_id] = self._find_readable(prompt.thread_id)
        if prompt and (holder := known[prompt.thread_id]):
            preview = holder.preview_at(prompt.seq)
        settings = self.blobs.brief_settings(summary.settings)
        absolute = f"{self.home}/{path}" if path else None
        runs = bool(summary.open_turn_id) and self.locks.claimed_elsewhere(summary.header.id)
        return ThreadInfo(indexed, on_disk, absolute, preview, settings, runs)


def mark_imported_cwd(settings: Settings, summary: Summary) -> Settings:
    """Mark the cwd of an imported thread that was stored without the mark."""
    is_unmarked = summary.origin and settings.cwd_from_file is None
    return replace(settings, cwd_from_file=True) if is_unmarked else settings


def no_rollout(thread_id: str) -> Refusal:
    return Refusal("thread-not-found", f"no rollout found for thread id {thread_id}")


def _is_about_files(record: Record) -> bool:
    body = record.body
    is_action = isinstance(body, ItemDone) and isinstance(body.item, Action)
    is_action |= isinstance(body, Context) and getattr(body.entry, "name", None) == "write_stdin"
    return is_action or isinstance(body, TurnStarted | FilesSeen | TurnEnded)


def parents_first(members: Sequence[ThreadInfo]) -> list[ThreadInfo]:
    """Sort a family depth first, with siblings in the order of their making."""
    by_age = sorted(members, key=lambda info: (info.summary.header.created_at_ms, info.id))
    ids = {info.id for info in members}
    children: defaultdict[str | None, list[ThreadInfo]] = defaultdict(list)
    for info in by_age:
        header = info.summary.header
        parent_id = header.forked_from_id or header.parent_thread_id
        children[parent_id if parent_id in ids else None].append(info)
    ordered: dict[str, ThreadInfo] = {}
    waiting = [*children[None], *by_age][::-1]  # the rest only counts if parents form a cycle
    while waiting:
        info = waiting.pop()
        if info.id not in ordered:
            ordered[info.id] = info
            waiting += reversed(children[info.id])
    return list(ordered.values())
