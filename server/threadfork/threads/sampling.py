"""Asks a thread's model one question about the conversation. Nothing is stored or run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from threadfork.agent.instructions import preamble
from threadfork.config.schema import Config
from threadfork.history.context import model_context, origin_of
from threadfork.history.items import Message, Text, ToolCall
from threadfork.history.records import Usage
from threadfork.models.model import MessageDone, ModelError, ModelEvent, ModelRequest
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services
from threadfork.threads.turn_inputs import whole_history


@dataclass(frozen=True, slots=True)
class Sample:
    text: str | None  # None if the model said nothing, or called a tool
    usage: Usage | None


async def request_for(
    services: Services, live: LiveThread, turn_id: str, prompt: str, model: str | None
) -> tuple[ModelRequest, Config]:
    """The last turn's request with the prompt after it, so that the provider's cache serves it."""
    if live.turn:
        raise Refusal("turn-active", "sample source must be idle")
    if (await services.threads.info(live.id)).summary.tally.last_turn_id != turn_id:
        raise Refusal("turn-not-found", "sample source turn must be the latest finished turn")
    settings = replace(live.settings, model=model or live.settings.model)
    config = services.configurer.config(live.config, settings)
    history = await blocking(whole_history, services, live.id)
    told = await blocking(model_context, history, origin_of(settings))
    context = [*preamble(settings), *told, Message("user", (Text(prompt),))]
    tools = toolbox.specs() if (toolbox := live.tool_session.last_toolbox) else ()
    facts = services.providers.known_facts(config, settings.provider, settings.model, live.config)
    return ModelRequest(settings, context, live.family_id, None, tools, facts), config


async def sample(services: Services, request: ModelRequest, config: Config) -> Sample:
    heard: list[ModelEvent] = []

    async def take(events: Sequence[ModelEvent]) -> None:
        heard.extend(each for each in events if isinstance(each, MessageDone | ToolCall | Usage))

    try:
        await (await services.providers.model(config, request.settings.provider)).respond(
            request, take
        )
    except ModelError as error:
        raise Refusal("model-failed", error.failure.message) from None
    text = "\n\n".join(each.text for each in heard if isinstance(each, MessageDone))
    has_call = any(isinstance(each, ToolCall) for each in heard)
    usage = next((each for each in reversed(heard) if isinstance(each, Usage)), None)
    return Sample(None if has_call else text or None, usage)
