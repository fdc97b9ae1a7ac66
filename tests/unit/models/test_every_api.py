"""What holds on all three APIs. The mocks refuse a request that is not well formed."""

import json

import pytest

from tests.support.apis import LOOK, as_entries, of, say
from tests.support.model import Status
from threadfork.history.items import Image, Message, Reasoning, Text, ToolCall, ToolResult
from threadfork.history.records import Usage
from threadfork.models.fitting import fitted, seal
from threadfork.models.model import (
    CutShort,
    MessageDone,
    ModelError,
    TextDelta,
    ThoughtDelta,
    ToolSpec,
)

pytestmark = pytest.mark.anyio

CALLS = (("a", "look", '{"at": "x"}'), ("b", "look", '{"at": '))
GO = say("user", "go")


def result(call_id, *parts):
    return ToolResult(call_id, parts or (Text("seen"),))


async def test_text_reasoning_parallel_calls_and_usage_are_streamed(ask, mock):
    mock.reply("Let me see.", thought="Two things.", calls=CALLS)

    events = await ask()

    assert [event.text for event in of(ThoughtDelta, events)] == ["Two t", "hings."]
    assert [event.text for event in of(TextDelta, events)] == ["Let m", "e see."]
    assert of(MessageDone, events) == [MessageDone("Let me see.")]
    assert of(ToolCall, events) == [ToolCall(*call) for call in CALLS]
    (usage,) = of(Usage, events)
    assert (usage.input, usage.cached_input, usage.output, usage.total) == (100, 60, 7, 107)


async def test_a_tool_loop_sends_reasoning_back_and_only_ever_appends(ask, mock):
    entries = [say("developer", "rules"), GO]
    for step in "123":
        mock.reply(step, thought=f"thought {step}", calls=[(step, "look", "{}")])
        entries += [*as_entries(await ask(*entries)), result(step), say("developer", "news")]

    first, second, third = map(mock.history, mock.requests)
    assert (second[: len(first)], third[: len(second)]) == (first, second)
    assert all(f"thought {step}" in str(third) for step in "12")


async def test_any_stored_call_is_made_acceptable_and_keeps_its_own_result(ask, mock):
    deep = '{"a":' * 300 + "1" + "}" * 300
    ids = ["a b", "a_b", "a.b", "x" * 99, "x" * 98, "é", "\ud800", "a b"]
    names = ["", "a.b", "n" * 99, "look", "工具", "look", "look", "look"]
    arguments = ["", "[1]", '{"a": ', "null", json.dumps('{"a":1}'), deep, '"\ud800', "{}{}"]
    entries = [GO]
    for number, call in enumerate(zip(ids, names, arguments, strict=True)):
        entries += [ToolCall(*call), result(call[0], Text(f"result {number}"))]

    await ask(*entries[:7])
    await ask(*entries)

    short, whole = map(mock.history, mock.requests)
    assert whole[: len(short)] == short
    assert all(f"result {number}" in str(whole) for number in range(len(ids)))
    assert str(whole).count("invalid_arguments") == 6  # not the empty, nor the twice encoded


async def test_an_id_that_equals_a_replacement_does_not_collide_with_it(ask, mock):
    odd = ToolCall("an odd id", "look", "{}")
    (replacement,) = fitted([odd])

    for calls in ([odd, replacement], [replacement, odd]):
        await ask(GO, *calls, *(result(c.call_id, Text(f"of {c.call_id}")) for c in calls))
        assert all(f"of {call.call_id}" in str(ask.body) for call in calls)


@pytest.mark.parametrize(
    "entries",
    [
        [say("assistant", "first"), GO],
        [GO, say("assistant", "last")],
        [say("developer", "alone")],
        [GO, say("user", "two"), say("assistant", "a"), say("assistant", "b"), GO],
        [GO, say("assistant", "a"), say("developer", "late"), GO],
        [ToolCall("a", "look", "{}"), result("a", Text(" ")), GO],
    ],
)
async def test_a_context_of_any_shape_is_accepted_whole(ask, entries):
    await ask(*entries, tools=())

    texts = [entry.parts[0].text for entry in entries if isinstance(entry, Message)]
    assert all(text in str(ask.body) for text in texts)


