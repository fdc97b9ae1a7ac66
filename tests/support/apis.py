"""The three mock APIs, and a provider that asks one without a server process."""

import json
import urllib.request
from dataclasses import dataclass, field

from tests.support.chat_model import ChatModel
from tests.support.messages_model import MessagesModel
from tests.support.model import PATIENCE, MockModel
from threadfork.config.schema import Config
from threadfork.history.context import model_context
from threadfork.history.items import Message, Reasoning, Text, ToolCall
from threadfork.history.records import Context, Record
from threadfork.history.settings import Settings
from threadfork.models.model import MessageDone, ModelRequest, Notice, ThoughtDone, ToolSpec
from threadfork.models.registry import Providers

MOCKS = {mock.wire_api: mock for mock in (MockModel, ChatModel, MessagesModel)}
LOOK = ToolSpec("look", "Looks.", {"type": "object", "properties": {"at": {"type": "string"}}})


def say(role, text):
    return Message(role, (Text(text),))


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def as_entries(events):
    """What the agent would store of a response."""
    entries = []
    for event in events:
        match event:
            case ThoughtDone(summary, content, opaque):
                entries.append(Reasoning("r", summary, content, opaque, "origin"))
            case MessageDone(text):
                entries.append(say("assistant", text))
    return entries + of(ToolCall, events)


def post(mock, body):
    """Send a body as it is. Returns why the mock refused it, or None."""
    url = mock.url.removesuffix("/v1") + mock.path
    request = urllib.request.Request(url, json.dumps(body).encode(), {"anthropic-version": "1"})
    opener = urllib.request.OpenerDirector()  # it knows no proxy, and raises on no status
    opener.add_handler(urllib.request.HTTPHandler())
    with opener.open(request, timeout=PATIENCE) as response:
        text = response.read().decode()
    return text if response.status == 400 else None


@dataclass
class Asker:
    mock: MockModel
    providers: Providers
    table: dict = field(default_factory=dict)  # more keys for the provider's table
    events: list = field(default_factory=list)  # of the last response, even if it failed
    settings: dict = field(default_factory=dict)  # more keys for the config
    last_resort: bool = False  # as if a compaction had been tried

    @property
    def config(self):
        table = {"base_url": self.mock.url, "wire_api": self.mock.wire_api} | self.table
        return Config.model_validate({"model_providers": {"mock": table}} | self.settings)

    async def __call__(self, *entries, tools=(LOOK,), schema=None, model="m", tokens=0, **settings):
        config = self.config
        entries = entries or [say("user", "go")]
        records = [Record(0, "", "", 0, None, Context(entry), 0) for entry in entries]
        chosen = Settings(model, "mock", base_instructions="Be brief.", **settings)
        facts = self.providers.known_facts(config, "mock", model, {})
        context = model_context(records, "origin")
        request = ModelRequest(
            chosen,
            context,
            "family",
            schema,
            tools,
            facts,
            lambda: tokens,
            is_last_resort=lambda: self.last_resort,
        )
        self.events = []

        async def take(events):
            self.events += events

        await (await self.providers.model(config, "mock")).respond(request, take)
        return self.events

    @property
    def notices(self):
        return " ".join(event.text for event in of(Notice, self.events))

    @property
    def body(self):
        return self.mock.requests[-1].body
