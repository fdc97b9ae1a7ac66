"""Plans, goals, questions, saved rules and hooks, in the chat and so in the Python client."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.support import mcp_plain
from tests.support.model import PATIENCE, completed, says
from tests.support.servers import THREADFORK
from tests.support.terminal import ESC, Terminal
from tests.support.tooling import results, will_call


def test_a_plan_is_discussed_and_carried_out_and_a_goal_is_pursued(site, model):
    options = [{"label": "Files", "description": "Simple"}, {"label": "SQL", "description": "Fast"}]
    question = {"id": "store", "header": "Store", "question": "Where?", "options": options}
    with Terminal(site, "chat") as chat:
        chat.rests()
        will_call(model, "request_user_input", {"questions": [question]})
        model.script(*says("<proposed_plan>\nAdd a table.\n</proposed_plan>"), completed())
        chat.type("/plan store it\r")
        chat.has(r"2\. SQL: Fast[\s\S]*own answer:")
        chat.type("2\r")
        chat.has(r"Add a table\.[\s\S]*carry out this plan\?")
        chat.type("y\r")
        chat.rests(r"re: Carry out the plan\.")
        assert "SQL" in results(model.requests[1])[0]

        model.script(*says("first step"), completed())
        model.stall("second step")
        chat.type("/goal --budget 900 Port it\r")
        chat.has(r"first step[\s\S]*second step")
        chat.type(ESC)
        chat.has(r"Goal, paused \(12 of 900 tokens.*: Port it[\s\S]*removes it\.\n\n>")
        will_call(model, "update_goal", {"status": "complete"})
        chat.type("/goal resume\r")
        chat.has("Goal, complete")


def test_a_hook_is_trusted_a_form_is_filled_in_and_a_rule_is_saved(site, model):
    hook = {"type": "command", "command": """echo '{"systemMessage": "careful"}'"""}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}
    (site.codex_home / "hooks.json").write_text(json.dumps(hooks))
    site.configure(f'{mcp_plain.TOML}required = true\ndefault_tools_approval_mode = "approve"')
    with Terminal(site, "hooks") as review:
        review.has(r"userPromptSubmit, untrusted[\s\S]*careful[\s\S]*Trust this hook\?")
        review.type("y\r")
        review.has("Trusted")

    form = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
    will_call(model, "mcp__plain__reply", {"elicit": {"message": "Age?", "requestedSchema": form}})
    will_call(model, "exec_command", {"cmd": "touch a", "sandbox_permissions": "require_escalated"})
    will_call(model, "exec_command", {"cmd": "touch a b"})
    with Terminal(site, "chat", "-a", "on-request", "go") as chat:
        chat.has(r"careful[\s\S]*MCP server `plain` asks:[\s\S]*Answer it\?")
        chat.type("y\r")
        chat.has("age:")
        chat.type("36\r")
        chat.has(r"\[r\]ule for `touch a …`[\s\S]*why not:")
        chat.type("r\r")
        chat.rests("re: go")

    assert json.loads(results(model.requests[-1])[0])["content"] == {"age": 36}
    assert (site.project / "b").exists()


def test_a_stored_login_is_listed_and_can_be_deleted(site):
    def mcp(*words):
        argv = [THREADFORK, "mcp", *words]
        return subprocess.check_output(argv, env=site.env, cwd=site.project, timeout=PATIENCE)

    site.configure('mcp_servers.far.url = "https://example.com/mcp"')
    logins = site.home / "mcp-logins"
    shutil.copytree(Path(__file__).parents[1] / "stored/mcp-logins", logins)

    assert json.loads(mcp("list", "--json"))[0]["auth_status"] == "o_auth"
    mcp("logout", "far")
    assert not list(logins.iterdir())
