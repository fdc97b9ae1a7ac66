"""Forks: where they cut, what they inherit, and that they never change."""

import json
from pathlib import Path

import pytest

from tests.support.model import completed, delta, opens, says
from tests.support.wire import dialogue, texts_of


def turn_ids(server, thread_id):
    return [turn["id"] for turn in server.turns(thread_id)]


@pytest.mark.extension
@pytest.mark.every_transport
def test_a_fork_goes_on_after_its_parent_is_archived_and_the_server_restarts(server, site, model):
    parent = server.start("one", "two")
    turns = server.turns(parent)
    fork = server.fork(parent)["id"]
    assert server.turns(fork) == turns

    server.call("thread/archive", threadId=parent)
    assert server.turns(fork) == turns
    server = site.restart(server)
    assert server.call("thread/resume", threadId=fork)["thread"]["turns"] == turns
    server.turn(fork, "three")
    server.call("thread/unarchive", threadId=parent)

    assert server.turns(fork)[:2] == turns
    assert server.turns(parent) == turns
    of_parent, of_fork = model.requests[1].body, model.requests[2].body
    assert model.requests[2].conversation == [*dialogue("one", "two"), "three"]
    assert of_fork["input"][: len(of_parent["input"])] == of_parent["input"]
    assert of_fork["prompt_cache_key"] == of_parent["prompt_cache_key"]


@pytest.mark.every_transport
def test_a_fork_is_announced_after_its_reply_with_the_usage_at_its_cut(server):
    parent = server.start("one", "two")
    server.notice("thread/started")
    first = turn_ids(server, parent)[0]

    fork = server.fork(parent, lastTurnId=first, excludeTurns=False)

    assert (fork["forkedFromId"], fork["preview"]) == (parent, "one")
    assert texts_of(fork["turns"]) == dialogue("one")
    assert fork["id"] not in json.dumps(server.log[:-1])
    usage = server.notice("thread/tokenUsage/updated", threadId=fork["id"])
    assert (usage["turnId"], usage["tokenUsage"]["total"]["totalTokens"]) == (first, 12)
    assert server.notice("thread/started")["thread"]["id"] == fork["id"]


@pytest.mark.parametrize(
    ("param", "kept"),
    [
        ("lastTurnId", ["one", "two"]),
        ("beforeTurnId", ["one"]),
        pytest.param("fromTurnId", ["one", "two"], marks=pytest.mark.extension),
    ],
)
def test_a_fork_can_cut_inside_history_that_its_parent_inherited(server, model, param, kept):
    root = server.start("one", "two", "three")
    parent = server.fork(root)["id"]
    server.turn(parent, "four")

    fork = server.fork(parent, **{param: turn_ids(server, parent)[1]})

    assert fork["forkedFromId"] == parent
    assert server.texts(fork["id"]) == dialogue(*kept)
    server.turn(fork["id"], "own")
    assert model.requests[-1].conversation == [*dialogue(*kept), "own"]


def test_a_cut_must_be_one_turn_of_the_threads_own_history(server, site):
    parent = server.start("one", "two")
    first, second = turn_ids(server, parent)
    short = server.fork(parent, lastTurnId=first)["id"]
    files = site.rollouts()

    refusal = server.refusal("thread/fork", threadId=short, lastTurnId=second)
    assert (refusal.code, refusal.message) == (-32600, f"turn not found: {second}")
    both = server.refusal("thread/fork", threadId=parent, lastTurnId=first, beforeTurnId=second)
    assert both.message == "`beforeTurnId` cannot be combined with `lastTurnId`"
    assert site.rollouts() == files


def test_a_fork_keeps_its_history_when_the_parent_goes_on_or_reverts(server):
    parent = server.start("one", "two")
    fork = server.fork(parent)["id"]

    server.turn(parent, "later")
    server.call("thread/revert", threadId=parent, beforeTurnId=turn_ids(server, parent)[0])
    server.turn(parent, "afresh")
    server.turn(fork, "own")

    assert server.texts(fork) == dialogue("one", "two", "own")
    assert server.texts(parent) == dialogue("afresh")


def test_a_fork_can_revert_into_inherited_history(server):
    parent = server.start("one", "two")
    fork = server.fork(parent)["id"]
    server.turn(fork, "own")

    server.call("thread/revert", threadId=fork, beforeTurnId=turn_ids(server, fork)[1])

    assert server.texts(fork) == dialogue("one")
    assert server.texts(parent) == dialogue("one", "two")


