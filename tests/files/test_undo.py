"""What turns changed, rewinds, updates and the log of operations, over the wire."""

import os
import signal
from base64 import b64decode

import pytest

from tests.support.compacting import checkpoints, compact, counted_turn
from tests.support.model import MockModel, completed, says
from tests.support.needs import needs_git
from tests.support.servers import Site
from tests.support.shapes import check_message
from tests.support.tooling import will_call
from tests.support.undoing import LINES, Work, changed, git

pytestmark = needs_git

PATCH_LINE_2 = "*** Update File: a.txt\n@@\n line 1\n-line 2\n+agent\n line 3"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with MockModel() as model, Site(tmp_path_factory.mktemp("a"), model.url, check_message) as site:
        yield site.spawn(forkApi=True), model


@pytest.fixture
def work(shared, tmp_path):
    return Work.start(*shared, tmp_path / "project")


def named(reply, words):
    """The paths that the warning with these words names."""
    found = [each.rpartition(": ")[2] for each in reply["warnings"] if words in each]
    return found[0].split(", ") if found else []


@pytest.mark.parametrize("has_git", [True, False])
def test_a_rewind_reverses_the_agents_work_alone_and_can_be_undone(shared, tmp_path, has_git):
    work = Work.start(*shared, tmp_path / "project", has_git=has_git)
    kept = work.run("echo kept > kept.txt")
    first = work.patch(PATCH_LINE_2)
    work.edit("a.txt", "line 10", "between")
    second = work.run("rm b.txt; mkdir d; echo x > d/new; chmod 600 d/new; ln -s a.txt link")
    work.edit("a.txt", "line 18", "since")
    before = work.files()

    preview = work.rewind(first, dryRun=True)
    assert (work.files(), work.log(), preview["operationId"]) == (before, [], None)
    done = work.rewind(first, expected=preview["token"])

    assert (done["status"], done["warnings"], done["turnsDropped"]) == ("rewound", [], 2)
    assert changed(done) == changed(preview)
    assert changed(done) == {
        "a.txt": "modified",
        "b.txt": "added",
        "d/new": "deleted",
        "link": "deleted",
    }
    assert work.text("a.txt") == LINES.replace("line 10", "between").replace("line 18", "since")
    assert (work.turn_ids(), (work.folder / "d").exists()) == ([kept], False)
    rewound, undo = work.files(), work.undo(done)
    assert (work.files(), work.turn_ids(), undo["keptThreadId"]) == (
        before,
        [kept, first, second],
        None,
    )
    assert (
        work.refusal("operation/undo", operationId=done["operationId"]).reason == "already-undone"
    )
    work.undo(undo)
    assert (work.files(), work.turn_ids()) == (rewound, [kept])
    assert work.log() == [("undo", False), ("undo", True), ("rewind", False)]


def test_a_rewind_moves_neither_head_nor_the_index(work):
    turn = work.run("echo agent >> b.txt; git -c user.name=a -c user.email=a@a commit -qam work")
    work.edit("a.txt", "line 5", "staged")
    git(work.folder, "add", "a.txt")
    head, index = git(work.folder, "rev-parse", "HEAD"), (work.folder / ".git/index").read_bytes()

    done = work.rewind(turn)

    assert (work.text("b.txt"), "staged" in work.text("a.txt")) == ("b\n", True)
    assert (work.folder / ".git/index").read_bytes() == index
    assert git(work.folder, "rev-parse", "HEAD") == head
    assert "its commits" in done["warnings"][0]


def test_a_conflict_changes_nothing_unless_its_files_are_kept(work):
    turn = work.run("sed -i 's/line 2$/agent/' a.txt; echo agent > b.txt")
    work.edit("a.txt", "agent", "mine")
    before = work.files()

    refused = work.rewind(turn)
    assert (refused["status"], refused["conflicts"]) == ("conflict", ["a.txt"])
    assert (work.files(), work.turn_ids(), work.log()) == (before, [turn], [])
    hunk = "<<<<<<< now\nmine\n||||||| base\nagent\n=======\nline 2\n>>>>>>> taken back\n"
    assert hunk in refused["conflictDetails"][0]["hunks"]
    done = work.rewind(turn, onConflict="keep")

    assert (done["status"], done["conflicts"], work.turn_ids()) == ("rewound", ["a.txt"], [])
    assert (work.files()["a.txt"], work.text("b.txt")) == (before["a.txt"], "b\n")


