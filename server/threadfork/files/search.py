"""Finds files and folders by a few letters of their paths: lists the paths, then ranks them."""

import heapq
import os
import re
import selectors
import subprocess
import threading
import time
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, takewhile

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.system import git

_LS_FILES = ("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
_SUBMODULE_MODE = "160000"

_LETTER = 16
_ADJACENT = 14
_WORD_START = 12
_IN_NAME = 6
_GAP = 3
_AS_TYPED = 1
_TIER = 10_000  # more than any alignment's bonuses, so that a better kind of match always wins

_LOOSE_ACCENTS = re.compile("[\u0300-\u036f]+")  # macOS may store them apart from their letters
_NOT_ASCII = re.compile("[^\x00-\x7f]")
# Letters that Unicode does not take apart, and the sigma that `lower` varies at a word's end.
_PLAIN = dict(zip("\u00f8\u0142\u0111\u0127\u0131\u03c2", "oldhi\u03c3", strict=True))


@dataclass(frozen=True, slots=True)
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
        """The best matches; those so far, if `cancelled` or `ended` is set. Blocks."""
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
        fits.sort(key=lambda pair: _best_first(pair[1]))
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


def list_paths(root: str, cancelled: threading.Event) -> list[str]:
    """The paths under `root` that git does not ignore, relative to it. A folder's ends in a slash.

    If a limit is met, the shallow ones are kept.
    """
    deadline = time.monotonic() + limits.SEARCH_LISTING_SECONDS
    found: dict[str, None] = {}
    waiting = deque([""])
    while waiting and not cancelled.is_set() and time.monotonic() < deadline:
        prefix = waiting.popleft()
        for name in _children(os.path.join(root, prefix), deadline, is_root=not prefix):
            if len(found) >= limits.SEARCH_PATHS:
                return list(found)
            path = prefix + name
            if name.endswith("/") and path not in found:
                waiting.append(path)
            while path and path not in found:  # git names no folders
                found[path] = None
                path = path[: path.rfind("/", 0, -1) + 1]
    return list(found)


def _children(folder: str, deadline: float, *, is_root: bool) -> Iterator[str]:
    """The names in a folder. One that ends in a slash is a folder still to be listed."""
    is_repository = os.path.lexists(os.path.join(folder, ".git"))
    if is_root or is_repository:
        names = _ask_git(folder, deadline)
        # A root that its repository ignores was still asked for by name.
        if names or (is_repository and names is not None):
            yield from names
            return
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name != ".git":
                yield entry.name + "/" * entry.is_dir(follow_symlinks=False)


def _ask_git(folder: str, deadline: float) -> list[str] | None:
    """The paths that git lists in a folder; None where there is no repository, or no git."""
    try:
        process = git.start(
            _LS_FILES, folder, {"GIT_OPTIONAL_LOCKS": "0"}, stderr=subprocess.DEVNULL
        )
    except OSError:
        return None
    output = bytearray()
    with process, selectors.DefaultSelector() as selector:
        assert process.stdout
        selector.register(process.stdout, selectors.EVENT_READ)
        while len(output) < limits.SEARCH_GIT_BYTES and selector.select(
            deadline - time.monotonic()
        ):
            if not (chunk := os.read(process.stdout.fileno(), limits.MIB)):
                break
            output += chunk
        else:
            process.kill()
    if process.returncode and not output:
        return None
    names = map(_name_in, git.split(bytes(output)))
    # From inside a submodule that is not checked out, git names the folder itself.
    return [name for name in names if not name.startswith(("./", "../", "/"))]


def _name_in(record: str) -> str:
    if record.startswith("? "):
        return record[2:]
    staged, _, name = record.partition("\t")
    return name + "/" * staged.startswith(_SUBMODULE_MODE, 2)


@dataclass(frozen=True, slots=True)
class ScoredPath:
    path: str
    score: int
    indices: tuple[int, ...]  # of the characters that matched


def rank(query: str, paths: Iterable[str]) -> list[ScoredPath]:
    """The paths that fit, best first. Case, accents, spaces and a final slash don't count."""
    typed = _without_loose_accents("".join(query.split()))
    wanted = _folded(typed)
    if not wanted:
        return []
    # Aligning is slow, so only the most promising paths get that far.
    shortlist = heapq.nsmallest(limits.SEARCH_SHORTLIST, _candidates(wanted, paths))
    fits = []
    for negated_tier, _, path in shortlist:
        score, indices = _align(wanted, path.removesuffix("/"))
        # Whoever types an accent would rather have the name that has it.
        pairs = zip(typed, indices, strict=True)
        score += _AS_TYPED * sum(not c.isascii() and c.lower() == path[i].lower() for c, i in pairs)
        fits.append(ScoredPath(path, max(1, score) - negated_tier * _TIER, indices))
    return sorted(fits, key=_best_first)


def _best_first(fit: ScoredPath) -> tuple[int, int, str]:
    return -fit.score, len(fit.path), fit.path


def _candidates(wanted: str, paths: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    has_letters = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, wanted))).match
    for path in paths:
        text = _folded(_without_loose_accents(path)).removesuffix("/")
        if not has_letters(text):
            continue
        name = text.rpartition("/")[2]
        if wanted in (text, name, name.rpartition(".")[0]):
            tier = 4
        elif name.startswith(wanted):
            tier = 3
        elif wanted in name:
            tier = 2
        else:
            tier = int(wanted in text or bool(has_letters(name)))
        yield -tier, len(path), path


def _align(wanted: str, path: str) -> tuple[int, tuple[int, ...]]:
    """The best places for the query's letters, by dynamic programming over where each occurs."""
    text = _folded(path)
    name_start = text.rfind("/") + 1
    best: dict[int, tuple[int, tuple[int, ...]]] = {}  # by the place of the last letter so far
    for count, letter in enumerate(wanted):
        earlier, best = best, {}
        behind = list(reversed(earlier))
        leader: tuple[int, tuple[int, ...]] | None = None if count else (0, ())
        place = -1
        while (place := text.find(letter, place + 1)) >= 0:
            while behind and behind[-1] < place:
                passed = earlier[behind.pop()]
                leader = max(leader, passed) if leader else passed
            if leader is None:
                continue
            score, indices = leader[0] - _GAP * bool(count), leader[1]
            if (neighbour := earlier.get(place - 1)) and neighbour[0] + _ADJACENT >= score:
                score, indices = neighbour[0] + _ADJACENT, neighbour[1]
            score += _LETTER + _WORD_START * _starts_word(path, place)
            best[place] = score + _IN_NAME * (place >= name_start), (*indices, place)
    return max(best.values())


def _starts_word(path: str, place: int) -> bool:
    before = path[place - 1] if place else "/"
    return not before.isalnum() or (before.islower() and path[place].isupper())


def _without_loose_accents(text: str) -> str:
    return text if text.isascii() else _LOOSE_ACCENTS.sub("", text)


def _folded(text: str) -> str:
    """Lower case with no accents, letter for letter, so that an index fits the original too."""
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda found: _plain(found[0]), text)
    return text.lower()


@lru_cache(maxsize=4096)
def _plain(letter: str) -> str:
    parts = unicodedata.normalize("NFD", letter)
    if letter.isalpha() and _LOOSE_ACCENTS.fullmatch(parts, 1):
        letter = parts[0]
    return _PLAIN.get(letter.lower(), letter)
