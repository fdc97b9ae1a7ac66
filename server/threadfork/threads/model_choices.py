"""The models and the efforts that a user can choose among."""

from collections.abc import Sequence
from typing import NamedTuple

from anyio.to_thread import run_sync

from threadfork.config.models import NamedModel, named_models
from threadfork.config.providers import ECHO
from threadfork.config.source import ConfigSource
from threadfork.models.catalogue import Facts
from threadfork.models.registry import Providers

_USUAL_EFFORTS = ("low", "medium", "high")


class ModelChoice(NamedTuple):
    model: NamedModel
    facts: Facts


async def model_choices(
    source: ConfigSource, known: Providers, asked: str | None
) -> Sequence[ModelChoice]:
    """One provider's models, the default first: those that the config names, and its own."""
    layers = await run_sync(source.layers)
    config = await run_sync(source.load)  # which has the login
    named = named_models(layers, asked, config)
    provider = asked or named[0].provider
    offered = await known.offered(config, provider)
    is_borrowed = named[0].provider != provider or (
        provider != config.default_provider and named[0].name == config.model
    )
    if offered and is_borrowed and named[0].name not in offered:
        named = []  # the config names no model of this provider's
    models = {model.name: model for model in named}
    for name in offered:
        models.setdefault(name, NamedModel(name, provider, None, is_named=False))
    return [
        ModelChoice(model, known.known_facts(config, provider, model.name, {}))
        for model in models.values()
    ]


def efforts_of(provider: str, facts: Facts, in_use: str | None) -> list[str]:
    """The efforts that a model takes. If that is not known, the usual ones and the one in use."""
    if provider == ECHO:
        return []
    guessed = dict.fromkeys(filter(None, (*_USUAL_EFFORTS, in_use)))
    return list(guessed if facts.efforts is None else facts.efforts)
