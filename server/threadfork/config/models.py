"""The models that the settings name, and how many tokens each can be sent."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from threadfork import limits
from threadfork.config.layers import Layers, merge
from threadfork.config.providers import (
    BUILT_IN,
    ECHO,
    ProviderConfig,
    provider_not_found,
    split_model,
    vendor_of,
)
from threadfork.config.schema import Config
from threadfork.refusal import Refusal


@dataclass(frozen=True, slots=True)
class NamedModel:
    name: str
    provider: str
    effort: str | None
    profile: str | None = None
    is_named: bool = True  # False for one that only its provider offers


_STAND_IN = NamedModel(ECHO, ECHO, None)


def provider_in_use(config: Config) -> str:
    return config.default_provider if config.has_model else ECHO


def providers(config: Config) -> dict[str, ProviderConfig]:
    """List the configured providers, then the other built-in ones, as a turn would use them."""
    ids = (*config.model_providers, *BUILT_IN)
    return {each: provider for each in ids if (provider := config.provider(each))}


def named_models(
    layers: Layers, provider: str | None, config: Config | None = None
) -> list[NamedModel]:
    """List the models of one provider, the default first. A client picks one by name alone."""
    config = config or layers.config()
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


def fallbacks(config: Config, provider: str) -> list[tuple[str, str]]:
    """The provider and the name of each of `fallback_models`, for a thread on this provider.

    A bare name stays on it, unless it serves only its maker's models and the name is another's.
    """
    found = []
    is_makers = config.is_at_vendor(provider) and provider not in ("openrouter", "groq", "azure")
    for given in config.fallback_models:
        named, model = split_model(given, providers(config))
        found.append((named or (is_makers and vendor_of(model)) or provider, model))
    return found


# For a model that is newer than the catalogue: the least that its family takes as input.
_FAMILIES = {
    r"gpt-(5(?!.*(chat|spark))|[6-9])": 272_000,
    r"gpt-4\.1": 1_000_000,
    r"gpt-4o": 128_000,
    r"o[34]": 200_000,
    r"claude-[a-z]+-(4[-.][6-9]\b|[5-9])": 1_000_000,
    r"claude-": 200_000,
    r"gemini-(2\.5|[3-9])": 1_000_000,
    r"grok-[4-9]|kimi-k(2\.[5-9]|[3-9])": 256_000,
    r"deepseek-v[4-9]|kimi-k2": 128_000,
}


def named_window(model: str, config: Config, request: Mapping[str, object]) -> int | None:
    """The window that the config gives this very model. `request` is the thread's part of it."""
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
    return None


def window_of(
    model: str, config: Config, request: Mapping[str, object], known: int | None = None
) -> int | None:
    """Return a model's context window. `known` is what its server or the catalogue says."""
    sizes = (size for start, size in _FAMILIES.items() if re.search(rf"(^|[/.])({start})", model))
    return named_window(model, config, request) or known or next(sizes, config.model_context_window)


def compact_at(window: int | None, config: Config) -> int | None:
    near_window = window and window * limits.COMPACT_AT_PERCENT // 100
    return min(filter(None, (near_window, config.model_auto_compact_token_limit)), default=None)
