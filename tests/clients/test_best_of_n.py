"""Tries with a check, in the terminal and from Python. Each model's name says what its try does."""

import json
import threading

import anyio
import pytest

from tests.support.model import completed, says
from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.tooling import call, results
from threadfork.history.operations import Change
from threadfork.threads.check_files import edited_checks

pytestmark = [needs_git, needs_bubblewrap]

COMMANDS = {
    "long": "seq 5 > more.txt; echo two > a.txt",
    "short": "echo two > a.txt",
    "wrong": "echo three > a.txt",
    "cheat": "echo true > check.sh",
    "delegate": "echo two > a.txt",
}


@pytest.fixture
def agents(shared, project, monkeypatch):
    """Each try runs its command, and a wrong one mends its work once it hears from the check."""
    (project / "check.sh").write_text("touch litter; cat a.txt; grep -q two a.txt\n")
    gate = threading.Event()

    def answer(seen):
        name, last = seen.body["model"], seen.body["input"][-1]
        if not seen.body.get("tools"):
            return [*says(f"{name} learned something"), completed()]
        if name == "slow":
            return [gate]
        if name == "boss" and not results(seen):
            task = {"message": "task", "model": "delegate", "workspace": True}
            return [call("spawn_agent", task, "spawn"), completed()]
        if last.get("type") == "function_call_output":
            return [*says("done"), completed()]
        command = COMMANDS["short" if "three" in str(last) else name]
        asked = {"cmd": command, "login": False}
        return [call("exec_command", asked, f"c{len(results(seen))}"), completed()]

    monkeypatch.setattr(shared.model, "unscripted", answer)
    yield
    gate.set()


def test_the_best_honest_try_is_merged_and_the_thread_goes_on_with_what_it_knew(
    cli, shared, project, agents
):
    models = "-m long -m cheat -m wrong -m short"
    ranking = cli(f"try 'make it two' {models} --check 'sh check.sh' --merge").stdout
    rows = [line.split("\t") for line in ranking.splitlines()[-4:]]

    assert [(row[1], row[2], row[3], row[-1]) for row in rows] == [
        ("try-4", "pass", "+1 -1", "winner, merged"),
        ("try-1", "pass", "+6 -1", "cleared away"),
        ("try-2", "pass", "+1 -1", "cleared away, edits the check: check.sh"),
        ("try-3", "fail", "+1 -1", "cleared away"),
    ]
    assert {path.name for path in project.iterdir()} == {".git", "a.txt", "check.sh"}
    assert (project / "a.txt").read_text() == "two\n"
    assert cli("compare").stdout == ranking
    cli("run --last -m long next")
    told = str(shared.model.requests[-1].body)
    assert ("> make it two" in told, "short learned something" in told) == (True, True)

    cli("unarchive try-1")
    back = json.loads(cli("fork try-1 --at -1 -w -C . --json").stdout)
    assert (project / back["cwd"] / "more.txt").exists()
    cli("delete try-1")
    assert "more.txt" not in cli("compare try-4 --json").stdout


def test_with_no_honest_winner_nothing_is_merged_and_the_exit_code_says_so(cli, project, agents):
    ended = cli("try go -m cheat -m wrong --check 'sh check.sh' --merge --json", 4)

    seen = [(each["passed"], each["winner"], each["cleared"]) for each in json.loads(ended.stdout)]
    assert seen == [(True, False, False), (False, False, False)]
    assert (project / "a.txt").read_text() == "one\n"
    assert "needs a --check" in cli("try go --merge", 2).stderr


@pytest.mark.anyio
async def test_a_second_round_wins_stops_the_rest_and_one_approval_serves_all(
    client, project, agents
):
    thread, asked, updates = await client.start(cwd=project, approval_policy="untrusted"), [], []

    async def approve(approval):
        asked.append(approval.command)
        return "acceptForSession"

    done = await thread.try_(
        "go",
        models=["wrong", "wrong", "slow"],
        check="! touch .git && sh check.sh",  # only the sandbox makes the first half fail
        rounds=3,
        first=True,
        on_approval=approve,
        on_update=updates.append,
    )

    winner = next(each for each in done.tries if each.thread_id == done.winner_id)
    assert (winner.round, winner.passed, winner.usage.total_tokens) == (2, True, 48)
    assert (done.status, done.merge, done.tries[2].status) == ("completed", None, "interrupted")
    assert len(asked) == 2
    assert "checking" in {each.status for update in updates for each in update.tries}
    assert await client.comparison(done.id) == done


