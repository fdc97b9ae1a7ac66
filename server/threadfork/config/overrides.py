"""Settings given outside the file: `-c key=value`, and a request's `config`."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from threadfork.jsontext import JsonObject


def from_flags(flags: Iterable[str]) -> JsonObject:
    """Parse `-c key=value` flags. A value is TOML or bare text. Raises ValueError with no key."""
    tree: JsonObject = {}
    for flag in flags:
        key, equals, text = flag.partition("=")
        if not (equals and key.strip()):
            raise ValueError("expected KEY=VALUE")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.strip()
        tree = merged(tree, from_dotted({key.strip(): value}))
    return tree


def from_dotted(values: Mapping[str, Any]) -> JsonObject:
    """A tree from keys that may be dotted. A null sets nothing."""
    tree: JsonObject = {}
    for key, value in values.items():
        for name in reversed(split_key(key)):
            value = {name: value}
        tree = merged(tree, value)
    return tree


def split_key(key: str) -> list[str]:
    """The names in a dotted key, in which a quoted name may hold dots."""
    if '"' not in key and "'" not in key:
        return key.split(".")
    try:
        node = tomllib.loads(f"{key} = 0")
    except tomllib.TOMLDecodeError:
        return key.split(".")
    names = []
    while isinstance(node, dict) and node:
        name, node = next(iter(node.items()))
        names.append(name)
    return names or [key]


def merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> JsonObject:
    tree = dict(base)
    for name, value in top.items():
        if isinstance(value, dict):
            below = tree.get(name)
            tree[name] = merged(below if isinstance(below, dict) else {}, value)
        elif value is not None:
            tree[name] = value
    return tree


def joined_key(names: Sequence[str]) -> str:
    """What `split_key` reads as these names."""
    return ".".join(
        n if re.fullmatch(r"[\w-]+", n, re.ASCII) else json.dumps(n, ensure_ascii=False)
        for n in names
    )


def without_key(tree: JsonObject, key: Sequence[str]) -> JsonObject:
    """A copy of the tree that lacks one key."""
    if len(key) > 1 and isinstance(inner := tree.get(key[0]), dict):
        return tree | {key[0]: without_key(inner, key[1:])}
    return {name: value for name, value in tree.items() if [name] != list(key)}