def test_a_kept_conflict_stays_whole_under_the_name_that_the_agent_gave_it(work):
    turn = work.run("mv a.txt c.txt; sed -i 's/line 2$/agent/' c.txt")
    work.run("sed -i 's/line 15/later/' c.txt")
    work.edit("c.txt", "agent", "mine")
    before = work.files()

    assert "c.txt" in work.rewind(turn, onConflict="keep")["conflicts"]
    assert work.files() == before


def test_a_rewind_follows_a_file_that_the_user_has_renamed(work):
    turn = work.patch(PATCH_LINE_2)
    (work.folder / "a.txt").rename(work.folder / "c.txt")
    assert (changed(work.rewind(turn)), work.text("c.txt")) == ({"c.txt": "modified"}, LINES)


def test_each_scope_leaves_the_other_half_alone(work):
    turn = work.run("echo agent > b.txt")
    talk = work.rewind(turn, scope="conversation")
    assert (work.turn_ids(), work.text("b.txt")) == ([], "agent\n")
    work.undo(talk)

    work.rewind(turn, scope="files")
    assert (work.turn_ids(), work.text("b.txt")) == ([turn], "b\n")
    assert (work.call("diff")["files"], work.rewind(turn, scope="files")["operationId"]) == (
        [],
        None,
    )
    assert "modified: b.txt" in work.told()
    (work.folder / "b.txt").write_text("mine\n")
    assert (work.rewind(turn)["status"], work.text("b.txt")) == ("rewound", "mine\n")


def test_files_or_turns_that_changed_since_the_preview_refuse_it(work):
    turn = work.patch(PATCH_LINE_2)
    token = work.rewind(turn, dryRun=True)["token"]
    work.edit("a.txt", "line 18", "since")
    assert work.refusal("rewind", beforeTurnId=turn, expected=token).reason == "workspace-changed"
    talk = {"beforeTurnId": turn, "scope": "conversation"}
    token, later = work.call("rewind", dryRun=True, **talk)["token"], work.run("true")
    assert work.refusal("rewind", expected=token, **talk).reason == "workspace-changed"
    assert work.turn_ids() == [turn, later]


def test_what_the_user_wrote_during_a_turn_stays_or_is_marked(work):
    def meanwhile():
        (work.folder / "mine.txt").write_text("mine\n")
        work.edit("a.txt", "line 18", "mine")

    done = work.rewind(work.patch(PATCH_LINE_2, meanwhile))
    assert (named(done, "not by the agent"), work.text("mine.txt")) == (["mine.txt"], "mine\n")
    assert named(done, "may not be") == ["a.txt"]

    done = work.rewind(work.run("echo 1 > named; echo 2 > $(echo unsaid | tr a-z A-Z)"))
    assert (named(done, "may not be"), len(done["files"])) == (["UNSAID"], 2)


def during(work, command, meanwhile):
    """A turn that runs a command, while someone else writes."""
    will_call(work.model, "exec_command", {"cmd": command, "login": False})
    work.model._scripts.append(lambda _: meanwhile() or [*says("done"), completed()])
    return work.server.turn(work.id, command)["id"]


def test_reading_a_file_is_not_writing_it(work):
    command = "cat a.txt | grep -c line 2>/dev/null > n; sed -n 1p a.txt && rm b.txt"
    done = work.rewind(during(work, command, lambda: work.edit("a.txt", "line 18", "mine")))
    assert (changed(done), named(done, "not by the agent")) == (
        {"b.txt": "added", "n": "deleted"},
        ["a.txt"],
    )

    turn = during(work, "sort a.txt", lambda: work.edit("a.txt", "line 17", "mine"))
    assert named(work.rewind(turn), "may not be") == ["a.txt"]


def test_a_merge_that_lands_in_a_turn_is_not_that_turns(site, model):
    work = Work.start(site.spawn(), model, site.project)
    work.run("true")
    fork, other = work.fork(), site.spawn()
    fork.edit("b.txt", "b", "fork")
    merge = lambda: other.call("thread/workspace/merge", threadId=fork.id) and None  # noqa: E731

    assert changed(work.rewind(during(work, "sort a.txt > c.txt", merge))) == {"c.txt": "deleted"}


def test_a_turn_that_was_killed_takes_back_only_what_is_surely_its_own(site, model):
    work = Work.start(site.spawn(), model, site.project)
    will_call(model, "exec_command", {"cmd": "echo agent > b.txt; touch a.txt", "login": False})
    model.stall()
    turn = work.server.begin_streaming(work.id, "go")
    work.server.stop(signal.SIGKILL)
    work.server = site.spawn()
    work.edit("a.txt", "line 18", "mine")

    done = work.rewind(turn)

    assert (changed(done), named(done, "no last snapshot")) == ({"b.txt": "modified"}, ["a.txt"])


