"""Sub-agents: their context, their files, their bounds, and their end."""

import json
import signal
import subprocess

import pytest

from tests.support.apis import MOCKS
from tests.support.model import completed
from tests.support.sub_agents import (
    last_request,
    outputs,
    play,
    spawn,
    spawned,
    to_agent,
    wait,
    write,
)
from tests.support.tooling import answer, asked, call, items_of, results

WRITING = {"sandbox": "workspace-write"}


def end_in(server, thread_id):
    return server.notice("turn/completed", threadId=thread_id)["turn"]


def children(server, parent):
    return server.listed(parentThreadId=parent, sortDirection="asc")


def streaming(server, count):
    """Wait until so many threads have begun an answer, and give their ids."""
    found = set()
    while len(found) < count:
        found.add(server.notice("item/agentMessage/delta")["threadId"])
    return found


@pytest.fixture
def project(site):
    (site.project / "a.txt").write_text("one\n")
    script = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm first"
    subprocess.run(script, shell=True, cwd=site.project, env=site.env, check=True)
    return site.project


@pytest.mark.parametrize("wire_api", MOCKS)
def test_a_forked_childs_request_extends_its_parents_also_at_the_depth_limit(site, wire_api):
    with MOCKS[wire_api]() as mock:
        table = f'base_url = "{mock.url}"\nwire_api = "{wire_api}"'
        site.configure(f"agents.max_depth = 1\n[model_providers.mock]\n{table}")
        server = site.spawn()
        parent = server.start("before")
        asks = [json.dumps({"message": f"task {n}", "fork_context": True}) for n in (1, 2)]
        calls = [(f"call{n}", "spawn_agent", each) for n, each in enumerate(asks)]
        mock.reply("Two then.", thought="Hm.", calls=calls)
        server.turn(parent, "go")
        first, second = children(server, parent)
        assert {end_in(server, child)["status"] for child in (first, second)} == {"completed"}

    last = mock.requests[1]
    forked = [seen for seen in mock.requests if "you are that sub-agent" in str(seen.body)]
    assert (len(forked), mock.rejected) == (2, [])
    for seen in forked:
        assert mock.history(seen)[: len(mock.history(last))] == mock.history(last)
        assert seen.body.get("prompt_cache_key") == last.body.get("prompt_cache_key")
        assert ("task 1" in str(seen.body)) != ("task 2" in str(seen.body))
    assert b"before" not in site.rollout(first).read_bytes()
    assert server.texts(second)[2:5] == ["go", "Two then.", "task 2"]


def test_the_size_guard_judges_a_forked_child_and_no_other(site, model):
    site.configure('fork = {max_parent_tokens = 1000, on_too_large = "refuse"}')
    server = site.spawn()
    both = (call(*spawn("task", fork_context=forks), f"c{forks}") for forks in (True, False))
    model.script(*both, completed(5000))
    parent = server.start("go")

    refused, started = outputs(last_request(model, "go"))
    assert "over the fork's limit of 1000. Leave out `fork_context`" in refused["error"]
    assert children(server, parent) == [started["agent_id"]]
    end_in(server, started["agent_id"])
    assert last_request(model, "task").conversation == ["task"]


def test_an_ephemeral_parents_child_is_ephemeral_and_may_have_another_model(site, server, model):
    other = spawn("task", fork_context=True, model="small", reasoning_effort="low")
    play(model, go=[[spawn("files", workspace=True), other], wait()])
    server.start("before", "go", ephemeral=True)

    refused, _, waited = outputs(last_request(model, "go"))
    seen = last_request(model, "task")
    assert "ephemeral" in refused["error"]
    assert list(waited["status"].values()) == [{"completed": "re: task"}]
    assert seen.conversation == ["before", "re: before", "go", "task"]
    assert (seen.body["model"], seen.body["reasoning"]["effort"]) == ("small", "low")
    assert site.rollouts() == []


