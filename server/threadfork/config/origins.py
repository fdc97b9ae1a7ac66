"""The settings in force as a client may see them, and the layer that each comes from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from threadfork.config.edit import Edit
from threadfork.config.models import provider_in_use
from threadfork.config.overrides import merged
from threadfork.config.public import public
from threadfork.config.source import Layers, version_of
from threadfork.config.toml_file import has_key
from threadfork.jsontext import JsonObject
from threadfork.values import frozen


@frozen
class Layer:
    file: Path | None  # None for the `-c` flags
    profile: str | None
    version: str
    values: JsonObject  # with their secrets


def stack(layers: Layers) -> list[Layer]:
    """The strongest first. The last is the file."""
    found = []
    if layers.flags:
        found.append(Layer(None, None, version_of(repr(public(layers.flags))), layers.flags))
    name, profile = layers.profile()
    if name:
        found.append(Layer(layers.path, name, layers.version, profile))
    return [*found, Layer(layers.path, None, layers.version, layers.file)]


def effective(layers: Layers) -> JsonObject:
    """A key that nobody set is left out, because clients take a value for the user's choice."""
    config = layers.validated()
    tree = merged(layers.tree(), config.model_dump(exclude_unset=True))
    return public(tree) | {"model_provider": provider_in_use(config)}


def origins(layers: Layers) -> dict[str, Layer]:
    strongest_first = stack(layers)
    return {
        ".".join(key): next(layer for layer in strongest_first if has_key(layer.values, key))
        for key in _leaves(public(layers.tree()), ())
    }


def overriding(layers: Layers, edits: Sequence[Edit]) -> tuple[Layer, Any] | None:
    """The first layer that hides one of the edits, and the public value in force there."""
    tree, above = layers.tree(), stack(layers)[:-1]
    for edit in edits:
        for key in _leaves(edit.value, edit.key):
            for layer in above:
                if has_key(layer.values, key) and _at(tree, key) != _at(layers.file, key):
                    return layer, _at(public(tree), edit.key)
    return None


def _leaves(value: object, key: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, (*key, name))
    else:
        yield key


def _at(tree: Any, key: Sequence[str]) -> Any:
    for name in key:
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree
