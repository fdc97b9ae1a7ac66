"""Which of a source's turns the home holds already, and where.

An import ends each write with `origin` notes: the keys of the turns that it wrote, and then an
`ImportState`. So the files are the truth here too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

from threadfork.history.records import Origin
from threadfork.history.settings import known_fields
from threadfork.store.fork_points import ForkPoint
from threadfork.store.rollout import Rollout
from threadfork.store.store import Store
from threadfork.transfer.formats.portable import key_of_stored
from threadfork.transfer.scratch import Scratch, Table
from threadfork.transfer.source import SourceTurn


@dataclass(frozen=True, slots=True)
class ImportState:
    """The source as it was last imported into a thread."""

    key: str = ""  # of its last turn
    seq: int = 0  # of the thread's last record then
    updated_at_ms: int = 0
    name: str | None = None
    archived: bool = False

    def as_note(self) -> Origin:
        return Origin(asdict(self))


def receipt_of(rollout: Rollout) -> ImportState | None:
    state = rollout.summary.origin
    return ImportState(**known_fields(ImportState, state)) if state and "key" in state else None


def keys_note(seqs: dict[str, int]) -> Origin:
    return Origin({"turns": seqs})


class KnownTurns:
    """Where the home holds each turn of one family, by the turn's key."""

    def __init__(self, store: Store, scratch: Scratch) -> None:
        self._store = store
        self._places = Table[tuple[str, int]](scratch)  # a thread id and a seq, by key
        self._learned: set[str] = set()

    def add(self, thread_id: str, seqs: Iterable[tuple[str, int]]) -> None:
        """Note that this thread holds these turns, each a key and the number of its last record."""
        self._learned.add(thread_id)
        for key, seq in seqs:
            self._places[key] = thread_id, seq

    def learn(self, rollout: Rollout) -> None:
        """Read the notes of this thread, and of those that it inherits from."""
        waiting: list[Rollout | None] = [rollout]
        while waiting:
            if (thread := waiting.pop()) is None or thread.id in self._learned:
                continue
            self.add(thread.id, self._noted(thread) if thread.summary.origin else ())
            header = thread.summary.header
            older = {header.forked_from_id, header.inherits and header.inherits.thread_id}
            waiting += (self._store.find_readable(each) for each in older - self._learned if each)

    def learn_history(self, thread_id: str) -> list[str]:
        """The keys that an export of this thread would have, which are learned too."""
        keys = [""]
        for turn in self._store.stored_history(thread_id):
            keys.append(key_of_stored(keys[-1], turn))
            self._places[keys[-1]] = turn.holder_id, turn.seq
        return keys

    def cut_after(self, turn: SourceTurn) -> ForkPoint | None:
        """None unless the turn is stored, and its thread has not been deleted since."""
        if (place := self._places.get(turn.key)) is None:
            return None
        thread_id, seq = place
        return self._store.point_in_turn(thread_id, seq, turn.id)

    def _noted(self, rollout: Rollout) -> Iterator[tuple[str, int]]:
        for note in self._store.origin_notes(rollout):
            yield from note.state.get("turns", {}).items()
