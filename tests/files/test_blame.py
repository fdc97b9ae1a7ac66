"""Which turn wrote each line, and the fork that can be asked why, over the wire."""

from pathlib import Path

import pytest

from tests.support.model import MockModel
from tests.support.needs import needs_git
from tests.support.servers import Site
from tests.support.shapes import check_message
from tests.support.sub_agents import play, spawn, to_agent, wait, write
from tests.support.tooling import will_call
from tests.support.undoing import Work, changed, git

pytestmark = needs_git

LONG = "total = compute_the_total(of_all_items, with_taxes_included=True)"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with MockModel() as model, Site(tmp_path_factory.mktemp("a"), model.url, check_message) as site:
        yield site.spawn(forkApi=True), model


@pytest.fixture
def work(shared, tmp_path):
    return Work.start(*shared, tmp_path / "project")


def credited(work, name="a.txt"):
    """Each line that a turn wrote, in order, with that turn."""
    lines = work.text(name).splitlines()
    found = work.server.call("thread/blame", path=str(work.folder / name))["data"]
    return [
        (line, each["turnId"])
        for each in found
        for line in lines[each["startLine"] - 1 : each["endLine"]]
    ]


def insert(work, after, *lines, meanwhile=None):
    added = "".join(f"\n+{line}" for line in lines)
    return work.patch(f"*** Update File: a.txt\n@@\n line {after}{added}", meanwhile)


def commit(work):
    git(work.folder, "add", "-A")
    git(work.folder, "commit", "-qm", "more")


def test_lines_keep_their_turns_through_edits_commits_and_renames(work):
    assert credited(work) == []
    first = insert(work, 2, "one", "two", "three")
    work.edit("a.txt", "two", "mine")
    second = work.run("sed -i 's/^line 9$/& changed/' a.txt")
    commit(work)
    git(work.folder, "mv", "a.txt", 'né "w".txt')
    work.edit('né "w".txt', "line 1\n", "mine too\nline 1\n")
    (file := work.folder / 'né "w".txt').write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert credited(work, file.name) == [
        ("one", first),
        ("three", first),
        ("line 9 changed", second),
    ]

    [only] = work.server.call("thread/blame", path=str(file), line=4)["data"]
    assert (only["startLine"], only["endLine"], only["threadId"]) == (4, 4, work.id)
    assert (only["prompt"], only["model"]) == ("patch", "mock-model")
    assert work.server.call("thread/blame", path=str(file), line=5)["data"] == []


def test_what_the_user_wrote_beside_a_turn_or_like_it_is_theirs(work):
    patched = insert(work, 2, LONG, meanwhile=lambda: work.edit("a.txt", "line 5", "typed"))
    echoed = work.run("echo 'from a command' >> a.txt", lambda: work.edit("a.txt", "line 6", "too"))
    work.run("python3 -c pass", lambda: work.edit("a.txt", "line 7", "and this"))
    work.run("touch a.txt; echo ok >> a.txt", lambda: work.edit("a.txt", "line 8", "and that"))
    work.edit("a.txt", "ok\n", "")
    work.edit("a.txt", "line 15", f"line 15\n{LONG}")
    work.call("shellCommand", command="echo by hand >> a.txt")
    work.server.notice("turn/completed", threadId=work.id)
    expected = [(LONG, patched), ("from a command", echoed)]
    assert credited(work) == expected
    commit(work)
    assert credited(work) == expected


def test_a_formatter_that_the_agent_runs_changes_no_line_s_author(work):
    work.edit("a.txt", "line 9", "mine = call('by hand')")
    (work.folder / "format").write_text(
        """sed -i "s/'/\\"/g; s/(first, /(\\n  first,\\n  /" *.txt"""
    )
    earlier = insert(work, 2, "before = call('earlier')")
    patch = "*** Update File: a.txt\n@@\n line 15\n+now = call(first, 'second')"
    will_call(work.model, "apply_patch", {"input": f"*** Begin Patch\n{patch}\n*** End Patch"})
    turn = work.run("sh format")
    assert credited(work) == [
        ('before = call("earlier")', earlier),
        *((line, turn) for line in ("now = call(", "  first,", '  "second")')),
    ]


def test_lines_come_home_from_a_sub_agent_and_from_a_rewrite(work, monkeypatch):
    monkeypatch.setattr(work.model, "unscripted", work.model.unscripted)
    steps = [
        spawn("task", workspace=True),
        wait(),
        to_agent("merge_agent"),
        to_agent("close_agent"),
    ]
    play(work.model, go=steps, task=[write("c.txt")])
    work.server.turn(work.id, "go")
    [found] = work.server.call("thread/blame", path=str(work.folder / "c.txt"))["data"]
    assert found["prompt"] == "task"

    other = work.fork()
    picked = insert(other, 2, "picked")
    copy = work.call("rewrite", pick=[{"threadId": other.id, "turnId": picked}], files=True)
    work.server.call("thread/merge", threadId=copy["thread"]["id"], summary="")
    assert credited(work) == [("picked", picked)]


