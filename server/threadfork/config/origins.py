"""The settings in force as a client may see them, and the layer that each comes from."""

from collections.abc import Iterator, Sequence
from typing import Any

from threadfork.config.layers import Layer, Layers, at, merge, version_of
from threadfork.config.models import provider_in_use
from threadfork.config.overrides import merged
from threadfork.config.secrecy import public
from threadfork.config.toml_file import has_key
from threadfork.config.writing import Edit
from threadfork.jsontext import JsonObject


def shown_layers(layers: Layers) -> list[Layer]:
    """List the layers to show, strongest first.

    Of the user's files, those with any text are shown, or else the home's.
    """
    found = [layer for layer in reversed(layers.stack()) if layer.values or layer.text]
    return found if any(each.kind in ("codex", "own") for each in found) else [*found, layers.own]


def version(layers: Layers, layer: Layer) -> str:
    """The layer's version. The user's files share one, since a write depends on both."""
    if layer.kind in ("codex", "own", "profile"):
        return layers.version
    return version_of(layer.text or repr(public(layer.values)))


def effective(layers: Layers) -> JsonObject:
    """Return the settings in force.

    A key that nobody set is left out, because clients take any value for the user's choice.
    """
    config = layers.config()
    tree = merged(layers.tree(), config.model_dump(exclude_unset=True))
    return public(tree) | {"model_provider": provider_in_use(config)}


def origins(layers: Layers) -> dict[str, Layer]:
    strongest_first = shown_layers(layers)
    return {
        ".".join(key): next(layer for layer in strongest_first if has_key(layer.values, key))
        for key in _leaves(public(merge(layers.stack())), ())
    }


def overriding(layers: Layers, edits: Sequence[Edit]) -> tuple[Layer, Any] | None:
    """The first layer that hides one of the edits, and the public value in force there."""
    tree, saved = layers.tree(), merge(layers.of("codex", "own"))
    above = [each for each in shown_layers(layers) if each.kind in ("profile", "flags", "managed")]
    for edit in edits:
        if edit.key == ("sandbox_mode",) and edit.value and "sandbox_mode" not in tree:
            return next(e for e in shown_layers(layers) if "default_permissions" in e.values), None
        for key in _leaves(edit.value, edit.key):
            for layer in above:
                if has_key(layer.values, key) and at(tree, key) != at(saved, key):
                    return layer, at(public(tree), edit.key)
    return None


def _leaves(value: object, key: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, (*key, name))
    else:
        yield key
