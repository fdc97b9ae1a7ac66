"""A disk that is really full, or really read-only.

Each test runs under the limits of a process, and again on a mount where mounts are permitted.
"""

import sys
from pathlib import Path

import pytest

from tests.support.disks import LimitedDisk, MountedDisk, can_mount
from tests.support.traces import files_with
from tests.support.wire import dialogue, text_input

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")

PAGES = "x" * 9000  # more than a file's last block can have free


@pytest.fixture(params=[LimitedDisk, MountedDisk] if can_mount() else [LimitedDisk])
def disk(request, site):
    with request.param(site.root / "disk") as disk:
        (disk.outside / "config.toml").write_bytes(site.config.read_bytes())
        yield disk


def assert_fails(server, why, method, **params):
    refusal = server.refusal(method, **params)
    assert (refusal.reason, why in refusal.message) == ("storage-failed", True), refusal.message


def assert_reads_work(server, parent, fork):
    assert server.listed() == [fork, parent]
    assert server.texts(fork) == dialogue("one")
    assert len(server.call("thread/tree", threadId=fork)["data"]) == 2
    assert len(server.call("thread/search", searchTerm="one")["data"]) == 2
    ephemeral = server.fork(parent, ephemeral=True)["id"]
    assert server.turn(ephemeral, "in memory")["status"] == "completed"
    server.call("thread/delete", threadId=ephemeral)


def test_on_a_full_disk_writes_say_why_reads_work_and_room_is_all_that_it_takes(site, disk):
    server = disk.spawn(site)
    parent = server.start("one")
    fork, new = server.fork(parent)["id"], server.start()
    disk.fill()

    for thread_id in (parent, new):
        assert_fails(server, disk.FULL, "turn/start", threadId=thread_id, input=text_input(PAGES))
    assert_fails(server, disk.FULL, "thread/fork", threadId=parent)
    assert_fails(server, disk.FULL, "thread/delete", threadId=parent)
    assert_reads_work(server, parent, fork)
    assert_reads_work(disk.spawn(site), parent, fork)
    assert list(disk.outside.rglob(".*.tmp")) == []

    disk.make_room()
    for thread_id in (parent, new):
        server.turn(thread_id, "two")
    assert server.stop() == 0
    server = disk.spawn(site)
    assert (server.texts(parent), server.texts(new)) == (dialogue("one", "two"), dialogue("two"))
    assert not server.read(parent)["historyGaps"]


def test_a_turn_that_the_disk_cuts_short_fails_and_says_why(site, model, disk):
    server = disk.spawn(site)
    thread_id = server.start("one")
    gate = model.stall(PAGES)
    turn_id = server.begin_streaming(thread_id, "two")
    disk.fill()
    gate.set()

    turn = server.end_of(turn_id)

    assert (turn["status"], disk.FULL in turn["error"]["message"]) == ("failed", True)
    disk.make_room()
    server.turn(thread_id, "three")
    assert model.requests[-1].conversation == [*dialogue("one"), "two", "three"]
    thread = disk.spawn(site).read(thread_id)
    assert (len(thread["turns"]), thread["historyGaps"] or []) == (3, [])


def test_delete_works_on_a_full_disk_and_leaves_no_word_in_the_index(site, disk):
    server = disk.spawn(site)
    thread_id = server.start("SECRET")
    server.call("thread/search", searchTerm="SECRET")
    assert server.stop() == 0
    disk.fill()
    server = disk.spawn(site)
    assert server.listed() == [thread_id]

    server.call("thread/delete", threadId=thread_id)

    assert files_with(disk.outside, "SECRET") == []


def test_a_delete_after_the_disk_was_full_reaches_the_index_that_was_given_up(site, disk):
    server = disk.spawn(site)
    thread_id = server.start("SECRET")
    disk.fill()
    for number in range(5):
        server.reply(server.send("thread/name/set", threadId=thread_id, name=f"{number}"))
    disk.make_room()

    server.call("thread/delete", threadId=thread_id)

    assert files_with(disk.outside, "SECRET") == []


def test_a_read_only_home_is_read_and_written_to_again_once_it_can_be(site, disk):
    server = disk.spawn(site)
    parent = server.start("one")
    fork = server.fork(parent)["id"]
    assert server.stop() == 0
    disk.set_writable(False)
    server = disk.spawn(site)

    assert_reads_work(server, parent, fork)
    assert_fails(server, disk.READ_ONLY, "thread/start")
    for method in ("resume", "fork", "archive", "delete", "name/set"):
        assert_fails(server, disk.READ_ONLY, f"thread/{method}", threadId=parent, name="x")

    disk.set_writable(True)
    server.call("thread/resume", threadId=fork)
    server.turn(fork, "own")
    second = disk.spawn(site)
    assert second.texts(fork) == dialogue("one", "own")
    assert second.refusal("thread/delete", threadId=fork).reason == "thread-has-writer"
    assert second.stop() == 0
    for thread_id in (fork, parent):
        server.call("thread/delete", threadId=thread_id)
    assert files_with(disk.outside, '"one"') == []


@pytest.mark.parametrize("is_ignored", [True, False])
def test_a_workspace_whose_output_has_filled_the_disk_can_be_removed(site, is_ignored):
    with MountedDisk(site.root / "disk") as disk:
        (disk.outside / "config.toml").write_bytes(site.config.read_bytes())
        project, server = disk.path / "project", disk.spawn(site)
        (disk.outside / "project").mkdir()
        (disk.outside / "project/.gitignore").write_text("filler\n" * is_ignored)
        config = {"workspaces.root": str(disk.path / "forks")}
        parent = server.start("one", cwd=str(project), config=config)
        fork = server.fork(parent, workspace={"provider": "copy"}, config=config)
        folder = disk.outside / Path(fork["cwd"]).relative_to(disk.path)
        disk.fill()
        size = (disk.outside / "filler").rename(folder / "filler").stat().st_size
        removal = {"threadId": fork["id"], "confirmPath": fork["cwd"]}
        if not is_ignored:
            assert server.refusal("thread/workspace/remove", **removal).reason == "unmerged-changes"

        removed = server.call("thread/workspace/remove", **removal, force=not is_ignored)

        assert (removed["workspaceFork"]["status"], folder.exists()) == ("removed", False)
        assert removed["recovery"]
        if is_ignored:
            assert [path.stat().st_size for path in disk.outside.rglob("filler")] == [size]
        server.stop()


# A limit on a process leaves no way to make room. `.ci/run` says so where mounts are refused.
test_a_workspace_whose_output_has_filled_the_disk_can_be_removed.__test__ = can_mount()
