"""The TypeScript SDK, which runs `exec` once for each turn."""

import json
import subprocess

from PIL import Image

from tests.interop.programs import HERE
from tests.support.model import PATIENCE
from tests.support.tooling import will_call


def test_a_thread_runs_a_command_is_denied_an_approval_and_resumes(site, model):
    def turn(**given):
        codex = {"codexPathOverride": site.executable, "apiKey": "sk-from-the-sdk"}
        asked = json.dumps({"codex": codex, "thread": options, **given})
        argv = ["node", HERE / "sdk_turn.mjs", asked]
        return json.loads(subprocess.check_output(argv, env=site.env, timeout=PATIENCE))

    site.config.write_text(site.config.read_text() + "requires_openai_auth = true\n")
    (second := site.root / "second").mkdir()
    Image.new("RGB", (8, 8)).save(image := site.root / "a.png")
    options = {
        "workingDirectory": str(site.project),
        "additionalDirectories": [str(second)],
        "skipGitRepoCheck": True,
        "sandboxMode": "workspace-write",
        "approvalPolicy": "on-request",
        "model": "other-model",
        "modelReasoningEffort": "high",
        "webSearchEnabled": False,
        "threadSource": "tests",
    }
    escalated = {"sandbox_permissions": "require_escalated", "justification": "It must"}
    will_call(model, "exec_command", {"cmd": f"echo hi | tee {second}/a", "login": False}, "c1")
    will_call(model, "exec_command", {"cmd": "touch asked", **escalated}, "c2")

    first = turn(input="one")
    parts = [{"type": "text", "text": "two"}, {"type": "local_image", "path": str(image)}]
    resumed = turn(resume=first["id"], input=parts)

    commands = [item for item in first["items"] if item["type"] == "command_execution"]
    assert [(c["status"], c["aggregated_output"]) for c in commands] == [
        ("completed", "hi\n"),
        ("failed", ""),  # the SDK has no way to answer an approval
    ]
    assert (first["finalResponse"], (site.project / "asked").exists()) == ("re: one", False)
    assert (resumed["id"], resumed["finalResponse"][-3:]) == (first["id"], "two")
    sent = model.requests[-1]
    assert (sent.conversation[:2], sent.body["model"]) == (["one", "re: one"], "other-model")
    assert "data:image/png" in json.dumps(sent.body["input"])
    assert sent.headers["authorization"] == "Bearer sk-from-the-sdk"
