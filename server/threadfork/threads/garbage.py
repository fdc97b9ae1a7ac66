"""Erases threads from the store, and with them the snapshots that only they named. Blocking."""

from contextlib import suppress

from threadfork.refusal import Refusal
from threadfork.store.store import Erased, Store
from threadfork.workspaces import snapshots


def erase(store: Store, thread_id: str) -> None:
    _release_snapshots(store.delete(thread_id))


def collect_garbage(store: Store, family_id: str | None = None) -> list[str]:
    """Erase what no fork inherits of the family's deleted threads. Returns those that shrank."""
    erased = store.collect_garbage(family_id)
    _release_snapshots(erased)
    return erased.thread_ids


def _release_snapshots(erased: Erased) -> None:
    for (thread_id, repository), kept in erased.trees.items():
        with suppress(Refusal):  # a ref too many does no harm, and the doctor finds it
            snapshots.release(repository, thread_id, kept)
