"""Reviewing, merging and removing a fork's files, in the terminal and from Python."""

import json
import re
import subprocess
from base64 import b64decode
from pathlib import Path

import pytest

from tests.support.model import completed, says
from tests.support.needs import needs_git
from tests.support.tooling import will_call
from threadfork_client import WorkspaceChanged

pytestmark = needs_git


@pytest.fixture
def fork(cli, project):
    """The folder of the fork `f`, which has changed a.txt."""
    (project / ".gitignore").write_text("*.log\n")
    cli("run one --name p")
    folder = Path(json.loads(cli("fork p -n f -w --json").stdout)["cwd"])
    (folder / "a.txt").write_text("two\n")
    return folder


def advised(result, containing):
    """The arguments of the command that the output advises."""
    commands = re.findall(r"threadfork ([^`#\n]+)", result.stderr)
    return next(command for command in commands if containing in command)


def test_a_dry_run_gives_the_command_that_merges_just_what_it_listed(cli, project, fork):
    stale = advised(cli("merge f --dry-run"), "--expected")
    (fork / "unseen").write_text("late\n")

    refused = cli(stale, 1)
    assert (project / "a.txt").read_text() == "one\n"
    listed = cli(advised(refused, "--dry-run"))
    assert listed.stdout == "M a.txt\nA unseen\n"
    assert json.loads(cli("merge f -n --json").stdout)["token"] in listed.stderr
    assert cli(advised(listed, "--expected")).stdout == listed.stdout
    assert (project / "unseen").exists()


def test_dropped_work_comes_back_by_the_advised_command(cli, project, fork):
    cli("merge f")
    (project / "a.txt").write_text("one\n")

    assert "--force" in cli("workspace remove f", 1).stderr
    again = advised(cli("merge f"), "--again")
    assert (project / "a.txt").read_text() == "one\n"
    cli(advised(cli(f"{again} --dry-run"), "--expected"))
    assert (project / "a.txt").read_text() == "two\n"


def test_the_chat_merges_only_what_it_has_shown(cli, shared, project, fork):
    def edit_meanwhile(_):
        (fork / "unseen").write_text("late\n")
        return [*says("done"), completed()]

    shared.model._scripts.append(edit_meanwhile)
    said = cli("chat -t f", 1, input="/diff\ngo on\n/merge\n/merge\n").output

    order = r"\+two.*A unseen\nWould merge 2 files.*nothing was merged.*A unseen\nMerged 2 files"
    assert re.search(order, said, re.DOTALL)
    assert (project / "unseen").exists()


def test_try_gives_commands_that_merge_only_what_it_has_shown(cli, shared, project):
    patch = "*** Begin Patch\n*** Add File: tried\n+new\n*** End Patch"
    will_call(shared.model, "apply_patch", {"input": patch})
    merge = advised(cli("try go -n 1"), "--expected")
    (owner,) = json.loads(cli("workspace list --json").stdout)
    (unseen := Path(owner["workspaceFork"]["path"], "unseen")).write_text("late\n")

    assert "nothing was merged" in cli(merge, 1).stderr
    unseen.unlink()
    assert cli(merge).stdout == "A tried\n"


@pytest.mark.parametrize(
    ("flag", "data"), [("--raw", b"caf\xe9\r\n\x1b[2J\n"), ("--raw", b"\0\xff"), ("", b"\0\xff")]
)
def test_a_piped_patch_applies_byte_for_byte(cli, project, fork, flag, data):
    (fork / "new").write_bytes(data)

    subprocess.run(["git", "apply"], input=cli(f"diff f {flag}").stdout_bytes, check=True)

    assert (project / "new").read_bytes() == data


def test_a_pipe_is_told_when_its_patch_is_not_exact(cli, fork):
    (fork / "new").write_bytes(b"caf\xe9\n")

    shown = cli("diff f")

    assert ("+caf\ufffd" in shown.stdout, "--raw" in shown.stderr) == (True, True)


def test_what_stays_behind_and_where_it_is_kept_are_each_said_once(cli, fork):
    (fork / "night.log").write_text("results\n")

    for line in ("merge f --dry-run", "merge f"):
        assert cli(line).output.count("night.log") == 1
    (kept,) = re.findall(r"/\S+/kept/files", cli("workspace remove f").output)
    assert Path(kept, "night.log").read_text() == "results\n"


def test_a_locked_worktree_is_refused_with_the_flag_that_removes_it(cli, fork):
    subprocess.run(["git", "worktree", "lock", fork], check=True)

    assert "--force" in cli("workspace remove f", 1).stderr
    cli("workspace remove f --force")
    assert not fork.exists()


def test_merge_takes_the_workspace_that_a_plain_fork_shares(cli, project, fork):
    cli("fork f --name plain")

    assert cli("merge plain").stdout == "M a.txt\n"
    assert (project / "a.txt").read_text() == "two\n"


@pytest.mark.anyio
async def test_python_reviews_merges_and_merges_again(client, project):
    fork = await (await client.start("p", cwd=project)).fork(workspace=True)
    (own := project / fork.info.cwd / "a.txt").write_bytes(b"caf\xe9\n")
    stale = await fork.merge(dry_run=True)
    assert b"+caf\xe9\n" in b64decode((await fork.diff(patch=True)).patch_base64)
    own.write_text("two\n")

    with pytest.raises(WorkspaceChanged):
        await fork.merge(expected=stale.token)
    await fork.merge(expected=(await fork.merge(dry_run=True)).token)
    (project / "a.txt").write_text("one\n")
    assert (await fork.merge()).dropped == ["a.txt"]
    await fork.merge(again=True)
    assert (project / "a.txt").read_text() == "two\n"
