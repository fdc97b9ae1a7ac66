"""A prefix of an approved command, saved as a rule."""

import pytest

from tests.support.tooling import answer, asked, will_call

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
    for cmd in ("touch a > b", "bash a.sh", "./a.sh", "python3 a.py", "cat a", "env ls", "git"):
        shown = offer(server, model, thread_id, cmd=cmd, **ESCALATED)
        assert shown["proposedExecpolicyAmendment"] is None, cmd
    confined = offer(server, model, thread_id, with_rule(["ls"]), cmd="ls")
    assert confined["proposedExecpolicyAmendment"] is None
    offer(server, model, thread_id, with_rule(["touch"]), cmd="touch a", **ESCALATED)

    assert (site.project / "a").exists()
    assert not (site.home / "rules").exists()
    server.take(lambda message: "No rule was saved" in str(message.get("params")))
