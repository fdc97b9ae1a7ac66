"""Reads the JSON objects of a source's lines, however the file was compressed or encoded.

Whatever else stands among them is passed over.
"""

import codecs
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson
from cachetools import LRUCache

from threadfork import jsontext, limits
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.scratch import Scratch
from threadfork.transfer.values import bad_source

_ZSTD = b"\x28\xb5\x2f\xfd"
_PACKED_BYTES = 512  # at a time: they may unpack to 32,768 times as much
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def is_plain(head: bytes) -> bool:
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
        return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    if _ends_lines_with_cr(head):
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished = bytearray()
    for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            yield bytes(unfinished) + line
            unfinished.clear()
        unfinished += rest
        if len(unfinished) > limits.IMPORT_LINE_BYTES:
            raise line_too_long()
    yield bytes(unfinished)


def line_too_long() -> Refusal:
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


Line = tuple[int, int, JsonObject]
"""Where a line starts and ends in the unpacked text, and its object."""

_PADDING = b" \t\r\n\0\x1a"


class Reader:
    """The reading of one family of threads. One file's lines are read at a time."""

    def __init__(self, on_read: Callable[[int], None]) -> None:
        self.scans: dict[Path, Any] = {}  # a format's first readings, which forks share
        self.scratch = Scratch()
        self.warnings: dict[str, None] = {}
        self.on_read = on_read
        self._unreported = 0
        self._files = LRUCache[Path, BinaryIO](limits.IMPORT_OPEN_FILES)

    def warn(self, message: str) -> None:
        self.warnings[message] = None

    def lines(
        self, path: Path, start: int = 0, end: int | None = None, damage: Counter[str] | None = None
    ) -> Iterator[Line]:
        file = self._open(path)
        while end is None or start < end:
            file.seek(start)  # the caller may have read elsewhere in the meantime
            if not (line := file.readline(limits.IMPORT_LINE_BYTES)):
                return
            if len(line) == limits.IMPORT_LINE_BYTES and not line.endswith(b"\n"):
                raise line_too_long()
            self._report(len(line))
            try:
                value = orjson.loads(line)
            except ValueError:
                value = None
            if type(value) is dict or (value := _salvaged(line, damage)) is not None:
                yield start, start + len(line), value
            start += len(line)

    def close(self) -> None:
        self.scratch.close()
        while self._files:
            self._files.popitem()[1].close()

    def _report(self, size: int) -> None:
        self._unreported += size
        if self._unreported > limits.IMPORT_PROGRESS_BYTES:
            self.on_read(self._unreported)
            self._unreported = 0

    def _open(self, path: Path) -> BinaryIO:
        if path not in self._files:
            if len(self._files) == self._files.maxsize:
                self._files.popitem()[1].close()
            self._files[path] = _seekable(path)
        return self._files[path]


def opening(file: BinaryIO) -> Iterator[JsonObject]:
    """The objects of a file's first lines. Little is read of a file that has none."""
    chunks = unpacked(file)
    head = next(chunks, b"")
    if b'"type"' in head or b'"timestamp"' in head:
        lines = (line for line in split(chain([head], chunks)) if line.strip(_PADDING))
        for line in islice(lines, limits.IMPORT_HEAD_LINES):
            if (value := _salvaged(line, None)) is not None:
                yield value


def damage_warnings(path: Path, damage: Counter[str]) -> list[str]:
    outcomes = {
        "skipped": "Skipped {} of {}: torn, or not a JSON object.",
        "mended": "Found bytes that are not UTF-8 in {} of {}, and replaced them with U+FFFD.",
    }
    return [
        outcomes[kind].format(f"{count} line{'s' * (count != 1)}", path.name)
        for kind, count in damage.items()
    ]


def _salvaged(line: bytes, damage: Counter[str] | None) -> JsonObject | None:
    line = line.removeprefix(codecs.BOM_UTF8).strip(_PADDING)
    mended, value = line.decode(errors="replace").encode(), None
    with suppress(ValueError):
        value = jsontext.loads(mended)
    if line and damage is not None and not (isinstance(value, dict) and mended == line):
        damage["mended" if isinstance(value, dict) else "skipped"] += 1
    return value if isinstance(value, dict) else None


def _seekable(path: Path) -> BinaryIO:
    """The file itself, or its unpacked text in a temporary file that has no name."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(path.open("rb"))
        if is_plain(file.read(limits.IMPORT_HEAD_BYTES)):
            on_failure.pop_all()
            return file
        file.seek(0)
        copy = on_failure.enter_context(tempfile.TemporaryFile())
        copy.writelines(unpacked(file))
        copy.flush()
        file.close()
        on_failure.pop_all()
        return copy
