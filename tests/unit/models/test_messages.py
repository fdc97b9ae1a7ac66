"""The Messages API: thinking, cache breakpoints and compatible servers."""

import pytest

from tests.support.apis import LOOK, as_entries, of, say
from tests.support.messages_model import REDACTED, block, ending
from tests.support.model import Status
from threadfork import limits
from threadfork.history.items import Image, Message, ToolCall, ToolResult
from threadfork.models.model import Discarded, MessageDone, ModelError, ToolSpec

pytestmark = pytest.mark.anyio

GO = say("user", "go")
OLD = {"model": "claude-haiku-4-5", "effort": "high"}
ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.fixture
def api():
    return "messages"


def kinds(body):
    return [[each["type"] for each in message["content"]] for message in body["messages"][1::2]]


async def test_thinking_is_asked_for_in_the_form_that_the_model_takes(ask):
    for model, effort, thinking, sent in [
        ("claude-opus-4-7", None, None, None),
        ("claude-opus-5-5", None, ADAPTIVE, None),
        ("claude-opus-5", "none", ADAPTIVE, "low"),
        ("claude-opus-4-7", "minimal", ADAPTIVE, "low"),
        ("claude-sonnet-4-6", "xhigh", ADAPTIVE, "high"),
        ("claude-opus-4-5-20251101", "low", {"type": "enabled", "budget_tokens": 2048}, None),
        ("local", "xhigh", {"type": "enabled", "budget_tokens": 24000}, None),
    ]:
        await ask(model=model, effort=effort)
        assert ask.body.get("thinking") == thinking
        assert ask.body.get("output_config", {}).get("effort") == sent


@pytest.mark.parametrize(("thought", "kind"), [("hm", "thinking"), (REDACTED, "redacted_thinking")])
async def test_a_tool_loop_goes_on_thinking_with_its_own_blocks(ask, mock, thought, kind):
    mock.reply(thought=thought, calls=[("a", "look", "{}")])

    await ask(GO, *as_entries(await ask(**OLD)), **OLD)

    assert (kinds(ask.body), ask.body["thinking"]["type"]) == ([[kind, "tool_use"]], "enabled")


async def test_a_budget_waits_for_the_end_of_a_loop_that_another_model_began(ask):
    loop = [GO, ToolCall("a", "look", "{}")]

    await ask(*loop, **OLD)
    assert "thinking" not in ask.body
    await ask(*loop, say("assistant", "done"), GO, **OLD)
    assert "thinking" in ask.body


async def test_a_change_of_tools_drops_earlier_thinking_and_keeps_later_thinking(ask, mock):
    more, entries = (LOOK, ToolSpec("found", "", {})), [GO]
    for call_id, tools in (("a", (LOOK,)), ("b", more)):
        mock.reply(thought="hm", calls=[(call_id, "look", "{}")])
        entries += [*as_entries(await ask(*entries, tools=tools)), ToolResult(call_id, ())]

    await ask(*entries, tools=more)

    assert kinds(ask.body) == [["tool_use"], ["thinking", "tool_use"]]


async def test_the_thinking_of_a_second_attempt_is_not_put_after_that_of_the_first(ask, mock):
    mock.reply(thought="first try")
    mock.reply(thought="second try", calls=[("a", "look", "{}")])

    await ask(GO, *as_entries(await ask()), *as_entries(await ask()))

    assert kinds(ask.body) == [["thinking", "tool_use"]]


async def test_breakpoints_are_at_the_system_prompt_the_last_request_and_the_end(ask):
    calls = [ToolCall(str(number), "look", "{}") for number in range(30)]

    await ask(say("user", "one"), say("assistant", "two"), GO, *calls)

    blocks = [*ask.body["system"], *(b for m in ask.body["messages"] for b in m["content"])]
    marked = [b.get("text") or b["tool_use_id"] for b in blocks if "cache_control" in b]
    assert marked == ["Be brief.", "go", "29"]


async def test_no_tool_may_be_called_when_none_is_offered(ask):
    await ask(GO, ToolCall("a", "look", "{}"), tools=())

    assert ask.body["tool_choice"] == {"type": "none"}


async def test_an_image_that_is_too_large_becomes_a_note(ask):
    await ask(Message("user", (Image("image/png", "A" * (limits.MESSAGES_IMAGE_CHARS + 4)),)))

    assert "too large" in ask.body["messages"][0]["content"][0]["text"]


async def test_the_base_url_may_leave_out_the_version(ask, mock):
    ask.table = {"base_url": mock.url.removesuffix("/v1")}

    await ask()

    assert mock.requests[0].path == "/v1/messages"


async def test_a_sloppy_stream_without_stops_or_indexes_gives_the_same(ask, mock):
    starts = [{"type": "text", "text": "hi"}]
    starts += [{"type": "tool_use", "name": "look", "input": {"at": at}} for at in "xy"]
    mock.script(*(block(0, start)[0] for start in starts), ending("end_turn")[0])

    events = await ask()

    assert of(MessageDone, events) == [MessageDone("hi")]
    assert of(ToolCall, events) == [ToolCall("", "look", f'{{"at":"{at}"}}') for at in "xy"]


async def test_a_refusal_fails_with_its_category_and_explanation(ask, mock):
    stop, end = ending("refusal")
    stop["delta"]["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": "No."}
    mock.script(stop, end)

    with pytest.raises(ModelError, match="cyber: No") as caught:
        await ask()

    assert (caught.value.failure.kind, caught.value.retry) == ("policy", None)


async def test_an_answer_that_broke_its_schema_is_discarded_and_asked_for_again(ask, mock):
    mock.script(*block(0, {"type": "text", "text": '{"a'}), *ending("schema_enforcement_failed"))

    with pytest.raises(ModelError) as caught:
        await ask(schema={"type": "object"})

    assert (caught.value.retry, of(MessageDone, ask.events)) == ("answer", [])
    assert of(Discarded, ask.events)


async def test_keywords_that_claude_refuses_move_into_descriptions(ask):
    age = {"type": "integer", "minimum": 1, "description": "Years."}
    ages = {"type": "array", "items": {"oneOf": [age]}, "minItems": 1, "maxItems": 3}

    await ask(schema={"type": "object", "properties": {"minimum": ages}})

    age = {"type": "integer", "description": 'Years. {"minimum":1}'}
    ages = {
        "type": "array",
        "items": {"anyOf": [age]},
        "minItems": 1,
        "description": '{"maxItems":3}',
    }
    expected = {"type": "object", "properties": {"minimum": ages}, "additionalProperties": False}
    assert ask.body["output_config"]["format"]["schema"] == expected


@pytest.mark.parametrize(
    ("model", "tokens", "most"),
    [("claude-opus-5-5", 0, 128_000), ("claude-haiku-4-5", 180_000, 11_000), ("other", 0, 32_000)],
)
async def test_max_tokens_fits_the_model_and_the_rest_of_its_window(ask, model, tokens, most):
    await ask(model=model, tokens=tokens)

    assert ask.body["max_tokens"] == most


async def test_a_prompt_that_is_too_long_is_a_full_context_window(ask, mock):
    error = {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8"}
    mock.script(Status(400, {"type": "error", "error": error}))

    with pytest.raises(ModelError) as caught:
        await ask()

    assert caught.value.failure.kind == "context_window"
