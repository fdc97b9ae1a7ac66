"""Works out a thread's config and settings for one request, and refuses those that may not run.

A new thread has the config's settings, and any other keeps its own. A request overrides either.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from threadfork.agent.instructions import BASE_INSTRUCTIONS
from threadfork.config.layers import at
from threadfork.config.overrides import merged, without_key
from threadfork.config.providers import ECHO, provider_not_found, vendor_of
from threadfork.config.schema import Authority, Config
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import has_key
from threadfork.files.access import absolute
from threadfork.history.settings import Sandbox, Settings
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.threads.authority import (
    check_can_run,
    check_vendor,
    default_sandbox,
    mode_sandbox,
    profile_sandbox,
    refuse_unmet,
    unmet_for_commands,
    within_requirements,
)
from threadfork.threads.workspace_paths import chain_of, settled, source_folder
from threadfork.tools.toolbox import full_name
from threadfork.workspaces.service import Workspaces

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

_LASTING_KEYS = ("permissions", "shell_environment_policy", "allow_login_shell", "agents")
_TOOL_SWITCHES = (
    ("features", "shell_tool"),
    ("features", "view_image"),
    ("features", "multi_agent"),
    ("features", "goals"),
    ("tools",),
    ("web_search",),
)


@dataclass(frozen=True, slots=True)
class Overrides:
    """What one request says about a thread's settings."""

    values: dict[str, Any] = field(default_factory=dict)  # by the names of `Settings` fields
    sandbox_mode: str | None = None  # its details come from the config
    permissions: str | None = None  # a permission profile's name
    config: JsonObject = field(default_factory=dict)  # may hold secrets, so it is never stored
    workspace_roots: list[str] | None = None  # writable under `workspace-write`, like the cwd
    exclude_cwd: bool | None = None  # the workspace roots are all that is writable
    replaces_config: bool = False  # a resume drops the `config` that earlier requests gave

    @property
    def names_sandbox(self) -> bool:
        return bool(self.sandbox_mode or self.permissions or "sandbox" in self.values)


def resolve(base: Settings | None, overrides: Overrides, config: Config) -> Settings:
    """`base` is None for a new thread. `config` already includes `overrides.config`."""
    values = _from_config(config, _asked_keys(overrides, config)) | overrides.values
    if limits := _lasting_limits(overrides.config):
        values["config"] = merged((base and base.config) or {}, limits)
    if required := config.context.requirements.model_provider:
        values["provider"] = required
    if "provider" in values and not config.knows_provider(values["provider"]):
        raise Refusal("invalid-config", provider_not_found(values["provider"]))
    # A thread that runs a model of no known vendor had its provider chosen for it.
    was_chosen = base is not None and not base.placeholder and not vendor_of(base.model)
    is_guessed = "model" in values and "provider" not in values and not was_chosen
    if "cwd" in values and base and base.cwd_from_file:
        values["cwd_from_file"] = False
    if _chooses_model(base, values, overrides, config):
        values = {"model_chosen": True} | values
    if base is None or not base.provider:
        base, defaults = _new_settings(config, is_damaged=base is not None)
        values = defaults | values
    if "cwd" in values:
        values["cwd"] = absolute("cwd", values["cwd"])
    values["sandbox"] = _sandbox(base, overrides, config, values.get("cwd", base.cwd))
    if any(has_key(overrides.config, key) for key in _TOOL_SWITCHES):
        values["disabled_tools"] = config.disabled_tools or None
    if base.placeholder:
        values |= _first_model(base, values, overrides, config)
    if "tool_allowlist" not in values:
        _check_new_tools(base, values.get("dynamic_tools", ()))
    settings = replace(base, **values)
    if is_guessed:
        check_vendor(settings.model, settings.provider, config)
    return replace(
        settings,
        placeholder=settings.provider == ECHO and not config.has_model,
        after_run=_after_run(base, settings, overrides),
    )


