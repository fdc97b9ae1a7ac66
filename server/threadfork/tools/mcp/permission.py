"""Whether a call to an MCP tool needs the user's word. No sandbox confines a server."""

from collections.abc import Hashable

from threadfork.config.mcp import ApprovalMode
from threadfork.jsontext import JsonObject
from threadfork.tools.events import McpApproval
from threadfork.tools.tool import Invocation, ToolError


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
