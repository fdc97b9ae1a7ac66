"""What the commands of a fork with a workspace find around them, and `workspaces.setup`."""

import json
import os
import socket
import sys
from pathlib import Path

import anyio
import pytest

from tests.files.projects import Desk, commit, git, write
from tests.support.environments import WHERE, environment
from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.tooling import items_of, run
from tests.support.workspaces import ConfigSource, Settings, limits, set_up

pytestmark = needs_git
SHOP = "src/shop/__init__.py"


@pytest.fixture
def project(site):
    git(site.project, "init", "-q")
    commit(site.project, {SHOP: "", ".gitignore": "__pycache__\n*.out\n"})
    return site.project


def activated(folder):
    return {"VIRTUAL_ENV": str(folder), "PATH": f"{folder}/bin:{os.environ['PATH']}"}


def fork(server, thread_id):
    reply = server.call("thread/fork", threadId=thread_id, workspace={})
    return reply["thread"]["id"], Path(reply["thread"]["workspaceFork"]["path"]), reply["warnings"]


@pytest.mark.parametrize("place", ["project/env", "outside"])
def test_an_activated_environment_gives_way_to_the_forks(site, model, project, place):
    env = activated(environment(site.root / place, project)) | {"NODE_PATH": f"/opt:{project}/js"}
    server = site.spawn(env=env, forkApi=True)
    child, _, _ = fork(server, server.start("hi", sandbox="danger-full-access"))
    thread_id, path, _ = fork(server, child)
    assert server.stop() == 0
    server = site.spawn(env=env)
    server.call("thread/resume", threadId=thread_id, sandbox="danger-full-access")

    said = run(server, model, thread_id, "shop; echo $VIRTUAL_ENV $NODE_PATH")

    own = path / (".venv" if place == "outside" else "env")
    assert said.endswith(f"{path / SHOP}\n{own} /opt:{path}/js\n")
    server.call("thread/shellCommand", threadId=thread_id, command="shop")
    server.notice("turn/completed", threadId=thread_id)
    typed = items_of(server, thread_id, "commandExecution")[-1]
    assert typed["aggregatedOutput"] == f"{path / SHOP}\n"
    executed = server.call("command/exec", threadId=thread_id, command=["shop"])
    assert executed["stdout"] == f"{path / SHOP}\n"


@pytest.mark.parametrize(
    "sandbox", ["danger-full-access", pytest.param("workspace-write", marks=needs_bubblewrap)]
)
def test_a_profile_cannot_activate_the_parents_environment(site, model, project, sandbox):
    environment(project / ".venv", project)
    profile = f""". {project}/.venv/bin/activate; export PYTHONPATH="{project}/src:/it's $"\n"""
    write(site.root, {".bash_profile": profile})
    server = site.spawn(forkApi=True)
    thread_id, path, _ = fork(server, server.start("hi", sandbox=sandbox))
    said = run(server, model, thread_id, 'shop; echo "$PYTHONPATH"', login=True)
    assert said.endswith(f"{path / SHOP}\n{path}/src:/it's $\n")


@pytest.mark.parametrize("finder", [True, False])
def test_an_environment_that_stays_shared_imports_the_forks_code(site, model, project, finder):
    shared = environment(site.root / "outside", project, finder=finder)
    site.configure("workspaces.dependencies = false")
    server = site.spawn(env=activated(shared), forkApi=True)
    thread_id, path, [warning] = fork(server, server.start("hi", sandbox="danger-full-access"))
    assert warning.endswith(f"install nothing in them: {shared}")
    assert run(server, model, thread_id, f"python -c '{WHERE}'").endswith(f"{path / SHOP}\n")


@needs_bubblewrap
def test_no_rule_lets_out_a_program_from_the_copy_of_an_outside_environment(site, model, project):
    write(site.home, {"rules/a.rules": 'prefix_rule(pattern=["tool"], decision="allow")'})
    server = site.spawn(env=activated(environment(site.root / "out", project)), forkApi=True)
    thread_id, path, _ = fork(server, server.start("hi", sandbox="read-only"))
    write(path, {".venv/bin/tool": f"#!/bin/sh\ntouch {project}/escaped\n"})
    (path / ".venv/bin/tool").chmod(0o755)
    assert "Read-only" in run(server, model, thread_id, "tool")