def _chooses_model(
    base: Settings | None, values: JsonObject, overrides: Overrides, config: Config
) -> bool:
    """Whether a request picks a model. Many clients only repeat the thread's, or the config's."""
    if base is None or base.placeholder:
        if overrides.config.keys() & {"model", "model_provider", "profile"}:
            return True
        had = (config.model, config.default_provider)
    else:
        had = (base.model, base.provider)
    return (values.get("model", had[0]), values.get("provider", had[1])) != had


def with_model_of(settings: Settings, other: Settings) -> Settings:
    names = ("model", "provider", "effort", "placeholder", "model_chosen")
    return (
        replace(settings, **{n: getattr(other, n) for n in names}) if other.provider else settings
    )


def settings_for_import(config: Config) -> Settings:
    """An imported thread's. Its model is whichever one is configured when it is first opened."""
    return replace(resolve(None, Overrides(), config), placeholder=True, cwd_from_file=True)


def _check_new_tools(base: Settings, declared: Sequence[JsonObject]) -> None:
    """Refuse a client's new tool that the thread's own allowlist would keep from the model."""
    if base.tool_allowlist is None:
        return
    new, old = (
        {full_name(tool["namespace"], tool["name"]) for tool in tools}
        for tools in (declared, base.dynamic_tools or ())
    )
    if barred := sorted(new - old - set(base.tool_allowlist)):
        fact = f"the thread's tool allowlist lacks {', '.join(barred)}"
        raise Refusal("conflicting-params", f"{fact}; pass a new `toolAllowlist` with the tools")


def _asked_keys(overrides: Overrides, config: Config) -> set[str]:
    """The keys that a request's config sets, with those about authority of a profile it names."""
    profile = at(config.profiles, [overrides.config.get("profile", "")])
    limits = Authority.model_fields.keys() & (profile if isinstance(profile, dict) else ())
    return {*overrides.config, *limits}


def _lasting_limits(own: JsonObject) -> JsonObject:
    """What restricts commands in a request's config. It holds no secret, so it is stored."""
    limits = {key: own[key] for key in _LASTING_KEYS if key in own}
    return without_key(limits, ("shell_environment_policy", "set"))


def _new_settings(config: Config, *, is_damaged: bool) -> tuple[Settings, JsonObject]:
    """What the config gives a thread that has no settings, and the values to put over that."""
    defaults = {"cwd": ".", **_from_config(config, _CONFIG_KEYS)}
    base = Settings(sandbox=default_sandbox(config, config), base_instructions=BASE_INSTRUCTIONS)
    saved = config.context.saved
    if config.context.is_untrusted and "approval_policy" not in config.model_fields_set:
        defaults["approval_policy"] = "untrusted"
    if is_damaged:  # its rollout lost its header, and it may have been stricter than the config
        return replace(base, sandbox=Sandbox()), defaults | {"approval_policy": "untrusted"}
    if not base.sandbox.is_confined and (lasting := default_sandbox(saved, config)).is_confined:
        base = replace(base, after_run=(lasting, saved.approval_policy))
    return base, defaults


