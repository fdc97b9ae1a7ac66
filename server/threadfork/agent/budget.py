"""Stops a turn that has used up its steps, tokens or money, or that goes in circles."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from threadfork import limits
from threadfork.config.providers import OPENROUTER
from threadfork.history.items import ToolCall
from threadfork.history.records import Failure, PricedUsage, Usage
from threadfork.history.settings import Settings
from threadfork.models.catalogue import Facts, priced
from threadfork.models.model import ModelError


@dataclass(frozen=True, slots=True)
class TurnLimits:
    """What one turn may use. A step is one response of the model."""

    steps: int | None = None  # None: as many as the config allows
    tokens: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None


def stopped(why: str) -> Failure:
    return Failure(f"The turn was stopped: {why}. Send another message to go on.", "limit")


class Budget:
    """What is left of one turn's limits. `spent` gives the turn's usage so far.

    A sub-agent's turn has a `payer`: the turn that started it, whose tokens and money it spends.
    """

    def __init__(
        self, allowed: TurnLimits, spent: Callable[[], Usage | None], payer: "Budget | None" = None
    ) -> None:
        self.allowed = allowed
        self._spent = spent
        self.has_called = False  # any tool
        self._steps = 0
        self._last_step: int | None = None  # once a goal's budget is spent
        self._payer: Budget | None = payer and (payer._payer or payer)
        self._by_agents = Usage()
        self._began = time.monotonic()
        # The steps in which each call has failed, since the last call that worked.
        self._failed = defaultdict[tuple[str, str], set[int]](set)

    def left(self) -> TurnLimits:
        """The limits for a sub-agent's turn that begins now."""
        if (seconds := self.allowed.seconds) is None:
            return self.allowed
        return replace(self.allowed, seconds=seconds - (time.monotonic() - self._began))

    def charge(self, usage: Usage) -> None:
        """Count a sub-agent's response against its payer."""
        if self._payer:
            self._payer._by_agents += usage

    def wind_down(self) -> None:
        """Leave the turn a few more steps, because the budget of its goal is spent."""
        self._last_step = self._last_step or self._steps + limits.GOAL_LAST_STEPS

    def note_call(self, call: ToolCall, *, has_failed: bool) -> None:
        self.has_called = True
        if has_failed:
            self._failed[call.name, call.arguments].add(self._steps)
        else:
            self._failed.clear()

    def begin_step(self, settings: Settings, facts: Facts) -> None:
        """Count one more step, or raise ModelError if the turn may not take it."""
        if why := self._why_stop(settings, facts):
            raise ModelError(stopped(why))
        self._steps += 1

    def _why_stop(self, settings: Settings, facts: Facts) -> str | None:
        allowed = self.allowed
        for (name, _), steps in self._failed.items():
            if (times := len(steps)) >= limits.SAME_FAILING_CALLS:
                return f"the model made the same failing call of `{name}` {times} times"
        if self._last_step is not None and self._steps >= self._last_step:
            return "the budget of its goal is spent"
        if allowed.steps is not None and self._steps >= allowed.steps:
            return f"it reached its limit of {allowed.steps:,} steps (`max_turn_steps`)"
        if allowed.tokens is None and allowed.cost_usd is None:
            return None
        payer = self._payer or self
        spent = priced((payer._spent() or Usage()) + payer._by_agents, facts, settings.service_tier)
        if allowed.tokens is not None and spent.total >= allowed.tokens:
            return f"it used {spent.total:,} tokens, and its limit is {allowed.tokens:,}"
        if allowed.cost_usd is None:
            return None
        if isinstance(spent, PricedUsage) and (facts.prices or settings.provider == OPENROUTER):
            cost = spent.nanodollars / 1e9
            is_over = cost >= allowed.cost_usd
            return (
                f"it cost ${cost:.4g}, and its limit is ${allowed.cost_usd:.4g}"
                if is_over
                else None
            )
        if settings.provider == OPENROUTER and not spent.total:  # it names each response's cost
            return None
        return (
            f"its cost cannot be limited, since the price of `{settings.model}` is unknown. Set "
            "`input_price` and `output_price` in that model's table, or limit the tokens"
        )
