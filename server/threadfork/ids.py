"""Identifiers, and the clock that they are made from."""

import re
import time

from uuid_utils import uuid7

UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UUID = re.compile(UUID_PATTERN)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id() -> str:
    """Return a new UUIDv7. The ids of one process sort in the order in which they were made."""
    return str(uuid7())


def made_at_ms(uuid: str) -> int:
    """Read the time from an id that `new_id` made."""
    return int(uuid.replace("-", "")[:12], 16)


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None
