import os
import random
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.files.projects import (
    LARGE,
    THREAD,
    Desk,
    commit,
    contents,
    git,
    git_state,
    refusal,
    repository,
    write,
)
from tests.support.needs import needs_strace
from tests.support.workspaces import limits, new_id


def what_git_would_commit(folder, scratch):
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(folder, scratch, symlinks=True)
    git(scratch, "add", "-A")
    return git(scratch, "write-tree")


def test_a_snapshot_is_what_git_would_commit_and_leaves_no_trace(desk, source, tmp_path):
    def swap_a_folder_for_a_link():
        (source / "src").rename(source / "lib")
        (source / "src").symlink_to("lib")

    def swap_a_file_for_a_folder():
        (source / "b.txt").unlink()
        write(source, {"b.txt/inner": "inner"})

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
        before = contents(source), contents(source / ".git")
        tree = desk.take(source).tree
        assert tree == desk.take(source).tree == what_git_would_commit(source, tmp_path / "scratch")
        assert (contents(source), contents(source / ".git")) == before
        trees.add(tree)
    assert len(trees) == 9
    assert desk.snapshots.held() == {THREAD: trees}


def test_a_snapshot_holds_exact_bytes(desk, source):
    git(source, "config", "filter.loud.clean", "tr a-z A-Z")
    commit(source, {".gitattributes": "* text=auto ident filter=loud\n"})
    write(source, {"dos": b"one\r\n$Id: x $\r\n", "b.txt": b"mixed\r\nends\n"})
    assert desk.files_of(desk.take(source)) == contents(source)


def test_an_edit_that_keeps_the_size_and_the_second_is_seen(desk, source):
    for text in ("x\n", "y\n", "z\n"):
        write(source, {"b.txt": text})
        assert desk.files_of(desk.take(source)) == contents(source)
        git(source, "add", "b.txt")


@needs_strace
def test_an_unchanged_file_is_not_read_again_even_by_another_server(
    desk, source, tmp_path, monkeypatch
):
    write(source, {"data": "untracked"})
    os.utime(source / "data", (0, 1))  # git trusts no time as recent as its index's
    desk.take(source)
    tracing = f"exec strace -f -A -o {tmp_path}/calls -e trace=openat {shutil.which('git')}"
    write(tmp_path, {"bin/git": f'#!/bin/sh\n{tracing} "$@"\n'})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    write(source, {"b.txt": "changed\n"})

    Desk(tmp_path).take(source)

    calls = (tmp_path / "calls").read_text()
    assert ('"b.txt"' in calls, '"data"' in calls) == (True, False)


def test_snapshots_outlive_the_repository_and_go_when_released(desk, source):
    other, data = new_id(), random.Random(0).randbytes(200_000)
    shared = desk.take(source / "src", other)
    assert desk.take(source) == shared
    write(source, {"draft": data})
    then, dirty = contents(source), desk.take(source)
    store = desk.home / "snapshots" / dirty.store
    assert stat.S_IMODE(store.stat().st_mode) == 0o700
    shutil.rmtree(source / ".git")
    assert desk.files_of(dirty) == then

    desk.snapshots.release({THREAD: [shared.tree]})
    assert desk.snapshots.held() == {THREAD: {shared.tree}, other: {shared.tree}}
    assert desk.snapshots.size() < len(data) / 10
    git(source, "init", "-q")
    assert desk.files_of(desk.take(source)) == then
    desk.snapshots.release({THREAD: [], other: []})
    assert not store.exists()


def test_a_file_that_changes_a_little_in_each_turn_is_stored_about_once(desk, source):
    data, taken = bytearray(random.Random(0).randbytes(2_000_000)), []
    for turn in range(12):
        data[turn * 1000] ^= 1
        write(source, {"app.db": bytes(data)})
        taken.append((desk.take(source), bytes(data)))
        desk.snapshots.pack(taken[0][0].store)
    assert desk.snapshots.size() < 4 * len(data)
    assert all(desk.files_of(snapshot)["app.db"][0] == then for snapshot, then in taken[::5])


