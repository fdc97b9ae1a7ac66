"""Reads the end of a history for a rewrite, and finds who else holds a secret."""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from threadfork import limits
from threadfork.history.codec import blobs_in, decode
from threadfork.history.records import Gap, Header, Record, SettingsChanged
from threadfork.history.redaction import Redaction
from threadfork.history.rewriting import Stretch
from threadfork.history.settings import settings_to_json
from threadfork.history.turns import with_begun
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.blobs import Blobs
from threadfork.store.disk.backend import FileBackend
from threadfork.store.gil import yielding
from threadfork.store.lineage import Lineage, Segment, SpanRef
from threadfork.store.pages import cut_off_by
from threadfork.store.rollout import Rollout
from threadfork.system import disk

# These have a search of their own, or follow the rollouts. To close a database's file would also
# drop this process's locks on it.
_NOT_PLAIN = (layout.LIVE, layout.ARCHIVE, "blobs", "snapshots", "index.sqlite", "search.sqlite")


class Found(NamedTuple):
    """Stretches, oldest first, and the losses among them that the user has not accepted."""

    stretches: list[Stretch]
    gaps: list[Gap]


class Stretches:
    """The part of `Store` that only a rewrite needs."""

    def __init__(
        self,
        backend: FileBackend,
        read: Callable[[str, Callable[[Rollout], Found]], Found],
        in_memory: Callable[[], list[Rollout]],
    ) -> None:
        self._backend, self._read, self._in_memory = backend, read, in_memory

    def tail(self, thread_id: str, turn_ids: Collection[str], *, whole: bool) -> Found:
        """Read a history from just before the first of these turns, or with `whole` all of it."""
        return self._find(thread_id, partial(_read_tail, turn_ids=turn_ids, is_whole=whole))

    def turn(self, thread_id: str, turn_id: str) -> Found:
        return self._find(thread_id, partial(_read_turn, turn_id=turn_id))

    def threads_holding(self, redaction: Redaction) -> list[str]:
        """List the threads that hold or inherit a secret. It reads every rollout and blob."""
        backend = self._backend
        return backend.reading(lambda: _threads_holding(backend, self._in_memory(), redaction))

    def files_holding(self, redaction: Redaction, thread_ids: Collection[str]) -> list[str]:
        """List the home's other files that hold a secret, and that would outlive these threads."""
        home = self._backend.home
        lasting = (
            path
            for path in _files(home)
            if path.is_relative_to(home / "workspaces")
            or not any(f"/{each}" in str(path) for each in thread_ids)
        )
        return sorted(str(path) for path in lasting if _holds(path, redaction))

    def redact_chat_history(self, redaction: Redaction) -> None:
        """Take secrets out of what the chat's arrow keys bring back, which no delete touches."""
        path = self._backend.home / layout.CHAT_HISTORY
        if _holds(path, redaction):
            disk.create(path, redaction.data(path.read_bytes()))

    def _find(self, thread_id: str, read: Callable[[Lineage, Blobs], list[Stretch]]) -> Found:
        """Read stretches. Damage is refused only where it also keeps the thread from its turns."""

        def find(rollout: Rollout) -> Found:
            lineage, present = Lineage(self._backend, rollout), Lineage(self._backend, rollout)
            stretches = read(lineage, self._backend.blobs)
            if lineage.gaps and (gaps := present.unrepaired(present.records())):
                causes = "; ".join(gap.message for gap in gaps)
                advice = "Put the file back as it was, or accept the loss with `thread/repair`"
                raise Refusal("history-damaged", f"a copy would hide a loss: {causes}. {advice}")
            return Found(stretches, lineage.unrepaired([r for s in stretches for r in s.records]))

        return self._read(thread_id, find)


def _read_tail(
    lineage: Lineage, blobs: Blobs, turn_ids: Collection[str], is_whole: bool
) -> list[Stretch]:
    """Read back past these turns, to a stretch that a reference can name."""
    tail, left = list[Stretch](), set(turn_ids)
    for stretch in yielding(_newest_first(lineage, blobs)):
        tail.append(stretch)
        if stretch.is_shareable and not (left or is_whole):
            break
        left.discard(stretch.turn_id or "")
    if left:
        raise _not_found(lineage, min(left))
    return tail[::-1]


def _read_turn(lineage: Lineage, blobs: Blobs, turn_id: str) -> list[Stretch]:
    if (span_ref := lineage.find_turn(turn_id)) is None:
        raise _not_found(lineage, turn_id)
    return [_stretch(lineage, blobs, span_ref)]


