"""A file's text as UTF-8, however it was compressed or saved."""

import codecs
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from threadfork import limits
from threadfork.refusal import Refusal

_ZSTD = b"\x28\xb5\x2f\xfd"
_PACKED_BYTES = 512  # at a time: they may unpack to 32,768 times as much
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def bad_source(message: str) -> Refusal:
    return Refusal("import-failed", message)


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
