"""What guards a socket, and what a bad, slow or vanishing client can do to the others: nothing."""

import hashlib
import json
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.model import PATIENCE, closes, completed, delta, opens
from tests.support.needs import needs_bubblewrap
from tests.support.wire import dialogue, text_input, texts_of
from threadfork import limits

TOKEN = "open-sesame"
DIGEST = hashlib.sha256(TOKEN.encode()).hexdigest()
HELLO = ("initialize", {"clientInfo": {"name": "bare", "version": "1"}})


def line(request_id, method, params):
    return json.dumps({"id": request_id, "method": method, "params": params}).encode() + b"\n"


def deaf_subscriber(listening, thread_id):
    """A client on a Unix socket that reads nothing after its resume."""
    sock = listening.dial()
    sock.sendall(line(1, *HELLO) + line(2, "thread/resume", {"threadId": thread_id}))
    with sock.makefile("rb") as lines:
        next(each for each in lines if json.loads(each).get("id") == 2)
    return sock


def flood(model, *then):
    """Make the next answer several times what may be queued for a client."""
    pieces = ["x" * 64 * limits.KIB] * (3 * limits.OUTBOX_BYTES // (64 * limits.KIB))
    model.script(opens(), *map(delta, pieces), *then, closes("".join(pieces)), completed())
    return "".join(pieces)


def status_for(listening, headers):
    with pytest.raises(InvalidStatus) as refused:
        listening.connect(headers)
    return refused.value.response.status_code


def refusal_to_start(site, *args):
    argv = [site.executable, "app-server", *args]
    ended = subprocess.run(
        argv, env=site.env, input="", capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ended.returncode, ended.stdout) == (1, "")
    (message,) = ended.stderr.splitlines()
    return message


def test_a_handshake_from_a_browser_is_refused(site, socket_transport):
    listening = site.listen(socket_transport)

    for origin in ("https://example.com", "http://127.0.0.1", "null", ""):
        assert status_for(listening, {"Origin": origin}) == 403
    assert listening.connect().listed() == []


@pytest.mark.parametrize(
    "saved",
    [None, f"\ufeff{TOKEN}\r\n".encode(), f"{TOKEN}\r\n".encode("utf-16")],
    ids=["digest", "utf-8-file", "utf-16-file"],
)
def test_only_the_token_opens_a_guarded_socket_and_it_is_never_logged(site, tmp_path, saved):
    (path := tmp_path / "token").write_bytes(saved or b"")
    flags = ("--ws-token-file", str(path)) if saved else ("--ws-token-sha256", DIGEST.upper())
    listening = site.listen("ws", *flags)

    assert status_for(listening, None) == 401
    for wrong in ("Bearer", f"Bearer {TOKEN}x", f"Bearer {DIGEST}", f"Basic {TOKEN}", "Bearer ü"):
        assert status_for(listening, {"Authorization": wrong}) == 401
    assert status_for(listening, {"Authorization": f"Bearer {TOKEN}", "Origin": "null"}) == 403
    assert listening.connect({"Authorization": f"bearer {TOKEN}"}).listed() == []
    listening.stop()
    assert TOKEN not in listening.stderr


UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


def handshake(listening):
    """Python that prints the status which the server gives to its WebSocket handshake."""
    address = "127.0.0.1", urlsplit(listening.url).port
    return (
        f"import socket; s = socket.create_connection({address}); s.sendall({UPGRADE!r});"
        "print(s.recv(99).split()[1].decode())"
    )


@needs_bubblewrap
def test_without_a_token_no_confined_command_gets_in(site):
    listening = site.listen("ws")
    command = [sys.executable, "-c", handshake(listening)]

    def status(server, kind):
        policy = {"type": kind, "networkAccess": True}
        return server.call("command/exec", command=command, sandboxPolicy=policy)["stdout"]

    for server in (listening.connect(), site.spawn()):
        assert (status(server, "readOnly"), status(server, "dangerFullAccess")) == (
            "403\n",
            "101\n",
        )


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_without_a_token_no_other_user_gets_in(site):
    code = f"import os, socket, encodings.idna; os.setuid(65534); {handshake(site.listen('ws'))}"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "403\n"


@needs_bubblewrap
def test_a_confined_command_cannot_read_the_token(site):
    (path := site.project / "token").write_text(TOKEN)
    listening = site.listen("ws", "--ws-token-file", str(path))
    client = listening.connect({"Authorization": f"Bearer {TOKEN}"})

    assert TOKEN not in client.call("command/exec", command=["cat", "token"])["stdout"]


def test_a_server_that_cannot_listen_safely_says_why_in_one_line(site, tmp_path):
    (empty := tmp_path / "empty").write_bytes(b"\xef\xbb\xbf \r\n")
    (two_lines := tmp_path / "two").write_text("a\nb\n")
    (latin := tmp_path / "latin").write_bytes(b"caf\xe9")
    ws = ("--listen", "ws://127.0.0.1:0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for args, words in [
            (("--listen", "ws://0.0.0.0:0"), "beyond loopback"),
            (("--listen", "ws://127.0.0.1:65536"), "ws://HOST:PORT"),
            (("--listen", f"ws://127.0.0.1:{taken.getsockname()[1]}"), "already in use"),
            (("--listen", f"unix://{tmp_path / ('long' * 30)}"), "too long"),
            ((*ws, "--ws-token-file", str(empty)), "is empty"),
            ((*ws, "--ws-token-file", str(two_lines)), "one line"),
            ((*ws, "--ws-token-file", str(latin)), f"{latin} is not UTF-8"),
            ((*ws, "--ws-token-file", str(tmp_path / "missing")), "No such file"),
            ((*ws, "--ws-token-sha256", TOKEN), "64 hexadecimal"),
            ((*ws, "--ws-token-sha256", hashlib.sha256().hexdigest()), "empty token"),
            ((*ws, "--ws-auth", "capability-token"), "exactly one"),
            ((*ws, "--ws-auth", "signed-bearer-token"), "only capability-token"),
            (("--ws-token-sha256", DIGEST), "only --listen ws://"),
        ]:
            message = refusal_to_start(site, *args)
            assert words in message
            assert TOKEN not in message


def test_the_default_unix_socket_is_private_where_codex_has_it_and_goes_on_exit(site):
    codex_home = site.socket_path()
    path = codex_home / "app-server-control/app-server-control.sock"

    listening = site.listen("unix://", env={"CODEX_HOME": str(codex_home)})

    assert listening.url == f"unix://{path}"
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path, path.parent)] == [0o600, 0o700]
    assert listening.stop(signal.SIGTERM) == 0
    assert not path.exists()


