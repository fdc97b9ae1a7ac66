"""A thread has no more authority than its user has knowingly given it."""

import json

import pytest

from tests.support.needs import needs_bubblewrap
from tests.support.tooling import run

pytestmark = needs_bubblewrap


def authority(opened):
    return opened["sandbox"]["type"], opened["approvalPolicy"], opened["thread"]["unconfined"]


def test_full_access_from_a_flag_ends_with_the_server(site):
    site.configure('sandbox_mode = "workspace-write"\napproval_policy = "on-request"')
    server = site.spawn("--yolo", "app-server")
    thread_id = server.start("one")
    echoed = {"sandboxPolicy": {"type": "dangerFullAccess"}}
    last = server.turn(thread_id, "two", **echoed)["id"]
    server.call("thread/revert", threadId=thread_id, beforeTurnId=last)
    fork = server.call("thread/fork", threadId=thread_id)
    assert authority(fork) == ("dangerFullAccess", "never", True)

    server = site.restart(server)

    for each in (thread_id, fork["thread"]["id"]):
        assert authority(server.call("thread/resume", threadId=each)) == (
            "workspaceWrite",
            "on-request",
            False,
        )


def test_a_stored_thread_goes_back_to_what_it_had(site, server):
    thread_id = server.start("one", approvalPolicy="untrusted")
    flags = {"sandbox_mode": "danger-full-access", "approval_policy": "never"}
    assert server.call("thread/resume", threadId=thread_id, config=flags)["thread"]["unconfined"]

    resumed = site.restart(server).call("thread/resume", threadId=thread_id)

    assert authority(resumed) == ("readOnly", "untrusted", False)


@pytest.mark.parametrize("by_param", [True, False])
def test_full_access_that_was_chosen_lasts_and_shows(site, by_param):
    site.configure("" if by_param else 'sandbox_mode = "danger-full-access"')
    server = site.spawn()
    server.start("one", sandbox="danger-full-access" if by_param else None)

    (listed,) = site.restart(server).call("thread/list")["data"]

    assert listed["unconfined"]


def test_the_folder_that_an_imported_file_names_is_not_writable_until_it_is_picked(site, model):
    site.configure('sandbox_mode = "workspace-write"')
    header = {"type": "session", "version": 3, "id": "a", "cwd": str(site.root)}
    said = {
        "type": "message",
        "id": "b",
        "parentId": None,
        "message": {"role": "user", "content": "hi"},
    }
    source = site.project / "session.jsonl"
    source.write_text(f"{json.dumps(header)}\n{json.dumps(said)}\n")
    server = site.spawn()
    thread_id = server.call("thread/import", path=str(source))["data"][0]["threadId"]

    resumed = server.call("thread/resume", threadId=thread_id, sandbox="workspace-write")
    fork = server.fork(thread_id)["id"]
    for each in (thread_id, fork):
        run(server, model, each, "touch made")
    assert (resumed["sandbox"]["type"], (site.root / "made").exists()) == ("readOnly", False)
    assert "imported" in server.notice("warning", threadId=thread_id)["message"]

    server.call("thread/resume", threadId=thread_id, cwd=str(site.root))
    server = site.restart(server)
    server.call("thread/resume", threadId=thread_id)
    run(server, model, thread_id, "touch made")
    assert (site.root / "made").exists()
