import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.files.projects import (
    LARGE,
    PROVIDERS,
    changed,
    commit,
    contents,
    git,
    git_state,
    refusal,
    repository,
    write,
)
from tests.support.workspaces import Snapshot

each_provider = pytest.mark.parametrize("provider", PROVIDERS)


@each_provider
def test_uncommitted_work_comes_along_and_the_source_is_untouched(desk, source, provider):
    write(source, {"a.txt": "stashed"})
    git(source, "stash", "-q")
    write(source, {"a.txt": "staged\n"})
    git(source, "add", "a.txt")
    git(source, "mv", "b.txt", "moved.txt")
    write(source, {"a.txt": "unstaged\n", "new/data.bin": b"\0\xff", "debug.log": "ignored"})
    (source / "src/c.py").chmod(0o755)
    (source / "link").symlink_to("a.txt")
    before, state = contents(source), git_state(source)

    made = desk.make(source / "src", provider)

    fork = Path(made.workspace.path)
    assert (contents(source), git_state(source)) == (before, state)
    del before["debug.log"]
    assert contents(fork) == before
    assert git(fork, "status", "--porcelain") == git(source, "status", "--porcelain")
    assert git(fork, "show", ":a.txt") == "staged"
    assert made.cwd == str(fork / "src")
    assert [warning.rpartition(": ")[2] for warning in made.warnings] == ["debug.log"]
    assert desk.diff(made.workspace.id).files == []
    assert desk.get(made.workspace.id) == made.workspace
    assert desk.all(str(source / "src")) == [made.workspace]
    assert desk.all(str(fork)) == []


@each_provider
def test_a_turns_files_come_on_the_present_head(desk, source, provider):
    write(source, {"b.txt": "then\n", "draft": "then\n", "big": bytes(LARGE)})
    then, snapshot = contents(source), desk.take(source)
    (source / "draft").unlink()
    (source / "big").unlink()
    head = commit(source, {"b.txt": "now\n", "later": "now\n"})
    git(source, "gc", "-q", "--prune=now")

    made = desk.make(source, provider, snapshot)

    fork = Path(made.workspace.path)
    del then["big"]
    assert contents(fork) == then
    assert made.warnings[0].endswith(": big")
    assert git(fork, "rev-parse", "HEAD") == head
    write(fork, {"a.txt": "work\n"})
    assert changed(desk.merge(made.workspace.id)) == {"a.txt": "modified"}
    assert (source / "later").exists()


def test_unstaged_work_may_swap_files_folders_and_links(desk, source, tmp_path):
    commit(source, {"gone/deep/file": "x", "folder/file": "x"})
    write(tmp_path, {"outside/c.py": "not ours"})
    for name in ("src", "gone", "folder"):
        shutil.rmtree(source / name)
    (source / "src").symlink_to(tmp_path / "outside")
    (source / "b.txt").unlink()
    write(source, {"b.txt/inner": "inner", "folder": "a file"})
    fork = desk.fork(source)[1]
    assert contents(fork) == contents(source)
    assert sorted(os.listdir(fork)) == sorted(os.listdir(source))
    assert (tmp_path / "outside/c.py").read_text() == "not ours"


@each_provider
def test_head_leaves_uncommitted_work_behind(desk, source, provider):
    committed = contents(source)
    write(source, {"a.txt": "edit", "new": "new"})
    git(source, "add", "new")
    _, fork = desk.fork(source, provider, "head")
    assert contents(fork) == committed
    assert git(fork, "status", "--porcelain") == ""


@each_provider
@pytest.mark.parametrize("kind", ["linked", "detached", "unborn", "mid-merge", "of-bare"])
def test_any_kind_of_checkout_can_be_the_source(desk, source, tmp_path, provider, kind):
    if kind == "linked":
        git(source, "worktree", "add", "-q", source := tmp_path / "linked")
    elif kind == "of-bare":
        git(tmp_path, "clone", "-q", "--bare", source, "bare.git")
        git(tmp_path / "bare.git", "worktree", "add", "-q", source := tmp_path / "linked")
    elif kind == "detached":
        git(source, "checkout", "-q", "--detach")
    elif kind == "unborn":
        source = repository(tmp_path / "unborn")
    else:
        git(source, "checkout", "-qb", "other")
        commit(source, {"b.txt": "other\n"})
        git(source, "checkout", "-q", "main")
        commit(source, {"b.txt": "main\n"})
        git(source, "merge", "other", check=False)
    write(source, {"draft": "draft\n"})
    state = git_state(source)

    fork_id, fork = desk.fork(source, provider)

    assert contents(fork) == contents(source)
    commit(fork, {"work": "work\n"})
    assert changed(desk.merge(fork_id)) == {"work": "added"}
    desk.remove(fork_id, str(fork))
    assert git_state(source) == state
    assert (source / "work").read_text() == "work\n"


