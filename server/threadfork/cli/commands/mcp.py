"""`threadfork mcp`: the MCP servers of the config."""

import re
import shlex

import click

from threadfork.cli.client import fresh_settings
from threadfork.cli.errors import Failure
from threadfork.cli.options import config_source, feature_flags, home_options, json_option
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import note, print_json, table
from threadfork.config.schema import McpServerConfig
from threadfork.config.secrecy import looks_secret, public
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal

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
    try:
        servers = config_source().load(cwd=str(fresh_settings()["cwd"])).mcp_servers
    except Refusal as refusal:
        raise Failure(refusal.message) from None
    rows = [_row(name, servers[name]) for name in sorted(servers)]
    if as_json:
        print_json(rows)
    elif rows:
        table(["NAME", "STATE", "SERVER"], [list(map(one_line, _cells(row))) for row in rows])
    else:
        note("The config has no [mcp_servers.NAME] table.")


def _row(name: str, server: McpServerConfig) -> JsonObject:
    given = server.model_fields_set
    has_timeout = given & {"startup_timeout_sec", "startup_timeout_ms"}
    has_token = server.enabled and server.url and server.bearer_token_env_var
    return {
        "name": name,
        "enabled": server.enabled and not server.fault,
        "disabled_reason": server.fault,
        "transport": _transport(server),
        "startup_timeout_sec": server.startup_seconds if has_timeout else None,
        "tool_timeout_sec": server.tool_timeout_sec if "tool_timeout_sec" in given else None,
        "auth_status": "bearer_token" if has_token else "unsupported",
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