@pytest.mark.extension
def test_a_forks_file_is_small_and_holds_none_of_its_parents_turns(server, site, model):
    (deep := site.project.joinpath(*["deep" * 60] * 14)).mkdir(parents=True)
    tools = [{"type": "function", "name": "t", "description": "d" * 9000, "inputSchema": {}}]
    parent = server.start(
        "first secret " * 500,
        "second secret",
        cwd=str(deep),
        baseInstructions="base " * 5000,
        developerInstructions="developer " * 5000,
        dynamicTools=tools,
        toolAllowlist=[f"tool {number}" for number in range(500)],
        threadSource="\N{SNOWMAN}" * 500,
    )
    for _ in range(4):  # so that the reference has all its fallbacks
        server.turn(parent := server.fork(parent)["id"], "another secret")
    server.call("thread/name/set", threadId=parent, name="\N{SNOWMAN}" * 340)

    fork = server.fork(parent, name="n" * 600, threadSource='"' * 500)

    assert fork["threadSource"] == '"' * 32

    data = Path(fork["path"]).read_bytes()
    assert len(data) < 4096
    assert b"secret" not in data
    assert [json.loads(line)["type"] for line in data.splitlines()] == [
        "session_meta",
        "fork_reference",
    ]
    assert fork["cwd"] == str(deep)
    server.turn(fork["id"], "own")
    assert model.requests[-1].body["instructions"] == "base " * 5000
    assert model.requests[-1].texts("developer")[0] == "developer " * 5000


@pytest.mark.extension
def test_a_fork_with_no_turn_of_its_own_shows_what_it_inherited(server, site):
    parent = server.start("one", "two")
    fork = server.fork(parent)["id"]
    server = site.restart(server)

    listed = server.call("thread/list")["data"][0]

    assert listed == server.call("thread/read", threadId=fork)["thread"]
    assert (listed["forkedFromId"], listed["preview"]) == (parent, "one")
    assert listed["forkedAtTurnId"] == turn_ids(server, parent)[-1]
    assert turn_ids(server, fork) == turn_ids(server, parent)


@pytest.mark.extension
def test_a_fork_has_the_settings_of_its_cut_unless_overridden(server, site, model, tmp_path):
    parent = server.start(
        "one", model="early", approvalPolicy="untrusted", baseInstructions="Be odd."
    )
    changes = {"model": "late", "cwd": str(tmp_path), "approvalPolicy": "on-request"}
    server.turn(parent, "two", sandboxPolicy={"type": "dangerFullAccess"}, **changes)
    first, second = turn_ids(server, parent)
    server = site.restart(server)

    def settings(**params):
        result = server.call("thread/fork", threadId=parent, **params)
        return result["model"], result["cwd"], result["approvalPolicy"], result["sandbox"]["type"]

    early = ("early", str(site.project), "untrusted", "readOnly")
    assert settings(lastTurnId=first) == settings(beforeTurnId=second) == early
    assert settings(beforeTurnId=first) == early
    assert settings() == ("late", str(tmp_path), "on-request", "dangerFullAccess")
    assert settings(model="own", sandbox="workspace-write") == (
        "own",
        str(tmp_path),
        "on-request",
        "workspaceWrite",
    )
    server.turn(server.fork(parent, config={"model": "by config"})["id"], "own")
    assert model.requests[-1].body["model"] == "by config"
    assert model.requests[-1].body["instructions"] == "Be odd."


@pytest.mark.extension
def test_a_fork_is_named_after_its_parent(server):
    parent = server.start("one")
    assert server.fork(parent)["name"] is None
    assert server.fork(parent, name="b")["name"] == "fork: b"
    server.call("thread/name/set", threadId=parent, name="Plan")

    assert server.fork(parent)["name"] == "Plan"
    assert server.fork(parent, name="b")["name"] == "Plan (fork: b)"
    assert server.refusal("thread/fork", threadId=parent, name="n" * 2000).reason == "invalid-name"


@pytest.mark.extension
def test_a_fork_by_path_finds_a_parent_that_has_moved(server, tmp_path):
    parent = server.read(server.start("one"))
    outside = tmp_path / Path(parent["path"]).name
    outside.write_text("no conversation")
    server.call("thread/archive", threadId=parent["id"])

    fork = server.call("thread/fork", path=parent["path"])["thread"]

    assert (fork["forkedFromId"], fork["turns"]) == (parent["id"], parent["turns"])
    assert server.refusal("thread/fork", path=str(outside)).reason == "import-failed"


