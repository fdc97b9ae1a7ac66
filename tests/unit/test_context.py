"""What the model is sent is always well formed."""

from threadfork.history.context import model_context
from threadfork.history.items import AgentMessage, Message, Reasoning, Text, UserMessage
from threadfork.history.records import ItemDone, Record


def context(*items):
    records = [Record(0, "", "", 0, "turn", ItemDone(item, 0), 0) for item in items]
    return model_context(records, "provider/model")


def prompt(*texts):
    return UserMessage("u", tuple(map(Text, texts)))


ANSWER = AgentMessage("a", "answer")
THOUGHT = Reasoning("r", opaque="sealed", origin="provider/model")


def test_blank_messages_and_parts_are_dropped():
    told = context(prompt(" "), AgentMessage("a", ""), prompt("", "kept"))

    assert told == [Message("user", (Text("kept"),))]


def test_reasoning_goes_back_only_to_its_own_model_and_only_with_what_it_led_to():
    assert context(THOUGHT, ANSWER) == [THOUGHT, *context(ANSWER)]
    assert context(Reasoning("r", opaque="sealed", origin="other/model"), ANSWER) == context(ANSWER)
    assert context(Reasoning("r", summary=("plain",)), ANSWER) == context(ANSWER)
    assert context(THOUGHT, prompt("next"), ANSWER, THOUGHT) == context(prompt("next"), ANSWER)
