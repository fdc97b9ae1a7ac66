"""Which provider serves a model that is named for a stored thread."""

from threadfork_client import Client, RequestError, Settings
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.threads import Thread


async def model_settings(client: Client, thread: Thread, given: str) -> Settings:
    """`given` is `PROVIDER:MODEL`, or a model's name, which may hold a colon itself.

    A thread keeps its provider, unless that is only what the config suggests for its model.
    """
    provider, _, model = given.partition(":")
    known = (await client.request(methods.MODEL_PROVIDER_LIST, Empty())).data
    if model and any(each.id == provider for each in known):
        return {"model": model, "model_provider": provider}
    if thread.model and await _suggested(client, thread.model) == thread.model_provider:
        return {"model": given, "model_provider": await _suggested(client, given)}
    return {"model": given}


async def _suggested(client: Client, model: str) -> str | None:
    """The protocol tells this only to a new thread. None for a model of no known vendor."""
    try:
        probe = await client.start(ephemeral=True, config={"model": model})
    except RequestError:
        return None
    await probe.release()
    return probe.info.model_provider
