"""Forks with their own files, over the wire."""

import json
import os
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path

import pytest

from tests.support.compacting import checkpoints, compact, counted_turn
from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.tooling import results, will_call

pytestmark = needs_git


def git(folder, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.check_output(["git", *identity, *args], cwd=folder, text=True).strip()


@pytest.fixture
def project(site):
    (site.project / "sub").mkdir()
    (site.project / "sub" / "file").write_text("0\n")
    git(site.project, "init", "-q")
    git(site.project, "add", ".")
    git(site.project, "commit", "-qm", "first")
    return site.project


def start(server, cwd, **params):
    return server.start(cwd=str(cwd), **{"sandbox": "danger-full-access", **params})


def run(server, model, thread_id, command, **params):
    will_call(model, "exec_command", {"cmd": command})
    turn = server.turn(thread_id, "run it", **params)
    assert turn["status"] == "completed"
    return turn["id"]


def file_of(fork):
    return (Path(fork["workspaceFork"]["path"]) / "sub" / "file").read_text()


def test_a_fork_works_in_its_own_files_and_merges_back(site, model, project):
    server = site.spawn(forkApi=True)
    parent = start(server, project / "sub")
    server.turn(parent, "hello")
    prefix = model.history(model.requests[-1])
    (project / "AGENTS.md").write_text("PARENT RULES")

    fork = server.fork(parent, name="plan B", workspace={})
    space = fork["workspaceFork"]
    root = Path(space["path"])
    assert (fork["cwd"], space["sourcePath"]) == (str(root / "sub"), str(project))
    assert server.notice("thread/forked", childThreadId=fork["id"])["workspaceFork"] == space
    (root / "AGENTS.md").write_text("FORK RULES")
    window = server
    server = site.spawn(forkApi=True)
    window.call("thread/unsubscribe", threadId=fork["id"])
    window.notice("thread/closed", threadId=fork["id"])
    # A client that knows no workspaces names its own folder in each request.
    resumed = server.call("thread/resume", threadId=fork["id"], cwd=str(project / "sub"))
    assert resumed["cwd"] == fork["cwd"]
    run(server, model, fork["id"], "echo 1 > file", cwd=str(project / "sub"))

    sent = model.history(model.requests[-1])
    assert sent[: len(prefix)] == prefix
    news = json.dumps(sent[len(prefix) :])
    assert (f"in {root}." in news, "FORK RULES" in news, "PARENT" in news) == (True, True, False)
    assert (file_of(fork), (project / "sub" / "file").read_text()) == ("1\n", "0\n")
    of_fork = {"threadId": fork["id"]}
    changed = [{"path": name, "status": "modified"} for name in ("AGENTS.md", "sub/file")]
    assert server.call("thread/workspace/diff", **of_fork)["files"] == changed
    base = server.call("thread/workspace/base", **of_fork, path="sub/file")["dataBase64"]
    assert b64decode(base) == b"0\n"
    assert server.call("thread/workspace/merge", **of_fork, dryRun=True)["files"] == changed
    assert (project / "sub" / "file").read_text() == "0\n"

    assert server.call("thread/workspace/merge", **of_fork)["status"] == "merged"

    assert server.notice("thread/workspace/merged") == {**of_fork, "files": changed}
    assert (project / "sub" / "file").read_text() == "1\n"
    for _ in range(2):  # the parent's writer is the other server
        window.turn(parent, "what came in?")
        assert json.dumps(model.requests[-1].body).count("modified: sub/file") == 1
    tree = server.call("thread/tree", threadId=parent)["data"]
    assert [node["workspaceFork"] for node in tree] == [None, space]
    assert server.call("workspace/list", sourcePath=str(project))["data"] == [
        {**of_fork, "workspaceFork": space}
    ]


def test_a_fork_gets_the_files_of_its_cut_also_in_inherited_turns(server, model, project):
    parent = start(server, project)
    first = run(server, model, parent, "echo 1 > sub/file")
    (project / "sub" / "file").write_text("by hand\n")
    second = run(server, model, parent, "echo 2 > sub/file")
    counted_turn(server, model, parent, "more", 5000)
    compact(server, model, parent, "gist")
    (project / "sub" / "file").write_text("now\n")
    git(project, "gc", "-q", "--prune=now")
    child = server.fork(parent, workspace={})
    (taken,) = checkpoints(server, parent)

    def files(thread_id, workspace=None, **cut):
        return file_of(server.fork(thread_id, workspace=workspace or {}, **cut))

    assert file_of(child) == "now\n"
    assert files(parent, lastTurnId=first) == "1\n"
    assert files(parent, beforeTurnId=second) == "by hand\n"
    assert files(parent, checkpointId=taken["id"]) == "2\n"
    assert files(parent, {"files": "turn"}) == "2\n"
    assert files(parent, {"files": "head"}, lastTurnId=first) == "0\n"
    grandchild = server.fork(child["id"], workspace={"provider": "copy"}, lastTurnId=first)
    assert file_of(grandchild) == "1\n"
    assert grandchild["workspaceFork"]["sourcePath"] == child["workspaceFork"]["path"]
    moved = server.call("thread/resume", threadId=grandchild["id"], cwd=str(project))
    assert moved["cwd"] == grandchild["cwd"]
    plain = server.fork(child["id"], lastTurnId=first)
    assert (plain["cwd"], plain["workspaceFork"]) == (child["cwd"], None)
    assert server.notices("warning") == []
    assert git(project, "log", "--all", "--format=%s") == "first"


def test_a_cut_in_mid_turn_gets_the_turns_start_and_a_warning(server, model, project):
    parent = start(server, project)
    will_call(model, "exec_command", {"cmd": "echo 1 > sub/file"})
    model.stall()
    turn_id = server.begin_streaming(parent, "go")

    reply = server.call("thread/fork", threadId=parent, lastTurnId=turn_id, workspace={})

    assert file_of(reply["thread"]) == "0\n"
    assert ["mid-turn" in warning for warning in reply["warnings"]] == [True]


def test_the_first_word_does_not_wait_for_the_snapshot_but_the_first_tool_does(
    site, model, project
):
    gate, wrapper = site.root / "gate", site.root / "bin" / "git"
    wrapper.parent.mkdir()
    subprocess.check_call(["mkfifo", gate])
    real = shutil.which("git")
    wrapper.write_text(f'#!/bin/sh\n[ -p {gate} ] && cat {gate} >/dev/null\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    server = site.spawn(env={"PATH": f"{wrapper.parent}:{site.env['PATH']}"})
    parent = start(server, project)
    model.reply("at once", calls=[("c", "exec_command", '{"cmd": "echo 1 > sub/file"}')])

    turn_id = server.begin_streaming(parent, "go")

    server.notice("thread/tokenUsage/updated", turnId=turn_id)
    with gate.open("w"):
        gate.unlink()
    assert server.end_of(turn_id)["status"] == "completed"
    assert file_of(server.fork(parent, beforeTurnId=turn_id, workspace={})) == "0\n"


def test_a_refused_fork_leaves_nothing_behind(site, model, project):
    server, elsewhere = site.spawn(forkApi=True), site.root / "elsewhere"
    elsewhere.mkdir()
    unseen = start(server, project, config={"workspaces.snapshots": False})
    unseen_turn = counted_turn(server, model, unseen, "one", 500)["id"]
    plain = start(server, elsewhere)
    plain_turn, worktree = server.turn(plain, "one")["id"], {"provider": "git-worktree"}

    for reason, thread_id, params in (
        ("no-snapshot", unseen, {"lastTurnId": unseen_turn}),
        ("provider-not-found", unseen, {"lastTurnId": unseen_turn, "workspace": {"provider": "x"}}),
        ("turn-not-found", unseen, {"lastTurnId": "x"}),
        ("parent-too-large", unseen, {"maxTokens": 1, "onTooLarge": "refuse"}),
        ("conflicting-params", unseen, {"ephemeral": True}),
        ("not-a-git-repository", plain, {"workspace": worktree}),
        ("not-a-git-repository", plain, {"lastTurnId": plain_turn, "workspace": worktree}),
    ):
        refusal = server.refusal("thread/fork", threadId=thread_id, **{"workspace": {}, **params})
        assert refusal.reason == reason
        assert server.notice("thread/fork/failed")["message"] == refusal.message

    assert (len(site.rollouts()), server.call("workspace/list")["data"]) == (2, [])
    assert len(git(project, "for-each-ref").splitlines()) == 1
    assert server.refusal("thread/workspace/diff", threadId=plain).reason == "not-a-workspace-fork"
    providers = server.call("workspace/providers/list")["data"]
    assert [(p["id"], p["available"]) for p in providers] == [
        ("git-worktree", True),
        ("copy", True),
    ]


def test_removal_is_explicit_and_no_turn_falls_back_to_the_parents_files(site, model, project):
    server, window = site.spawn(), site.spawn(forkApi=True)
    parent = start(server, project)
    server.turn(parent, "one")
    fork = server.fork(parent, workspace={})
    sharer = server.fork(fork["id"])["id"]
    removal = {"threadId": fork["id"], "confirmPath": fork["cwd"]}
    for user in (sharer, start(server, Path(fork["cwd"], "sub"))):
        gate = model.stall()
        turn_id = server.begin_streaming(user, "busy")
        for each in (server, window):
            assert each.refusal("thread/workspace/remove", **removal).reason == "workspace-busy"
        gate.set()
        server.end_of(turn_id)

    def refused(thread_id):
        text = [{"type": "text", "text": "go"}]
        return server.refusal("turn/start", threadId=thread_id, input=text, cwd=str(project)).reason

    away = Path(fork["cwd"]).rename(site.root / "away")
    assert server.read(fork["id"])["workspaceFork"]["status"] == "missing"
    assert refused(fork["id"]) == "workspace-missing"
    away.rename(fork["cwd"])

    removed = server.call("thread/workspace/remove", **removal)["workspaceFork"]

    assert window.notice("thread/workspace/removed")["workspaceFork"] == removed
    assert (removed["status"], Path(fork["cwd"]).exists()) == ("removed", False)
    assert server.read(fork["id"])["turns"] == server.turns(parent)
    assert {refused(fork["id"]), refused(sharer)} == {"workspace-removed"}
    onward = server.fork(fork["id"], cwd=str(project))
    assert server.turn(onward["id"], "on purpose")["status"] == "completed"
    assert onward["cwd"] == str(project)


def test_deleting_keeps_the_workspace_and_the_snapshots_that_forks_need(
    site, server, model, project
):
    parent = start(server, project)
    first = run(server, model, parent, "echo 1 > sub/file")
    run(server, model, parent, "echo 2 > sub/file")
    fork = server.fork(parent, lastTurnId=first, workspace={})

    def snapshots():
        return len(list(site.home.glob("snapshots/*/refs/threadfork/snapshots/*/*")))

    assert snapshots() == 3
    server.call("thread/delete", threadId=parent)
    assert snapshots() == 2
    server.call("thread/delete", threadId=fork["id"])
    assert (snapshots(), file_of(fork)) == (0, "1\n")
    removed = server.call("thread/workspace/remove", threadId=fork["id"], confirmPath=fork["cwd"])
    assert removed["workspaceFork"]["status"] == "removed"
    assert not list(site.home.glob("snapshots/*/"))


def test_a_folder_outside_git_forks_at_a_turn_and_merges(site, server, model):
    parent = start(server, site.project)
    first = run(server, model, parent, "mkdir sub; echo 1 > sub/file; echo KEY=1 > .env")
    run(server, model, parent, "echo 2 > sub/file")

    fork = server.fork(parent, lastTurnId=first, workspace={"provider": "copy"})

    assert (file_of(fork), os.listdir(fork["cwd"])) == ("1\n", ["sub"])
    run(server, model, fork["id"], "echo new > added")
    merged = server.call("thread/workspace/merge", threadId=fork["id"])
    assert merged["files"] == [{"path": "added", "status": "added"}]
    assert b"KEY=1" not in b"".join(
        subprocess.check_output(["git", "cat-file", "--batch", "--batch-all-objects"], cwd=store)
        for store in site.home.glob("snapshots/*/")
    )


def test_a_project_with_much_to_copy_is_told_so_once(site, server, model, project):
    with (project / "large").open("wb") as file:
        file.truncate(201_000_000)
    git(project, "add", "--intent-to-add", "large")
    thread_id = start(server, project)
    for prompt in ("one", "two"):
        server.turn(thread_id, prompt)
    [warning] = server.notices("warning")
    assert "over 200 MB to copy" in warning["message"]


@pytest.mark.parametrize("whose", ["own", "another server's"])
def test_a_background_command_needs_force_and_cannot_bring_the_folder_back(
    site, server, model, project, whose
):
    fork = server.fork(start(server, project), workspace={})
    folder, runner = Path(fork["cwd"]), server if whose == "own" else site.spawn()
    thread_id = fork["id"] if whose == "own" else start(runner, project)
    watcher = {"cmd": f"cd {folder}; while :; do mkdir -p {folder}/out; done", "yield_time_ms": 250}
    will_call(model, "exec_command", watcher)
    runner.turn(thread_id, "watch")
    removal = {"threadId": fork["id"], "confirmPath": str(folder)}

    refusal = server.refusal("thread/workspace/remove", **removal)
    assert (refusal.reason, "background command" in refusal.message) == ("workspace-busy", True)
    server.call("thread/workspace/remove", **removal, force=True)

    assert runner.call("thread/backgroundTerminals/list", threadId=thread_id)["data"] == []
    assert not folder.exists()


@needs_bubblewrap
def test_the_sandbox_moves_with_the_fork(server, model, project):
    policy = {"exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}
    config = {"sandbox_workspace_write": policy | {"writable_roots": [str(project)]}}
    parent = start(server, project / "sub", sandbox="workspace-write", config=config)
    server.turn(parent, "one")
    fork = server.fork(parent, workspace={})

    run(server, model, fork["id"], f"echo 1 > file; echo 1 > ../top; echo 1 > {project}/sub/file")

    assert "Read-only file system" in results(model.requests[-1])[0]
    assert (file_of(fork), (project / "sub" / "file").read_text()) == ("1\n", "0\n")
    assert (Path(fork["cwd"]).parent / "top").exists()


def test_a_repository_of_dotfiles_takes_in_none_of_the_home_folder(server, site):
    git(site.env["HOME"], "init", "-q")
    (site.project / "file").write_text("work")
    parent = start(server, site.project)
    server.turn(parent, "one")

    refused = server.refusal("thread/fork", threadId=parent, workspace={"provider": "git-worktree"})
    fork = server.fork(parent, workspace={})

    assert refused.reason == "not-a-git-repository"
    assert fork["workspaceFork"]["sourcePath"] == str(site.project)
    assert git(site.env["HOME"], "count-objects").startswith("0 objects")


def test_threads_and_forks_that_depend_on_a_workspace_outlive_it(server, model, project):
    def ask(verb, thread, **params):
        return server.call(f"thread/workspace/{verb}", threadId=thread["id"], **params)

    (project / ".gitignore").write_text("*.log\n")
    owner = server.fork(start(server, project / "sub"), workspace={})
    space = owner["workspaceFork"]
    turn_id = run(server, model, owner["id"], r"printf '\0' > bin; echo x > x.log")
    plain, child = server.fork(owner["id"]), server.fork(owner["id"], workspace={})
    assert (plain["workspaceFork"], plain["sharedWorkspace"]) == (None, space)
    assert ask("diff", plain)["files"] == [{"path": "sub/bin", "status": "added", "binary": True}]
    merged = ask("merge", plain)["operationId"]
    server.call("thread/operation/undo", threadId=plain["id"], operationId=merged)

    (project / "new").write_text("1")
    token = ask("update", plain, dryRun=True)["token"]
    (project / "new").write_text("2")
    stale = server.refusal("thread/workspace/update", threadId=plain["id"], expected=token)
    assert stale.reason == "workspace-changed"
    ask("update", plain, expected=ask("update", plain, dryRun=True)["token"])

    status = ask("status", owner)
    assert (status["unmerged"], status["ignored"]) == (["sub/bin"], ["sub/x.log"])
    assert (status["sharedBy"], status["forks"]) == ([plain["id"]], [child["workspaceFork"]])
    assert (
        server.refusal("thread/workspace/leave", threadId=plain["id"]).reason == "workspace-exists"
    )
    asked = server.send("thread/workspace/remove", threadId=owner["id"], confirmPath=space["path"])
    assert server.reply(asked)["error"]["data"]["paths"] == ["sub/bin"]
    ask("remove", owner, confirmPath=space["path"], force=True)

    assert ask("merge", child)["files"] == [{"path": "sub/bin", "status": "added"}]
    run(server, model, child["id"], "touch own", cwd=str(project / "sub"))
    assert (Path(child["cwd"]) / "own").exists()
    assert server.fork(child["id"], lastTurnId=turn_id)["cwd"] == child["cwd"]
    for thread in (owner, plain):
        left = ask("leave", thread)["thread"]
        assert (left["workspaceFork"], left["sharedWorkspace"]) == (None, None)
        run(server, model, thread["id"], f"touch {thread['id']}")
        assert (project / "sub" / thread["id"]).exists()
    assert server.fork(owner["id"], lastTurnId=turn_id)["cwd"] == str(project / "sub")
