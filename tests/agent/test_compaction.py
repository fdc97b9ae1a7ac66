"""A compaction changes what the model is told, and nothing that a reader sees."""

import json

import pytest

from tests.support.model import Status, completed, says
from tests.support.tooling import assert_every_item_is_completed
from tests.support.wire import dialogue

LONG = "the first request " * 100


def begin_compaction(server, thread_id):
    server.call("thread/compact/start", threadId=thread_id)
    return server.take(
        lambda m: (
            m.get("method") == "item/started" and m["params"]["item"]["type"] == "contextCompaction"
        )
    )["params"]["turnId"]


def compact(server, model, thread_id, *summaries):
    for summary in summaries:
        model.script(*says(summary), completed())
    return server.end_of(begin_compaction(server, thread_id))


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
    server.turn(thread_id, "next")
    assert model.requests[-1].conversation == [*dialogue(LONG, "last"), "next"]
    assert_every_item_is_completed(server)


@pytest.mark.parametrize("known_window", [True, False])
def test_a_long_thread_is_summed_up_in_pieces_that_fit(server, model, known_window):
    thread_id = server.start(
        "é" * 2000, "last", config={"model_context_window": 1500 if known_window else 10**9}
    )
    model.requests.clear()
    if not known_window:
        model.script(Status(400, {"error": {"code": "context_length_exceeded"}}))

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
