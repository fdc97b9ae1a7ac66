"""An MCP server on the SDK. Given a listening socket's descriptor and a token, it serves HTTP.

There it wants the token, and at /modern it refuses the handshake, as a server of only the newest
protocol does. After a POST to /forget/STATUS, it answers the sessions so far with that status.
"""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import JSONResponse

server = MCPServer("sdk", version="2", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "hi", name="grown")
    await context.notify_tools_changed()
    return "ok"


@server.resource("note://one")
def note() -> str:
    return "hello"


@server.resource("note://by/{name}")
def note_by(name: str) -> str:
    return name


def guarded(app):
    sessions = {}  # the status for each that is forgotten, or None

    async def serve(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        headers = dict(scope["headers"])
        if headers.get(b"authorization") != f"Bearer {sys.argv[2]}".encode():
            return await JSONResponse({}, 401)(scope, receive, send)
        if scope["path"].startswith("/forget/"):
            sessions.update(dict.fromkeys(sessions, int(scope["path"][-3:])))
            return await JSONResponse({})(scope, receive, send)
        if (session := headers.get(b"mcp-session-id")) and sessions.setdefault(session):
            unknown = JSONResponse({"error": "No valid session ID"}, sessions[session])
            return await unknown(scope, receive, send)
        if scope["path"] == "/modern" and b"mcp-method" not in headers:
            refusal = {"jsonrpc": "2.0", "id": 0, "error": {"code": -32022, "message": "too old"}}
            return await JSONResponse(refusal, 400)(scope, receive, send)
        return await app(scope | {"path": "/mcp"}, receive, send)

    return serve


if __name__ == "__main__":
    if sys.argv[1:]:
        config = uvicorn.Config(guarded(server.streamable_http_app()), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
