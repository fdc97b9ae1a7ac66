"""Merges after git has been at work: rebases, merges and resets, and a project that has moved."""

import random
import shutil

import pytest

from tests.files.projects import (
    LINES,
    PROVIDERS,
    changed,
    commit,
    contents,
    git,
    refusal,
    repository,
    write,
)

each_provider = pytest.mark.parametrize("provider", PROVIDERS)


def with_line(number, text, lines=LINES):
    return lines.replace(f"line {number}\n", f"{text}\n")


def take_main(fork, source, *how):
    git(fork, "fetch", "-q", source, "main")
    git(fork, *how, "FETCH_HEAD", check=False)


@each_provider
@pytest.mark.parametrize("how", ["rebase", "merge"])
@pytest.mark.parametrize("undo", ["revert --no-edit HEAD", "reset --hard HEAD^"])
def test_a_commit_that_the_fork_took_and_the_source_undid_stays_undone(
    desk, source, provider, how, undo
):
    fork_id, fork = desk.fork(source, provider)
    commit(fork, {"a.txt": with_line(1, "work")})
    commit(source, {"a.txt": with_line(20, "bug"), "bug.py": "bug\n"})
    take_main(fork, source, how)
    assert (fork / "bug.py").exists()
    git(source, *undo.split())

    assert changed(desk.diff(fork_id)) == changed(desk.merge(fork_id)) == {"a.txt": "modified"}
    assert (source / "a.txt").read_text() == with_line(1, "work")
    assert desk.merge(fork_id, again=True).files == []
    desk.remove(fork_id, str(fork))


def test_a_reverted_commit_stays_reverted_after_the_forks_first_commit_is_pruned(desk, source):
    write(source, {"draft": "came along"})
    fork_id, fork = desk.fork(source)
    (source / "draft").unlink()
    git(source, "commit", "-q", "--amend", "-m", "Reworded")
    commit(source, {"bug.py": "bug\n"})
    git(fork, "reset", "-q", "--hard", "main")
    write(fork, {"b.txt": "work\n"})
    git(source, "revert", "--no-edit", "HEAD")
    git(source, "reflog", "expire", "--expire=now", "--all")
    git(source, "gc", "-q", "--prune=now")
    assert changed(desk.merge(fork_id)) == {"b.txt": "modified"}


def test_a_forks_commit_that_the_source_tried_and_reset_is_still_its_work(desk, source):
    fork_id, fork = desk.fork(source)
    commit(fork, {"work": "work"})
    git(source, "merge", "-q", "threadfork/try")
    git(source, "reset", "-q", "--hard", "HEAD^")
    assert changed(desk.merge(fork_id)) == {"work": "added"}


@each_provider
@pytest.mark.parametrize("how", ["merge", "merge, uncommitted", "rebase"])
def test_a_conflict_that_was_resolved_with_git_in_the_fork_is_none(desk, source, provider, how):
    fork_id, fork = desk.fork(source, provider)
    commit(fork, {"a.txt": with_line(5, "fork")})
    commit(source, {"a.txt": with_line(5, "user")})
    take_main(fork, source, how.partition(",")[0])
    assert desk.merge(fork_id).conflicts == ["a.txt"]
    write(fork, {"a.txt": with_line(5, "both")})
    git(fork, "add", "a.txt")
    if "," not in how:
        git(fork, "-c", "core.editor=true", how, "--continue")

    assert changed(desk.merge(fork_id)) == {"a.txt": "modified"}
    assert (source / "a.txt").read_text() == with_line(5, "both")


def test_uncommitted_work_that_came_along_is_not_the_forks_after_a_rebase(desk, source):
    write(source, {"b.txt": "draft\n"})
    fork_id, fork = desk.fork(source)
    write(fork, {"work": "work"})
    git(source, "checkout", "b.txt")
    commit(source, {"a.txt": "later\n"})
    take_main(fork, source, "rebase", "--autostash")
    assert changed(desk.merge(fork_id)) == {"work": "added"}