def test_a_store_that_someone_has_tidied_with_git_keeps_its_snapshots(desk, source):
    snapshot, other = desk.take(source), new_id()
    desk.take(source, other)
    git(desk.home / "snapshots" / snapshot.store, "pack-refs", "--all")
    desk.snapshots.release({other: []})
    assert desk.files_of(snapshot) == contents(source)


def test_a_damaged_index_costs_no_snapshot(desk, source):
    first = desk.take(source)
    [index] = desk.home.glob("snapshots/*/indexes/*/*")
    index.write_bytes(b"damaged" * 100)
    assert desk.take(source) == first


def test_what_is_left_out_is_named(desk, source, monkeypatch):
    commit(source, {"tracked": "small"})
    write(source, {"tracked": bytes(LARGE), "big": bytes(LARGE), "fits": bytes(LARGE - 1)})
    write(repository(source / "nested"), {"file": "file"})
    write(source, {"unreadable": ""})
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).endswith("unreadable"))
    (source / "b.txt").unlink()
    os.mkfifo(source / "b.txt")
    snapshot = desk.take(source)
    assert snapshot.left_out == ("b.txt", "big", "unreadable")
    assert desk.files_of(snapshot).keys() == contents(source).keys() - {"big", "unreadable"}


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
def test_no_setting_hides_work_and_a_locked_index_is_no_obstacle(desk, source, command):
    git(source, *command.split())
    write(source, {"b.txt": "edited\n", "draft": "draft"})
    (source / ".git/index.lock").touch()
    state = git_state(source)
    assert desk.files_of(desk.take(source)) == contents(source)
    assert git_state(source) == state


def test_gits_variables_in_our_environment_are_ignored(desk, source, tmp_path, monkeypatch):
    other = repository(tmp_path / "other", {"other": "other"})
    expected = git(source, "rev-parse", "HEAD^{tree}")
    before = contents(other / ".git")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(other / ".git/objects"))
    assert desk.take(source).tree == expected
    assert contents(desk.fork(source)[1]) == contents(source)
    assert contents(other / ".git") == before


def test_snapshots_taken_at_once_agree(desk, source):
    write(source, {"draft": "draft"})
    threads = [THREAD, new_id()] * 6
    with ThreadPoolExecutor(6) as pool:
        [snapshot] = set(pool.map(lambda thread_id: desk.take(source, thread_id), threads))
    assert desk.snapshots.held() == {thread: {snapshot.tree} for thread in threads}


def test_a_plain_folder_leaves_out_secrets_dependencies_and_our_own_folders(tmp_path):
    desk, work = Desk(tmp_path), {"app.py": "app", ".env.example": "KEY=", ".gitignore": "*.log"}
    write(tmp_path, work | {".env": "KEY=1", "web/.env.local": "KEY=2", "x.log": ""})
    write(tmp_path, {"web/node_modules/a.js": "", "py/pyvenv.cfg": "", "py/lib/python3/a": ""})
    write(tmp_path, {"home/config.toml": "", "root/project/try/file": ""})
    snapshot = desk.take(tmp_path)
    write(tmp_path, {"app.py": "later"})
    fork = desk.fork(tmp_path, "copy", snapshot)[1]
    assert contents(fork) == {name: (text.encode(), False) for name, text in work.items()}


def test_only_a_project_has_snapshots(desk, source, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := repository(tmp_path / "user", {"notes/a": "a"})))
    desk.home.mkdir()
    places = {source / "src": True, home / "notes": True, home: False, "/": False, desk.home: False}
    assert {p: desk.folder_around(str(p), None).is_project for p in places} == places
    assert desk.files_of(desk.take(home / "notes")).keys() == {"a"}


def test_only_a_plain_folder_can_be_too_large(desk, source, monkeypatch):
    monkeypatch.setattr(limits, "SNAPSHOT_PLAIN_FILES", 3)
    assert desk.files_of(desk.take(source)) == contents(source)
    shutil.rmtree(source / ".git")
    assert "git init" in refusal("too-large", desk.take, source)
