"""The size guard: what becomes of a fork whose context is too large for its model."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from threadfork import limits
from threadfork.config.models import named_models
from threadfork.config.schema import Config
from threadfork.history.outline import counted_at
from threadfork.history.records import Totals
from threadfork.models.model import ModelError
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking
from threadfork.threads.services import Services

TOO_LARGE = "parent-too-large"


@dataclass(frozen=True, slots=True)
class Guard:
    """What a request asks for. The config fills in the rest."""

    max_tokens: int | None = None
    on_too_large: Literal["compact", "isolate", "refuse"] | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    status: Literal["fork", "compact", "skip"]
    max_tokens: int
    parent_tokens: int | None
    message: str | None = None


@dataclass(frozen=True, slots=True)
class Fit:
    """Whether a context fits a model's window, and which of the provider's models it would fit."""

    fits: bool
    model: str
    window: int | None
    larger: list[tuple[int, str]]  # each model's window and name, smallest first


async def fit_of(services: Services, thread_id: str, tokens: int, model: str | None) -> Fit:
    """Judge a context of this size with a model, by default the thread's."""
    settings = await blocking(services.store.settings, await services.threads.info(thread_id))
    own, known = services.threads.config_of(thread_id), services.providers
    provider, model = settings.provider, model or settings.model
    try:
        config = services.configurer.config(own, settings)
        named = [each.name for each in named_models(services.configurer.source.layers(), provider)]
    except Refusal:  # the summary can be read all the same, and a turn reports the config
        return Fit(True, model, None, [])
    with suppress(ModelError):  # a local server knows its own window
        await known.facts(config, provider, model, own, may_load=False)
    window = known.known_facts(config, provider, model, own).window
    if window is None or tokens < window:
        return Fit(True, model, window, [])
    names = {*named, *config.model_context_windows, *await known.offered(config, provider)}
    sized = ((known.known_facts(config, provider, each, own).window or 0, each) for each in names)
    return Fit(False, model, window, sorted(each for each in sized if each[0] > tokens))


def decide(totals: Totals, guard: Guard, config: Config, window: int | None) -> Decision:
    size, limit = counted_at(totals), guard.max_tokens
    if limit is None:
        of_window = window and window * limits.FORK_WINDOW_PERCENT // 100
        limit = config.fork.max_parent_tokens or of_window or limits.FORK_TOKENS
    if size is None or size <= limit:
        return Decision("fork", limit, size)
    fact = f"The parent's context is {size} tokens, over the fork's limit of {limit}"
    match guard.on_too_large or config.fork.on_too_large:
        case "compact":
            outcome = "the fork will be compacted before its first turn"
            return Decision("compact", limit, size, f"{fact}, so {outcome}.")
        case "isolate":
            return Decision("skip", limit, size, f"{fact}, so the fork starts empty.")
        case "refuse":
            advice = "Compact the parent, fork from an earlier turn, or raise `maxTokens`"
            raise Refusal(TOO_LARGE, f"{fact}. {advice}.")
