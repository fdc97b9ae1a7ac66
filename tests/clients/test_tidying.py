"""Finding threads by project, time and words, and clearing them away."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.needs import needs_fish, needs_git
from tests.support.servers import THREADFORK
from tests.support.tooling import will_call
from threadfork.cli.projects import way_up


def ids(result):
    return [line.split()[0] for line in result.stdout.splitlines() if line[0] != " "]


def started(cli, folder, words="go"):
    return json.loads(cli(f"run {words} -C {folder} --json").stdout)["threadId"]


def forked(cli, parent, name):
    return Path(json.loads(cli(f"fork {parent} -w -n {name} --json").stdout)["cwd"])


@pytest.mark.parametrize(
    ("files", "reached"),
    [
        (["code/.git", "code/app/package.json"], ["src", "app", "code"]),
        (["code/.git", "code/app/.git"], ["src", "app"]),
        (["code/app/pyproject.toml"], ["src", "app"]),
        (["code/other/.git"], ["src", "app"]),
        ([".git"], ["src", "app", "code"]),
    ],
)
def test_a_project_ends_at_its_top_and_below_the_users_home(tmp_path, monkeypatch, files, reached):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("code/app/src", "code/other"):
        (tmp_path / folder).mkdir(parents=True)
    for name in files:
        (tmp_path / name).touch()
    assert [Path(each).name for each in way_up(str(tmp_path / "code/app/src"))] == reached


@needs_git
def test_a_subfolder_finds_the_threads_of_its_own_project(cli, shared, project, monkeypatch):
    monkeypatch.setenv("THREADFORK_HOME", str(shared.site.home))
    (project / "src").mkdir()
    (project / "vendored/.git").mkdir(parents=True)
    ours = started(cli, project)
    fork = json.loads(cli(f"fork {ours} -w --json").stdout)["id"]
    outer = started(cli, project.parent)

    monkeypatch.chdir(project / "src")
    assert json.loads(cli("run --last more --json").stdout)["threadId"] == ours
    assert set(ids(cli("list --here --since 1h"))) == {ours, fork}
    assert {row.split("\t")[4] for row in cli("list --here").stdout.splitlines()} == {str(project)}
    assert (ids(cli("search go")), ids(cli("search go --here"))) == ([ours, outer], [ours])
    assert f"  {project.name}  " in cli("search more").stdout
    assert ids(cli("list --since 2999-01-01")) == ids(cli("search go --since 2999-01-01")) == []
    assert "3d" in cli("list --since soon", 2).stderr

    monkeypatch.chdir(project / "vendored")
    assert "no thread has worked" in cli("undo", 1).stderr
    assert ids(cli("list --here")) == []


@pytest.mark.anyio
async def test_a_search_finds_commands_and_edited_files_once(client, shared, tmp_path):
    patch = "*** Begin Patch\n*** Add File: lexer.py\n+hidden\n*** End Patch"
    will_call(shared.model, "exec_command", {"cmd": "echo 'it''s' quokka"})
    will_call(shared.model, "apply_patch", {"input": patch})
    thread = await client.start(cwd=tmp_path, sandbox="danger-full-access")
    await thread.run("go")
    fork = await thread.fork()

    async def found(words, **more):
        return [(hit.thread.id, hit.snippet) for hit in await client.search(words, **more)]

    assert await found("quokka", cwd=tmp_path) == [(thread.id, "echo 'it''s' quokka")]
    assert await found("lexer", distinct=False) == [(fork.id, "lexer.py"), (thread.id, "lexer.py")]
    assert await found("hidden") == await found(tmp_path.name) == []
    assert await found("go", cwd=tmp_path / "other") == await found("go", since=2**40) == []


def test_several_threads_are_found_first_and_one_refusal_stops_no_other(cli, shared):
    a, b, c = (shared.wire.start("one") for _ in range(3))
    cli(f"delete {a} unknown", 1)
    cli(f"archive {a} {a}")
    assert a in cli(f"archive {a} {b}", 1).stderr
    assert ids(cli("list")) == [c]
    cli(f"delete {a} {b} {c}")
    assert ids(cli("list --all")) == []


@needs_git
def test_prune_clears_only_what_is_merged_now(cli, project, monkeypatch):
    (project / ".gitignore").write_text("*.log\n")
    parent = started(cli, project)
    done, more, dropped, idle = (forked(cli, parent, n) for n in ("done", "more", "drop", "idle"))
    for folder, name in ((done, "done"), (more, "more"), (dropped, "drop")):
        (folder / name).write_text("work")
        cli(f"merge {name}")
    (done / "notes.log").write_text("x" * 5000)
    (more / "more").write_text("later work")
    (project / "drop").unlink()

    rows = [line.split("\t") for line in cli("workspace list").stdout.splitlines()]
    assert [row[6] for row in rows] == ["merged", "unmerged", "unmerged", "unchanged"]
    assert 5000 < int(rows[0][5]) < 100_000
    assert str(done) in cli("workspace prune --dry-run").stdout
    monkeypatch.chdir(idle)
    assert "notes.log" in cli("workspace prune --unchanged").stdout
    assert [each.exists() for each in (done, more, dropped, idle)] == [False, True, True, True]

    monkeypatch.chdir(project)
    assert "workspace stays" in cli("delete more --json").stderr
    assert "1 of 2 failed" in cli("workspace remove more idle", 1).stderr
    assert (more.exists(), idle.exists()) == (True, False)


@needs_fish
def test_a_shell_completes_paths(cli, tmp_path):
    (tmp_path / "a,b").mkdir()
    (tmp_path / "a,c.png").touch()
    lines = ["import ~/a,c", "workspace list --home=a,", "run -i a,c"]
    script = cli("completion fish").stdout + "".join(f"complete -C'threadfork {n}';" for n in lines)
    env = {"HOME": str(tmp_path), "PATH": f"{Path(THREADFORK).parent}:{os.environ['PATH']}"}
    shown = subprocess.check_output(["fish", "-N", "-c", script], cwd=tmp_path, env=env, text=True)
    offered = [line.split("\t")[0] for line in shown.splitlines()]
    assert offered == ["~/a,c.png", "--home=a,b/", "a,c.png"]