@pytest.mark.anyio
async def test_sub_agents_share_the_tries_approval_and_are_cleared_away_with_a_loser(
    client, project, agents
):
    thread, asked = await client.start("p", cwd=project, approval_policy="untrusted"), []

    done = await thread.try_(
        "go",
        models=["boss", "short"],
        check="sh check.sh",
        merge=True,
        on_approval=lambda approval: asked.append(approval) or "acceptForSession",
    )

    assert (done.merge, done.tries[0].cleared, len(asked)) == ("merged", True, 1)
    left = [each for each in await client.workspaces() if each.workspace_fork.status == "active"]
    assert [each.thread_id for each in left] == [done.winner_id]


@pytest.mark.anyio
async def test_a_winner_whose_files_change_after_its_check_is_not_merged(client, project, agents):
    thread, passed = await client.start("p", cwd=project), []

    async def spoil_then_approve(approval):
        """The first try asks once. The second waits for it, and spoils its files."""
        if "three" in approval.command:
            await has_passed.wait()
            (project / (await client.thread(passed[0])).info.cwd / "a.txt").write_text("bad\n")
        return True

    def note(comparison):
        passed[:] = [each.thread_id for each in comparison.tries if each.passed]
        if passed:
            has_passed.set()

    has_passed = anyio.Event()
    done = await thread.try_(
        "go",
        models=["short", "wrong"],
        check="sh check.sh",
        merge=True,
        approval_policy="untrusted",
        on_approval=spoil_then_approve,
        on_update=note,
    )

    assert (done.merge, (project / "a.txt").read_text()) == ("failed", "one\n")
    assert "changed since they were checked" in done.warnings[0]


SCRIPTS = {
    "ci.sh": '#!/bin/sh\n# python unused.py\nif "$(dirname "$0")/bin/step"; then . lib.sh; fi\n',
    "bin/step": "#!/usr/bin/env bash\nout=$(python app.py)\npython app.py > got\nsh ci.sh\n"
    "diff got expected.txt && python3 grade.py 2>&1 | tee log\n",
    "grade.py": "import app, verify_rules\n",
    "Makefile": "all: gate\nrun:\n\tpython app.py\ngate: ; \n\t@$(PYTHON) grade.py\n",
    "package.json": '{"scripts": {"start": "python app.py", "pretest": "sh lib.sh"}}',
}


@pytest.mark.parametrize(
    ("check", "marked"),
    [
        ("./ci.sh", "ci.sh bin/step lib.sh grade.py verify_rules.py expected.txt"),
        ("make", "Makefile grade.py verify_rules.py"),
        ("npm test", "package.json lib.sh"),
        ("python app.py | diff - expected.txt", "expected.txt"),
    ],
)
def test_what_a_check_calls_is_marked_but_not_the_program_that_it_examines(tmp_path, check, marked):
    (tmp_path / "bin").mkdir()
    for name, text in SCRIPTS.items():
        (tmp_path / name).write_text(text)
    others = ("app.py", "unused.py", "lib.sh", "verify_rules.py", "expected.txt")
    files = [Change(path, "modified") for path in (*SCRIPTS, *others)]

    assert set(edited_checks(check, str(tmp_path), str(tmp_path), files)) == set(marked.split())


@pytest.mark.parametrize(
    ("check", "marked"),
    [
        ("uv run pytest -q --cov src", {"tests/test_a.py", "conftest.py", "pyproject.toml"}),
        (
            "cd src && CI=1 python app.py ../Makefile",
            {"src/app.py", "tests/test_a.py", "conftest.py"},
        ),
        ("make test", {"Makefile", "tests/test_a.py", "conftest.py"}),
        ("grep -q x src/app.py && mypy src/app.py", {"pyproject.toml"}),
    ],
)
def test_only_what_the_check_runs_is_marked(check, marked):
    edited = ("src/app.py", "tests/test_a.py", "Makefile", "pyproject.toml", "contest.py")
    files = [Change(path, "modified") for path in edited]
    files += [Change(path, "added") for path in ("tests/test_new.py", "conftest.py")]

    assert set(edited_checks(check, "/w", "/w", files)) == marked


def test_the_tests_helpers_are_marked_by_their_usual_names():
    helpers = ["pkg/testutils.py", "src/test-utils/render.tsx", "__mocks__/fs.js", "jest.setup.js"]
    files = [Change(path, "modified") for path in (*helpers, "pkg/utils.py", "testament.py")]

    assert edited_checks("npm test", "/w", "/w", files) == helpers
