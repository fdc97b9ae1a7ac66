"""A thread's settings: the config's for a new one, else those it has, under a request's own."""

import os
from dataclasses import field, replace
from typing import Any

from threadfork.agent.instructions import BASE_INSTRUCTIONS
from threadfork.config.schema import ECHO, Config
from threadfork.config.source import provider_not_found
from threadfork.config.toml_file import has_key
from threadfork.history.settings import Sandbox, Settings
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.values import frozen

_CONFIG_KEYS = {
    "model": "model",
    "model_provider": "provider",
    "model_reasoning_effort": "effort",
    "model_reasoning_summary": "reasoning_summary",
    "service_tier": "service_tier",
    "instructions": "base_instructions",
    "developer_instructions": "developer_instructions",
    "approval_policy": "approval_policy",
    "approvals_reviewer": "approvals_reviewer",
}

_TOOL_SWITCHES = (("features", "shell_tool"), ("features", "view_image"), ("tools", "view_image"))


@frozen
class Overrides:
    values: dict[str, Any] = field(default_factory=dict)  # by the names of `Settings` fields
    sandbox_mode: str | None = None  # its details come from the config
    config: JsonObject = field(default_factory=dict)  # may hold secrets, so it is never stored
    workspace_roots: list[str] | None = None  # writable under `workspace-write`, like the cwd


def resolve(base: Settings | None, overrides: Overrides, config: Config) -> Settings:
    """`base` is None for a new thread. `config` already includes `overrides.config`."""
    values = _from_config(config, overrides.config) | overrides.values
    if "provider" in values and not config.knows_provider(values["provider"]):
        raise Refusal("invalid-config", provider_not_found(values["provider"]))
    if base is None or not base.provider:
        defaults = _from_config(config, config.model_dump(include=set(_CONFIG_KEYS)))
        sandbox = _sandbox(config.sandbox_mode, config)
        if base:  # a rollout that lost its header, and may have been stricter than the config
            defaults["approval_policy"], sandbox = "untrusted", Sandbox()
        values = {"cwd": ".", **defaults, **values}
        base = Settings(sandbox=sandbox, base_instructions=BASE_INSTRUCTIONS)
    if "cwd" in values:
        values["cwd"] = absolute("cwd", values["cwd"])
    mode = overrides.sandbox_mode or overrides.config.get("sandbox_mode") or base.sandbox.mode
    if mode != base.sandbox.mode or "sandbox_workspace_write" in overrides.config:
        values.setdefault("sandbox", _sandbox(mode, config))
    sandbox = values.get("sandbox", base.sandbox)
    if overrides.workspace_roots is not None and sandbox.mode == "workspace-write":
        own = sandbox if "sandbox" in values else _sandbox(mode, config)
        roots = (absolute("a workspace root", root) for root in overrides.workspace_roots)
        more = [root for root in roots if root != values.get("cwd", base.cwd)]
        values["sandbox"] = replace(
            sandbox, writable_roots=tuple(dict.fromkeys([*own.writable_roots, *more]))
        )
    if any(has_key(overrides.config, key) for key in _TOOL_SWITCHES):
        values["disabled_tools"] = config.disabled_tools or None
    if base.placeholder:
        values |= _first_model(base, values, overrides, config)
    settings = replace(base, **values)
    return replace(settings, placeholder=settings.provider == ECHO and not config.has_model)


def _first_model(
    base: Settings, values: JsonObject, overrides: Overrides, config: Config
) -> JsonObject:
    """The model for a thread that has none, or only the stand-in."""
    model = values.get("model") or config.model
    provider = values.get("provider") or config.default_provider
    if provider == ECHO:
        return {"provider": ECHO, "model": model or base.model or ECHO}
    if model == ECHO:  # a client repeats the stand-in's name
        model = config.model
    if model:
        return {"provider": provider, "model": model}
    if "provider" in overrides.values:
        message = f"provider `{provider}` needs a model: pass `model`, or set it in config.toml"
        raise Refusal("invalid-config", message)
    return {"provider": ECHO, "model": ECHO}


def _from_config(config: Config, keys: JsonObject) -> JsonObject:
    values = {name: getattr(config, key) for key, name in _CONFIG_KEYS.items() if key in keys}
    return {name: value for name, value in values.items() if value not in (None, "")}


def _sandbox(mode: str, config: Config) -> Sandbox:
    if mode != "workspace-write":
        return Sandbox(mode)
    table = config.sandbox_workspace_write
    roots = tuple(absolute("a writable root", root) for root in table.writable_roots)
    return Sandbox(
        mode, table.network_access, roots, table.exclude_slash_tmp, table.exclude_tmpdir_env_var
    )


def absolute(what: str, path: str) -> str:
    if "\0" in path:
        raise Refusal("invalid-input", f"{what} holds a NUL character")
    try:
        return os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:
        message = f"{what} must be an absolute path, because the server's own folder is gone"
        raise Refusal("invalid-input", message) from None
