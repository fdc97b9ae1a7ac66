"""Diffs, rewinds, updates and undos, in the terminal and from Python."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import needs_git
from tests.support.tooling import will_call
from threadfork_client import OperationNotFound, RewindConflict

pytestmark = needs_git


@pytest.fixture
def agent(cli, shared, project):
    def run(command, which="--last"):
        will_call(shared.model, "exec_command", {"cmd": command, "login": False})
        cli(f"run go -s danger-full-access {which}")

    run("echo two >> a.txt", "--name p")
    return run


def test_rewind_undo_and_redo_show_what_they_change(cli, project, agent):
    agent("echo new > b.txt")

    preview = cli("rewind --before 1 --dry-run")
    assert (preview.stdout, "2 turns dropped" in preview.stderr) == ("M a.txt\nD b.txt\n", True)
    assert "`rewind` takes back a turn" in cli("undo", 1).stderr
    assert cli("rewind").stdout == "D b.txt\n"
    assert cli("rewind p --files").stdout == "M a.txt\n"
    assert [cli(each).stdout for each in ("undo", "undo", "redo", "redo")] == [
        *("M a.txt\n", "A b.txt\n", "D b.txt\n", "M a.txt\n")
    ]
    assert "nothing to redo" in cli("redo", 1).stderr
    assert json.loads(cli("undo --operation 1 --json").stdout)["turnsRestored"] == 1
    rows = [line.split("\t")[3:] for line in cli("operations").stdout.splitlines()]
    assert (rows[0], rows[-1]) == (["undo of 1", "done", "b.txt"], ["rewind", "undone", "b.txt"])


def test_a_conflict_shows_its_hunks_and_the_way_on(cli, project, agent):
    (project / "a.txt").write_text("one\nmine\x1b[2J\n")
    said = cli("rewind", 3).stderr
    assert ("<<<<<<< now\n  mine" in said, "--keep-conflicts" in said, "\x1b" in said) == (
        True,
        True,
        False,
    )
    cli("rewind --keep-conflicts")
    assert "mine" in (project / "a.txt").read_text()


def test_diff_takes_a_turn_paths_and_a_second_thread(cli, project, agent, monkeypatch):
    cli("fork p -n f -w")
    agent("mkdir f; echo new > f/b.txt", "-t p")

    assert cli("diff p --stat").stdout == "M a.txt\nA f/b.txt\n"
    assert "+two" in cli("diff p --turn 1").stdout
    assert cli("diff p --stat a.txt").stdout == "M a.txt\n"
    assert cli("diff p --stat f").stdout == "D f/b.txt\n"
    assert cli("diff p --stat -- f").stdout == "A f/b.txt\n"
    assert "no thread has the name" in cli("diff p nobody", 1).stderr
    monkeypatch.chdir("f")
    assert cli("diff p --stat .").stdout == "A f/b.txt\n"


def test_a_conflicting_merge_offers_the_update(cli, project, agent):
    folder = Path(json.loads(cli("fork p -n f -w --json").stdout)["cwd"])
    (folder / "a.txt").write_text("fork\n")
    (project / "a.txt").write_text("source\n")

    said = cli("merge f", 3).stderr
    assert ">>>>>>> this fork" in said
    assert cli(said.rpartition("`threadfork ")[2].partition("`")[0], 3).stdout == "M a.txt\n"
    assert "a.txt" in cli("merge f", 1).stderr
    (folder / "a.txt").write_text("both\n")
    cli("merge f")
    cli("undo p")
    assert (project / "a.txt").read_text() == "source\n"


def test_the_chat_rewinds_and_undoes(cli, project, agent):
    said = cli(
        "chat --last", input="/diff 1\n/rewind -1\n/operations\n/undo\n/redo\nhello\n/show\n"
    )
    assert ("+two" in said.stdout, said.stdout.count("M a.txt\n")) == (True, 3)
    assert ((project / "a.txt").read_text(), "> go" in said.stdout) == ("one\n", False)


@pytest.mark.anyio
async def test_python_rewinds_undoes_and_redoes(client, project):
    thread = await client.start(cwd=project)
    turn = await (await thread.shell("echo two >> a.txt")).wait()
    assert "+two" in (await thread.changes(turn.id)).diff
    with pytest.raises(OperationNotFound):
        await thread.undo()

    await thread.rewind(turn.id)
    assert (await thread.undo()).turns_restored == 1
    (project / "a.txt").write_text("one\nmine\n")
    with pytest.raises(RewindConflict) as raised:
        await thread.redo()

    assert raised.value.conflicts == ["a.txt"]
    assert [each.kind for each in await thread.operations()] == ["undo", "rewind"]


def test_blame_lists_turns_and_why_asks_one(cli, shared, project, agent):
    (project / "a.txt").write_text("\x1b[2Jmine\ntwo\n")
    agent("echo three >> a.txt")
    *listing, turn, prompt = cli("blame a.txt").stdout.splitlines()
    assert ("\x1b" not in listing[0], prompt) == (True, "  go")
    assert listing[2] == f"{turn.split()[0]} 3  three"

    trace = json.loads(cli("blame a.txt:3 --format agent-trace").stdout)
    [file] = trace["files"]
    [conversation] = file["conversations"]
    assert (file["path"], "vcs" in trace) == ("a.txt", False)
    assert conversation["contributor"] == {"type": "ai", "model_id": "mock/mock-model"}
    assert conversation["ranges"] == [{"start_line": 3, "end_line": 3}]

    assert "Why three?" in cli("why a.txt:2 Why three?").stdout
    assert shared.model.requests[-1].conversation.count("go") == 1  # and not the later turn
    assert "no stored turn wrote line 1" in cli("why a.txt:1", 1).stderr
    assert "name a file and a line" in cli("why a.txt", 2).stderr


def test_the_first_push_needs_a_yes_and_pull_lists_and_fetches(cli, project, agent, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", remote := tmp_path / "r.git"], check=True)
    push = f"push p {remote} --allow-secrets"
    listing = f"To {remote}: 1 turn and 1 file\n  a.txt (untracked)\n"
    assert cli(f"{push} --dry-run").stdout == listing
    assert re.match(f"(?s){re.escape(listing)}.*needs --yes", cli(push, 1).stderr)
    assert cli(f"{push} --yes").stdout.startswith("Pushed 1 turn")
    agent("true")
    assert cli(push).stdout.startswith("Pushed 1 turn")
    assert cli(f"pull {remote}").stdout.endswith("\t2\tp\n")
    cli("delete p")
    assert json.loads(cli(f"pull {remote} p --json").stdout)["status"] == "pulled"
    cli(f"push p {remote} --delete")
    assert "has no thread like 'p'" in cli(f"pull {remote} p", 1).stderr
