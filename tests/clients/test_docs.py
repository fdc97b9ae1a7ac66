"""The manual: its examples run as they are written, its links hold, and its reference is fresh."""

import ast
import inspect
import os
import pty
import re
import runpy
import select
import shlex
import subprocess
import sys
from contextlib import suppress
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
        "'parser (fork: before profiling)']\n0 ",
        f" in {project}\nasked to run ",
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


def without_ids(text):
    """Thread ids, and the hash in a workspace's path, differ on each run."""
    return re.sub(r"\b[0-9a-f]{8}\b(-[0-9a-f-]{27})?|(?<=shop-)[0-9a-f]{6}", "ID", text)


def on_a_terminal(script, env):
    """All that a shell script prints on a terminal. Hints are not printed anywhere else."""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen:
        with open(theirs, "wb") as terminal:
            shell = subprocess.Popen(
                ["bash", "-ec", script],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=terminal,
                stderr=terminal,
            )
        printed = b""
        with shell, suppress(OSError):  # Linux raises it when the other end is closed
            while select.select([screen], [], [], PATIENCE)[0] and (more := screen.read(4096)):
                printed += more
            shell.kill()
    return printed.decode().replace("\r\n", "\n")


@needs_git
def test_getting_started_prints_what_it_shows(tmp_path):
    shown = "".join(examples("getting-started.md", "console"))
    commands = re.findall(r"^\$ (.*)", shown, re.M)
    script = "".join(f"echo {shlex.quote(f'$ {line}')}\n{line}\n" for line in commands)
    env = {
        "HOME": str(tmp_path),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "TERM": "dumb",
    }

    printed = re.sub(r"(?m)^Warning: No model.*\n", "", on_a_terminal(script, env))

    assert without_ids(printed) == without_ids(shown)


def test_the_page_of_commands_is_fresh():
    page = runpy.run_path(str(DOCS / "write_commands.py"))["page"]()

    assert (DOCS / "commands.md").read_text("utf-8") == page, "run docs/write_commands.py"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in (*DOCS.glob("*.md"), *DOCS.parent.glob("*.md"))
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(DOCS.parent / "README.md")}

    assert {page.resolve() for page in DOCS.glob("*.md")} <= listed
