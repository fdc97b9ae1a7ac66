"""Edits the text of a TOML file, and leaves all that an edit does not name as it was."""

import copy
import re
import tomllib
from collections import Counter
from collections.abc import MutableMapping, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Item

from threadfork.config.edit import Edit, invalid_edit
from threadfork.config.toml_file import BOM, with_lf

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def edited(saved: str, edits: Sequence[Edit]) -> str:
    """`saved` is valid TOML with its own line endings and byte order mark; so is the result."""
    text = with_lf(saved)
    for edit in edits:
        before = _values(text)
        expected = copy.deepcopy(before)
        _apply(expected, edit)
        if repr(expected) == repr(before):  # unlike ==, this tells 1 from true
            continue
        # The same edit on plain values is the check that no neighbour moved to another table.
        try:
            document = tomlkit.parse(text if text.endswith("\n") or not text else text + "\n")
            _apply(document, edit)
            text = document.as_string()
            saved = _in_style_of(saved, text)
            text = with_lf(saved)
            sound = _values(text) == expected
        except (TOMLKitError, ValueError, TypeError, KeyError):
            sound = False
        if not sound:
            raise invalid_edit(edit, "the file's layout does not allow this edit; make it by hand")
    return saved


def _values(text: str) -> dict[str, Any]:
    return tomllib.loads(text, parse_float=lambda raw: raw if "nan" in raw else float(raw))


def _apply(table: MutableMapping[str, Any], edit: Edit) -> None:
    value = edit.value
    for depth, name in enumerate(edit.key[:-1], 1):
        child = table.get(name)
        if isinstance(child, dict):
            table = child
        elif value is None:
            return
        elif child is None:
            for inner in reversed(edit.key[depth:]):
                value = {inner: value}
            _set(table, name, value, merge=False)
            return
        else:
            raise invalid_edit(edit, f"`{'.'.join(edit.key[:depth])}` is not a table")
    _set(table, edit.key[-1], value, merge=edit.merge)


def _set(table: MutableMapping[str, Any], name: str, value: Any, *, merge: bool) -> None:
    old = table.get(name)
    if value is None:
        if old is not None:
            del table[name]
    elif isinstance(value, dict) and isinstance(old, dict):
        # Key by key, so that those which stay keep their comments.
        for inner, item in value.items():
            _set(old, inner, item, merge=merge)
        for inner in [] if merge else [inner for inner in old if inner not in value]:
            del old[inner]
    elif repr(old.unwrap() if isinstance(old, Item) else old) != repr(value):
        table[name] = _without_nulls(value)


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
