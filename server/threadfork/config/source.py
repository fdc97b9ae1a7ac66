"""Reads every file that settings come from. It does so on each use, so an edit needs no restart.

A project's own `.codex` folders count only if the user trusts the project.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

from threadfork import jsontext
from threadfork.config import codex_keys, home, toml_file
from threadfork.config.codex_keys import Key, Outcome, not_held
from threadfork.config.hooks import read_hooks
from threadfork.config.layers import Kind, Layer, Layers, at, merge
from threadfork.config.login import DEFAULT_MODEL, Login, takes_login
from threadfork.config.overrides import split_key, without_key
from threadfork.config.providers import OPENAI
from threadfork.config.requirements import Requirements
from threadfork.config.rules import Rules, read_rules, rules_from_requirements
from threadfork.config.schema import Authority, Config, ConfigContext, Project
from threadfork.config.toml_file import ConfigError, has_key
from threadfork.files.repository import main_checkout, up_to_project_root
from threadfork.jsontext import JsonObject

_parse = lru_cache(maxsize=8)(toml_file.parse)

# These say where prompts, keys and files go, which only the user's own config may.
_USER_ONLY = """
    model_provider model_providers openai_base_url chatgpt_base_url profile profiles projects
    project_root_markers readable_credentials codex notify otel fallback_models
    workspaces.root workspaces.snapshots mcp_oauth_callback_url remote
"""


@dataclass(frozen=True, slots=True)
class ProjectFolders:
    trusted: tuple[Path, ...] = ()  # outermost first
    is_untrusted: bool = False  # in so many words
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ConfigSource:
    """The settings of one server: its home, its flags, and the files that those lead to."""

    home: Path
    flags: JsonObject
    token_file: Path | None = None
    skill_roots: list[str] = field(default_factory=list)  # as a client has set them
    _secret_variables: set[str] = field(default_factory=set)
    _login: Login = field(default_factory=Login)

    @property
    def path(self) -> Path:
        """The file that is saved to."""
        return self.home / "config.toml"

    def layers(self, request: Mapping[str, Any] | None = None, cwd: str | None = None) -> Layers:
        """Read all layers. `request` is a thread's own config, and `cwd` chooses the project."""
        return self._read(request, cwd)[0]

    def load(self, request: Mapping[str, Any] | None = None, cwd: str | None = None) -> Config:
        layers, project = self._read(request, cwd)
        config = layers.config()
        self._secret_variables.update(config.provider_variables(), config.mcp_variables())
        shared = [layer.path.parent for layer in layers.of("codex") if layer.path]
        folders = [home.SYSTEM_FOLDER, self.home, *shared, *project.trusted]
        hook_files = list(_hook_files(folders, project))
        hooks = read_hooks(layers, hook_files, is_on=config.features.get("hooks") is not False)
        warnings, unmet = [*project.warnings, *hooks.warnings], dict(hooks.unmet)
        mistyped = []
        for key, outcome, layer in (*_keys_not_held(layers), *_hooks_not_held(hook_files)):
            name = f"`{'.'.join(key)}` in {layer.source}"
            if (
                key[0] == "hooks"
                and config.features.get("hooks") is False
                and layer.kind != "managed"
            ):
                continue
            if outcome == "unknown" and config.strict_config:
                raise layer.fault(key, "unknown configuration field, which --strict-config forbids")
            if outcome == "unmet" or _is_misspelt_address(key, layer):
                unmet[key] = name
            elif outcome == "unknown" and (advice := codex_keys.likely_meant(key)):
                mistyped.append(f"{name} is ignored: no such key is known. {advice}")
            else:
                why = "no such key is known" if outcome == "unknown" else "threadfork lacks it"
                warnings.append(f"{name} is ignored: {why}.")
        table, path = layers.required.values.get("rules"), layers.required.path
        required = rules_from_requirements(table, path) if table and path else Rules()
        context = ConfigContext(
            layers.requirements(),
            read_rules([folder / "rules" for folder in folders]) + required,
            _saved(layers),
            project.is_untrusted,
            (*mistyped, *warnings),
            tuple(mistyped),
            unmet | dict(_remote_environments(shared)),
            (self.home, *shared),
            (self.home, *filter(None, [self.token_file])),
            self._secret_variables,
            tuple(self.skill_roots),
            hooks,
        )
        login_key = self._login.key(self.home, _key_store(layers))
        return (_with_a_model(config) if login_key else config).with_context(context, login_key)

    def log_in(self, api_key: str) -> None:
        self._login.save(self.home, _key_store(self.layers()), api_key)

    def log_out(self) -> None:
        self._login.forget(self.home, _key_store(self.layers()))

    def requirements(self) -> Requirements:
        """Read the administrator's requirements, even if a file of the user's is broken."""
        return _system_layers().requirements()

    def with_own_text(self, text: str) -> Layers:
        """The layers outside any project, if the home's file held this text."""
        own = Layer("own", _parse(text, self.path), self.path, text)
        return _system_layers().adding(*_codex_layer(own), own, Layer("flags", self.flags))

    def _read(
        self, request: Mapping[str, Any] | None, cwd: str | None
    ) -> tuple[Layers, ProjectFolders]:
        layers = self.with_own_text("" if self.is_linked else toml_file.read_text(self.path))
        layers = layers.adding(Layer("request", dict(request))) if request else layers
        if cwd is None:
            return layers, ProjectFolders()
        project = project_folders(cwd, layers.validated(Config), self.path, home.codex_home())
        for folder in project.trusted:
            layer, warnings = limited(_file("project", folder / "config.toml"))
            layers = layers.adding(layer)
            project = replace(project, warnings=(*project.warnings, *warnings))
        return layers, project

    @property
    def is_linked(self) -> bool:
        return _is_codex_file(self.path)


