import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.files.projects import (
    LINES,
    PROVIDERS,
    Desk,
    changed,
    contents,
    git,
    refusal,
    write,
)


@pytest.fixture
def crashes(tmp_path):
    """Runs a job in another process that dies at a given step. False if it had fewer steps."""

    def run(job, step, *args):
        print(tmp_path, job, step, *args, sep="\t", file=process.stdin, flush=True)
        status = process.stdout.readline().strip()
        assert status in ("0", "9")
        return status == "9"

    argv, pipe = [sys.executable, "-m", "tests.files.crasher"], subprocess.PIPE
    top = Path(__file__).parents[2]
    with subprocess.Popen(argv, cwd=top, stdin=pipe, stdout=pipe, text=True) as process:
        yield run


def traces(desk, source):
    own = desk.home / "workspaces"
    return (
        list(desk.root.glob("*")),
        git(source, "for-each-ref", "--format=%(refname)"),
        git(source, "worktree", "list").splitlines()[1:],
        list(desk.home.glob("snapshots/*/refs/*/bases/*")),
        [path for path in own.rglob("[!.]*") if path.is_file() and path.suffix != ".lock"],
    )


NOTHING = ([], "refs/heads/main", [], [], [])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_failure_to_make_the_thread_leaves_nothing(desk, source, provider):
    with pytest.raises(KeyError), desk.making(desk.request(source, provider)):
        raise KeyError
    assert traces(desk, source) == NOTHING


def test_a_checkout_that_fails_leaves_nothing(desk, source):
    write(source, {".git/info/attributes": "b.txt filter=broken\n"})
    for key, value in {"clean": "cat", "smudge": "false", "required": "true"}.items():
        git(source, "config", f"filter.broken.{key}", value)
    assert "smudge filter broken failed" in refusal("git-failed", desk.make, source, files="head")
    assert traces(desk, source) == NOTHING


def test_a_root_that_cannot_be_made_is_named(desk, source):
    assert "b.txt" in refusal("not-a-directory", desk.make, source, root=source / "b.txt")
    assert traces(desk, source) == NOTHING


def test_a_crash_at_any_step_of_a_fork_leaves_nothing(desk, source, crashes):
    write(source, {"draft": "draft"})
    for step in itertools.count(1):
        if not crashes("make", step, source):
            break
        assert desk.all(None) == []
        assert traces(desk, source) == NOTHING, step
    assert step > 10


def test_recovery_spares_a_live_fork_and_one_whose_thread_was_made(desk, source, tmp_path):
    with desk.making(desk.request(source)) as made:
        other = Desk(tmp_path)
        assert (other.all(None), other.problems()) == ([], [])
        assert other.get(made.workspace.id) == made.workspace
        [marker] = (desk.home / "workspaces/pending").iterdir()
        left_by_a_crash = marker.read_bytes()
    marker.write_bytes(left_by_a_crash)
    assert "cut short" in desk.problems()[0]
    desk.threads.add(made.workspace.id)
    assert (desk.all(None), desk.problems()) == ([made.workspace], [])


def torn_merge(desk, source, crashes):
    """Kill a merge when it has replaced a.txt and not yet z.txt. Returns the fork."""
    write(source, {"z.txt": "old\n"})
    fork_id, fork = desk.fork(source)
    write(fork, {"a.txt": f"fork\n{LINES}", "z.txt": "fork\n"})
    assert crashes("merge", "z.txt", fork_id)
    assert (source / "a.txt").read_text() != LINES
    assert (source / "z.txt").read_text() == "old\n"
    return fork_id, fork


def test_a_crash_at_any_step_of_a_merge_leaves_all_or_nothing(desk, source, crashes, tmp_path):
    os.link(source / "b.txt", twin := tmp_path / "twin")
    fork_id, fork = desk.fork(source)
    shutil.rmtree(fork / "src")
    write(fork, {"a.txt": "fork\n", "b.txt": "linked\n", "new/file": "new", "src": "a file"})
    before, torn = contents(source), 0
    for step in itertools.count(1):
        crashed = crashes("merge", step, fork_id)
        torn += not (source / "src/c.py").exists() and not (source / "new/file").exists()
        desk.recover()
        assert twin.samefile(source / "b.txt")
        if contents(source) != before:
            break
        assert crashed
        assert sorted(os.listdir(source)) == [".git", ".gitignore", "a.txt", "b.txt", "src"]
    assert torn
    assert crashed  # just after the last file was in place
    assert contents(source) == contents(fork)
    assert desk.diff(fork_id).files == []
    write(fork, {"a.txt": "fork again\n"})
    assert desk.merge(fork_id).status == "merged"


