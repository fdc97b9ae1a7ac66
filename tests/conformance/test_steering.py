"""Input that arrives while a turn is running is never lost."""

import signal

import pytest

from tests.support.model import delta, opens
from tests.support.wire import dialogue, text_input


def steer(server, thread_id, turn_id, text):
    params = {"threadId": thread_id, "expectedTurnId": turn_id, "input": text_input(text)}
    return server.call("turn/steer", **params)["turnId"]


def test_steering_and_a_second_start_reach_the_model_within_the_running_turn(server, model):
    thread_id = server.start()
    gate, next_gate = model.stall("first"), model.stall("second")
    turn_id = server.begin_streaming(thread_id, "one")

    assert steer(server, thread_id, turn_id, "two") == turn_id
    assert server.begin(thread_id, "three") == turn_id
    gate.set()
    next_gate.set()

    assert server.end_of(turn_id)["status"] == "completed"
    prompts = [text for text in model.requests[-1].conversation if text not in ("first", "second")]
    assert prompts == ["one", "two", "three"]


@pytest.mark.extension  # Codex abandons the answer that is streaming
def test_steering_and_a_second_start_join_the_running_turn_after_its_answer(server, model):
    thread_id = server.start()
    gate = model.stall("first answer")
    turn_id = server.begin_streaming(thread_id, "one")

    assert steer(server, thread_id, turn_id, "two") == turn_id
    assert server.begin(thread_id, "three") == turn_id
    gate.set()

    assert server.end_of(turn_id)["status"] == "completed"
    assert model.requests[-1].conversation == ["one", "first answer", "two", "three"]
    assert server.texts(thread_id) == ["one", "first answer", "two", *dialogue("three")]
    announced = [notice["item"] for notice in server.notices("item/completed")]
    assert server.turns(thread_id)[0]["items"] == announced


def test_steering_must_name_the_running_turn(server, model):
    thread_id = server.start()
    old_id = server.turn(thread_id, "one")["id"]
    params = {"threadId": thread_id, "expectedTurnId": old_id, "input": text_input("x")}
    assert server.refusal("turn/steer", **params).message == "no active turn to steer"

    model.stall()
    turn_id = server.begin_streaming(thread_id, "slow")

    expected = f"expected active turn id `{old_id}` but found `{turn_id}`"
    assert server.refusal("turn/steer", **params).message == expected


@pytest.mark.extension
@pytest.mark.parametrize("ending", ["interrupt", "failure", "kill", "fork"])
def test_input_that_was_never_delivered_stands_at_the_end_of_its_turn(server, site, model, ending):
    thread_id, gate = server.start(), model.gate()
    model.script(opens(), delta("half"), gate)
    turn_id = server.begin_streaming(thread_id, "one")
    steer(server, thread_id, turn_id, "steered")

    expected = ["one", "half", "steered"]
    if ending == "kill":
        server.stop(signal.SIGKILL)
        server, expected = site.spawn(), ["one", "steered"]
        server.call("thread/resume", threadId=thread_id)
    elif ending == "fork":
        thread_id, expected = server.fork(thread_id)["id"], ["one", "steered"]
    else:
        gate.set() if ending == "failure" else server.call(
            "turn/interrupt", threadId=thread_id, turnId=""
        )
        server.end_of(turn_id)
        assert server.notices("item/completed")[-1]["item"]["content"][0]["text"] == "steered"

    server.turn(thread_id, "next")
    assert model.requests[-1].conversation == [*expected, "next"]
    assert server.texts(thread_id) == [*expected, *dialogue("next")]


@pytest.mark.extension
def test_input_that_races_with_the_end_of_turns_is_all_answered_in_order(server):
    thread_id, prompts = server.start(), [f"prompt {number}" for number in range(40)]

    turn_ids = [server.begin(thread_id, prompt) for prompt in prompts]

    assert server.end_of(turn_ids[-1])["items"][-1]["text"] == f"re: {prompts[-1]}"
    assert [text for text in server.texts(thread_id) if not text.startswith("re:")] == prompts
