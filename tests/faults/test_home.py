"""The files are the truth, whatever happens to the index or the home."""

import fcntl
import resource
import shutil
import signal
import sys

import pytest

from tests.support.wire import dialogue, text_input


def answers(server, thread_id):
    return (
        server.call("thread/list", sortKey="updated_at"),
        server.call("thread/list", archived=True, searchTerm="renamed"),
        server.call("thread/tree", threadId=thread_id),
        server.read(thread_id),
    )


def test_no_answer_changes_when_the_index_is_old_corrupt_or_gone(server, site):
    parent = server.start("one")
    server.stop()
    index = site.home / "index.sqlite"
    old = index.read_bytes()
    server = site.spawn()
    fork = server.fork(parent)["id"]
    server.turn(fork, "own")
    server.call("thread/name/set", threadId=parent, name="renamed")
    server.call("thread/archive", threadId=parent)
    server = site.restart(server)
    expected = answers(server, fork)

    for contents in (old, b"not a database" * 1000, old[:4096] + b"\xff" * len(old), None):
        server.stop()
        index.write_bytes(contents) if contents else index.unlink()
        server = site.spawn()
        assert answers(server, fork) == expected
    for path in site.home.glob("index.sqlite*"):
        path.unlink()
    assert answers(server, fork) == expected


def test_sigterm_does_not_wait_for_the_search_index(server, site):
    thread_id = server.start("needle")
    with (site.home / "search.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # so that the build cannot end
        search = server.send("thread/search", searchTerm="needle")
        server.listed()  # by which time the search has been read
        assert server.stop(signal.SIGTERM) == 0
    assert "stopping" in server.reply(search)["error"]["message"]

    (found,) = site.spawn().call("thread/search", searchTerm="needle")["data"]
    assert found["thread"]["id"] == thread_id


def test_a_copied_home_works_and_never_writes_to_the_original(server, site, tmp_path):
    fork = server.fork(server.start("one"))["id"]
    server.stop()
    original = site.stored_bytes()
    copy = shutil.copytree(site.home, tmp_path / "copy")

    server = site.spawn("--home", str(copy))
    server.call("thread/resume", threadId=fork)
    server.turn(fork, "own")

    assert server.texts(fork) == dialogue("one", "own")
    assert site.stored_bytes() == original


def test_a_missing_parent_is_reported_and_blocks_turns_until_it_is_back(server, site, tmp_path):
    parent = server.start("one")
    fork = server.fork(parent)["id"]
    server.turn(fork, "own")
    path = site.rollout(parent)
    aside = path.rename(tmp_path / path.name)

    thread = server.read(fork)
    page = server.call("thread/turns/list", threadId=fork)
    refusal = server.refusal("turn/start", threadId=fork, input=text_input("more"))

    assert [(gap["threadId"], gap["reason"]) for gap in thread["historyGaps"]] == [
        (parent, "missing")
    ]
    assert page["historyGaps"] == thread["historyGaps"]
    assert (refusal.reason, parent in refusal.message) == ("history-damaged", True)
    assert server.listed() == [fork]
    aside.rename(path)
    server.turn(fork, "more")
    assert server.texts(fork) == dialogue("one", "own", "more")


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_write_that_fails_says_why_and_writing_goes_on_later(server, site):
    thread_id = server.start("one")
    before = site.rollout(thread_id).read_bytes()
    limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (len(before) + 50, limit[1]))

    refusal = server.refusal("turn/start", threadId=thread_id, input=text_input("two"))

    assert (refusal.reason, "File too large" in refusal.message) == ("storage-failed", True)
    assert site.rollout(thread_id).read_bytes() == before
    assert server.texts(thread_id) == dialogue("one")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limit)
    server.turn(thread_id, "two")
    assert server.texts(thread_id) == dialogue("one", "two")


def test_a_damaged_header_never_loosens_a_threads_policies(server, site):
    thread_id = server.start("one")
    server.stop()
    path = site.rollout(thread_id)
    path.write_bytes(path.read_bytes().replace(b"mock-model", b"mock-modem", 1))
    server = site.spawn("-c", "sandbox_mode=danger-full-access")

    for method in ("thread/fork", "thread/resume"):
        result = server.call(method, threadId=thread_id)
        assert (result["sandbox"]["type"], result["approvalPolicy"]) == ("readOnly", "untrusted")
        assert "is damaged" in server.notice("warning")["message"]
        assert server.texts(result["thread"]["id"]) == dialogue("one")


def test_overrides_outlive_the_copied_settings_of_an_ephemeral_parent(server, site):
    ephemeral = server.fork(server.start("one"), ephemeral=True)["id"]
    server.call("thread/resume", threadId=ephemeral, sandbox="danger-full-access")
    fork = server.fork(ephemeral, sandbox="read-only")["id"]

    assert (
        site.restart(server).call("thread/resume", threadId=fork)["sandbox"]["type"] == "readOnly"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a lock to its descriptor")
def test_reading_the_lock_file_drops_no_lock(server, site):
    thread_id = server.start("one")
    lock_file = [{"type": "localImage", "path": str(site.home / "locks")}]
    server.refusal("turn/start", threadId=thread_id, input=lock_file)

    assert site.spawn().refusal("thread/delete", threadId=thread_id).reason == "thread-has-writer"
