"""`threadfork mcp`: the MCP servers of the config."""

import re
import shlex
import webbrowser

import anyio
import click

from threadfork.cli.client import fresh_settings, served
from threadfork.cli.errors import Failure
from threadfork.cli.options import (
    config_source,
    feature_flags,
    given_home,
    home_options,
    json_option,
)
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import can_ask, note, print_json, say, table
from threadfork.config.home import find_home
from threadfork.config.schema import McpServerConfig
from threadfork.config.secrecy import looks_secret, public
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.tools.mcp.logins import LoginFile
from threadfork_client import Client
from threadfork_protocol import methods
from threadfork_protocol.mcp import McpServerOauthLoginParams

_HIDDEN = "[hidden]"


@click.group()
def mcp() -> None:
    """Work with the MCP servers of the config."""


@mcp.command("list")
@json_option("the servers, in Codex's shape,")
@home_options
@feature_flags
def list_servers(as_json: bool) -> None:
    """List the MCP servers that a thread in this folder has, without starting them.

    The values of variables and headers are hidden, and so is a URL's path.
    """
    servers = _servers()
    rows = [_row(name, servers[name]) for name in sorted(servers)]
    if as_json:
        print_json(rows)
    elif rows:
        table(["NAME", "STATE", "SERVER"], [list(map(one_line, _cells(row))) for row in rows])
    else:
        note("The config has no [mcp_servers.NAME] table.")


@mcp.command("login")
@click.argument("name")
@click.option("--scopes", help="What to ask for, with commas between.")
@served
async def log_in(client: Client, name: str, scopes: str | None) -> None:
    """Log in to the remote MCP server NAME, in a browser on this machine."""
    params = McpServerOauthLoginParams(name=name, scopes=scopes.split(",") if scopes else None)
    with client.notifications() as notices:
        url = (await client.request(methods.MCP_OAUTH_LOGIN, params)).authorization_url
        note("Log in at this page:")
        say(one_line(url))
        if can_ask():
            await anyio.to_thread.run_sync(webbrowser.open, url)
        async for notice in notices:
            if ended := notice.read(methods.MCP_OAUTH_LOGIN_COMPLETED):
                if ended.error:
                    raise Failure(ended.error)
                note(f"Logged in to {one_line(name)}.")
                return
    raise Failure("the server ended before the login did")


@mcp.command("logout")
@click.argument("name")
@home_options
def log_out(name: str) -> None:
    """Delete the tokens of the MCP server NAME from this machine."""
    if (server := _servers().get(name)) is None or not _login(name, server).read():
        raise Failure(f"you are not logged in to an MCP server named {name}")
    _login(name, server).remove()
    note(f"Logged out of {one_line(name)}.")


def _servers() -> dict[str, McpServerConfig]:
    try:
        return config_source().load(cwd=str(fresh_settings()["cwd"])).mcp_servers
    except Refusal as refusal:
        raise Failure(refusal.message) from None


def _login(name: str, server: McpServerConfig) -> LoginFile:
    return LoginFile(find_home(given_home()), name, server.url or "")


def _row(name: str, server: McpServerConfig) -> JsonObject:
    given = server.model_fields_set
    has_timeout = given & {"startup_timeout_sec", "startup_timeout_ms"}
    without_token = "o_auth" if _login(name, server).read() else "unsupported"
    has_token = server.enabled and server.url and server.bearer_token_env_var
    return {
        "name": name,
        "enabled": server.enabled and not server.fault,
        "disabled_reason": server.fault,
        "transport": _transport(server),
        "startup_timeout_sec": server.startup_seconds if has_timeout else None,
        "tool_timeout_sec": server.tool_timeout_sec if "tool_timeout_sec" in given else None,
        "auth_status": "bearer_token" if has_token else without_token,
    }


def _transport(server: McpServerConfig) -> JsonObject:
    shown = public({"mcp_servers": {"": {"url": server.url, "command": server.command}}})
    if server.url:
        return {
            "type": "streamable_http",
            "url": shown["mcp_servers"][""].get("url", _HIDDEN),
            "bearer_token_env_var": server.bearer_token_env_var,
            "http_headers": dict.fromkeys(server.http_headers, _HIDDEN) or None,
            "env_http_headers": server.env_http_headers or None,
        }
    before = ["", *server.args]
    return {
        "type": "stdio",
        "command": shown["mcp_servers"][""].get("command", _HIDDEN),
        "args": list(map(_argument, before, server.args)),
        "env": dict.fromkeys(server.env, _HIDDEN) or None,
        "env_vars": server.env_vars,
        "cwd": server.cwd,
    }


def _argument(before: str, argument: str) -> str:
    """An argument, unless it or the option that it belongs to looks secret."""
    named = re.match(r"([\w-]+)[=:]", argument) or re.fullmatch(r"-([\w-]+)", before)
    is_secret = looks_secret(named[1].replace("-", "_") if named else "", argument)
    return _HIDDEN if is_secret else argument


def _cells(row: JsonObject) -> list[str]:
    way = row["transport"]
    state = row["disabled_reason"] or ("enabled" if row["enabled"] else "disabled")
    return [row["name"], state, way.get("url") or shlex.join([way["command"], *way["args"]])]
