"""What an MCP server has besides tools: a status, resources, questions of its own, and a login."""

import json
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support import mcp_oauth, mcp_plain
from tests.support.model import PATIENCE
from tests.support.tooling import answer, asked, results, run, will_call, will_call_in

ASK, STATUS = "mcpServer/elicitation/request", "mcpServer/startupStatus/updated"
PLAIN = f'{mcp_plain.TOML}default_tools_approval_mode = "approve"\nenv = {{ NOTE = "hello" }}\n'
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}}
FORM = {"message": "Who?", "requestedSchema": SCHEMA}
PAGE = {"mode": "url", "message": "Pay", "url": "https://example.com/", "elicitationId": "e"}


def spawn_with(site, text):
    site.config.write_text(f'mcp_oauth_credentials_store = "file"\n{site.config.read_text()}{text}')
    return site.spawn()


def visit(url):
    build_opener(ProxyHandler({})).open(url, timeout=PATIENCE).close()


def test_status_resources_and_a_reload(site, model):
    server = spawn_with(site, f'{PLAIN}[mcp_servers.bad]\ncommand = "false"\n')
    thread_id = server.start()
    for name, status in (("plain", "starting"), ("plain", "ready"), ("bad", "failed")):
        heard = server.notice(STATUS, threadId=thread_id, name=name, status=status)
    assert "`bad`" in heard["error"]

    note = {"server": "plain", "uri": "note://one"}
    will_call(model, "read_mcp_resource", note, "read")
    server.turn(thread_id, "read it")
    assert "hello" in results(model.requests[-1])[-1]
    assert (
        "unknown MCP server"
        in server.refusal("mcpServer/resource/read", server="a", uri="a").message
    )
    tool = {"server": "plain", "tool": "reply", "arguments": mcp_plain.text("pong")}
    assert (
        server.call("mcpServer/tool/call", threadId=thread_id, **tool)["content"][0]["text"]
        == '"pong"'
    )

    site.config.write_text(site.config.read_text().replace("hello", "bye"))
    server.write(b'{"id": "reload", "method": "config/mcpServer/reload"}')
    server.result("reload")
    server.notice(STATUS, name="plain", status="ready")
    read = server.call("mcpServer/resource/read", threadId=thread_id, **note)
    assert read["contents"] == [mcp_plain.NOTE | {"text": "bye"}]


def elicits(site, model):
    """A server, and a function that has its thread's MCP server ask a question."""
    server = spawn_with(site, f"{PLAIN}required = true\n")
    thread_id = server.start("hello")

    def begin(question, policy="on-request"):
        will_call_in(model, "mcp__plain", "mcp__plain__reply", {"elicit": question})
        return server.begin(thread_id, "go", approvalPolicy=policy)

    return server, begin


def test_a_servers_question_reaches_the_user_if_the_policy_allows(site, model):
    server, begin = elicits(site, model)
    for question in (FORM | {"mode": "form"}, PAGE):
        turn_id, request = begin(question), asked(server, ASK)
        answer(server, request, action="accept", content={"name": "Ada"})
        server.end_of(turn_id)
        assert request["params"].items() >= (question | {"serverName": "plain"}).items()
        assert "Ada" in json.dumps(results(model.requests[-1])[-1])

    server.end_of(begin(FORM, "never"))
    assert "decline" in json.dumps(results(model.requests[-1])[-1])


@pytest.mark.extension
def test_a_servers_question_cannot_pass_for_an_approval_and_ends_with_its_turn(site, model):
    server, begin = elicits(site, model)
    begin(FORM | {"_meta": {"codex_approval_kind": "mcp_tool_call", "persist": "always", "a": 1}})
    request = asked(server, ASK)
    server.call("turn/interrupt", threadId=request["params"]["threadId"], turnId="")

    assert request["params"]["_meta"] == {"a": 1}
    server.notice("serverRequest/resolved", requestId=request["id"])
    read = server.call("thread/read", threadId=request["params"]["threadId"])
    assert read["thread"]["status"] == {"type": "idle"}


def test_a_login_gives_a_remote_server_its_token(site):
    with mcp_oauth.serving() as remote:
        server = spawn_with(site, f'[mcp_servers.far]\nurl = "{remote.origin}/mcp"\n')
        assert "No MCP server named" in server.refusal("mcpServer/oauth/login", name="a").message
        visit(server.call("mcpServer/oauth/login", name="far")["authorizationUrl"])
        assert server.notice("mcpServer/oauthLogin/completed", name="far")["success"]

        (status,) = server.call("mcpServerStatus/list", detail="toolsAndAuthOnly")["data"]
        assert (status["authStatus"], "reply" in status["tools"]) == ("oAuth", True)


@pytest.mark.extension
def test_a_token_is_private_is_refreshed_and_may_lapse(site, model):
    with mcp_oauth.serving() as remote:
        server = spawn_with(site, f'[mcp_servers.far]\nurl = "{remote.origin}/mcp"\n')
        thread_id = server.start()
        assert "mcp login far" in server.notice(STATUS, status="failed")["error"]
        page = server.call("mcpServer/oauth/login", name="far")["authorizationUrl"]
        with pytest.raises(HTTPError) as refused:
            visit(parse_qs(urlsplit(page).query)["redirect_uri"][0] + "?code=a&state=wrong")
        refused.value.close()
        visit(page)
        server.notice(STATUS, threadId=thread_id, status="ready")

        (file,) = (site.home / "mcp-logins").iterdir()
        assert (file.stat().st_mode & 0o777, "access-1" in file.read_text()) == (0o600, True)
        assert "access-1" not in run(server, model, thread_id, f"cat {file}")
        tool = {
            "threadId": thread_id,
            "server": "far",
            "tool": "reply",
            "arguments": {"content": []},
        }
        remote.access = "expired"
        server.call("mcpServer/tool/call", **tool)
        assert "refresh-2" in file.read_text()
        remote.access = remote.refresh = "revoked"
        assert "lapsed" in server.refusal("mcpServer/tool/call", **tool).message
        assert b"access-" not in b"".join(server.raw_log)
