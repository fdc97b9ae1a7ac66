"""Where threadfork keeps its files, and which file holds its settings."""

import os
from pathlib import Path


def find_home(flag: str | None) -> Path:
    if chosen := flag or os.environ.get("THREADFORK_HOME"):
        return _absolute(chosen)
    if os.environ.get("CODEX_HOME"):
        return codex_home() / "threadfork"
    return _absolute("~/.threadfork")


def find_config(home: Path) -> Path:
    """The home's own file, unless only Codex has one. It need not exist."""
    own = home / "config.toml"
    if not os.path.lexists(own) and os.environ.get("CODEX_HOME"):
        shared = codex_home() / "config.toml"
        if os.path.lexists(shared):
            return shared
    return own


def codex_home() -> Path:
    """Where Codex keeps its own files, whether or not threadfork reads its settings there."""
    return _absolute(os.environ.get("CODEX_HOME") or "~/.codex")


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
