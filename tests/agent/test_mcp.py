"""MCP servers, through the running server."""

from tests.support import mcp_plain
from tests.support.tooling import items_of, offered, results, will_call

PLAIN = mcp_plain.table(default_tools_approval_mode="approve")


def test_a_servers_tool_is_called_and_a_dead_server_is_reported_and_blocks_nothing(server, model):
    config = {"mcp_servers": {"plain": PLAIN, "dead": {"command": "/no/such/program"}}}
    content = [{"type": "text", "text": "pong"}]
    will_call(model, "mcp__plain__reply", {"content": content})

    thread_id = server.start("go", config=config)

    assert results(model.requests[-1]) == ["pong"]
    (item,) = items_of(server, thread_id, "mcpToolCall")
    assert (item["server"], item["tool"], item["result"]["content"]) == ("plain", "reply", content)
    assert "`dead` failed" in server.notice("warning")["message"]
    dead, plain = server.call("mcpServerStatus/list", threadId=thread_id)["data"]
    assert (dead["runtimeStatus"], "reply" in plain["tools"]) == ("failed", True)
    assert server.call("mcpServerStatus/list")["data"] == []


def test_many_tools_are_searched_for_and_a_fork_inherits_the_selection(server, model):
    config = {"mcp_servers": dict.fromkeys("abc", PLAIN)}
    will_call(model, "tool_search", {"query": "mcp__b__reply"})
    thread_id = server.start("go", config=config)

    server.turn(server.fork(thread_id)["id"], "again")

    first, *_, last = (offered(seen) for seen in model.requests)
    assert (first[-1], last) == ("tool_search", [*first, "mcp__b__reply"])