def _file(kind: Kind, path: Path) -> Layer:
    text = toml_file.read_text(path)
    return Layer(kind, _parse(text, path) if text else {}, path, text)


def _system_layers() -> Layers:
    folder = home.SYSTEM_FOLDER
    files = (
        _file("system", folder / "config.toml"),
        _file("managed", folder / "managed_config.toml"),
    )
    return Layers(tuple(f for f in files if f.text), _file("managed", folder / "requirements.toml"))


def _is_codex_file(path: Path) -> bool:
    """Whether the home's file is Codex's, as through a link."""
    try:
        return os.path.samefile(path, home.codex_home() / "config.toml")
    except OSError:
        return False


def _codex_layer(own: Layer) -> list[Layer]:
    """Codex's file, if it is shared, without the keys that the home's file says to ignore."""
    named, ignored = at(own.values, ("codex", "home")), at(own.values, ("codex", "ignore")) or []
    folder = os.path.expanduser(named) if isinstance(named, str) else ""
    if named is not None and not (os.path.isabs(folder) and os.path.isdir(folder)):
        raise own.fault(("codex", "home"), "should be the absolute path of a folder that exists")
    if not (isinstance(ignored, list) and all(isinstance(key, str) for key in ignored)):
        raise own.fault(("codex", "ignore"), "should be a list of keys")
    if not (named or os.environ.get("CODEX_HOME") or (own.path and _is_codex_file(own.path))):
        return []
    layer = _file("codex", Path(folder or home.codex_home(), "config.toml"))
    for key in ignored:
        layer = replace(layer, values=without_key(layer.values, split_key(key)))
    return [layer]


def _with_a_model(config: Config) -> Config:
    """Give a config that names no model OpenAI's default, if the login is for its provider."""
    provider_id = config.model_provider or OPENAI
    provider = config.provider_without_login(provider_id)
    if config.model or not (provider and takes_login(provider_id, provider)):
        return config
    return config.model_copy(update={"model": DEFAULT_MODEL})


def _key_store(layers: Layers) -> str:
    """Where the login is kept. That is the server's affair, so no project or request has a say."""
    stack = (layers.required, *reversed(layers.without("project", "request").stack()))
    stores = (layer.values.get("cli_auth_credentials_store") for layer in stack)
    return str(next(filter(None, stores), "file"))


def _saved(layers: Layers) -> Authority:
    try:
        return layers.without("flags", "request").validated(Authority)
    except ConfigError:  # a flag hides a bad value
        return Authority()


def _keys_not_held(layers: Layers) -> Iterator[tuple[Key, Outcome, Layer]]:
    """Report the keys that threadfork ignores, cannot meet or does not know.

    Each is judged by the value in force, and is named with the strongest layer that sets it.
    """
    stack = layers.stack()
    for key, outcome in not_held(merge(stack), codex_keys.CONFIG):
        setters = (layer for layer in reversed(stack) if at(layer.values, key) is not None)
        yield key, outcome, next(setters)
    for key, outcome in not_held(layers.required.values, codex_keys.REQUIREMENTS):
        yield key, "unmet" if outcome == "unknown" else outcome, layers.required