def test_a_file_that_came_from_an_ignored_place_is_not_deleted(work):
    for name in ("one.log", "two.log"):
        (work.folder / name).write_text(f"the only {name}\n")
        os.utime(work.folder / name, (1, 1))
    first = work.run("mv one.log one; git init -q cloned; echo x > cloned/x")
    work.patch("*** Update File: two.log\n*** Move to: two\n@@\n-the only two.log\n+edited")

    done = work.rewind(first)

    assert (done["files"], named(done, "no other copy")) == ([], ["cloned/x", "one", "two"])


def test_a_private_file_comes_back_private_and_the_threads_folder_stays(shared, work):
    (work.folder / "b.txt").chmod(0o600)
    (work.folder / "sub").mkdir()
    work.id = shared[0].start(cwd=str(work.folder / "sub"), sandbox="danger-full-access")
    before, turn = work.files(), work.run("rm ../b.txt; touch new")
    diff = work.call("diff")
    assert (diff["root"], [*changed(diff)]) == (str(work.folder), ["b.txt", "sub/new"])
    assert (work.rewind(turn)["warnings"], work.files()) == ([], before)
    assert changed(work.rewind(work.run("touch new; mv ../sub ../moved"))) == {
        "moved/new": "deleted"
    }


def test_no_merge_driver_keeps_what_is_taken_back(work):
    (work.folder / ".gitattributes").write_text("b.txt merge=union\n* text=auto eol=crlf\n")
    turn = work.run("echo agent >> b.txt; echo new > c.txt")
    work.edit("b.txt", "agent\n", "agent\nmine\n")
    (work.folder / "c.txt").write_bytes(b"new\r\n")  # as git checks it out
    refused = work.rewind(turn)
    assert (refused["conflicts"], changed(refused)) == (["b.txt"], {"c.txt": "deleted"})


def test_rewinds_can_be_undone_oldest_first(work):
    turns = [work.run(f"touch {name}") for name in "xyz"]
    before = work.files()
    for done in [work.rewind(turns[2]), work.rewind(turns[1])]:
        assert work.undo(done)["keptThreadId"] is None
    assert (work.files(), work.turn_ids()) == (before, turns)


def test_an_undo_never_writes_in_another_workspace_of_the_same_name(work):
    fork = work.fork(name="try")
    done = fork.rewind(fork.run("touch x"))
    fork.call("workspace/remove", confirmPath=str(fork.folder))
    assert work.fork(name="try").folder == fork.folder
    assert (
        fork.refusal("operation/undo", operationId=done["operationId"]).reason
        == "workspace-removed"
    )


@pytest.mark.parametrize("between", ["merge", "git merge"])
def test_an_undone_update_takes_nothing_out_of_the_source(work, between):
    fork = work.fork()
    work.run("echo mine > b.txt; echo mine > mine.txt")
    for command in (("add", "."), ("commit", "-qm", "mine")):
        git(work.folder, *command)
    update = fork.call("workspace/update")
    if between == "merge":
        fork.edit("a.txt", "line 2", "fork")
        fork.call("workspace/merge")
    else:
        git(fork.folder, "reset", "-q", git(work.folder, "rev-parse", "HEAD"))

    fork.undo(update)

    assert (fork.text("b.txt"), fork.call("workspace/merge")["files"]) == ("b\n", [])


def test_an_update_keeps_work_that_the_source_has_dropped(work):
    fork = work.fork()
    fork.edit("a.txt", "line 2", "fork")
    fork.call("workspace/merge")
    (work.folder / "a.txt").write_text(LINES.replace("line 18", "mine"))

    assert named(fork.call("workspace/update"), "has dropped") == ["a.txt"]

    assert fork.text("a.txt") == LINES.replace("line 18", "mine").replace("line 2", "fork", 1)
    assert fork.call("workspace/merge")["dropped"] == ["a.txt"]
    fork.call("workspace/merge", again=True)
    assert work.files() == fork.files()


def test_ignored_files_stay_and_are_named(work):
    (work.folder / "old.log").write_text("the user's\n")
    first = work.patch("*** Add File: patched.log\n+x")
    assert named(work.rewind(first, dryRun=True), "ignored") == ["patched.log"]
    work.run("echo y > built.log")
    work.run("rm .gitignore")  # so the old file seems new

    done = work.rewind(first)

    assert changed(done) == {".gitignore": "added"}
    assert named(done, "ignored") == ["built.log", "old.log", "patched.log"]


