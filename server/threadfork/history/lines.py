"""The bytes of one rollout line. Each line ends with a digest of the rest of it."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from io import BytesIO

import orjson

from threadfork import jsontext
from threadfork.history.payloads import TYPES, body_from, note_from, plain_fields, to_payload
from threadfork.history.records import FORMAT_VERSION, Body, Draft, Note, Record
from threadfork.jsontext import JsonObject
from threadfork.values import frozen

_DIGEST_CHARS = 32
_SEAL_BYTES = len(',"digest":""}') + _DIGEST_CHARS
_SEAL = rb',"digest":"[0-9a-f]+"}'
_LINKS = rb'"(seq|prev)":.*"[0-9a-f]{32}"}$'
_POINT = rb'"seq":\d+,"digest":"[0-9a-f]{32}"}$'  # where a torn line only looks sealed
_LINKS_BYTES = 3 * _SEAL_BYTES
_BLOBS = re.compile(rb'"blob(?:": ?"|s": ?{)[^{}]*')
_BLOB = re.compile(rb'"([0-9a-f]{32})"')
_BOM = b"\xef\xbb\xbf"
_PADDING = b" \t\r\n\0"


@frozen
class Changed:
    """A line that claims a place in the chain, but does not match its digest."""

    seq: int | None = None  # None if the line no longer parses
    prev: str | None = None
    digest: str = ""


@frozen
class Foreign:
    """A header of another format version, or (None) of another program."""

    format_version: object


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()[:_DIGEST_CHARS]


def encode_note(note: Note, at_ms: int) -> bytes:
    kind, payload = to_payload(note)
    return _seal({"timestamp": _timestamp(at_ms), "type": kind, "payload": payload})[0]


def encode_record(
    body: Body, at_ms: int, turn_id: str | None, seq: int, prev: str
) -> tuple[bytes, str]:
    """The line and its digest."""
    return chained([record_head(body, at_ms, turn_id)], seq - 1, prev)


def record_head(body: Body, at_ms: int, turn_id: str | None) -> bytes:
    """As much of a record's line as does not depend on its place in the chain."""
    kind, payload = to_payload(body)
    value = {"timestamp": _timestamp(at_ms), "type": kind, "payload": payload, "turn": turn_id}
    return jsontext.dumps(value)[:-1]


def plain_heads(drafts: Iterable[Draft], most_bytes: int) -> list[bytes | Draft]:
    """`record_head` in bulk. A draft stays one if it is too long, untimed or not `plain_fields`."""
    heads: list[bytes | Draft] = []
    for draft in drafts:
        body, head = draft.body, None
        if draft.at_ms is not None:
            try:
                value = {
                    "timestamp": _timestamp(draft.at_ms),
                    "type": TYPES[type(body)],
                    "payload": plain_fields(body),
                    "turn": draft.turn_id,
                }
                head = orjson.dumps(value, plain_fields, orjson.OPT_PASSTHROUGH_DATACLASS)
            except (KeyError, orjson.JSONEncodeError):
                pass
        heads.append(head[:-1] if head and len(head) <= most_bytes else draft)
    return heads


def chained(heads: Iterable[bytes], seq: int, prev: str) -> tuple[bytes, str]:
    """The lines of the records that follow number `seq`, and the last one's digest."""
    lines = []
    for head in heads:
        seq += 1
        line, prev = _close(b'%b,"seq":%d,"prev":"%b"' % (head, seq, prev.encode()))
        lines.append(line)
    return b"".join(lines), prev


def decode(line: bytes) -> Record | Note | Changed | Foreign | None:
    """What a line holds; None for garbage, a torn line or a note of an unknown type."""
    line = line.removeprefix(_BOM).strip(_PADDING)
    try:
        value = jsontext.loads(line)
        kind, payload = value["type"], value["payload"]
        if kind == "session_meta" and payload.get("format_version") != FORMAT_VERSION:
            return Foreign(payload.get("format_version"))
        digest = value.pop("digest")
        # The second form is for a file that went through a JSON tool, which may respace it.
        intact = digest == digest_of(line[:-_SEAL_BYTES]) or digest == _seal(value)[1]
        if "seq" not in value and "prev" not in value:
            return note_from(kind, payload) if intact else None
        if not intact:
            return Changed(value["seq"], value["prev"], str(digest))
        return _record(value, digest, len(line))
    except (ValueError, LookupError, TypeError, AttributeError):
        # Whole at both ends, so neither torn nor garbage: a record, changed somewhere between.
        whole = line.startswith(b'{"timestamp":') or re.search(_SEAL, line[-_SEAL_BYTES:])
        end = line[-_LINKS_BYTES:]
        return (
            Changed() if whole and re.search(_LINKS, end) and not re.search(_POINT, end) else None
        )


def decode_again(data: bytes) -> list[Record]:
    """Lines that `decode` has found to be sound records, and that have not changed since."""
    return [
        _record(value := jsontext.loads(line), value["digest"], len(line)) for line in BytesIO(data)
    ]


def is_bare(line: bytes) -> bool:
    """Whether a sound line is free of the padding that `decode_again` does not expect."""
    return line.startswith(b"{") and line.endswith((b"}\n", b"}\r\n"))


def blobs_in(line: bytes) -> list[str]:
    """Found in the bytes, so that a damaged line, or a later release's, keeps its blobs too."""
    if b'"blob' not in line:
        return []
    return [name.decode() for place in _BLOBS.findall(line) for name in _BLOB.findall(place)]


def _record(value: JsonObject, digest: str, size: int) -> Record:
    at_ms, body = _ms(value["timestamp"]), body_from(value["type"], value["payload"])
    return Record(value["seq"], value["prev"], digest, at_ms, value["turn"], body, size)


@lru_cache(maxsize=1)  # records that are written together have one time
def _ms(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp).timestamp() * 1000)


@lru_cache(maxsize=1)
def _timestamp(at_ms: int) -> str:
    return f"{_second(at_ms // 1000)}.{at_ms % 1000:03}Z"


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()[:19]


def _seal(value: JsonObject) -> tuple[bytes, str]:
    return _close(jsontext.dumps(value)[:-1])


def _close(unclosed: bytes) -> tuple[bytes, str]:
    digest = digest_of(unclosed)
    return b'%b,"digest":"%b"}\n' % (unclosed, digest.encode()), digest
