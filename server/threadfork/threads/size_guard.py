"""The size guard: what becomes of a fork whose context is too large for its model."""

from dataclasses import dataclass
from typing import Literal

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.history.outline import counted_at
from threadfork.history.records import Totals
from threadfork.refusal import Refusal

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