def test_names_are_made_safe_and_collisions_get_a_suffix(desk, source):
    git(source, "branch", "threadfork/taken/below")
    names = ["Try: A/B..lock", "try a b lock", "../../-x", "taken", "重试", "e" * 500]
    made = [desk.make(source, name=name).workspace for name in names]
    expected = ["try-a-b-lock", "try-a-b-lock-2", "x", "taken-2", "重试", "e" * 48]
    assert [Path(workspace.path).name for workspace in made] == expected
    branches = [git(workspace.path, "branch", "--show-current") for workspace in made]
    assert branches == [w.branch for w in made] == [f"threadfork/{name}" for name in expected]
    assert desk.make(source, name="@{~}").workspace.name.startswith("fork-")


def test_a_branch_called_threadfork_is_not_in_the_way(desk, source):
    git(source, "branch", "threadfork")
    assert desk.make(source).workspace.branch == "threadfork-try"


def test_forks_made_at_once_get_a_name_each(desk, source):
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda _: desk.make(source).workspace, range(4)))
    assert sorted(workspace.name for workspace in made) == ["try", "try-2", "try-3", "try-4"]
    assert all(contents(workspace.path) == contents(source) for workspace in made)


@each_provider
def test_included_files_are_copied_and_reach_no_tree(desk, source, provider):
    write(source, {".worktreeinclude": ".env\nb.txt\n", ".env": "KEY=1", "x.log": "", "d/.env": ""})
    (source / ".env").chmod(0o600)
    fork_id, fork = desk.fork(source, provider)
    assert contents(fork).keys() == contents(source).keys() - {"x.log"}
    assert (fork / ".env").stat().st_mode & 0o777 == 0o600

    write(fork, {".gitignore": "", ".env": "KEY=2"})

    assert ".env" not in desk.files_of(desk.take(fork))
    assert changed(desk.merge(fork_id)) == {".gitignore": "modified"}
    assert (source / ".env").read_text() == "KEY=1"
    assert ".env" in desk.remove(fork_id, str(fork)).recovery
    assert (desk.home / "workspaces" / fork_id / "kept/files/.env").read_text() == "KEY=2"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_worktreeinclude_may_be_saved_on_windows(desk, source, encoding):
    patterns = ".env\r\n\r\n# logs\r\nx.log".encode(encoding)
    write(source, {".worktreeinclude": patterns, ".env": "", "x.log": ""})
    assert contents(desk.fork(source)[1]) == contents(source)


def test_an_included_file_that_the_fork_would_commit_stays_behind(desk, source):
    write(source, {".gitignore": "secret\n", ".worktreeinclude": "secret\n", "secret": "s"})
    made = desk.make(source, files="head")
    assert "secret" not in contents(made.workspace.path)
    assert made.warnings[0].endswith("left behind: secret")


def test_what_stays_behind_is_named(desk, source, tmp_path):
    write(source, {"big": bytes(LARGE)})
    assert desk.make(source).warnings[0].endswith("left behind: big")
    write(tmp_path / "plain", {"a": "a"})
    os.mkfifo(tmp_path / "plain/pipe")
    assert desk.make(tmp_path / "plain", "copy").warnings[0].endswith("left behind: pipe")


def test_copy_brings_ignored_files_when_asked(desk, source):
    write(source, {"x.log": "log"})
    fork_id, fork = desk.fork(source, "copy", config={"ignored": True})
    assert contents(fork) == contents(source)
    assert git(fork, "rev-parse", "--absolute-git-dir") == str(fork / ".git")
    assert desk.diff(fork_id).files == []


@each_provider
def test_a_sparse_checkout_stays_sparse_and_loses_nothing(desk, source, provider):
    commit(source, {"far/away": "far\n"})
    git(source, "sparse-checkout", "set", "src")
    write(source, {"outside/draft": "draft\n"})
    fork_id, fork = desk.fork(source, provider)
    assert contents(fork) == contents(source)
    assert "far/away" not in contents(fork)
    write(fork, {"src/c.py": "c = 2\n"})
    assert changed(desk.diff(fork_id)) == changed(desk.merge(fork_id)) == {"src/c.py": "modified"}


