"""Runs the ACP agent for one editor on stdio. Nothing that this module imports is slow to load."""

from typing import TYPE_CHECKING

from threadfork import __version__
from threadfork.config.layers import at
from threadfork.config.source import ConfigSource
from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.rpc import envelope
from threadfork.rpc.connection import Connection
from threadfork.rpc.envelope import Rejected, Request
from threadfork.rpc.server import has_left, importing, stdio_connection

if TYPE_CHECKING:
    from threadfork.acp.commands import RunCommand

VERSION = 1
HOW_TO_SET_UP = (
    "Run `threadfork init` in a terminal to choose a model. A provider's key goes in the "
    "environment that the editor gives this agent; `threadfork login` stores OpenAI's."
)

_SESSIONS = ("list", "resume", "close", "delete", "fork", "title", "additionalDirectories")
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "audio": False, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": False},
    "sessionCapabilities": {name: dict[str, object]() for name in _SESSIONS},
}
CHECK_AGAIN = {"id": "config", "name": "Use threadfork's config", "description": HOW_TO_SET_UP}
_IN_A_TERMINAL = {"type": "terminal", "id": "init", "name": "Choose a model", "args": ["--setup"]}


async def serve_stdio(config: ConfigSource, run_command: "RunCommand") -> None:
    """Answer `initialize` first, and only then load the rest of the server."""
    began_ms = now_ms()
    async with stdio_connection() as connection:
        hello = await _greet(connection)
        if hello is None or await has_left(connection):
            return
        with importing():
            from threadfork.acp.agent import Agent
            from threadfork.rpc.session import running
        async with running(config, began_ms) as manager:
            await Agent(connection, manager, hello, run_command).serve()


async def _greet(connection: Connection) -> JsonObject | None:
    """Answer messages up to `initialize`, and return its params. None if the input ends first."""
    while message := await connection.take():
        hello = None
        match message:
            case Request(method="initialize", params={"protocolVersion": int()} as hello):
                reply = {"id": message.id, "result": _result(hello)}
            case Request(method="initialize"):
                problem = "Invalid params: protocolVersion must be an integer"
                code = envelope.INVALID_PARAMS
                reply = Rejected(message.id, code, problem, "invalid-params").reply()
            case Request():
                code = envelope.INVALID_REQUEST
                reply = Rejected(message.id, code, "Not initialized", "not-initialized").reply()
            case Rejected():
                reply = message.reply()
            case _:
                continue
        connection.outbox.put(envelope.encode(reply, tagged=True))
        if hello:
            return dict(hello)
    return None


def _result(hello: object) -> JsonObject:
    """Whichever version was asked for, name ours. An editor that lacks it then leaves."""
    has_terminal = at(hello, ("clientCapabilities", "auth", "terminal")) is True
    return {
        "protocolVersion": VERSION,
        "agentInfo": {"name": "threadfork", "version": __version__},
        "agentCapabilities": _CAPABILITIES,
        "authMethods": [*[_IN_A_TERMINAL] * has_terminal, CHECK_AGAIN],
    }
