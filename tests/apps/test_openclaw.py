"""OpenClaw's Codex harness, through its gateway."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.tooling import results, will_call

KEY, MODEL, SECONDS = "sk-for-the-mock-only", "openai/gpt-5.6-sol", 300


class OpenClaw:
    def __init__(self, program, site):
        self._program = program
        self.env = {name: value for name, value in site.env.items() if name != "CODEX_HOME"}

    def start(self, *args, **more):
        return subprocess.Popen([self._program, *args], env=self.env, text=True, **more)

    def run(self, *args):
        with self.start(*args, stdout=subprocess.PIPE) as process:
            return printed_by(process)

    def ask(self, prompt):
        return self.start("agent", "--agent", "main", "-m", prompt, stdout=subprocess.PIPE)

    @contextmanager
    def gateway(self):
        with self.start("gateway", "run", stdout=subprocess.PIPE) as process:
            try:
                assert any("[gateway] ready" in line for line in process.stdout)
                yield
            finally:
                process.terminate()
                print(process.communicate(timeout=SECONDS)[0])


def printed_by(process):
    printed, _ = process.communicate(timeout=SECONDS)
    assert process.returncode == 0, printed
    return printed


@pytest.fixture
def openclaw(site, model, apps):
    """It trusts only a plugin that it has installed itself, which it does from npm's cache."""
    openclaw = OpenClaw(apps / "openclaw/node_modules/.bin/openclaw", site)
    for name in ("cache", "registry"):
        value = subprocess.check_output(["npm", "config", "get", name], text=True).strip()
        openclaw.env[f"npm_config_{name}"] = value
    openclaw.env |= {"npm_config_offline": "true", "OPENAI_API_KEY": KEY}
    openclaw.run("plugins", "install", "npm:@openclaw/codex@2026.9.5")
    server = {
        "command": site.executable,
        "args": ["app-server", "-c", f'openai_base_url="{model.url}"'],
        "approvalPolicy": "on-request",
        "approvalsReviewer": "user",
        "sandbox": "workspace-write",
    }
    agent = {"workspace": str(site.project), "model": MODEL, "heartbeat": {"every": "0m"}}
    config = {
        "gateway": {"mode": "local", "auth": {"mode": "token", "token": "for-this-test-only"}},
        "agents": {"defaults": agent | {"models": {MODEL: {"agentRuntime": {"id": "codex"}}}}},
        "plugins": {
            "allow": ["codex", "openai"],
            "entries": {"codex": {"enabled": True, "config": {"appServer": server}}},
        },
    }
    (site.root / ".openclaw/openclaw.json").write_text(json.dumps(config))
    return openclaw


def test_a_command_is_approved_and_the_thread_resumes(openclaw, site, model):
    escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes a file"}
    will_call(model, "exec_command", {"cmd": "echo hi | tee made", **escalated}, "c1")

    with openclaw.gateway(), openclaw.ask("one") as turn:
        pending = []
        while not pending:
            assert turn.poll() is None, printed_by(turn)
            pending = json.loads(openclaw.run("approvals", "pending", "--json"))["approvals"]
        assert not (site.project / "made").exists()
        openclaw.run("approvals", "resolve", pending[0]["id"], "allow-once")
        assert "re: " in printed_by(turn)
    with openclaw.gateway(), openclaw.ask("two") as turn:
        assert "two" in printed_by(turn)

    assert (site.project / "made").read_text() == "hi\n"
    assert "hi\n" in str(*results(model.requests[-1]))  # the same thread, with its call
    assert model.requests[-1].headers["authorization"] == f"Bearer {KEY}"
