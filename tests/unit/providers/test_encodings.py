import weakref

import pytest

from tests.support.apis import LOOK, say
from threadfork import jsontext, limits
from threadfork.config.providers import ProviderConfig
from threadfork.history.items import Message, ToolCall, ToolResult
from threadfork.history.parts import Text
from threadfork.history.settings import Settings
from threadfork.providers import chat, messages, responses
from threadfork.providers.encodings import LastRequests
from threadfork.providers.endpoint import endpoint_for
from threadfork.providers.model import ModelRequest

APIS = pytest.mark.parametrize("prepare", [responses.prepare, chat.prepare, messages.prepare])
ENTRIES = [
    say("developer", "Rules."),
    say("user", "first \ud800"),
    ToolCall("not an id!", "look", "{broken"),
    ToolCall("call_2", "look", '{"at": "x"}'),
    ToolResult("not an id!", (Text(" "),)),
    ToolResult("call_2", (Text("seen"),)),
    say("assistant", "answer"),
    say("developer", "News."),
    say("user", "second"),
]


def body(prepare, last, entries, model="m", tools=(LOOK,)):
    request = ModelRequest(Settings(model, "mock"), entries, "family", None, tools)
    with last.next_of("family") as encodings:
        prepared, _ = prepare(
            request,
            endpoint_for(
                "mock",
                ProviderConfig(
                    base_url="http://127.0.0.1:1",
                ),
            ),
            encodings,
        )
    return jsontext.dumps(prepared)


@APIS
def test_a_body_does_not_depend_on_what_was_sent_before(prepare):
    last = LastRequests()
    for model, tools in (("m", [LOOK]), ("kimi", [LOOK]), ("kimi", []), ("mistral", [LOOK])):
        for length in (2, 6, 7, 9, 6, 9):
            asked = (ENTRIES[:length], model, tools)
            assert body(prepare, last, *asked) == body(prepare, LastRequests(), *asked)


@APIS
def test_a_turn_is_encoded_once(prepare):
    class Counting(tuple):
        reads = 0

        def __iter__(self):
            self.reads += 1
            return super().__iter__()

    parts, last = Counting([Text("once")]), LastRequests()
    entries = [Message("user", parts), *ENTRIES[6:]]
    assert b"once" in body(prepare, last, entries[:1])
    reads = parts.reads
    assert b"once" in body(prepare, last, entries)
    assert parts.reads == reads > 0


class Source:
    def __init__(self, size=1):
        self.text = "x" * size


def sent(last, family, size=1):
    source = Source(size)
    with last.next_of(family) as encodings:
        encodings.json(vars, source)
    return weakref.ref(source)


def test_what_a_family_sends_no_more_is_let_go():
    last = LastRequests()
    first, second = sent(last, "a"), sent(last, "a")
    assert (first(), bool(second())) == (None, True)


@pytest.mark.parametrize(
    ("limit", "value", "kept"),
    [
        ("ENCODED_FAMILIES", 2, [False, True, True]),
        ("ENCODED_BYTES", 150, [False, False, True]),
        ("ENCODED_BYTES", 50, [False, False, False]),
        ("ENCODED_SECONDS", 0, [False, False, False]),
    ],
)
def test_the_oldest_families_go_first(monkeypatch, limit, value, kept):
    monkeypatch.setattr(limits, limit, value)
    last = LastRequests()
    sources = [sent(last, family, 100) for family in "abc"]
    assert [bool(source()) for source in sources] == kept