def test_a_crash_while_a_merge_is_being_undone_is_undone_too(desk, source, crashes):
    torn_merge(desk, source, crashes)
    step = next(step for step in itertools.count(1) if not crashes("recover", step))
    assert step > 2
    assert ((source / "a.txt").read_text(), (source / "z.txt").read_text()) == (LINES, "old\n")
    assert git(source, "status", "--porcelain", "--ignored") == "?? z.txt"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_live_server_never_copies_a_dead_ones_half_merge(desk, source, crashes, provider):
    torn_merge(desk, source, crashes)
    assert "cut short" in desk.problems()[0]
    snapshot = desk.take(source)
    assert (source / "a.txt").read_text() == LINES
    assert desk.files_of(snapshot) == contents(source) == contents(desk.fork(source, provider)[1])
    assert desk.problems() == []


def test_a_half_merge_that_the_user_has_built_on_is_finished(desk, source, crashes):
    fork_id, _ = torn_merge(desk, source, crashes)
    write(source, {"a.txt": f"fork\n{LINES}mine\n"})
    desk.recover()
    assert (source / "a.txt").read_text() == f"fork\n{LINES}mine\n"
    assert (source / "z.txt").read_text() == "fork\n"
    assert desk.diff(fork_id).files == []


def test_a_half_merge_that_cannot_be_finished_loses_no_version(desk, source, crashes):
    torn_merge(desk, source, crashes)
    write(source, {"a.txt": "mine\n", "z.txt": "mine too\n"})
    desk.recover()
    assert ((source / "a.txt").read_text(), (source / "z.txt").read_text()) == (
        "mine\n",
        "mine too\n",
    )
    [kept] = desk.home.glob("journal/kept/**/a.txt")
    assert kept.read_text() == LINES
    assert str(desk.home / "journal/kept") in desk.kept()[0]


def test_a_live_server_knows_that_a_dead_ones_merge_was_complete(desk, source, crashes):
    fork_id, fork = desk.fork(source)
    write(fork, {"b.txt": "first\n"})
    assert crashes("merge", "0.new", fork_id)
    assert (source / "b.txt").read_text() == "first\n"
    write(fork, {"b.txt": "second\n"})
    assert changed(desk.merge(fork_id)) == {"b.txt": "modified"}
    assert contents(source) == contents(fork)


def test_a_half_merge_is_undone_after_its_project_has_moved(desk, source, crashes):
    torn_merge(desk, source, crashes)
    moved = source.rename(source.with_name("moved"))
    desk.recover()
    assert "new place" in desk.problems()[0]
    desk.take(moved)
    assert git(moved, "status", "--porcelain", "--ignored") == "?? z.txt"
    assert desk.problems() == []


def test_a_copy_of_the_home_undoes_nothing_that_the_original_went_on_with(desk, source, tmp_path):
    with desk.making(desk.request(source)) as made:
        shutil.copytree(desk.home, tmp_path / "copy/home")
    write(made.workspace.path, {"work": "work"})
    Desk(tmp_path / "copy").recover()
    assert changed(desk.merge(made.workspace.id)) == {"work": "added"}


def test_a_removal_that_crashed_is_finished(desk, source, crashes):
    fork_id, fork = desk.fork(source)
    for step in itertools.count(1):
        assert crashes("remove", step, fork_id, fork)
        desk.recover()
        if desk.get(fork_id).status != "active":
            break
        assert contents(fork) == contents(source)
    assert desk.get(fork_id).status == "removed"
    assert traces(desk, source)[:4] == NOTHING[:4]


def test_without_git_a_copy_works_and_the_rest_says_why(desk, source, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    assert [offer.available for offer in desk.providers()] == [False, True]
    assert "git is not on the PATH" in refusal(
        "provider-unavailable", desk.make, source, provider="git-worktree"
    )
    made = desk.make(source, "copy")
    fork_id, fork = made.workspace.id, made.workspace.path
    assert contents(fork) == contents(source)
    assert "git is not installed" in made.warnings[-1]
    refusal("no-base", desk.diff, fork_id)
    refusal("unmerged-changes", desk.remove, fork_id, fork)
    assert contents(desk.remove(fork_id, fork, force=True).recovery.split()[-1]) == contents(source)
