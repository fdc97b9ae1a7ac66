"""A rewrite's files: its workspace, its conflicts, and the snapshots of the turns it copies."""

import subprocess

import pytest

from tests.support.model import MockModel
from tests.support.needs import needs_git
from tests.support.servers import Site
from tests.support.shapes import check_message
from tests.support.traces import files_with
from tests.support.undoing import LINES, Work, changed

pytestmark = needs_git


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with MockModel() as model, Site(tmp_path_factory.mktemp("a"), model.url, check_message) as site:
        yield site.spawn(), model


def replace_line(number, text):
    return f"*** Update File: a.txt\n@@\n line {number - 1}\n-line {number}\n+{text}"


def lines_with(**texts):
    found = LINES
    for text, number in texts.items():
        found = found.replace(f"line {number}\n", f"{text}\n")
    return found


def made_by(work, reply):
    return Work(work.server, work.model, reply["thread"]["cwd"], reply["thread"]["id"])


@pytest.mark.parametrize("has_git", [True, False])
def test_the_files_follow_the_turns_and_the_copies_outlive_the_original(shared, tmp_path, has_git):
    work = Work.start(*shared, tmp_path / "project", has_git=has_git)
    first = work.patch(replace_line(2, "first"))
    other = work.fork(workspace={"provider": "copy"})
    picked = other.patch(replace_line(18, "picked"))
    wrong = work.run("sed -i 's/^line 6$/wrong/' a.txt; echo x > wrong.txt; rm b.txt")
    work.edit("a.txt", "line 10\n", "mine\n")
    later = work.patch(replace_line(14, "later"))
    before = work.files()
    asked = {"drop": [wrong], "pick": [{"threadId": other.id, "turnId": picked}], "files": True}

    dry, done = work.call("rewrite", dryRun=True, **asked), work.call("rewrite", **asked)

    new = made_by(work, done)
    assert changed(dry) == changed(done)
    assert changed(done) == {"a.txt": "modified", "b.txt": "added", "wrong.txt": "deleted"}
    assert (work.files(), work.turn_ids()) == (before, [first, wrong, later])
    assert new.text("a.txt") == lines_with(first=2, mine=10, later=14, picked=18)
    blamed = work.server.call("thread/blame", path=str(work.folder / "a.txt"))["data"]
    assert [(each["threadId"], each["turnId"]) for each in blamed] == [
        (work.id, each) for each in (first, wrong, later)
    ]
    assert new.call("merge")["status"] == "merged"
    asked = str(work.model.requests[-1].body)  # for a summary of what the original lacks
    assert ("+picked" in asked, "+later" in asked) == (True, False)
    assert work.files() == new.files()
    for each in (work, other):
        each.call("delete")
    assert "+picked" in new.call("diff", turnId=picked)["diff"]
    at_later = new.fork(lastTurnId=later, workspace={"provider": "copy"})
    assert at_later.text("a.txt") == lines_with(first=2, mine=10, later=14)
    assert (new.rewind(later)["warnings"], new.text("a.txt")) == ([], lines_with(first=2, mine=10))


def test_the_turn_of_a_merge_can_be_dropped_also_once_it_is_copied(shared, tmp_path):
    work = Work.start(*shared, tmp_path / "project")
    first, fork = work.run("true"), work.fork()
    fork.run("echo x > merged.txt")
    fork.call("merge", summary="Added a file.")

    new = made_by(work, work.call("rewrite", drop=[first]))
    done = new.call("rewrite", drop=new.turn_ids(), files=True)

    assert changed(done) == {"merged.txt": "deleted"}


def test_a_conflict_names_the_turn_and_the_file_and_makes_nothing(shared, tmp_path):
    work = Work.start(*shared, tmp_path / "project")
    wrong = work.patch(replace_line(2, "wrong"))
    work.run("sed -i s/wrong/worse/ a.txt")

    done = work.call("rewrite", drop=[wrong], files=True)

    [detail] = done["conflictDetails"]
    assert (done["status"], done["thread"], done["conflicts"]) == ("conflict", None, ["a.txt"])
    assert (detail["turnId"], "worse" in detail["hunks"]) == (wrong, True)
    assert len(work.call("tree")["data"]) == 1


def test_without_files_the_model_is_told_and_a_squash_can_be_rewound(shared, tmp_path):
    work = Work.start(*shared, tmp_path / "project")
    forgotten = work.run("echo x > $(echo forgotten).txt")
    first = work.patch(replace_line(2, "first"))
    work.edit("a.txt", "line 10\n", "mine\n")
    last = work.run("echo new > new.txt")
    squash = [{"firstTurnId": first, "lastTurnId": last, "summary": "Two edits."}]

    new = made_by(work, work.call("rewrite", drop=[forgotten], squash=squash))
    work.call("delete")

    [squashed] = new.turn_ids()
    assert (new.folder, "- forgotten.txt" in new.told()) == (work.folder, True)
    assert changed(new.rewind(squashed)) == {"a.txt": "modified", "new.txt": "deleted"}
    assert (new.text("a.txt"), new.text("forgotten.txt")) == (lines_with(mine=10), "x\n")


def stored_objects(home):
    [store] = (each.parent for each in home.glob("snapshots/*/HEAD"))
    command = ["git", "-C", store, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(command, errors="replace")


def test_a_redaction_lists_the_snapshots_with_the_secret_and_keeps_none(site, model):
    work, secret = Work.start(site.spawn(), model, site.root / "repository"), "sk-9f3KQ7hush"
    work.run("echo before > b.txt")
    wrote = work.patch(f"*** Add File: conf/key.py\n+KEY = '{secret}'")
    work.run("rm conf/key.py")

    done = work.call("rewrite", redact=[secret])
    work.call("delete")

    assert done["remains"]["snapshots"] == [{"threadId": work.id, "paths": ["conf/key.py"]}]
    assert secret not in stored_objects(site.home)
    assert files_with(site.home, secret) == []
    fork = made_by(work, done).fork(lastTurnId=wrote)
    assert (fork.text("conf/key.py"), fork.text("b.txt")) == ("KEY = '[redacted]'\n", "before\n")


def test_a_secret_in_the_work_kept_of_a_removed_workspace_is_named_and_can_be_erased(site, model):
    work, secret = Work.start(site.spawn(), model, site.root / "project"), "sk-9f3KQ7hush"
    fork = work.fork()
    fork.run(f"echo {secret} | tee key.txt key.log")
    fork.call("workspace/remove", confirmPath=str(fork.folder), force=True)

    [warning] = fork.call("rewrite", redact=[secret])["warnings"]
    assert warning.endswith(f"--discard THREAD`: {fork.id}")
    fork.call("delete")
    assert secret in stored_objects(site.home)
    assert not fork.call("workspace/remove", confirmPath=str(fork.folder), discard=True)["recovery"]
    assert secret not in stored_objects(site.home)
    assert files_with(site.home, secret) == []