@pytest.mark.parametrize("has_files", [False, True])
def test_a_squash_gets_no_line_that_the_user_wrote_in_a_merged_fork(work, has_files):
    fork = work.fork()
    forks = insert(fork, 2, "the fork's")
    fork.edit("a.txt", "line 4", "line 4\nby hand")
    fork.call("merge", summary="merged")
    own = insert(work, 6, "the parent's")
    squash = {"firstTurnId": work.turn_ids()[0], "lastTurnId": own, "summary": "both"}

    copy = work.call("rewrite", squash=[squash], files=has_files)["thread"]

    copy = Work(work.server, work.model, copy["cwd"], copy["id"])
    assert credited(copy) == credited(work) == [("the fork's", forks), ("the parent's", own)]
    assert changed(copy.call("diff", turnId=copy.turn_ids()[0])) == {"a.txt": "modified"}


def test_a_moved_line_keeps_its_author(work):
    work.edit("a.txt", "line 4", f"line 4\nmy_{LONG[::-1]}")
    turn = insert(work, 2, LONG)
    moves = f"@@\n line 4\n-my_{LONG[::-1]}\n*** Add File: c.txt\n+my_{LONG[::-1]}\n+new"
    mover = work.patch(f"*** Update File: a.txt\n{moves}")
    work.edit("a.txt", f"{LONG}\n", "")
    work.edit("a.txt", "line 18", f"line 18\n{LONG}")
    assert credited(work) == [(LONG, turn)]
    assert credited(work, "c.txt") == [("new", mover)]


def test_a_rewound_line_is_the_turn_s_again_after_an_undo_but_not_when_typed(work):
    turn = insert(work, 2, "once")
    rewound = work.rewind(turn)
    work.edit("a.txt", "line 2\n", "line 2\nonce\n")
    assert credited(work) == []
    work.edit("a.txt", "once\n", "")
    work.undo(rewound)
    assert credited(work) == [("once", turn)]


def test_lines_come_home_with_a_merge_and_not_from_a_fork_that_stayed_out(work):
    before = insert(work, 2, "before")
    winner, loser = work.fork(), work.fork()
    assert credited(winner) == [("before", before)]
    won = insert(winner, 10, "same")
    insert(loser, 10, "same")
    insert(loser, 15, "}", "typed by both")
    meanwhile = insert(work, 5, "meanwhile")
    winner.call("merge", summary="It added a line.")
    winner.call("workspace/remove", confirmPath=str(winner.folder))
    work.edit("a.txt", "line 15\n", "line 15\n}\ntyped by both\n")
    expected = [("before", before), ("meanwhile", meanwhile), ("same", won)]
    assert credited(work) == expected
    work.edit("a.txt", "typed by both", "a line of my own")
    commit(work)
    assert credited(work) == expected


def test_lines_are_followed_through_git_s_own_merges(work):
    fork = work.fork()
    forked = insert(fork, 10, "from the fork")
    fork.edit("a.txt", "line 12", "mine")
    commit(fork)
    own = insert(work, 2, "from here")
    commit(work)
    git(work.folder, "merge", "-q", "--no-edit", git(fork.folder, "rev-parse", "HEAD"))
    assert credited(work) == [("from here", own), ("from the fork", forked)]


def test_a_folder_outside_git_and_a_deleted_thread_whose_fork_lives(shared, tmp_path):
    work = Work.start(*shared, tmp_path / "plain", has_git=False)
    turn = work.patch("*** Add File: deep/c.txt\n+new")
    heir = work.server.fork(work.id)["id"]
    work.call("delete")
    [found] = work.server.call("thread/blame", path=str(work.folder / "deep/c.txt"))["data"]
    assert (found["threadId"], found["turnId"]) == (heir, turn)


def test_why_forks_the_turn_read_only_with_its_files_even_after_its_workspace_is_gone(work):
    fork = work.fork()
    turn = insert(fork, 2, "curious")
    fork.run("echo later > later.txt")
    fork.call("workspace/merge")
    fork.call("workspace/remove", confirmPath=str(fork.folder))
    work.edit("a.txt", "line 1\n", "mine\nline 1\n")
    branches, path = git(work.folder, "branch"), str(work.folder / "a.txt")

    asked = work.server.call("thread/why", path=path, line=4, question="Is it needed?")
    assert (asked["author"]["turnId"], asked["thread"]["forkedFromId"]) == (turn, fork.id)
    assert (asked["sandbox"]["type"], asked["approvalPolicy"]) == ("readOnly", "never")
    assert "line 3 of a.txt:\n\n    curious\n\nIs it needed?" in asked["prompt"]
    then = Work(work.server, work.model, asked["cwd"], asked["thread"]["id"])
    assert then.turn_ids() == [turn]
    assert then.text("a.txt").startswith("line 1\nline 2\ncurious\n")
    assert not Path(then.folder, "later.txt").exists()
    assert git(work.folder, "branch") == branches
    assert work.server.refusal("thread/why", path=path, line=1).reason == "no-author"


def test_what_has_no_lines_is_refused_with_the_cause(work):
    (work.folder / "data.bin").write_bytes(b"\0")
    for name, line, cause in (
        ("data.bin", None, "not a text file"),
        ("", None, "not a text file"),
        ("gone.txt", None, "No such file"),
        ("a.txt", 21, "has 20"),
    ):
        refusal = work.server.refusal("thread/blame", path=str(work.folder / name), line=line)
        assert cause in refusal.message
