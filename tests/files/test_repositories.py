"""Repositories as people have them: encrypted, with LFS, sparse, partial, SHA-256 or reftable."""

import os
import shutil
import subprocess

import pytest

from tests.files.projects import (
    LINES,
    PROVIDERS,
    changed,
    commit,
    contents,
    git,
    objects_in,
    repository,
    write,
)
from tests.support.needs import needs_git_crypt, needs_git_lfs

each_provider = pytest.mark.parametrize("provider", PROVIDERS)


def formats():
    """The ways in which this git can make a repository."""
    said = subprocess.run("git init -h", shell=True, capture_output=True, text=True, check=False)
    reftable = ["--ref-format=reftable"] if "ref-format" in said.stdout + said.stderr else []
    return ["--object-format=sha256", *reftable]


@needs_git_crypt
@each_provider
@pytest.mark.parametrize("files", ["current", "head", "turn"])
def test_an_unlocked_git_crypt_repository(desk, source, provider, files):
    git(source, "crypt", "init")
    commit(source, {".gitattributes": "secret filter=git-crypt diff=git-crypt\n", "secret": LINES})
    objects = objects_in(source)
    fork_id, fork = desk.fork(source, provider, desk.take(source) if files == "turn" else files)
    assert (contents(fork), git(fork, "status", "-s")) == (contents(source), "")
    write(source, {"secret": f"user\n{LINES}"})
    write(fork, {"secret": f"{LINES}fork\n"})

    assert "+fork" in desk.diff(fork_id).diff
    desk.merge(fork_id)

    assert (source / "secret").read_text() == f"user\n{LINES}fork\n"
    assert objects_in(source) == objects


@needs_git_lfs
@each_provider
def test_a_turns_lfs_files_outlive_their_objects(desk, source, provider):
    git(source, "lfs", "install", "--local", "--skip-repo")
    git(source, "lfs", "track", "*.bin")
    commit(source, {"kept.bin": b"\0kept", "model.bin": b"\0committed"})
    write(source, {"model.bin": b"\0then"})
    then, snapshot = contents(source), desk.take(source)
    git(source, "checkout", "model.bin")
    shutil.rmtree(source / ".git/lfs/objects")

    fork_id, fork = desk.fork(source, provider, snapshot)

    assert (contents(fork), git(fork, "status", "-s")) == (then, " M model.bin")
    write(fork, {"kept.bin": b"\0fork"})
    assert changed(desk.merge(fork_id)) == {"kept.bin": "modified"}
    assert (source / "kept.bin").read_bytes() == b"\0fork"


@needs_git_lfs
def test_a_rebased_fork_merges_after_its_old_lfs_objects_are_gone(desk, source):
    git(source, "lfs", "install", "--local", "--skip-repo")
    git(source, "lfs", "track", "*.bin")
    commit(source, {"model.bin": b"\0one"})
    [old] = (source / ".git/lfs/objects").glob("*/*/*")
    fork_id, fork = desk.fork(source)
    commit(source, {"model.bin": b"\0two"})
    git(fork, "rebase", "-q", "main")
    old.unlink()
    write(fork, {"work": "work"})
    assert changed(desk.diff(fork_id)) == changed(desk.merge(fork_id)) == {"work": "added"}


@needs_git_lfs
def test_the_lfs_objects_of_a_copys_commits_are_kept(desk, source):
    git(source, "lfs", "install", "--local", "--skip-repo")
    git(source, "lfs", "track", "*.bin")
    fork_id, fork = desk.fork(source, "copy")
    for version in (b"\0one", b"\0two"):
        commit(fork, {"model.bin": version})
    desk.merge(fork_id)
    desk.remove(fork_id, str(fork))
    kept = contents(desk.home / "workspaces" / fork_id / "kept/lfs")
    assert {data for data, _ in kept.values()} == {b"\0one", b"\0two"}


@pytest.fixture
def partial(source, tmp_path):
    commit(source, {"far/away": LINES, "other/file": "other\n"})
    git(source, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", "--sparse", f"file://{source}", "partial")
    git(tmp_path / "partial", "sparse-checkout", "set", "src")
    return tmp_path / "partial"


@each_provider
@pytest.mark.parametrize("files", ["current", "head", "turn"])
def test_a_sparse_partial_clone(desk, partial, provider, files):
    fork_id, fork = desk.fork(partial, provider, desk.take(partial) if files == "turn" else files)
    assert (contents(fork), git(fork, "status", "-s")) == (contents(partial), "")
    write(partial, {"a.txt": f"user\n{LINES}"})
    write(fork, {"a.txt": f"{LINES}fork\n"})
    git(fork, "sparse-checkout", "set", "nothing")

    assert changed(desk.diff(fork_id)) == changed(desk.merge(fork_id)) == {"a.txt": "modified"}
    assert (partial / "a.txt").read_text() == f"user\n{LINES}fork\n"
    assert desk.remove(fork_id, str(fork)).recovery is None


def test_a_fork_that_widens_a_sparse_checkout_brings_only_what_it_changed(desk, partial):
    fork_id, fork = desk.fork(partial)
    git(fork, "sparse-checkout", "add", "far", "other")
    write(fork, {"far/away": f"{LINES}fork\n"})
    assert changed(desk.diff(fork_id)) == changed(desk.merge(fork_id)) == {"far/away": "modified"}
    assert git(partial, "status", "-s") == " M far/away"
    assert not (partial / "other").exists()
    assert desk.remove(fork_id, str(fork)).recovery is None


@each_provider
@pytest.mark.parametrize("flag", formats())
def test_a_linked_worktree_of_any_format(desk, tmp_path, provider, flag):
    git(tmp_path, "init", "-q", "-b", "main", flag, "main")
    commit(tmp_path / "main", {"a.txt": LINES})
    git(tmp_path / "main", "worktree", "add", "-q", source := tmp_path / "linked")
    fork_id, fork = desk.fork(source, provider, desk.take(source))
    assert git(fork, "status", "-s") == ""
    assert {"main", "linked"} <= set(git(fork, "branch", "--format=%(refname:short)").split())
    write(source, {"a.txt": f"user\n{LINES}"})
    write(fork, {"a.txt": f"{LINES}fork\n"})
    desk.merge(fork_id)
    assert (source / "a.txt").read_text() == f"user\n{LINES}fork\n"


def test_a_repository_that_only_the_environment_calls_safe(desk, tmp_path, monkeypatch):
    source = repository(tmp_path / "theirs", {"a.txt": LINES})
    real = shutil.which("git")  # this variable has git take every folder for another user's
    write(tmp_path, {"bin/git": f'#!/bin/sh\nGIT_TEST_ASSUME_DIFFERENT_OWNER=1 exec {real} "$@"\n'})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert git(source, "rev-parse", "HEAD", check=False) == ""
    for name, value in {"COUNT": "1", "KEY_0": "safe.directory", "VALUE_0": "*"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)

    fork_id, fork = desk.fork(source, files=desk.take(source))

    write(fork, {"work": "work"})
    assert changed(desk.merge(fork_id)) == {"work": "added"}
