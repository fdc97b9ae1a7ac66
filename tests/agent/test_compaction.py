"""A compaction changes what the model is told, and nothing that a reader sees."""

import json

import pytest

from tests.support.compacting import OVERFLOW, begin_compaction, checkpoints, compact, counted_turn
from tests.support.model import completed, says
from tests.support.wire import dialogue

LONG = "the first request " * 100


def assert_no_compaction_is_completed(server):
    assert all(n["item"]["type"] != "contextCompaction" for n in server.notices("item/completed"))


def test_the_model_goes_on_from_the_summary_and_the_history_stays_whole(server, site, model):
    (site.project / "AGENTS.md").write_text("HOUSE RULES")
    thread_id = server.start(LONG, "the last request")
    before = server.turns(thread_id)

    assert compact(server, model, thread_id, "THE GIST")["status"] == "completed"

    assert LONG in json.dumps(model.requests[-1].body)
    assert (
        server.notices("thread/tokenUsage/updated")[-1]["tokenUsage"]["total"]["totalTokens"] == 36
    )
    server = site.restart(server)
    *kept, compaction = server.call("thread/resume", threadId=thread_id)["thread"]["turns"]
    assert (kept, [item["type"] for item in compaction["items"]]) == (before, ["contextCompaction"])
    server.turn(thread_id, "next")
    assert model.requests[-1].conversation == ["the last request", "next"]
    told = json.dumps(model.requests[-1].body)
    assert (told.count("THE GIST"), told.count("HOUSE RULES")) == (1, 1)
    server.turn(server.fork(thread_id, beforeTurnId=compaction["id"])["id"], "before")
    assert model.requests[-1].conversation == [*dialogue(LONG, "the last request"), "before"]


def test_a_turn_reads_no_ancestor_behind_the_compaction(server, site, model):
    root = server.start(LONG, "last")
    fork = server.fork(root)["id"]
    compact(server, model, fork, "gist")
    site.rollout(root).unlink()

    assert server.turn(fork, "next")["status"] == "completed"
    assert server.read(fork)["historyGaps"][0]["reason"] == "missing"


def test_a_summary_that_is_empty_or_no_shorter_changes_nothing(server, model):
    thread_id = server.start(LONG, "last")

    failed = compact(server, model, thread_id, " ", LONG * 3, " ")

    assert "in 3 tries" in failed["error"]["message"]
    assert checkpoints(server, thread_id) == []
    server.turn(thread_id, "next")
    assert model.requests[-1].conversation == [*dialogue(LONG, "last"), "next"]
    assert_no_compaction_is_completed(server)


@pytest.mark.parametrize("known_window", [True, False])
def test_a_long_thread_is_summed_up_in_pieces_that_fit(server, model, known_window):
    thread_id = server.start(
        "é" * 2000, "last", config={"model_context_window": 1500 if known_window else 10**9}
    )
    model.requests.clear()
    if not known_window:
        model.script(OVERFLOW)

    assert (
        compact(server, model, thread_id, *(f"gist {n}" for n in range(4)))["status"] == "completed"
    )

    pieces = [seen.texts("user")[0] for seen in model.requests[0 if known_window else 1 :]]
    assert sum(piece.count("é") for piece in pieces) == 4000
    assert max(len(piece.encode()) for piece in pieces) < 1500 * 4
    assert "gist 0" in pieces[1]


def test_input_during_a_compaction_is_answered_after_it(server, model):
    thread_id, gate = server.start(LONG, "last"), model.stall("gist")
    turn_id = begin_compaction(server, thread_id)

    assert server.begin(thread_id, "meanwhile") == turn_id
    gate.set()

    assert server.end_of(turn_id)["items"][-1]["text"] == "re: meanwhile"
    assert model.requests[-1].conversation == ["last", "meanwhile"]


def test_a_thread_is_compacted_at_the_limit_and_near_the_window(server, model):
    for config in ({"model_auto_compact_token_limit": 9000}, {"model_context_window": 10_000}):
        thread_id = server.start(config=config)
        counted_turn(server, model, thread_id, "one", 8990)
        counted_turn(server, model, thread_id, "two", 9000)
        assert checkpoints(server, thread_id) == []
        model.script(*says("THE GIST"), completed())

        turn = server.turn(thread_id, "three")

        assert turn["items"][-1]["text"] == "re: three"
        assert model.requests[-1].conversation == ["three"]
        assert "THE GIST" in json.dumps(model.requests[-1].body)
        assert server.texts(thread_id) == dialogue("one", "two", "three")
        (taken,) = checkpoints(server, thread_id)
        assert (taken["reason"], taken["turnId"]) == ("auto-threshold", turn["id"])
        assert taken["tokensAfter"] < 9000 <= taken["tokensBefore"] < 9020
        usages = [n["tokenUsage"]["last"] for n in server.notices("thread/tokenUsage/updated")]
        assert usages[-2]["totalTokens"] == taken["tokensAfter"]


