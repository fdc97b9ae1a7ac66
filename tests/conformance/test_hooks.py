"""Hooks: which of them run, what they are given, and what their answers do."""

import json

import pytest

from tests.support.model import completed, says
from tests.support.tooling import items_of, results, run, tell, will_call
from tests.support.wire import text_input

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse")
ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "why"}
# It logs its input, and then does what the file named after its event says, once.
SCRIPT = "{{ cat; echo; }} >>{0}/log; if mv {0}/{1} {0}/{1}.now 2>/dev/null; then . {0}/{1}.now; fi"


class Hooked:
    """A server whose user has a hook for each of these events."""

    def __init__(self, site, *events, folder=None, trusted=True, **group):
        self.root = site.root
        hooks = {event: [group | {"hooks": [self.handler(event)]}] for event in events}
        ((folder or site.codex_home) / "hooks.json").write_text(json.dumps({"hooks": hooks}))
        self.server = site.spawn()
        if trusted:
            state = {each["key"]: {"trusted_hash": each["currentHash"]} for each in self.listed()}
            edit = {"keyPath": "hooks.state", "value": state, "mergeStrategy": "upsert"}
            self.server.call("config/batchWrite", edits=[edit])

    def handler(self, event):
        return {"type": "command", "command": SCRIPT.format(self.root, event)}

    def listed(self):
        return self.server.call("hooks/list")["data"][0]["hooks"]

    def will(self, event, script="", **own):
        said = json.dumps({"hookSpecificOutput": {"hookEventName": event, **own}})
        (self.root / event).write_text(script or f"echo '{said}'")

    def inputs(self):
        log = self.root / "log"
        return (
            [json.loads(line) for line in log.read_text().split("\n") if line]
            if log.exists()
            else []
        )


def test_a_hook_runs_only_as_the_user_has_trusted_it(site):
    handler = '{ type = "command", command = "true" }'
    own = f'[[hooks.PreToolUse]]\nmatcher = "^x$"\nhooks = [{handler}]\n'
    site.config.write_text(site.config.read_text() + own)
    hooked = Hooked(site, "UserPromptSubmit")
    first, second = hooked.listed()
    assert (first["key"], first["trustStatus"]) == (
        f"{site.codex_home}/hooks.json:user_prompt_submit:0:0",
        "trusted",
    )
    assert second["currentHash"].startswith("sha256:9aa9255c398f28f4")
    assert (second["matcher"], second["timeoutSec"], second["source"]) == ("^x$", 600, "user")

    file = site.codex_home / "hooks.json"
    file.write_text(file.read_text().replace("cat;", "cat ;"))
    hooked.server.start("hello")
    assert (hooked.listed()[0]["trustStatus"], hooked.inputs()) == ("modified", [])


def test_an_untrusted_projects_hooks_never_run(site):
    (folder := site.project / ".codex").mkdir()
    hooked = Hooked(site, "UserPromptSubmit", folder=folder, trusted=False)

    hooked.server.start("hello", config={"bypass_hook_trust": True})

    assert (hooked.listed(), hooked.inputs()) == ([], [])


def test_hooks_block_rewrite_approve_and_review_a_command(site, model):
    hooked = Hooked(site, *TOOL_EVENTS, matcher="Bash")
    server = hooked.server
    thread_id = server.start(approvalPolicy="on-request")

    def told(cmd):
        will_call(model, "exec_command", {"cmd": cmd, **ESCALATED}, f"c{len(model.requests)}")
        server.turn(thread_id, "go")
        return results(model.requests[-1])[-1]

    hooked.will("PreToolUse", "echo not today >&2; exit 2")
    assert "not today" in told("touch blocked")
    ran = server.notice("hook/completed")["run"]
    assert (ran["status"], ran["entries"]) == (
        "blocked",
        [{"kind": "feedback", "text": "not today"}],
    )
    hooked.will("PermissionRequest", decision={"behavior": "deny", "message": "never"})
    assert "never" in told("touch denied")

    other = {"command": "echo done; touch other"}
    hooked.will("PreToolUse", permissionDecision="allow", updatedInput=other)
    hooked.will("PermissionRequest", decision={"behavior": "allow"})
    hooked.will("PostToolUse", "echo withheld >&2; exit 2")
    assert told("touch asked") == "withheld"
    assert [path.name for path in site.project.iterdir()] == ["other"]
    last = hooked.inputs()[-1]
    assert (last["tool_name"], last["tool_input"], last["session_id"]) == ("Bash", other, thread_id)
    assert last["tool_response"].endswith("done\n")


