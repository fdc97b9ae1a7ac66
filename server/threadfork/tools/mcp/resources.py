"""The tools by which the model lists and reads the resources of MCP servers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import anyio

from threadfork import jsontext
from threadfork.history.items import ExternalCall, Part, Text
from threadfork.models.model import ToolSpec
from threadfork.tools.events import McpApproval
from threadfork.tools.mcp.calls import elicit, parts_of, permit_call
from threadfork.tools.mcp.connection import Connection
from threadfork.tools.mcp.server import McpFailure
from threadfork.tools.results import clip_parts
from threadfork.tools.tool import Arguments, Invocation, Tool, ToolError


class _Request(Arguments):
    server: str
    uri: str = ""


@dataclass(frozen=True, slots=True)
class _ResourceTool:
    spec: ToolSpec
    servers: dict[str, Connection]
    work: Callable[[Invocation, Connection, str], Awaitable[Sequence[Part]]]

    async def run(self, call: Invocation) -> Sequence[Part]:
        given, name = call.parse(_Request), self.spec.name
        if (server := self.servers.get(given.server)) is None:
            raise ToolError(f"The servers that have resources are: {', '.join(self.servers)}.")
        call.track(item := ExternalCall(call.id, "mcp", server.name, name, call.arguments))
        try:
            if server.config.approval_mode(name) == "prompt":  # the other modes let reads through
                listed = {"name": name, "description": self.spec.description}
                question = McpApproval(call.id, server.name, listed, call.arguments, False)
                await permit_call(call, question, key=(server, name))
            parts = clip_parts(await self.work(call, server, given.uri))
        except (McpFailure, ToolError) as error:
            call.track(replace(item, status="failed", parts=(Text(str(error)),)))
            raise ToolError(str(error)) from None
        call.track(replace(item, status="completed", parts=parts))
        return parts


def resource_tools(connections: Sequence[Connection]) -> list[Tool]:
    servers = {each.name: each for each in connections}
    server = {"server": {"type": "string", "enum": list(servers)}}
    listing = ToolSpec(
        "list_mcp_resources",
        "List the documents and data that an MCP server offers, and its templates for more URIs.",
        {"type": "object", "properties": server, "required": ["server"]},
    )
    address = server | {"uri": {"type": "string"}}
    reading = ToolSpec(
        "read_mcp_resource",
        "Read one resource of an MCP server.",
        {"type": "object", "properties": address, "required": ["server", "uri"]},
    )
    return [_ResourceTool(listing, servers, _list), _ResourceTool(reading, servers, _read)]


async def _list(call: Invocation, server: Connection, uri: str) -> Sequence[Part]:
    status = await server.status(with_resources=True)
    if status.error:
        raise McpFailure(f"the server is down: {status.error}")
    found = {"resources": status.resources, "resourceTemplates": status.resource_templates}
    return [Text(jsontext.dumps(found).decode())]


async def _read(call: Invocation, server: Connection, uri: str) -> Sequence[Part]:
    result = await server.read(uri, partial(elicit, call, server.name))
    blocks = [{"type": "resource", "resource": each} for each in result["contents"]]
    return await anyio.to_thread.run_sync(parts_of, {"content": blocks})  # images may be large
