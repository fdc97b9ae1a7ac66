"""Finds the models that a user can choose from, and tries one."""

from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from threadfork.config.models import providers
from threadfork.config.providers import BUILT_IN, LOCAL
from threadfork.config.schema import Config
from threadfork.history.items import Message, Text
from threadfork.history.settings import Settings
from threadfork.ids import new_id
from threadfork.models.endpoint import endpoint_for
from threadfork.models.model import ModelError, ModelRequest
from threadfork.models.registry import Providers


@dataclass(frozen=True, slots=True)
class Offer:
    """A provider that can be used now. It may have models that it does not list."""

    provider: str
    found_by: str  # the variable that holds its key, or its address
    models: list[str]


async def find_offers(config: Config) -> list[Offer]:
    """List the providers whose key is set, the local ones that answer, and the user's own."""
    known, found = Providers(), dict[str, Offer]()
    allowed = config.context.requirements.allowed_model_providers
    tables = {n: each for n, each in providers(config).items() if allowed is None or n in allowed}

    async def look(name: str) -> None:
        try:
            endpoint = endpoint_for(name, tables[name])
        except ModelError:  # it has no key, or no address
            return
        models = await known.offered(config, name)
        if config.model and config.provider_for(config.model) == name:
            models = list(dict.fromkeys([config.model, *models]))
        if models or name not in LOCAL:
            key = BUILT_IN.get(name, {}).get("env_key")  # a user's `env_key` may be a pasted key
            is_usual = key and key == tables[name].env_key
            address = "/".join(endpoint.shown_url.split("/")[:3])
            found[name] = Offer(name, f"${key}" if is_usual else address, models)

    try:
        async with anyio.create_task_group() as tasks:
            for name in tables:
                tasks.start_soon(look, name)
    finally:
        await known.close()
    return [found[name] for name in tables if name in found]


async def try_model(config: Config, provider: str, model: str) -> str | None:
    """Send one short prompt, and return any warning about the model. Raises ModelError."""

    async def ignore(_: Sequence[object]) -> None:
        pass

    known = Providers()
    try:
        facts = await known.facts(config, provider, model, {})
        settings = Settings(model, provider, base_instructions="Answer in one word.")
        prompt = [Message("user", (Text("Say OK."),))]
        request = ModelRequest(settings, prompt, new_id(), facts=facts)
        await (await known.model(config, provider)).respond(request, ignore)
        return facts.warning
    finally:
        await known.close()
