"""A real model on each API. LIVE_URL, LIVE_MODEL and LIVE_API_KEY say which.

LIVE_WIRE_API narrows the APIs, as in `messages` or `responses,chat`. LIVE_TOOLS=1 says that the
model can call tools; without it, `make test-live` deselects the tests marked `live_tools`.
"""

import json
import os

import pytest

from tests.support.servers import Site
from tests.support.shapes import check_message

SECRET = "Marzipan"
QUESTION = "What is my cat's name?"
SLOWEST_SECONDS = 600  # for a model on a small CPU to read a prompt
WIRE_APIS = (os.environ.get("LIVE_WIRE_API") or "responses,chat,messages").split(",")


@pytest.fixture(params=WIRE_APIS)
def live(request, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.wire.PATIENCE", SLOWEST_SECONDS)
    url, model = os.environ.get("LIVE_URL"), os.environ.get("LIVE_MODEL")
    if not (url and model):
        pytest.fail("usage: make test-live LIVE_URL=http://127.0.0.1:8080/v1 LIVE_MODEL=name")
    with Site(tmp_path, url, check_message) as site:
        config = site.config.read_text().replace("mock-model", model)
        config = config.replace('wire_api = "responses"', f'wire_api = "{request.param}"')
        config = config.replace("model_context_window = 100000000\n", "")
        config += f"max_output_tokens = 4096\nstream_idle_timeout_ms = {SLOWEST_SECONDS * 1000}\n"
        if key := os.environ.get("LIVE_API_KEY"):
            site.env["LIVE_API_KEY"] = key
            config += 'env_key = "LIVE_API_KEY"\n'
        site.config.write_text(config)
        yield site


def answer(server, thread_id, prompt):
    turn = server.turn(thread_id, prompt)
    assert turn["status"] == "completed", turn["error"]
    assert server.streamed(turn["id"]).endswith(turn["items"][-1]["text"])
    return turn["items"][-1]["text"]


def test_the_model_still_knows_in_the_fork_what_the_archived_parent_was_told(live):
    server = live.spawn()
    parent = server.start()
    answer(server, parent, f"My cat's name is {SECRET}. Please remember it.")
    fork = server.fork(parent)["id"]
    server.call("thread/archive", threadId=parent)

    server = live.restart(server)
    server.call("thread/resume", threadId=fork)

    assert SECRET.encode() not in live.rollout(fork).read_bytes()
    assert SECRET.lower() in answer(server, fork, QUESTION).lower()
    assert SECRET.lower() not in answer(server, server.start(), QUESTION).lower()


def test_the_model_reads_a_result_from_a_history_of_ill_formed_calls(live):
    server = live.spawn()
    thread_id = server.start(toolAllowlist=[])
    call_id = "an id/that no API takes " * 4
    items = [
        {"role": "user", "content": "Look up my cat."},
        {"type": "function_call", "call_id": call_id, "name": "cats.find", "arguments": '{"a'},
        {
            "type": "function_call_output",
            "call_id": call_id,
            "output": f"The cat's name is {SECRET}.",
        },
    ]
    server.call("thread/inject_items", threadId=thread_id, items=items)

    assert SECRET.lower() in answer(server, thread_id, QUESTION).lower()
    assert server.notices("thread/tokenUsage/updated")[-1]["tokenUsage"]["last"]["inputTokens"]


@pytest.mark.live_tools
def test_the_model_calls_a_tool_and_reads_its_result(live):
    server = live.spawn()
    tool = {"name": "get_cat_name", "description": "Returns the name of the user's cat."}
    thread_id = server.start(dynamicTools=[tool], toolAllowlist=[tool["name"]])
    result = {"success": True, "contentItems": [{"type": "inputText", "text": SECRET}]}

    server.begin(thread_id, f"Call the tool get_cat_name. {QUESTION}")
    call = server.take(is_a_call_or_the_end)
    assert "id" in call, "the model made no call"
    server.write(json.dumps({"id": call["id"], "result": result}).encode())

    got = server.take(is_a_call_or_the_end)
    assert "id" not in got, "the model called again, as a small one may for ever"
    turn = got["params"]["turn"]
    assert turn["status"] == "completed", turn["error"]
    assert SECRET.lower() in server.streamed(turn["id"]).lower()


@pytest.mark.live_tools
def test_the_model_edits_a_file_and_runs_a_command_and_a_fork_goes_on(live):
    server = live.spawn()
    thread_id = server.start(  # with a short prompt, for a small model on a CPU
        sandbox="workspace-write",
        toolAllowlist=["exec_command", "write_file"],
        baseInstructions="When asked to call a tool, call it. After its result, say only: Done.",
        config={"include_environment_context": False, "include_permissions_instructions": False},
    )
    # Without the tag, a small model makes up the tool's result.
    run = 'Make a <tool_call> to exec_command with the cmd "cat cat.txt".'

    answer(server, thread_id, f"Call the tool write_file with path cat.txt and content {SECRET}.")
    answer(server, thread_id, run)
    fork = server.fork(thread_id)["id"]
    answer(server, fork, run)

    edit, *commands = (turn["items"] for turn in server.turns(fork))
    assert any(item["type"] == "fileChange" for item in edit), edit
    assert SECRET in (live.project / "cat.txt").read_text()
    for items in commands:
        assert any(SECRET in (item.get("aggregatedOutput") or "") for item in items), items


def is_a_call_or_the_end(message):
    return message.get("method") in ("item/tool/call", "turn/completed")