def test_children_edit_their_own_files_and_a_merge_is_a_patch(server, model, project):
    both = [spawn("left", workspace=True), spawn("right", workspace=True)]
    merges = [to_agent("merge_agent", 0), to_agent("merge_agent", 1)]
    closes = [to_agent("close_agent", 0), to_agent("close_agent", 1)]
    play(
        model,
        go=[both, wait(0), wait(1)],
        left=[write("a.txt", "left\n"), write("b.txt")],
        right=[write("a.txt", "right\n")],
        barred=merges[:1],
        merge=[*merges, *closes],
    )
    parent = server.start("go", **WRITING)
    left, right = spawned(seen := last_request(model, "go"))
    changed = [{"path": "a.txt", "status": "modified"}, {"path": "b.txt", "status": "added"}]
    assert outputs(seen)[2]["files"] == {left: changed}
    assert server.read(left)["cwd"].endswith(f"/agent-{left[-8:]}")  # and nothing of its task

    server.turn(parent, "barred", sandboxPolicy={"type": "readOnly"})
    assert "The sandbox does not allow" in outputs(last_request(model, "barred"))[-1]["error"]
    assert (project / "a.txt").read_text() == "one\n"

    turn_id = server.begin(parent, "merge", approvalPolicy="on-request")
    request = asked(server, "item/fileChange/requestApproval")
    answer(server, request, decision="accept")
    server.end_of(turn_id)
    merged, conflict, removed, kept = outputs(last_request(model, "merge"))[-4:]
    assert (merged, conflict["conflicts"]) == ({"status": "merged", "files": changed}, ["a.txt"])
    assert "-one\n+left\n" in items_of(server, parent, "fileChange")[-1]["changes"][0]["diff"]
    assert [(project / name).read_text() for name in ("a.txt", "b.txt")] == ["left\n", "new\n"]
    assert (removed["workspace"][:7], kept["workspace"][:4]) == ("removed", "kept")
    assert "+right" in server.call("thread/workspace/diff", threadId=right)["diff"]

    server.call("thread/rewind", threadId=parent, beforeTurnId=turn_id)
    assert ((project / "a.txt").read_text(), (project / "b.txt").exists()) == ("one\n", False)


def test_a_childs_approval_reaches_the_parents_client_even_one_that_comes_later(site, model):
    play(model, go=[spawn("task"), wait()], task=[write("b.txt")])
    listening = site.listen("unix")
    first, second = listening.connect(), listening.connect()
    parent = first.start(approvalPolicy="untrusted", **WRITING)
    turn_id = first.begin(parent, "go")
    child = asked(first, "item/fileChange/requestApproval")["params"]["threadId"]

    second.call("thread/resume", threadId=parent)
    assert second.notice("item/started", threadId=child)["item"]["type"] == "fileChange"
    answer(second, asked(second, "item/fileChange/requestApproval"), decision="accept")

    first.end_of(turn_id)
    assert children(first, parent) == [child]
    files = outputs(last_request(model, "go"))[-1]["files"]
    assert files == {child: [{"path": "b.txt", "status": "added"}]}


def test_a_child_never_has_more_than_its_parent_has_now(site, server, model):
    play(
        model,
        go=[spawn("task"), spawn("slow")],
        slow=[model.gate()],
        again=[to_agent("send_input", 0, message="write"), wait(0)],
        write=[write("b.txt")],
        mine=[write("b.txt")],
    )
    parent = server.start("go", **WRITING)
    child, slow = children(server, parent)
    end_in(server, child)
    server.notice("item/agentMessage/delta", threadId=slow)

    server.turn(parent, "again", sandboxPolicy={"type": "readOnly"})
    assert end_in(server, slow)["status"] == "interrupted"
    assert "The sandbox does not allow" in results(last_request(model, "write"))[-1]

    server = site.restart(server)
    resumed = server.call("thread/resume", threadId=slow)
    assert resumed["sandbox"]["type"] == "readOnly"
    assert "fork it" in server.notice("warning", threadId=slow)["message"]
    server.turn(slow, "mine", sandboxPolicy={"type": "dangerFullAccess"})
    assert not (site.project / "b.txt").exists()
    assert server.fork(slow, sandbox="danger-full-access")["unconfined"]


def test_a_reviews_child_only_reads_and_no_other_thread_is_a_target(site, server, model):
    stranger = server.start("hello")
    play(model, task=[write("b.txt")])
    parent = server.start(**WRITING)
    model.script(
        call(*spawn("task"), "c1"),
        call("send_input", {"target": stranger, "message": "x"}, "c2"),
        call("wait_agent", {"targets": [stranger, "../x"]}, "c3"),
        completed(),
    )
    review = server.call("review/start", threadId=parent, target={"type": "uncommittedChanges"})
    server.end_of(review["turn"]["id"])

    end_in(server, *children(server, parent))
    assert not (site.project / "b.txt").exists()
    _, sent, waited = items_of(server, parent, "collabAgentToolCall")
    assert (sent["status"], "no sub-agent" in sent["error"]) == ("failed", True)
    assert [each["status"] for each in waited["agentsStates"].values()] == ["notFound"] * 2


def test_limits_are_results_and_an_interrupt_stops_the_whole_tree(site, model):
    site.configure("agents.max_concurrent_threads_per_session = 2")
    server, gate = site.spawn(), model.gate()
    play(
        model,
        go=[spawn("middle"), gate],
        middle=[spawn("last"), gate],
        last=[spawn("deeper"), gate],
    )
    parent = server.start()
    turn_id = server.begin(parent, "go")
    family = streaming(server, 3)
    assert "`agents.max_depth`" in outputs(last_request(model, "last"))[0]["error"]

    server.call("turn/interrupt", threadId=parent, turnId=turn_id)

    assert {end_in(server, each)["status"] for each in family} == {"interrupted"}
    assert set(server.listed(ancestorThreadId=parent)) == family - {parent}
    play(
        model,
        more=[[spawn("slow"), spawn("slower"), *[spawn("other")] * 6]],
        slow=[gate],
        slower=[gate],
    )
    assert server.turn(parent, "more")["status"] == "completed"
    assert "limit of 2 running" in outputs(last_request(model, "more"))[-1]["error"]


