"""Saves a client's edits to the home's `config.toml`: all or none, and never to Codex's file.

All that an edit does not name stays as it was, comments included.
"""

import copy
import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from threadfork import limits
from threadfork.config import toml_file
from threadfork.config.home import codex_home
from threadfork.config.layers import Layer, Layers, at, merge
from threadfork.config.overrides import joined_key, merged, split_key, without_key
from threadfork.config.secrecy import public
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import BOM, ConfigError, with_lf
from threadfork.files.access import refusing
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.system import disk
from threadfork.system.locks import Lock


@dataclass(frozen=True, slots=True)
class Edit:
    """One change to a setting. A null value deletes it.

    With `merge`, a table is merged into the one that is there.
    """

    key: tuple[str, ...]
    value: Any
    merge: bool


def parse_edit(key_path: str, value: Any, *, merge: bool) -> Edit:
    edit = Edit(tuple(split_key(key_path)), value, merge)
    if not (all(edit.key) and 0 < len(edit.key) <= limits.CONFIG_KEY_DEPTH):
        problem = f"a keyPath is 1 to {limits.CONFIG_KEY_DEPTH} names, none empty, joined by dots"
        raise invalid_edit(edit, problem)
    _check_value(edit, value)
    return edit


def invalid_edit(edit: Edit, problem: str) -> Refusal:
    return Refusal("invalid-config", f"cannot write `{'.'.join(edit.key)}`: {problem}")


def _check_value(edit: Edit, value: Any) -> None:
    if isinstance(value, list) and None in value:
        raise invalid_edit(edit, "a TOML array cannot hold null")
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise invalid_edit(edit, "a TOML integer has at most 64 bits")
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_value(edit, item)


_IGNORED = ("codex", "ignore")
_RIVALS = (("sandbox_mode",), ("default_permissions",))
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def edited(saved: str, edits: Sequence[Edit], below: JsonObject) -> str:
    """The text of the home's file after the edits. `below` is what Codex's file says.

    `saved` is valid TOML with its own line endings and byte order mark; so is the result.
    """
    text = with_lf(saved)
    for edit in edits:
        before = _values(text)
        expected = copy.deepcopy(before)
        steps = list(_own_steps(edit, before, below))
        for step in steps:
            _apply(expected, step)
        if repr(expected) == repr(before):  # unlike ==, this tells 1 from true
            continue
        # The same edit on plain values is the check that no neighbour moved to another table.
        try:
            document = tomlkit.parse(text if text.endswith("\n") or not text else text + "\n")
            for step in steps:
                _apply(document, step)
            text = document.as_string()
            saved = _in_style_of(saved, text)
            text = with_lf(saved)
            sound = _without_empty_tables(_values(text)) == _without_empty_tables(expected)
        except (TOMLKitError, ValueError, TypeError, LookupError):
            sound = False
        if not sound:
            raise invalid_edit(edit, "the file's layout does not allow this edit; make it by hand")
    return saved


def _values(text: str) -> dict[str, Any]:
    return tomllib.loads(text, parse_float=lambda raw: raw if "nan" in raw else float(raw))


def _without_empty_tables(table: dict[str, Any]) -> dict[str, Any]:
    """Drop empty tables. One with no header of its own goes with its last child anyway."""
    pairs = ((k, _without_empty_tables(v) if isinstance(v, dict) else v) for k, v in table.items())
    return {name: value for name, value in pairs if value != {}}


def _own_steps(edit: Edit, own: JsonObject, below: JsonObject) -> Iterator[Edit]:
    """The steps that change only what differs. A key of Codex's is deleted by ignoring it."""
    listed = at(own, _IGNORED)
    ignored = list(listed) if isinstance(listed, list) else []
    below = reduce(without_key, map(split_key, ignored), below)
    both = merged(below, own)
    if edit.value is not None:
        _apply(copy.deepcopy(both), edit)  # refuses a key below what is no table
    if edit.key in _RIVALS and edit.value is not None:
        both = own  # the same value in Codex's file would lose to the other key in ours
    for step in _steps(edit, at(both, edit.key), at(public(both), edit.key)):
        if step.value is not None or at(own, step.key) is not None:
            yield step
        if step.value is None and at(below, step.key) is not None:
            ignored = [*ignored, joined_key(step.key)]
            yield Edit(_IGNORED, ignored, merge=False)


def _steps(edit: Edit, old: object, shown: object) -> Iterator[Edit]:
    """The edit key by key, so that those which stay keep their comments.

    `shown` is what a client can read of `old`. Writing that back must not lose the rest.
    """
    if not (isinstance(edit.value, dict) and isinstance(old, dict)):
        if repr(old) != repr(edit.value):
            yield edit
        return
    seen = shown if isinstance(shown, dict) else {}
    for name, item in edit.value.items():
        # What comes back as it was shown may be an abridgement, such as a URL with no path.
        if item is None or repr(item) != repr(seen.get(name)):
            inner = Edit((*edit.key, name), item, edit.merge)
            yield from _steps(inner, old.get(name), seen.get(name))
    if not edit.merge:
        # A table that is hidden altogether was not read, so it is replaced altogether.
        for name in shown if isinstance(shown, dict) else old:
            if name not in edit.value:
                yield Edit((*edit.key, name), None, merge=False)


def _apply(table: MutableMapping[str, Any], step: Edit) -> None:
    """Apply one step to the document.

    It starts at the root, because tomlkit's view of a scattered table is stale after a deletion.
    """
    value = _without_nulls(step.value)
    for depth, name in enumerate(step.key[:-1], 1):
        child = table.get(name)
        if isinstance(child, dict):
            table = child
        elif value is None:
            return
        elif child is None:
            for inner in reversed(step.key[depth:]):
                value = {inner: value}
            table[name] = value
            return
        else:
            raise invalid_edit(step, f"`{'.'.join(step.key[:depth])}` is not a table")
    if value is None:
        del table[step.key[-1]]
    else:
        table[step.key[-1]] = value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _in_style_of(saved: str, text: str) -> str:
    """The new text, in which old lines keep their endings and new ones get the commonest."""
    old = _LINE.findall(saved.removeprefix(BOM))
    new = [line.rstrip("\n") for line in _LINE.findall(text)]
    bare = [line.rstrip("\r\n") for line in old]
    endings = [line[len(content) :] for line, content in zip(old, bare, strict=True)]
    usual = max(counts := Counter(filter(None, endings)), key=counts.__getitem__, default="\n")
    old = [content + (ending or usual) for content, ending in zip(bare, endings, strict=True)]
    lines = [BOM] if saved.startswith(BOM) else []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, bare, new).get_opcodes():
        if kind == "equal":
            lines += old[start:end]
            continue
        lines += [line + usual for line in new[new_start:new_end]]
        if end < len(old) and bare[end].lstrip().startswith("["):
            # tomlkit counts the comments above a header as the previous table's, and drops them.
            above = takewhile(lambda line: line.lstrip().startswith("#"), reversed(old[start:end]))
            lines += reversed([line for line in above if line.rstrip("\r\n") not in new])
    return "".join(lines)


def write(
    source: ConfigSource, edits: Sequence[Edit], file: str | None, expected_version: str | None
) -> Layers:
    """Save the edits, and return the settings as they now are. Blocks."""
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
            for name, server in view.config().mcp_servers.items():
                key = ("mcp_servers", name)
                if server.fault and any(edit.key[:2] in (key, key[:1]) for edit in edits):
                    raise view.fault(key, server.fault)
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
