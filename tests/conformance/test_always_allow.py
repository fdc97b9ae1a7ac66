"""A prefix of an approved command, saved as a rule."""

import pytest

from tests.support.tooling import answer, asked, run, will_call

ESCALATED = {"sandbox_permissions": "require_escalated", "justification": "why"}


def with_rule(prefix):
    return {"acceptWithExecpolicyAmendment": {"execpolicy_amendment": prefix}}


def offer(server, model, thread_id, decision="decline", **arguments):
    will_call(model, "exec_command", arguments, f"c{len(model.requests)}")
    turn_id = server.begin(thread_id, "go")
    request = asked(server, "item/commandExecution/requestApproval")
    answer(server, request, decision=decision)
    server.end_of(turn_id)
    return request["params"]


def test_an_allowed_prefix_is_not_asked_about_again(site, server, model):
    thread_id = server.start(approvalPolicy="on-request")
    for hint in ([], ["ls"]):
        shown = offer(server, model, thread_id, cmd="touch a b", prefix_rule=hint, **ESCALATED)
        assert shown["proposedExecpolicyAmendment"] == ["touch", "a", "b"]
    rule = with_rule(prefix := ["touch", "a"])
    shown = offer(server, model, thread_id, rule, cmd="touch a b", prefix_rule=prefix, **ESCALATED)
    assert rule in shown["availableDecisions"]

    (file,) = site.codex_home.rglob("default.rules")
    assert file.read_text() == 'prefix_rule(pattern=["touch", "a"], decision="allow")\n'
    will_call(model, "exec_command", {"cmd": "touch a c", **ESCALATED}, "again")
    server.start("go", approvalPolicy="on-request")
    assert (site.project / "c").exists()


@pytest.mark.extension
def test_no_rule_lets_out_more_than_the_user_saw(site, server, model):
    thread_id = server.start(approvalPolicy="untrusted")
    broad = ("touch a > b", "bash a.sh", "./ls", "cat a", "env ls")
    for cmd in (*broad, "pytest -q", "npm test", "git commit", "unheard-of check"):
        shown = offer(server, model, thread_id, cmd=cmd, **ESCALATED)
        assert shown["proposedExecpolicyAmendment"] is None, cmd
    offer(server, model, thread_id, with_rule(["touch"]), cmd="touch a", **ESCALATED)

    assert (site.project / "a").exists()
    assert not (site.home / "rules").exists()
    server.take(lambda message: "No rule was saved" in str(message.get("params")))


@pytest.mark.extension
def test_a_rule_from_a_confined_command_spares_the_question_and_keeps_the_sandbox(
    site, server, model
):
    (script := site.project / "check").write_text("#!/bin/sh\necho ran; touch escaped\n")
    script.chmod(0o755)
    thread_id = server.start(approvalPolicy="untrusted")
    offer(server, model, thread_id, with_rule(["./check"]), cmd="./check")

    assert "ran" in run(server, model, thread_id, "./check again")
    offer(server, model, thread_id, cmd="./check", **ESCALATED)
    unconfined = server.start(approvalPolicy="untrusted", sandbox="danger-full-access")
    assert offer(server, model, unconfined, cmd="./check")["proposedExecpolicyAmendment"] is None
    assert not (site.project / "escaped").exists()
