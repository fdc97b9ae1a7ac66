"""The Responses API: tools, and the ways of local servers."""

import pytest

from tests.support.apis import as_entries, of, say
from tests.support.model import completed, says
from threadfork.history.items import ToolCall

pytestmark = pytest.mark.anyio

CALL = {"type": "function_call", "id": "fc", "name": "look", "arguments": '{"at":"x"}'}


@pytest.fixture
def api():
    return "responses"


def item(stage, value):
    return {"type": f"response.output_item.{stage}", "item": value}


async def test_sloppy_streams_give_the_same_call(ask, mock):
    bare = CALL | {"arguments": ""}
    piece = {"type": "response.function_call_arguments.delta", "item_id": "fc"}
    streamed = [item("added", bare), piece | {"delta": CALL["arguments"]}]
    for script in (
        [item("done", CALL | {"arguments": {"at": "x"}}), completed()],
        [*streamed, completed()],
        [*streamed, item("done", bare), completed()],
        [*says("hi"), {"type": "response.completed", "response": {"output": [CALL]}}],
    ):
        mock.script(*script)

        assert of(ToolCall, await ask()) == [ToolCall("", "look", CALL["arguments"])]


async def test_a_call_that_is_marked_incomplete_is_not_given(ask, mock):
    mock.script(item("done", CALL | {"status": "incomplete"}), completed())

    assert of(ToolCall, await ask()) == []


async def test_optional_arguments_stay_optional(ask):
    await ask()

    assert [tool["strict"] for tool in ask.body["tools"]] == [False]


async def test_an_open_models_reasoning_goes_back_as_text(ask, mock):
    content = [{"type": "reasoning_text", "text": "hmm"}]
    thought = {"type": "reasoning", "summary": [], "content": content}
    mock.script(item("done", thought), item("done", CALL | {"call_id": "a"}), completed())

    await ask(say("user", "go"), *as_entries(await ask()))

    assert ask.body["input"][1] == thought
