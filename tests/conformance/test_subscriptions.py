"""Unsubscribing, unloading, and a thread's metadata."""

import pytest

from tests.support.wire import dialogue

AT_ONCE = ("-c", "thread_unload_delay_secs=0")


def test_a_thread_without_subscribers_is_unloaded_and_free_for_another_server(site):
    server = site.spawn(*AT_ONCE)
    thread_id = server.start("one")

    assert server.call("thread/unsubscribe", threadId=thread_id) == {"status": "unsubscribed"}

    server.notice("thread/closed", threadId=thread_id)
    assert server.call("thread/loaded/list")["data"] == []
    assert server.call("thread/unsubscribe", threadId=thread_id) == {"status": "notLoaded"}
    assert site.spawn().call("thread/resume", threadId=thread_id)["thread"]["id"] == thread_id


def test_a_running_turn_is_finished_unheard_before_its_thread_is_unloaded(site, model):
    server, gate = site.spawn(*AT_ONCE), model.stall()
    thread_id = server.start()
    server.begin_streaming(thread_id, "slow")

    server.call("thread/unsubscribe", threadId=thread_id)
    assert server.call("thread/unsubscribe", threadId=thread_id) == {"status": "notSubscribed"}
    gate.set()

    server.notice("thread/closed", threadId=thread_id)
    assert server.notices("turn/completed") == []
    assert server.texts(thread_id) == ["slow", "so far"]


def test_a_delay_keeps_the_thread_loaded(site):
    server = site.spawn("-c", "thread_unload_delay_secs=3600")
    thread_id = server.start("one")

    server.call("thread/unsubscribe", threadId=thread_id)

    assert server.read(thread_id)["status"] == {"type": "idle"}
    server.call("thread/resume", threadId=thread_id)
    server.turn(thread_id, "two")
    assert server.texts(thread_id) == dialogue("one", "two")


def test_git_information_is_patched_and_kept(server, site):
    thread_id = server.start("one")

    def patch(**fields):
        thread = server.call("thread/metadata/update", threadId=thread_id, gitInfo=fields)["thread"]
        return {name: value for name, value in thread["gitInfo"].items() if value}

    assert patch(branch="main", sha="abc") == {"branch": "main", "sha": "abc"}
    assert patch(sha=None) == {"branch": "main"}
    assert (
        "at least one field" in server.refusal("thread/metadata/update", threadId=thread_id).message
    )
    assert site.restart(server).read(thread_id)["gitInfo"]["branch"] == "main"


@pytest.mark.extension
def test_a_remotes_credentials_are_not_stored(server, site):
    thread_id = server.start()
    for given, kept in [
        ("git@example.com:a/b.git", "git@example.com:a/b.git"),
        ("ssh://git@example.com/b", "ssh://git@example.com/b"),
        ("https://hunter2@example.com/b", "https://example.com/b"),
        ("https://me:hunter2@example.com/b", "https://example.com/b"),
    ]:
        result = server.call(
            "thread/metadata/update", threadId=thread_id, gitInfo={"originUrl": given}
        )
        assert result["thread"]["gitInfo"]["originUrl"] == kept
    server.turn(thread_id, "one")

    assert server.read(thread_id)["gitInfo"]["originUrl"] == kept
    assert b"hunter2" not in site.stored_bytes()


@pytest.mark.extension
def test_a_threads_own_config_outlasts_its_unloading(server, model):
    config = {"model_providers.own.base_url": model.url}
    thread_id = server.start("one", modelProvider="own", config=config)
    server.call("thread/unsubscribe", threadId=thread_id)
    server.notice("thread/closed")

    server.call("thread/resume", threadId=thread_id)

    assert server.turn(thread_id, "two")["status"] == "completed"
