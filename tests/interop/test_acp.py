"""`threadfork acp`, on the wire. Every message is held to the protocol's schema."""

import base64
import subprocess
from contextlib import ExitStack

import pytest

from tests.interop.acp import Editor
from tests.interop.acp_schema import check_message
from tests.support import mcp_plain, sub_agents
from tests.support.model import Status
from tests.support.tooling import answer, asked, offered, results, will_call
from tests.support.wire import dialogue
from threadfork.cli.commands.slash import COMMANDS

pytestmark = pytest.mark.extension

PNG = base64.b64encode(b"\x89PNG pixels").decode()
OUTSIDE = {"sandbox_permissions": "require_escalated", "justification": "Why not?"}
ASKS = 'approval_policy = "on-request"\n'


@pytest.fixture
def launch(site):
    editors = []

    def start(*flags, **capabilities):
        log = site.root / f"acp-{len(editors)}.log"
        editors.append(
            editor := Editor([site.executable, "acp", *flags], {}, site, log, check_message)
        )
        stack.callback(editor.stop)
        editor.hello = editor.call("initialize", protocolVersion=1, clientCapabilities=capabilities)
        return editor

    with ExitStack() as stack:
        yield start
    assert [each.stderr for each in editors if "Traceback" in each.stderr] == []


def permit(editor, option):
    request = asked(editor, "session/request_permission")
    answer(editor, request, outcome={"outcome": "selected", "optionId": option})
    return request["params"]


def command(editor, session, line, *options):
    """What a slash command says. `options` answer its questions."""
    before, request_id = len(editor.chunks(session)), editor.ask(session, line)
    for option in options:
        permit(editor, option)
    assert editor.result(request_id)["stopReason"] == "end_turn"
    return "".join(editor.chunks(session)[before:])


def listed(editor, site):
    rows = editor.call("session/list", cwd=str(site.project))["sessions"]
    return {row["sessionId"]: row["title"] for row in rows}


def test_a_session_is_an_ordinary_thread_that_loads_forks_and_is_deleted(launch, site, model):
    editor = launch()
    session = editor.open("session/new")["sessionId"]
    assert [message["id"] for message in editor.log] == [1, 2]  # no update precedes the id
    editor.call("session/set_mode", sessionId=session, modeId="workspace-write")
    assert listed(editor, site) == {}
    image = {"type": "image", "mimeType": "image/png", "data": PNG}
    file = {"type": "resource", "resource": {"uri": "file:///a%20b.py", "text": "x = 1\n"}}
    model.reply("first", thought="hmm")
    editor.prompt(session, "one", file)
    assert "x = 1" in model.requests[-1].texts("user")[-1]
    assert editor.await_update(sessionUpdate="usage_update")["used"] == 107
    assert editor.await_update(sessionUpdate="session_info_update")["title"] == "one"
    thoughts = editor.updates(session, "agent_thought_chunk")
    assert "".join(each["content"]["text"] for each in thoughts) == "hmm"
    editor.prompt(session, "two", image)
    assert "".join(editor.chunks(session)) == "firstre: two"

    other = site.spawn()  # as the terminal does, it takes the idle thread over
    other.call("thread/resume", threadId=session)
    other.turn(session, "three")
    assert editor.prompt(session, "four") == "end_turn"
    assert model.requests[-1].conversation[-3:] == [*dialogue("three"), "four"]
    assert editor.stop() == 0

    editor = launch(session={"cursors": {}})
    assert (
        editor.open("session/load", sessionId=session)["modes"]["currentModeId"]
        == "workspace-write"
    )
    shown = [each.strip() for each in editor.chunks(session)]
    assert shown == [
        "one",
        "resource",
        "first",
        "two",
        "image",
        "re: two",
        *dialogue("three", "four"),
    ]
    assert editor.updates(session, "user_message_chunk")[1]["content"] == file
    before_two = editor.updates(session, "cursor_update")[2]
    fork = editor.open("session/fork", sessionId=session, cursorId=before_two["cursorId"])
    editor.prompt(fork["sessionId"], "other")
    assert model.requests[-1].conversation[1:] == ["first", "other"]
    at = {"version": 1, "messageId": editor.updates(session, "agent_message_chunk")[1]["messageId"]}
    meta = {"jetbrains": {"air": {"fork": at}}, "threadfork": {"workspace": True}}
    second = editor.open("session/fork", sessionId=session, _meta=meta)["sessionId"]
    assert len(other.turns(second)) == 2
    assert other.read(second)["workspaceFork"]

    editor.call("session/set_title", sessionId=session, title="Mine")
    editor.call("session/delete", sessionId=fork["sessionId"])
    assert listed(editor, site) == {session: "Mine", second: "one"}
    editor.call("session/close", sessionId=session)
    assert editor.refusal("session/set_mode", sessionId=session, modeId="read-only").code == -32002
    (link := site.root / "link").symlink_to(site.project)
    editor.open("session/resume", sessionId=session, cwd=str(link), mcpServers=None)
    editor.open("session/resume", sessionId=session, cwd=str(site.root))
    editor.call("session/close", sessionId=session)
    (warning,) = editor.chunks(session)[len(shown) :]
    assert "This thread worked in" in warning