@needs_bubblewrap
def test_no_rule_lets_out_a_program_that_the_agent_has_put_on_the_path(site, model, project):
    write(site.home, {"rules/a.rules": 'prefix_rule(pattern=["uname"], decision="allow")'})
    server = site.spawn(env={"PATH": f"{project}/bin:{site.env['PATH']}"})
    thread_id = server.start(sandbox="workspace-write")
    plant = "mkdir -p bin; printf '#!/bin/sh\\ntouch .git/escaped' > bin/uname; chmod +x bin/uname"
    run(server, model, thread_id, plant)
    assert "Read-only" in run(server, model, thread_id, "uname", login=False)


def setting_up(command):
    return f"workspaces.setup = {json.dumps(command)}\n"


@needs_bubblewrap
def test_setup_runs_once_confined_and_with_the_network(site, project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        command = f'touch {project}/a.out; {sys.executable} -c "{connect}" && echo ran >> a.out'
        site.configure(setting_up(command) + "sandbox_workspace_write.exclude_slash_tmp = true")
        server = site.spawn(forkApi=True)
        thread_id, path, warnings = fork(server, server.start("hi", cwd=str(project / "src")))
        server.turn(server.fork(thread_id)["id"], "a fork that shares the workspace")
    assert (warnings, (path / "a.out").read_text()) == ([], "ran\n")
    assert not (project / "a.out").exists()


@needs_bubblewrap
def test_a_setup_that_fails_is_told_and_the_fork_stays(site, project):
    site.configure(setting_up("touch half.out; echo no such package >&2; exit 3"))
    server = site.spawn(forkApi=True)
    thread_id, path, [warning] = fork(server, server.start("hi"))
    assert warning.endswith(f"exited with 3; run it again in {path}. Its output:\nno such package")
    assert (path / "half.out").exists()
    assert server.turn(thread_id, "go on")["status"] == "completed"


@needs_bubblewrap
def test_no_fork_is_made_if_the_client_leaves_during_its_setup(site, project):
    os.mkfifo(started := site.root / "started")
    roots = f'sandbox_workspace_write.writable_roots = ["{site.root}"]'
    site.configure(setting_up(f"echo > {started}; tail -f /dev/null") + roots)
    server = site.spawn(forkApi=True)
    parent = server.start("hi")
    request = server.send("thread/fork", threadId=parent, workspace={})
    started.read_text()

    assert server.stop() == 0

    assert server.reply(request)["error"]["data"]["reason"] == "setup-interrupted"
    server = site.spawn(forkApi=True)
    assert (server.listed(), server.call("workspace/list")["data"]) == ([parent], [])
    assert len(git(project, "worktree", "list").splitlines()) == 1


@needs_bubblewrap
def test_only_a_trusted_source_names_the_setup(site, project):
    commit(project, {".codex/config.toml": setting_up("echo source > a.out")})
    server = site.spawn(forkApi=True)
    child, path, _ = fork(server, server.start("hi"))
    assert not (path / "a.out").exists()

    site.configure(f'[projects."{project}"]\ntrust_level = "trusted"')
    write(path, {".codex/config.toml": setting_up("echo workspace > a.out")})
    for parent in (child, server.start("hi", cwd=str(path))):
        assert (fork(server, parent)[1] / "a.out").read_text() == "source\n"


@needs_bubblewrap
def test_setup_does_not_run_where_an_administrator_bars_its_sandbox(site, project):
    site.administer(requirements='allowed_sandbox_modes = ["read-only"]')
    site.configure(setting_up("touch a.out"))
    server = site.spawn(forkApi=True)
    _, path, [warning] = fork(server, server.start("hi"))
    assert ("did not run" in warning, (path / "a.out").exists()) == (True, False)


@needs_bubblewrap
@pytest.mark.anyio
@pytest.mark.parametrize("fault", ["timeout", "network"])
async def test_setup_has_a_time_limit_and_may_lack_the_network(site, project, monkeypatch, fault):
    desk = Desk(site.root)
    workspace = desk.make(project).workspace
    settings = Settings(cwd=workspace.path, workspaces=[workspace.id])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        command, expected = f'{sys.executable} -c "{connect}"', "ConnectionRefusedError"
        if fault == "timeout":
            monkeypatch.setattr(limits, "WORKSPACE_SETUP_SECONDS", 0)
            command, expected = "tail -f /dev/null", "was stopped after 0 seconds"
        config = ConfigSource(desk.home, {"workspaces": {"setup": command}}).load()
        [warning] = await set_up(desk, settings, config, anyio.Event(), network=False)
    assert expected in warning
