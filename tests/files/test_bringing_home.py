"""`thread/merge`: a fork's summary and its files reach its parent, and go back, together."""

import shutil
from pathlib import Path

import pytest

from tests.support.model import Status
from tests.support.needs import needs_git
from tests.support.undoing import Work, changed

pytestmark = needs_git
STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def work(site, model):
    work = Work.start(site.spawn(), model, site.project)
    work.server.turn(work.id, "before the fork")
    return work


def test_a_summary_covers_what_is_new_outlives_its_fork_and_is_undone_with_the_files(work, model):
    fork, before = work.fork(name="idea"), (work.files(), work.turn_ids())
    fork.run("echo first > b.txt")
    model.reply("a draft")
    draft = fork.call("merge", dryRun=True)
    assert (draft["summary"], changed(draft)) == ("a draft", {"b.txt": "modified"})
    assert "before the fork" not in str(model.requests[-1].body)
    assert (work.files(), work.turn_ids()) == before

    merged = fork.call("merge", summary="as edited", expected=draft["token"])
    heading, summary = work.server.texts(work.id)[-2:]
    assert (summary, work.text("b.txt")) == ("as edited", "first\n")
    assert all(part in heading for part in ("idea", "> echo first", "modified: b.txt"))
    assert changed(work.call("diff", turnId=work.turn_ids()[-1])) == {"b.txt": "modified"}
    assert fork.call("merge")["operationId"] is None

    undone = fork.undo(merged)
    assert (work.files(), work.turn_ids()) == before
    assert work.log() == fork.log() == [("undo", False), ("merge", True)]
    work.undo(undone)
    fork.server.turn(fork.id, "second")
    model.reply("the rest")
    assert fork.call("merge")["files"] == []
    assert "echo first" not in str(model.requests[-1].body)
    assert work.server.turns(work.id)[-1]["usage"]["totalTokens"] == 107

    fork.call("delete")
    told = work.told()
    assert (told.count("as edited"), told.count("the rest")) == (1, 1)


def test_a_conflict_merges_neither_and_a_dead_model_stops_neither(work, model):
    fork, turn_ids = work.fork(), work.turn_ids()
    fork.run("echo fork > b.txt")
    work.edit("b.txt", "b", "mine")
    asked = len(model.requests)
    for given in ({}, {"summary": "mine"}):
        refused = fork.call("merge", **given)
        assert (refused["status"], refused["summary"]) == ("conflict", None)
    assert (work.turn_ids(), work.log(), len(model.requests)) == (turn_ids, [], asked)

    work.edit("b.txt", "mine", "b")
    model.script(Status(401))
    merged = fork.call("merge")
    assert "re: echo fork" in merged["summary"]
    assert ("no summary" in merged["warnings"][0], work.text("b.txt")) == (True, "fork\n")


def test_a_busy_parent_gets_the_files_at_once_and_the_summary_when_it_can(site, work, model):
    server, other = work.server, site.spawn()
    fork = work.fork()
    fork.run("echo fork > b.txt")
    gate = model.stall()
    running = server.begin_streaming(work.id, "meanwhile")
    assert "running turn" in fork.call("merge", summary="one")["warnings"][0]
    assert work.text("b.txt") == "fork\n"
    gate.set()
    server.end_of(running)
    assert server.notice("turn/completed", threadId=work.id)["turn"]["items"][0]["text"] == "one"

    gate = model.stall()
    running = server.begin_streaming(work.id, "once more")
    merged = other.call("thread/merge", threadId=fork.id, summary="two")
    gate.set()
    server.end_of(running)
    assert "before its next turn" in merged["warnings"][0]
    work.told()
    assert server.texts(work.id)[-3:] == ["two", "next", "re: next"]
    assert not list(site.home.glob("operations/waiting/*"))


def test_both_servers_announce_a_summary_for_a_thread_that_passed_between_them(site, work):
    other, fork = site.spawn(), work.fork(workspace=None)
    other.call("thread/resume", threadId=work.id)

    fork.call("merge", summary="learned")

    for each in (work.server, other):
        assert each.notice("turn/completed", threadId=work.id)["turn"]["id"] == work.turn_ids()[-1]


def test_a_summary_alone_goes_from_any_thread_to_any_other(work, model):
    server, fork = work.server, work.fork()
    fork.run("echo fork > b.txt")
    stranger, aside = server.start("one"), server.fork(work.id, ephemeral=True)["id"]
    server.turn(aside, "a question")

    for source, into in ((fork.id, stranger), (aside, work.id), (stranger, aside)):
        before = server.texts(into)
        merged = server.call("thread/merge", threadId=source, intoThreadId=into)
        assert server.texts(into)[-1] == merged["summary"] != before[-1]
        server.call("thread/operation/undo", threadId=into, operationId=merged["operationId"])
        assert server.texts(into) == before
    assert work.text("b.txt") == "b\n"
    assert work.refusal("merge").reason == "not-a-fork"
    assert fork.refusal("merge", intoThreadId=stranger, files=True).reason == "conflicting-params"

    work.call("delete")
    assert (fork.call("merge")["summary"], work.text("b.txt")) == (None, "fork\n")


def test_a_plain_fork_merges_the_workspace_that_it_shares_only_if_asked(work):
    owner = work.fork()
    plain = owner.fork(workspace=None)
    plain.run("echo plain > b.txt")
    assert plain.call("merge", summary="aside")["files"] == []

    merged = plain.call("merge", summary="all of it", files=True)
    assert (work.text("b.txt"), work.server.texts(owner.id)[-1]) == ("plain\n", "all of it")
    assert (work.log(), "modified: b.txt" in work.told()) == ([("merge", False)], True)
    plain.undo(merged)
    assert (work.text("b.txt"), work.server.texts(owner.id)[-1]) == ("b\n", "aside")


def test_a_stored_summary_that_a_crash_tore_is_made_whole_and_stored_tries_open(site, work):
    merge = (STORED / "waiting-merge.json").read_text().replace("THREAD", work.id)
    waiting = site.home / f"operations/waiting/{work.id}_01a2ce02-462e-7730-b9a6-876c45c6be4b"
    rollout, server = Path(work.call("read")["thread"]["path"]), work.server
    shutil.copytree(STORED / "tries", site.home / "tries")
    waiting.parent.mkdir(parents=True)
    for lost in (0, 2):
        server.stop()
        lines = rollout.read_bytes().splitlines(keepends=True)
        rollout.write_bytes(b"".join(lines[: len(lines) - lost]))
        waiting.write_text(merge)
        server = work.server = site.spawn()
        assert server.texts(work.id)[2:] == ["The fork is merged.", "What it learned."]
    assert (server.turns(work.id)[-1]["status"], work.log()) == ("completed", [("merge", False)])

    (found,) = server.call("try/list", cwd="/home/user/project/src")["data"]
    assert [(each["rank"], each["cleared"]) for each in found["tries"]] == [(2, True), (1, False)]
