"""The models that the settings name, and how many tokens each can be sent.

threadfork has no catalogue of its own.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from threadfork import limits
from threadfork.config.layers import Layers, merge
from threadfork.config.providers import BUILT_IN, ECHO, ProviderConfig, provider_not_found
from threadfork.config.schema import Config
from threadfork.refusal import Refusal


@dataclass(frozen=True, slots=True)
class NamedModel:
    name: str
    provider: str
    effort: str | None
    profile: str | None = None


_STAND_IN = NamedModel(ECHO, ECHO, None)


def provider_in_use(config: Config) -> str:
    return config.default_provider if config.has_model else ECHO


def providers(config: Config) -> dict[str, ProviderConfig]:
    """List the configured providers, then the other built-in ones, as a turn would use them."""
    ids = (*config.model_providers, *BUILT_IN)
    return {each: provider for each in ids if (provider := config.provider(each))}


def named_models(layers: Layers, provider: str | None) -> list[NamedModel]:
    """List the models of one provider, the default first. A client picks one by name alone."""
    config = layers.config()
    if provider and not config.knows_provider(provider):
        raise Refusal("invalid-config", provider_not_found(provider))
    if not provider or provider == config.default_provider:
        provider = provider_in_use(config)
    if provider == ECHO:
        return [_STAND_IN]
    effort = config.model_reasoning_effort
    models = {}
    if config.model and provider == config.default_provider:
        models[config.model] = NamedModel(config.model, provider, effort)
    profiles = layers.tree().get("profiles")
    file, flags = merge(layers.of("codex", "own")), merge(layers.of("flags"))
    tables = [(None, file), *(profiles.items() if isinstance(profiles, dict) else ())]
    inherited = file.get("model_provider") or flags.get("model_provider")
    for profile, table in tables:
        match table:
            case {"model": str(name)} if name:
                # Not the config's own choice, which may be that of the profile in use.
                chosen = {"model_provider": table.get("model_provider", inherited)}
                if config.model_copy(update=chosen).provider_for(name) != provider:
                    continue
                own = table.get("model_reasoning_effort")
                model = NamedModel(name, provider, own if isinstance(own, str) else effort, profile)
                models.setdefault(name, model)
    if models:
        return list(models.values())
    # This is what a thread that names only the provider gets.
    return [NamedModel(config.model, provider, effort) if config.model else _STAND_IN]


# The least that each family takes as input. A guess that is too low only compacts early.
_FAMILIES = {
    r"gpt-5(?!.*(chat|spark))": 272_000,
    r"gpt-4\.1": 1_000_000,
    r"gpt-4o": 128_000,
    r"o[34]": 200_000,
    r"claude-": 200_000,
}


def window_of(model: str, config: Config, request: Mapping[str, object]) -> int | None:
    """Return a model's context window. `request` is the thread's own part of `config`."""
    general = config.model_context_window
    if "model_context_window" in request:
        return general
    if model in config.model_context_windows:
        return config.model_context_windows[model]
    if general and config.model in (None, model):
        return general
    for profile in config.profiles.values() if isinstance(config.profiles, dict) else ():
        match profile:
            case {"model": name, "model_context_window": int(size)} if name == model and size > 0:
                return size
    return next((size for start, size in _FAMILIES.items() if re.match(start, model)), general)


def compact_at(window: int | None, config: Config) -> int | None:
    near_window = window and window * limits.COMPACT_AT_PERCENT // 100
    return min(filter(None, (near_window, config.model_auto_compact_token_limit)), default=None)
