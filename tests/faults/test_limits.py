"""Each limit is passed by more than the server may hold in memory, and the server goes on."""

import base64
import json
import re
import resource
import sys
from pathlib import Path

import pytest

from tests.support.tooling import results, will_call
from tests.support.wire import dialogue, text_input
from threadfork import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")

ROOM = 256 * limits.MIB
ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}  # else each thread reserves 64 MiB that it never uses


def cap(process, room=ROOM):
    status = Path(f"/proc/{process.pid}/status").read_text()
    size = int(re.search(r"VmSize:\s*(\d+)", status)[1]) * limits.KIB + room
    resource.prlimit(process.pid, resource.RLIMIT_AS, (size, resource.RLIM_INFINITY))


@pytest.fixture
def capped(site):
    """A server that has run a turn, and may grow by no more than ROOM; and its thread."""
    server = site.spawn(env=ONE_ARENA)
    thread_id = server.start("one", sandbox="danger-full-access")
    cap(server.process)
    yield server, thread_id
    assert server.turn(thread_id, "last")["status"] == "completed"
    assert server.texts(thread_id)[-2:] == dialogue("last")


def test_a_message_that_is_too_large_or_too_deep_is_refused(capped):
    server, _ = capped
    server.write_raw(b'{"id":"big","method":"thread/list","params":"')
    for _ in range(2 * ROOM // limits.MIB):
        server.write_raw(b"x" * limits.MIB)
    server.write_raw(b'"}\n')
    assert server.reply("big")["error"]["data"] == {"reason": "message-too-large"}

    for depth in (limits.JSON_DEPTH + 1, 30_000_000):
        nested = b"[" * depth + b"]" * depth
        server.write(b'{"id":"deep","method":"thread/list","params":{"x":%b}}' % nested)
        error = server.take(lambda message: "error" in message)["error"]
        assert str(limits.JSON_DEPTH) in error["message"]


def test_a_flood_of_requests_is_answered_or_told_to_try_again(capped):
    server, thread_id = capped
    line = {"method": "thread/read", "params": {"threadId": thread_id, "includeTurns": True}}
    lists = {"method": "thread/list", "params": {}}
    asks = [(line, lists)[n % 2] | {"id": f"f{n}"} for n in range(2 * limits.REQUESTS_IN_FLIGHT)]

    server.write("\n".join(map(json.dumps, asks)).encode())

    replies = [server.take(lambda m: isinstance(m.get("id"), str)) for _ in asks]
    assert {reply["id"] for reply in replies} == {ask["id"] for ask in asks}
    assert {reply["error"]["code"] for reply in replies if "error" in reply} <= {-32001}


def test_a_commands_flood_reaches_the_model_as_its_head_and_tail(capped, model):
    server, thread_id = capped
    command = f"echo HEAD; head -c {ROOM + limits.MIB} /dev/zero | tr '\\0' x; echo TAIL"
    will_call(model, "exec_command", {"cmd": command, "yield_time_ms": 300_000}, "c1")

    server.turn(thread_id, "go")

    (result,) = results(model.requests[-1])
    assert ("HEAD" in result, "TAIL" in result) == (True, True)
    assert len(result.encode()) <= limits.TOOL_OUTPUT_BYTES


def test_a_large_prompt_is_served(capped):
    server, thread_id = capped
    prompt = "x" * 10_000_000
    other = server.fork(thread_id)["id"]

    assert server.turn(other, prompt)["status"] == "completed"
    assert server.texts(other)[-2:] == dialogue(prompt)


@pytest.mark.parametrize(
    ("megabytes", "room"), [(25, ROOM), (60, ROOM), (60, ROOM // 2), (60, ROOM // 8)]
)
def test_a_prompt_too_large_for_the_memory_is_refused_with_its_id(capped, megabytes, room):
    server, thread_id = capped
    cap(server.process, room)

    prompt = text_input("x" * megabytes * 1_000_000)

    assert server.refusal("turn/start", threadId=thread_id, input=prompt).reason == "out-of-memory"


def test_an_id_after_the_params_is_found_in_a_request_that_cannot_be_parsed(capped):
    server, _ = capped
    cap(server.process, ROOM // 2)

    server.write(b'{"method":"thread/list","params":{"x":"%b"},"id":"a.b"}' % (b"x" * 50_000_000))

    assert server.reply("a.b")["error"]["data"] == {"reason": "out-of-memory"}


def test_a_large_file_is_read_or_refused(capped, tmp_path):
    server, _ = capped
    path = tmp_path / "large"
    path.write_bytes(data := bytes(20 * limits.MIB))
    assert base64.b64decode(server.call("fs/readFile", path=str(path))["dataBase64"]) == data

    path.write_bytes(bytes(limits.FILE_READ_BYTES))
    cap(server.process, ROOM // 4)
    assert server.refusal("fs/readFile", path=str(path)).reason == "out-of-memory"
