"""A kill in a rewrite leaves the whole new thread or nothing, and a crash stays one in its copy."""

import re
import signal
import sys
from contextlib import suppress

import pytest

from tests.support.needs import needs_git
from tests.support.stepped_server import SteppedServer
from tests.support.tooling import will_call
from tests.support.undoing import Work, changed, git

pytestmark = [needs_git, pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")]


def test_a_kill_leaves_a_whole_thread_or_nothing(site, model):
    work = Work.start(SteppedServer(site), model, site.project)
    wrong = work.run("echo wrong > a.txt")
    later = work.run("echo later > b.txt")
    before = work.files(), work.turn_ids()

    def kill_after(*patterns):
        """Kill the server at the last of these steps, once it has met the others in their order."""
        left = list(patterns)

        def on_step(name):
            if left and re.match(left[0], name):
                left.pop(0)
            return not left and work.server.kill()

        return on_step

    storing = r"os\.(rename|link) .*/sessions/"
    in_workspace = (r"os\.(rename|link) .*/journal/", r"os\.rename")
    for steps in (in_workspace, [storing], (storing, r"os\.remove .*unstored")):
        assert len(work.call("tree")["data"]) == 1
        work.server.watch(kill_after(*steps))
        with suppress(AssertionError):  # the connection closed
            work.call("rewrite", drop=[wrong], files=True)
        assert work.server.is_killed
        work.server.stop()
        work.server = SteppedServer(site)
        assert (work.files(), work.turn_ids()) == before

    [new_id] = set(work.server.listed()) - {work.id}
    new = Work(work.server, model, work.server.read(new_id)["cwd"], new_id)
    work.call("delete")
    holders = {path.name for path in site.home.glob("snapshots/*/refs/threadfork/*/*")}
    assert (holders, list(site.home.glob("snapshots/*.unstored"))) == ({new_id}, [])
    assert len(git(site.project, "worktree", "list").splitlines()) == 2
    assert changed(new.call("workspace/diff")) == {"a.txt": "modified"}
    assert changed(new.rewind(later)) == {"b.txt": "modified"}
    assert not work.server.stop()


def test_the_copy_of_a_turn_that_a_crash_left_open_still_reads_as_a_crash(site, model):
    server = site.spawn()
    thread_id = server.start("one", sandbox="danger-full-access")
    endless = {"cmd": "echo on; while kill -0 $PPID; do sleep 1; done", "yield_time_ms": 10**6}
    will_call(model, "exec_command", endless)
    server.begin(thread_id, "two")
    server.notice("item/commandExecution/outputDelta")
    server.stop(signal.SIGKILL)
    server = site.spawn()
    first, crashed = server.turns(thread_id)

    made = server.call("thread/rewrite", threadId=thread_id, drop=[first["id"]])["thread"]

    assert (crashed["interruptedBy"], crashed["items"][-1]["interruption"]) == ("server", "cutOff")
    [copy] = server.turns(made["id"])
    assert (copy["interruptedBy"], copy["items"]) == ("server", crashed["items"])
    [warning] = server.call("thread/rewrite", threadId=thread_id, drop=[crashed["id"]])["warnings"]
    assert "any that their commands wrote" in warning
