"""Helps the build tools that refuse to start where their cache is read-only."""

import os
import shutil
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from threadfork.tools.file_access import FileAccess
from threadfork.tools.sandbox.command import Command


def with_usable_caches(command: Command, files: FileAccess, network: bool) -> Command:
    """Set the variables that let uv and Go work in the sandbox.

    Their own caches stay read-only, because builds outside the sandbox trust what is in them.
    """

    def is_writable(path: str) -> bool:
        return files.at(Path(os.path.realpath(os.path.join(command.cwd, path)))) == "write"

    env, home = dict(command.env), os.path.expanduser("~")
    caches = env.get("XDG_CACHE_HOME") or f"{home}/.cache"
    if not is_writable(env.get("UV_CACHE_DIR") or f"{caches}/uv"):
        env = {"UV_NO_CACHE": "1", "UV_NO_SYNC": "0" if network else "1", **env}
    go_caches = f"{home}/Library/Caches" if sys.platform == "darwin" else caches
    go_cache = env.get("GOCACHE") or f"{go_caches}/go-build"
    has_go = os.path.isdir(go_cache) or shutil.which("go", path=env.get("PATH"))
    if has_go and not is_writable(go_cache) and is_writable(tempfile.gettempdir()):
        env["GOCACHE"] = _go_cache().name
    return replace(command, env=env)


@cache
def _go_cache() -> tempfile.TemporaryDirectory[str]:
    """One folder for all of this server's threads, which is removed when it ends."""
    return tempfile.TemporaryDirectory(prefix="threadfork-go-", ignore_cleanup_errors=True)
