"""The adapter to jsonrpcserver, and the registry of handlers.

The library routes a request and shapes its reply. It is given a message that is already parsed
and checked, because it loses the id of an invalid one, and it never sees an exception, whose text
it would send to the client.
"""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from jsonrpcserver import Error, Result, Success, async_dispatch_to_serializable
from pydantic import ValidationError

from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import envelope
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.base import WireModel

log = logging.getLogger(__name__)
P = TypeVar("P", bound=WireModel)
Handler = Callable[[Call, P], Awaitable[JsonObject]]

HANDLERS: dict[str, Any] = {}
_FAULTS_NAMED = 3


class DetailedRefusal(Refusal):
    """A refusal with more members of `error.data`, for the clients that read Codex's."""

    def __init__(self, refusal: Refusal, data: JsonObject) -> None:
        super().__init__(refusal.reason, refusal.message)
        self.data = data


def serves(method: methods.Request[P, Any]) -> Callable[[Handler[P]], Handler[P]]:
    """Register a handler. It returns plain JSON, which keeps pydantic off bulk history."""

    def register(handler: Handler[P]) -> Handler[P]:
        async def guarded(call: Call, raw_params: object) -> Result:
            try:  # Lua writes an empty table as []
                params = method.params.model_validate(
                    {} if raw_params in (None, []) else raw_params, by_name=False
                )
            except ValidationError as error:
                return Error(
                    envelope.INVALID_PARAMS, _describe(error), {"reason": "invalid-params"}
                )
            try:
                return Success(await handler(call, params))
            except Refusal as refusal:
                data = refusal.data if isinstance(refusal, DetailedRefusal) else {}
                data = {"reason": refusal.reason, **data}
                return Error(envelope.INVALID_REQUEST, refusal.message, data)
            except Exception:
                log.exception("%s failed", method.name)
                return Error(envelope.INTERNAL_ERROR, "Internal error; see the server's log")

        HANDLERS[method.name] = guarded
        return handler

    return register


async def dispatch(call: Call, request: envelope.Request) -> JsonObject:
    message = {"id": request.id, "method": request.method, "params": [request.params]}
    reply = cast(
        JsonObject,
        await async_dispatch_to_serializable(
            message, HANDLERS, context=call, deserializer=_as_is, validator=_as_is
        ),
    )
    if "result" in reply:
        return {"id": request.id, "result": reply["result"]}
    error = reply["error"]
    if error["code"] == envelope.METHOD_NOT_FOUND:
        return _not_served(request).reply()
    return {"id": request.id, "error": error}


def _not_served(request: envelope.Request) -> envelope.Rejected:
    text, reason = f"Method not found: {request.method}", "method-not-found"
    for prefix, service in methods.VENDOR_SERVICES.items():
        if request.method.startswith(prefix):
            text = f"{request.method}: threadfork does not offer this OpenAI service ({service})"
            reason = "vendor-service"
    return envelope.Rejected(request.id, envelope.METHOD_NOT_FOUND, text, reason)


def _as_is(message: Any) -> Any:
    return message


def _describe(error: ValidationError) -> str:
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:_FAULTS_NAMED]:
        # A union adds the name of each alternative to the location, such as `list[str]`.
        path = [str(part) for part in fault["loc"] if "[" not in str(part)]
        problem = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
        problem = problem.removeprefix("Value error, ")
        faults.append(f"{'.'.join(path) or 'params'}: {problem}")
    return f"Invalid params: {'; '.join(faults)}"
