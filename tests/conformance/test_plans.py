"""Plan mode: the model's questions and its plan. And the raw events of a thread."""

import json

import pytest

from tests.support.model import closes, completed, delta, opens, says
from tests.support.tooling import answer, asked, results, will_call_in

ASK = "item/tool/requestUserInput"
OPTIONS = [{"label": "Files", "description": "Simple"}, {"label": "SQL", "description": "Fast"}]
QUESTION = {"id": "store", "header": "Store", "question": "Where?", "options": OPTIONS}


def mode(name):
    return {"mode": name, "settings": {"model": "mock-model"}}


def said(turn):
    return [(item["type"], item["text"]) for item in turn["items"] if "text" in item]


def test_a_plan_is_an_item_of_its_own_and_the_prefix_holds(server, model):
    thread_id = server.start("hello")
    whole = "Use <proposed_plan> so:\n<proposed_plan>\n# Plan\n- one\n</proposed_plan>\nOutro"
    model.script(opens(), *map(delta, whole), closes(whole), completed())
    turn_id = server.turn(thread_id, "plan it", collaborationMode=mode("plan"))["id"]
    model.script(*says("<proposed_plan>\nonly\n</proposed_plan>", "m2"), completed())
    server.turn(thread_id, "again")
    model.script(*says(whole, "m3"), completed())
    server.turn(thread_id, "do it", collaborationMode=mode("default"))

    plan, rest = "# Plan\n- one\n", "Use <proposed_plan> so:\nOutro"
    assert [said(turn) for turn in server.turns(thread_id)[1:]] == [
        [("plan", plan), ("agentMessage", rest)],
        [("plan", "only\n")],
        [("agentMessage", whole)],
    ]
    deltas = [n["delta"] for n in server.notices("item/plan/delta") if n["turnId"] == turn_id]
    assert ("".join(deltas), server.streamed(turn_id)) == (plan, rest)
    assert plan in "".join(model.requests[-1].texts("assistant"))
    first, planning, _, last = map(model.history, model.requests)
    assert (planning[: len(first)], last[: len(planning)]) == (first, planning)
    modes = server.call("collaborationMode/list")["data"]
    assert [each["mode"] for each in modes] == ["plan", "default"]
    assert modes[1] == {
        "name": "Default",
        "mode": "default",
        "model": None,
        "reasoning_effort": None,
    }


def test_the_model_asks_the_user_only_in_plan_mode(server, model):
    thread_id = server.start("hello")
    will_call_in(model, "message_user", "request_user_input", {"questions": [QUESTION]})
    server.turn(thread_id, "act")
    assert not server.notices(ASK)

    will_call_in(model, "message_user", "request_user_input", {"questions": [QUESTION]})
    turn_id = server.begin(thread_id, "plan", collaborationMode=mode("plan"))
    request, answers = asked(server, ASK), {"store": {"answers": ["SQL"]}}
    answer(server, request, answers=answers)
    server.end_of(turn_id)

    assert request["params"]["questions"] == [QUESTION | {"isOther": True, "isSecret": False}]
    assert request["params"]["isBlocking"]
    assert json.loads(results(model.requests[-1])[-1]) == {"answers": answers}
    flags = [each["status"].get("activeFlags") for each in server.notices("thread/status/changed")]
    assert ["waitingOnUserInput"] in flags


@pytest.mark.extension
def test_an_interrupted_plan_is_kept(server, model):
    thread_id = server.start()
    model.stall("<proposed_plan>\nso far")
    turn_id = server.begin(thread_id, "plan", collaborationMode=mode("plan"))
    server.notice("item/plan/delta")
    server.call("turn/interrupt", threadId=thread_id, turnId=turn_id)

    assert said(server.turns(thread_id)[0]) == [("plan", "so far")]


def test_raw_events_come_only_on_request(server, model):
    server.start("quiet")
    thread_id = server.start("hello", experimentalRawEvents=True)

    (response,) = server.notices("rawResponse/completed")
    assert (response["threadId"], response["responseId"]) == (thread_id, "r")
    assert (response["usage"]["inputTokens"], response["usage"]["outputTokens"]) == (10, 2)
    items = [each["item"] for each in server.notices("rawResponseItem/completed")]
    assert [(item["role"], item["content"]) for item in items[-2:]] == [
        ("user", [{"type": "input_text", "text": "hello"}]),
        ("assistant", [{"type": "output_text", "text": "re: hello"}]),
    ]
