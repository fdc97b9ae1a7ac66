"""Reads the JSON objects of a source's lines, past whatever else stands among them."""

import codecs
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson
from cachetools import LRUCache

from threadfork import jsontext, limits
from threadfork.jsontext import JsonObject
from threadfork.transfer import unpacking
from threadfork.transfer.scratch import Scratch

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
                raise unpacking.line_too_long()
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
    chunks = unpacking.unpacked(file)
    head = next(chunks, b"")
    if b'"type"' in head or b'"timestamp"' in head:
        lines = (line for line in unpacking.split(chain([head], chunks)) if line.strip(_PADDING))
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
        if unpacking.is_plain(file.read(limits.IMPORT_HEAD_BYTES)):
            on_failure.pop_all()
            return file
        file.seek(0)
        copy = on_failure.enter_context(tempfile.TemporaryFile())
        copy.writelines(unpacking.unpacked(file))
        copy.flush()
        file.close()
        on_failure.pop_all()
        return copy
