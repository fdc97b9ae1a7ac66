"""The handshake, framing, and bad input of every kind."""

import json

import pytest

from tests.support.wire import text_input


def error_for(server, line):
    server.write(line)
    reply = server.take(lambda message: "error" in message)
    assert server.call("thread/loaded/list")["data"] == [], "the server goes on"
    return reply["id"], reply["error"]["code"]


@pytest.mark.every_transport
def test_the_handshake_comes_first_and_once(site):
    server = site.spawn(initialize=False)

    early = server.refusal("thread/list")
    hello = server.initialize()

    assert (early.code, early.message) == (-32600, "Not initialized")
    assert hello["userAgent"].startswith("tests/0.177.3 (")
    again = server.refusal("initialize", clientInfo={"name": "tests", "version": "1"})
    assert again.message == "Already initialized"


@pytest.mark.every_transport
def test_ids_come_back_as_they_were_sent(server):
    for request_id in (0, -7, "0", "", "ü"):
        server.write(
            json.dumps({"id": request_id, "method": "thread/loaded/list", "params": {}}).encode()
        )
        assert server.reply(request_id)["result"]["data"] == []


def test_unknown_fields_and_nulls_are_accepted(server):
    nulls = dict.fromkeys(("cwd", "model", "config", "ephemeral", "sandbox", "approvalPolicy"))

    thread_id = server.start(persistExtendedHistory=True, **nulls)

    assert server.turn(thread_id, "one", effort=None, protocolVersion=3)["status"] == "completed"


def test_a_client_can_opt_out_of_notifications(site):
    server = site.spawn(optOutNotificationMethods=["item/agentMessage/delta"])

    server.start("one")

    assert server.notices("item/agentMessage/delta") == []
    assert len(server.notices("item/completed")) == 2


@pytest.mark.extension
@pytest.mark.every_transport
def test_jsonrpc_is_sent_only_to_a_client_that_sends_it(server):
    server.start("one")
    assert not [message for message in server.log if "jsonrpc" in message]

    server.write(b'{"jsonrpc": "2.0", "id": "tagged", "method": "thread/start"}')

    thread_id = (reply := server.reply("tagged"))["result"]["thread"]["id"]
    assert reply["jsonrpc"] == "2.0"
    assert server.take(lambda m: "method" in m and thread_id in json.dumps(m))["jsonrpc"] == "2.0"


@pytest.mark.extension
@pytest.mark.every_transport
def test_what_is_not_a_request_gets_its_error(server):
    deep = b'{"id":"deep","method":"thread/list","params":{"x":%b}}'
    for line, expected in [
        (b"{not json", (None, -32700)),
        (b'{"id": 1, "method": "thread/list", "params": {"x": NaN}}', (None, -32700)),
        (b'[{"id": 1, "method": "thread/list"}]', (None, -32600)),
        (b"[]", (None, -32600)),
        (b"42", (None, -32600)),
        (b'{"id": "a"}', ("a", -32600)),
        (b'{"id": "b", "method": 5}', ("b", -32600)),
        (b'{"id": "c", "method": "thread/list", "jsonrpc": "1.0"}', ("c", -32600)),
        (b'{"id": true, "method": "thread/list"}', (None, -32600)),
        (b'{"id": null, "method": "thread/list"}', (None, -32600)),
        (b'{"id": "d", "method": "no/such"}', ("d", -32601)),
        (b'{"id": "e", "method": "thread/list", "params": [1]}', ("e", -32602)),
        (deep % (b"[" * 127 + b"]" * 127), ("deep", -32600)),
        (deep % (b"[" * 100_000 + b"]" * 100_000), ("deep", -32600)),
    ]:
        assert error_for(server, line) == expected, line[:80]
    server.write(deep % (b"[" * 126 + b"]" * 126))
    assert "result" in server.reply("deep")


@pytest.mark.extension
def test_wrong_params_name_the_field(server):
    thread_id = server.start()
    for method, params, field in [
        ("thread/read", {}, "threadId"),
        ("thread/fork", {}, "threadId"),
        ("thread/read", {"threadId": thread_id, "includeTurns": "yes"}, "includeTurns"),
        ("thread/list", {"limit": -1}, "limit"),
        ("thread/list", {"sortKey": "size"}, "sortKey"),
        ("thread/start", {"sandbox": "none"}, "sandbox"),
        ("turn/start", {"threadId": thread_id, "input": "hello"}, "input"),
        ("turn/start", {"threadId": thread_id, "input": [{"type": "text"}]}, "text"),
    ]:
        refusal = server.refusal(method, **params)
        assert refusal.code == -32602
        assert field in refusal.message


@pytest.mark.every_transport
def test_notifications_and_stray_replies_get_no_reply(server):
    server.write(b'{"method": "initialized"}')
    server.write(b'{"method": "no/such", "params": {}}')
    server.write(b'{"id": 99, "result": {}}')
    server.call("thread/loaded/list")

    assert len([message for message in server.log if "method" not in message]) == 2


@pytest.mark.extension
@pytest.mark.every_transport
def test_text_round_trips_and_only_what_is_invalid_is_replaced(server, site, model):
    text = "nul \0 lines \u2028\u2029\x85\r\n emoji \U0001f600 escape \x1b[2J"
    thread_id = server.start()

    server.turn(thread_id, text_input(text + " lone \ud800"))

    expected = text + " lone \ufffd"
    assert model.requests[0].conversation == [expected]
    assert "\U0001f600".encode() in site.rollout(thread_id).read_bytes()
    server = site.restart(server)
    assert server.texts(thread_id) == [expected, f"re: {expected}"]
    assert all(len(line.decode().splitlines()) == 1 for line in server.raw_log)


@pytest.mark.extension
def test_an_empty_list_stands_for_no_params_as_lua_clients_send_it(server):
    server.write(b'{"id": "lua", "method": "getAuthStatus", "params": []}')

    assert server.reply("lua")["result"]["requiresOpenaiAuth"] is False
