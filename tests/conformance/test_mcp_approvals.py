"""Which calls to MCP tools are put to the client, and what its answers do."""

import json

import pytest

from tests.support import mcp_plain
from tests.support.model import completed
from tests.support.tooling import answer, call

ASK = "mcpServer/elicitation/request"
PONG = {"content": [{"type": "text", "text": "pong"}]}
READ_ONLY = {"readOnlyHint": True, "destructiveHint": True}
ADDS_LOCALLY = {"destructiveHint": False, "openWorldHint": False}
ACCEPT = {"action": "accept"}
FOR_SESSION = ACCEPT | {"_meta": {"persist": "session"}}
NOTHING = {"granular": dict.fromkeys(("mcp_elicitations", "rules", "sandbox_approval"), False)}


class Thread:
    """A thread with one MCP server, whose tools all have the annotations `hints`."""

    def __init__(self, server, model, hints=None, policy="on-request", sandbox=None, **table):
        self.server, self.model = server, model
        env = {"HINTS": json.dumps(hints or {})}
        config = {"mcp_servers": {"plain": mcp_plain.table(required=True, env=env, **table)}}
        self.id = server.start("hello", config=config, approvalPolicy=policy, sandbox=sandbox)

    def use(self, reply=ACCEPT, tool="reply"):
        """Call a tool in a turn. Returns the question, if there was one, and the ended item."""
        step = call(f"mcp__plain__{tool}", PONG, f"call{len(self.model.requests)}")
        offered = [each.get("name") for each in self.model.requests[-1].body["tools"]]
        if "mcp__plain" in offered:  # Codex groups a server's tools
            step["item"] |= {"namespace": "mcp__plain", "name": tool}
        self.model.script(step, completed())
        turn_id = self.server.begin(self.id, "go")

        def is_next(message):
            is_ours = message.get("params", {}).get("turnId") == turn_id
            return is_ours and (message["method"] == ASK or is_end(message))

        question, heard = None, self.server.take(is_next)
        if not is_end(heard):
            question = heard["params"]
            answer(self.server, heard, **reply)
            heard = self.server.take(is_next)
        assert self.server.end_of(turn_id)["status"] == "completed"
        return question, heard["params"]["item"]

    def asks(self, reply=ACCEPT, tool="reply"):
        question, item = self.use(reply, tool)
        assert item["status"] == "completed"
        return question is not None


def is_end(message):
    return message["method"] == "item/completed" and "server" in message["params"]["item"]


@pytest.mark.every_transport
def test_the_question_is_an_empty_form_that_describes_the_call(server, model):
    question, item = Thread(server, model, {"destructiveHint": True}).use()

    assert (question["serverName"], question["mode"]) == ("plain", "form")
    assert question["requestedSchema"] == {"type": "object", "properties": {}}
    meta = question["_meta"]
    assert (meta["codex_approval_kind"], meta["tool_name"]) == ("mcp_tool_call", "reply")
    assert (meta["tool_params"], meta["tool_annotations"]) == (PONG, {"destructiveHint": True})
    assert meta["tool_params_display"] == [
        {"name": "content", "display_name": "content", "value": PONG["content"]}
    ]
    assert item["result"]["content"] == PONG["content"]
    flags = [each["status"].get("activeFlags") for each in server.notices("thread/status/changed")]
    assert ["waitingOnApproval"] in flags


def test_any_answer_but_accept_fails_the_call_and_the_turn_goes_on(server, model):
    thread = Thread(server, model)
    for action in ("decline", "cancel", "maybe"):
        _, item = thread.use({"action": action})

        assert (item["status"], item["result"]) == ("failed", None)
        told = model.requests[-1].body["input"][-1]["output"]
        assert item["error"]["message"] in json.dumps(told)


def test_the_mode_and_the_annotations_decide_what_is_asked(server, model):
    kinds = [READ_ONLY, {"destructiveHint": False}, {"openWorldHint": False}, {}]
    for mode, asks in [
        ("auto", [False, True, True, True]),
        ("writes", [False, True, True, True]),
        ("prompt", [True] * 4),
        ("approve", [False] * 4),
    ]:
        threads = (Thread(server, model, each, default_tools_approval_mode=mode) for each in kinds)
        assert [thread.asks() for thread in threads] == asks, mode


def test_a_tools_own_mode_beats_the_servers_and_only_auto_remembers(server, model):
    tools = {"reply": {"approval_mode": "prompt"}}
    thread = Thread(server, model, default_tools_approval_mode="approve", tools=tools)

    question, _ = thread.use(FOR_SESSION)

    assert "persist" not in question["_meta"]
    assert (thread.asks(), thread.asks(tool="about")) == (True, False)


def test_an_approval_for_the_session_covers_one_tool_of_one_thread(server, model):
    thread = Thread(server, model)
    assert "session" in thread.use()[0]["_meta"]["persist"]

    assert thread.asks(FOR_SESSION)
    assert not thread.asks()
    assert thread.asks(tool="about")
    assert Thread(server, model).asks()


def test_only_never_keeps_a_question_from_the_client(server, model):
    for policy, sandbox, hints, outcome in [
        ("never", "read-only", READ_ONLY, (False, "completed")),
        ("never", "read-only", {}, (False, "failed")),
        ("never", "workspace-write", {}, (False, "failed")),
        ("never", "danger-full-access", {}, (False, "completed")),
        ("on-request", "danger-full-access", {}, (True, "completed")),
        ("untrusted", "read-only", READ_ONLY, (False, "completed")),
        (NOTHING, "read-only", {}, (True, "completed")),
    ]:
        question, item = Thread(server, model, hints, policy, sandbox).use()
        assert (question is not None, item["status"]) == outcome, (policy, sandbox, hints)


@pytest.mark.extension
def test_a_tool_that_only_claims_to_be_harmless_is_asked_about(server, model):
    assert Thread(server, model, ADDS_LOCALLY).asks()
