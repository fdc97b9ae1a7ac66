import shutil

import pytest

from tests.files.projects import (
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

each_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.fixture
def library(source, tmp_path):
    """A submodule that has one of its own. Their remotes are gone."""
    inner = repository(tmp_path / "remotes/inner", {"inner.py": "inner\n"})
    outer = repository(tmp_path / "remotes/outer", {"lib.py": "lib\n"})
    git(outer, "submodule", "add", "-q", inner, "inner")
    commit(outer)
    git(source, "submodule", "add", "-q", outer, "vendor/lib")
    git(source, "submodule", "update", "-q", "--init", "--recursive")
    commit(source)
    shutil.rmtree(tmp_path / "remotes")
    return source / "vendor/lib"


@each_provider
def test_work_in_a_submodule_comes_along_merges_and_is_kept(desk, source, library, provider):
    write(library, {"lib.py": "dirty\n"})
    state = git_state(library)
    made = desk.make(source, provider)
    fork_id, fork = made.workspace.id, desk.root / made.workspace.path
    assert (contents(fork), made.warnings) == (contents(source), [])
    assert git(fork, "status", "--porcelain") == " M vendor/lib"
    assert git(fork, "submodule", "status") == git(source, "submodule", "status")
    assert desk.diff(fork_id).files == []

    tip = commit(fork / "vendor/lib", {"new.py": "new\n"})
    write(fork, {"vendor/lib/inner/inner.py": "edited\n"})

    assert "vendor/lib/new.py" in refusal("unmerged-changes", desk.remove, fork_id, str(fork))
    expected = {"vendor/lib/inner/inner.py": "modified", "vendor/lib/new.py": "added"}
    merge = desk.merge(fork_id)
    assert changed(merge) == expected
    assert merge.warnings[0].endswith("their new commits are not: vendor/lib")
    assert contents(source) == contents(fork)
    assert git_state(library) == state
    bundle = desk.remove(fork_id, str(fork)).recovery.split()[-1]
    git(library, "fetch", "-q", bundle, "HEAD")
    assert git(library, "rev-parse", "FETCH_HEAD") == tip


@each_provider
def test_a_turn_has_its_submodules_files_committed_or_not(desk, source, library, provider):
    commit(library, {"lib.py": "then\n"})
    write(library, {"inner/draft": "draft\n"})
    then, snapshot = contents(source), desk.take(source)
    commit(library, {"lib.py": "now\n"})
    made = desk.make(source, provider, snapshot)
    assert contents(made.workspace.path) == then
    assert git(f"{made.workspace.path}/vendor/lib", "status", "-s", "lib.py") == " M lib.py"
    assert desk.diff(made.workspace.id).files == []
    assert desk.remove(made.workspace.id, made.workspace.path).recovery is None


@each_provider
def test_a_submodule_that_the_source_lacks_is_named(desk, source, library, provider):
    git(source, "submodule", "deinit", "-q", "-f", "vendor/lib")
    made = desk.make(source, provider)
    assert made.warnings[0].endswith(": vendor/lib")
    assert git(made.workspace.path, "status", "--porcelain") == ""
    write(made.workspace.path, {"vendor/lib/stray": "work"})
    assert changed(desk.diff(made.workspace.id)) == {"vendor/lib/stray": "added"}


def test_commits_in_a_submodule_that_the_fork_added_are_kept(desk, source, tmp_path):
    remote = repository(tmp_path / "remote", {"lib.py": "lib\n"})
    fork_id, fork = desk.fork(source)
    git(fork, "submodule", "add", "-q", remote, "lib")
    tip = commit(fork / "lib", {"lib.py": "work\n"})
    bundle = desk.remove(fork_id, str(fork), force=True).recovery.split()[-1]
    git(remote, "fetch", "-q", bundle, "HEAD")
    assert git(remote, "rev-parse", "FETCH_HEAD") == tip


def test_a_submodule_may_be_the_source(desk, library):
    for provider in PROVIDERS:
        fork_id, fork = desk.fork(library, provider)
        assert git(fork, "rev-parse", "--show-toplevel") == str(fork)
        write(fork, {provider: "work"})
        assert changed(desk.merge(fork_id)) == {provider: "added"}


@pytest.mark.parametrize("provider", [*PROVIDERS, "plain"])
def test_nested_repositories_are_files_like_any_other(desk, source, provider):
    if provider == "plain":
        shutil.rmtree(source / ".git")
    write(repository(source / "no-commit"), {"draft": "draft"})
    head = commit(repository(source / "cloned"), {"file": "file"})
    fork_id, fork = desk.fork(source, provider.replace("plain", "copy"))
    assert contents(fork) == contents(source)
    assert git(fork / "cloned", "rev-parse", "HEAD") == head
    write(fork, {"no-commit/draft": "edited"})
    commit(repository(fork / "made"), {"new": "new"})
    assert changed(desk.merge(fork_id)) == {"made/new": "added", "no-commit/draft": "modified"}
    assert str(fork / "made") in desk.remove(fork_id, str(fork)).recovery


@each_provider
def test_no_program_that_a_repository_names_is_run(desk, source, library, tmp_path, provider):
    program, ran = tmp_path / "program", tmp_path / "ran"
    write(tmp_path, {"program": f'#!/bin/sh\necho "$0 $*" >> {ran}\n'})
    program.chmod(0o755)
    hooks = ("post-checkout", "reference-transaction", "post-index-change", "post-merge")
    (tmp_path / "hooks").mkdir()
    for hook in hooks:
        (tmp_path / "hooks" / hook).symlink_to(program)
    commit(library, {".gitattributes": "* filter=x diff=x\n"})
    commit(source, {".gitattributes": "* diff=x\n"})
    settings = {"core.hooksPath": tmp_path / "hooks", "commit.gpgSign": "true"}
    settings |= dict.fromkeys(("core.fsmonitor", "gpg.program", "diff.external"), program)
    settings |= dict.fromkeys(("diff.x.command", "diff.x.textconv"), program)
    for key, value in settings.items():
        git(source, "config", key, value)
    for key, value in (settings | {"filter.x.clean": program, "filter.x.smudge": program}).items():
        git(library, "config", key, value)
    write(library, {"lib.py": "LIB\n"})

    for files in ("current", desk.take(source)):
        fork_id, fork = desk.fork(source, provider, files)
        write(fork, {"b.txt": "fork\n", f"vendor/lib/{fork.name}": fork_id})
        desk.take(fork)
        assert fork_id in desk.diff(fork_id).diff
        assert desk.merge(fork_id, dry_run=True).status == "merged"
        assert desk.remove(fork_id, str(fork), force=True).recovery

    assert not ran.exists(), ran.read_text()
    git(source, "status")
    assert ran.exists()


def test_checking_a_submodule_out_or_away_is_no_work(desk, source, library):
    fork_id, fork = desk.fork(source, "copy")
    (fork / "vendor/lib").rename(aside := fork.with_name("aside"))
    (fork / "vendor/lib").mkdir()
    assert desk.merge(fork_id).files == []

    git(source, "submodule", "deinit", "-q", "-f", "vendor/lib")
    fork_id, fork = desk.fork(source)
    shutil.rmtree(aside / "inner")
    aside.rename(fork / "vendor/lib")
    assert desk.merge(fork_id).files == []


def test_a_submodules_commit_that_the_source_reverted_stays_reverted(desk, source, library):
    fork_id, fork = desk.fork(source)
    good, bug = git(library, "rev-parse", "HEAD"), commit(library, {"lib.py": "bug\n"})
    commit(source)
    git(fork, "merge", "-q", "main")
    git(fork / "vendor/lib", "fetch", "-q", "--no-recurse-submodules", library, "HEAD")
    git(fork / "vendor/lib", "checkout", "-q", bug)
    git(library, "checkout", "-q", good)
    commit(source)
    assert desk.merge(fork_id).files == []
