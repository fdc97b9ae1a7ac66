"""No compaction is a one-way door, and a fork that is too large is dealt with openly."""

import json

from tests.support.compacting import checkpoints, compact, counted_turn
from tests.support.model import completed, says
from tests.support.wire import dialogue

LONG = "a long request " * 100


def context_of(server, model, thread_id):
    """What the model is sent for one more turn."""
    assert server.turn(thread_id, "probe")["status"] == "completed"
    return model.requests[-1].conversation[:-1], json.dumps(model.requests[-1].body)


def test_branch_and_restore_work_through_a_chain_with_the_owner_archived(server, site, model):
    owner = server.start(LONG, "two")
    compact(server, model, owner, "THE GIST")
    server.turn(owner, "three")
    thread_id = server.fork(server.fork(owner)["id"])["id"]
    server.call("thread/name/set", threadId=thread_id, name="main")
    server.turn(thread_id, "four")
    between = server.fork(thread_id)["id"]
    server.call("thread/archive", threadId=owner)
    server = site.restart(server)

    (taken,) = checkpoints(server, thread_id)
    at = {"threadId": thread_id, "checkpointId": taken["id"]}
    assert (taken["threadId"], taken["summary"], taken["reason"]) == (owner, "THE GIST", "manual")
    assert server.call("thread/checkpoint/read", **at)["checkpoint"] == taken
    assert server.turns(thread_id)[2]["items"][0]["id"] == taken["id"]

    branch = server.fork(thread_id, checkpointId=taken["id"])["id"]
    assert (len(server.turns(branch)), checkpoints(server, branch)) == (2, [])
    conversation, sent = context_of(server, model, branch)
    assert (conversation, "THE GIST" in sent) == (dialogue(LONG, "two"), False)

    before, stored = server.turns(thread_id), site.rollout(thread_id).read_bytes()
    kept = server.call("thread/checkpoint/restore", **at)["keptThreadId"]
    assert site.rollout(thread_id).read_bytes().startswith(stored)
    assert server.turns(kept) == server.turns(between) == before
    assert server.notice("thread/started")["thread"]["id"] == branch
    assert server.notice("thread/started")["thread"]["name"] == "main (fork: before restore)"
    assert checkpoints(server, kept) == [taken]
    server.call("thread/resume", threadId=thread_id)
    assert context_of(server, model, thread_id)[0] == dialogue(LONG, "two")

    for method in ("thread/checkpoint/read", "thread/checkpoint/restore", "thread/fork"):
        assert server.refusal(method, **at).reason == "checkpoint-not-found"
    both = server.refusal("thread/fork", **at, lastTurnId=before[0]["id"])
    assert both.reason == "conflicting-params"


def test_a_branch_from_mid_turn_has_nothing_that_came_during_the_compaction(server, model):
    thread_id = server.start(config={"model_auto_compact_token_limit": 5000}, ephemeral=True)
    counted_turn(server, model, thread_id, "one", 6000)
    gate = model.stall("THE GIST")
    turn_id = server.begin(thread_id, "two")
    server.take(lambda m: "contextCompaction" in json.dumps(m))
    server.begin(thread_id, "meanwhile")
    gate.set()
    server.end_of(turn_id)
    (taken,) = checkpoints(server, thread_id)

    branch = server.fork(thread_id, checkpointId=taken["id"])["id"]
    restored = server.call(
        "thread/checkpoint/restore", threadId=thread_id, checkpointId=taken["id"]
    )

    assert server.texts(branch) == server.texts(thread_id) == [*dialogue("one"), "two"]
    assert server.turns(branch)[-1]["status"] == "interrupted"
    assert "meanwhile" in server.texts(restored["keptThreadId"])


def test_a_restore_that_a_bad_config_refuses_changes_nothing(server, site, model):
    thread_id = server.start(LONG, "two", ephemeral=True)
    compact(server, model, thread_id, "THE GIST")
    (taken,), before = checkpoints(server, thread_id), server.turns(thread_id)
    site.configure("not toml")

    refusal = server.refusal(
        "thread/checkpoint/restore", threadId=thread_id, checkpointId=taken["id"]
    )

    assert "config.toml" in refusal.message
    assert server.turns(thread_id) == before
    assert server.call("thread/loaded/list")["data"] == [thread_id]


def test_all_checkpoints_are_kept_and_come_25_a_page(server, model):
    thread_id = server.start()
    for number in range(27):
        counted_turn(server, model, thread_id, "more", 5000)
        compact(server, model, thread_id, f"gist {number}")
        if number == 12:
            thread_id = server.fork(thread_id)["id"]

    pages = server.pages("thread/checkpoint/list", threadId=thread_id)

    assert [len(page) for page in pages] == [25, 2]
    summaries = [taken["summary"] for page in pages for taken in page]
    assert summaries == [f"gist {number}" for number in reversed(range(27))]
    stale = server.refusal("thread/checkpoint/list", threadId=thread_id, cursor="x")
    assert stale.reason == "invalid-cursor"


