"""The official Python SDK. Each `Codex` starts a server process, and stops it on leaving."""

import gc
import os
from unittest import mock

import pytest
from openai_codex import Codex, CodexConfig

from tests.support.wire import dialogue

# The SDK leaves its server's pipes to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")


@pytest.fixture
def connect(site):
    def connect():
        # The SDK's `env` only adds to our own, with whatever keys and proxies that has.
        with mock.patch.dict(os.environ, site.env, clear=True):
            return Codex(CodexConfig(codex_bin=site.executable, cwd=str(site.project)))

    yield connect
    gc.collect()  # now, while the warning is ignored


def shown(thread):
    turns = thread.read(include_turns=True).thread.turns
    items = [item.root for turn in turns for item in turn.items]
    return [i.text if i.type == "agentMessage" else i.content[0].root.text for i in items]


def test_an_answer_arrives_while_the_model_is_still_writing(connect, model):
    gate = model.stall("so far")
    with connect() as codex:
        events = codex.thread_start().turn("one").stream()
        delta = next(event for event in events if event.method == "item/agentMessage/delta")
        assert delta.payload.delta == "so far"
        gate.set()
        *_, last = events
    assert last.payload.turn.status.value == "completed"
    assert [seen.conversation for seen in model.requests] == [["one"]]


def test_a_fork_and_its_parent_go_their_own_ways_after_a_restart(connect, model):
    with connect() as codex:
        parent = codex.thread_start()
        result = parent.run("one")
        assert (result.final_response, result.usage.last.total_tokens) == ("re: one", 12)
        fork = codex.thread_fork(parent.id)
        assert parent.run("left").final_response == "re: left"
        assert fork.run("right").final_response == "re: right"
        assert model.requests[-1].conversation == [*dialogue("one"), "right"]

    with connect() as codex:
        assert {thread.id for thread in codex.thread_list().data} == {parent.id, fork.id}
        for thread_id, own in ((parent.id, "left"), (fork.id, "right")):
            thread = codex.thread_resume(thread_id)
            assert shown(thread) == dialogue("one", own)
            assert thread.run("again").final_response == "re: again"
            assert model.requests[-1].conversation == [*dialogue("one", own), "again"]
        assert thread.read().thread.forked_from_id == parent.id


def test_a_thread_goes_on_after_an_interrupt(connect, model):
    model.stall()
    with connect() as codex:
        thread = codex.thread_start()
        turn = thread.turn("one")
        events = turn.stream()
        next(event for event in events if event.method == "item/agentMessage/delta")
        turn.interrupt()
        *_, last = events
        assert last.payload.turn.status.value == "interrupted"
        assert thread.run("two").final_response == "re: two"
