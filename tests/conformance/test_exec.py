"""The subcommands besides `app-server` that clients run: `exec` and `mcp list`."""

import json
import subprocess

import pytest

from tests.support.model import PATIENCE, Status
from tests.support.tooling import will_call
from tests.support.wire import dialogue

OUTSIDE_GIT = "--skip-git-repo-check"


@pytest.fixture
def run(site):
    def run(*args, stdin=""):
        argv, place = [site.executable, *map(str, args)], {"env": site.env, "cwd": site.project}
        return subprocess.run(
            argv, input=stdin, capture_output=True, text=True, timeout=PATIENCE, **place
        )

    return run


def events_of(ended):
    """Without the items in which Codex warns that it does not know the model."""
    events = map(json.loads, ended.stdout.splitlines())
    return [each for each in events if each.get("item", {}).get("type") != "error"]


def test_exec_prints_a_turn_as_events_and_resumes_it(run, site, model):
    will_call(model, "exec_command", {"cmd": "echo hi; exit 2", "login": False}, "c1")
    flags = ("--experimental-json", "--sandbox", "danger-full-access", OUTSIDE_GIT)

    thread, turn, begun, ran, said, end = events_of(run("exec", *flags, stdin="one"))

    assert (thread["type"], turn) == ("thread.started", {"type": "turn.started"})
    command = {key: begun["item"][key] for key in ("id", "command")} | {"type": "command_execution"}
    assert begun == {
        "type": "item.started",
        "item": command | {"aggregated_output": "", "exit_code": None, "status": "in_progress"},
    }
    assert ran == {
        "type": "item.completed",
        "item": command | {"aggregated_output": "hi\n", "exit_code": 2, "status": "failed"},
    }
    assert (said["item"]["type"], said["item"]["text"]) == ("agent_message", "re: one")
    assert (end["type"], end["usage"]["input_tokens"]) == ("turn.completed", 20)

    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    (site.root / "schema").write_text(json.dumps(schema))
    files = ("--output-schema", site.root / "schema", "--output-last-message", site.root / "last")
    resumed = run("exec", OUTSIDE_GIT, "resume", thread["thread_id"], *files, "two")

    assert (resumed.returncode, resumed.stdout) == (0, "re: two\n")
    assert (site.root / "last").read_text() == "re: two"
    assert model.requests[-1].conversation == [*dialogue("one"), "two"]
    assert model.requests[-1].body["text"]["format"]["schema"] == schema


def test_exec_fails_outside_git_or_with_its_turn(run, site, model):
    refused = run("exec", "one")
    model.script(Status(400, {"error": {"message": "no such thing"}}))
    failed = run("exec", "--json", "--ephemeral", OUTSIDE_GIT, "-", stdin="one")

    assert (refused.returncode, OUTSIDE_GIT in refused.stderr) == (1, True)
    *_, error, end = events_of(failed)
    assert (failed.returncode, error["type"], end["type"]) == (1, "error", "turn.failed")
    assert "no such thing" in end["error"]["message"]
    assert (len(model.requests), site.rollouts()) == (1, [])


def test_mcp_list_names_the_servers_of_the_config(run, site):
    near = '[mcp_servers.near]\ncommand = "x"\nargs = ["1"]\nstartup_timeout_sec = 3\n'
    far = '[mcp_servers.far]\nurl = "http://127.0.0.1:1"\nenabled = false\n'
    site.config.write_text(site.config.read_text() + near + far)

    far, near = json.loads(run("mcp", "list", "--json").stdout)

    assert (far["name"], far["enabled"], far["transport"]["type"]) == (
        ("far", False, "streamable_http")
    )
    way = {"type": "stdio", "command": "x", "args": ["1"], "env": None, "env_vars": [], "cwd": None}
    assert near == {
        "name": "near",
        "enabled": True,
        "disabled_reason": None,
        "transport": way,
        "startup_timeout_sec": 3,
        "tool_timeout_sec": None,
        "auth_status": "unsupported",
    }
