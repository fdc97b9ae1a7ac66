"""Reasoning and calls that a server leaves in the text, however the stream is cut up."""

import json

import pytest

from tests.support.apis import LOOK, of
from threadfork.history.items import ToolCall
from threadfork.history.settings import Settings
from threadfork.models.model import (
    CutShort,
    Discarded,
    MessageDone,
    ModelRequest,
    TextDelta,
    ThoughtDone,
)
from threadfork.models.tagged_text import TagReader

CALL = '{"name": "look", "arguments": {"at": "7"}}'
BAR = "\N{FULLWIDTH VERTICAL LINE}"


def read(text, *ending):
    """The thoughts, the message and the calls, which must not depend on the size of the pieces."""
    results = []
    for size in (1, 3, len(text)):
        reader, events = TagReader(ModelRequest(Settings(), [], "", None, [LOOK])), []
        for at in range(0, len(text), size):
            events += reader.read([TextDelta(text[at : at + size])], is_last=False)
        events += reader.read([MessageDone(text)], is_last=False)
        events += reader.read(ending, is_last=True)
        said = "".join(event.text for event in of(MessageDone, events))
        if not of(Discarded, events):
            assert "".join(event.text for event in of(TextDelta, events)).strip() == said.strip()
        thought = "".join(event.content[0] for event in of(ThoughtDone, events))
        results.append((thought, said, [json.loads(c.arguments) for c in of(ToolCall, events)]))
    assert results[0] == results[1] == results[2]
    return results[0]


@pytest.mark.parametrize(
    ("text", "thought", "said"),
    [
        ("<think>\na < b\n</think>\n\nYes.", "a < b", "Yes."),
        ("\n<think>\n\n</think>\n\nYes.", "", "Yes."),
        ("[THINK]Hm[/THINK]Yes.", "Hm", "Yes."),
        ("Hm.\n</think>\n\nYes.", "Hm.", "Yes."),
        ("<think>never done", "never done", ""),
        (
            f"<think><tool_call>{CALL}</tool_call></think>No.",
            f"<tool_call>{CALL}</tool_call>",
            "No.",
        ),
    ],
)
def test_a_thought_in_tags_becomes_reasoning(text, thought, said):
    assert read(text) == (thought, said, [])


@pytest.mark.parametrize(
    "call",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"<tool_call>{CALL}",
        "<tool_call>\n<function=look>\n<parameter=at>\n7\n</parameter>\n</function>\n</tool_call>",
        '<function=look>{"at": "7"}</function>',
        "<tool_call>look\n<arg_key>at</arg_key>\n<arg_value>7</arg_value>\n</tool_call>",
        '<function_calls><invoke name="look"><parameter name="at">7</parameter></invoke>',
        f"[TOOL_CALLS][{CALL}]",
        '[TOOL_CALLS]look[ARGS]{"at": "7"}',
        '<|tool_call_begin|>functions.look:0<|tool_call_argument_begin|>{"at": "7"}',
        f'<{BAR}tool▁call▁begin{BAR}>look<{BAR}tool▁sep{BAR}>{{"at": "7"}}<{BAR}end{BAR}>',
    ],
)
def test_calls_in_tags_are_calls(call):
    assert read(f"<think>Hm</think>I look.\n{call}\n{call}") == ("Hm", "I look.", [{"at": "7"}] * 2)


@pytest.mark.parametrize(
    "text", [CALL, f"```json\n{CALL}\n```", CALL.replace("arguments", "parameters")]
)
def test_a_message_that_is_only_a_call_is_one(text):
    assert read(text) == ("", "", [{"at": "7"}])


@pytest.mark.parametrize(
    "text",
    [
        "A <think> tag ends with `</think>`, and a[0] < b",
        f"Like this:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"Write `<tool_call>{CALL}</tool_call>`",
        f"A model writes <tool_call>{CALL}</tool_call> to look.",
        f"<tool_call>{CALL.replace('look', 'unknown')}</tool_call>",
        '<tool_call>{"name": "look", "argu',
        "<function=look><parameter=at>cut off",
        '{"name": "look", "description": "Looks."}',
        f"{CALL} is an example.",
        "```python\nprint()\n```",
    ],
)
def test_other_text_stays_as_it_is(text):
    assert read(text) == ("", text, [])


def test_no_call_is_taken_from_a_response_that_was_cut_short_or_has_its_own():
    text = f"<tool_call>{CALL}</tool_call>"

    assert read(text, CutShort("length")) == ("", text, [])
    assert read(text, ToolCall("a", "look", "{}")) == ("", text, [{}])


@pytest.mark.anyio
async def test_it_holds_on_every_api(ask, mock):
    mock.reply(f"<think>Hm</think><tool_call>{CALL}</tool_call>")

    events = await ask()

    assert [event.content for event in of(ThoughtDone, events)] == [("Hm",)]
    assert (of(MessageDone, events), [call.name for call in of(ToolCall, events)]) == ([], ["look"])
