"""The settings in force: the file, its chosen profile, `-c` flags, then a thread's own."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from threadfork.config import toml_file
from threadfork.config.home import codex_home, find_config
from threadfork.config.overrides import merged
from threadfork.config.schema import Config
from threadfork.config.toml_file import ConfigError, has_key
from threadfork.jsontext import JsonObject
from threadfork.values import frozen

_parse = lru_cache(maxsize=1)(toml_file.parse)


@frozen
class Layers:
    path: Path
    text: str
    file: JsonObject
    flags: JsonObject
    request: Mapping[str, Any]

    @property
    def version(self) -> str:
        return version_of(self.text)

    def tree(self) -> JsonObject:
        above = merged(self.flags, self.request)
        return merged(merged(self.file, self.profile()[1]), above)

    def validated(self) -> Config:
        try:
            config = Config.model_validate(self.tree())
        except ValidationError as error:
            first = error.errors()[0]
            raise self._fault(first["loc"], first["msg"].removeprefix("Value error, ")) from None
        if not config.knows_provider(config.default_provider):
            raise self._fault(["model_provider"], provider_not_found(config.default_provider))
        return config

    def profile(self) -> tuple[str, JsonObject]:
        """The chosen profile's name and settings; both empty if none is chosen."""
        tree = merged(merged(self.file, self.flags), self.request)
        name, profiles = tree.get("profile"), tree.get("profiles")
        if name is None:
            return "", {}
        profile = (
            profiles.get(name) if isinstance(profiles, dict) and isinstance(name, str) else None
        )
        if not isinstance(profile, dict):
            raise self._fault(["profile"], f"there is no [profiles.{name}] table")
        return name, profile

    def _fault(self, key: Sequence[str | int], problem: str) -> ConfigError:
        for source, tree in (("the request's config", self.request), ("-c", self.flags)):
            if has_key(tree, key):
                return ConfigError(problem, source, None, _dotted(key))
        if key[0] != "profile":
            name, profile = self.profile()
            key = ["profiles", name, *key] if has_key(profile, key) else key
        line = toml_file.line_of(self.text, key) if has_key(self.file, key) else None
        return ConfigError(problem, self.path, line, _dotted(key))


@frozen
class ConfigSource:
    """Reads the file on each use, so that an edit needs no restart."""

    home: Path
    flags: JsonObject
    _secret_variables: set[str] = field(default_factory=set)  # of every config that was loaded
    _plain: dict[str, Config] = field(default_factory=dict)  # the last one with no request, by text

    @property
    def private_paths(self) -> tuple[Path, ...]:
        """What a sandbox hides: the home, and each file that settings may come from."""
        shared = (folder / "config.toml" for folder in self.shared_folders)
        return (self.home, self.path, *filter(os.path.isfile, shared))

    @property
    def shared_folders(self) -> tuple[Path, ...]:
        """What a sandbox must not write: a config made there could start programs outside it."""
        return (codex_home(),) if os.environ.get("CODEX_HOME") else ()

    def hidden_variables(self, config: Config) -> set[str]:
        """What commands do not inherit. One thread's key is kept from all threads' commands."""
        return self._secret_variables | config.shell_environment_policy.withheld(os.environ)

    @property
    def path(self) -> Path:
        return find_config(self.home)

    def layers(self, request: Mapping[str, Any] | None = None) -> Layers:
        path = self.path
        text = toml_file.read_text(path)
        return Layers(path, text, _parse(text, path), self.flags, request or {})

    def load(self, request: Mapping[str, Any] | None = None) -> Config:
        layers = self.layers(request)
        if not request and (config := self._plain.get(layers.text)):
            return config
        config = layers.validated()
        self._secret_variables.update(config.secret_variables())
        if not request:
            self._plain.clear()
            self._plain[layers.text] = config
        return config


def version_of(text: str) -> str:
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def provider_not_found(provider_id: str) -> str:
    return f"Model provider `{provider_id}` not found; add a [model_providers.{provider_id}] table"


def _dotted(key: Sequence[str | int]) -> str:
    return ".".join(map(str, key))
