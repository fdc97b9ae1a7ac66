"""Happy, which runs whatever is called `codex` on its PATH."""

import json
import subprocess
from pathlib import Path

from tests.support.tooling import will_call


def test_a_command_is_approved_and_the_thread_resumes(site, model, apps, codex_on_path):
    will_call(model, "exec_command", {"cmd": "echo hi | tee made", "login": False}, "c1")
    argv = ["node", Path(__file__).with_name("happy.mjs"), apps / "happy/node_modules/happy/dist"]

    printed = subprocess.check_output(argv, env=site.env, cwd=site.project, timeout=120)

    seen = json.loads(printed.splitlines()[-1])
    (approval,) = seen["approvals"]
    (ended,) = (each for each in seen["events"] if each["type"] == "exec_command_end")
    answers = [each["message"] for each in seen["events"] if each["type"] == "agent_message"]
    assert "tee made" in approval["command"][0]
    assert (ended["output"], (site.project / "made").read_text()) == ("hi\n", "hi\n")
    assert answers == ["re: one", "re: two"]
    assert model.requests[-1].conversation == ["one", "re: one", "two"]
    assert seen["goal"]["goal"]["objective"] == "Finish"
