"""Turns: streaming, usage, interrupts, and many at once."""

import pytest

from tests.support.model import Status, completed, says
from tests.support.wire import dialogue, text_input

TURN_NOTICES = {
    "thread/status/changed",
    "turn/started",
    "item/started",
    "item/agentMessage/delta",
    "item/completed",
    "thread/tokenUsage/updated",
    "turn/completed",
}


@pytest.mark.every_transport
def test_a_turn_is_announced_in_the_order_that_clients_expect(server):
    thread_id = server.start()
    request_id = server.send("turn/start", threadId=thread_id, input=text_input("hello"))
    turn = server.end_of(server.result(request_id)["turn"]["id"])

    order = [
        message.get("method", "reply")
        for message in server.log
        if message.get("method") in TURN_NOTICES or message.get("id") == request_id
    ]
    assert order == [
        *("reply", "thread/status/changed", "turn/started", "item/started", "item/completed"),
        *("item/started", "item/agentMessage/delta", "item/agentMessage/delta", "item/completed"),
        *("thread/tokenUsage/updated", "thread/status/changed", "turn/completed"),
    ]
    statuses = [notice["status"]["type"] for notice in server.notices("thread/status/changed")]
    assert statuses == ["active", "idle"]
    assert turn["status"] == "completed"
    assert server.streamed(turn["id"]) == turn["items"][-1]["text"] == "re: hello"


def test_the_items_read_back_are_those_that_were_announced(server):
    thread_id = server.start("one", "two")

    announced = [notice["item"] for notice in server.notices("item/completed")]
    assert [item for turn in server.turns(thread_id) for item in turn["items"]] == announced


def test_the_model_is_sent_the_whole_conversation_with_a_stable_prefix(server, model):
    server.start("one", "two", "three")

    first, second, third = model.requests
    assert third.conversation == [*dialogue("one", "two"), "three"]
    for earlier, later in ((first.body, second.body), (second.body, third.body)):
        assert later["input"][: len(earlier["input"])] == earlier["input"]
        assert later["prompt_cache_key"] == earlier["prompt_cache_key"]


def test_token_usage_adds_up(server, model):
    model.script(*says("a"), completed(100, 7))
    model.script(*says("b"), completed(120, 5))
    server.start("one", "two")

    usage = server.notices("thread/tokenUsage/updated")[-1]["tokenUsage"]
    assert (usage["last"]["inputTokens"], usage["last"]["outputTokens"]) == (120, 5)
    assert usage["total"]["totalTokens"] == 232


@pytest.mark.every_transport
def test_an_interrupt_ends_the_turn_and_the_thread_goes_on(server, model):
    thread_id = server.start()
    model.stall()
    turn_id = server.begin_streaming(thread_id, "slow")
    assert server.read(thread_id)["status"]["type"] == "active"

    request_id = server.send("turn/interrupt", threadId=thread_id, turnId=turn_id)

    assert server.end_of(turn_id)["status"] == "interrupted"
    assert any(message.get("id") == request_id for message in server.log), "the reply comes first"
    assert server.turn(thread_id, "next")["status"] == "completed"
    assert [turn["status"] for turn in server.turns(thread_id)] == ["interrupted", "completed"]


@pytest.mark.extension
def test_words_streamed_before_an_interrupt_are_kept(server, model):
    thread_id = server.start()
    model.stall("half an ans")
    turn_id = server.begin_streaming(thread_id, "slow")
    server.call("turn/interrupt", threadId=thread_id, turnId=turn_id)
    server.turn(thread_id, "next")

    assert server.texts(thread_id) == ["slow", "half an ans", *dialogue("next")]
    assert model.requests[-1].conversation == ["slow", "half an ans", "next"]


def test_an_interrupt_must_name_the_running_turn(server, model):
    thread_id = server.start()
    old_id = server.turn(thread_id, "one")["id"]
    refusal = server.refusal("turn/interrupt", threadId=thread_id, turnId=old_id)
    assert refusal.message == "no active turn to interrupt"
    assert server.call("turn/interrupt", threadId=thread_id, turnId="") == {}

    model.stall()
    turn_id = server.begin_streaming(thread_id, "slow")
    refusal = server.refusal("turn/interrupt", threadId=thread_id, turnId=old_id)
    assert refusal.message == f"expected active turn id {old_id} but found {turn_id}"
    server.call("turn/interrupt", threadId=thread_id, turnId="")
    assert server.end_of(turn_id)["status"] == "interrupted"


