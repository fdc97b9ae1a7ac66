"""Other people's ACP clients: an approval, a cancel, a load after a restart, a fork and an undo."""

import asyncio
import json
import subprocess

import acp
import pytest
from acp.schema import AllowedOutcome, RequestPermissionResponse, TextContentBlock

from tests.interop.acp_schema import check_message
from tests.interop.programs import node_program
from tests.support import sub_agents
from tests.support.model import PATIENCE

pytestmark = pytest.mark.extension


@pytest.fixture
def agent(site, model):
    """A script that runs the agent and records both directions, which the schema then judges."""
    site.configure('approval_policy = "on-request"')
    sub_agents.play(model, write=[sub_agents.write("a.txt")])
    script, log = site.root / "agent", site.root / "wire-$$"
    script.write_text(
        f"#!/bin/bash\nexec {site.executable} acp < <(tee {log}.in) > >(tee {log}.out)\n"
    )
    script.chmod(0o755)
    yield str(script)
    logs = list(site.root.glob("wire-*.out"))
    assert len(logs) > 1
    for log in logs:
        sent = _messages(log.with_suffix(".in"))
        methods = {each.get("id"): each["method"] for each in sent if "method" in each}
        for message in _messages(log):
            check_message(message, methods.get(message.get("id")))


def _messages(log):
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]]


class Agreeing:
    """The editor's side for the SDK. It allows all that it is asked."""

    def __init__(self):
        self.asked = []
        self.texts = asyncio.Queue()

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call.title)
        chosen = AllowedOutcome(outcome="selected", option_id=options[0].option_id)
        return RequestPermissionResponse(outcome=chosen)

    async def session_update(self, session_id, update, **_):
        if update.session_update.endswith("message_chunk"):
            self.texts.put_nowait(update.content.text.strip())

    async def hears(self, text):
        while await self.texts.get() != text:
            pass


def test_the_python_sdk(agent, site, model):
    cwd, made = str(site.project), site.project / "a.txt"

    async def prompt(connection, session_id, text):
        return (
            await connection.prompt(session_id, [TextContentBlock(type="text", text=text)])
        ).stop_reason

    async def first(editor):
        async with acp.spawn_agent_process(editor, agent, env=site.env) as (connection, _):
            await connection.initialize(acp.PROTOCOL_VERSION)
            session_id = (await connection.new_session(cwd)).session_id
            assert await prompt(connection, session_id, "write") == "end_turn"
            assert (editor.asked, made.exists()) == (["Create `a.txt`"], True)
            model.stall()
            stalled = asyncio.create_task(prompt(connection, session_id, "stall"))
            await editor.hears("so far")
            await connection.cancel(session_id)
            assert await stalled == "cancelled"
            return session_id

    async def second(editor, session_id):
        async with acp.spawn_agent_process(editor, agent, env=site.env) as (connection, _):
            await connection.initialize(acp.PROTOCOL_VERSION)
            await connection.load_session(cwd, session_id)
            await editor.hears("re: write")
            fork = await connection.fork_session(session_id, cwd)
            await prompt(connection, fork.session_id, "on")
            assert model.requests[-1].conversation[:2] == ["write", "re: write"]
            await prompt(connection, session_id, "/rewind 1")
            assert not made.exists()
            await prompt(connection, session_id, "/undo")
            assert made.exists()

    async def both():
        async with asyncio.timeout(4 * PATIENCE):
            await second(Agreeing(), await first(Agreeing()))

    asyncio.run(both())


def test_acpx(agent, site, model):
    made = site.project / "a.txt"
    acpx = [node_program("acpx"), "--agent", agent, "--approve-all", "--format", "json"]
    how = {"cwd": site.project, "env": site.env, "text": True, "stdin": subprocess.DEVNULL}

    def run(*words):
        return subprocess.check_output([*acpx, *words], timeout=2 * PATIENCE, **how)

    run("sessions", "new")
    try:
        assert "session/request_permission" in run("write")
        assert made.exists()
        model.stall()
        with subprocess.Popen([*acpx, "stall"], stdout=subprocess.PIPE, **how) as stalled:
            update = next(json.loads(line) for line in stalled.stdout if "so far" in line)
            run("cancel")
            assert '"stopReason":"cancelled"' in stalled.stdout.read()
        run("sessions", "new", "--resume-session", update["params"]["sessionId"])  # a new process
        assert "Made the fork" in run("/fork other")
        run("/rewind 1")
        assert not made.exists()
        run("/undo")
        assert made.exists()
    finally:
        run("sessions", "close")