def test_tools_are_shown_and_approvals_reach_the_editor(launch, site, model):
    site.configure(ASKS)
    (site.project / "a.txt").write_text("one\ntwo")
    editor = launch(elicitation={"form": {}})
    server = {"name": "My tools", **mcp_plain.table(), "env": []}
    session = editor.open("session/new", mcpServers=[server])["sessionId"]
    edit = "edit_file", {"path": "a.txt", "old_string": "two", "new_string": "2"}
    plan = "update_plan", {"plan": [{"step": "Edit", "status": "in_progress"}]}
    question = {"id": "q", "question": "Which?", "options": [{"label": "A"}]}
    sub_agents.play(
        model,
        go=[
            plan,
            ("exec_command", {"cmd": "cat a.txt"}),
            edit,
            sub_agents.spawn("help"),
        ],
        help=[sub_agents.write("b.txt")],
        think=[("request_user_input", {"questions": [question]})],
        again=[sub_agents.write("c.txt")],
    )
    request_id = editor.ask(session, "go")
    call = permit(editor, "accept")["toolCall"]
    path = str(site.project / "a.txt")
    assert (call["kind"], call["locations"]) == ("edit", [{"path": path, "line": 1}])
    assert call["content"][0] == {
        "type": "diff",
        "path": path,
        "oldText": "one\ntwo",
        "newText": "one\n2",
    }
    childs = permit(editor, "decline")
    assert childs["sessionId"] == session
    assert childs["toolCall"]["title"] == "`help` asks: Create `b.txt`"
    assert editor.result(request_id)["stopReason"] == "end_turn"
    assert [file.read_text() for file in site.project.iterdir()] == ["one\n2"]
    assert editor.await_update(sessionUpdate="plan")["entries"][0]["status"] == "in_progress"
    assert editor.await_update(kind="read", status="completed")["locations"] == [{"path": path}]

    (tool,) = (t["name"] for t in model.requests[-1].body["tools"] if t["name"].endswith("_reply"))
    form = {"type": "object", "properties": {"size": {"type": "integer"}}}
    will_call(model, tool, {"elicit": {"message": "How many?", "requestedSchema": form}})
    request_id = editor.ask(session, "call it")
    assert "My tools" in permit(editor, "accept")["toolCall"]["title"]
    answer(editor, asked(editor, "elicitation/create"), action="accept", content={"size": 42})
    editor.result(request_id)
    done = editor.await_update(title="Call `My tools.reply`", status="completed")
    assert "42" in done["content"][0]["content"]["text"]

    will_call(
        model, "exec_command", {"cmd": "touch -c x", "prefix_rule": ["touch", "-c"], **OUTSIDE}
    )
    request_id = editor.ask(session, "for good")
    permit(editor, "acceptWithExecpolicyAmendment")
    editor.result(request_id)
    assert '"touch", "-c"' in next(site.home.glob("rules/*")).read_text()

    request_id = editor.ask(session, "again")
    waiting = asked(editor, "session/request_permission")
    with editor.at_once():
        editor.cancel(session)
        next_id = editor.ask(session, "instead")
    assert editor.result(request_id)["stopReason"] == "cancelled"
    assert editor.result(next_id)["stopReason"] == "end_turn"
    assert model.requests[-1].conversation[-1] == "instead"
    editor.notice("$/cancel_request", requestId=waiting["id"])

    for option, value in (("effort", "high"), ("planning", "plan")):
        editor.call("session/set_config_option", sessionId=session, configId=option, value=value)
    request_id = editor.ask(session, "think")
    answer(editor, asked(editor, "elicitation/create"), action="accept", content={"q": "A"})
    editor.result(request_id)
    assert '["A"]' in results(model.requests[-1])[-1]
    assert model.requests[-1].body["reasoning"]["effort"] == "high"
    editor.stop()

    editor = launch()  # which shows no forms
    editor.open("session/resume", sessionId=session)
    will_call(model, "request_user_input", {"questions": [question]})
    assert editor.prompt(session, "once more") == "end_turn"
    assert "Nobody answered" in results(model.requests[-1])[-1]


def test_the_editors_mcp_servers_mix_with_no_others(launch, site, model):
    site.configure(mcp_plain.TOML)
    editor = launch()
    namesake = {"name": "plain", "type": "http", "url": f"{model.url}/mcp", "headers": []}
    own = {"name": "own", **mcp_plain.table(), "env": []}

    def servers_in_a_turn():
        editor.prompt(session, "go")
        return {name.split("__")[1] for name in offered(model.requests[-1]) if "__" in name}

    session = editor.open("session/new", mcpServers=[namesake, own])["sessionId"]
    assert servers_in_a_turn() == {"own", "plain"}
    assert "`plain` is left out" in editor.chunks(session)[0]
    editor.open("session/resume", sessionId=session)
    assert servers_in_a_turn() == {"plain"}


