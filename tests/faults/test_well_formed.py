"""However a tool call ends, the next request is well formed, on its own API and on the others."""

import json
import signal
from contextlib import ExitStack

import pytest

from tests.support.apis import MOCKS
from tests.support.model import Status

TOOLS = [{"name": "look", "description": "Looks.", "inputSchema": {"type": "object"}}]
MODEL = "claude-haiku-4-5"  # with an effort, it has the strictest rules on thinking


@pytest.fixture
def mocks(site):
    """A provider for each API, whose id is that API's name."""
    with ExitStack() as stack, site.config.open("a", buffering=1) as config:
        mocks = {api: stack.enter_context(kind()) for api, kind in MOCKS.items()}
        for api, mock in mocks.items():
            config.write(f'[model_providers.{api}]\nbase_url = "{mock.url}"\nwire_api = "{api}"\n')
        yield mocks
        assert [mock.rejected for mock in mocks.values()] == [[], [], []]


def start(server, api):
    config = {"model_reasoning_effort": "low"}
    return server.start(modelProvider=api, model=MODEL, dynamicTools=TOOLS, config=config)


def next_call(server):
    return server.take(lambda message: message.get("method") == "item/tool/call")


def answer(server, request):
    result = {"success": True, "contentItems": [{"type": "inputText", "text": "a fine view"}]}
    server.write(json.dumps({"id": request["id"], "result": result}).encode())


def in_mid_call(server, mock):
    """A thread and its turn, with one call answered, one that hangs and one not begun."""
    calls = [("functions.look:0", "look", "{}"), ("", "look", "{}"), ("", "no such", '{"at": ')]
    mock.reply("Looking.", thought="private thought", calls=calls)
    thread_id = start(server, mock.wire_api)
    turn_id = server.begin(thread_id, "look around")
    answer(server, next_call(server))
    return thread_id, turn_id, next_call(server)


def check_goes_on_everywhere(server, mocks, own, thread_id, before):
    """`before` is the last request that the thread's history led to."""
    asked = len(server.notices("item/tool/call"))
    for api, mock in mocks.items():
        on = thread_id if mock is own else server.fork(thread_id, modelProvider=api)["id"]
        turn = server.turn(on, "go on")
        assert turn["status"] == "completed", turn["error"]
        told = str(mock.requests[-1].body)
        assert "a fine view" in told
        assert ("private thought" in told) == (mock is own)
    after, prefix = own.requests[-1], own.history(before)
    assert own.history(after)[: len(prefix)] == prefix
    assert after.body.get("prompt_cache_key") == before.body.get("prompt_cache_key")
    assert len(server.notices("item/tool/call")) == asked


@pytest.mark.parametrize("api", MOCKS)
def test_a_thread_goes_on_after_a_fork_an_interrupt_a_failure_and_a_crash(mocks, site, api):
    """One story, because starting a server is most of what this costs."""
    server, mock = site.spawn(), mocks[api]

    thread_id, turn_id, _ = in_mid_call(server, mock)
    check_goes_on_everywhere(server, mocks, mock, server.fork(thread_id)["id"], mock.requests[0])

    server.call("turn/interrupt", threadId=thread_id, turnId=turn_id)
    assert server.end_of(turn_id)["status"] == "interrupted"
    check_goes_on_everywhere(server, mocks, mock, thread_id, mock.requests[0])

    thread_id, turn_id, hanging = in_mid_call(server, mock)
    mock.script(Status(400))
    answer(server, hanging)
    assert server.end_of(turn_id)["status"] == "failed"
    check_goes_on_everywhere(server, mocks, mock, thread_id, mock.requests[-1])

    thread_id, *_ = in_mid_call(server, mock)
    server.stop(signal.SIGKILL)
    server = site.spawn()
    server.call("thread/resume", threadId=thread_id)
    check_goes_on_everywhere(server, mocks, mock, thread_id, mock.requests[-1])


def test_a_retry_runs_no_tool_twice_and_doubles_no_text(mocks, site):
    server = site.spawn()
    for api, mock in mocks.items():
        reply = {"thought": "hm", "calls": [("a", "look", "{}")]}
        after_the_call = {"responses": -1, "chat": -3, "messages": -2}[api]
        mock.reply("Looking.", **reply, cut=after_the_call)
        mock.reply("Looking.", **reply)
        mock.script(Status(503, headers={"retry-after": "0"}))
        mock.reply("Seen.")
        thread_id = start(server, api)

        turn_id = server.begin(thread_id, "go")
        answer(server, next_call(server))

        assert server.end_of(turn_id)["status"] == "completed"
        assert len(mock.requests) == 4
        assert [call["turnId"] for call in server.notices("item/tool/call")].count(turn_id) == 1
        assert server.streamed(turn_id) == "Looking.Seen."
        assert server.texts(thread_id) == ["go", "Looking.", "Seen."]
