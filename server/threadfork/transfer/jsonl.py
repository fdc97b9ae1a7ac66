"""Reads the JSON objects of a source's lines, however the file was compressed or encoded.

Whatever else stands among them is passed over.
"""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from threadfork import jsontext, limits
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.scratch import Scratch
from threadfork.transfer.values import bad_source, text

_ZSTD = b"\x28\xb5\x2f\xfd"
_PACKED_BYTES = 512  # at a time: they may unpack to 32,768 times as much
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _is_plain(head: bytes) -> bool:
    return not (head.startswith(_ZSTD) or _encoding(head) or _ends_lines_with_cr(head))


def unpacked(file: BinaryIO) -> Iterator[bytes]:
    chunks: Iterator[bytes] = iter(partial(file.read, limits.IMPORT_HEAD_BYTES), b"")
    head = next(chunks, b"")
    if head.startswith(_ZSTD):
        file.seek(0)
        chunks = _decompressed(file)
        head = next(chunks, b"")
    chunks = chain([head], chunks)
    if encoding := _encoding(head):
        return (piece.encode() for piece in codecs.iterdecode(chunks, encoding, "replace"))
    if _ends_lines_with_cr(head):
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def _split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = bytearray()
    for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            yield b"".join((unfinished, line, b"\n"))
            unfinished.clear()
        unfinished += rest
        if len(unfinished) > limits.IMPORT_LINE_BYTES:
            raise _line_too_long()
    yield bytes(unfinished)


def _line_too_long() -> Refusal:
    return bad_source(f"it has a line of over {limits.IMPORT_LINE_BYTES // limits.MIB} MiB")


def _encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if len(head) >= 4 and head[:4].count(0) == 2:
        return "utf-16-le" if head[0] else "utf-16-be"
    return None


def _ends_lines_with_cr(head: bytes) -> bool:
    return b"\n" not in head and b"}\r{" in head


def _decompressed(file: BinaryIO) -> Iterator[bytes]:
    import zstandard

    decompressor, size = zstandard.ZstdDecompressor(), 0
    frame = decompressor.decompressobj()
    while data := (frame.eof and frame.unused_data) or file.read(_PACKED_BYTES):
        if frame.eof:
            frame = decompressor.decompressobj()
        try:
            chunk = frame.decompress(data)
        except zstandard.ZstdError as error:
            raise bad_source(f"its zstd compression is damaged ({error})") from None
        if (size := size + len(chunk)) > limits.IMPORT_UNPACKED_BYTES:
            raise bad_source(f"it unpacks to over {limits.IMPORT_UNPACKED_BYTES // limits.MIB} MiB")
        if chunk:
            yield chunk
    if not frame.eof:
        raise bad_source("its zstd compression is cut short")


Line = tuple[int, JsonObject]
"""Where a line ends in the unpacked text, and its object."""

DAMAGED, _NOT_UTF8 = "damaged record", "bytes that are not UTF-8"
_DAMAGE = {
    DAMAGED: "Skipped {} of {}: torn, or not a JSON object.",
    _NOT_UTF8: "Found bytes that are not UTF-8 in {} of {}, and replaced them with U+FFFD.",
}
_PADDING = b" \t\r\n\0\x1a"


