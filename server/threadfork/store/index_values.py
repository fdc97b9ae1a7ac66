"""The index's values as they are stored, each with a checksum.

SQLite does not notice a changed byte in a value, and what is read here goes on into new records.
"""

import sqlite3
import zlib
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from threadfork import jsontext
from threadfork.history.outline import Span, Summary
from threadfork.history.payloads import header_from, tally_from
from threadfork.history.records import GitInfo

_SUMMARY_FIELDS = [each.name for each in fields(Summary)]


def sealed(value: object) -> bytes:
    data = jsontext.dumps(value)
    return zlib.crc32(data).to_bytes(4) + data


def unsealed(stored: object) -> Any:
    if not isinstance(stored, bytes) or stored[:4] != zlib.crc32(stored[4:]).to_bytes(4):
        raise sqlite3.DatabaseError("a value is corrupt")
    return jsontext.loads(stored[4:])


def sealed_summary(summary: Summary) -> bytes:
    values = {name: getattr(summary, name) for name in _SUMMARY_FIELDS}
    return sealed(values | {"last_span": summary.last_span and _flat(summary.last_span)})


def summary_from(stored: object) -> Summary:
    values = unsealed(stored)
    values["header"] = header_from(values["header"])
    values["git_info"] = values["git_info"] and GitInfo(**values["git_info"])
    values["tally"] = tally_from(values["tally"])
    values["last_span"] = values["last_span"] and _span(values["last_span"])
    return Summary(**values)


def span_row(span: Span) -> tuple[object, ...]:
    values = _flat(span)
    return (*values, _checksum(values))


def span_from(row: tuple[Any, ...]) -> Span:
    if _checksum(values := row[:-1]) != row[-1]:
        raise sqlite3.DatabaseError("a span is corrupt")
    return _span(values)


def _checksum(values: tuple[object, ...]) -> int:
    return zlib.crc32(repr(values).encode())


def _flat(span: Span) -> tuple[object, ...]:
    """The CRC rides in `linked`, which a release that knows no CRC takes for a truth value."""
    linked = span.crc << 1 | 1 if span.linked else 0
    return (*span[:7], int(span.is_jump), span.started_at_ms, linked)


def _span(values: Sequence[Any]) -> Span:
    return Span._make((*values[:9], values[9] & 1, values[9] >> 1))
