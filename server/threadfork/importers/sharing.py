"""Shares a long reading out among sidecars. Its results come in the order that they would alone.

The work may read lines, warn, and get what the scratch held at the start, and nothing else.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from itertools import chain, cycle, islice
from typing import TypeVar

from threadfork import limits
from threadfork.importers import sidecars
from threadfork.importers.jsonl import Reader

T = TypeVar("T")


def made_ahead(
    reader: Reader, items: Iterator[T], size_of: Callable[[T], int]
) -> AbstractContextManager[Iterator[T]]:
    """One sidecar makes the items while this process uses them."""
    return closing(_shared(reader, items, [items], size_of))


def mapped(
    reader: Reader, work: Callable[[int], T], count: int, size_of: Callable[[T], int]
) -> AbstractContextManager[Iterator[T]]:
    """The work on each number below `count`. Sidecars take them in turn."""
    jobs, step = iter(range(count)), limits.IMPORT_SIDECARS
    shares = [map(work, islice(jobs, first, None, step)) for first in range(step)]
    return closing(_shared(reader, map(work, jobs), shares, size_of))


def _shared(
    reader: Reader, whole: Iterator[T], shares: Iterable[Iterator[T]], size_of: Callable[[T], int]
) -> Generator[T, None, None]:
    """The shares are of what remains of the whole when they are begun."""
    size = 0
    for item in whole:
        yield item
        if (size := size + size_of(item)) > limits.IMPORT_ALONE_BYTES:
            break
    else:
        return
    packed, received = (_packed(reader, share, size_of) for share in shares), 0
    with suppress(sidecars.Lost), sidecars.running(packed) as streams:
        parts = [chain.from_iterable(_unpacked(reader, stream)) for stream in streams]
        for item in map(next, cycle(parts)):
            received += 1
            yield item
        if parts:
            return
    yield from islice(whole, received, None)


_Batch = tuple[list[T], dict[str, None], int]
"""Items, the warnings that they gave, and the number of bytes that were read for them."""


def _packed(reader: Reader, items: Iterator[T], size_of: Callable[[T], int]) -> Iterator[_Batch[T]]:
    batch, size, reads = [], 0, list[int]()
    reader.on_read = reads.append
    reader.warnings = {}
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) > limits.IMPORT_BATCH_BYTES:
            yield batch, reader.warnings, sum(reads)
            batch, size, reader.warnings = [], 0, {}
            reads.clear()
    yield batch, reader.warnings, sum(reads)


def _unpacked(reader: Reader, batches: Iterable[_Batch[T]]) -> Iterator[list[T]]:
    for items, warnings, read in batches:
        reader.warnings.update(warnings)
        if read:
            reader.on_read(read)
        yield items
