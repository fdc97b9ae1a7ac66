"""What clients see of a turn that is still running, or that did not finish."""

from tests.support.model import Status, completed, delta, opens
from tests.support.tooling import asked, call, items_of


def test_a_client_that_joins_in_mid_turn_sees_all_so_far_and_a_stop_is_no_failure(site, model):
    listening = site.listen("unix")
    first, late = listening.connect(), listening.connect()
    thread_id = first.start(sandbox="danger-full-access", approvalPolicy="untrusted")
    gate = model.gate()
    command = call("exec_command", {"cmd": "touch file"}, "c")
    model.script(opens(), delta("Hal"), delta("f"), gate, delta(" more"), command, completed())
    turn_id = first.begin(thread_id, "one")
    first.notice("item/agentMessage/delta", delta="f")

    first.begin(thread_id, "two", effort="low")
    first.take(lambda m: m.get("method") == "item/started" and "'two'" in str(m))
    first.call("thread/settings/update", threadId=thread_id, model="other")
    late.call("thread/resume", threadId=thread_id, approvalPolicy="untrusted")
    gate.set()

    asked(late, "item/commandExecution/requestApproval")
    assert late.streamed(turn_id) == "Half more"
    turn = listening.connect().call("thread/resume", threadId=thread_id)["thread"]["turns"][0]
    assert [item.get("status") for item in turn["items"]] == [None, None, "inProgress", None]
    part = first.turns(first.fork(thread_id)["id"])[0]
    assert (part["interruptedBy"], part["items"][2]["interruption"]) == ("fork", "cutOff")

    late.call("turn/interrupt", threadId=thread_id, turnId=turn_id)

    ended = first.end_of(turn_id)
    assert (ended["interruptedBy"], ended["error"]) == ("client", None)
    assert items_of(first, thread_id, "commandExecution")[0]["interruption"] == "stopped"


def test_a_corrected_config_mends_a_thread_unless_its_model_was_picked(server, site, model):
    site.configure('model = "typo"\n[model_providers.mock]\nenv_key = "MOCK_KEY"')
    mended, picked = server.start(), server.start(model="picked")
    assert server.turn(picked, "one")["error"]["missingEnvVar"] == "MOCK_KEY"
    site.configure('model = "typo"')
    model.script(Status(404, {"error": {"message": "no such model"}}))
    assert server.turn(mended, "one")["status"] == "failed"

    for name in ("right", "later"):
        site.configure(f'model = "{name}"')
        for thread_id, expected in ((mended, "right"), (picked, "picked")):
            assert server.turn(thread_id, "again")["status"] == "completed"
            assert model.requests[-1].body["model"] == expected

    assert "`right`" in server.notice("warning", threadId=mended)["message"]
    assert server.turns(picked)[0]["error"]["missingEnvVar"] == "MOCK_KEY"