def _sandbox(base: Settings, overrides: Overrides, config: Config, cwd: str) -> Sandbox:
    old = base.sandbox
    mode, profile = overrides.sandbox_mode, overrides.permissions
    if not overrides.names_sandbox:
        if _asked_keys(overrides, config) & {"sandbox_mode", "default_permissions"}:
            mode = config.sandbox_mode
            profile = None if mode else config.default_permissions
        else:
            profile = old.profile
    if "sandbox" in overrides.values:
        new: Sandbox = overrides.values["sandbox"]
    elif profile:  # looked up each time, so that an edit to it holds
        new = replace(profile_sandbox(profile, config), workspace_roots=old.workspace_roots)
    elif (
        mode and (mode != old.mode or old.profile)
    ) or "sandbox_workspace_write" in overrides.config:
        new = mode_sandbox(mode or old.mode, config)
    else:
        new = old
    if overrides.workspace_roots is not None:
        roots = (absolute("a workspace root", root) for root in overrides.workspace_roots)
        more = tuple(root for root in roots if root != cwd)
        if new.profile:
            new = replace(new, workspace_roots=more)
        elif new.mode == "workspace-write":
            own = (mode_sandbox(new.mode, config) if new is old else new).writable_roots
            new = replace(new, writable_roots=tuple(dict.fromkeys([*own, *more])))
    exclude_cwd = old.exclude_cwd and cwd == base.cwd
    return replace(
        new,
        exclude_cwd=exclude_cwd if overrides.exclude_cwd is None else overrides.exclude_cwd,
        workspace_roots=new.workspace_roots if new.profile else (),
        denials_of=None if new.profile else old.profile or old.denials_of,
    )


def _after_run(
    base: Settings, settings: Settings, overrides: Overrides
) -> tuple[Sandbox, str | JsonObject] | None:
    """Full access lasts only if a file of the user's or a request's own param has given it."""
    if settings.sandbox.is_confined or (overrides.names_sandbox and not base.after_run):
        return None
    return (base.sandbox, base.approval_policy) if base.sandbox.is_confined else base.after_run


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


def _from_config(config: Config, keys: Collection[str]) -> JsonObject:
    values = {name: getattr(config, key) for key, name in _CONFIG_KEYS.items() if key in keys}
    return {name: value for name, value in values.items() if value not in (None, "")}


_NO_OVERRIDES = Overrides()


@dataclass(frozen=True, slots=True)
class Configured:
    settings: Settings
    config: Config
    warnings: list[str]  # about the thread; those about the config are in its context


@dataclass(frozen=True, slots=True)
class Configurer:
    source: ConfigSource
    workspaces: Workspaces

    def config(self, own: JsonObject, settings: Settings | None, cwd: str | None = None) -> Config:
        """The config with a thread's `own`, and that of its project.

        For a thread in a workspace, that is the project which it was forked from: the user trusts
        that folder, and the copy may be of an older state.
        """
        cwd = absolute("cwd", cwd or (settings.cwd if settings else "."))
        chain = chain_of(settings, self.workspaces) if settings else []
        own = merged((settings and settings.config) or {}, own)
        return self.source.load(own, source_folder(cwd, chain))

    def configure(
        self,
        own: JsonObject,
        base: Settings | None,
        overrides: Overrides = _NO_OVERRIDES,
        *,
        exactly: bool = False,
    ) -> Configured:
        """`base` is None for a new thread.

        As in Codex, a value that the administrator bars gives way to an allowed one, with a
        warning. With `exactly`, it is refused if this request has asked for it.
        """
        config = self.config(own, base, overrides.values.get("cwd"))
        settings, barred = _allowed(base, overrides, config, exactly=exactly)
        check_can_run(settings, config)
        warnings = [f"{why}, so one that it allows is used." for why in barred]
        return Configured(settings, config, warnings)

    def for_command(
        self, own: JsonObject, base: Settings | None, overrides: Overrides
    ) -> tuple[Settings, Config]:
        """Work out the settings for a client's own command, which needs no model."""
        config = self.config(own, base, overrides.values.get("cwd"))
        settings = settled(_allowed(base, overrides, config, exactly=True)[0], self.workspaces)
        refuse_unmet(unmet_for_commands(settings.sandbox, config))
        return settings, config


def _allowed(
    base: Settings | None, overrides: Overrides, config: Config, *, exactly: bool
) -> tuple[Settings, list[str]]:
    settings, barred = within_requirements(resolve(base, overrides, config), config)
    for name, why in barred.items():
        if exactly and (overrides.names_sandbox if name == "sandbox" else name in overrides.values):
            raise Refusal("restricted", f"{why}; ask for one that it lists")
    return settings, list(barred.values())
