"""Identifiers, and the clock that they are made from."""

import os
import re
import threading
import time
import uuid

UUID_PATTERN = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UUID = re.compile(UUID_PATTERN)
_mutex = threading.Lock()
_last_tick = 0


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id() -> str:
    """A UUIDv7. A counter in the 12 bits after the time keeps one process's ids in order."""
    global _last_tick
    with _mutex:
        tick = _last_tick = max(_last_tick + 1, now_ms() << 12)
    random = int.from_bytes(os.urandom(8)) >> 2
    return str(
        uuid.UUID(int=(tick >> 12) << 80 | 7 << 76 | (tick & 0xFFF) << 64 | 2 << 62 | random)
    )


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None
