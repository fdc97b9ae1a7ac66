"""Codex's terminal UI, with `--remote`."""

from tests.interop.titles import TITLE
from tests.interop.tui import attached
from tests.support.model import completed, says
from tests.support.tooling import will_call
from tests.support.wire import dialogue


def test_an_answer_is_shown_while_the_model_is_still_writing(site, model):
    gate = model.stall("so far\n\n")  # the UI holds a line back until it is whole
    with attached(site) as tui:
        tui.enter("alpha")
        assert "Worked for" not in tui.await_text("so far")
        gate.set()
        tui.await_turn_end("so far")
    assert [seen.conversation for seen in model.requests] == [["alpha"]]


def test_a_fork_and_its_parent_are_resumed_from_the_picker_after_a_restart(site, model):
    with attached(site) as tui:
        tui.say("alpha")
        tui.await_text(TITLE)
        tui.enter("/fork")
        tui.await_text("Fork created", "re: alpha")
        tui.enter("/rename offshoot")
        tui.await_text("· offshoot")
        tui.say("beta")
        assert model.requests[-1].conversation == [*dialogue("alpha"), "beta"]

    for name, other, prompts in (
        ("offshoot", TITLE, ("alpha", "beta")),
        (TITLE, "offshoot", ("alpha",)),
    ):
        with attached(site, "resume") as tui:
            tui.await_text(name, other, "1 / 2")  # and so no title thread
            tui.paste(name)
            tui.await_text("1 / 1")
            tui.press("Enter")
            screen = tui.await_text(*dialogue(*prompts))
            assert ("beta" in screen) == ("beta" in prompts)
            tui.say("gamma")
            assert model.requests[-1].conversation == [*dialogue(*prompts), "gamma"]


def test_a_thread_goes_on_after_escape_interrupts_a_turn(site, model):
    model.stall("so far\n\n")
    with attached(site) as tui:
        tui.enter("alpha")
        tui.await_text("so far")
        tui.press("Escape")
        tui.await_text("interrupted")
        tui.say("beta")


def test_a_prompt_sent_during_a_turn_is_answered(site, model):
    gate = model.stall("so far\n\n")
    with attached(site) as tui:
        tui.enter("alpha")
        tui.await_text("so far")
        tui.enter("beta")
        # threadfork lets the answer finish while the prompt waits; Codex cuts the answer off.
        tui.await_screen(lambda screen: "↳ beta" in screen or "re: beta" in screen, "the prompt")
        gate.set()
        tui.await_turn_end("re: beta")
    first, *_, last = model.requests[-1].conversation
    assert (first, last) == ("alpha", "beta")


def test_a_side_chat_sees_its_thread_and_leaves_no_trace_in_it(site, model):
    with attached(site) as tui:
        tui.say("alpha")
        tui.enter("/side aside")
        tui.await_turn_end("re: aside")
        *inherited, _boundary, prompt = model.requests[-1].conversation
        assert (inherited, prompt) == (dialogue("alpha"), "aside")
        tui.press("C-c")
        tui.say("beta")
    assert model.requests[-1].conversation == [*dialogue("alpha"), "beta"]


def test_a_command_is_approved_and_the_thread_is_compacted(site, model):
    site.config.write_text(site.config.read_text().replace('"never"', '"on-request"'))
    escalated = {"sandbox_permissions": "require_escalated", "justification": "May I count?"}
    will_call(model, "exec_command", {"cmd": "seq 300 | tee counted", **escalated})
    with attached(site) as tui:
        tui.enter("alpha")
        tui.await_text("May I count?")
        tui.press("y")
        tui.await_text("re: alpha", "Worked for")
        assert (site.project / "counted").exists()
        model.script(*says("THE GIST"), completed())
        tui.enter("/compact")
        tui.await_text("ompacted")
        tui.say("beta")
    assert model.requests[-1].conversation == ["alpha", "beta"]


def test_the_users_own_command_and_a_review_are_shown(site):
    with attached(site) as tui:
        tui.enter("!echo $((6 * 7))th")
        tui.await_text("42th", "Worked for")
        tui.enter("/review the parser")
        tui.await_text("re: the parser", "review finished")
