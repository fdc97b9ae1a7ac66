"""What the model is sent is always well formed."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.stores import compaction
from threadfork.history.context import ModelContext, model_context, standing_context
from threadfork.history.items import (
    AgentMessage,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.records import Context, InputDelivered, ItemDone, Record, Retold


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


def told(*entries):
    return model_context([Record(0, "", "", 0, None, Context(e), 0) for e in entries], "")


def call(call_id):
    return ToolCall(call_id, "tool", "{}")


def result(call_id, text="done"):
    return ToolResult(call_id, (Text(text),))


NOTE = Message("developer", (Text("note"),))


def test_a_late_result_moves_up_to_its_call_and_a_stray_one_is_dropped():
    entries = told(
        call("a"), call("b"), NOTE, result("b"), result("x"), result("a"), result("a", "2")
    )

    assert entries == [call("a"), call("b"), result("a"), result("b"), NOTE]


@given(st.lists(st.sampled_from([call("a"), call("a_1"), result("a"), result("b"), NOTE])))
def test_each_call_has_its_own_id_and_one_result_before_anything_else(entries):
    context, seen, due = told(*entries), set(), []
    for entry in context:
        if isinstance(entry, ToolCall):
            assert entry.call_id not in seen
            seen.add(entry.call_id)
            due.append(entry.call_id)
        elif isinstance(entry, ToolResult):
            assert due.pop(0) == entry.call_id
        else:
            assert not due
    assert not due
    assert len(seen) == sum(isinstance(entry, ToolCall) for entry in entries)


BODIES = [
    *map(Context, [call("a"), call("a_1"), result("a"), result("a_1"), NOTE]),
    *(ItemDone(item, 0) for item in (THOUGHT, ANSWER, prompt("one"))),
    ItemDone(prompt("queued"), 0, queued=True),
    InputDelivered(),
    Context(NOTE, "topic"),
    Retold("u", (Text("edited"),)),
    *compaction("summary", "request"),
]


@given(st.lists(st.tuples(st.sampled_from(BODIES), st.booleans(), st.booleans()), max_size=30))
def test_a_telling_that_goes_on_from_any_earlier_one_equals_a_new_one(steps):
    records, tellings, turns = [], [ModelContext(THOUGHT.origin)], 0
    for body, begins_turn, is_told in steps:
        turns += begins_turn
        records.append(Record(0, "", "", 0, str(turns), body, 0))
        if is_told:
            tellings.append(tellings[-1].of(records))

    for earlier in tellings:
        assert earlier.begins(records)
        assert earlier.of(records).entries() == model_context(records, THOUGHT.origin)
        assert earlier.of(records).standing == standing_context(records)


def test_a_telling_does_not_begin_a_shorter_history_or_a_siblings():
    shared, one, other = (Record(0, "", "", 0, t, ItemDone(prompt(t), 0), 0) for t in "abc")
    context = ModelContext("").of([shared, one])

    assert not context.begins([shared])
    assert not context.begins([shared, other])
