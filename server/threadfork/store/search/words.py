"""What it means for a text to hold a word: as a substring, whatever its case and accents."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from threadfork import limits
from threadfork.refusal import Refusal

# Not every combining mark: in Japanese or Hindi, one makes another letter.
_ACCENTS = re.compile("[\u0300-\u036f]")
_NOT_FOR_SQLITE = re.compile("[\0\ud800-\udfff\ufffe\uffff]")
_SPACE = re.compile(r"\s")
_PIECE_CHARS = 65_536


def pieces(text: str) -> Iterator[str]:
    """The text in parts that split no word. A list of all its words would be ten times its size."""
    start = 0
    while space := _SPACE.search(text, start + _PIECE_CHARS):
        yield text[start : space.start()]
        start = space.start()
    yield text[start:]


def lacking(text: str, words: Sequence[str]) -> Sequence[str]:
    """Those of the folded words that the text does not hold."""
    for folded in map(fold, pieces(text)):
        if not (words := [word for word in words if word not in folded]):
            break
    return words


def fold(text: str) -> str:
    """The text without case or accents."""
    if text.isascii():
        return text.lower().replace("\0", "\ufffd")
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _NOT_FOR_SQLITE.sub("\ufffd", unicodedata.normalize("NFC", bare))


def words_in(term: str) -> list[str]:
    """Split a search term into its distinct words, without case or accents."""
    if len(term) > limits.FIND_QUERY_CHARS:
        message = f"the words to search for may be {limits.FIND_QUERY_CHARS} characters at most"
        raise Refusal("invalid-input", message)
    if not (words := fold(term).split()):
        raise Refusal("invalid-input", "thread/search requires a non-empty searchTerm")
    return list(dict.fromkeys(words))


def places(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    """Where the words first stand in `text`: together if they ever do, else the longest first."""
    folded, phrase = fold(text), " ".join(words)
    sought = [phrase] if phrase in folded else sorted(words, key=len, reverse=True)
    starts = ((folded.find(word), len(word)) for word in sought)
    return [(_unfolded(text, at), _unfolded(text, at + size)) for at, size in starts if at >= 0]


def snippet(texts: Sequence[str], words: Sequence[str]) -> str:
    """One line around a match, from the first text that holds the most of the words."""
    best = min(texts, key=lambda text: len(lacking(text, words)))
    parts = [" ".join(piece.split()) for piece in pieces(best)]
    at = min(range(len(parts)), key=lambda at: len(lacking(parts[at], words)))
    text = " ".join(filter(None, parts[max(0, at - 1) : at + 2]))
    start, end = next(iter(places(text, words)), (0, 0))
    start, end = (
        max(0, start - limits.FIND_SNIPPET_BEFORE_CHARS),
        end + limits.FIND_SNIPPET_AFTER_CHARS,
    )
    return f"{'... ' if start else ''}{text[start:end].strip()}{' ...' if end < len(text) else ''}"


def _unfolded(text: str, offset: int) -> int:
    """The place in `text` of a place in its folded form, which may be longer or shorter."""
    if text.isascii():
        return offset
    low, high = 0, len(text) + 1
    while high - low > 1:
        middle = (low + high) // 2
        # With the character before, so that two which fold into one are counted once.
        before = text[max(0, low - 2) : low]
        size = len(fold(before + text[low:middle])) - len(fold(before))
        if size <= offset:
            low, offset = middle, offset - size
        else:
            high = middle
    return low
