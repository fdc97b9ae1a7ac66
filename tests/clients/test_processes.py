"""The real `threadfork` process: its flags, pipes, signals and terminal."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

from click.testing import CliRunner

from tests.support import mcp_plain
from tests.support.model import PATIENCE, closes, completed, delta, opens
from tests.support.servers import THREADFORK
from tests.support.terminal import Terminal
from tests.support.tooling import results, will_call
from threadfork.cli.main import main
from threadfork_client import spawn

ASKING = ["-a", "untrusted", "-s", "danger-full-access"]


@contextmanager
def piped(site, *args):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [THREADFORK, *args], env=site.env, cwd=site.project, start_new_session=True, **pipes
    ) as process:
        try:
            if "run" in args:
                process.stdin.close()
            yield process
        finally:
            process.kill()


def test_a_piped_chat_answers_each_line_as_it_comes(site):
    with piped(site, "chat") as process:
        process.stdin.write(b"\xff\xfe")
        for word in ("one", "two"):
            process.stdin.write(f"{word}\n".encode("utf-16-le"))
            process.stdin.flush()
            assert process.stdout.readline() == f"re: {word}\n".encode()


def test_a_piped_line_past_the_limit_ends_the_chat_before_the_line_does(site, model):
    with piped(site, "chat") as process:
        process.stdin.write(b"x" * (32 * 2**20 + 1))
        process.stdin.flush()

        assert process.wait(PATIENCE) == 1
        assert process.stderr.read() == b"Error: a line of standard input is over 32 MiB\n"
    assert not model.requests


def test_try_asks_for_each_fork_and_ctrl_c_stops_them_all(site, model):
    for _ in range(2):
        will_call(model, "exec_command", {"cmd": "touch ran"})
    with Terminal(site, "try", "go", "-n", "2", *ASKING) as terminal:
        terminal.shows(r"try-[12] asks to run[\s\S]*why not: ")
        terminal.type("\x03")
        terminal.shows(r"interrupted.*interrupted")

        assert terminal.process.wait(PATIENCE) == 130
    assert not list(site.root.rglob("ran"))


def test_an_mcp_call_is_asked_about_on_a_terminal_and_declined_without_one(site, model):
    own_mode = "tools.about.approval_mode = 'prompt'\n"
    site.config.write_text(site.config.read_text() + mcp_plain.TOML + own_mode)
    arguments = {"content": [{"type": "text", "text": "pong"}], "note": "\x1b[2J\x9b\u202e"}
    for tool in ("reply", "reply", "about"):
        will_call(model, f"mcp__plain__{tool}", arguments)
    with Terminal(site, "run", "-a", "on-request", "go") as terminal:
        terminal.shows(r'call `reply` of the MCP server `plain`:[\s\S]*"pong"[\s\S]*lways.*\n.*: ')
        terminal.type("a\r")
        terminal.shows(r"call `about`[\s\S]*Allow\? \[y\]es, \[N\]o\r\n.*: ")
        terminal.type("n\r")
        terminal.shows("re: go")
    assert not re.search("\x1b\\[2J|\x9b|\u202e", terminal.everything.decode())
    assert results(model.requests[-1]) == ["pong", "pong", "The user declined this."]

    will_call(model, "mcp__plain__reply", arguments)
    with piped(site, "run", "-a", "on-request", "go") as process:
        assert b"`reply` of the MCP server `plain`, which was declined" in process.stderr.read()
    assert results(model.requests[-1]) == ["The user declined this."]


def test_delete_asks_on_a_terminal(site, server):
    thread = server.start("one")
    server.stop()
    for answer, code, left in [("\r", 1, 1), ("y\r", 0, 0)]:
        with Terminal(site, "delete", thread[-8:]) as terminal:
            terminal.shows(r'"one" for good\? \[y/N\] ')
            terminal.type(answer)
            assert (terminal.process.wait(PATIENCE), len(site.rollouts())) == (code, left)


def test_flags_reach_the_server_and_ctrl_c_stores_the_turn(site, model, tmp_path):
    site.config.write_text(site.config.read_text().partition("\n")[2])  # with no model, it warns
    model.stall()
    home, flags = tmp_path / "other", ["-m", "4.1", "-c", "instructions=Be brief."]
    with piped(site, *flags, "run", "--home", home, "go") as process:
        assert process.stdout.read(6) == b"so far"
        os.killpg(process.pid, signal.SIGINT)

        assert (process.wait(PATIENCE), process.stderr.read()) == (130, b"Interrupted.\n")
    body = model.requests[0].body
    assert (body["model"], body["instructions"]) == ("4.1", "Be brief.")
    (rollout,) = home.rglob("rollout-*")
    assert "interrupted" in rollout.read_text()


def test_a_closed_pipe_is_quiet(site, model):
    gate = model.gate()
    model.script(opens(), delta("a\n"), gate, delta("b\n"), closes("a\nb\n"), completed())
    with piped(site, "run", "go") as process:
        process.stdout.readline()
        process.stdout.close()
        gate.set()

        assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")


def test_a_server_that_cannot_start_is_one_line_with_its_last_words(monkeypatch):
    dying = ["sh", "-c", "echo Traceback >&2; echo no memory >&2"]
    monkeypatch.setattr("threadfork.cli.client.spawn", partial(spawn, command=dying))
    result = CliRunner().invoke(main, ["list"])

    assert result.exit_code == 1
    assert result.stderr == "Error: the server closed before it answered initialize: no memory\n"


def test_a_bad_config_is_one_line(site):
    site.config.write_text("model = [")
    with piped(site, "run", "go") as process:
        assert process.wait(PATIENCE) == 1
        (line,) = process.stderr.read().decode().splitlines()

    assert str(site.config) in line


def test_the_server_loads_no_other_command():
    code = """if True:
        import sys
        from threadfork.cli.main import main
        main(["app-server", "--help"], standalone_mode=False)
        print(*sys.modules, file=sys.stderr)"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr

    assert "threadfork.cli.commands.app_server" in loaded
    assert not re.findall(r"\b(?:rich|threadfork_client|threadfork\.cli\.client)\b", loaded)