def test_a_command_that_wrote_only_ignored_files_is_named(work):
    done = work.rewind(work.run("echo y > built.log"))
    assert (done["files"], named(done, "ignored")) == ([], ["built.log"])


def test_turns_with_no_snapshot_rewind_only_the_conversation(shared, work):
    config = {"workspaces.snapshots": False}
    work.id = shared[0].start(cwd=str(work.folder), sandbox="danger-full-access", config=config)
    turn = work.run("echo agent > b.txt")
    assert (
        work.refusal("diff").reason
        == work.refusal("rewind", beforeTurnId=turn).reason
        == "no-snapshot"
    )
    assert work.rewind(turn, scope="conversation")["status"] == "rewound"


def test_a_fork_rewinds_inherited_turns_in_its_own_files(work):
    turn = work.patch(PATCH_LINE_2)
    fork = work.fork()

    done = fork.rewind(turn)
    assert (fork.text("a.txt"), done["warnings"], "agent" in work.text("a.txt")) == (
        LINES,
        [],
        True,
    )
    work.call("delete")
    fork.undo(done)
    assert (fork.turn_ids(), fork.files()) == ([turn], work.files())


def test_an_undo_keeps_later_turns_as_a_fork(work):
    dropped = work.run("echo zebra > b.txt")
    done = work.rewind(dropped)
    later = work.run("echo later > c.txt")

    kept = work.undo(done)["keptThreadId"]

    assert [turn["id"] for turn in work.server.turns(kept)] == [later]
    assert (work.turn_ids(), work.text("b.txt"), work.text("c.txt")) == (
        [dropped],
        "zebra\n",
        "later\n",
    )
    found = work.server.call("thread/search", searchTerm="zebra")["data"]
    assert work.id in [hit["thread"]["id"] for hit in found]


@pytest.mark.parametrize("ephemeral", [False, True])
def test_a_revert_and_a_restore_can_be_undone(work, ephemeral):
    counted_turn(work.server, work.model, work.id, "one " * 500, 1000)
    compact(work.server, work.model, work.id, "gist")
    work = work.fork(workspace=None, ephemeral=ephemeral)
    turns, (checkpoint,) = work.turn_ids(), checkpoints(work.server, work.id)

    work.call("checkpoint/restore", checkpointId=checkpoint["id"])
    work.call("revert", beforeTurnId=turns[0])
    for each in work.call("operation/list")["data"]:
        work.undo({"operationId": each["id"]})

    assert work.turn_ids() == turns
    assert work.log()[2:] == [("revert", True), ("restore", True)]


def test_a_diff_shows_a_turn_or_a_thread_without_the_users_edits(work):
    first = work.patch(PATCH_LINE_2)
    work.edit("a.txt", "line 10", "between")
    second = work.run("sed -i 's/line 18/command/' a.txt; mv b.txt c.txt")

    assert changed(work.call("diff", turnId=first)) == {"a.txt": "modified"}
    assert changed(work.call("diff", turnId=second)) == {"a.txt": "modified", "c.txt": "renamed"}
    whole = work.call("diff", paths=["a.txt"], contents=True)
    edits = [line for line in whole["diff"].splitlines()[4:] if line[0] in "+-"]
    assert edits == ["-line 2", "+agent", "-line 18", "+command"]
    assert b64decode(whole["contents"][0]["afterBase64"]).decode() == work.text("a.txt")
    assert work.fork(workspace=None).call("diff")["files"] == []


def test_a_diff_compares_two_threads(work):
    common = work.run("echo common > b.txt")
    apart, sharing = work.fork(), work.fork(workspace=None)
    apart.run("echo apart > b.txt")
    sharing.run("echo sharing > c.txt")

    between = work.call("diff", otherThreadId=apart.id)
    assert (between["commonTurnId"], changed(between)) == (
        common,
        {"b.txt": "modified", "c.txt": "deleted"},
    )
    assert changed(work.call("diff", otherThreadId=sharing.id)) == {"c.txt": "added"}
    apart.call("workspace/remove", confirmPath=str(apart.folder), force=True)
    assert work.call("diff", otherThreadId=apart.id)["diff"] == between["diff"]


def test_an_undone_merge_can_be_merged_again_also_after_a_later_one(work):
    work.run("true")
    fork = work.fork()
    fork.edit("a.txt", "line 2", "first")
    first = fork.call("workspace/merge")
    fork.edit("a.txt", "line 18", "second")
    fork.call("workspace/merge")
    work.edit("a.txt", "line 10", "mine")
    merged = work.files()

    work.undo(first)

    assert work.text("a.txt") == LINES.replace("line 10", "mine").replace("line 18", "second")
    assert work.log() == fork.log() == [("undo", False), ("merge", False), ("merge", True)]
    assert "an undo or a redo" in work.told()
    assert (fork.call("workspace/merge")["warnings"], work.files()) == ([], merged)