@pytest.mark.parametrize("provider", [*PROVIDERS, "plain"])
@pytest.mark.parametrize("move", ["renamed", "parent renamed", "moved, and we are there"])
def test_a_project_that_has_moved_is_found(desk, source, tmp_path, monkeypatch, provider, move):
    if provider == "plain":
        shutil.rmtree(source / ".git")
    source = shutil.copytree(source, tmp_path / "code/project")
    provider = provider.replace("plain", "copy")
    write(source, {"draft": "then"})
    then, snapshot = contents(source), desk.take(source)
    child_id, child = desk.fork(source, provider)
    fork_id, fork = desk.fork(child, provider)
    write(fork, {"work": "work"})
    if move == "renamed":
        shutil.copytree(source, source.with_name("backup"))
        moved = source.rename(source.with_name("new"))
    elif move == "parent renamed":
        moved = source.parent.rename(tmp_path / "new") / "project"
    else:
        monkeypatch.chdir(moved := source.rename(tmp_path / "new"))

    assert changed(desk.merge(fork_id)) == changed(desk.merge(child_id)) == {"work": "added"}

    assert contents(moved) == contents(fork)
    assert desk.get(child_id).source_path == str(moved)
    assert contents(desk.fork(moved, provider, snapshot)[1]) == then
    assert desk.problems() == []


def test_a_project_on_another_disk_is_found_once_git_has_repaired_it(desk, source, tmp_path):
    fork_id, fork = desk.fork(source)
    write(fork, {"work": "work"})
    moved = shutil.copytree(source, tmp_path / "far/away")
    shutil.rmtree(source)
    refusal("workspace-missing", desk.merge, fork_id)
    git(moved, "worktree", "repair")
    assert changed(desk.merge(fork_id)) == {"work": "added"}
    assert (moved / "work").exists()


def test_a_new_folder_is_not_taken_for_a_deleted_source(desk, source):
    fork_id, fork = desk.fork(source, "copy")
    write(fork, {"work": "work"})
    shutil.rmtree(source)
    repository(source.with_name("other"), {"unrelated": "x"})
    refusal("source-missing", desk.merge, fork_id)


def scramble(folder, chance):
    """Make a few random edits, renames, deletions, mode changes and new files."""
    for _ in range(chance.randint(1, 4)):
        files = sorted(name for name in contents(folder) if not (folder / name).is_symlink())
        path, new = folder / chance.choice(files), folder / chance.choice(["d/n", "d/m", "n", "e"])
        action = chance.choice(["edit"] * 4 + ["rename", "delete", "chmod", "add", "link"])
        if action == "edit":
            lines = path.read_text().splitlines(keepends=True)
            at = chance.randrange(len(lines))
            lines[at : at + chance.randint(0, 2)] = [f"changed {chance.randrange(3)}\n"]
            path.write_text("".join(lines))
        elif action == "delete" and len(files) > 1:
            path.unlink()
        elif action == "chmod":
            path.chmod(0o755)
        elif not (new.exists() or new.is_symlink()):
            new.parent.mkdir(exist_ok=True)
            if action == "rename":
                path.rename(new)
            elif action == "link":
                new.symlink_to("nowhere")
            else:
                new.write_text(f"new {chance.randrange(2)}\n")


def test_a_merge_agrees_with_git_merge_on_random_trees(desk, tmp_path):
    files = {name: LINES.replace("line", name) for name in ("a", "b", "d/c", "e/f")}
    start, outcomes = repository(tmp_path / "start", files), set()
    for seed in range(24):
        chance, source = random.Random(seed), shutil.copytree(start, tmp_path / f"project{seed}")
        fork_id, fork = desk.fork(source)
        for side in (source, fork):
            scramble(side, chance)
        twin = shutil.copytree(source, tmp_path / f"twin{seed}", symlinks=True)
        for side in (twin, fork):
            git(side, "add", "-A")
            git(side, "commit", "-qm", "Side", "--allow-empty")
        git(twin, "fetch", "-q", fork, "HEAD")
        git(twin, "-c", "merge.directoryRenames=false", "merge", "FETCH_HEAD", check=False)
        unmerged = git(twin, "diff", "--name-only", "--diff-filter=U").split()
        before = contents(source)

        merge = desk.merge(fork_id)

        assert merge.conflicts == sorted({name.partition("~")[0] for name in unmerged}), seed
        assert contents(source) == (before if unmerged else contents(twin)), seed
        outcomes.add(merge.status)
    assert outcomes == {"merged", "conflict"}