class Reader:
    """The reading of one family of threads: its files, its progress, and what was left out."""

    def __init__(self, on_read: Callable[[int], None]) -> None:
        self.scratch = Scratch()
        self.notes: dict[Path, Any] = {}  # a format's own, on files that forks inherit from
        self.warnings: dict[str, None] = {}
        self.passed_over = Counter[str]()
        self._on_read = on_read
        self._unreported = 0

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def pass_over(self, kind: str, warning: str = "") -> None:
        """Count a record that is not imported. Warn if the user might miss it."""
        if kind not in self.passed_over and len(self.passed_over) >= limits.IMPORT_KINDS:
            kind, warning = "other", ""
        self.passed_over[kind] += 1
        if warning:
            self.warn(warning)

    def pass_over_kind(self, kind: object, known: Container[str]) -> None:
        """Count a record of a kind that has no event, with a warning unless it is a known one."""
        name = text(kind)[:64] or "untyped"
        warning = f"Left out entries of the unknown kind `{name}`."
        self.pass_over(name, "" if name in known else warning)

    def lines(self, path: Path) -> Iterator[Line]:
        with path.open("rb") as file:
            yield from self.lines_in(file, path.name)

    def lines_in(self, file: BinaryIO, name: str) -> Iterator[Line]:
        end, before = 0, self.passed_over.copy()
        for line in _lines(file):
            end += len(line)
            if (value := self.parse(line)) is not None:
                yield end, value
        for kind, count in (self.passed_over - before).items():
            if kind in _DAMAGE:
                self.warn(_DAMAGE[kind].format(f"{count} line{'s' * (count != 1)}", name))

    def parse(self, data: bytes) -> JsonObject | None:
        """The object in a line or a row. Damage is counted."""
        self.report(len(data))
        try:
            value = orjson.loads(data)
        except ValueError:
            value = None
        return value if type(value) is dict else _salvaged(data, self.passed_over)

    def report(self, size: int) -> None:
        """Count bytes that were read or written, for the progress and for a chance to stop."""
        self._unreported += size
        if self._unreported > limits.IMPORT_PROGRESS_BYTES:
            self._on_read(self._unreported)
            self._unreported = 0

    def close(self) -> None:
        self.scratch.close()


def opening(file: BinaryIO) -> Iterator[JsonObject]:
    """The objects of a file's lines, to know it by. Little is read of a file that has none."""
    head = next(unpacked(file), b"")
    if b'"type"' in head or b'"timestamp"' in head:
        others = 0
        for line in _lines(file):
            if (value := _salvaged(line, None)) is not None:
                yield value
            elif line.strip(_PADDING) and (others := others + 1) > limits.IMPORT_HEAD_LINES:
                return


def lines_with(path: Path, mark: re.Pattern[bytes], start: int) -> Iterator[tuple[int, JsonObject]]:
    """The offsets and objects of the lines that hold a mark, from an offset on."""
    with path.open("rb") as file:
        for line in _lines(file, start):
            if mark.search(line) and (value := _salvaged(line, None)) is not None:
                yield start, value
            start += len(line)


def document(path: Path) -> JsonObject:
    """The object in a small JSON file beside a source. It is empty if there is none."""
    with suppress(OSError, ValueError, Refusal):
        return _salvaged(whole_text(path), None) or {}
    return {}


def whole_text(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > limits.IMPORT_LINE_BYTES:
        raise bad_source(f"{path.name} is too large, or is not a regular file")
    with path.open("rb") as file:
        return b"".join(unpacked(file))


def _lines(file: BinaryIO, start: int = 0) -> Iterator[bytes]:
    """With their ends, from an offset in the unpacked text."""
    file.seek(0)
    is_plain = _is_plain(file.read(limits.IMPORT_HEAD_BYTES))
    file.seek(start if is_plain else 0)
    if not is_plain:
        yield from (line for line in _split(unpacked(file)) if (start := start - len(line)) < 0)
        return
    while line := file.readline(limits.IMPORT_LINE_BYTES):
        if len(line) == limits.IMPORT_LINE_BYTES and not line.endswith(b"\n"):
            raise _line_too_long()
        yield line


def _salvaged(line: bytes, damage: Counter[str] | None) -> JsonObject | None:
    line = line.removeprefix(codecs.BOM_UTF8).strip(_PADDING)
    mended, value = line if line.isascii() else line.decode(errors="replace").encode(), None
    with suppress(ValueError):
        value = jsontext.loads(mended)
    if line and damage is not None and not (isinstance(value, dict) and mended == line):
        damage[_NOT_UTF8 if isinstance(value, dict) else DAMAGED] += 1
    return value if isinstance(value, dict) else None