def test_in_mid_turn_the_latest_request_is_kept_even_if_it_was_steered_in(server, model):
    thread_id, gate = server.start(config={"model_auto_compact_token_limit": 5000}), model.gate()
    call = {"type": "function_call", "call_id": "c1", "name": "nothing", "arguments": "{}"}
    done = {"type": "response.output_item.done", "output_index": 0, "item": call}
    model.script(*says("working"), gate, done, completed(6000, 10))
    model.script(*says("THE GIST"), completed())
    turn_id = server.begin_streaming(thread_id, "the task")
    server.begin(thread_id, "the steer")
    gate.set()

    assert server.end_of(turn_id)["status"] == "completed"

    assert "There is no tool nothing" in model.requests[-2].texts("user")[0]
    assert model.requests[-1].conversation == ["the steer"]
    assert model.rejected == []


def test_an_overflow_is_answered_by_one_compaction(server, model):
    thread_id = server.start(LONG)
    model.script(OVERFLOW)
    model.script(*says("THE GIST"), completed())
    assert server.turn(thread_id, "fits then")["status"] == "completed"
    assert model.requests[-1].conversation == ["fits then"]

    server.turn(thread_id, LONG)
    for steps in ([OVERFLOW], [*says("gist"), completed()], [OVERFLOW]):
        model.script(*steps)
    failed = server.turn(thread_id, "never fits")

    assert failed["error"]["codexErrorInfo"] == "contextWindowExceeded"
    assert [taken["reason"] for taken in checkpoints(server, thread_id)] == ["overflow-retry"] * 2


def test_without_usage_an_estimate_decides(server, model):
    uncounted = {"type": "response.completed", "response": {"id": "r"}}
    thread_id = server.start(config={"model_context_window": 6000})
    for answer, end in (("a" * 8000, uncounted), ("b" * 12_000, completed(0, 0))):
        model.script(*says(answer), end)
        server.turn(thread_id, "more")
    assert checkpoints(server, thread_id) == []
    for _ in range(2):
        model.script(*says("gist"), uncounted)

    assert server.turn(thread_id, "last")["status"] == "completed"

    assert [taken["reason"] for taken in checkpoints(server, thread_id)] == ["auto-threshold"]
    assert max(len(json.dumps(seen.body)) for seen in model.requests[2:]) < 6000 * 4


def test_a_request_that_is_large_by_itself_is_not_compacted_in_vain(server, model):
    thread_id = server.start("small", config={"model_auto_compact_token_limit": 2000})

    assert server.turn(thread_id, "x" * 40_000)["status"] == "completed"

    assert (len(model.requests), checkpoints(server, thread_id)) == (2, [])


def test_a_much_smaller_model_gets_pieces_that_fit_it(server, model):
    thread_id = server.start(config={"model_context_windows.small": 3000})
    counted_turn(server, model, thread_id, "x" * 20_000, 10_000)
    model.requests.clear()
    for _ in range(12):
        model.script(*says("gist"), completed())

    assert server.turn(thread_id, "go on", model="small")["status"] == "completed"

    assert len(checkpoints(server, thread_id)) == 1
    assert max(len(json.dumps(seen.body)) for seen in model.requests) < 3000 * 4


def test_an_interrupted_compaction_leaves_no_checkpoint(server, model):
    thread_id = server.start(LONG, "last")
    model.stall("half a gist")
    turn_id = begin_compaction(server, thread_id)
    server.call("turn/interrupt", threadId=thread_id, turnId=turn_id)

    assert checkpoints(server, thread_id) == []
    assert_no_compaction_is_completed(server)


def test_an_overflow_that_no_summary_mends_is_reported_as_an_overflow(server, model):
    thread_id = server.start("small")
    model.script(OVERFLOW)

    error = server.turn(thread_id, LONG)["error"]

    assert error["codexErrorInfo"] == "contextWindowExceeded"
    assert "in 3 tries" in error["message"]
    assert checkpoints(server, thread_id) == []


def test_the_limit_holds_for_a_provider_that_counts_less_than_the_estimate(server, model):
    thread_id = server.start(config={"model_auto_compact_token_limit": 500})
    counted_turn(server, model, thread_id, LONG, 600)
    model.script(*says("gist"), completed())

    server.turn(thread_id, "next")

    assert [taken["reason"] for taken in checkpoints(server, thread_id)] == ["auto-threshold"]
