"""How the server starts, stops and dies, and what it does with too much input."""

import json
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.support.model import PATIENCE, completed, delta, opens
from tests.support.wire import dialogue, text_input
from threadfork import limits


@pytest.mark.parametrize("how", [None, signal.SIGTERM], ids=["end-of-input", "sigterm"])
def test_a_stop_answers_what_was_read_and_stores_the_running_turn(server, site, model, how):
    thread_id = server.start("one")
    model.stall("half")
    turn_id = server.begin_streaming(thread_id, "slow")
    pending = [server.send("thread/read", threadId=thread_id) for _ in range(20)]

    assert server.stop(how) == 0

    assert all("result" in server.reply(request_id) for request_id in pending)
    assert server.end_of(turn_id)["status"] == "interrupted"
    assert b'"outcome":"interrupted"' in site.rollout(thread_id).read_bytes()
    assert site.spawn().texts(thread_id) == [*dialogue("one"), "slow", "half"]


def test_sigterm_stops_a_server_whose_client_does_not_read(server, site, model):
    thread_id = server.start("one")
    assert server.stop() == 0
    model.script(opens(), *[delta("x" * 100_000)] * 100, model.gate(), completed())
    with unread_server(site) as process:
        ask(process, "resume", "thread/resume", threadId=thread_id)
        ask(process, "turn", "turn/start", threadId=thread_id, input=text_input("flood"))
        next(line for line in process.stdout if b"agentMessage/delta" in line)
        process.terminate()
        assert process.wait(30) == 0

    assert site.spawn().turns(thread_id)[-1]["status"] == "interrupted"


@contextmanager
def unread_server(site):
    """A server that has been greeted, and whose output nobody reads but the test."""
    argv, pipe = [site.executable, "app-server"], subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=site.env) as process:
        try:
            ask(process, "hello", "initialize", clientInfo={"name": "deaf", "version": "1"})
            yield process
        finally:
            process.kill()


def ask(process, request_id, method, **params):
    line = json.dumps({"id": request_id, "method": method, "params": params})
    process.stdin.write(line.encode() + b"\n")
    process.stdin.flush()


def test_a_client_that_stops_reading_and_closes_stdin_lets_its_thread_go(server, site, model):
    thread_id = server.start("one")
    assert server.stop() == 0
    (large := site.root / "large").write_bytes(bytes(2 * limits.OUTBOX_BYTES))
    model.stall("half")
    with unread_server(site) as process:
        ask(process, "resume", "thread/resume", threadId=thread_id)
        ask(process, "turn", "turn/start", threadId=thread_id, input=text_input("slow"))
        next(line for line in process.stdout if b"agentMessage/delta" in line)
        ask(process, "large", "fs/readFile", path=str(large))
        begun = process.stdout.read(limits.KIB)  # so the server is now far ahead of its client
        ask(process, "last", "thread/read", threadId=thread_id)
        process.stdin.close()

        other, deadline = site.spawn(), time.monotonic() + PATIENCE
        while "error" in other.reply(other.send("thread/resume", threadId=thread_id)):
            assert time.monotonic() < deadline, "the thread is still locked"
        assert other.turns(thread_id)[-1]["status"] == "interrupted"

        late = map(json.loads, (begun + process.stdout.read()).splitlines())
        assert [each["id"] for each in late if "result" in each] == ["large", "last"]
        assert process.wait(PATIENCE) == 0


def test_a_client_that_closes_stdin_and_reads_slowly_gets_every_reply(site):
    (large := site.root / "large").write_bytes(bytes(limits.OUTBOX_BYTES))
    with unread_server(site) as process:
        for number in range(4):
            ask(process, number, "fs/readFile", path=str(large))
        process.stdin.close()

        output = b"".join(iter(lambda: process.stdout.read1(512), b""))

        replies = [each["id"] for each in map(json.loads, output.splitlines()) if "result" in each]
        assert sorted(replies[1:]) == [0, 1, 2, 3]
        assert process.wait(PATIENCE) == 0


