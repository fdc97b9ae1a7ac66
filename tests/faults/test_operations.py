"""A kill at each step of a rewind, an update, a merge and an undo leaves all of it or none."""

import sys
from contextlib import suppress
from itertools import count

import pytest

from tests.support.needs import needs_git
from tests.support.stepped_server import SteppedServer
from tests.support.undoing import Work

pytestmark = [needs_git, pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")]


def rewind(work):
    turn = work.run("echo agent > a.txt; rm b.txt")
    return work, "rewind", {"beforeTurnId": turn}


def undo_with_later_turns(work):
    done = work.rewind(work.run("echo agent > a.txt; rm b.txt"))
    work.run("true")
    return work, "operation/undo", {"operationId": done["operationId"]}


def update(work):
    work.run("true")
    fork = work.fork()
    work.run("echo source > a.txt; rm b.txt")
    return fork, "workspace/update", {}


def merge_with_a_summary(work):
    work.run("true")
    fork = work.fork()
    fork.run("echo fork > a.txt; rm b.txt")
    return fork, "merge", {"summary": "It changed two files."}


def undo_of_a_summary(work):
    fork, method, params = merge_with_a_summary(work)
    return fork, "operation/undo", {"operationId": fork.call(method, **params)["operationId"]}


@pytest.mark.parametrize(
    "prepare", [rewind, undo_with_later_turns, update, merge_with_a_summary, undo_of_a_summary]
)
def test_a_kill_at_any_step_leaves_all_or_nothing(site, model, prepare):
    server = SteppedServer(site)
    main = Work.start(server, model, site.project)
    work, method, params = prepare(main)

    def state():
        own = work.call("workspace/diff")["files"] if work is not main else None
        family = len(work.call("tree")["data"])
        return main.files(), work.files(), main.turn_ids(), own, main.log(), work.log(), family

    def kill_at(step):
        steps = count(1)
        renames = lambda name: name.startswith(("os.rename", "os.link"))  # noqa: E731
        return lambda name: renames(name) and next(steps) == step and work.server.kill()

    before = state()
    for step in count(1):
        work.server.watch(kill_at(step))
        with suppress(AssertionError):  # the connection closed
            work.call(method, **params)
        assert work.server.is_killed, "it must be decided before its last step"
        work.server.stop()
        main.server = work.server = SteppedServer(site)
        if (after := state()) != before:
            break

    assert step > 3
    latest = work.call("operation/list")["data"][0]
    assert work.undo({"operationId": latest["id"]})["status"] == "undone"
    assert state()[:4] == before[:4]
    assert after[:2] != before[:2]
    assert (after[2] != before[2]) == (prepare is not update)
    assert after[-1] - before[-1] == (prepare is undo_with_later_turns)
    assert not work.server.stop()
