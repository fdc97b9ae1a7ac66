"""Approvals and tools: the caller's functions, which answer the server's requests."""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, cast, get_args

import anyio
from pydantic import TypeAdapter, validate_call
from pydantic_core import to_json

from threadfork_protocol.actions import DynamicToolText, FileUpdateChange
from threadfork_protocol.base import JsonObject
from threadfork_protocol.starting import DynamicToolSpec
from threadfork_protocol.tools import ApprovalDecision, DynamicToolCallResponse


@dataclass(frozen=True)
class McpCall:
    """A call to an MCP server's tool. Unless `offers_session`, "acceptForSession" accepts once."""

    server: str
    tool: str
    arguments: JsonObject
    offers_session: bool


@dataclass(frozen=True)
class Approval:
    """The agent's request to run `command` in `cwd`, to make `changes`, or to make `mcp_call`.

    Only one of the three is set. `reason` may be the model's own words. If a sub-agent asks,
    `thread_id` is its own, and `parent_thread_id` and `agent_name` are set.
    """

    thread_id: str
    turn_id: str
    item_id: str
    reason: str | None = None
    command: str | None = None
    cwd: str | None = None
    changes: list[FileUpdateChange] = field(default_factory=list)
    mcp_call: McpCall | None = None
    parent_thread_id: str | None = None
    agent_name: str | None = None
    prefix: list[str] | None = None  # of the command, which "acceptAlways" saves as a rule


Decision = Literal[ApprovalDecision, "acceptAlways"]
OnApproval = Callable[[Approval], Decision | bool | Awaitable[Decision | bool]]


@dataclass(frozen=True)
class ToolCall:
    """Who is calling a tool. A parameter of this type gets it, and the model never sees that one.

    `cwd` is the calling thread's folder, which for a fork with a workspace is in there.
    """

    thread_id: str
    turn_id: str
    item_id: str
    cwd: str


def _call_parameters(function: Callable[..., Any]) -> list[str]:
    """The names of the parameters that take a `ToolCall`."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a built-in function
        return []
    scope = getattr(inspect.unwrap(function), "__globals__", {"ToolCall": ToolCall})
    names = []
    for name, parameter in parameters.items():
        hint = parameter.annotation
        with suppress(Exception):  # a quoted type may exist only for the type checker
            hint = eval(hint, scope) if isinstance(hint, str) else hint
        if hint in (ToolCall, ToolCall | None):
            names.append(name)
    return names


@dataclass(frozen=True)
class Tool:
    """A function that the model may call, with its arguments as keywords."""

    name: str
    description: str
    input_schema: JsonObject
    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Tool":
        """Make a tool of a function. Its annotations give the schema, and check the arguments."""
        schema = TypeAdapter(cast(Any, function)).json_schema()
        if schema.get("type") != "object":
            raise TypeError(f"the tool {function.__name__} must take its arguments by keyword")
        for name in _call_parameters(function):
            del schema["properties"][name]
            schema["required"] = [each for each in schema.get("required", ()) if each != name]
            schema["$defs"].pop(ToolCall.__name__, None)
        if schema.get("$defs") == {}:
            del schema["$defs"]
        described = inspect.getdoc(function) or function.__name__
        return cls(function.__name__, described, schema, validate_call(function))

    @property
    def spec(self) -> DynamicToolSpec:
        return DynamicToolSpec(
            name=self.name, description=self.description, input_schema=self.input_schema
        )


Tools = Iterable[Tool | Callable[..., Any]]


@dataclass(frozen=True)
class Callbacks:
    """The approval callback and the tools of one thread. Its forks and sub-agents inherit them.

    With None for `tools`, this client has not said which they are, so the stored ones stand.
    """

    on_approval: OnApproval | None = None
    tools: Mapping[str, Tool] | None = None

    @property
    def specs(self) -> list[DynamicToolSpec] | None:
        return None if self.tools is None else [tool.spec for tool in self.tools.values()]

    def changed(self, tools: Tools | None, on_approval: OnApproval | None = None) -> "Callbacks":
        """These callbacks, with each one that is given in place of its own."""
        on_approval = on_approval or self.on_approval
        if tools is None:
            return Callbacks(on_approval, self.tools)
        described = [tool if isinstance(tool, Tool) else Tool.of(tool) for tool in tools]
        if len(named := {tool.name: tool for tool in described}) < len(described):
            raise ValueError("two tools have the same name")
        return Callbacks(on_approval, named)


async def decide(on_approval: OnApproval, approval: Approval) -> Decision:
    decision: Decision | bool = await run_callback(partial(on_approval, approval))
    if isinstance(decision, bool):
        return "accept" if decision else "decline"
    if decision not in (known := get_args(Decision)):
        raise TypeError(f"on_approval must return a bool or one of {known}, not {decision!r}")
    return decision


async def call_tool(
    tool: Tool, arguments: Any, caller: Callable[[], Awaitable[ToolCall]]
) -> DynamicToolCallResponse:
    """Run a tool. The model is told of a failure, so that it can try something else."""
    try:
        ours = {name: await caller() for name in _call_parameters(tool.function)}
        result = await run_callback(partial(tool.function, **(arguments or {}) | ours))
        text = result if isinstance(result, str) else to_json(result).decode()
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
        return DynamicToolCallResponse(success=False, error_message=problem)
    return DynamicToolCallResponse(success=True, content_items=[DynamicToolText(text=text)])


async def run_callback(function: Callable[[], Any]) -> Any:
    result = function() if inspect.iscoroutinefunction(function) else await _in_thread(function)
    return await result if inspect.isawaitable(result) else result


async def _in_thread(function: Callable[[], Any]) -> Any:
    """Run a function in a daemon thread. In anyio's pool, a stuck one would keep Python alive."""
    outcome: Future[Any] = Future()
    done, loop = anyio.Event(), anyio.lowlevel.current_token()

    def work() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException as error:  # such as SystemExit, which must not end the reader
            outcome.set_exception(RuntimeError(f"the callback raised {error!r}"))
        with suppress(RuntimeError):  # the loop has ended
            anyio.from_thread.run_sync(done.set, token=loop)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    await done.wait()
    return outcome.result()
