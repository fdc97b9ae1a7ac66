"""Chat Completions: sloppy local servers, and models with rules of their own."""

import pytest

from tests.support.apis import as_entries, of, say
from tests.support.chat_model import DONE, chunk, fragment
from tests.support.model import Status
from threadfork.history.items import ToolCall
from threadfork.history.records import Usage
from threadfork.models.model import MessageDone, ModelError, TextDelta

pytestmark = pytest.mark.anyio

X, Y = '{"at":"x"}', '{"at":"y"}'
GO = say("user", "go")


@pytest.fixture
def api():
    return "chat"


SLOPPY_CALLS = {
    "no ids": ([(0, None, "look", X), (1, None, "look", Y)], ["", ""]),
    "no index": ([(None, "a", "look", X), (None, "b", "look", Y)], "ab"),
    "all at 0": ([(0, "a", "look", ""), (0, None, None, X), (0, "b", "look", Y)], "ab"),
    "neither": ([(None, None, "look", a) for a in ("", X, "", Y)], ["", ""]),
    "one id for all": ([(0, "a", "look", X), (0, "a", "look", Y)], "aa"),
    "objects": ([(0, 1, "look", {"at": "x"}), (1, 2, "look", {"at": "y"})], "12"),
    "interleaved": (
        [(0, "a", "look"), (1, "b", "look"), (0, None, None, X), (1, None, None, Y)],
        "ab",
    ),
    "interleaved by id": (
        [(None, "a", "look"), (None, "b", "look"), (None, "a", None, X), (None, "b", None, Y)],
        "ab",
    ),
    "repeated heads": (
        [
            (0, "a", "look", X[:3]),
            (0, "a", "look", X[3:]),
            (0, "a", "look", ""),
            (1, "b", "look", Y),
        ],
        "ab",
    ),
    "ids that drift": ([(0, "a", "look", X[:3]), (0, "z", "", X[3:]), (1, "b", "look", Y)], "ab"),
    "indexes that drift": (
        [(0, "a", "look", X[:3]), (1, None, None, X[3:]), (2, "b", "look", Y)],
        "ab",
    ),
    "placeholder and recap": (
        [(0, "a", "look", "{}"), (0, None, None, X), (1, "b", "look", Y), (1, "b", "look", Y)],
        "ab",
    ),
}


async def test_sloppy_fragments_give_the_same_calls(ask, mock):
    for case, (fragments, ids) in SLOPPY_CALLS.items():
        mock.script(*(fragment(*each) for each in fragments), chunk("stop"), DONE)

        calls = of(ToolCall, await ask())

        assert calls == [ToolCall(ids[0], "look", X), ToolCall(ids[1], "look", Y)], case


async def test_a_nested_object_at_the_start_of_a_fragment_begins_no_new_call(ask, mock):
    pieces = ('{"a":"}', '{","b":', "{}", "}")
    mock.script(fragment(0, "a", "look"), *(fragment(0, arguments=p) for p in pieces), DONE)

    assert await ask() == [ToolCall("a", "look", "".join(pieces))]


@pytest.mark.parametrize("streamed", [True, False])
async def test_a_broken_call_does_not_swallow_a_neighbour_with_no_id(ask, mock, streamed):
    for texts in (['{"at":', Y], [X, "at y"], ["at x", Y], [X, '{"at"', Y]):
        heads = [[("look", ""), (None, t)] if streamed else [("look", t)] for t in texts]
        mock.script(*(fragment(0, None, *each) for call in heads for each in call), DONE)

        assert await ask() == [ToolCall("", "look", text) for text in texts]


async def test_repeated_heads_with_no_id_do_not_make_a_call_of_a_nested_object(ask, mock):
    for pieces in (['{"a":', X, "}"], ['{"a"', ":", X]):
        mock.script(*(fragment(0, None, "look", piece) for piece in pieces), DONE)

        assert await ask() == [ToolCall("", "look", "".join(pieces))]


async def test_either_ending_completes_a_response_and_usage_may_be_missing(ask, mock):
    for ending in ([chunk("stop")], [DONE, mock.gate()]):
        mock.script(chunk(content="hi"), {"choices": None}, *ending)

        assert await ask() == [TextDelta("hi"), MessageDone("hi")]


async def test_cumulative_usage_is_counted_once(ask, mock):
    usages = [
        {"prompt_tokens": 9, "completion_tokens": n, "prompt_cache_hit_tokens": 4} for n in (1, 2)
    ]
    mock.script(
        *(chunk(content="a", usage=u) for u in usages), chunk(usage={"total_tokens": 0}), DONE
    )

    assert of(Usage, await ask()) == [Usage(input=9, cached_input=4, output=2, total=11)]


@pytest.mark.parametrize("fields", [["reasoning"], ["reasoning_content", "reasoning"]])
async def test_reasoning_goes_back_once_under_the_name_that_it_came_with(ask, mock, fields):
    mock.reply(thought="hmm")
    await ask()  # so that the mock knows the thought for its own
    thinks = chunk(**dict.fromkeys(fields, "hmm"))
    mock.script(thinks, chunk(content="\n\n"), fragment(0, "a", "look", X), DONE)

    await ask(GO, *as_entries(await ask()))

    message = ask.body["messages"][2]
    del message["tool_calls"]
    assert message == {"role": "assistant", "content": "", fields[0]: "hmm"}


