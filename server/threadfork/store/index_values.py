"""The index's values as they are stored, each with a checksum.

SQLite does not notice a changed byte in a value, and what is read here goes on into new records.
"""

import sqlite3
import zlib
from dataclasses import fields
from typing import Any

from threadfork import jsontext
from threadfork.history.outline import Span, Summary
from threadfork.history.payloads import from_json


def sealed(value: object) -> bytes:
    data = jsontext.dumps(value)
    return zlib.crc32(data).to_bytes(4) + data


def unsealed(stored: object) -> Any:
    if not isinstance(stored, bytes) or stored[:4] != zlib.crc32(stored[4:]).to_bytes(4):
        raise sqlite3.DatabaseError("a value is corrupt")
    return jsontext.loads(stored[4:])


def sealed_summary(summary: Summary) -> bytes:
    values = {each.name: getattr(summary, each.name) for each in fields(summary)}
    return sealed(values | {"last_span": summary.last_span and summary.last_span._asdict()})


def summary_from(stored: object) -> Summary:
    values = unsealed(stored)
    values["last_span"] = values["last_span"] and Span(**values["last_span"])
    return from_json(Summary, values)


def span_columns(span: Span) -> dict[str, object]:
    return span._asdict() | {"checksum": _checksum(span)}


def span_from(row: sqlite3.Row) -> Span:
    values = dict(row)
    checksum = values.pop("checksum")
    values.update(is_reference=bool(values["is_reference"]), linked=bool(values["linked"]))
    if _checksum(span := Span(**values)) != checksum:
        raise sqlite3.DatabaseError("a span is corrupt")
    return span


def _checksum(span: Span) -> int:
    return zlib.crc32(repr(tuple(span)).encode())
