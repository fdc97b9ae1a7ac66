"""The layers that settings come from, and how they merge into one config."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from threadfork.config import toml_file
from threadfork.config.overrides import merged
from threadfork.config.providers import provider_not_found
from threadfork.config.requirements import Requirements
from threadfork.config.schema import Config
from threadfork.config.table import Table
from threadfork.config.toml_file import ConfigError, has_key
from threadfork.jsontext import JsonObject

T = TypeVar("T", bound=Table)
Kind = Literal["system", "codex", "own", "profile", "project", "flags", "request", "managed"]
_WEAKEST_FIRST = ("system", "codex", "own", "profile", "project", "flags", "request", "managed")
_SPELLINGS = ({"filters"}, {"exclude", "include_only"})  # of the environment policy's patterns


@dataclass(frozen=True, slots=True)
class Layer:
    """The settings from one place."""

    kind: Kind
    values: JsonObject = field(repr=False)
    path: Path | None = None
    text: str = field(default="", repr=False)
    profile: str | None = None

    @property
    def source(self) -> Path | str:
        return self.path or ("-c" if self.kind == "flags" else "the request's config")

    def fault(self, key: Sequence[str | int], problem: str) -> ConfigError:
        key = ["profiles", self.profile, *key] if self.profile else key
        line = toml_file.line_of(self.text, key) if self.text else None
        return ConfigError(problem, self.source, line, ".".join(map(str, key)))


@dataclass(frozen=True, slots=True)
class Layers:
    """The layers of settings. The chosen profile is not among them: `stack` adds it."""

    given: tuple[Layer, ...]
    required: Layer  # requirements.toml

    @property
    def own(self) -> Layer:
        """The file in the home, which need not exist. It is the only one that is written."""
        return next(layer for layer in self.given if layer.kind == "own")

    @property
    def version(self) -> str:
        """The version of the user's files, by which a write detects a change."""
        return version_of("".join(each.text for each in self.of("codex", "own")))

    def of(self, *kinds: Kind) -> list[Layer]:
        return [layer for layer in self.given if layer.kind in kinds]

    def without(self, *kinds: Kind) -> "Layers":
        return replace(self, given=tuple(each for each in self.given if each.kind not in kinds))

    def adding(self, *layers: Layer) -> "Layers":
        return replace(self, given=(*self.given, *layers))

    def stack(self) -> list[Layer]:
        """Every layer, weakest first."""
        layers = (*self.given, *self._profile())
        return sorted(layers, key=lambda layer: _WEAKEST_FIRST.index(layer.kind))

    def requirements(self) -> Requirements:
        """The requirements, and those that a managed config implies.

        What a managed config sets is all that is allowed.
        """
        values = dict(self.required.values)
        for managed in self.of("managed"):
            if policy := managed.values.get("approval_policy"):
                values["allowed_approval_policies"] = [policy]
            if mode := managed.values.get("sandbox_mode"):
                values["allowed_sandbox_modes"] = ["read-only", mode]
        return _validated(Requirements, values, [*self.of("managed"), self.required])

    def tree(self) -> JsonObject:
        return self.requirements().imposed_on(merge(self.stack()))

    def validated(self, table: type[T]) -> T:
        return _validated(table, self.tree(), [self.own, *self.stack(), self.required])

    def config(self) -> Config:
        """The merged keys, checked. `ConfigSource.load` adds their context."""
        config = self.validated(Config)
        if not config.knows_provider(provider := config.default_provider):
            raise self.fault(["model_provider"], provider_not_found(provider))
        return config

    def fault(self, key: Sequence[str | int], problem: str) -> ConfigError:
        """An error about a key, which names the place that sets it."""
        return _fault([self.own, *self.stack(), self.required], key, problem)

    def _profile(self) -> list[Layer]:
        """The chosen profile's table in each layer that has one."""
        layers = sorted(self.given, key=lambda layer: _WEAKEST_FIRST.index(layer.kind))
        if (name := merge(layers).get("profile")) is None:
            return []
        found = [
            replace(layer, kind="profile", values=layer.values["profiles"][name], profile=name)
            for layer in layers
            if isinstance(name, str) and isinstance(at(layer.values, ("profiles", name)), dict)
        ]
        if not found:
            raise _fault(layers, ["profile"], f"there is no [profiles.{name}] table")
        return found


def merge(layers: Sequence[Layer]) -> JsonObject:
    return reduce(_over, (layer.values for layer in layers), {})


def _over(base: JsonObject, top: JsonObject) -> JsonObject:
    """Merge one layer over another. Of a setting's two spellings, the stronger layer's wins."""
    tree = merged(base, top)
    if "default_permissions" in top:
        tree.pop("sandbox_mode", None)
    if isinstance(given := top.get("shell_environment_policy"), dict):
        for used, other in (_SPELLINGS, _SPELLINGS[::-1]):
            for name in other - given.keys() if used & given.keys() else ():
                tree["shell_environment_policy"].pop(name, None)
    return tree


def at(tree: object, key: Sequence[str]) -> object:
    """The value at a key, or None."""
    for name in key:
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree


def version_of(text: str) -> str:
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def _validated(table: type[T], tree: JsonObject, layers: Sequence[Layer]) -> T:
    try:
        return table.model_validate(tree)
    except ValidationError as error:
        first = error.errors()[0]
        raise _fault(layers, first["loc"], first["msg"].removeprefix("Value error, ")) from None


def _fault(layers: Sequence[Layer], key: Sequence[str | int], problem: str) -> ConfigError:
    for layer in reversed(layers):
        if has_key(layer.values, key):
            return layer.fault(key, problem)
    holders = (layer for layer in reversed(layers) if has_key(layer.values, key[:1]))
    return ConfigError(problem, next(holders, layers[0]).source, None, ".".join(map(str, key)))
