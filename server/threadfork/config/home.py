"""Where threadfork keeps its files, and which file holds its settings."""

import os
from functools import lru_cache
from pathlib import Path

_path = lru_cache(Path)  # most requests ask for the same few, and pathlib is slow to make them


def find_home(flag: str | None) -> Path:
    if chosen := flag or os.environ.get("THREADFORK_HOME"):
        return _absolute(chosen)
    if os.environ.get("CODEX_HOME"):
        return codex_home() / "threadfork"
    return _absolute("~/.threadfork")


def find_config(home: Path) -> Path:
    """The home's own file, unless only Codex has one. It need not exist."""
    own = _config_in(home)
    if not os.path.lexists(own) and os.environ.get("CODEX_HOME"):
        shared = _config_in(codex_home())
        if os.path.lexists(shared):
            return shared
    return own


def codex_home() -> Path:
    """Where Codex keeps its own files, whether or not threadfork reads its settings there."""
    return _absolute(os.environ.get("CODEX_HOME") or "~/.codex")


def _absolute(path: str) -> Path:
    return _path(os.path.abspath(os.path.expanduser(path)))


@lru_cache
def _config_in(folder: Path) -> Path:
    return folder / "config.toml"
