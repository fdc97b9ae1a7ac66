"""Goals: a thread starts turn after turn, until its goal ends."""

import json

import pytest

from tests.support.model import Status, completed, says
from tests.support.servers import is_threadfork
from tests.support.tooling import will_call, will_call_in


def goal_of(server, thread_id):
    return server.call("thread/goal/get", threadId=thread_id)["goal"]


def until(server, status):
    """The goal, once it has this status and the turn that brought it has ended."""

    def matches(message):
        is_goal = message.get("method") == "thread/goal/updated"
        return is_goal and message["params"]["goal"]["status"] == status

    heard = server.take(matches)["params"]
    server.end_of(heard["turnId"])
    return heard["goal"]


def test_turns_go_on_until_the_model_ends_the_goal(site, server, model):
    thread_id = server.start("hello")
    model.script(*says("half done"), completed())
    will_call_in(model, "goals", "update_goal", {"status": "complete"})

    goal = server.call("thread/goal/set", threadId=thread_id, objective="Port it")["goal"]

    assert (goal["status"], goal["tokenBudget"], goal["tokensUsed"]) == ("active", None, 0)
    # Codex may run the call before it has counted the response that made it.
    counts = (24,) if is_threadfork(site.executable) else (12, 24)
    assert until(server, "complete")["tokensUsed"] in counts
    _, *own = server.turns(thread_id)
    assert [[item["type"] for item in turn["items"]] for turn in own] == [["agentMessage"]] * 2
    first, second, *_, last = map(model.history, model.requests)
    assert "Port it" in json.dumps(second)
    assert (second[: len(first)], last[: len(second)]) == (first, second)


def test_a_budget_or_a_failure_stops_it(server, model):
    thread_id = server.start("hello")
    server.call("thread/goal/set", threadId=thread_id, objective="Port it", tokenBudget=20)
    assert until(server, "budgetLimited")["tokensUsed"] == 24
    again = server.call("thread/goal/set", threadId=thread_id, status="active")["goal"]
    assert again["status"] == "budgetLimited"

    model.script(Status(400, "no"))
    server.call("thread/goal/set", threadId=thread_id, status="active", tokenBudget=None)

    assert until(server, "blocked")["tokenBudget"] is None
    assert len(model.requests) == 4


def test_a_goal_is_checked_stored_and_given_to_a_fork_on_request(site, model):
    server = site.spawn()
    thread_id = server.start("hello")
    for params, words in [
        ({"status": "paused"}, "no goal exists"),
        ({"objective": " "}, "must not be empty"),
        ({"objective": "a" * 4001}, "at most 4000 characters"),
        ({"objective": "a", "tokenBudget": 0}, "must be positive"),
    ]:
        assert words in server.refusal("thread/goal/set", threadId=thread_id, **params).message
    server.call("thread/goal/set", threadId=thread_id, objective="Port it", status="paused")

    server = site.restart(server)
    server.call("thread/goal/set", threadId=thread_id, tokenBudget=500)
    goal = goal_of(server, thread_id)
    assert (goal["objective"], goal["status"], goal["tokenBudget"]) == ("Port it", "paused", 500)
    assert goal_of(server, server.fork(thread_id)["id"]) is None
    heir = server.fork(thread_id, deferGoalContinuation=True)["id"]
    assert goal_of(server, heir)["objective"] == "Port it"
    server.call("thread/resume", threadId=thread_id)
    cleared = [server.call("thread/goal/clear", threadId=thread_id)["cleared"] for _ in range(2)]
    assert (cleared, goal_of(server, thread_id)) == ([True, False], None)
    server.notice("thread/goal/cleared", threadId=thread_id)


@pytest.mark.extension
def test_a_goal_that_the_model_could_not_end_is_paused(server, model):
    thread_id = server.start(toolAllowlist=[], config={"goals.max_goal_token_budget": 50})

    goal = server.call("thread/goal/set", threadId=thread_id, objective="Port it")["goal"]

    assert goal["tokenBudget"] == 50
    assert "update_goal" in server.notice("warning", threadId=thread_id)["message"]
    server.call("thread/name/set", threadId=thread_id, name="after the pause")
    assert (goal_of(server, thread_id)["status"], model.requests) == ("paused", [])


@pytest.mark.extension
def test_a_goal_neither_talks_nor_spends_without_end(server, model):
    thread_id = server.start()
    server.call("thread/goal/set", threadId=thread_id, objective="Port it")
    assert "only talked" in server.notice("warning", threadId=thread_id)["message"]
    server.take(lambda m: m.get("params", {}).get("goal", {}).get("status") == "paused")
    assert len(model.requests) == 3

    for step in range(6):
        will_call(model, "update_plan", {"plan": []}, f"c{step}")
    budget = goal_of(server, thread_id)["tokensUsed"] + 1
    server.call("thread/goal/set", threadId=thread_id, status="active", tokenBudget=budget)

    until(server, "budgetLimited")
    assert "budget of its goal" in server.turns(thread_id)[-1]["error"]["message"]
    assert len(model.requests) == 9