@pytest.mark.parametrize("provider", [*PROVIDERS, "plain"])
def test_a_root_inside_the_source_is_not_forked_or_merged(desk, source, provider):
    if provider == "plain":
        shutil.rmtree(source / ".git")
    before, chosen = contents(source), provider.replace("plain", "copy")
    forks = [desk.fork(source, chosen, root=source / "forks") for _ in range(2)]
    assert contents(forks[1][1]) == before
    write(forks[0][1], {"b.txt": "work\n"})
    assert changed(desk.merge(forks[0][0])) == {"b.txt": "modified"}
    for fork_id, fork in forks:
        desk.remove(fork_id, str(fork))
    assert contents(source).keys() == before.keys()


@each_provider
@pytest.mark.parametrize("second", PROVIDERS)
def test_a_fork_of_a_fork_merges_one_step_at_a_time(desk, source, provider, second):
    child_id, child = desk.fork(source, provider)
    write(child, {"one": "1"})
    grandchild_id, grandchild = desk.fork(child, second)
    write(grandchild, {"two": "2"})
    assert changed(desk.merge(grandchild_id)) == {"two": "added"}
    assert not (source / "two").exists()
    assert changed(desk.merge(child_id)) == {"one": "added", "two": "added"}


def test_a_copy_can_go_back_to_a_turn_of_its_original(desk, source):
    _, copy = desk.fork(source, "copy")
    write(source, {"b.txt": "only in the original's objects\n"})
    _, fork = desk.fork(copy, files=desk.take(source))
    assert contents(fork) == contents(source)


def test_a_folder_that_its_repository_ignores_is_a_plain_folder(desk, source):
    write(source, {"notes.log/a": "a"})
    refusal("not-a-git-repository", desk.make, source / "notes.log", "git-worktree")
    assert contents(desk.fork(source / "notes.log")[1]).keys() == {"a"}


def test_a_bad_request_makes_nothing(desk, source, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    lost = Snapshot(str(source / ".git"), "1" * 40, ())
    assert "git-worktree, copy" in refusal("provider-not-found", desk.make, source, "zfs")
    assert "`copy`" in refusal("not-a-git-repository", desk.make, plain, "git-worktree")
    refusal("not-a-git-repository", desk.make, plain, "copy", "head")
    refusal("no-snapshot", desk.make, source, files=lost)
    refusal("source-missing", desk.make, tmp_path / "gone")
    refusal("bad-workspace-root", desk.make, source, root="relative")
    for provider in PROVIDERS:
        assert "depth" in refusal(
            "bad-workspace-config", desk.make, source, provider, config={"depth": 1}
        )
    assert not desk.root.exists()
    assert not (desk.home / "workspaces").exists()


def test_paths_map_into_the_workspace(desk, source, tmp_path):
    (tmp_path / "alias").symlink_to(source)
    workspace = desk.make(tmp_path / "alias", root=source / "forks").workspace
    assert workspace.source_path == str(source)
    assert workspace.inside(str(source)) == workspace.path
    assert workspace.inside(f"{tmp_path}/alias/src/new") == f"{workspace.path}/src/new"
    for other in (f"{source}-2/a", f"{workspace.path}/src", f"{source}/../a", "a", "/\0"):
        assert workspace.inside(other) == other


def test_the_default_root_is_in_the_data_folder(desk, source, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    desk.root = ""
    assert desk.fork(source)[1].is_relative_to(tmp_path / "data/threadfork/workspaces")


@each_provider
def test_uncommitted_files_keep_their_bytes_and_permissions(desk, source, provider):
    commit(source, {".gitattributes": "* text=auto\n"})
    git(source, "config", "core.fileMode", "false")
    modes = {"b.txt": 0o600, "key": 0o400, "run.bat": 0o755}
    for name, mode in modes.items():
        write(source, {name: b"one\r\ntwo\r\n"})
        (source / name).chmod(mode)

    workspace_id, path = desk.fork(source, provider)

    assert contents(path) == contents(source)
    assert {name: (path / name).stat().st_mode & 0o777 for name in modes} == modes
    assert git(path, "status", "-s") == git(source, "status", "-s")
    assert desk.diff(workspace_id).files == []


@each_provider
def test_the_rest_of_an_ignored_folder_that_came_in_part_is_named(desk, source, provider):
    commit(source, {".gitignore": "conf/\n", ".worktreeinclude": "conf/in/wanted\n"})
    write(source, {"conf/in/wanted": "1", "conf/in/other": "2", "conf/cache/x": "3"})

    [warning] = desk.make(source, provider).warnings

    assert warning.endswith("stayed behind: conf/cache/, conf/in/other")


@each_provider
@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_was_told_to_overlook_stays_out_of_the_forks_commits(
    desk, source, provider, flag
):
    git(source, "update-index", flag, "b.txt")
    write(source, {"b.txt": "a local password"})
    fork = desk.fork(source, provider)[1]
    assert (contents(fork), git(fork, "status", "-s")) == (contents(source), "")
