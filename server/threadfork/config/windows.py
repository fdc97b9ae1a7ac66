"""How many tokens a model can be sent, and when a thread on it is compacted."""

import re
from collections.abc import Mapping

from threadfork import limits
from threadfork.config.schema import Config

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