def _hook_files(folders: Sequence[Path], project: ProjectFolders) -> Iterator[Layer]:
    for folder in folders:
        if not (text := toml_file.read_text(path := folder / "hooks.json").strip()):
            continue
        try:
            values = {"hooks": at(jsontext.loads(text.encode()), ["hooks"])}
        except ValueError as error:
            raise ConfigError(f"is not valid JSON: {error}", path) from None
        kind: Kind = "project" if folder in project.trusted else "codex"
        yield Layer("system" if folder == home.SYSTEM_FOLDER else kind, values, path)


def _hooks_not_held(files: Sequence[Layer]) -> Iterator[tuple[Key, Outcome, Layer]]:
    for layer in files:
        for key, outcome in not_held(layer.values["hooks"], codex_keys.HOOKS, ("hooks",)):
            yield key, outcome, layer


def _is_misspelt_address(key: Key, layer: Layer) -> bool:
    """Whether an unknown key was meant to send the prompts elsewhere than to a vendor."""
    if key[0] == "model_providers" and key[-1] not in codex_keys.PROVIDER:
        return "://" in str(at(layer.values, key)) or bool(
            re.search("url|base|host|endpoint", key[-1], re.I)
        )
    is_address = re.fullmatch(r"(open_?ai|api)?[_-]?(base[_-]?url|url|base)", key[-1], re.I)
    return bool(is_address) and len(key) == 1


def _remote_environments(folders: Sequence[Path]) -> Iterator[tuple[Key, str]]:
    """Codex's ways to keep commands off this machine."""
    if os.environ.get("CODEX_EXEC_SERVER_URL"):
        yield ("environments",), "the variable CODEX_EXEC_SERVER_URL"
    for layer in (_file("codex", folder / "environments.toml") for folder in folders):
        for key, local in (("default", "local"), ("include_local", True)):
            if layer.values.get(key, local) != local:
                yield ("environments",), f"`{key}` in {layer.path}"


def project_folders(cwd: str, config: Config, own_file: Path, codex_home: Path) -> ProjectFolders:
    """Find the `.codex` folders from the project's root down to `cwd`.

    `config` is the user's, without any of them.
    """
    if not os.path.isabs(cwd) or "\0" in cwd:
        return ProjectFolders()
    trusted, warnings = [], []
    for folder in reversed(up_to_project_root(cwd, config.project_root_markers)):
        dot_codex = Path(folder, ".codex")
        has_settings = any(
            os.path.isfile(dot_codex / name) for name in ("config.toml", "hooks.json")
        ) or any(dot_codex.glob("rules/*.rules"))
        homes = (codex_home, Path.home() / ".codex")
        if not has_settings or os.path.realpath(dot_codex) in map(os.path.realpath, homes):
            continue
        if _trust(folder, config.projects) == "trusted":
            trusted.append(dot_codex)
        else:
            warnings.append(
                f"The settings and rules in {dot_codex} are not used, because the project is not "
                f'trusted. To use them, set trust_level = "trusted" under [projects."{folder}"] '
                f"in {own_file}."
            )
    is_untrusted = bool(config.projects) and _trust(cwd, config.projects) == "untrusted"
    return ProjectFolders(tuple(trusted), is_untrusted, tuple(warnings))


def limited(layer: Layer) -> tuple[Layer, list[str]]:
    """A project's layer without the keys that it may not set, and a warning for each of those."""
    assert layer.path
    barred = [key for key in _USER_ONLY.split() if has_key(layer.values, key.split("."))]
    values = dict(reduce(without_key, map(split_key, barred), layer.values))
    match at(values, ("sandbox_workspace_write", "writable_roots")):
        case list(roots) if all(isinstance(root, str) for root in roots):
            roots = [os.path.join(layer.path.parent, os.path.expanduser(root)) for root in roots]
            values["sandbox_workspace_write"] = values["sandbox_workspace_write"] | {
                "writable_roots": roots
            }
    warnings = [
        f"`{key}` in {layer.path} is ignored: only your own config sets it." for key in barred
    ]
    return Layer("project", values, layer.path, layer.text), warnings


def _trust(folder: str, projects: Mapping[str, Project]) -> str | None:
    """Look up a folder's trust: its own entry, else its repository's, else the main checkout's."""
    levels = {os.path.normpath(path): entry.trust_level for path, entry in projects.items()}
    return next(filter(None, map(levels.get, _names(folder))), None)


def _names(folder: str) -> Iterator[str]:
    root = up_to_project_root(folder)[-1]
    for each in (folder, root, str(main_checkout(Path(root)))):
        yield from (each, os.path.realpath(each))