def test_an_undo_brings_back_uncommitted_work_after_the_fork_is_gone(work):
    (work.folder / "notes").write_text("mine")
    work.run("true")
    fork = work.fork()
    git(fork.folder, "clean", "-qf")
    merge = fork.call("workspace/merge")
    assert named(merge, "an undo brings back") == ["notes"]
    fork.call("workspace/remove", confirmPath=str(fork.folder))
    fork.call("delete")

    work.undo(merge)

    assert work.text("notes") == "mine"


def test_an_update_is_the_way_out_of_a_conflict(work):
    work.run("true")
    fork = work.fork()
    fork.edit("a.txt", "line 2", "fork")
    work.edit("a.txt", "line 2", "source")
    (work.folder / "new.txt").write_text("new\n")
    source, own = work.files(), fork.files()
    (detail,) = fork.call("workspace/merge")["conflictDetails"]
    assert "<<<<<<< its source\nsource\n" in detail["hunks"]
    assert (fork.call("workspace/update", dryRun=True)["conflicts"], fork.files()) == (
        ["a.txt"],
        own,
    )

    fork.undo(fork.call("workspace/update"))
    assert (fork.files(), fork.call("workspace/merge")["status"]) == (own, "conflict")
    done = fork.call("workspace/update")

    assert (done["status"], changed(done)) == (
        "conflict",
        {"a.txt": "modified", "new.txt": "added"},
    )
    marked = "<<<<<<< this fork\nfork\n||||||| base\nline 2\n=======\nsource\n>>>>>>> its source\n"
    assert (fork.text("a.txt"), work.files()) == (LINES.replace("line 2\n", marked), source)
    assert "before a merge: a.txt" in fork.told()
    for method in ("merge", "update"):
        assert fork.refusal(f"workspace/{method}").reason == "unresolved-conflicts"
    fork.edit("a.txt", marked, "both\n")
    merge = fork.call("workspace/merge")
    assert (changed(merge), merge["warnings"], work.files()) == (
        {"a.txt": "modified"},
        [],
        fork.files(),
    )
    assert fork.call("workspace/remove", confirmPath=str(fork.folder))["recovery"] is None


def test_a_conflict_that_git_cannot_mark_still_waits_to_be_resolved(work):
    (work.folder / "image").write_bytes(b"\0base")
    (work.folder / ".gitignore").write_text("image?*\n")
    work.run("true")
    fork = work.fork()
    fork.run("echo fork > b.txt; printf '\\0fork' > image; echo file > place")
    work.run("rm b.txt; printf '\\0source' > image; mkdir place; echo inner > place/inner")

    assert fork.call("workspace/update")["conflicts"] == ["b.txt", "image", "place"]

    assert fork.text("b.txt").startswith("<<<<<<< this fork\nfork\n")
    assert (fork.text("image"), fork.text("image~source")) == ("\0fork", "\0source")
    assert (fork.text("place"), fork.text("place~source/inner")) == ("file\n", "inner\n")
    assert "b.txt, image~source, place~source" in str(fork.refusal("workspace/merge"))
    fork.run("rm b.txt place image~source; mv place~source place")
    assert changed(fork.call("workspace/merge")) == {"image": "modified"}


def test_an_update_never_replaces_an_ignored_file_of_the_forks(work):
    work.run("true")
    fork = work.fork()
    (fork.folder / "x.log").write_text("fork's\n")
    (work.folder / "x.log").write_text("source's\n")
    git(work.folder, "add", "-f", "x.log")

    assert fork.call("workspace/update")["conflicts"] == ["x.log"]
    assert (fork.text("x.log"), fork.call("workspace/merge")["files"]) == ("fork's\n", [])


def test_the_log_outlives_the_server_and_a_move_and_goes_with_its_thread(site, model):
    work = Work.start(site.spawn(), model, site.root / "first")
    turn = work.run("echo agent > secret-name")
    before, done = work.files(), work.rewind(turn)
    work.folder = work.folder.rename(site.root / "moved")
    work.server = site.restart(work.server)
    work.call("resume", cwd=str(work.folder))

    work.undo(done)

    assert (work.files(), work.turn_ids()) == (before, [turn])
    work.call("delete")
    assert b"secret-name" not in site.stored_bytes()
    assert list(site.home.glob("snapshots/*/")) == []
