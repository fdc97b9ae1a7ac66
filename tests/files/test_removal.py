import shlex
import shutil
from contextlib import closing

import pytest

from tests.files.projects import (
    LARGE,
    LINES,
    PROVIDERS,
    Desk,
    commit,
    contents,
    git,
    refusal,
    write,
)
from tests.support.permissions import bound_by_permissions
from tests.support.workspaces import new_id, remove


def recovered(recovery, folder):
    """Runs the command that the message gives."""
    command = shlex.split(recovery.partition(": git ")[2].partition(";")[0])
    git(folder.parent, *(folder if word == "FOLDER" else word for word in command))
    return contents(folder)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_clean_removal_leaves_only_the_entry(desk, source, provider):
    refs = git(source, "for-each-ref")
    write(source, {"draft": "carried over", ".git/info/exclude": "__pycache__"})
    fork_id, fork = desk.fork(source, provider)
    write(fork, {"src/__pycache__/c.pyc": "cache"})
    for path in (str(source), fork.name, "", f"{fork}\0"):
        refusal("path-mismatch", desk.remove, fork_id, path, force=True)

    removed = desk.remove(fork_id, f"{fork}/")

    assert (removed.workspace.status, removed.recovery) == ("removed", None)
    assert desk.get(fork_id) == removed.workspace
    assert list(desk.root.iterdir()) == []
    assert git(source, "for-each-ref") == refs
    assert len(git(source, "worktree", "list").splitlines()) == 1
    refusal("already-removed", desk.remove, fork_id, str(fork))
    for call in (desk.using, desk.diff, desk.merge):
        refusal("workspace-removed", call, fork_id)
    assert desk.problems() == []


def test_only_a_workspace_fork_has_a_workspace(desk):
    for unknown in (new_id(), "../config"):
        assert desk.get(unknown) is None
        for call in (desk.using, desk.diff, desk.merge):
            refusal("not-a-workspace-fork", call, unknown)
        refusal("not-a-workspace-fork", desk.remove, unknown, "/")
    assert (desk.all(None), desk.problems(), desk.home.exists()) == ([], [], False)


@pytest.mark.parametrize("provider", [*PROVIDERS, "plain"])
def test_unmerged_work_needs_force_and_stays_recoverable(desk, source, tmp_path, provider):
    if provider == "plain":
        shutil.rmtree(source / ".git")
    fork_id, fork = desk.fork(source, provider.replace("plain", "copy"))
    write(fork, {"b.txt": "work\n", "big": bytes(LARGE)})
    work = contents(fork)
    assert refusal("unmerged-changes", desk.remove, fork_id, str(fork)).endswith(": b.txt, big")
    assert contents(fork) == work

    recovery = desk.remove(fork_id, str(fork), force=True).recovery

    assert not fork.exists()
    if provider != "plain":
        git(source, "gc", "-q", "--prune=now")
    assert recovered(recovery, tmp_path / "back") == work


@pytest.mark.parametrize("by_hand", [False, True])
def test_detached_commits_outlive_the_workspace(desk, source, tmp_path, by_hand):
    fork_id, fork = desk.fork(source)
    git(fork, "checkout", "-q", "--detach")
    detached = commit(fork, {"work": "work"})
    if by_hand:
        shutil.rmtree(fork)
    else:
        desk.merge(fork_id)
    recovery = desk.remove(fork_id, str(fork)).recovery
    shutil.rmtree(source)
    assert "work" in recovered(recovery, tmp_path / "back")
    assert git(tmp_path / "back", "rev-parse", "HEAD^") == detached


def test_work_merged_with_git_needs_no_force_and_its_branch_stays(desk, source):
    fork_id, fork = desk.fork(source)
    tip = commit(fork, {"work": "work"})
    refusal("unmerged-changes", desk.remove, fork_id, str(fork))
    git(source, "merge", "-q", "threadfork/try")
    assert desk.remove(fork_id, str(fork)).recovery is None
    assert git(source, "rev-parse", "threadfork/try") == tip


def test_commits_made_in_a_copy_are_kept_in_a_bundle(desk, source):
    fork_id, fork = desk.fork(source, "copy")
    git(fork, "checkout", "-qb", "aside")
    aside = commit(fork, {"work": "on another branch"})
    git(fork, "checkout", "-q", "main")
    for text in ("older", "newer"):
        write(fork, {"b.txt": text})
        git(fork, "stash", "-q")
    older = git(fork, "rev-parse", "stash@{1}")
    desk.take(fork)
    bundle = desk.remove(fork_id, str(fork)).recovery.split()[-1]
    git(source, "fetch", "-q", bundle, "aside")
    assert git(source, "rev-parse", "FETCH_HEAD") == aside
    assert git(source, "show", f"{older}:b.txt") == "older"


