"""What a release has stored opens, whole, in every later one.

`tests/stored/README.md` says what each sample holds. None may be changed or made again.
"""

import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path

import pytest

from tests.support.compacting import checkpoints
from tests.support.needs import needs_git
from tests.support.stored import STORED, unpack_site
from tests.support.tooling import will_call

# The project's files at each point of the site of 0.1.0. A link stands as its target's name.
COMMITTED = {
    ".gitattributes": b"*.bat text eol=crlf\n",
    ".gitignore": b"*.log\n",
    "link": "notes.txt",
    "notes.txt": b"one\ntwo\nthree\nfour\nfive\n",
    "old.txt": b"old\n",
    "run.bat": b"echo one\r\n",
    "run.sh": b"#!/bin/sh\n",
    "tracked.log": b"tracked\n",
}
AFTER_FIRST = COMMITTED | {"notes.txt": b"ONE\ntwo\nthree\nfour\nfive\n", "new.bin": b"\0\xff"}
BEFORE_SECOND = AFTER_FIRST | {"by-hand.txt": b"by hand\n"}
AFTER_SECOND = BEFORE_SECOND | {
    "notes.txt": b"ONE\nTWO\nthree\nfour\nfive\n",
    "run.bat": b"echo one\r\necho two\r\n",
}
WORK = [
    {"path": "added.txt", "status": "added"},
    {"path": "notes.txt", "status": "modified"},
    {"path": "old.txt", "status": "deleted"},
]


