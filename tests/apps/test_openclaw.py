"""OpenClaw's Codex harness, through its gateway."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.tooling import results, will_call

KEY, TOKEN, MODEL = "sk-for-the-mock-only", "for-this-test-only", "openai/gpt-5.6-sol"
OPERATOR = Path(__file__).with_name("openclaw.mjs")
SECONDS = 300


class OpenClaw:
    def __init__(self, folder, site):
        self._folder = folder
        self.env = {name: value for name, value in site.env.items() if name != "CODEX_HOME"}

    def run(self, script, *args):
        argv = ["node", self._folder / script, *args]
        return subprocess.check_output(argv, env=self.env, text=True, timeout=SECONDS)

    def ask(self, prompt):
        """Start the gateway, and with it a new server, for one turn."""
        argv = ["node", self._folder / "openclaw.mjs", "gateway", "run"]
        with subprocess.Popen(argv, env=self.env, text=True, stdout=subprocess.PIPE) as gateway:
            try:
                assert any("[gateway] ready" in line for line in gateway.stdout)
                printed = self.run(OPERATOR, self._folder, TOKEN, prompt)
            finally:
                gateway.terminate()
                gateway.communicate(timeout=SECONDS)
        return json.loads(printed.splitlines()[-1])


@pytest.fixture
def openclaw(site, model, apps):
    """It trusts only a plugin that it has installed itself, which it does from npm's cache."""
    openclaw = OpenClaw(apps / "openclaw/node_modules/openclaw", site)
    for name in ("cache", "registry"):
        value = subprocess.check_output(["npm", "config", "get", name], text=True).strip()
        openclaw.env[f"npm_config_{name}"] = value
    openclaw.env |= {"npm_config_offline": "true", "OPENAI_API_KEY": KEY}
    openclaw.run("openclaw.mjs", "plugins", "install", "npm:@openclaw/codex@2026.9.5")
    server = {
        "command": site.executable,
        "args": ["app-server", "-c", f'openai_base_url="{model.url}"'],
        "approvalPolicy": "on-request",
        "approvalsReviewer": "user",
        "sandbox": "workspace-write",
    }
    agent = {"workspace": str(site.project), "model": MODEL, "skipBootstrap": True}
    agent |= {"heartbeat": {"every": "0m"}, "utilityModel": ""}  # no turns but ours
    config = {
        "update": {"checkOnStart": False},
        "gateway": {"mode": "local", "bind": "loopback", "auth": {"mode": "token", "token": TOKEN}},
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
    will_call(model, "exec_command", {"cmd": "mkdir -v made", **escalated}, "c1")

    first, second = openclaw.ask("one"), openclaw.ask("two")

    (approval,) = first["approvals"]
    assert "mkdir -v made" in approval["description"]
    assert (site.project / "made").is_dir()
    assert second["result"]["payloads"][-1]["text"].endswith("two")
    assert second["result"]["meta"]["agentMeta"]["usage"]["output"] == 2
    assert "created directory" in str(*results(model.requests[-1]))  # so it is the same thread
    assert model.requests[-1].headers["authorization"] == f"Bearer {KEY}"
