"""A thread's life: start, name, resume, revert, archive and unarchive."""

import uuid
from pathlib import Path

import pytest

from tests.support.wire import dialogue, text_input, texts_of

UNKNOWN = "01900000-0000-7000-8000-000000000000"


def test_a_new_thread_has_its_path_at_once_and_its_file_with_its_first_turn(server, site):
    thread = server.call("thread/start")["thread"]

    assert uuid.UUID(thread["id"]).version == 7
    assert server.notice("thread/started")["thread"]["id"] == thread["id"]
    assert thread["cwd"] == str(site.project)
    assert site.rollouts() == []
    assert server.listed() == []
    assert server.call("thread/loaded/list")["data"] == [thread["id"]]
    refusal = server.refusal("thread/turns/list", threadId=thread["id"])
    assert "is not materialized yet" in refusal.message

    server.turn(thread["id"], "one")

    assert site.rollouts() == [Path(thread["path"])]
    assert server.listed() == [thread["id"]]


def test_a_thread_resumes_after_a_restart_with_its_turns_and_usage(server, site, model):
    thread_id = server.start("one", "two")
    before = server.turns(thread_id)
    server = site.restart(server)
    assert server.read(thread_id)["status"] == {"type": "notLoaded"}

    resumed = server.call("thread/resume", threadId=thread_id)["thread"]

    assert resumed["turns"] == before
    assert resumed["status"] == {"type": "idle"}
    usage = server.notice("thread/tokenUsage/updated", threadId=thread_id)
    assert (usage["turnId"], usage["tokenUsage"]["total"]["totalTokens"]) == (before[-1]["id"], 24)
    server.turn(thread_id, "three")
    assert model.requests[-1].conversation == [*dialogue("one", "two"), "three"]
    earlier = model.requests[-2].body["input"]
    assert model.requests[-1].body["input"][: len(earlier)] == earlier


def test_resuming_a_loaded_thread_leaves_its_turn_running(server, model):
    thread_id = server.start("one")
    gate = model.stall()
    turn_id = server.begin_streaming(thread_id, "slow")

    resumed = server.call("thread/resume", threadId=thread_id)["thread"]

    assert [turn["status"] for turn in resumed["turns"]] == ["completed", "inProgress"]
    gate.set()
    assert server.end_of(turn_id)["status"] == "completed"


@pytest.mark.extension
def test_settings_given_in_mid_turn_hold_from_the_next_turn(server, model):
    thread_id = server.start()
    gate = model.stall()
    turn_id = server.begin_streaming(thread_id, "slow")
    server.call("thread/resume", threadId=thread_id, model="other")
    gate.set()
    server.end_of(turn_id)
    server.turn(thread_id, "next")

    assert [seen.body["model"] for seen in model.requests] == ["mock-model", "other"]
    assert server.texts(thread_id) == ["slow", "so far", *dialogue("next")]


def test_resuming_under_another_model_warns(server, site, model):
    thread_id = server.start("one")
    server = site.restart(server)

    assert server.call("thread/resume", threadId=thread_id, model="other")["model"] == "other"

    message = server.notice("warning", threadId=thread_id)["message"]
    assert "`mock-model`" in message
    assert "`other`" in message
    server.turn(thread_id, "two")
    assert model.requests[-1].body["model"] == "other"


def test_a_thread_resumes_by_its_path(server, site):
    thread = server.read(server.start("one"))

    resumed = site.restart(server).call("thread/resume", threadId=UNKNOWN, path=thread["path"])

    assert resumed["thread"]["id"] == thread["id"]


def test_a_name_is_trimmed_announced_and_kept(server, site):
    thread_id = server.start("one")

    server.call("thread/name/set", threadId=thread_id, name=" Plan B ")

    assert server.notice("thread/name/updated")["threadName"] == "Plan B"
    assert "empty" in server.refusal("thread/name/set", threadId=thread_id, name=" ").message
    server = site.restart(server)
    assert server.read(thread_id)["name"] == "Plan B"
    server.call("thread/name/set", threadId=thread_id, name="Plan C")
    assert server.call("thread/list")["data"][0]["name"] == "Plan C"


def test_a_name_given_before_the_first_turn_is_kept(server, site):
    thread_id = server.start()
    server.call("thread/name/set", threadId=thread_id, name="early")

    assert site.restart(server).read(thread_id)["name"] == "early"


def test_archive_moves_the_file_and_unarchive_brings_it_back(server, site):
    thread_id = server.start("one")
    path = site.rollout(thread_id)

    server.call("thread/archive", threadId=thread_id)

    assert server.notice("thread/archived") == {"threadId": thread_id}
    assert site.rollout(thread_id).parent.name == "archived_sessions"
    assert (server.listed(), server.listed(archived=True)) == ([], [thread_id])
    assert server.call("thread/loaded/list")["data"] == []
    assert server.texts(thread_id) == dialogue("one")
    assert "is archived" in server.refusal("thread/resume", threadId=thread_id).message
    assert "no rollout found" in server.refusal("thread/archive", threadId=thread_id).message

    assert server.call("thread/unarchive", threadId=thread_id)["thread"]["path"] == str(path)

    assert server.notice("thread/unarchived") == {"threadId": thread_id}
    assert (server.listed(), server.listed(archived=True)) == ([thread_id], [])
    assert texts_of(
        server.call("thread/resume", threadId=thread_id)["thread"]["turns"]
    ) == dialogue("one")