def is_within(old, new):
    """A later release may add fields. `commandActions` is not stored, but read from `command`."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(
            k in new and is_within(v, new[k]) for k, v in old.items() if k != "commandActions"
        )
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_a_home_in_format_version_1_reads_and_goes_on_as_it_did(site, model):
    shutil.copytree(STORED / "v1/home", site.home)
    expected = json.loads((STORED / "v1/expected.json").read_text())
    server = site.spawn()
    model.sealed.add(("mock-model", "sealed"))  # or it refuses the stored reasoning as another's

    for thread in expected["threads"]:
        assert is_within(thread, server.read(thread["id"])), thread["name"]
    for thread_id, told in expected["told"].items():
        server.turn(server.fork(thread_id)["id"], "later", cwd=str(site.project))
        body = model.requests[-1].body
        *earlier, last = told["input"]  # the last may be this turn's news of its folder
        last = json.loads(json.dumps(last).replace("/tmp/project", str(site.project)))
        assert body["input"][: len(told["input"])] == [*earlier, last]
        assert body["instructions"] == told["instructions"]
        assert set(told["tools"]) <= {tool["name"] for tool in body["tools"]}


@pytest.fixture
def stored(site):
    return unpack_site(site, "0.1.0")


def files_in(folder):
    paths = (path for path in Path(folder).iterdir() if path.name != ".git")
    return {p.name: os.readlink(p) if p.is_symlink() else p.read_bytes() for p in paths}


def with_work(files, name):
    """The files, with the changes that the fork of this name made."""
    notes = files["notes.txt"].replace(b"five", b"FIVE")
    kept = {path: data for path, data in files.items() if path != "old.txt"}
    return kept | {"notes.txt": notes, "added.txt": f"{name}\n".encode()}


def turn_ids(stored, name):
    return [turn["id"] for turn in stored["threads"][name]["turns"]]


@needs_git
def test_the_threads_of_0_1_0_read_as_they_did(site, stored):
    server = site.spawn()

    assert set(server.listed()) == set(stored["ids"].values())
    for thread in stored["threads"].values():
        assert is_within(thread, server.read(thread["id"])), thread["name"]
    assert is_within(stored["checkpoints"], checkpoints(server, stored["ids"]["parent"]))


@needs_git
def test_a_past_turn_of_0_1_0_forks_with_its_files(site, stored):
    subprocess.run(["git", "gc", "-q", "--prune=now"], cwd=site.project, env=site.env, check=True)
    server = site.spawn()
    first, second, *_ = turn_ids(stored, "parent")
    (checkpoint,) = stored["checkpoints"]

    for name, point, files in (
        ("parent", {"beforeTurnId": first}, COMMITTED),
        ("parent", {"lastTurnId": first}, AFTER_FIRST),
        ("parent", {"beforeTurnId": second}, BEFORE_SECOND),
        ("parent", {"checkpointId": checkpoint["id"]}, AFTER_SECOND),
        ("worktree", {"lastTurnId": first}, AFTER_FIRST),
        ("copy", {"lastTurnId": turn_ids(stored, "copy")[-1]}, with_work(AFTER_SECOND, "copy")),
    ):
        fork = server.fork(stored["ids"][name], workspace={}, **point)
        assert files_in(fork["cwd"]) == files, (name, point)
        assert os.access(Path(fork["cwd"], "run.sh"), os.X_OK)
        assert server.call("thread/workspace/diff", threadId=fork["id"])["files"] == []


@needs_git
@pytest.mark.parametrize("name", ["worktree", "copy"])
def test_a_workspace_of_0_1_0_is_compared_merged_and_removed(site, stored, name):
    server = site.spawn()
    fork, folder = {"threadId": stored["ids"][name]}, stored["threads"][name]["cwd"]
    before = files_in(site.project)

    assert server.call("thread/workspace/diff", **fork)["files"] == WORK
    base = server.call("thread/workspace/base", **fork, path="notes.txt")["dataBase64"]
    assert b64decode(base) == AFTER_SECOND["notes.txt"]
    merged = server.call("thread/workspace/merge", **fork)

    assert (merged["status"], merged["files"]) == ("merged", WORK)
    assert files_in(site.project) == with_work(before, name)
    assert (site.project / "notes.txt").read_bytes() == b"1\nTWO\nthree\nfour\nFIVE\n"
    server.call("thread/workspace/remove", **fork, confirmPath=folder)
    assert not Path(folder).exists()


@needs_git
def test_a_workspace_of_0_1_0_takes_a_new_turn_and_merges_a_filtered_file(site, stored, model):
    server, fork = site.spawn(), stored["ids"]["worktree"]
    server.call("thread/resume", threadId=fork)
    will_call(model, "exec_command", {"cmd": r"printf 'echo three\r\n' >> run.bat"})
    assert server.turn(fork, "later")["status"] == "completed"

    merged = server.call("thread/workspace/merge", threadId=fork)

    assert merged["files"] == [*WORK, {"path": "run.bat", "status": "modified"}]
    assert (site.project / "run.bat").read_bytes() == b"echo one\r\necho two\r\necho three\r\n"


@needs_git
def test_work_that_0_1_0_kept_at_a_removal_is_where_the_doctor_says(site, stored):
    server, removed = site.spawn(), stored["ids"]["removed"]
    server.fork(stored["ids"]["parent"], workspace={})
    assert server.read(removed)["workspaceFork"]["status"] == "removed"
    assert server.stop() == 0

    report = subprocess.run(
        [site.executable, "doctor"], env=site.env, capture_output=True, text=True, check=False
    )
    [recover] = re.findall(r"git --git-dir .* FOLDER \S+", report.stdout)
    subprocess.run(recover.replace("FOLDER", "kept"), shell=True, cwd=site.root, check=True)

    assert files_in(site.root / "kept") == with_work(AFTER_SECOND, "removed")


def refs_in(site, folder):
    listing = ["git", "for-each-ref", "--format=%(refname)", "refs/threadfork"]
    return subprocess.check_output(listing, cwd=folder, env=site.env, text=True).split()


def migrate(site, *args):
    subprocess.run(
        [site.executable, "doctor", "--fix", *args], env=site.env, capture_output=True, check=False
    )


@needs_git
def test_the_refs_of_0_1_0_leave_the_project_but_for_another_homes(site, stored):
    (site.project / ".git/lfs/objects").mkdir(parents=True)  # so all trees are converted at once
    foreign = "refs/threadfork/bases/01a2cc49-e638-715d-9bbf-1bedf0f054b1"
    subprocess.run(["git", "update-ref", foreign, "HEAD^{tree}"], cwd=site.project, check=True)
    (site.project / ".git" / f"{refs_in(site, site.project)[-1]}.lock").touch()  # a killed git's
    server = site.spawn()
    server.listed()
    assert server.stop() == 0

    assert refs_in(site, site.project) == [foreign]
    assert refs_in(site, stored["threads"]["copy"]["cwd"]) == []
    subprocess.run(["git", "gc", "-q", "--prune=now"], cwd=site.project, env=site.env, check=True)
    fork = site.spawn().fork(
        stored["ids"]["parent"], lastTurnId=turn_ids(stored, "parent")[1], workspace={}
    )
    assert files_in(fork["cwd"]) == AFTER_SECOND


@needs_git
def test_a_copy_of_a_home_of_0_1_0_gets_its_snapshots_after_the_original(site, stored):
    copy = shutil.copytree(site.home, site.root / "copy")
    migrate(site)
    assert refs_in(site, site.project) == []
    migrate(site, "--home", copy)
    subprocess.run(["git", "gc", "-q", "--prune=now"], cwd=site.project, env=site.env, check=True)
    shutil.rmtree(site.home)
    copy.rename(site.home)
    fork = site.spawn().fork(
        stored["ids"]["parent"], lastTurnId=turn_ids(stored, "parent")[0], workspace={}
    )
    assert files_in(fork["cwd"]) == AFTER_FIRST


@needs_git
def test_a_project_that_was_renamed_before_the_upgrade_is_migrated(site, stored):
    site.project = site.project.rename(site.root / "renamed")
    server = site.spawn()
    point = {"lastTurnId": turn_ids(stored, "parent")[0], "cwd": str(site.project)}
    assert (
        files_in(server.fork(stored["ids"]["parent"], workspace={}, **point)["cwd"]) == AFTER_FIRST
    )
    assert (
        server.call("thread/workspace/merge", threadId=stored["ids"]["worktree"])["files"] == WORK
    )
    assert not [ref for ref in refs_in(site, site.project) if "/snapshots/" in ref]


@needs_git
def test_a_merge_that_0_1_0_left_half_done_is_undone(site, stored):
    fork_id, before = stored["ids"]["worktree"], files_in(site.project)
    staging, notes = site.project / f".threadfork-merge-{fork_id}", site.project / "notes.txt"
    (staging / "old").mkdir(parents=True)
    notes.rename(staging / "old/0")
    notes.write_text("merged\n")
    mark = [notes.stat().st_ino, notes.stat().st_size, notes.stat().st_mtime_ns]
    (staging / "journal").write_text(json.dumps({"steps": [["notes.txt", mark]], "made": []}))
    entries = site.home / "workspaces"
    (entries / "pending").mkdir(exist_ok=True)
    shutil.copy(entries / f"{fork_id}.json", entries / f"pending/{fork_id}.merge")

    site.spawn().listed()

    assert files_in(site.project) == before


@needs_git
def test_a_home_with_a_snapshot_store_forks_merges_and_has_what_it_kept(site):
    ids, server = unpack_site(site, "snapshot-store"), site.spawn()

    fork = server.fork(ids["parent"], lastTurnId=ids["firstTurn"], workspace={})
    merged = server.call("thread/workspace/merge", threadId=ids["merged"])

    then = files_in(fork["cwd"])
    assert (then["dos.txt"], then["notes.txt"]) == (b"dos\r\n", COMMITTED["notes.txt"])
    assert merged["files"] == [{"path": "second.txt", "status": "added"}]
    assert merged["dropped"] == ["first.txt"]
    [ref] = site.home.glob(f"snapshots/*/refs/threadfork/removed/{ids['removed']}")
    show = ["git", "--git-dir", ref.parents[3], "show", f"{ref.read_text().strip()}:work.txt"]
    assert subprocess.check_output(show) == b"work\n"


def test_stored_operations_are_undone(site):
    ids, server = unpack_site(site, "operations"), site.spawn()

    for kind in ("rewind", "merge"):
        server.call("thread/operation/undo", threadId=ids["parent"], operationId=ids[kind])

    files = files_in(site.project)
    assert (files["b.txt"], "fork.txt" in files) == (b"agent\n", False)
    assert server.turns(ids["parent"])[-1]["id"] == ids["turn"]
    unmerged = server.call("thread/workspace/diff", threadId=ids["fork"])["files"]
    assert unmerged == [{"path": "fork.txt", "status": "added"}]


def test_turns_of_0_1_0_are_rewound_after_a_preview(site, stored):
    parent, server = stored["threads"]["parent"], site.spawn()
    asked = {"threadId": parent["id"], "beforeTurnId": parent["turns"][1]["id"]}

    token = server.call("thread/rewind", dryRun=True, **asked)["token"]

    assert server.call("thread/rewind", expected=token, **asked)["status"] == "rewound"
    notes = COMMITTED["notes.txt"].replace(b"one", b"ONE")
    assert (files_in(site.project)["notes.txt"], "by-hand.txt" in files_in(site.project)) == (
        notes,
        True,
    )


def test_an_export_of_0_1_0_imports_as_the_same_history_and_goes_on(server, model):
    expected = json.loads((STORED / "0.1.0/expected.json").read_text())
    thread, export = expected["threads"]["worktree"], str(STORED / "0.1.0/export.jsonl")

    (row,) = server.call("thread/import", path=export)["data"]

    imported = server.read(row["threadId"])
    assert (imported["id"], imported["name"]) == (thread["id"], thread["name"])
    assert is_within(thread["turns"], imported["turns"])
    (checkpoint,) = checkpoints(server, thread["id"])
    assert checkpoint["id"] == expected["checkpoints"][0]["id"]
    assert server.turn(server.fork(thread["id"])["id"], "later")["status"] == "completed"
    assert "the gist" in json.dumps(model.requests[-1].body)
    assert model.requests[-1].conversation[-3:] == ["own", "re: own", "later"]
