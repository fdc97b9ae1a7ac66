"""Where threadfork keeps its files, and which file holds its settings."""

import os
from pathlib import Path


def find_home(flag: str | None) -> Path:
    if chosen := flag or os.environ.get("THREADFORK_HOME"):
        return _absolute(chosen)
    if codex_home := os.environ.get("CODEX_HOME"):
        return _absolute(codex_home) / "threadfork"
    return _absolute("~/.threadfork")


def find_config(home: Path) -> Path:
    """The home's own file, unless only Codex has one. It need not exist."""
    own = home / "config.toml"
    if not os.path.lexists(own) and (codex_home := os.environ.get("CODEX_HOME")):
        shared = _absolute(codex_home) / "config.toml"
        if os.path.lexists(shared):
            return shared
    return own


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
