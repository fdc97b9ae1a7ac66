"""The examples of docs/python.md and docs/cli.md, run as they are written."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model import PATIENCE, completed, says
from tests.support.needs import needs_git
from tests.support.tooling import results, will_call

DOCS = Path(__file__).parents[2] / "docs"
PATCH = "*** Begin Patch\n*** Add File: {}\n+fast\n*** End Patch"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M)


PROGRAMS = [code for code in examples("python.md", "python") if "spawn()" in code]
PIECES = [code for code in examples("python.md", "python") if code not in PROGRAMS]


@pytest.mark.parametrize("code", PROGRAMS, ids=["async", "sync"])
def test_the_whole_programs_run(site, model, code):
    said = subprocess.check_output([sys.executable, "-c", code], env=site.env, timeout=PATIENCE)

    assert said == b"re: What is my cat called?"
    assert model.requests[-1].conversation[0] == "My cat is called Marzipan."


@needs_git
@pytest.mark.anyio
async def test_the_pieces_run_one_after_another(client, shared, project, capsys):
    (project / "token").write_text("secret\n")
    listening = shared.site.listen("ws", "--ws-token-file", str(project / "token"))
    await client.start("an earlier thread")
    names = {"client": client}
    for code in PIECES:
        if "def ticket" in code:
            will_call(shared.model, "ticket", {"number": 7}, "c1")
            will_call(shared.model, "exec_command", {"cmd": "git status"}, "c2")
        code = code.replace("ws://127.0.0.1:4500", listening.url)
        running = eval(compile(code, "python.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        assert inspect.iscoroutine(running)
        await running
    listening.stop()

    said = capsys.readouterr().out
    for expected in (
        " an earlier thread\nre: Why is the parser slow?\n1\n",
        "userMessage\nagentMessage\ncompleted\n['cache.py']\n",
        "'parser (fork: before profiling)']\nasked to run ",
        "turn-not-found\nmock-model\n",
    ):
        assert expected in said
    ticket, status = results(shared.model.requests[-1])
    assert "The parser is slow" in ticket
    assert "cache.py" in status


@needs_git
def test_the_command_lines_run(cli, shared, project):
    for line in "".join(examples("cli.md", "sh")).splitlines():
        if "Cache the tokens" in line:
            will_call(shared.model, "apply_patch", {"input": PATCH.format("cache.py")})
            shared.model.script(*says("Cached."), completed())
        cli(line.removeprefix("threadfork "))

    assert (project / "cache.py").read_text() == "fast\n"