def test_hooks_add_context_block_a_prompt_and_keep_a_turn_going(site, model):
    events = ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "PostCompact")
    hooked = Hooked(site, *events)
    server, thread_id = hooked.server, hooked.server.start()
    hooked.will("SessionStart", "echo from the start")
    hooked.will("UserPromptSubmit", additionalContext="with the prompt")
    hooked.will("Stop", "echo run the tests >&2; exit 2")
    server.turn(thread_id, "hello " * 500)

    assert {"from the start", "with the prompt"} <= set(model.requests[0].texts("developer"))
    (prompt,) = items_of(server, thread_id, "hookPrompt")
    assert prompt["fragments"][0]["text"] == "run the tests"
    assert "run the tests" in model.requests[1].texts("user")[-1]
    assert [each["stop_hook_active"] for each in hooked.inputs()[2:]] == [False, True]

    hooked.will("UserPromptSubmit", "echo a secret >&2; exit 2")
    assert server.turn(thread_id, "hunter2")["status"] == "completed"
    assert (len(model.requests), "hunter2" in json.dumps(server.turns(thread_id))) == (2, False)

    model.script(*says("summary"), completed())
    server.call("thread/compact/start", threadId=thread_id)
    server.notice("turn/completed")
    assert [each["hook_event_name"] for each in hooked.inputs()[-2:]] == [
        "PreCompact",
        "PostCompact",
    ]


@pytest.mark.extension
def test_no_edit_or_steering_gets_past_a_hook(site, model):
    hooked = Hooked(site, "PreToolUse", "UserPromptSubmit", "Interrupt", matcher="Write")
    server, thread_id = hooked.server, hooked.server.start(sandbox="workspace-write")
    patch = "*** Begin Patch\n*** Add File: a\n+a\n*** End Patch"
    hooked.will("PreToolUse", permissionDecision="ask")
    assert "not supported" in tell(
        server, model, thread_id, "write_file", {"path": "a", "content": "a"}
    )
    assert hooked.inputs()[-1]["tool_input"] == {"command": patch}
    hooked.will("PreToolUse", "exit 2")
    assert "blocked" in run(server, model, thread_id, f"apply_patch <<'E'\n{patch}\nE")
    assert not (site.project / "a").exists()

    model.stall()
    turn_id = server.begin_streaming(thread_id, "go")
    hooked.will("UserPromptSubmit", "exit 2")
    steering = {"expectedTurnId": turn_id, "input": text_input("hunter2")}
    assert "hook" in server.refusal("turn/steer", threadId=thread_id, **steering).message
    server.call("turn/interrupt", threadId=thread_id, turnId=turn_id)
    server.end_of(turn_id)
    assert server.notices("hook/started")[-1]["run"]["eventName"] == "interrupt"
    assert b"hunter2" not in site.stored_bytes()


@pytest.mark.extension
def test_a_guard_that_does_not_run_is_never_passed_over_in_silence(site):
    server = Hooked(site, "PreToolUse", trusted=False).server
    server.start()
    server.take(lambda message: "not trusted yet" in str(message.get("params")))

    unknown = {"hooks.PreToolUse": [{"hooks": [{"type": "mcp_tool", "server": "a", "tool": "b"}]}]}
    assert server.refusal("thread/start", config=unknown).reason == "restricted"


@pytest.mark.extension
def test_an_objection_holds_however_it_is_written(site, model):
    hooked = Hooked(site, "PreToolUse", "UserPromptSubmit", "Stop")
    server, thread_id = hooked.server, hooked.server.start()
    for said in (
        '{"decision": "deny"}',
        '{"decision": "block", "reason": "not "this""}',
        'checking {"hookSpecificOutput": {"permissionDecision": "deny"}}',
    ):
        hooked.will("PreToolUse", f"echo '{said}'")
        assert "A hook blocked" in run(server, model, thread_id, "true"), said

    hooked.will("Stop", """echo '{"continue": false}'""")
    server.call("thread/goal/set", threadId=thread_id, objective="Port it")
    server.take(lambda m: m.get("params", {}).get("goal", {}).get("status") == "paused")
    assert len(model.requests) == 7

    turn_id = server.begin(thread_id, "vetted and kept")
    assert b"vetted and kept" in site.stored_bytes()
    server.end_of(turn_id)