def _newest_first(lineage: Lineage, blobs: Blobs) -> Iterator[Stretch]:
    """Yield each span, and before each segment the settings that a reference to it would keep."""
    for segment in lineage.surviving_segments():
        rollout = segment.rollout
        for span in rollout.spans(segment.first, segment.last, descending=True):
            yield _stretch(lineage, blobs, SpanRef(segment, span))
        header, seq = rollout.summary.header, segment.first - 1
        records = [
            Record(seq, "", "", header.created_at_ms, None, _settings(blobs, rollout, stored), 0)
            for stored in (header.settings, rollout.settings_at(seq))
            if stored
        ]
        yield Stretch(None, records, rollout.id, seq, rollout.on_disk)


def _stretch(lineage: Lineage, blobs: Blobs, span_ref: SpanRef) -> Stretch:
    rollout, span = span_ref.segment.rollout, span_ref.span
    records = [
        replace(each, body=_settings(blobs, rollout, each.body.settings))
        if isinstance(each.body, SettingsChanged)
        else each
        for each in with_begun(lineage.load(span_ref), "cut off")
    ]
    seq = min(span.last, span_ref.segment.last)
    is_whole = len(records) == seq - span.first + 1  # nobody knows what a damaged line holds
    is_shareable, cause = rollout.on_disk and is_whole, cut_off_by(lineage, span_ref)
    return Stretch(span.turn_id, records, rollout.id, seq, is_shareable, cause)


def _settings(blobs: Blobs, rollout: Rollout, stored: JsonObject) -> SettingsChanged:
    return SettingsChanged(settings_to_json(blobs.surviving_settings(rollout.id, stored)[0]))


def _not_found(lineage: Lineage, turn_id: str) -> Refusal:
    causes = "".join(f"; {gap.message}" for gap in lineage.gaps)
    message = f"turn not found in thread {lineage.rollout.id}: {turn_id}{causes}"
    return Refusal("turn-not-found", message)


@dataclass(frozen=True, slots=True)
class _Hits:
    """Where a secret stands in one rollout."""

    seqs: set[int]
    in_header: bool

    def kept_for(self, segment: Segment) -> bool:
        """Whether a delete would keep one of them, for a history that runs through the segment."""
        settings_seq = segment.rollout.settings_seq(segment.first - 1)
        inside = (segment.first <= seq <= segment.last or seq == settings_seq for seq in self.seqs)
        return self.in_header or any(inside)


def _threads_holding(
    backend: FileBackend, in_memory: Collection[Rollout], redaction: Redaction
) -> list[str]:
    blobs = backend.blobs
    tainted = {name for name in blobs.names() if redaction.is_in(blobs.get(name) or b"")}
    rollouts = list(filter(None, map(backend.find_readable, yielding(sorted(backend.paths())))))
    hits = {r.id: found for r in rollouts if (found := _hits(backend, r, redaction, tainted))}
    families = {each.summary.header.family_id for each in rollouts if each.id in hits}

    def inherits(rollout: Rollout) -> bool:
        ends = (rollout.last_seq, *(seq - 1 for seq in rollout.reference_seqs() if seq > 1))
        segments = (s for end in ends for s in Lineage(backend, rollout, end).surviving_segments())
        return any(s.rollout.id in hits and hits[s.rollout.id].kept_for(s) for s in segments)

    return [
        each.id
        for each in (*rollouts, *in_memory)
        if each.summary.header.family_id in families and not each.summary.header.deleted
        if each.id in hits or inherits(each)
    ]


def _hits(
    backend: FileBackend, rollout: Rollout, redaction: Redaction, blobs: set[str]
) -> _Hits | None:
    seqs, in_header, is_found = set[int](), False, False
    with suppress(FileNotFoundError):  # it was deleted just now
        for line in yielding(backend.lines(rollout), every=256):
            if redaction.is_in(line) or (blobs and blobs.intersection(blobs_in(line))):
                value, is_found = decode(line), True
                if isinstance(value, Record):
                    seqs.add(value.seq)
                elif isinstance(value, Header):  # a delete erases its name
                    in_header = _is_in_settings(value, redaction, blobs)
    return _Hits(seqs, in_header) if is_found else None


def _is_in_settings(header: Header, redaction: Redaction, blobs: set[str]) -> bool:
    named = header.settings.get("blobs", {}).values()
    return redaction.value(header.settings) != header.settings or not blobs.isdisjoint(named)


def _files(home: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(home):
        if folder == str(home):
            folders[:] = [name for name in folders if name not in _NOT_PLAIN]
            names = [name for name in names if not name.startswith(_NOT_PLAIN)]
        yield from (Path(folder, name) for name in names)


def _holds(path: Path, redaction: Redaction) -> bool:
    with suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size:  # a lock's file is empty
            with path.open("rb") as file:
                return redaction.is_in_stream(iter(partial(file.read, limits.MIB), b""))
    return False