@bound_by_permissions
def test_unreadable_work_needs_force_and_is_kept(desk, source):
    fork_id, fork = desk.fork(source)
    write(fork, {"closed/file": "work", "locked": "work"})
    work = {name: contents(fork)[name] for name in ("closed/file", "locked")}
    for name in ("closed", "locked"):
        (fork / name).chmod(0)
    assert refusal("unmerged-changes", desk.remove, fork_id, str(fork)).endswith("closed/, locked")
    desk.remove(fork_id, str(fork), force=True)
    assert contents(desk.home / "workspaces" / fork_id / "kept/files") == work


def test_a_workspace_in_use_is_refused_on_any_server(desk, source, tmp_path):
    fork_id, fork = desk.fork(source)
    other = Desk(tmp_path)
    with closing(desk.using(fork_id)), closing(other.using(fork_id)):
        refusal("workspace-busy", other.remove, fork_id, str(fork), force=True)
        assert other.diff(fork_id).files == []
    assert other.remove(fork_id, str(fork)).workspace.status == "removed"


def test_a_copy_whose_repository_another_workspace_needs_is_refused(desk, source):
    copy_id, copy = desk.fork(source, "copy")
    fork_id, fork = desk.fork(copy)
    assert str(fork) in refusal("workspace-busy", desk.remove, copy_id, str(copy), force=True)
    write(fork, {"work": "work"})
    recovery = desk.remove(fork_id, str(fork), force=True).recovery
    desk.remove(copy_id, str(copy))
    assert recovered(recovery, source.with_name("back"))["work"] == (b"work", False)


def test_a_workspace_deleted_by_hand_is_missing(desk, source):
    fork_id, fork = desk.fork(source)
    shutil.rmtree(fork)
    assert desk.get(fork_id).status == "missing"
    assert desk.fork(source, "copy")[1] != fork
    fork.mkdir()
    for call in (desk.using, desk.diff, desk.merge):
        message = refusal("workspace-missing", call, fork_id)
    assert desk.problems() == [message]
    assert desk.remove(fork_id, str(fork)).recovery is None
    assert git(source, "branch", "--list", "threadfork/*") == ""


def test_a_damaged_entry_is_reported_and_hides_no_other(desk, source):
    (damaged, _), (sound, _) = desk.fork(source), desk.fork(source)
    (desk.home / "workspaces" / f"{damaged}.json").write_text('{"workspace": 1}')
    assert [workspace.id for workspace in desk.all(None)] == [sound]
    assert desk.problems() == [refusal("workspace-damaged", desk.using, damaged)]


def test_a_moved_home_keeps_its_workspaces(desk, source, tmp_path):
    shutil.rmtree(source / ".git")
    fork_id, fork = desk.fork(source, "copy")
    write(fork, {"work": "work"})
    (tmp_path / "moved").mkdir()
    desk.home.rename(tmp_path / "moved/home")
    assert Desk(tmp_path / "moved").merge(fork_id).status == "merged"
    assert contents(source) == contents(fork)


def test_the_fork_of_a_removed_workspace_never_merges_into_a_namesake(desk, source):
    first, path = desk.fork(source, name="a")
    second, inner = desk.fork(path, name="b")
    write(inner, {"new": "work"})
    desk.remove(first, str(path))

    _, namesake = desk.fork(source, name="a")

    assert "+work" in desk.diff(second).diff
    desk.merge(second)
    assert ((source / "new").exists(), (namesake / "new").exists()) == (True, False)


def test_a_detached_commit_that_the_fork_moved_away_from_is_kept(desk, source):
    workspace_id, path = desk.fork(source)
    git(path, "checkout", "-q", "--detach")
    experiment = commit(path, {"new": "work"})
    git(path, "checkout", "-q", "-")

    removed = desk.remove(workspace_id, str(path))

    recovered(removed.recovery, back := source.with_name("back"))
    assert experiment in git(back, "rev-list", "HEAD")


@pytest.mark.parametrize("undo", ["checkout -- .", "stash", "reset --hard"])
def test_merged_work_that_the_source_has_dropped_is_unmerged(desk, source, tmp_path, undo):
    fork_id, fork = desk.fork(source)
    write(fork, {"b.txt": "work\n"})
    work = contents(fork)
    desk.merge(fork_id)
    git(source, *undo.split())
    assert refusal("unmerged-changes", desk.remove, fork_id, str(fork)).endswith(": b.txt")
    write(source, {"b.txt": "something else\n"})
    assert refusal("unmerged-changes", desk.remove, fork_id, str(fork)).endswith(": b.txt")
    assert (
        recovered(desk.remove(fork_id, str(fork), force=True).recovery, tmp_path / "back") == work
    )


def test_merged_work_that_the_source_has_built_on_is_merged(desk, source):
    fork_id, fork = desk.fork(source)
    write(fork, {"a.txt": f"{LINES}fork\n", "new": "one\n"})
    desk.merge(fork_id)
    write(source, {"a.txt": f"{LINES}fork\nuser\n", "new": "one\ntwo\n"})
    assert "the work is kept" in desk.remove(fork_id, str(fork)).recovery  # as that is a guess


