"""The size guard: what becomes of a fork whose context is too large for its model."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from threadfork import limits
from threadfork.config.models import compact_at, named_models
from threadfork.config.schema import Config
from threadfork.history.outline import counted_at
from threadfork.history.records import Totals
from threadfork.history.settings import Settings
from threadfork.models.model import ModelError
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking
from threadfork.threads.services import Services

TOO_LARGE = "parent-too-large"
Rule = Literal["guarded", "whole"]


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
    rule: Rule | None = None  # by which its turns judge it again, with the model that they use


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


def decide(
    totals: Totals, guard: Guard, config: Config, window: int | None, *, is_checkpoint: bool
) -> Decision:
    """Judge a fork with its model. A limit that comes from the window is checked again later."""
    size, fixed = counted_at(totals), guard.max_tokens
    if is_checkpoint and fixed is None:
        if window is None:  # only the provider can tell
            return Decision("fork", max(size or 0, limits.FORK_TOKENS), size, rule="whole")
        limit = window - 1
    else:
        fixed = config.fork.max_parent_tokens if fixed is None else fixed
        limit = _share_of(window) if fixed is None else fixed
    rule: Rule | None = "whole" if is_checkpoint else None
    if size is None or size <= limit:
        return Decision("fork", limit, size, rule=rule)
    fact = f"The parent's context is {size} tokens, over the fork's limit of {limit}"
    match guard.on_too_large or config.fork.on_too_large:
        case "compact":
            outcome = "the fork will be compacted before its first turn"
            if fixed is None:
                outcome += ", unless that uses a model with a larger window"
            rule = (rule or "guarded") if fixed is None else None
            return Decision("compact", limit, size, f"{fact}, so {outcome}.", rule)
        case "isolate":
            return Decision("skip", limit, size, f"{fact}, so the fork starts empty.")
        case "refuse":
            advice = "Compact the parent, fork from an earlier turn, or raise `maxTokens`"
            raise Refusal(TOO_LARGE, f"{fact}. {advice}.")


def decided(settings: Settings, decision: Decision) -> Settings:
    """A fork's settings, with what its first turn is to do about its size."""
    must_compact = decision.status == "compact" and decision.rule is None
    return replace(settings, compact_first=must_compact or None, size_rule=decision.rule)


def threshold(settings: Settings, window: int | None, config: Config) -> int | None:
    """The size at which a turn with a model of this window compacts the thread."""
    usual = compact_at(window, config)
    if settings.size_rule == "guarded":
        return min(filter(None, (usual, _share_of(window) + 1)))
    return window if settings.size_rule == "whole" else usual


def still_holds(settings: Settings, size: int, window: int | None, config: Config) -> bool:
    """Whether the size rule `whole` is still needed after a turn.

    It is while the context is so large that it would otherwise be compacted.
    """
    if settings.size_rule != "whole" or config.model_auto_compact_token_limit:
        return False
    return size >= (compact_at(window, config) or size + 1)


def _share_of(window: int | None) -> int:
    return window * limits.FORK_WINDOW_PERCENT // 100 if window else limits.FORK_TOKENS
