"""One change to a setting, as a client asks for it."""

from dataclasses import dataclass
from typing import Any

from threadfork import limits
from threadfork.config.overrides import split_key
from threadfork.refusal import Refusal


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
