"""Offers an MCP server's tools to the model, and runs a call once it is approved.

No sandbox confines a server, so the approval is the only check.
"""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import anyio

from threadfork import jsontext, limits
from threadfork.config.schema import ApprovalMode
from threadfork.history.images import image_from_url
from threadfork.history.items import ExternalCall, Part, Text, text_of
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.models.model import ToolSpec
from threadfork.refusal import Refusal
from threadfork.tools.events import McpApproval, McpElicitation, Warned
from threadfork.tools.mcp.connection import Connection
from threadfork.tools.mcp.server import McpFailure, redact
from threadfork.tools.mcp.specs import parameters, tool_names
from threadfork.tools.results import clip, clip_parts
from threadfork.tools.tool import Invocation, ToolError


@dataclass(frozen=True, slots=True)
class McpTool:
    spec: ToolSpec
    connection: Connection
    listed: JsonObject  # as the server lists it

    @property
    def name(self) -> str:
        """The server's own name for it."""
        return str(self.listed["name"])

    @property
    def guide(self) -> str:
        server = self.connection
        said = clip(server.instructions.strip(), limits.MCP_DESCRIPTION_BYTES)
        return said and f"The MCP server `{server.name}` says this about all its tools:\n{said}"

    async def run(self, call: Invocation) -> Sequence[Part]:
        server = self.connection
        item = ExternalCall(call.id, "mcp", server.name, self.name, call.arguments)
        call.track(item)
        try:
            await self._permit(call)
            result = await self._call(call)
        except ToolError as error:  # the protocol has no "declined" for this kind of item
            call.track(replace(item, status="failed", parts=(Text(str(error)),)))
            raise
        parts = await anyio.to_thread.run_sync(parts_of, result)  # images may be large
        if not result.get("isError"):
            call.track(item := replace(item, status="completed", parts=clip_parts(parts)))
            return self._for_model(item.parts)
        said = Text(redact(text_of(parts), server.config) or "The tool gave no reason.")
        shown = clip_parts([said, *(part for part in parts if not isinstance(part, Text))])
        call.track(replace(item, status="failed", parts=shown))
        return self._for_model([Text("The tool failed."), *shown])

    async def _permit(self, call: Invocation) -> None:
        server = self.connection
        mode = server.config.approval_mode(self.name)
        if needs_approval(mode, self.listed.get("annotations", {})):
            listed = self.listed | {"description": self.spec.description}
            question = McpApproval(call.id, server.name, listed, call.arguments, mode == "auto")
            # A changed table makes another connection, so its tools are asked about again.
            await permit_call(call, question, key=(server, self.name))

    async def _call(self, call: Invocation) -> JsonObject:
        server = self.connection
        try:
            return await server.call(self.name, call.arguments, partial(elicit, call, server.name))
        except McpFailure as failure:
            message = f"The call to `{self.name}` of MCP server `{server.name}` failed: {failure}"
            raise ToolError(message) from None

    def _for_model(self, parts: Sequence[Part]) -> Sequence[Part]:
        tokens = self.connection.config.output_token_limit(self.name)
        text = text_of(parts)
        if tokens and (short := clip(text, tokens * limits.BYTES_PER_TOKEN)) != text:
            parts = [Text(short), *(part for part in parts if not isinstance(part, Text))]
        return clip_parts(parts)


def parts_of(result: JsonObject) -> list[Part]:
    blocks = result.get("content", [])
    parts = [part for part in map(_part, blocks) if part != Text("")]
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    structured = result.get("structuredContent")
    if structured is not None and not _repeats(texts, structured):
        parts.insert(0, Text(jsontext.dumps(structured).decode()))
    return parts


def _repeats(texts: list[str], structured: object) -> bool:
    """Whether a result's texts hold all of its structured content, as the spec advises."""
    values: list[object] = [*texts]
    for text in texts:
        with suppress(ValueError):
            values.append(jsontext.loads(text.encode()))
    # The Python SDK wraps what is no object, and gives each element of a list its own text.
    wrapped = [{"result": value} for value in (*values, texts, values[len(texts) :])]
    return bool(texts) and structured in (*values, *wrapped)


