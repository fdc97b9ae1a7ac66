"""Where threadfork and Codex keep their files."""

import os
from functools import lru_cache
from pathlib import Path

SYSTEM_FOLDER = Path("/etc/codex")  # an administrator's settings, requirements and rules

_path = lru_cache(Path)  # most requests ask for the same few, and pathlib is slow to make them


def find_home(flag: str | None) -> Path:
    if chosen := flag or os.environ.get("THREADFORK_HOME"):
        return _absolute(chosen)
    if os.environ.get("CODEX_HOME"):
        return codex_home() / "threadfork"
    return _absolute("~/.threadfork")


def codex_home() -> Path:
    """Where Codex keeps its own files, whether or not threadfork reads its settings there."""
    return _absolute(os.environ.get("CODEX_HOME") or "~/.codex")


def _absolute(path: str) -> Path:
    return _path(os.path.abspath(os.path.expanduser(path)))
