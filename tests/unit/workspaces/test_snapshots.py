import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.workspaces import limits, new_id, snapshots
from tests.unit.workspaces.projects import (
    LARGE,
    commit,
    contents,
    git,
    git_state,
    refusal,
    repository,
    write,
)

THREAD = new_id()


def take(folder, thread_id=THREAD):
    return snapshots.take(str(folder), thread_id)


def what_git_would_commit(folder, scratch):
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(folder, scratch, symlinks=True)
    git(scratch, "add", "-A")
    return git(scratch, "write-tree")


def test_a_snapshot_is_what_git_would_commit(source, tmp_path, monkeypatch):
    def swap_a_folder_for_a_link():
        (source / "src").rename(source / "lib")
        (source / "src").symlink_to("lib")

    def swap_a_file_for_a_folder():
        (source / "b.txt").unlink()
        write(source, {"b.txt/inner": "inner"})

    monkeypatch.setattr(limits, "RACY_FOLDER_NS", 0)  # so that each tree is remembered
    trees = set()
    for step in (
        lambda: None,
        lambda: write(source, {"draft": "one", "x.log": "ignored", "-n\n\udcff*": "odd"}),
        lambda: write(source, {"draft": "two"}),
        lambda: (source / "draft").chmod(0o755),
        lambda: write(source, {".git/info/exclude": "draft\n"}),
        lambda: git(source, "add", "-f", "--intent-to-add", "x.log"),
        swap_a_folder_for_a_link,
        swap_a_file_for_a_folder,
        lambda: git(source, "rm", "-q", "a.txt"),
    ):
        step()
        before = contents(source), git_state(source)
        assert take(source).tree == take(source).tree
        assert take(source).tree == what_git_would_commit(source, tmp_path / "scratch")
        assert (contents(source), git_state(source)) == before
        trees.add(take(source).tree)
    assert len(trees) == 9
    assert snapshots.held(str(source / ".git")) == {THREAD: trees}


def test_an_edit_that_keeps_the_size_and_the_second_is_seen(source):
    for text in ("x\n", "y\n", "z\n"):
        write(source, {"b.txt": text})
        assert git(source, "show", f"{take(source).tree}:b.txt") == text.strip()
        git(source, "add", "b.txt")


def test_snapshots_survive_gc_show_in_no_log_and_go_when_released(source, monkeypatch):
    monkeypatch.setattr(limits, "RACY_FOLDER_NS", 0)
    other, log = new_id(), git(source, "log", "--all", "--oneline")
    shared = take(source / "src", other)
    assert (take(source), shared.repository) == (shared, str(source / ".git"))
    write(source, {"draft": "draft"})
    dirty = take(source)
    git(source, "gc", "-q", "--prune=now")
    assert git(source, "show", f"{dirty.tree}:draft") == "draft"
    assert git(source, "log", "--all", "--oneline") == log

    snapshots.release(shared.repository, THREAD, [shared.tree])
    assert snapshots.held(shared.repository) == {THREAD: {shared.tree}, other: {shared.tree}}
    snapshots.release(shared.repository, THREAD, [])
    assert snapshots.held(shared.repository) == {other: {shared.tree}}
    git(source, "gc", "-q", "--prune=now")
    assert git(source, "cat-file", "-t", dirty.tree, check=False) == ""
    assert git(source, "show", f"{take(source).tree}:draft") == "draft"
    shutil.rmtree(source)
    snapshots.release(shared.repository, other, [])
    assert snapshots.held(shared.repository) == {}


def test_what_is_left_out_is_named(source, monkeypatch):
    commit(source, {"tracked": "small"})
    write(source, {"tracked": bytes(LARGE), "big": bytes(LARGE), "fits": bytes(LARGE - 1)})
    write(repository(source / "nested"), {"file": "file"})
    write(source, {"unreadable": ""})
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).endswith("unreadable"))
    (source / "b.txt").unlink()
    os.mkfifo(source / "b.txt")
    snapshot = take(source)
    assert snapshot.left_out == ("b.txt", "big", "nested/", "unreadable")
    assert git(source, "cat-file", "-s", f"{snapshot.tree}:tracked") == str(LARGE)
    assert git(source, "cat-file", "-s", f"{snapshot.tree}:fits") == str(LARGE - 1)


@pytest.mark.parametrize(
    "command",
    [
        "update-index --assume-unchanged b.txt",
        "update-index --skip-worktree b.txt",
        "update-index --split-index",
        "config status.showUntrackedFiles no",
        "config feature.manyFiles true",
        "sparse-checkout set --sparse-index elsewhere",
    ],
)
def test_no_setting_hides_work_and_a_locked_index_is_no_obstacle(source, tmp_path, command):
    work = {"b.txt": "edited\n", "draft": "draft"}
    write(plain := shutil.copytree(source, tmp_path / "plain"), work)
    git(source, *command.split())
    write(source, work)
    (source / ".git/index.lock").touch()
    state = git_state(source)
    assert take(source).tree == what_git_would_commit(plain, tmp_path / "scratch")
    assert git_state(source) == state


def test_gits_variables_in_our_environment_are_ignored(desk, source, tmp_path, monkeypatch):
    other = repository(tmp_path / "other", {"other": "other"})
    expected = git(source, "rev-parse", "HEAD^{tree}")
    before = contents(other / ".git")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(other / ".git/objects"))
    assert take(source).tree == expected
    assert contents(desk.fork(source)[1]) == contents(source)
    assert contents(other / ".git") == before


def test_snapshots_taken_at_once_agree(source):
    write(source, {"draft": "draft"})
    threads = [THREAD, new_id()] * 6
    with ThreadPoolExecutor(6) as pool:
        [snapshot] = set(pool.map(lambda thread_id: take(source, thread_id), threads))
    assert snapshots.held(snapshot.repository) == {thread: {snapshot.tree} for thread in threads}
    assert len(os.listdir(source / ".git/threadfork")) == 1


def test_only_a_repository_has_snapshots(source, tmp_path):
    (tmp_path / "plain/.git").mkdir(parents=True)
    assert snapshots.in_repository(str(source / "src"))
    for folder in (tmp_path / "plain", source / "gone", "/\0"):
        assert not snapshots.in_repository(str(folder))
        refusal("not-a-git-repository", take, folder)
