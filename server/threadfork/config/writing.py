"""Saves edits to the home's `config.toml`: all of them or none, and never to Codex's file."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from threadfork import limits
from threadfork.config import toml_file
from threadfork.config.edit import Edit
from threadfork.config.home import codex_home
from threadfork.config.source import ConfigSource, Layers, version_of
from threadfork.config.toml_file import ConfigError
from threadfork.files.access import refusing
from threadfork.refusal import Refusal

_LOCK_POLL_SECONDS = 0.01


def write(
    source: ConfigSource, edits: Sequence[Edit], file: str | None, expected_version: str | None
) -> Layers:
    """Returns the settings as they now are. Blocks."""
    from threadfork.config.editing import edited  # tomlkit is slow to import

    own = source.home / "config.toml"
    if file is not None and _real(file) not in (_real(own), _real(source.path)):
        raise Refusal("config-read-only", f"cannot write {file}: settings are saved only in {own}")
    target = _target(own)
    with refusing("write", target), _locked(target.parent) as folder:
        in_use = source.path
        saved, encoding = toml_file.read_as_saved(in_use)
        text = toml_file.with_lf(saved)
        if expected_version not in (None, version_of(text)):
            message = f"{in_use} was modified since it was read; read it again, then retry"
            raise Refusal("config-version-conflict", message)
        before = Layers(in_use, text, toml_file.parse(text, in_use), source.flags, {})
        changed = edited(saved, edits)
        if changed == saved:  # a copy made for nothing would stop following Codex's file
            return before
        text, data = toml_file.with_lf(changed), changed.encode(encoding)
        if len(data) > limits.CONFIG_BYTES:
            message = f"{own} would be larger than {limits.CONFIG_BYTES // limits.MIB} MiB"
            raise Refusal("invalid-config", message)
        after = Layers(own, text, toml_file.parse(text, own), source.flags, {})
        _check(after, edits)
        _replace(target, data)
        os.fsync(folder)
        return after


def _target(own: Path) -> Path:
    """Where a link leads; or, if that is Codex's file, the link itself, which a copy replaces."""
    theirs = codex_home() / "config.toml"
    if _real(own) != _real(theirs):
        return _real(own)
    if own.is_symlink() and _real(own.parent) != _real(theirs.parent):
        return own
    message = f"cannot write {own}: it is Codex's file; give threadfork a home of its own"
    raise Refusal("config-read-only", message)


def _check(layers: Layers, edits: Sequence[Edit]) -> None:
    """A flag or a profile may hide a bad value today, so the edited ones are tried bare too."""
    names = {edit.key[0] for edit in edits}
    # A provider that only a flag defines is still one that the file may choose.
    flags = {k: v for k, v in layers.flags.items() if k not in names or k == "model_providers"}
    bare = replace(layers, flags=flags)
    views = [layers, bare]
    if isinstance(profiles := layers.file.get("profiles"), dict):
        base = {k: v for k, v in layers.file.items() if k != "profile"}
        views.append(replace(bare, file=base))
        for name in profiles:
            if any(edit.key[:2] in (("profiles",), ("profiles", name)) for edit in edits):
                views.append(replace(bare, request={"profile": name}))
    try:
        for view in views:
            view.validated()
    except ConfigError as error:
        message = f"Invalid configuration, so nothing was written: {error.detail}"
        raise Refusal("invalid-config", message) from None


@contextmanager
def _locked(folder: Path) -> Iterator[int]:
    """The lock is on the folder, because the file is replaced and may not exist."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    fd = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + limits.CONFIG_LOCK_SECONDS
        while not _try_lock(fd):
            if time.monotonic() > deadline:
                raise Refusal("config-busy", f"another process holds the lock on {folder}")
            time.sleep(_LOCK_POLL_SECONDS)
        yield fd
    finally:
        os.close(fd)


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _replace(path: Path, data: bytes) -> None:
    fd, draft = tempfile.mkstemp(prefix=".config-", suffix=".tmp", dir=path.parent)  # 0600
    try:
        with open(fd, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(fd)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))