def test_a_unix_socket_is_replaced_only_when_its_server_is_dead(site):
    first = site.listen("unix")

    assert "another server" in refusal_to_start(site, "--listen", first.url)
    assert first.connect().listed() == []
    first.stop(signal.SIGKILL)

    assert Path(first.url.removeprefix("unix://")).is_socket()
    assert site.listen(first.url).connect().listed() == []


def test_a_file_in_the_way_of_a_unix_socket_is_left_alone(site):
    (path := site.socket_path()).write_text("precious")

    assert "is not a socket" in refusal_to_start(site, "--listen", f"unix://{path}")
    assert path.read_text() == "precious"


def test_plain_lines_on_a_unix_socket_are_answered_after_the_input_ends(site):
    sock = site.listen("unix").dial()

    sock.sendall(line(1, *HELLO) + line(2, "thread/list", {}).strip())
    sock.shutdown(socket.SHUT_WR)

    with sock.makefile("rb") as lines:
        assert [(m["id"], "result" in m) for m in map(json.loads, lines)] == [(1, True), (2, True)]


def test_plain_lines_do_not_get_around_the_handshake_on_a_port(site):
    listening = site.listen("ws")
    sock = listening.dial()

    sock.sendall(line(1, *HELLO).replace(b"\n", b"\r\n\r\n"))

    with sock.makefile("rb") as answer:
        assert b"userAgent" not in answer.read()
    assert listening.connect().listed() == []


def test_binary_and_fragmented_messages_are_read_and_bad_utf8_gets_a_parse_error(site):
    client = site.listen("ws").connect()
    request = line("ü", "thread/list", {}).replace(b"\\u00fc", "ü".encode())

    client.websocket.send(line("binary", "thread/list", {}))
    client.websocket.send(b'"\xff"', text=True)
    client.websocket.send([bytes([byte]) for byte in request], text=True)

    assert client.result("binary") == client.result("ü")
    assert client.reply(None)["error"]["code"] == -32700