def test_input_ends_a_wait_and_an_unloaded_parent_takes_its_children_along(server, model):
    gate = model.gate()
    play(model, go=[spawn("task"), wait()], task=[gate])
    parent = server.start()
    turn_id = server.begin(parent, "go")
    server.take(lambda m: m.get("params", {}).get("item", {}).get("tool") == "wait")

    server.begin(parent, "never mind")

    assert server.end_of(turn_id)["status"] == "completed"
    (child,) = children(server, parent)
    server.call("thread/unsubscribe", threadId=parent)
    gate.set()
    server.notice("thread/closed", threadId=child)
    assert server.turns(child)[-1]["status"] == "completed"
    assert server.call("thread/loaded/list")["data"] == []


def test_a_rewind_stops_children_and_they_follow_their_parent_into_the_archive(
    server, model, project
):
    play(model, go=[write("a.txt", "two\n"), spawn("task")], task=[model.gate()])
    parent = server.start(**WRITING)
    rewind = {"threadId": parent, "beforeTurnId": server.turn(parent, "go")["id"]}
    (child,) = children(server, parent)

    (project / "a.txt").write_text("mine\n")
    assert server.call("thread/rewind", **rewind)["status"] == "conflict"
    assert server.read(child)["status"]["type"] == "active"
    assert server.call("thread/rewind", onConflict="keep", **rewind)["status"] == "rewound"
    assert end_in(server, child)["status"] == "interrupted"

    server.call("thread/archive", threadId=parent)
    server.notice("thread/archived", threadId=child)
    assert children(server, parent) == []
    server.call("thread/unarchive", threadId=parent)
    assert children(server, parent) == [child]


def test_a_wait_ends_with_a_turn_that_the_user_runs_in_another_server(site, server, model):
    gate = model.gate()
    play(model, go=[spawn("task"), wait()], mine=[gate], again=[wait()])
    parent, other = server.start("go"), site.spawn()
    (child,) = children(server, parent)
    other.call("thread/resume", threadId=child)
    other.begin_streaming(child, "mine")

    turn_id = server.begin(parent, "again")
    server.take(
        lambda m: (
            m.get("params", {}).get("turnId") == turn_id
            and m["params"].get("item", {}).get("tool") == "wait"
        )
    )
    gate.set()

    server.end_of(turn_id)
    assert outputs(last_request(model, "again"))[-1]["status"] == {child: {"completed": "re: mine"}}


def test_after_a_kill_the_parent_is_told_and_the_work_is_there(site, server, model, project):
    play(
        model,
        go=[spawn("task", workspace=True), wait()],
        task=[write("b.txt"), model.gate()],
        on=[to_agent("send_input", message="finish"), wait(), to_agent("merge_agent")],
    )
    parent = server.start(**WRITING)
    server.begin(parent, "go")
    (child,) = streaming(server, 1)
    server.take(lambda m: m.get("params", {}).get("item", {}).get("tool") == "wait")

    server.stop(signal.SIGKILL)
    server = site.spawn()

    assert server.read(child)["status"] == {"type": "notLoaded"}
    server.call("thread/resume", threadId=parent)
    server.turn(parent, "on")
    told = last_request(model, "on").texts("developer")[-1]
    assert f"- {child} (task), turn 1: interrupted before it finished" in told
    assert (project / "b.txt").read_text() == "new\n"


def test_the_familys_usage_adds_up_and_shares_one_budget(site, server, model):
    plan = ("update_plan", {"plan": []})
    play(
        model,
        go=[spawn("task", fork_context=True), wait()],
        work=[spawn("loop"), wait()],
        loop=[plan] * 50,
    )
    parent = server.start("before", "go")

    def usage(server):
        found = server.notices("thread/tokenUsage/updated")
        return [each["tokenUsage"] for each in found if each["threadId"] == parent][-1]

    before = usage(server)
    assert (before["total"]["totalTokens"], before["subAgents"]["totalTokens"]) == (12 * 5, 12)
    server = site.restart(server)
    server.call("thread/resume", threadId=parent)
    server.notice("thread/tokenUsage/updated")
    assert usage(server) == before

    turn = server.turn(parent, "work", limits={"maxTokens": 100})
    assert "its limit is 100" in turn["error"]["message"]
    assert len(model.requests) - 5 < 12
