"""Lets a thread that failed on the config's model go on with the one that the config names now."""

from dataclasses import replace

from threadfork.history.records import Failure
from threadfork.store.pages import PageQuery
from threadfork.threads.blocking import blocking
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services
from threadfork.threads.settings import Configured, Overrides


async def configure_turn(services: Services, live: LiveThread, overrides: Overrides) -> Configured:
    """Work out a turn's settings. A model that a request has picked is never replaced."""
    found = services.threads.configure(live, overrides)
    old, config = found.settings, found.config
    model, provider = config.model, config.default_provider
    is_picked = old.model_chosen or overrides.values.keys() & {"model", "provider"}
    if is_picked or live.turn or not model or (old.model, old.provider) == (model, provider):
        return found
    query = PageQuery(1, descending=True)
    last = (await blocking(services.store.turns, live.id, query, None)).entries
    if not (last and last[0].status == "failed" and (failure := last[0].failure)):
        return found
    has_answers = (await services.threads.info(live.id)).summary.tally.tokens
    # A conversation never goes to another provider unasked.
    if has_answers and not (provider == old.provider and _is_unknown(old.model, failure)):
        return found
    values = {"model": model, "provider": provider, "model_chosen": None}
    found = services.threads.configure(live, replace(overrides, values=overrides.values | values))
    said = (
        f"`{old.model}` failed, so the thread goes on with `{model}`, which the config names now."
    )
    return replace(found, warnings=[*found.warnings, said])


def _is_unknown(model: str, failure: Failure) -> bool:
    is_named = failure.http_status in (400, 422) and model in failure.message
    return failure.kind == "not_found" or (is_named and failure.kind == "bad_request")
