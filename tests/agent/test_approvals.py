"""Approvals: who is asked, what each answer does, and what never carries over."""

import json
import shlex

from tests.support.tooling import (
    answer,
    asked,
    assert_every_item_is_completed,
    items_of,
    results,
    will_call,
)
from tests.support.wire import text_input

COMMAND = "item/commandExecution/requestApproval"
ASKING = {"approvalPolicy": "untrusted", "sandbox": "danger-full-access"}
MARK = {"cmd": "echo x >> marks; echo marked"}


def marks(site):
    file = site.project / "marks"
    return file.read_text().count("x") if file.exists() else 0


def test_an_approval_is_announced_in_the_order_that_clients_expect(server, site, model):
    thread_id = server.start(**ASKING)
    will_call(model, "exec_command", MARK, "c1")
    turn_id = server.begin(thread_id, "go")

    request = asked(server, COMMAND)
    assert request["params"]["itemId"] == "c1"
    assert shlex.split(request["params"]["command"])[1:] == ["-c", MARK["cmd"]]
    assert server.read(thread_id)["status"]["activeFlags"] == ["waitingOnApproval"]
    assert marks(site) == 0
    answer(server, request, decision="accept")
    server.end_of(turn_id)

    order = [message["method"] for message in server.log if "method" in message]
    at = order.index(COMMAND)
    assert order[at - 2 : at + 5] == [
        *("item/started", "thread/status/changed", COMMAND, "serverRequest/resolved"),
        *("thread/status/changed", "item/commandExecution/outputDelta", "item/completed"),
    ]
    (item,) = items_of(server, thread_id, "commandExecution")
    assert (item["status"], item["exitCode"], item["aggregatedOutput"]) == (
        "completed",
        0,
        "marked\n",
    )
    assert results(model.requests[-1])[0].endswith("marked\n")


def test_nothing_but_an_acceptance_runs_the_command(server, site, model):
    for reply, status in [
        ({"result": {"decision": "decline"}}, "completed"),
        ({"result": {"decision": "cancel"}}, "interrupted"),
        ({"result": {"decision": "maybe"}}, "completed"),
        ({"result": None}, "completed"),
        ({"error": {"code": -32601, "message": "no"}}, "completed"),
    ]:
        thread_id = server.start(**ASKING)
        will_call(model, "exec_command", MARK)
        turn_id = server.begin(thread_id, "go")

        server.write(json.dumps({"id": asked(server, COMMAND)["id"], **reply}).encode())

        assert server.end_of(turn_id)["status"] == status, reply
        assert (marks(site), items_of(server, thread_id, "commandExecution")[0]["status"]) == (
            0,
            "declined",
        )
        server.turn(thread_id, "next")
        assert "declined" in results(model.requests[-1])[0]


def test_acceptance_for_the_session_holds_in_the_thread_and_not_in_its_fork(server, site, model):
    thread_id = server.start(**ASKING)
    for _ in range(2):
        will_call(model, "exec_command", MARK)
    turn_id = server.begin(thread_id, "go")
    answer(server, asked(server, COMMAND), decision="acceptForSession")
    server.end_of(turn_id)

    fork = server.fork(thread_id)["id"]
    server.turn(fork, "history is not run again")
    will_call(model, "exec_command", MARK)
    server.begin(fork, "go")

    assert asked(server, COMMAND)["params"]["threadId"] == fork
    assert marks(site) == 2


def test_input_is_kept_while_an_approval_waits(server, model):
    thread_id = server.start(**ASKING)
    will_call(model, "exec_command", MARK)
    turn_id = server.begin(thread_id, "go")
    request = asked(server, COMMAND)

    server.call("turn/steer", threadId=thread_id, expectedTurnId=turn_id, input=text_input("also"))
    answer(server, request, decision="accept")
    server.end_of(turn_id)

    kinds = [entry.get("role") or entry["type"] for entry in model.requests[-1].body["input"]]
    assert kinds[-3:] == ["function_call", "function_call_output", "user"]
    assert server.texts(thread_id) == ["go", "also", "re: also"]


def test_an_interrupt_withdraws_the_approval_and_a_late_answer_does_nothing(server, site, model):
    thread_id = server.start(**ASKING)
    will_call(model, "exec_command", MARK)
    turn_id = server.begin(thread_id, "go")
    request = asked(server, COMMAND)

    server.call("turn/interrupt", threadId=thread_id, turnId=turn_id)
    answer(server, request, decision="accept")
    server.turn(thread_id, "next")

    assert server.notice("serverRequest/resolved")["requestId"] == request["id"]
    assert marks(site) == 0
    assert_every_item_is_completed(server)


def test_a_client_that_subscribes_later_is_asked_too(server, site, model):
    thread_id = server.start(**ASKING)
    will_call(model, "exec_command", MARK)
    turn_id = server.begin(thread_id, "go")
    first = asked(server, COMMAND)
    server.call("thread/unsubscribe", threadId=thread_id)

    server.call("thread/resume", threadId=thread_id)

    again = asked(server, COMMAND)
    assert again == first
    shown = [n["item"]["id"] for n in server.notices("item/started")]
    assert shown.count(first["params"]["itemId"]) == 2
    answer(server, again, decision="accept")
    assert (server.end_of(turn_id)["status"], marks(site)) == ("completed", 1)


def test_a_patch_outside_the_bounds_is_shown_and_then_asked_about(server, site, model):
    thread_id = server.start(approvalPolicy="on-request")
    will_call(
        model, "apply_patch", {"input": "*** Begin Patch\n*** Add File: marks\n+x\n*** End Patch"}
    )
    turn_id = server.begin(thread_id, "go")

    request = asked(server, "item/fileChange/requestApproval")
    shown = server.notices("item/started")[-1]["item"]
    assert (shown["id"], shown["changes"][0]["diff"]) == (request["params"]["itemId"], "x\n")
    assert marks(site) == 0
    answer(server, request, decision="accept")

    assert (server.end_of(turn_id)["status"], marks(site)) == ("completed", 1)


def test_input_that_joins_a_turn_is_answered_under_its_own_settings(server, site, model):
    thread_id, gate = server.start(sandbox="danger-full-access"), model.stall()
    turn_id = server.begin_streaming(thread_id, "one")
    will_call(model, "exec_command", MARK)
    schema = {"type": "object"}

    server.begin(thread_id, "two", approvalPolicy="untrusted", model="other", outputSchema=schema)
    gate.set()

    assert (asked(server, COMMAND)["params"]["turnId"], marks(site)) == (turn_id, 0)
    body = model.requests[-1].body
    assert (body["model"], body["text"]["format"]["schema"]) == ("other", schema)
    assert server.notice("thread/settings/updated")["threadSettings"]["model"] == "other"
