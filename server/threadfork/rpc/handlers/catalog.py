"""The methods that list what a client can choose: models, providers, profiles, modes and skills.

The account methods are here too. They say that no account is needed.
"""

import os

from anyio.to_thread import run_sync

from threadfork.config.home import codex_home
from threadfork.config.models import NamedModel, named_models, provider_in_use, providers
from threadfork.config.providers import ECHO, OPENAI, ProviderConfig
from threadfork.config.public import public
from threadfork.config.schema import Config
from threadfork.config.skills import is_enabled
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.files.access import absolute
from threadfork.files.repository import up_to_project_root
from threadfork.files.skills import Fault, find_skills
from threadfork.jsontext import JsonObject
from threadfork.rpc import cursors, inputs
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.threads.authority import is_profile_allowed
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.catalog import (
    ModelListParams,
    PermissionProfileListParams,
    SkillsListParams,
)

_STAND_IN = "An offline stand-in that repeats your prompts. It is not a language model."
_PERMISSION_PROFILES = {
    ":read-only": "Read files, and change none.",
    ":workspace": "Change files in the workspace only.",
    ":danger-full-access": "No restrictions.",
}


@serves(methods.MODEL_LIST)
async def list_models(call: Call, params: ModelListParams) -> JsonObject:
    models = named_models(await run_sync(call.manager.config.layers), params.model_provider)
    return cursors.page_of(
        [_model(model, is_default=model is models[0]) for model in models], params
    )


@serves(methods.MODEL_PROVIDER_LIST)
async def list_providers(call: Call, params: Empty) -> JsonObject:
    config = await run_sync(call.manager.config.load)
    known = providers(config)
    tables = {provider_id: provider.model_dump() for provider_id, provider in known.items()}
    shown = public({"model_providers": tables})["model_providers"]
    rows = {
        provider_id: _gateway(provider_id, provider, shown[provider_id])
        for provider_id, provider in known.items()
    }
    if OPENAI not in config.model_providers:
        rows[OPENAI] |= {"name": "OpenAI", "settings": {"type": "openai"}}
    if (default := provider_in_use(config)) == ECHO:
        rows[ECHO] = _gateway(ECHO, ProviderConfig(name="echo (not a language model)"), {})
    # The two flags promise the other `modelProvider/*` methods, which are not served.
    data = [{"id": provider_id, "canEdit": False, **row} for provider_id, row in rows.items()]
    return {"data": data, "defaultProviderId": default, "canChangeDefault": False}


@serves(methods.GET_AUTH_STATUS)
async def read_auth_status(call: Call, params: Empty) -> JsonObject:
    return {"authMethod": None, "authToken": None, "requiresOpenaiAuth": False}


@serves(methods.ACCOUNT_READ)
async def read_account(call: Call, params: Empty) -> JsonObject:
    return {"account": None, "requiresOpenaiAuth": False}


@serves(methods.PERMISSION_PROFILE_LIST)
async def list_permission_profiles(call: Call, params: PermissionProfileListParams) -> JsonObject:
    cwd = absolute("cwd", params.cwd) if params.cwd else None
    config = await run_sync(call.manager.config.load, None, cwd)
    own = {name: table.description for name, table in config.permissions.items()}
    rows = [
        {"id": name, "description": text, "allowed": is_profile_allowed(name, config)}
        for name, text in (_PERMISSION_PROFILES | own).items()
    ]
    return cursors.page_of(rows, params)


@serves(methods.COLLABORATION_MODE_LIST)
async def list_modes(call: Call, params: Empty) -> JsonObject:
    return {"data": [{"name": mode.title(), "mode": mode} for mode in ("plan", "default")]}


@serves(methods.SKILLS_LIST)
async def list_skills(call: Call, params: SkillsListParams) -> JsonObject:
    cwds = params.cwds or [os.getcwd()]
    return {"data": [await run_sync(_skills_in, call.manager.config, cwd) for cwd in cwds]}


def _model(model: NamedModel, *, is_default: bool) -> JsonObject:
    origin = f"the profile `{model.profile}`" if model.profile else "the config"
    description = f"Named by {origin}, on the provider `{model.provider}`."
    # Which other efforts the model takes is not known here.
    efforts = [{"reasoningEffort": model.effort, "description": f"Set in {origin}."}]
    return {
        "id": model.name,
        "model": model.name,
        "displayName": model.name,
        "description": _STAND_IN if model.provider == ECHO else description,
        "hidden": False,
        "isDefault": is_default,
        "defaultReasoningEffort": model.effort or "medium",
        "supportedReasoningEfforts": efforts if model.effort else [],
    }


def _gateway(provider_id: str, provider: ProviderConfig, shown: JsonObject) -> JsonObject:
    headers = provider.http_headers or provider.env_http_headers
    if "env_key" in shown:
        auth = {"mode": "environmentVariable", "envKey": shown["env_key"]}
    elif provider.env_key or provider.experimental_bearer_token or headers:
        auth = {"mode": "externallyConfigured"}
    else:
        auth = {"mode": "none"}
    return {
        "name": provider.name or provider_id,
        "baseUrl": shown.get("base_url"),
        "settings": {"type": "customGateway", "auth": auth},
    }


def _skills_in(source: ConfigSource, cwd: str) -> JsonObject:
    folder, broken = str(inputs.path_of(cwd)), []
    try:
        config = source.load(cwd=folder)
    except ConfigError as error:
        config, broken = Config(), [Fault(error.path or source.path, error.message)]
    folders = up_to_project_root(folder, config.project_root_markers)
    skills, faults = find_skills(folders, (source.home, codex_home()))
    rows = [
        {
            "name": skill.name,
            "description": skill.description,
            "shortDescription": skill.short_description,
            "path": str(skill.path),
            "scope": skill.scope,
            "enabled": is_enabled(config.skills.config, skill.name, skill.path),
        }
        for skill in skills
    ]
    errors = [{"path": str(fault.path), "message": fault.message} for fault in faults + broken]
    return {"cwd": cwd, "skills": rows, "errors": errors}