async def test_reasoning_from_another_wire_api_of_the_same_provider_is_left_out(ask, api):
    opaques = {
        "responses": "encrypted",
        "chat": seal("chat", {"field": "reasoning_content"}),
        "messages": seal("messages", {"prefix": "", "block": {}}),
    }
    thoughts = [
        Reasoning("r", ("old",), ("old",), opaques[k], "origin") for k in opaques if k != api
    ]

    await ask(GO, *thoughts, ToolCall("a", "look", "{}"))

    assert "old" not in str(ask.body)


async def test_images_are_sent_from_prompts_and_from_tool_results(ask):
    prompt = Message("user", (Image("image/png", "AAAA"), Image(url="https://example.com/a.png")))
    calls = [ToolCall(call_id, "look", "{}") for call_id in "ab"]

    await ask(prompt, *calls, result("a", Image("image/gif", "BBBB")), result("b"))

    assert all(image in str(ask.body) for image in ("AAAA", "example.com/a.png", "BBBB"))


async def test_a_schema_with_alternatives_at_its_top_keeps_their_properties(ask):
    branches = [{"properties": {name: {"type": "string"}}} for name in ("left", "right")]

    await ask(tools=[LOOK, ToolSpec("either", "", {"oneOf": branches})])

    assert all(name in str(ask.body["tools"]) for name in ("left", "right"))


async def test_schema_effort_limit_and_cache_key_go_where_the_api_wants_them(ask, api):
    schema = {"type": "object", "additionalProperties": False}
    shape = {"name": "output", "strict": True, "schema": schema}
    ask.table = {"max_output_tokens": 5000}

    await ask(schema=schema, effort="low", model="claude-opus-4-7")

    expected = {
        "responses": {
            "text": {"format": {"type": "json_schema", **shape}},
            "reasoning": {"effort": "low"},
            "max_output_tokens": 5000,
            "prompt_cache_key": "family",
        },
        "chat": {
            "response_format": {"type": "json_schema", "json_schema": shape},
            "reasoning_effort": "low",
            "max_tokens": 5000,
            "prompt_cache_key": "family",
        },
        "messages": {
            "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
            "max_tokens": 5000,
        },
    }[api]
    assert {key: ask.body[key] for key in expected} == expected


async def test_a_response_that_runs_out_of_tokens_gives_no_call(ask, mock):
    mock.reply("Half", calls=CALLS, out_of_tokens=True)

    events = await ask()

    assert (of(ToolCall, events), of(MessageDone, events)) == ([], [MessageDone("Half")])
    assert "tool calls were not run" in of(CutShort, events)[0].cause


@pytest.mark.parametrize("fault", ["cut", "idle", "error"])
async def test_a_broken_stream_gives_no_call_and_may_be_retried(ask, mock, fault):
    then, words = {
        "cut": ([], "closed the stream"),
        "idle": ([mock.gate()], "idle timeout"),
        "error": ([mock.overloaded()], "too busy"),
    }[fault]
    ask.table = {"stream_idle_timeout_ms": 300} if fault == "idle" else {}
    mock.reply("So", calls=CALLS, cut=-3, then=then)

    with pytest.raises(ModelError, match=words) as caught:
        await ask()

    assert (caught.value.retry, of(ToolCall, ask.events)) == ("stream", [])


async def test_a_busy_server_says_when_to_retry(ask, mock):
    mock.script(Status(529, mock.overloaded(), {"retry-after": "7"}))

    with pytest.raises(ModelError, match="too busy") as caught:
        await ask()

    error = caught.value
    assert (error.failure.kind, error.retry, error.wait) == ("overloaded", "request", 7)


async def test_the_key_goes_in_its_header_and_is_hidden_in_errors(ask, mock, api, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", "sk-0123456789")
    ask.table = {"env_key": "MOCK_KEY"}
    mock.script({"error": {"type": "authentication_error", "message": "bad sk-0123456789"}})

    with pytest.raises(ModelError, match=r"bad \[hidden\]") as caught:
        await ask()

    sent = [mock.requests[0].headers.get(name) for name in ("authorization", "x-api-key")]
    assert sent == (
        [None, "sk-0123456789"] if api == "messages" else ["Bearer sk-0123456789", None]
    )
    assert caught.value.retry is None
