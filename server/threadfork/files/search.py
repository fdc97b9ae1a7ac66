"""Finds files and folders by a few letters of their paths."""

import os
import threading
from collections.abc import Iterable
from itertools import islice, takewhile

from threadfork import limits
from threadfork.files.listing import list_paths
from threadfork.files.ranking import order, rank
from threadfork.refusal import Refusal
from threadfork.values import frozen


@frozen
class Match:
    root: str
    path: str
    is_folder: bool
    score: int
    indices: tuple[int, ...]


class Search:
    """Lists its roots once, for any number of queries."""

    def __init__(self, roots: Iterable[str]) -> None:
        self._roots = list(dict.fromkeys(roots))
        if len(self._roots) > limits.SEARCH_ROOTS:
            raise Refusal("too-large", f"a search takes at most {limits.SEARCH_ROOTS} roots")
        self._paths: dict[str, list[str]] = {}
        self._listing = threading.Lock()
        self.ended = threading.Event()

    def find(self, query: str, cancelled: threading.Event) -> list[Match]:
        """Blocks. Cut short by `cancelled` or `ended`, it returns what it has."""
        if len(query) > limits.SEARCH_QUERY_CHARS:
            message = f"a query has at most {limits.SEARCH_QUERY_CHARS} characters"
            raise Refusal("too-large", message)
        if not query.strip():
            return []
        fits = [
            (root, fit)
            for root in self._roots
            for fit in rank(query, takewhile(lambda _: not cancelled.is_set(), self._under(root)))
        ]
        fits.sort(key=lambda pair: order(pair[1]))
        matches = (
            Match(root, fit.path.removesuffix("/"), os.path.isdir(full), fit.score, fit.indices)
            for root, fit in fits
            if os.path.lexists(full := os.path.join(root, fit.path))  # git lists deleted files too
        )
        return list(islice(matches, limits.SEARCH_RESULTS))

    def _under(self, root: str) -> list[str]:
        with self._listing:
            if root not in self._paths:
                self._paths[root] = list_paths(root, self.ended)
            return self._paths[root]
