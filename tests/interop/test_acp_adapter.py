"""codex-acp, the adapter through which Zed, JetBrains and other ACP editors reach a server."""

import json

import pytest

from tests.interop.acp import Editor
from tests.interop.programs import node_program
from tests.interop.titles import TITLE
from tests.support.tooling import answer, asked, will_call
from tests.support.wire import dialogue


def _anything(*_):
    """These messages are the adapter's, and not for us to judge."""


@pytest.fixture
def launch(site):
    editors = []

    def launch():
        env = {"CODEX_PATH": site.executable, "NO_BROWSER": "1"}
        log = site.root / f"adapter-{len(editors)}.log"
        editors.append(editor := Editor([node_program("codex-acp")], env, site, log, _anything))
        editor.call("initialize", protocolVersion=1, clientCapabilities={})
        return editor

    yield launch
    for editor in editors:
        editor.stop()


def test_an_answer_arrives_while_the_model_is_still_writing(launch, model):
    gate = model.stall("so far")
    editor = launch()
    prompted = editor.ask(editor.open("session/new")["sessionId"], "one")
    editor.await_update(content={"type": "text", "text": "so far"})
    gate.set()
    assert editor.result(prompted)["stopReason"] == "end_turn"
    assert [seen.conversation for seen in model.requests] == [["one"]]


def test_a_fork_and_its_parent_go_their_own_ways_after_a_restart(launch, model):
    editor = launch()
    parent = editor.open("session/new")["sessionId"]
    assert editor.prompt(parent, "one") == "end_turn"
    fork = editor.open("session/fork", sessionId=parent)["sessionId"]
    assert editor.prompt(parent, "left") == "end_turn"
    assert editor.prompt(fork, "right") == "end_turn"
    assert "".join(editor.chunks(fork)).endswith("re: right")
    assert model.requests[-1].conversation == [*dialogue("one"), "right"]
    assert editor.stop() == 0

    editor = launch()
    for session, own in ((parent, "left"), (fork, "right")):
        editor.open("session/load", sessionId=session)
        assert editor.chunks(session) == dialogue("one", own)
        assert editor.prompt(session, "again") == "end_turn"
        assert model.requests[-1].conversation == [*dialogue("one", own), "again"]


def test_a_session_gets_a_title_from_a_thread_that_is_never_listed(launch):
    editor = launch()
    session = editor.open("session/new")["sessionId"]
    editor.prompt(session, "one")
    editor.await_update(title=TITLE)
    listed = editor.call("session/list")["sessions"]
    assert [(each["sessionId"], each["title"]) for each in listed] == [(session, TITLE)]


def test_a_session_goes_on_after_a_cancel(launch, model):
    model.stall("so far")
    editor = launch()
    session = editor.open("session/new")["sessionId"]
    prompted = editor.ask(session, "one")
    editor.await_update(content={"type": "text", "text": "so far"})
    editor.cancel(session)
    assert editor.result(prompted)["stopReason"] == "cancelled"
    assert editor.prompt(session, "two") == "end_turn"
    assert "".join(editor.chunks(session)).endswith("re: two")


@pytest.mark.parametrize(("choice", "runs"), [("allow_once", True), ("reject_once", False)])
def test_a_command_runs_only_if_the_editor_approves(launch, site, model, choice, runs):
    site.env["INITIAL_AGENT_MODE"] = "read-only"
    escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes a file"}
    will_call(model, "exec_command", {"cmd": "touch made", **escalated})
    editor = launch()
    session = editor.open("session/new")["sessionId"]
    prompted = editor.ask(session, "one")

    request = asked(editor, "session/request_permission")
    assert "touch made" in json.dumps(request["params"]["toolCall"])
    option = next(each for each in request["params"]["options"] if each["kind"] == choice)
    answer(editor, request, outcome={"outcome": "selected", "optionId": option["optionId"]})
    editor.result(prompted)

    assert (site.project / "made").exists() == runs
    editor.call("session/close", sessionId=session)


def test_a_read_has_its_label_and_a_second_folder_its_skills(launch, site, model):
    (skill := site.root / "second/.agents/skills/far/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: far\ndescription: From elsewhere\n---\n")
    (site.project / "a.txt").write_text("one\n")
    will_call(model, "exec_command", {"cmd": "cat a.txt"}, "c1")
    editor = launch()
    session = editor.open("session/new", additionalDirectories=[str(site.root / "second")])

    assert editor.prompt(session["sessionId"], "one") == "end_turn"

    editor.await_update(sessionUpdate="tool_call", kind="read")
    assert "far/SKILL.md" in json.dumps(model.requests[-1].body)
