"""Erases threads from the store, and with them the snapshots that only they named. Blocking."""

from collections import defaultdict
from contextlib import suppress

from threadfork.snapshots.service import Snapshots
from threadfork.store.store import Erased, Store


def erase(store: Store, thread_id: str) -> None:
    _release_snapshots(store, store.delete(thread_id))


def collect_garbage(store: Store, family_id: str | None = None) -> list[str]:
    """Erase what no fork inherits of the family's deleted threads. Returns those that shrank."""
    erased = store.collect_garbage(family_id)
    _release_snapshots(store, erased)
    return erased.thread_ids


def release_unstored(store: Store) -> None:
    """Let go of the snapshots of new threads that a kill or a failure kept from being stored."""
    snapshots = Snapshots(store.home.absolute())
    with suppress(OSError):  # the next delete or server tries again
        if snapshots.unstored():
            with store.locks.deleting():  # so none of them is still being stored
                for thread_id in snapshots.unstored():
                    snapshots.unmark(thread_id, is_stored=store.has_file(thread_id))


def _release_snapshots(store: Store, erased: Erased) -> None:
    release_unstored(store)
    keep: defaultdict[str, set[str]] = defaultdict(set)
    for (thread_id, _), trees in erased.trees.items():
        keep[thread_id] |= trees
    for thread_id in erased.thread_ids:  # a kill may have kept a snapshot from its record
        if not store.has_file(thread_id):
            keep[thread_id] = set()
    if erased.thread_ids or keep:
        snapshots = Snapshots(store.home.absolute())
        with suppress(OSError):  # a ref too many does no harm, and the doctor finds it
            snapshots.forget_operations(erased.thread_ids)
            snapshots.release(keep)