def decision(server, thread_id, **params):
    return server.call("thread/fork", threadId=thread_id, excludeTurns=True, **params)["decision"]


def test_the_guard_judges_the_context_at_the_cut_against_the_childs_model(server, model):
    windows = {"model_context_windows": {"mock-model": 100_000, "large": 1_000_000}}
    thread_id = server.start(config=windows)
    assert decision(server, thread_id, maxTokens=0) == {
        "status": "fork",
        "maxTokens": 0,
        "parentTokens": None,
    }
    first = counted_turn(server, model, thread_id, "one", 80_000)["id"]
    text = [{"type": "input_text", "text": "x" * 20_000}]
    server.call(
        "thread/inject_items",
        threadId=thread_id,
        items=[{"type": "message", "role": "user", "content": text}],
    )

    at_limit = {"status": "fork", "maxTokens": 80_000, "parentTokens": 80_000}
    assert decision(server, thread_id, lastTurnId=first) == at_limit
    over = decision(server, thread_id)
    assert (over["status"], over["reason"]) == ("compact", "parent-too-large")
    assert 85_000 <= over["parentTokens"] < 85_010
    assert f"{over['parentTokens']} tokens" in over["message"]
    assert "80000" in over["message"]
    assert server.notice("warning", message=over["message"])
    assert decision(server, thread_id, model="large")["status"] == "fork"
    strict = {"fork.max_parent_tokens": 10, "fork.on_too_large": "isolate"}
    assert decision(server, thread_id, model="large", config=strict)["status"] == "skip"
    compact(server, model, thread_id, "gist")
    after = decision(server, thread_id)
    assert after["parentTokens"] == checkpoints(server, thread_id)[0]["tokensAfter"]


def test_a_fork_that_is_too_large_is_compacted_isolated_or_refused(server, site, model):
    parent = server.start(developerInstructions="BE KIND")
    counted_turn(server, model, parent, "one", 5000)

    refusal = server.refusal("thread/fork", threadId=parent, maxTokens=100, onTooLarge="refuse")
    assert (refusal.reason, len(site.rollouts())) == ("parent-too-large", 1)

    empty = server.fork(parent, maxTokens=100, onTooLarge="isolate")
    conversation, sent = context_of(server, model, empty["id"])
    assert (empty["forkedFromId"], conversation, "BE KIND" in sent) == (parent, [], True)

    child = server.fork(parent, maxTokens=100)["id"]
    server = site.restart(server)
    assert server.call("thread/resume", threadId=child)["thread"]["turns"] == server.turns(parent)
    model.script(*says("THE GIST"), completed())
    conversation, sent = context_of(server, model, child)
    assert (conversation, "THE GIST" in sent) == ([], True)
    server = site.restart(server)
    server.call("thread/resume", threadId=child)
    assert context_of(server, model, child)[0] == dialogue("probe")
    assert (len(checkpoints(server, child)), checkpoints(server, parent)) == (1, [])


def test_a_checkpoint_gives_its_whole_context_to_any_model_that_it_fits(server, site, model):
    site.configure("[model_context_windows]\nmock-model = 24000\nlarge = 50000\nsmall = 9000")
    thread_id = server.start()
    counted_turn(server, model, thread_id, "one", 19_400)
    guarded = server.fork(thread_id)["id"]
    counted_turn(server, model, thread_id, "two", 23_000)
    compact(server, model, thread_id, "THE GIST")
    at = {"threadId": thread_id, "checkpointId": checkpoints(server, thread_id)[0]["id"]}

    assert server.call("thread/checkpoint/read", **at)["fit"]["fits"]
    fit = server.call("thread/checkpoint/read", **at, model="small")["fit"]
    assert (fit["fits"], fit["contextWindow"]) == (False, 9000)
    assert [each["model"] for each in fit["largerModels"]] == ["mock-model", "large"]
    branch = server.fork(thread_id, checkpointId=at["checkpointId"])["id"]
    server.call("thread/settings/update", threadId=thread_id, model="small")
    tight = server.call("thread/fork", **at)
    assert (tight["model"], tight["decision"]["status"]) == ("small", "compact")
    server.call("thread/checkpoint/restore", **at)

    for each, name in ((tight["thread"]["id"], "large"), (thread_id, "mock-model"), (branch, None)):
        model.script(*says("re: three"), completed(23_500))
        server.turn(each, "three", model=name)
        assert model.requests[-1].conversation == [*dialogue("one", "two"), "three"]
    counted_turn(server, model, branch, "four", 24_000)
    assert checkpoints(server, branch) == []
    model.script(*says("THE GIST"), completed())
    assert context_of(server, model, branch)[0] == []
    server.turn(guarded, "three", model="large")
    assert model.requests[-1].conversation == [*dialogue("one"), "three"]
