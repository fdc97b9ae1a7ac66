"""Finds secrets in text, in bytes and in records, and puts `[redacted]` in their place."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from itertools import accumulate
from typing import Any, AnyStr, TypeVar, cast
from unicodedata import normalize
from urllib.parse import quote, quote_plus

from threadfork import jsontext, limits
from threadfork.history.items import Image, Text, ToolCall
from threadfork.history.records import Compacted, FilesSeen, SettingsChanged
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal

MARK = "[redacted]"

T = TypeVar("T")

# These fields say what a record is, or join it to another. Nobody's words are in them.
_STRUCTURE = frozenset(
    {"type", "kind", "status", "role", "phase", "via", "edge", "outcome", "origin", "topic"}
    | {"id", "call_id", "target", "before", "blob", "media_type", "detail", "gaps"}
)
# The other settings are places and restrictions, which a mark would break or loosen.
_WORDED_SETTINGS = (
    "base_instructions",
    "developer_instructions",
    "mode_instructions",
    "dynamic_tools",
)
# Where a text was cut short. A merge quotes the first of these, which marks a lost middle.
_CUT = re.compile(r"\n(> )?\[… \d+ bytes omitted …\]\n(> )?|…|\.{3,}")
_LEAST_PIECE, _LEAST_LINE = 4, 8  # characters; anything shorter is taken for chance

_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: text.replace("/", "\\/"),
    lambda text: text.replace("'", "'\"'\"'"),
    lambda text: text.replace("'", "'\\''"),
    lambda text: re.sub(r'["$`\\]', r"\\\g<0>", text),
)


class Redaction:
    """Some secrets, each in all the forms that a program may have written it in."""

    def __init__(self, secrets: Sequence[str]) -> None:
        _check(secrets)
        self.found: set[int] = set()  # the positions of the secrets that were met so far
        self._forms = {form: at for at, each in enumerate(secrets) for form in _forms(each)}
        self._bytes = {form.encode(): at for form, at in self._forms.items()}

    def __bool__(self) -> bool:
        return bool(self._forms)

    def is_in(self, data: bytes) -> bool:
        found = {at for form, at in self._bytes.items() if form in data}
        self.found |= found
        return bool(found)

    def is_in_stream(self, pieces: Iterable[bytes]) -> bool:
        """Whether a secret is in these bytes. It reads all of them."""
        overlap, tail, is_found = max(map(len, self._bytes), default=1), b"", False
        for piece in pieces:
            is_found |= self.is_in(tail + piece)
            tail = (tail + piece)[-overlap:]
        return is_found

    def data(self, data: bytes) -> bytes:
        return _marked(data, self._spans(data, self._bytes), MARK.encode())

    def text(self, text: str) -> str:
        return self._texts([text])[0]

    def name(self, name: str) -> str:
        """Redact a thread's name, which may be the start of a prompt and end inside a secret."""
        return self.text(f"{name}…").removesuffix("…")

    def settings(self, values: JsonObject) -> JsonObject:
        """Redact the instructions in a thread's settings, or in a request's config."""
        return values | {key: self.value(values[key]) for key in _WORDED_SETTINGS if key in values}

    def value(self, value: T) -> T:
        """Redact a record's body, a JSON value, or anything else that is made of dataclasses."""
        return cast(T, self._value(value)) if self else value

    def _value(self, value: Any) -> object:
        match value:
            case str():
                return self.text(value)
            case dict():
                return {self.text(key): self._json(each) for key, each in value.items()}
            case list():
                return list(map(self._json, value))
            case tuple():
                return self._sequence(value)
            case SettingsChanged(settings):
                return SettingsChanged(self.settings(settings))
            case FilesSeen():
                return replace(value, left_out=tuple(map(self.text, value.left_out)))
            case Text():
                return self._sequence((value,))[0]
            case Image() if self.is_in(b64decode(value.data or "") + (value.url or "").encode()):
                return Text(MARK)
            case Image():
                return replace(value, path=value.path and self.text(value.path))
            case ToolCall(call_id, name, arguments):
                return ToolCall(call_id, self.text(name), self._arguments(arguments))
        if not is_dataclass(value) or isinstance(value, type):
            return value
        kept = _STRUCTURE | {"reason"} if isinstance(value, Compacted) else _STRUCTURE
        names = (each.name for each in fields(value) if each.name not in kept)
        return replace(value, **{name: self._value(getattr(value, name)) for name in names})

    def _json(self, value: object) -> object:
        """Redact a member of a JSON value, where a secret may also stand as a number."""
        if type(value) in (int, float) and (marked := self.text(str(value))) != str(value):
            return marked
        return self._value(value)

    def _sequence(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """Redact the parts of a message, or of a thought. A secret may run through several."""
        old = [each.text if isinstance(each, Text) else each for each in values]
        texts = iter(self._texts([each for each in old if isinstance(each, str)]))
        new: list[object] = []
        for value in values:
            if not isinstance(value, Text):
                new.append(next(texts) if isinstance(value, str) else self._value(value))
            elif (text := next(texts)) != value.text:
                new.append(Text(text))  # a client's marks count the bytes of the old text
            else:
                new.append(replace(value, elements=self.value(value.elements)))
        return tuple(new)

    def _arguments(self, text: str) -> str:
        """Redact a call's JSON by its values, so that it stays JSON however it was escaped."""
        try:
            value = jsontext.loads(text.encode(errors="replace"))
        except ValueError:
            return self.text(text)
        if jsontext.is_deeper_than(value, limits.JSON_DEPTH // 2):
            return self.text(text)
        new = self._arguments(value) if isinstance(value, str) else self._json(value)
        return self.text(text if new == value else jsontext.dumps(new).decode())

    def _texts(self, pieces: Sequence[str]) -> list[str]:
        whole = "".join(pieces)
        if not (spans := [*self._spans(whole, self._forms), *self._cut_spans(whole)]):
            return list(pieces)
        found = []
        for piece, end in zip(pieces, accumulate(map(len, pieces)), strict=True):
            start = end - len(piece)
            own = [(max(0, a - start), b - start) for a, b in spans if a < end and b > start]
            found.append(_marked(piece, own if piece else (), MARK))
        return found

    def _spans(self, whole: AnyStr, forms: dict[AnyStr, int]) -> Iterator[tuple[int, int]]:
        for form, secret in forms.items():
            at = -1
            while (at := whole.find(form, at + 1)) >= 0:
                self.found.add(secret)
                yield at, at + len(form)

    def _cut_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Find what is left of a secret on either side of the place where a text was cut."""
        for cut in _CUT.finditer(text):
            for form, secret in self._forms.items():
                head = text[max(0, cut.start() - len(form)) : cut.start()]
                tail = text[cut.end() : cut.end() + len(form)]
                before, after = _overlap(head, form), _overlap(form, tail)
                self.found.update([secret] * bool(before or after))
                yield from [(cut.start() - before, cut.start())] * bool(before)
                yield from [(cut.end(), cut.end() + after)] * bool(after)


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` that `right` begins with, or 0 if that is short."""
    at = -1
    while len(right) >= _LEAST_PIECE and (at := left.find(right[:_LEAST_PIECE], at + 1)) >= 0:
        if right.startswith(left[at:]):
            return len(left) - at
    return 0


def _check(secrets: Sequence[str]) -> None:
    """Refuse what cannot be redacted. No message quotes a secret."""
    if len(secrets) > limits.REDACT_SECRETS or sum(map(len, secrets)) > limits.REDACT_CHARS:
        most = f"{limits.REDACT_SECRETS} strings, with {limits.REDACT_CHARS:,} characters in all"
        raise Refusal("invalid-input", f"one rewrite redacts at most {most}")
    for number, secret in enumerate(secrets, 1):
        if secret.strip() in MARK:
            problem = f"is blank, or is part of {MARK} itself; give the whole secret"
            raise Refusal("invalid-input", f"string {number} to redact {problem}")


def _forms(secret: str) -> set[str]:
    """A secret as it is, escaped for JSON or a shell up to three times, in a URL and in base64.

    Each line of a longer one counts by itself too, since a diff or a listing sets them apart.
    """
    lines = (line.strip() for line in secret.splitlines())
    forms = {secret, secret.replace("\n", "\n+"), *(x for x in lines if len(x) >= _LEAST_LINE)}
    forms |= {normalize(kind, form) for form in forms for kind in ("NFC", "NFD")}
    for _ in range(3):
        forms |= {escape(form) for form in forms for escape in _ESCAPES}
    forms |= {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    if len(secret) >= _LEAST_LINE:
        forms.add(b64encode(secret.encode()).decode().rstrip("="))
    return forms


def _marked(whole: AnyStr, spans: Iterable[tuple[int, int]], mark: AnyStr) -> AnyStr:
    """Put a mark in place of each span. Spans that overlap get one."""
    pieces: list[AnyStr] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [whole[done:start], mark]
        done = max(done, end)
    pieces.append(whole[done:])
    return whole[:0].join(pieces)
