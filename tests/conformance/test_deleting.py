"""`thread/delete`."""

from uuid import uuid4

import pytest

from tests.support.wire import dialogue


def delete(server, thread_id):
    request_id = server.send("thread/delete", threadId=thread_id)
    assert server.result(request_id) == {}
    server.notice("thread/deleted", threadId=thread_id)
    order = [message.get("method") or message["id"] for message in server.log]
    assert "thread/deleted" in order[order.index(request_id) :]


def test_a_deleted_thread_is_unloaded_and_no_method_knows_it(server, site):
    other, thread_id = server.start("other"), server.start("one")

    delete(server, thread_id)

    server.notice("thread/status/changed", threadId=thread_id, status={"type": "notLoaded"})
    assert server.listed() == server.call("thread/loaded/list")["data"] == [other]
    assert site.rollouts() == [site.rollout(other)]
    for method in ("thread/delete", "thread/resume", "thread/fork", "thread/archive"):
        refusal = server.refusal(method, threadId=thread_id)
        assert refusal.message == f"no rollout found for thread id {thread_id}"
    assert server.refusal("thread/read", threadId=thread_id).message.startswith("thread not loaded")
    assert server.refusal("thread/delete", threadId=str(uuid4())).code == -32600
    assert server.refusal("thread/delete", threadId="x").message.startswith("invalid thread id")


def test_a_thread_can_be_deleted_when_new_archived_or_running(server, site, model):
    new, archived, running = server.start(), server.start("one"), server.start("one")
    server.call("thread/archive", threadId=archived)
    model.stall()
    turn_id = server.begin_streaming(running, "slow")

    for thread_id in (new, archived, running):
        delete(server, thread_id)

    assert server.end_of(turn_id)["status"] == "interrupted"
    assert server.listed() == server.listed(archived=True) == site.rollouts() == []
    assert server.call("thread/loaded/list")["data"] == []


def test_a_thread_that_another_server_has_loaded_cannot_be_deleted(server, site):
    thread_id = server.start("one")
    second = site.spawn()

    refusal = second.refusal("thread/delete", threadId=thread_id)

    assert refusal.message == f"thread {thread_id} already has an active writer"
    server.call("thread/archive", threadId=thread_id)
    delete(second, thread_id)
    assert site.rollouts() == []


@pytest.mark.extension
def test_a_parent_can_be_deleted_and_stays_in_the_tree_without_its_name(server, site, model):
    parent = server.start("one")
    fork = server.fork(parent)["id"]
    server.call("thread/name/set", threadId=parent, name="private")

    delete(server, parent)

    tree = server.call("thread/tree", threadId=fork)["data"]
    assert [(node["id"], node["deleted"], node["name"], node["preview"]) for node in tree] == [
        (parent, True, None, ""),
        (fork, False, None, "one"),
    ]
    assert server.listed() == [fork]
    for method in ("thread/delete", "thread/resume", "thread/fork", "thread/read", "thread/repair"):
        assert server.refusal(method, threadId=parent).reason == "thread-not-found"
    server.turn(fork, "own")
    assert model.requests[-1].conversation == [*dialogue("one"), "own"]


@pytest.mark.extension
def test_an_ephemeral_thread_can_be_deleted(server):
    thread_id = server.start("one", ephemeral=True)
    fork = server.fork(thread_id, ephemeral=True)["id"]

    delete(server, thread_id)

    assert server.call("thread/loaded/list")["data"] == [fork]
    assert server.texts(fork) == dialogue("one")