def test_after_a_kill_the_cut_turn_is_interrupted_and_the_thread_resumes(server, site, model):
    thread_id = server.start("one")
    model.stall()
    server.begin_streaming(thread_id, "slow")
    server.stop(signal.SIGKILL)
    server = site.spawn()

    before = server.turns(thread_id)
    resumed = server.call("thread/resume", threadId=thread_id)["thread"]["turns"]

    assert [turn["status"] for turn in before] == ["completed", "interrupted"]
    assert resumed == before
    server.turn(thread_id, "next")
    assert model.requests[-1].conversation == [*dialogue("one"), "slow", "next"]


def test_a_second_server_can_read_and_fork_but_not_write(server, site, model):
    thread_id = server.start("one")
    model.stall()
    server.begin_streaming(thread_id, "slow")
    second = site.spawn()

    for method in ("thread/resume", "thread/archive", "thread/name/set"):
        refusal = second.refusal(method, threadId=thread_id, name="x")
        assert refusal.message == f"thread {thread_id} already has an active writer"
    assert second.turns(thread_id)[-1]["status"] == "inProgress"
    fork = second.fork(thread_id)["id"]

    server.call("thread/archive", threadId=thread_id)
    assert second.texts(fork) == [*dialogue("one"), "slow"]
    second.call("thread/unarchive", threadId=thread_id)
    second.call("thread/resume", threadId=thread_id)


def test_requests_can_come_from_a_file_as_people_save_it(site, tmp_path):
    hello = b'{"id":1,"method":"initialize","params":{"clientInfo":{"name":"a","version":"1"}}}'
    requests, replies = tmp_path / "in", tmp_path / "out"
    requests.write_bytes(
        b"\xef\xbb\xbf" + hello + b'\r\n\r\n"\xff"\r\n{"id":2,"method":"thread/list"}'
    )

    with requests.open() as stdin, replies.open("w") as stdout:
        subprocess.run(
            [site.executable, "app-server"], stdin=stdin, stdout=stdout, env=site.env, check=True
        )

    _, invalid, listed = map(json.loads, replies.read_text().splitlines())
    assert (invalid["id"], invalid["error"]["code"]) == (None, -32700)
    assert "UTF-8" in invalid["error"]["message"]
    assert listed["result"]["data"] == []


def test_an_oversized_message_is_refused_before_it_ends(server):
    server.write_raw(b'{"id":"big","method":"thread/list","params":"' + b"x" * limits.MESSAGE_BYTES)

    assert server.reply("big")["error"]["data"] == {"reason": "message-too-large"}
    server.write_raw(b'still the same line"}\n')
    assert server.listed() == []
    assert len([message for message in server.log if "error" in message]) == 1


def test_each_request_of_a_flood_gets_one_reply(server):
    total = 3 * limits.REQUESTS_IN_FLIGHT
    thread_id = server.start("one")
    line = '{"id":"%d","method":"thread/read","params":{"threadId":"%s"}}\n'

    server.write_raw("".join(line % (number, thread_id) for number in range(total)).encode())
    server.stop()

    replies = [message for message in server.log if isinstance(message.get("id"), str)]
    assert sorted(int(reply["id"]) for reply in replies) == list(range(total))
    assert {reply["error"]["code"] for reply in replies if "error" in reply} == {-32001}


def test_values_at_the_edge_of_what_the_system_takes_are_refused(server, site, tmp_path):
    server.write(b'{"id":18446744073709551616,"method":"thread/list","params":{"x":"\\ud83d"}}')
    assert server.reply(None)["error"]["code"] == -32600
    assert "NUL" in server.refusal("thread/start", cwd="~\0").message
    assert "parts" in server.refusal("thread/start", config={"a." * 2000: 1}).message
    site.project.rmdir()
    assert "absolute" in server.refusal("thread/start").message
    assert server.call("thread/start", cwd=str(tmp_path))["cwd"] == str(tmp_path)
