"""The compactions in a history. The outline finds them, so only their own turns are read."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from threadfork.history.records import Compacted, Record
from threadfork.refusal import Refusal
from threadfork.store.lineage import Lineage, SpanRef


class Checkpoint(NamedTuple):
    stop: SpanRef
    record: Record
    compacted: Compacted

    @property
    def thread_id(self) -> str:
        return self.stop.segment.rollout.id


def newest_first(lineage: Lineage, from_id: str | None = None) -> Iterator[Checkpoint]:
    for segment in lineage.surviving_segments():
        for seq, checkpoint_id in segment.rollout.checkpoints(segment.first, segment.last):
            if from_id in (None, checkpoint_id):
                from_id = None
                stop = SpanRef(segment, segment.rollout.span_at(seq))
                for record in lineage.load(stop):
                    if record.seq == seq and isinstance(record.body, Compacted):
                        yield Checkpoint(stop, record, record.body)


def find_checkpoint(lineage: Lineage, checkpoint_id: str) -> Checkpoint:
    for checkpoint in islice(newest_first(lineage, checkpoint_id), 1):
        if checkpoint.compacted.id == checkpoint_id:
            return checkpoint
    causes = "".join(f"; {gap.message}" for gap in lineage.gaps)
    raise Refusal("checkpoint-not-found", f"checkpoint not found: {checkpoint_id}{causes}")