def test_archive_interrupts_a_running_turn(server, model):
    thread_id = server.start()
    model.stall()
    turn_id = server.begin_streaming(thread_id, "slow")

    server.call("thread/archive", threadId=thread_id)

    assert server.end_of(turn_id)["status"] == "interrupted"
    assert server.turns(thread_id)[0]["status"] == "interrupted"


def test_a_thread_archived_before_its_first_turn_can_be_unarchived(server):
    thread_id = server.start()
    server.call("thread/archive", threadId=thread_id)

    assert server.call("thread/unarchive", threadId=thread_id)["thread"]["id"] == thread_id


def test_revert_drops_later_turns_for_the_reader_and_the_model(server, site, model):
    thread_id = server.start("one", "two", "three")
    second = server.turns(thread_id)[1]["id"]

    server.call("thread/revert", threadId=thread_id, beforeTurnId=second)

    assert server.notice("thread/reverted") == {"threadId": thread_id}
    server.turn(thread_id, "instead")
    assert model.requests[-1].conversation == [*dialogue("one"), "instead"]
    assert (
        server.notices("thread/tokenUsage/updated")[-1]["tokenUsage"]["total"]["totalTokens"] == 24
    )
    assert site.restart(server).texts(thread_id) == dialogue("one", "instead")


@pytest.mark.extension
def test_revert_to_the_start_empties_the_thread_and_its_preview(server):
    thread_id = server.start("one", "two")

    first = server.turns(thread_id)[0]["id"]
    reverted = server.call("thread/revert", threadId=thread_id, beforeTurnId=first)

    assert (reverted["thread"]["preview"], reverted["turnsBackwardsCursor"]) == ("", None)
    server.turn(thread_id, "afresh")
    assert server.read(thread_id)["preview"] == "afresh"


@pytest.mark.extension
def test_revert_stops_a_running_turn_only_for_a_turn_that_exists(server, model):
    thread_id = server.start("one")
    model.stall()
    turn_id = server.begin_streaming(thread_id, "slow")

    refusal = server.refusal("thread/revert", threadId=thread_id, beforeTurnId="nope")
    assert refusal.reason == "turn-not-found"
    assert server.turns(thread_id)[-1]["status"] == "inProgress"

    server.call("thread/revert", threadId=thread_id, beforeTurnId=turn_id)
    assert server.end_of(turn_id)["status"] == "interrupted"
    assert server.texts(thread_id) == dialogue("one")


@pytest.mark.extension
@pytest.mark.every_transport
def test_requests_for_one_thread_run_in_the_order_sent(server):
    thread_id = server.start("one")

    for number in range(20):
        server.send("thread/name/set", threadId=thread_id, name=f"name {number}")
        server.send("thread/archive", threadId=thread_id)
        server.send("thread/unarchive", threadId=thread_id)

    assert server.read(thread_id)["name"] == "name 19"
    replies = [message for message in server.log if "method" not in message]
    assert [reply["id"] for reply in replies] == sorted(reply["id"] for reply in replies)
    assert not [reply for reply in replies if "error" in reply]


def test_an_unknown_thread_is_refused_in_the_words_that_clients_match(server):
    for method, params, words in [
        ("thread/resume", {}, "no rollout found for thread id"),
        ("thread/fork", {}, "no rollout found for thread id"),
        ("thread/archive", {}, "no rollout found for thread id"),
        ("thread/unarchive", {}, "no archived rollout found for thread id"),
        ("thread/read", {}, "thread not loaded:"),
        ("thread/turns/list", {}, "thread not loaded:"),
        ("turn/start", {"input": text_input("x")}, "thread not found:"),
        ("turn/interrupt", {"turnId": "x"}, "thread not found:"),
    ]:
        refusal = server.refusal(method, threadId=UNKNOWN, **params)
        assert (refusal.code, refusal.message) == (-32600, f"{words} {UNKNOWN}")
    assert server.refusal("thread/read", threadId="../x").message.startswith("invalid thread id")
    assert server.refusal("thread/resume", threadId="x").message.startswith("invalid session id")


@pytest.mark.extension
def test_an_unknown_thread_has_one_reason_for_every_method(server):
    params = {"threadId": UNKNOWN, "name": "x", "beforeTurnId": "x"}
    for method in ("tree", "name/set", "revert", "items/list", "read", "resume", "unarchive"):
        assert server.refusal(f"thread/{method}", **params).reason == "thread-not-found"
