import itertools
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.files.projects import (
    LARGE,
    LINES,
    PROVIDERS,
    changed,
    commit,
    contents,
    git,
    git_state,
    refusal,
    write,
)
from tests.support.workspaces import Change, DiffOptions, limits, nofollow

ODD_NAMES = ["line\nbreak", "-rf", "*.py", "[a].txt", ":(top)x", "a\tb", 'q"\\', "caf\udce9", "é "]


@pytest.fixture(params=[*PROVIDERS, "plain"])
def provider(request, source):
    """`plain` is a copy of a folder that is no repository."""
    if request.param == "plain":
        shutil.rmtree(source / ".git")
    return request.param.replace("plain", "copy")


def edit(folder, line, text, name="a.txt"):
    write(folder, {name: (folder / name).read_text().replace(f"line {line}\n", f"{text}\n")})


def test_a_merge_keeps_both_sides_edits_and_can_be_repeated(desk, source, provider):
    write(source, {"a.txt": LINES.replace("line 10", "before the fork")})
    fork_id, fork = desk.fork(source, provider)
    write(source, {"a.txt": LINES.replace("line 10", "the user's")})
    edit(fork, 1, "the fork's")
    (fork / "b.txt").rename(fork / "renamed.txt")
    shutil.rmtree(fork / "src")
    write(fork, {"new/data.bin": b"\0\1", "run": "#!/bin/sh\n", "x.log": "ignored"})
    (fork / "run").chmod(0o755)
    (fork / "link").symlink_to("/nowhere")
    expected = [
        Change("a.txt", "modified"),
        Change("link", "added"),
        Change("new/data.bin", "added"),
        Change("renamed.txt", "renamed", "b.txt"),
        Change("run", "added"),
        Change("src/c.py", "deleted"),
    ]
    diff, before = desk.diff(fork_id), contents(source)
    assert diff.files == expected
    assert "-line 1\n+the fork's\n" in diff.diff
    assert "before the fork" not in diff.diff
    assert desk.merge(fork_id, dry_run=True).files == expected
    assert contents(source) == before

    merge = desk.merge(fork_id)

    assert (merge.status, merge.files, merge.conflicts) == ("merged", expected, [])
    both = LINES.replace("line 1\n", "the fork's\n").replace("line 10\n", "the user's\n")
    wanted = contents(fork) | {"a.txt": (both.encode(), False)}
    del wanted["x.log"]
    assert contents(source) == wanted
    assert not (source / "src").exists()
    assert desk.diff(fork_id).files == desk.merge(fork_id).files == []
    edit(fork, 20, "more")
    (source / "run").unlink()
    assert changed(desk.merge(fork_id)) == {"a.txt": "modified"}
    assert (source / "a.txt").read_text() == both.replace("line 20", "more")


def test_a_merge_touches_only_working_files(desk, source):
    fork_id, fork = desk.fork(source)
    commit(fork, {"b.txt": "committed\n"})
    write(fork, {"draft": "draft\n"})
    edit(source, 1, "staged")
    git(source, "add", "a.txt")
    (source / "b.txt").chmod(0o600)
    (source / ".git/index.lock").touch()
    state, log = git_state(source), git(source, "log", "--all", "--oneline")
    assert changed(desk.merge(fork_id)) == {"b.txt": "modified", "draft": "added"}
    assert (git_state(source), git(source, "log", "--all", "--oneline")) == (state, log)
    assert git(source, "status", "--porcelain", "--ignored") == "M  a.txt\n M b.txt\n?? draft"
    assert (source / "b.txt").stat().st_mode & 0o777 == 0o600


def test_an_edit_follows_a_rename_on_the_other_side(desk, source):
    fork_id, fork = desk.fork(source)
    (source / "a.txt").rename(source / "z.txt")
    edit(fork, 3, "the fork's")
    assert changed(desk.merge(fork_id)) == {"z.txt": "modified"}
    assert (source / "z.txt").read_text() == (fork / "a.txt").read_text()