def test_the_chats_commands_work_in_an_editor(launch, site, model):
    site.configure(ASKS + 'sandbox_mode = "workspace-write"')
    subprocess.run(["git", "init", "-q"], cwd=site.project, check=True)
    editor, made = launch(), site.project / "a.txt"
    session = editor.open("session/new")["sessionId"]
    listing = editor.await_update(sessionUpdate="available_commands_update")["availableCommands"]
    outside = {"cmd": "touch b.txt", **OUTSIDE}
    sub_agents.play(
        model, go=[sub_agents.write("a.txt", "```\n")], more=[("exec_command", outside)]
    )
    editor.prompt(session, "go")

    assert command(editor, session, "/diff").startswith("````diff\ndiff --git a/a.txt")
    assert "not confirmed" in command(editor, session, "/rewind", "decline")
    assert made.exists()
    assert "1 turn dropped" in command(editor, session, "/rewind", "accept")
    assert not made.exists()
    command(editor, session, "/undo", "accept")
    assert made.exists()
    assert "/blame takes FILE" in command(editor, session, "/blame")
    assert "Who?" in command(editor, session, "/why a.txt:1 Who?")
    assert "try-1" in command(editor, session, "/try -n 1 more", "accept")
    assert "Merged 1 file" in command(editor, session, "/merge try-1")
    assert (site.project / "b.txt").exists()
    assert "Its files are in" in command(editor, session, "/fork plan-b -w")
    assert "fork: plan-b" in listed(editor, site).values()
    model.reply("Short.")
    assert "Compacted from" in command(editor, session, "/compact")
    assert "no /permissions in an editor" in command(editor, session, "/permissions read-only")

    model.script(Status(400))
    command(editor, session, "/compact")
    begun = editor.updates(session, "tool_call")[-1]
    assert editor.updates(session, "tool_call_update")[-1] == {
        "sessionUpdate": "tool_call_update",
        "toolCallId": begun["toolCallId"],
        "status": "failed",
    }

    model.stall()
    request_id = editor.ask(session, "/why a.txt:1")
    editor.await_update(content={"type": "text", "text": "\n\nso far"})
    editor.cancel(session)
    assert editor.result(request_id)["stopReason"] == "cancelled"

    for each in listing:
        assert (each["input"] or {"hint": ""})["hint"] == COMMANDS[each["name"]].usage


def test_the_editor_is_told_what_is_wrong_and_how_to_set_a_model(launch, site, model):
    config, place = site.config.read_text(), {"cwd": str(site.project), "mcpServers": []}
    site.config.write_text("")
    editor = launch("-s", "workspace-write", auth={"terminal": True})
    assert editor.hello["authMethods"][0]["args"] == ["--setup"]
    refusal = editor.refusal("session/new", **place)
    assert (refusal.code, "threadfork init" in refusal.message) == (-32000, True)
    site.config.write_text(config + 'env_key = "MOCK_KEY"')
    refusal = editor.refusal("authenticate", methodId="config")
    assert (refusal.code, "MOCK_KEY" in refusal.message) == (-32000, True)
    site.config.write_text(config)
    editor.call("authenticate", methodId="config")
    opened = editor.open("session/new")
    assert opened["modes"]["currentModeId"] == "workspace-write"

    of = {"sessionId": opened["sessionId"]}
    binary = {"type": "resource", "resource": {"uri": "file:///a.bin", "blob": "/w=="}}
    for code, method, params in (
        (-32602, "session/new", {"cwd": "relative"}),
        (-32602, "session/prompt", {**of, "prompt": []}),
        (-32602, "session/prompt", {**of, "prompt": [binary]}),
        (-32602, "session/prompt", {**of, "prompt": [{"type": "audio", "data": ""}]}),
        (-32602, "session/set_mode", {**of, "modeId": "nothing"}),
        (-32602, "session/fork", {**of, **place, "cursorId": "after/nothing"}),
        (-32602, "session/list", {"cursor": "?"}),
        (-32002, "session/load", {**place, "sessionId": "nothing"}),
        (-32601, "thread/start", {}),
    ):
        assert editor.refusal(method, **params).code == code, params
    model.script(Status(400, {"error": {"message": "No luck"}}))
    prompt = [{"type": "text", "text": "hi"}]
    assert "No luck" in editor.refusal("session/prompt", **of, prompt=prompt).message

    model.stall()
    request_id = editor.ask(opened["sessionId"], "and leave")
    editor.await_update(content={"type": "text", "text": "so far"})
    assert editor.stop() == 0
    assert editor.result(request_id)["stopReason"] == "cancelled"
