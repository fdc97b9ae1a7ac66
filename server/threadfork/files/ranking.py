"""Ranks paths by how well a typed query fits them. Case, accents and spaces don't count."""

import heapq
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

from threadfork import limits
from threadfork.values import frozen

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


@frozen
class Fit:
    path: str
    score: int
    indices: tuple[int, ...]  # of the characters that matched


def rank(query: str, paths: Iterable[str]) -> list[Fit]:
    """Best first. A final slash on a path is kept, and takes no part."""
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
        fits.append(Fit(path, max(1, score) - negated_tier * _TIER, indices))
    return sorted(fits, key=order)


def order(fit: Fit) -> tuple[int, int, str]:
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