@pytest.mark.extension
def test_a_fork_of_a_thread_without_turns_warns_and_has_no_reference(server, site):
    parent = server.start()

    result = server.call("thread/fork", threadId=parent)

    fork = result["thread"]["id"]
    assert "starts empty" in result["warnings"][0]
    assert server.notice("warning", threadId=fork)["message"] == result["warnings"][0]
    assert b"fork_reference" not in site.rollout(fork).read_bytes()
    resumed = site.restart(server).call("thread/resume", threadId=fork)["thread"]
    assert (resumed["forkedFromId"], resumed["turns"]) == (parent, [])


@pytest.mark.extension
def test_a_fork_in_mid_turn_gets_the_finished_items_and_the_parent_runs_on(server, model):
    parent = server.start("one")
    gate = model.gate()
    model.script(*says("finished"), opens("n"), delta("unfinished", "n"), gate, completed())
    turn_id = server.begin(parent, "two")
    server.notice("item/agentMessage/delta", delta="unfinished")

    fork = server.fork(parent)["id"]
    gate.set()

    assert server.end_of(turn_id)["status"] == "completed"
    assert server.texts(parent) == [*dialogue("one"), "two", "finished", "unfinished"]
    cut_short = server.turns(fork)
    assert [turn["status"] for turn in cut_short] == ["completed", "interrupted"]
    server.turn(fork, "own")
    assert model.requests[-1].conversation == [*dialogue("one"), "two", "finished", "own"]
    assert server.turns(server.fork(fork, lastTurnId=turn_id)["id"]) == cut_short


def test_an_ephemeral_fork_works_and_leaves_nothing_on_disk(server, site, model):
    parent = server.start("one")
    files = site.rollouts()

    fork = server.fork(parent, ephemeral=True)
    server.turn(fork["id"], "off the record")

    assert (fork["ephemeral"], fork.get("path")) == (True, None)
    assert model.requests[-1].conversation == [*dialogue("one"), "off the record"]
    assert server.listed() == [parent]
    assert site.rollouts() == files
    assert b"off the record" not in site.stored_bytes()


@pytest.mark.extension
def test_a_stored_fork_of_an_ephemeral_thread_writes_out_only_that_threads_turns(server, site):
    parent = server.start("kept elsewhere")
    ephemeral = server.fork(parent, ephemeral=True)["id"]
    server.turn(ephemeral, "fleeting")
    turns = server.turns(ephemeral)

    fork = server.fork(ephemeral, model="other")["id"]

    data = site.rollout(fork).read_bytes()
    assert b"fleeting" in data
    assert b"kept elsewhere" not in data
    resumed = site.restart(server).call("thread/resume", threadId=fork)
    assert (resumed["thread"]["turns"], resumed["model"]) == (turns, "other")


@pytest.mark.extension
def test_the_tree_is_the_whole_family_with_parents_first(server):
    root = server.start("one", "two")
    first, second = turn_ids(server, root)
    left = server.fork(root, lastTurnId=first, name="left")["id"]
    right = server.fork(root)["id"]
    leaf = server.fork(left)["id"]
    server.turn(leaf, "own")
    server.fork(root, ephemeral=True)
    server.start("a stranger")
    server.call("thread/archive", threadId=left)

    tree = server.call("thread/tree", threadId=right)["data"]

    fields = ("id", "forkedFromId", "forkedAtTurnId", "name", "archived", "turnCount", "preview")
    assert [tuple(node[field] for field in fields) for node in tree] == [
        (root, None, None, None, False, 2, "one"),
        (left, root, first, "fork: left", True, 1, "one"),
        (leaf, left, first, "fork: left", False, 2, "one"),
        (right, root, second, None, False, 2, "one"),
    ]


@pytest.mark.extension
def test_fork_notifications_go_only_to_a_client_that_asked_for_them(server, site):
    parent = server.start("one")
    server.turn(server.fork(parent)["id"], "own")
    assert not [message for message in server.log if "/fork" in message.get("method", "")]
    server = site.spawn(forkApi=True)

    fork = server.fork(parent, name="b")["id"]
    refusal = server.refusal("thread/fork", threadId=parent, name="c", lastTurnId="nope")

    assert server.notice("thread/fork/requested") == {"threadId": parent, "name": "b"}
    assert server.notice("thread/forked", threadId=parent)["childThreadId"] == fork
    assert server.notice("thread/fork/failed", name="c")["message"] == refusal.message


@pytest.mark.extension
def test_a_fork_option_that_is_not_supported_is_refused_rather_than_ignored(server, site):
    parent = server.start("one")

    assert (
        server.refusal("thread/fork", threadId=parent, attachToSource=True).reason
        == "not-supported"
    )
    assert len(site.rollouts()) == 1