@pytest.mark.every_transport
def test_many_threads_run_at_once_and_block_no_request(server, model):
    gates, turn_ids = [], {}
    for number in range(12):
        thread_id = server.start()
        gates.append(model.stall(f"answer {number}"))
        turn_ids[thread_id] = server.begin_streaming(thread_id, "slow")

    assert server.turn(server.start(), "quick")["status"] == "completed"
    for thread_id in turn_ids:
        assert server.turns(thread_id)[0]["status"] == "inProgress"
    for gate in reversed(gates):
        gate.set()

    for number, (thread_id, turn_id) in enumerate(turn_ids.items()):
        assert server.end_of(turn_id)["status"] == "completed"
        assert server.texts(thread_id) == ["slow", f"answer {number}"]


def test_a_providers_error_fails_the_turn_and_the_thread_stays_usable(server, model):
    thread_id = server.start()
    model.script(Status(401, {"error": {"message": "that key was revoked"}}))

    failed = server.turn(thread_id, "one")

    assert failed["status"] == "failed"
    assert "that key was revoked" in failed["error"]["message"]
    assert server.notice("error", turnId=failed["id"])["willRetry"] is False
    assert server.turn(thread_id, "two")["status"] == "completed"
    assert server.turns(thread_id)[0]["error"]["message"] == failed["error"]["message"]
    assert model.requests[-1].conversation == ["one", "two"]


def test_a_turns_overrides_hold_for_later_turns(server, model, site):
    thread_id = server.start("one")
    server.turn(thread_id, "two", model="other", effort="high")
    server.turn(thread_id, "three")

    assert [seen.body["model"] for seen in model.requests] == ["mock-model", "other", "other"]
    assert model.requests[-1].body["reasoning"]["effort"] == "high"
    assert site.restart(server).call("thread/resume", threadId=thread_id)["model"] == "other"


def test_an_output_schema_constrains_one_turn_only(server, model):
    schema = {"type": "object", "properties": {"title": {"type": "string"}}}
    thread_id = server.start()
    server.turn(thread_id, "one", outputSchema=schema)
    server.turn(thread_id, "two")

    assert model.requests[0].body["text"]["format"]["schema"] == schema
    assert "format" not in model.requests[1].body.get("text", {})


@pytest.mark.extension
def test_a_new_cwd_is_appended_to_what_the_model_was_told(server, model, tmp_path):
    thread_id = server.start("one")
    server.turn(thread_id, "two", cwd=str(tmp_path))
    server.turn(thread_id, "three")

    before, _, after = (seen.body["input"] for seen in model.requests)
    assert after[: len(before)] == before
    told = model.requests[-1].texts("developer")
    assert len(told) == 2
    assert told[1].endswith(str(tmp_path))


def test_settings_can_be_changed_without_a_turn(server, site, model):
    thread_id = server.start()
    modes = [each["mode"] for each in server.call("collaborationMode/list")["data"]]

    server.call("thread/settings/update", threadId=thread_id, model="other", effort="low")

    announced = server.notice("thread/settings/updated")["threadSettings"]
    assert (announced["model"], announced["effort"], modes) == ("other", "low", ["plan", "default"])
    server.turn(thread_id, "one")
    assert model.requests[-1].body["model"] == "other"
    assert site.restart(server).call("thread/resume", threadId=thread_id)["model"] == "other"


@pytest.mark.extension
def test_a_service_tier_is_set_passed_over_for_a_turn_and_cleared_by_a_null(server, model):
    thread_id = server.start(serviceTier="fast")
    for params in ({}, {"serviceTierForTurn": "default"}, {}, {"serviceTier": None}):
        server.turn(thread_id, "go", **params)

    assert [seen.body.get("service_tier") for seen in model.requests] == ["priority", None] * 2


@pytest.mark.extension
def test_workspace_roots_are_writable_and_a_linked_cwd_finds_its_threads(server, site):
    (link := site.root / "link").symlink_to(site.project)
    roots = [str(site.project), str(site.root / "more")]

    started = server.call("thread/start", sandbox="workspace-write", runtimeWorkspaceRoots=roots)
    server.turn(started["thread"]["id"], "one")

    assert started["sandbox"]["writableRoots"] == roots[1:]
    assert server.listed(cwd=str(link)) == [started["thread"]["id"]]


def test_a_sample_follows_the_last_turn_and_is_not_kept(server, model):
    thread_id = server.start()
    asked = {"threadId": thread_id, "prompt": "next?"}
    turn_id = server.turn(thread_id, "one")["id"]

    sample = server.call("thread/sample", expectedTurnId=turn_id, **asked)

    assert (sample["text"], sample["sourceTurnId"]) == ("re: next?", turn_id)
    turn, sampled = model.requests
    assert sampled.conversation == ["one", "re: one", "next?"]
    assert sampled.body["tools"] == turn.body["tools"]
    assert server.texts(thread_id) == ["one", "re: one"]
    assert "latest" in server.refusal("thread/sample", expectedTurnId=thread_id, **asked).message
