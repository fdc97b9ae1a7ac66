"""The methods about what a client can choose: models, profiles, and skills."""

import os
from pathlib import Path

from anyio.to_thread import run_sync

from threadfork import limits
from threadfork.config.home import codex_home
from threadfork.config.layers import at, merge
from threadfork.config.models import NamedModel, provider_in_use, providers
from threadfork.config.providers import ECHO, OPENAI, ProviderConfig
from threadfork.config.schema import Config
from threadfork.config.secrecy import public
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.config.writing import Edit, write
from threadfork.files.access import absolute
from threadfork.files.repository import up_to_project_root
from threadfork.files.skills import Fault, Skill, find_skills, is_enabled
from threadfork.jsontext import JsonObject
from threadfork.models.catalogue import Facts, nearest_effort
from threadfork.refusal import Refusal
from threadfork.rpc import inputs
from threadfork.rpc.dispatch import serves
from threadfork.rpc.handlers.config import IN_ORDER
from threadfork.rpc.peer import Call
from threadfork.threads.authority import is_profile_allowed
from threadfork.threads.events import SkillsChanged
from threadfork.threads.model_choices import efforts_of
from threadfork_protocol import catalog as wire
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.turns import CollaborationModeListResponse, CollaborationModeMask

_STAND_IN = "An offline stand-in that repeats your prompts. It is not a language model."
_EFFORTS = {
    "none": "Answers without thinking first.",
    "minimal": "Hardly thinks: the quickest and cheapest.",
    "low": "Thinks briefly, for simple tasks.",
    "medium": "Thinks enough for most tasks.",
    "high": "Thinks long, for hard tasks.",
    "xhigh": "Thinks very long, at a higher cost.",
    "max": "Thinks as long as it can.",
}
_PERMISSION_PROFILES = {
    ":read-only": "Read files, and change none.",
    ":workspace": "Change files in the workspace only.",
    ":danger-full-access": "No restrictions.",
}


@serves(methods.MODEL_LIST)
async def list_models(call: Call, params: wire.ModelListParams) -> wire.ModelListResponse:
    choices = await call.manager.models(params.model_provider)
    rows = [_model(*choice, is_default=not number) for number, choice in enumerate(choices)]
    data, cursor = inputs.page_of(rows, params, lambda row: row.id)
    return wire.ModelListResponse(data=data, next_cursor=cursor)


@serves(methods.MODEL_PROVIDER_LIST)
async def list_providers(call: Call, params: Empty) -> wire.ModelProviderListResponse:
    config = await run_sync(call.manager.config.load)
    known = providers(config)
    tables = {provider_id: provider.model_dump() for provider_id, provider in known.items()}
    shown = public({"model_providers": tables})["model_providers"]
    rows = {
        provider_id: _gateway(provider_id, provider, shown[provider_id])
        for provider_id, provider in known.items()
    }
    if OPENAI not in config.model_providers:
        rows[OPENAI].name, rows[OPENAI].settings = "OpenAI", wire.ProviderSettings(type="openai")
    if (default := provider_in_use(config)) == ECHO:
        rows[ECHO] = _gateway(ECHO, ProviderConfig(name="echo (not a language model)"), {})
    # This flag and `canEdit` would promise the other `modelProvider/*` methods, which we lack.
    return wire.ModelProviderListResponse(
        data=list(rows.values()), default_provider_id=default, can_change_default=False
    )


@serves(methods.PERMISSION_PROFILE_LIST)
async def list_permission_profiles(
    call: Call, params: wire.PermissionProfileListParams
) -> wire.PermissionProfileListResponse:
    cwd = absolute("cwd", params.cwd) if params.cwd else None
    config = await run_sync(call.manager.config.load, None, cwd)
    own = {name: table.description for name, table in config.permissions.items()}
    rows = [
        wire.PermissionProfileSummary(
            id=name, description=text, allowed=is_profile_allowed(name, config)
        )
        for name, text in (_PERMISSION_PROFILES | own).items()
    ]
    data, cursor = inputs.page_of(rows, params, lambda row: row.id)
    return wire.PermissionProfileListResponse(data=data, next_cursor=cursor)


@serves(methods.COLLABORATION_MODE_LIST)
async def list_modes(call: Call, params: Empty) -> CollaborationModeListResponse:
    plan = CollaborationModeMask(name="Plan", mode="plan", model=None, reasoning_effort=None)
    default = CollaborationModeMask(
        name="Default", mode="default", model=None, reasoning_effort=None
    )
    return CollaborationModeListResponse(data=[plan, default])


@serves(methods.SKILLS_LIST)
async def list_skills(call: Call, params: wire.SkillsListParams) -> wire.SkillsListResponse:
    cwds = params.cwds or [os.getcwd()]
    return wire.SkillsListResponse(
        data=[await _skills_entry(call.manager.config, cwd) for cwd in cwds]
    )


