"""MCP servers that a thread must have."""

from tests.support import mcp_plain


def test_no_thread_opens_while_a_required_server_cannot_start(site):
    gate = site.root / "gate"
    table = f"required = true\nenv = {{ GATE = '{gate}' }}\n"
    site.config.write_text(site.config.read_text() + mcp_plain.TOML + table)
    server = site.spawn()
    thread_id = server.start("one")
    gate.write_text("fail")
    server.call("thread/resume", threadId=thread_id)
    server = site.restart(server)

    named = {"threadId": thread_id}
    for method, params in [("thread/start", {}), ("thread/resume", named), ("thread/fork", named)]:
        assert "required MCP servers" in server.refusal(method, **params).message
    assert (server.listed(), server.call("thread/loaded/list")["data"]) == ([thread_id], [])

    gate.unlink()
    server.call("thread/resume", **named)
    assert server.turn(server.fork(thread_id)["id"], "two")["status"] == "completed"