def test_reordered_lines_that_the_source_has_dropped_are_unmerged(desk, source):
    fork_id, fork = desk.fork(source)
    write(fork, {"a.txt": LINES.replace("line 4\nline 5", "line 5\nline 4")})
    desk.merge(fork_id)
    write(source, {"a.txt": LINES.replace("line 6", "edited")})
    refusal("unmerged-changes", desk.remove, fork_id, str(fork))
    assert desk.merge(fork_id, again=True).conflicts == ["a.txt"]


def test_a_workspace_that_is_the_last_copy_is_kept(desk, source):
    write(source, {"draft": "draft"})
    (first_id, first), (second_id, second) = desk.fork(source), desk.fork(source, "copy")
    (source / "draft").unlink()
    assert "draft" in recovered(
        desk.remove(first_id, str(first)).recovery, source.with_name("back")
    )
    shutil.rmtree(source)
    refusal("unmerged-changes", desk.remove, second_id, str(second))
    aside = desk.remove(second_id, str(second), force=True).recovery.split()[-1]
    assert git(aside, "status", "-s") == "?? draft"


def test_results_that_the_source_only_links_to_are_kept(desk, source):
    fork_id, fork = desk.fork(source)
    write(fork, {"out.log/result": "result"})
    (source / "out.log").symlink_to(fork / "out.log")
    assert desk.remove(fork_id, str(fork)).recovery.endswith(": out.log/result")


@pytest.mark.parametrize("provider", [*PROVIDERS, "plain"])
def test_ignored_files_are_kept_unless_they_can_be_built_again(desk, source, provider):
    commit(source, {".gitignore": "results/\n*env/\nnode_modules/\ntarget/\n*.log\n.env\n"})
    if provider == "plain":
        shutil.rmtree(source / ".git")
    fork_id, fork = desk.fork(source, provider.replace("plain", "copy"))
    work = {
        "results/night.csv": "1,2",
        "env/lib/mine.py": "mine",
        "src/run.log": "log",
        ".env": "KEY",
    }
    work["env/pyvenv.cfg"] = "made among the user's files"
    write(fork, work | {"node_modules/a/index.js": "", "target/CACHEDIR.TAG": "", "target/a.o": ""})
    write(
        fork,
        {
            "venv/pyvenv.cfg": "",
            "venv/bin/pip": "",
            "venv/lib/python3.11/a": "",
            "env/lib/python3.11/site-packages/a.py": "",
            "results/node_modules/b": "",
        },
    )
    [warning] = desk.merge(fork_id).warnings
    assert warning.endswith(
        ": .env, env/lib/mine.py, env/pyvenv.cfg, results/night.csv, src/run.log"
    )

    recovery = desk.remove(fork_id, str(fork)).recovery

    kept = desk.home / "workspaces" / fork_id / "kept/files"
    assert str(kept) in recovery
    assert contents(kept) == {name: (text.encode(), False) for name, text in work.items()}
    assert list(desk.root.iterdir()) == []


def test_a_file_that_is_saved_during_a_removal_is_kept(desk, source, monkeypatch):
    def save_then_finish(*args, finish=remove.finish):
        write(fork, {"b.txt": "c\n", "late": "late"})
        return finish(*args)

    fork_id, fork = desk.fork(source)
    monkeypatch.setattr(remove, "finish", save_then_finish)
    assert desk.remove(fork_id, str(fork)).recovery.endswith(": b.txt, late")
    assert (desk.home / "workspaces" / fork_id / "kept/files/b.txt").read_text() == "c\n"


def test_a_worktree_that_git_has_locked_needs_force(desk, source):
    fork_id, fork = desk.fork(source)
    git(source, "worktree", "lock", fork)
    assert "worktree unlock" in refusal("workspace-busy", desk.remove, fork_id, str(fork))
    desk.remove(fork_id, str(fork), force=True)
    assert len(git(source, "worktree", "list").splitlines()) == 1


def test_a_version_that_is_only_staged_or_that_a_driver_dropped_is_kept(desk, source, tmp_path):
    commit(source, {".gitattributes": "a.txt merge=ours\n"})
    git(source, "config", "merge.ours.driver", "true")
    (first_id, first), (second_id, second) = desk.fork(source), desk.fork(source)
    write(first, {"staged": "work"})
    git(first, "add", "staged")
    (first / "staged").unlink()
    write(source, {"a.txt": f"user\n{LINES}"})
    write(second, {"a.txt": f"{LINES}fork\n"})

    recovered(desk.remove(first_id, str(first)).recovery, tmp_path / "first")
    files = recovered(desk.remove(second_id, str(second)).recovery, tmp_path / "second")

    assert git(tmp_path / "first", "show", "HEAD^:staged") == "work"
    assert files["a.txt"][0].endswith(b"fork\n")