@serves(methods.SKILLS_EXTRA_ROOTS_SET)
async def set_skill_roots(call: Call, params: wire.SkillsExtraRootsSetParams) -> Empty:
    if len(params.extra_roots) > limits.SKILL_ROOTS:
        raise Refusal("too-many", f"`extraRoots` can hold at most {limits.SKILL_ROOTS} folders")
    call.manager.config.skill_roots[:] = params.extra_roots
    call.tell_everyone(SkillsChanged())
    return Empty()


@serves(methods.SKILLS_CONFIG_WRITE)
async def switch_skill(
    call: Call, params: wire.SkillsConfigWriteParams
) -> wire.SkillsConfigWriteResponse:
    if bool(params.path) == bool(params.name):
        raise Refusal("invalid-input", "give exactly one of `path` and `name`")
    async with IN_ORDER:
        tables = await run_sync(_save_skill_switch, call.manager.config, params)
    call.tell_everyone(SkillsChanged())
    is_on = is_enabled(tables, params.name or "", Path(params.path or os.devnull))
    return wire.SkillsConfigWriteResponse(effective_enabled=is_on)


def _save_skill_switch(source: ConfigSource, params: wire.SkillsConfigWriteParams) -> object:
    """Put a table last in `skills.config`, where it decides. Returns the tables in force."""
    key, value = ("path", params.path) if params.path else ("name", params.name)
    layers = source.layers()
    saved = at(merge(layers.of("codex", "own")), ("skills", "config"))
    tables = saved if isinstance(saved, list) else []
    others = [each for each in tables if at(each, (key,)) != value]
    edit = Edit(("skills", "config"), [*others, {key: value, "enabled": params.enabled}], False)
    return write(source, [edit], None, layers.version).config().skills.config


def _model(model: NamedModel, facts: Facts, *, is_default: bool) -> wire.Model:
    origin = f"the profile `{model.profile}`" if model.profile else "the config"
    description = f"Named by {origin}, on" if model.is_named else "On"
    description += f" the provider `{model.provider}`."
    description += f" Takes {facts.window:,} tokens." if facts.window else ""
    effort = model.effort or facts.default_effort or "medium"
    effort = nearest_effort(effort, facts.efforts) or effort
    options = [
        wire.ReasoningEffortOption(reasoning_effort=each, description=_EFFORTS.get(each, each))
        for each in efforts_of(model.provider, facts, effort)
    ]
    return wire.Model(
        id=model.name,
        model=model.name,
        display_name=model.name,
        description=_STAND_IN if model.provider == ECHO else description,
        hidden=False,
        is_default=is_default,
        default_reasoning_effort=effort,
        supported_reasoning_efforts=options,
        input_modalities=["text"] if facts.vision is False else ["text", "image"],
    )


def _gateway(
    provider_id: str, provider: ProviderConfig, shown: JsonObject
) -> wire.ModelProviderSummary:
    headers = provider.http_headers or provider.env_http_headers
    if "env_key" in shown:
        auth = wire.GatewayAuth(mode="environmentVariable", env_key=shown["env_key"])
    elif provider.env_key or provider.experimental_bearer_token or headers:
        auth = wire.GatewayAuth(mode="externallyConfigured")
    else:
        auth = wire.GatewayAuth(mode="none")
    return wire.ModelProviderSummary(
        id=provider_id,
        name=provider.name or provider_id,
        can_edit=False,
        base_url=shown.get("base_url"),
        settings=wire.ProviderSettings(type="customGateway", auth=auth),
    )


async def _skills_entry(source: ConfigSource, cwd: str) -> wire.SkillsListEntry:
    skills, faults = await run_sync(_find_skills, source, str(inputs.path_of(cwd)))
    rows = [
        wire.SkillMetadata(
            name=skill.name,
            description=skill.description,
            short_description=skill.short_description,
            path=str(skill.path),
            scope=skill.scope,
            enabled=enabled,
        )
        for skill, enabled in skills
    ]
    errors = [wire.SkillErrorInfo(path=str(fault.path), message=fault.message) for fault in faults]
    return wire.SkillsListEntry(cwd=cwd, skills=rows, errors=errors)


def _find_skills(source: ConfigSource, folder: str) -> tuple[list[tuple[Skill, bool]], list[Fault]]:
    """Find the skills of a folder, each with whether it is enabled. Blocks."""
    broken: list[Fault] = []
    try:
        config = source.load(cwd=folder)
    except ConfigError as error:
        config, broken = Config(), [Fault(error.path or source.path, error.message)]
    folders = up_to_project_root(folder, config.project_root_markers)
    skills, faults = find_skills(folders, (source.home, codex_home()), source.skill_roots)
    return [(s, is_enabled(config.skills.config, s.name, s.path)) for s in skills], faults + broken
