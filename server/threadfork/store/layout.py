"""Where a rollout lives. Every path here is relative to the home."""

import posixpath
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from threadfork.ids import UUID_PATTERN

LIVE = "sessions"
ARCHIVE = "archived_sessions"
CHAT_HISTORY = "chat-history"
_NAME = re.compile(rf"/(rollout-[^/\n]*+(?<=({UUID_PATTERN})\.jsonl))(?=/)")


def live_path(thread_id: str, created_at_ms: int) -> str:
    moment = datetime.fromtimestamp(created_at_ms // 1000, UTC)
    return f"{LIVE}/{moment:%Y/%m/%d}/rollout-{moment:%Y-%m-%dT%H-%M-%S}-{thread_id}.jsonl"


def archive_path(path: str) -> str:
    return f"{ARCHIVE}/{posixpath.basename(path)}"


def is_archived(path: str) -> bool:
    return path.startswith(ARCHIVE)


def thread_id_in(path: str) -> str | None:
    found = rollouts_among([posixpath.basename(path)])
    return found[0][1] if found else None


def rollouts_among(names: Iterable[str]) -> list[tuple[str, str]]:
    """Pick the names that are rollouts', each with its thread's id."""
    return _NAME.findall(f"/{'/'.join(names)}/")
