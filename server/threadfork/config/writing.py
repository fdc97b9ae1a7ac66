"""Saves edits to the home's `config.toml`: all of them or none, and never to Codex's file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadfork import limits
from threadfork.config import toml_file
from threadfork.config.edit import Edit
from threadfork.config.home import codex_home
from threadfork.config.layers import Layer, Layers, merge
from threadfork.config.overrides import without_key
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.files.access import refusing
from threadfork.refusal import Refusal
from threadfork.system import disk
from threadfork.system.locks import Lock


def write(
    source: ConfigSource, edits: Sequence[Edit], file: str | None, expected_version: str | None
) -> Layers:
    """Save the edits, and return the settings as they now are. Blocks."""
    from threadfork.config.editing import edited  # tomlkit is slow to import

    own, theirs = source.path, codex_home() / "config.toml"
    if _real(own.parent) == _real(theirs.parent):
        message = f"cannot write {own}: it is Codex's file; give threadfork a home of its own"
        raise Refusal("config-read-only", message)
    target = own if source.is_linked else _real(own)  # a link to Codex's file is replaced
    with refusing("write", target), _locked(target.parent):
        saved, encoding = ("", "utf-8") if source.is_linked else toml_file.read_as_saved(own)
        before = source.with_own_text(toml_file.with_lf(saved))
        users = before.of("codex", "own")
        if file is not None and _real(file) not in (_real(each.source) for each in users):
            message = f"cannot write {file}: settings are saved only in {own}"
            raise Refusal("config-read-only", message)
        if expected_version not in (None, before.version):
            message = "the config was modified since it was read; read it again, then retry"
            raise Refusal("config-version-conflict", message)
        below = merge(before.of("codex"))
        if (changed := edited(saved, edits, below)) == saved:
            return before
        if source.is_linked:
            changed = edited(changed, [Edit(("codex", "home"), str(theirs.parent), False)], below)
        if len(data := changed.encode(encoding)) > limits.CONFIG_BYTES:
            message = f"{own} would be larger than {limits.CONFIG_BYTES // limits.MIB} MiB"
            raise Refusal("invalid-config", message)
        after = source.with_own_text(toml_file.with_lf(changed))
        _check(after, edits)
        disk.create(target, data)
        return after


def _check(layers: Layers, edits: Sequence[Edit]) -> None:
    """Raise a Refusal if the edited settings are invalid.

    A flag or a profile may hide a bad value today, so they are also checked without those.
    """
    names = {edit.key[0] for edit in edits}
    # A provider that only a flag defines is still one that the file may choose.
    flags = merge(layers.of("flags"))
    flags = {k: v for k, v in flags.items() if k not in names or k == "model_providers"}
    bare = layers.without("flags").adding(Layer("flags", flags))
    views = [layers, bare]
    if isinstance(profiles := merge(layers.of("codex", "own")).get("profiles"), dict):
        plain = (replace(each, values=without_key(each.values, ["profile"])) for each in bare.given)
        views.append(replace(bare, given=tuple(plain)))
        for name in profiles:
            if any(edit.key[:2] in (("profiles",), ("profiles", name)) for edit in edits):
                views.append(bare.adding(Layer("request", {"profile": name})))
    try:
        for view in views:
            view.config()
    except ConfigError as error:
        message = f"Invalid configuration, so nothing was written: {error.detail}"
        raise Refusal("invalid-config", message) from None


def _locked(folder: Path) -> Lock:
    """Lock the config's folder. The file itself is replaced, and may not exist."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        return Lock(folder, create=False, timeout=limits.CONFIG_LOCK_SECONDS)
    except BlockingIOError:
        raise Refusal("config-busy", f"another process holds the lock on {folder}") from None


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))
