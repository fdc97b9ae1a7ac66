"""Ids, times and other plain values from files that may hold anything in any field."""

import os
import re
import uuid
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from threadfork import jsontext
from threadfork.ids import UUID_PATTERN, is_uuid
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal

_NAMESPACE = uuid.UUID("8f0f2a5e-3c1b-4d67-9a0e-5b7c6d1e2f43")
_UUID = re.compile(UUID_PATTERN)
_KEY_CHARS = 32
_EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_MS = 253_402_300_799_999  # of the year 9999
_MOST_TOKENS = 2**40


def bad_source(message: str) -> Refusal:
    return Refusal("import-failed", message)


def derived_id(*names: object) -> str:
    return str(uuid.uuid5(_NAMESPACE, "/".join(map(str, names))))


def thread_id_for(source_id: str, *distinctions: object) -> str:
    lowered = source_id.lower()
    return lowered if is_uuid(lowered) else derived_id(source_id, *distinctions)


def ids_in_name(path: str) -> list[str]:
    return _UUID.findall(file_name(path).lower())


def folder_from(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def file_name(path: str) -> str:
    """Of a path that was written on any system."""
    return path.replace("\\", "/").rpartition("/")[2]


def key_after(before: str, content: object) -> str:
    return sha256(before.encode() + jsontext.dumps(content)).hexdigest()[:_KEY_CHARS]


def id_from_key(key: str) -> str:
    return f"{key[:8]}-{key[8:12]}-8{key[13:16]}-8{key[17:20]}-{key[20:32]}"


def time_ms(value: object, default: int) -> int:
    """From an ISO string, or a number of milliseconds."""
    if type(value) is str:
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return default
        since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
        ms = (since.days * 86_400 + since.seconds) * 1000 + since.microseconds // 1000
        return ms if 0 < ms <= _LAST_MS else default
    return int(value) if isinstance(value, int | float) and 0 < value <= _LAST_MS else default


def count(value: object) -> int:
    return value if type(value) is int and 0 < value < _MOST_TOKENS else 0


def text(value: object) -> str:
    return value if type(value) is str else ""


def table(value: object) -> JsonObject:
    return value if type(value) is dict else {}


def tables(value: object) -> list[JsonObject]:
    return [each for each in value if type(each) is dict] if type(value) is list else []


def texts(value: object) -> list[str]:
    return [each for each in value if type(each) is str] if type(value) is list else []
