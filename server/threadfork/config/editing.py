"""Edits the text of a TOML file, and leaves all that an edit does not name as it was."""

import copy
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, MutableMapping, Sequence
from difflib import SequenceMatcher
from functools import reduce
from itertools import takewhile
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from threadfork.config.edit import Edit, invalid_edit
from threadfork.config.layers import at
from threadfork.config.overrides import joined_key, merged, split_key, without_key
from threadfork.config.public import public
from threadfork.config.toml_file import BOM, with_lf
from threadfork.jsontext import JsonObject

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