async def test_content_may_come_as_parts_with_thinking_among_them(ask, mock):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}
    mock.script(chunk(content=[thinking, {"type": "text", "text": "hi"}]), DONE)

    thought, message = as_entries(await ask())

    assert (thought.content, message) == (("hmm",), say("assistant", "hi"))


async def test_a_thought_signature_goes_back_on_its_call(ask, mock):
    extra = {"google": {"thought_signature": "sig"}}
    mock.script(fragment(0, "a", "look", X, extra_content=extra), fragment(1, "b", "look", Y), DONE)

    await ask(GO, *as_entries(await ask()))

    calls = ask.body["messages"][2]["tool_calls"]
    assert [call.get("extra_content") for call in calls] == [extra, None]


@pytest.mark.parametrize("model", ["devstral-small", "deepseek-v4"])
async def test_a_model_with_rules_of_its_own_takes_another_models_calls(ask, mock, model):
    await ask(GO, ToolCall("toolu_0123456789", "look", X), say("user", "stop"), model=model)

    assert ask.body["messages"][-1] == {"role": "user", "content": "stop"}


async def test_a_server_that_refuses_an_optional_key_is_asked_without_it(ask, mock):
    for key in ("prompt_cache_key", "stream_options"):
        mock.script(Status(422, {"detail": [{"type": "extra_forbidden", "loc": ["body", key]}]}))

    assert of(MessageDone, await ask()) == [MessageDone("done")]
    assert not {"prompt_cache_key", "stream_options"} & set(ask.body)


async def test_an_error_in_the_stream_is_retried_only_if_it_may_pass(ask, mock):
    for step, retry in [
        (chunk("error"), "stream"),
        ({"error": {"code": 400, "message": "bad template"}}, None),
        (chunk(content=5), None),
    ]:
        mock.script(step, DONE)
        with pytest.raises(ModelError) as caught:
            await ask()
        assert caught.value.retry == retry


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "bad_answer"),
        ("content_filter", "refused"),
        ("content_filter: PROHIBITED_CONTENT", "policy"),
        ("model_context_window_exceeded", "context_window"),
        ("network_error", "server"),
    ],
)
async def test_a_finish_reason_that_is_a_failure_fails(ask, mock, reason, kind):
    mock.script(chunk(reason), DONE)

    with pytest.raises(ModelError) as caught:
        await ask()

    assert caught.value.failure.kind == kind


async def test_a_refusal_keeps_its_words_and_fails(ask, mock):
    mock.script(chunk("stop", refusal="I cannot."), DONE)

    with pytest.raises(ModelError, match="I cannot"):
        await ask()

    assert of(MessageDone, ask.events) == [MessageDone("I cannot.")]


async def test_openrouters_reasoning_details_go_back_whole_and_its_bill_counts(ask, mock):
    head = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "D", "index": 1}
    mock.script(
        *(chunk(reasoning=word, reasoning_details=[head | {"text": word}]) for word in ("a", "b")),
        chunk(reasoning_details=[head | {"signature": "S"}]),
        chunk(content="Looking."),
        chunk(reasoning_details=[sealed]),
        fragment(0, "c", "look", X),
        chunk("tool_calls", usage={"total_tokens": 9, "cost": 0.25}),
        DONE,
    )
    events = await ask(model="anthropic/claude-opus-5.5")

    await ask(GO, *as_entries(events), model="anthropic/claude-opus-5.5")

    details = ask.body["messages"][2]["reasoning_details"]
    assert details == [head | {"text": "ab", "signature": "S"}, sealed]
    assert ask.body["cache_control"] == {"type": "ephemeral"}
    assert events[-1].nanodollars == 250_000_000


async def test_gemini_is_given_a_stand_in_signature_for_another_models_call(ask):
    await ask(GO, ToolCall("a", "look", X), model="gemini-3.8-flash")

    assert "skip_thought_signature_validator" in str(ask.body["messages"][2]["tool_calls"])


async def test_deepseek_is_told_an_output_schema_in_words(ask):
    await ask(schema={"title": "SHAPE"}, model="deepseek-v4-pro")

    assert ask.body["response_format"] == {"type": "json_object"}
    assert "SHAPE" in ask.body["messages"][-1]["content"]


async def test_reasoning_gives_way_to_tools_where_chat_refuses_both(ask, mock):
    said = "Function tools with reasoning_effort are not supported for gpt-5.4."
    mock.script(Status(400, {"error": {"message": said, "param": "reasoning_effort"}}))

    await ask(model="gpt-5.4", effort="high")

    assert (ask.body["reasoning_effort"], bool(ask.body["tools"])) == ("none", True)
    assert 'wire_api = "responses"' in ask.notices


async def test_a_model_that_must_reason_is_asked_on_responses_instead(ask, mock):
    both = "Function tools with reasoning_effort are not supported for gpt-6.1-sol."
    for said in (both, "Unsupported value: 'reasoning_effort' does not support 'none'.", both):
        mock.script(Status(400, {"error": {"message": said}}))

    with pytest.raises(ModelError, match="no route"):  # this mock has only the one API
        await ask(model="gpt-6.1-sol", effort="high")

    assert (mock.requests[-1].path, ask.body["reasoning"]) == ("/v1/responses", {"effort": "high"})


async def test_a_token_of_the_template_is_taken_off_a_tools_name(ask, mock):
    mock.reply(calls=[("a", "look<|channel|>commentary", "{}")])

    assert of(ToolCall, await ask()) == [ToolCall("a", "look", "{}")]