def test_a_conflict_changes_nothing_and_names_each_path(desk, source, provider):
    fork_id, fork = desk.fork(source, provider)
    edit(source, 5, "the user's")
    edit(fork, 5, "the fork's")
    (source / "b.txt").unlink()
    write(source, {"both": b"\0user", "kind/inner": "x"})
    write(fork, {"b.txt": "edited\n", "both": b"\0fork", "kind": "a file", "fine": "fine"})
    before = contents(source)
    merge = desk.merge(fork_id)
    assert (merge.status, merge.conflicts) == ("conflict", ["a.txt", "b.txt", "both", "kind"])
    assert contents(source) == before
    assert desk.diff(fork_id).files == merge.files


def test_files_that_git_does_not_see_are_never_overwritten(desk, source, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    fork_id, fork = desk.fork(source)
    write(fork, {".gitignore": "", ".env": "fork", "big": "fork"})
    write(source, {".env": "the user's", "big": bytes(LARGE)})
    assert desk.merge(fork_id).conflicts == [".env", "big"]
    (fork / ".env").unlink()
    (fork / "big").unlink()
    (source / "link.log").symlink_to(outside)
    shutil.rmtree(fork / "src")
    write(source, {"src/kept.log": "kept"})
    write(fork, {"link.log/through": "x", "src": "now a file"})
    before = contents(source)
    assert desk.merge(fork_id).conflicts == ["link.log/through", "src"]
    assert (contents(source), contents(outside)) == (before, {})


def test_files_folders_and_links_may_change_places(desk, source, tmp_path):
    write(tmp_path, {"outside/c.py": "not ours"})
    (source / "link").symlink_to(tmp_path / "outside")
    write(source, {"deep/er/file": "x"})
    fork_id, fork = desk.fork(source)
    for name in ("src", "deep"):
        shutil.rmtree(fork / name)
    for name in ("b.txt", "link"):
        (fork / name).unlink()
    (fork / "src").symlink_to(tmp_path / "outside")
    write(fork, {"b.txt/inner": "inner", "link/c.py": "ours", "deep": "a file"})
    assert desk.merge(fork_id).status == "merged"
    assert contents(source) == contents(fork)
    assert contents(tmp_path / "outside") == {"c.py": (b"not ours", False)}


def test_odd_names_go_there_and_back(desk, source, provider):
    write(source, dict.fromkeys(ODD_NAMES, "before\n"))
    fork_id, fork = desk.fork(source, provider)
    assert contents(fork) == contents(source)
    write(fork, {name: f"after {number}\n" for number, name in enumerate(ODD_NAMES)})
    assert {desk.base(fork_id, name) for name in ODD_NAMES} == {b"before\n"}
    assert changed(desk.merge(fork_id)) == dict.fromkeys(ODD_NAMES, "modified")
    assert contents(source) == contents(fork)


def test_a_source_may_have_an_odd_path(desk, source):
    source = source.rename(source.with_name("-a:b\n\udcff*"))
    fork_id, fork = desk.fork(source)
    write(fork, {"new": "new"})
    assert changed(desk.merge(fork_id)) == {"new": "added"}


def test_large_new_files_are_merged_and_the_diff_is_bounded(desk, source, monkeypatch):
    monkeypatch.setattr(limits, "WORKSPACE_DIFF_BYTES", 1000)
    monkeypatch.setattr(limits, "WORKSPACE_CHANGES", 5)
    fork_id, fork = desk.fork(source)
    write(fork, {"big": b"x" * LARGE} | {f"new{n}": LINES * 2 for n in range(9)})
    diff = desk.diff(fork_id)
    assert (len(diff.files), len(diff.warnings)) == (5, 2)
    assert len(diff.diff) <= 1000
    assert diff.diff.endswith("+line 20\n")
    desk.merge(fork_id)
    assert contents(source) == contents(fork)


def test_line_endings_survive(desk, source, provider):
    crlf = LINES.replace("\n", "\r\n")
    if (source / ".git").exists():
        git(source, "config", "core.autocrlf", "true")
        git(source, "config", "core.safecrlf", "true")
    write(source, {"a.txt": crlf})
    fork_id, fork = desk.fork(source, provider)
    assert desk.base(fork_id, "a.txt") == (fork / "a.txt").read_bytes() == crlf.encode()
    write(source, {"a.txt": f"user\r\n{crlf}"})
    write(fork, {"a.txt": f"{crlf}fork\r\n"})
    assert changed(desk.merge(fork_id)) == {"a.txt": "modified"}
    assert (source / "a.txt").read_bytes() == f"user\r\n{crlf}fork\r\n".encode()


def test_a_file_that_becomes_ignored_is_not_deleted(desk, source):
    write(source, {"notes": "mine"})
    fork_id, fork = desk.fork(source)
    write(fork, {".gitignore": "notes\n*.log\n", "forced.log": "wanted"})
    git(fork, "add", "-f", "forced.log")
    assert changed(desk.merge(fork_id)) == {".gitignore": "modified", "forced.log": "added"}


def test_the_base_of_a_file(desk, source):
    fork_id, fork = desk.fork(source)
    write(fork, {"b.txt": "new\n", "added": ""})
    assert desk.base(fork_id, "b.txt") == desk.base(fork_id, f"{fork}/b.txt") == b"b\n"
    assert {desk.base(fork_id, path) for path in ("added", "src", "", "*.txt")} == {None}
    for path in ("../x", "/etc/hosts", "a\0"):
        refusal("path-outside-workspace", desk.base, fork_id, path)
    desk.merge(fork_id)
    git(source, "gc", "-q", "--prune=now")
    assert desk.base(fork_id, "b.txt") == b"new\n"


def test_merges_made_at_once_all_arrive(desk, source):
    forks = [desk.fork(source) for _ in range(3)]
    for (_, fork), line in zip(forks, (1, 10, 20), strict=True):
        edit(fork, line, "merged")
    with ThreadPoolExecutor(3) as pool:
        merges = list(pool.map(desk.merge, (fork_id for fork_id, _ in forks)))
    assert [merge.status for merge in merges] == ["merged"] * 3
    assert (source / "a.txt").read_text().count("merged") == 3


def save_in_place(path, text):
    path.write_text(text)


def save_by_rename(path, text):
    path.with_name("swap").write_text(text)
    path.with_name("swap").replace(path)


def before_each_step(monkeypatch, act):
    """Call `act` before each rename and link in the user's folder."""
    for name in ("rename", "move_in"):
        real = getattr(nofollow, name)
        monkeypatch.setattr(nofollow, name, lambda *a, real=real, **k: (act(), real(*a, **k)))


@pytest.mark.parametrize("save", [save_in_place, save_by_rename])
@pytest.mark.parametrize("name", ["a.txt", "b.txt", "new"])
def test_a_save_at_any_step_of_a_merge_loses_neither_side(desk, source, monkeypatch, save, name):
    def act():
        if next(steps) == step:
            save(source / name, "just saved\n")

    fork_id, fork = desk.fork(source)
    write(fork, {"a.txt": "fork\n", "new": "fork\n", "z": "last\n"})
    (fork / "b.txt").unlink()
    before = contents(source)
    before_each_step(monkeypatch, act)
    for step in range(5):  # noqa: B007
        steps = itertools.count()
        assert refusal("source-changed", desk.merge, fork_id).endswith(f": {name}")
        assert contents(source) == before | {name: (b"just saved\n", False)}
        git(source, "checkout", "--", ".")
        git(source, "clean", "-qf")
    assert desk.merge(fork_id).status == "merged"
    assert contents(source) == contents(fork)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is writing to a file")
def test_a_file_that_is_open_for_writing_is_not_replaced(desk, source):
    fork_id, fork = desk.fork(source)
    write(fork, {"b.txt": "fork\n"})
    with (source / "b.txt").open("a") as file:
        refusal("source-changed", desk.merge, fork_id)
        file.write("later\n")
    assert (source / "b.txt").read_text() == "b\nlater\n"


def test_a_merge_that_fails_at_any_step_changes_nothing(desk, source, monkeypatch):
    def act():
        if next(steps) == step:
            raise OSError(28, os.strerror(28))

    fork_id, fork = desk.fork(source)
    shutil.rmtree(fork / "src")
    write(fork, {"a.txt": "fork\n", "new/deep/file": "x", "src": "a file"})
    before, listed = contents(source), sorted(os.listdir(source))
    before_each_step(monkeypatch, act)
    for step in range(5):  # noqa: B007
        steps = itertools.count()
        assert "No space" in refusal("fs-failed", desk.merge, fork_id)
        assert (contents(source), sorted(os.listdir(source))) == (before, listed)
    assert desk.merge(fork_id).status == "merged"
    assert contents(source) == contents(fork)


def test_a_fork_that_is_asked_for_during_a_merge_gets_all_of_it(
    desk, source, provider, monkeypatch
):
    def act():
        if not forking and (source / "a.txt").exists() and (source / "a.txt").read_text() != LINES:
            forking.append(pool.submit(desk.fork, source, provider))
            assert waiting.wait(30)

    def settle(folder, real=desk.snapshots.journal.settle):
        if forking:
            waiting.set()
        real(folder)

    fork_id, fork = desk.fork(source, provider)
    write(fork, {"a.txt": "fork\n", "z": "last\n"})
    forking, waiting = [], threading.Event()
    monkeypatch.setattr(desk.snapshots.journal, "settle", settle)
    before_each_step(monkeypatch, act)
    with ThreadPoolExecutor(1) as pool:
        desk.merge(fork_id)
    assert contents(forking[0].result()[1]) == contents(fork)


def test_a_merge_is_exactly_what_its_dry_run_listed_or_nothing(desk, source):
    fork_id, fork = desk.fork(source)
    edit(fork, 1, "reviewed")
    for change in (lambda: edit(fork, 2, "unseen"), lambda: edit(source, 20, "the user's")):
        token = desk.merge(fork_id, dry_run=True).token
        change()
        before = contents(source)
        refusal("workspace-changed", desk.merge, fork_id, expected=token)
        assert contents(source) == before
    token = desk.merge(fork_id, dry_run=True).token
    write(source, {"b.txt": "elsewhere\n"})
    assert changed(desk.merge(fork_id, expected=token)) == {"a.txt": "modified"}


def test_again_brings_back_what_the_source_has_dropped_with_what_is_new(desk, source):
    fork_id, fork = desk.fork(source)
    write(fork, {"b.txt": "first\n", "regret": "x"})
    desk.merge(fork_id)
    git(source, "checkout", "--", ".")
    (fork / "regret").unlink()
    write(fork, {"new": "second"})
    plain = desk.merge(fork_id, dry_run=True)
    assert (changed(plain), plain.dropped) == ({"new": "added", "regret": "deleted"}, ["b.txt"])
    assert "again" in plain.warnings[-1]
    assert desk.merge(fork_id, again=True).dropped == []
    assert contents(source) == contents(fork)


def test_looking_stores_nothing_and_a_patch_is_exact(desk, source, tmp_path):
    def stored():
        return {
            p: p.stat().st_size
            for top in (desk.home, source)
            for p in top.rglob("*")
            if p.is_file() and p.stat().st_size
        }

    write(source, {"latin": b"caf\xe9\n", "dos": b"one\r\n"})
    fork_id, fork = desk.fork(source)
    write(fork, {"latin": b"th\xe9\n", "dos": b"one\r\ntwo\r\n", "data": os.urandom(5000) + b"\0"})
    before = stored()
    write(fork, {"more": os.urandom(5000)})

    diff = desk.diff(fork_id, DiffOptions(with_patch=True))
    desk.merge(fork_id, dry_run=True)
    refusal("unmerged-changes", desk.remove, fork_id, str(fork))

    assert stored() == before
    assert "not UTF-8" in desk.diff(fork_id).warnings[0]
    (tmp_path / "patch").write_bytes(diff.patch)
    git(source, "apply", tmp_path / "patch")
    assert contents(source) == contents(fork)


def test_an_untracked_file_keeps_line_endings_that_git_would_change(desk, source):
    commit(source, {".gitattributes": "* text=auto\n"})
    dos = LINES.replace("\n", "\r\n")
    write(source, {"dos": dos})
    fork_id, fork = desk.fork(source)
    write(source, {"dos": f"user\r\n{dos}"})
    write(fork, {"dos": f"{dos}fork\r\n", "new": "mixed\r\nends\n"})
    desk.merge(fork_id)
    assert (source / "dos").read_bytes() == f"user\r\n{dos}fork\r\n".encode()
    assert (source / "new").read_bytes() == b"mixed\r\nends\n"


@pytest.mark.parametrize("rule", ["attribute", "autocrlf", None])
def test_line_endings_conflict_only_where_git_would_not_even_them_out(desk, source, rule):
    if rule == "attribute":
        commit(source, {".gitattributes": "* text=auto\n"})
    elif rule:
        git(source, "config", "core.autocrlf", "true")
    fork_id, fork = desk.fork(source)
    write(source, {"a.txt": f"user\n{LINES}"})
    write(fork, {"a.txt": f"{LINES}fork\n".replace("\n", "\r\n")})
    assert desk.merge(fork_id).conflicts == ([] if rule else ["a.txt"])
    assert (
        source / "a.txt"
    ).read_bytes() == f"user\n{LINES}{'fork' * bool(rule)}".strip().encode() + b"\n"


def test_the_projects_merge_drivers_are_used(desk, source):
    commit(source, {".gitattributes": "b.txt merge=union\n"})
    fork_id, fork = desk.fork(source)
    write(source, {"b.txt": "b\nuser\n"})
    write(fork, {"b.txt": "b\nfork\n"})
    desk.merge(fork_id)
    assert (source / "b.txt").read_text() == "b\nuser\nfork\n"


def test_the_fork_of_a_removed_workspace_brings_what_the_next_source_lacks(desk, source):
    child_id, child = desk.fork(source)
    write(child, {"merged": "1\n", "inherited": "1\n"})
    fork_id, fork = desk.fork(child)
    write(child, {"merged": "2\n"})
    (child / "inherited").unlink()
    desk.merge(child_id)
    write(child, {"inherited": "2\n", "discarded": "1\n"})
    write(fork, {"own": "1\n"})
    desk.merge(fork_id)

    desk.remove(child_id, str(child), force=True)

    refusal("unmerged-changes", desk.remove, fork_id, str(fork))
    assert changed(desk.merge(fork_id)) == {"inherited": "added", "own": "added"}
    assert [(source / name).read_text() for name in ("merged", "inherited")] == ["2\n", "1\n"]


def test_a_new_private_file_arrives_private(desk, source, provider):
    workspace_id, path = desk.fork(source, provider)
    write(path, {"key": "secret", "keys/inner": "secret"})
    (path / "keys").chmod(0o700)
    (path / "key").chmod(0o600)

    desk.merge(workspace_id)

    assert [(source / name).stat().st_mode & 0o777 for name in ("key", "keys")] == [0o600, 0o700]


def test_uncommitted_work_that_the_fork_tidied_away_is_named(desk, source):
    write(source, {"notes": "mine", "b.txt": "draft\n"})
    fork_id, fork = desk.fork(source)
    git(fork, "clean", "-qf")
    git(fork, "checkout", "--", ".")
    [warning] = desk.merge(fork_id).warnings
    assert warning.endswith(": b.txt, notes")