@pytest.mark.parametrize("sent_before", [0, 100], ids=["whole", "fragmented"])
def test_an_oversized_message_closes_its_connection_before_it_is_sent(site, sent_before):
    listening = site.listen("ws")
    other, websocket = listening.connect(), listening.websocket()
    mask, size = bytes(4), limits.MESSAGE_BYTES + 1 - sent_before
    start = b"\x01\xe4" + mask + b"x" * 100 + b"\x80" if sent_before else b"\x81"

    websocket.socket.sendall(start + b"\xff" + size.to_bytes(8) + mask)

    with pytest.raises(ConnectionClosed) as closed:
        websocket.recv(PATIENCE)
    assert closed.value.rcvd.code == 1009
    assert other.listed() == []


def test_a_client_past_the_limit_is_turned_away(site):
    listening = site.listen("unix")  # over TCP, each client costs a search of /proc
    admitted = [listening.websocket() for _ in range(limits.SOCKET_CLIENTS)]

    assert listening.dial().recv(1) == b""
    assert admitted[-1].ping().wait(PATIENCE)


def test_the_turn_of_a_client_that_vanishes_goes_on_for_the_others(site, model, socket_transport):
    listening = site.listen(socket_transport)
    owner, guest = listening.connect(), listening.connect()
    thread_id = owner.start("one")
    guest.call("thread/resume", threadId=thread_id)
    gate = model.stall()
    turn_id = owner.begin_streaming(thread_id, "slow")
    for _ in range(50):
        owner.send("thread/read", threadId=thread_id, includeTurns=True)

    owner.vanish()
    gate.set()

    assert guest.end_of(turn_id)["status"] == "completed"
    assert guest.texts(thread_id) == [*dialogue("one"), "slow", "so far"]


def test_a_client_that_stops_reading_is_dropped_and_one_that_reads_gets_the_burst(site, model):
    listening = site.listen("unix")
    reader = listening.connect()
    thread_id = reader.start("one")
    deaf = deaf_subscriber(listening, thread_id)
    answer = flood(model)

    turn = reader.turn(thread_id, "flood")

    assert reader.streamed(turn["id"]) == answer
    listening.says("dropped a client")
    with deaf.makefile("rb") as rest:
        assert len(rest.read()) < len(answer)
    assert reader.texts(thread_id)[-1] == answer
    assert listening.stderr.count("dropped") == 1


def test_a_client_that_leaves_one_large_reply_unread_holds_up_no_thread_and_stays(site, model):
    listening = site.listen("unix")
    other = listening.connect()
    thread_id = other.start()
    answer = flood(model)
    other.turn(thread_id, "flood")
    slow, params = listening.dial(), {"threadId": thread_id, "includeTurns": True}
    with slow.makefile("rb") as lines:
        slow.sendall(line(1, *HELLO))
        lines.readline()

        slow.sendall(line(2, "thread/read", params) + line(3, "thread/read", params))
        lines.peek(1)
        other.call("thread/name/set", threadId=thread_id, name="not held up")
        deaf_subscriber(listening, clock := other.start("one"))
        flood(model)
        other.turn(clock, "flood")
        listening.says("dropped a client")  # so the slow one has been silent for longer than that

        replies = (m["result"]["thread"] for m in map(json.loads, lines) if "id" in m)
        assert texts_of(next(replies)["turns"]) == ["flood", answer]
        assert next(replies)["name"] == "not held up"


def test_sigterm_answers_what_was_read_and_stores_the_running_turn(site, model, socket_transport):
    listening = site.listen(socket_transport)
    client = listening.connect()
    listening.dial()  # one that never finishes its handshake
    thread_id = client.start("one")
    model.stall("half")
    turn_id = client.begin_streaming(thread_id, "slow")
    pending = [client.send("thread/read", threadId=thread_id) for _ in range(20)]

    assert listening.stop(signal.SIGTERM) == 0

    assert all("result" in client.reply(request_id) for request_id in pending)
    assert client.end_of(turn_id)["status"] == "interrupted"
    assert client.websocket.close_code == 1001
    assert b'"outcome":"interrupted"' in site.rollout(thread_id).read_bytes()


def test_sigterm_does_not_wait_for_a_client_that_does_not_read(site, model):
    listening = site.listen("unix")
    reader = listening.connect()
    thread_id = reader.start("one")
    deaf = deaf_subscriber(listening, thread_id)
    model.script(opens(), delta("x" * limits.MIB), model.gate())  # too little to be dropped for

    deaf.sendall(line(3, "turn/start", {"threadId": thread_id, "input": text_input("flood")}))
    reader.notice("item/agentMessage/delta", delta="x" * limits.MIB)

    assert listening.stop(signal.SIGTERM) == 0
    assert "dropped" not in listening.stderr
    assert b'"outcome":"interrupted"' in site.rollout(thread_id).read_bytes()
