"""What is known of each model: its limits, whether it sees, its efforts and its prices.

The data is LiteLLM's, under `catalogue.LICENSE`. `make catalogue` refreshes it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from pathlib import Path

from threadfork import jsontext
from threadfork.config.providers import ModelConfig
from threadfork.history.records import PricedUsage, Usage

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

# What routers and clouds put around a maker's name for a model.
_DECORATION = re.compile(r"^.*(/|anthropic\.)|(-v\d+)?[:@].*$|\[\w+\]$")
_DATE = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$")


@dataclass(frozen=True, slots=True)
class Facts:
    """What a model can do, and what it costs. None means that it is not known."""

    window: int | None = None
    max_output: int | None = None
    vision: bool | None = None
    efforts: Sequence[str] | None = None
    default_effort: str | None = None
    # By service tier, rows of: the input from which the row holds, and then the dollars for a
    # million tokens of input, cached input, input that is written to the cache, and output.
    prices: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    retires: str | None = None  # an ISO date
    warning: str | None = None  # for the user, about how the model is served


def look_up(provider_id: str, model: str) -> Facts:
    """The facts of a model under its provider, or else under whoever makes it."""
    if facts := _by_provider().get(f"{provider_id}/{model}"):
        return facts
    name = _DECORATION.sub("", model.lower())
    name = name.replace(".", "-") if name.startswith("claude") else name
    facts = _by_name().get(name) or _by_name().get(_DATE.sub("", name)) or Facts()
    return replace(facts, prices={}) if model.endswith(":free") else facts


def models_of(provider_id: str) -> list[str]:
    """A provider's models that are not retired, without their dated twins."""
    today, start = date.today().isoformat(), f"{provider_id}/"
    names = [
        key.removeprefix(start)
        for key, facts in _by_provider().items()
        if key.startswith(start) and (facts.retires or "9") > today
    ]
    return [name for name in names if not (_DATE.search(name) and _DATE.sub("", name) in names)]


def overridden(facts: Facts, table: ModelConfig | None) -> Facts:
    """The facts, under what the model's own table in the config says."""
    if table is None:
        return facts
    prices = facts.prices
    if table.input_price is not None and table.output_price is not None:
        cached = table.input_price if table.cached_input_price is None else table.cached_input_price
        prices = {"": [[0, table.input_price, cached, table.input_price, table.output_price]]}
    return replace(
        facts,
        max_output=table.max_output_tokens or facts.max_output,
        vision=facts.vision if table.vision is None else table.vision,
        efforts=facts.efforts if table.efforts is None else table.efforts,
        prices=prices,
    )


def priced(usage: Usage, facts: Facts, tier: str | None) -> Usage:
    """The usage with its cost, unless the provider has named one or no price is known."""
    rows = facts.prices.get(tier or "") or facts.prices.get("")
    if not rows or isinstance(usage, PricedUsage):
        return usage
    rates = next((row for row in reversed(rows) if usage.input > row[0]), rows[0])[1:]
    fresh = max(0, usage.input - usage.cached_input - usage.cache_write_input)
    made = max(usage.output, usage.total - usage.input)  # some leave reasoning out of the output
    counts = (fresh, usage.cached_input, usage.cache_write_input, made)
    microdollars = sum(count * rate for count, rate in zip(counts, rates, strict=True))
    return usage.costing(round(microdollars * 1000))


def nearest_effort(effort: str, taken: Sequence[str] | None) -> str | None:
    """The closest effort that a model takes, or None if it takes none. `ultra` is Codex's word."""
    if taken is not None and effort in taken:
        return effort
    effort = "xhigh" if effort == "ultra" else effort
    if taken is None or (taken and effort not in EFFORTS):
        return effort
    steps = [each for each in EFFORTS if each in taken and each != "none"]
    return min(steps, key=lambda e: abs(EFFORTS.index(e) - EFFORTS.index(effort)), default=None)


@cache
def _by_provider() -> dict[str, Facts]:
    rows = jsontext.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {key: Facts(**row) for key, row in rows.items()}


@cache
def _by_name() -> dict[str, Facts]:
    return {key.rpartition("/")[2]: facts for key, facts in reversed(_by_provider().items())}