def _part(block: JsonObject) -> Part:
    match block:
        case {"type": "text", "text": str(text)}:
            return Text(text)
        case {"type": "image", "data": str(data)}:
            return _image(data)
        case {"resource": {"uri": str(uri), "text": str(text)}}:
            return Text(f"[{uri}]\n{text}")
        case {"resource": {"blob": str(data), "mimeType": str(kind)}} if kind.startswith("image/"):
            return _image(data)
        case {"resource": {"uri": str(uri)}}:
            return Text(f"[left out: the binary resource {uri}]")
        case {"type": "resource_link"}:
            return Text(jsontext.dumps(block).decode())
    return Text(f"[left out: {block['type']} content]")


def _image(data: str) -> Part:
    # The bytes alone decide the type: a false image would fail every later turn.
    try:
        return image_from_url(f"data:application/octet-stream;base64,{data}", None)
    except Refusal as refusal:
        return Text(f"[left out: {refusal.message}]")


def tools_of(connections: Sequence[Connection]) -> list[McpTool]:
    listed = [(each, tool) for each in connections for tool in each.tools if _is_for_models(tool)]
    names = tool_names([(connection.name, tool["name"]) for connection, tool in listed])
    return [
        McpTool(_spec(name, tool), connection, tool)
        for name, (connection, tool) in zip(names, listed, strict=True)
    ]


def _is_for_models(tool: JsonObject) -> bool:
    """False for a tool that only the user interface of an MCP App may call."""
    match tool:
        case {"_meta": {"ui": {"visibility": list(audiences)}}}:
            return "model" in audiences
    return True


def _spec(name: str, tool: JsonObject) -> ToolSpec:
    description = tool.get("description") or tool.get("title") or tool["name"]
    shortened = clip(description, limits.MCP_DESCRIPTION_BYTES)
    return ToolSpec(name, shortened, parameters(tool["inputSchema"]))


def needs_approval(mode: ApprovalMode, hints: JsonObject) -> bool:
    """Whether a tool with these annotations is put to the user. A missing hint means the worst."""
    return mode == "prompt" or (mode != "approve" and hints.get("readOnlyHint") is not True)


async def permit_call(call: Invocation, question: McpApproval, key: Hashable) -> None:
    """Return if the call may go ahead, or raise ToolError. `key` stands for the tool in a session.

    Unlike with a command, a granular policy always asks, and `cancel` does not stop the turn.
    """
    if key in call.approved:
        return
    if call.settings.approval_policy == "never":
        if not call.settings.sandbox.is_confined:
            return
        raise ToolError("This tool needs approval, and this thread never asks. Tell the user.")
    match await call.host.ask(question):
        case {"action": "accept", "_meta": {"persist": "session"}} if question.offers_session:
            call.approved.add(key)
        case {"action": "accept"}:
            pass
        case {"action": "cancel"}:
            raise ToolError("The user cancelled this.")
        case _:
            raise ToolError("The user declined this.")


async def elicit(call: Invocation, server: str, params: JsonObject) -> JsonObject:
    """Put a server's own question to the user, and return the answer in MCP's shape."""
    match call.settings.approval_policy:
        case "never" | {"granular": {"mcp_elicitations": False}}:
            why = "this thread's approval policy lets it ask none"
            call.host.emit(Warned(f"A question of MCP server `{server}` was declined: {why}."))
            return {"action": "decline"}
    # Clients take these keys to mean that the question is an approval of ours.
    meta = {k: v for k, v in params.get("_meta", {}).items() if not re.match("codex|persist", k)}
    shown = {"message": params["message"], "_meta": meta or None}
    if "url" not in params:
        shown |= {"mode": "form", "requestedSchema": params["requestedSchema"]}
    elif re.match("https?://", params["url"], re.I):
        visit = params.get("elicitationId") or new_id()
        shown |= {"mode": "url", "url": params["url"], "elicitationId": visit}
    else:
        return {"action": "decline"}
    match await call.host.ask(McpElicitation(server, shown)):
        case {"action": "accept", "content": dict(content)}:
            return {"action": "accept", "content": content}
        case {"action": "accept" | "cancel" as action}:
            return {"action": action}
    return {"action": "decline"}
