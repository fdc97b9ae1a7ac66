"""Finds threads by their words, through a disposable index that only a search brings up to date."""

from collections.abc import Collection

from threadfork.store.catalog import Catalog


class Search:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def forget(self, thread_ids: Collection[str]) -> None:
        """Erase these rollouts' text. What is left of them is indexed again by the next search."""
        for suffix in ("", "-wal", "-shm"):
            (self._catalog.home / f"search.sqlite{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        """Nothing is kept open between calls."""
