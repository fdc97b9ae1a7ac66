"""A gap is reported and stops turns, until the file is back or the loss is accepted."""

import json
import shutil

from tests.support.operations import with_image
from tests.support.tooling import results, will_call
from tests.support.wire import dialogue, text_input

NOTICE = "are missing"


def lose_lines(path, *words):
    lines = path.read_bytes().splitlines(keepends=True)
    kept = [line for line in lines if not any(word.encode() in line for word in words)]
    assert len(kept) < len(lines)
    path.write_bytes(b"".join(kept))


def assert_refused(server, thread_id):
    refusal = server.refusal("turn/start", threadId=thread_id, input=text_input("refused"))
    assert (refusal.reason, "thread/repair" in refusal.message) == ("history-damaged", True)


def repair(server, thread_id):
    gaps = server.call("thread/repair", threadId=thread_id)["thread"]["historyGaps"]
    return [(gap["threadId"], gap["reason"]) for gap in gaps or ()]


def told(server, model, thread_id):
    """The conversation that one more turn sends, and how often the model is told of a loss."""
    assert server.turn(thread_id, "next")["status"] == "completed"
    seen = model.requests[-1]
    return seen.conversation[:-1], json.dumps(seen.body).count(NOTICE)


def test_a_repair_changes_one_thread_lasts_and_is_inherited(server, site, model):
    parent = server.start("one", "two")
    fork, sibling = server.fork(parent)["id"], server.fork(parent)["id"]
    lose_lines(site.rollout(parent), "re: one")
    damaged, surviving = site.rollout(parent).read_bytes(), ["one", *dialogue("two")]
    assert_refused(server, fork)

    assert repair(server, fork) == [(parent, "damaged")]
    assert repair(server, fork) == []

    assert site.rollout(parent).read_bytes() == damaged
    assert_refused(server, sibling)
    assert told(server, model, server.fork(fork)["id"]) == (surviving, 1)
    for thread_id in (parent, fork):
        server.call("thread/archive", threadId=thread_id)
    assert server.stop() == 0
    server = site.spawn("--home", str(site.home.rename(site.root / "moved")))
    server.call("thread/unarchive", threadId=fork)
    server.call("thread/resume", threadId=fork)
    assert told(server, model, fork) == (surviving, 1)
    server.call("thread/delete", threadId=parent)
    assert told(server, model, fork) == ([*surviving, *dialogue("next")], 1)
    assert [gap["threadId"] for gap in server.read(fork)["historyGaps"]] == [parent]


def test_a_lost_parent_can_be_accepted_and_still_heals_when_it_is_back(server, site, model):
    parent = server.start("one")
    fork = server.fork(parent)["id"]
    server.turn(fork, "own")
    path = site.rollout(parent)
    aside = path.rename(site.root / "aside")

    assert repair(server, fork) == [(parent, "missing")]
    assert told(server, model, fork) == (dialogue("own"), 1)
    aside.rename(path)

    assert not server.read(fork)["historyGaps"]
    assert told(server, model, fork)[0] == dialogue("one", "own", "next")


def test_damage_in_another_turn_is_refused_again(server, site):
    thread_id = server.start("one", "two")
    lose_lines(site.rollout(thread_id), "re: one")
    repair(server, thread_id)

    lose_lines(site.rollout(thread_id), "re: two")

    assert_refused(server, thread_id)


def test_more_damage_in_the_same_place_is_refused_again(server, site):
    parent = server.start("one", "two", "three")
    fork = server.fork(parent)["id"]
    path = site.rollout(parent)
    whole = path.read_bytes()

    for harm in (
        lambda: lose_lines(path, "re: one"),
        lambda: lose_lines(path, '"one"'),
        lambda: path.write_bytes(whole[: whole.index(b"re: three")]),
        lambda: path.write_bytes(whole[: whole.index(b"re: two")]),
    ):
        harm()
        assert_refused(server, fork)
        assert repair(server, fork)


def test_lost_blobs_and_half_a_tool_call_give_well_formed_requests(server, site, model):
    thread_id = server.start(sandbox="danger-full-access")
    for call_id, command in (("big", "seq 9000"), ("uncalled", "true"), ("unanswered", "true")):
        will_call(model, "exec_command", {"cmd": command}, call_id)
    server.turn(thread_id, with_image("look", b"pixels"))
    assert server.stop() == 0
    shutil.rmtree(site.home / "blobs")
    path = site.rollout(thread_id)
    context = [line for line in path.read_text().splitlines() if '"type":"context"' in line]
    call, _ = (line for line in context if "uncalled" in line)
    _, result = (line for line in context if "unanswered" in line)
    lose_lines(path, call, result)
    server = site.spawn()
    server.call("thread/resume", threadId=thread_id)
    assert_refused(server, thread_id)

    repair(server, thread_id)

    assert told(server, model, thread_id) == (["look(An image is lost here.)", "re: look"], 1)
    assert "lost" in results(model.requests[-1])[0]
    assert model.rejected == []


def test_a_thread_whose_instructions_are_lost_can_be_repaired(server, site, model):
    thread_id = server.start("one", baseInstructions="Be brief. " * 200)
    assert server.stop() == 0
    shutil.rmtree(site.home / "blobs")
    server = site.spawn()
    assert server.refusal("thread/resume", threadId=thread_id).reason == "history-damaged"

    repair(server, thread_id)

    server.call("thread/resume", threadId=thread_id)
    assert told(server, model, thread_id)[0] == dialogue("one")
