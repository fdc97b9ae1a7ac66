"""The adapter to jsonrpcserver, and the registry of handlers.

The library routes a request and shapes its reply. It is given a message that is already parsed
and checked, because it loses the id of an invalid one, and it never sees an exception, whose text
it would send to the client.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar, cast

from jsonrpcserver import Error, Result, Success, async_dispatch_to_serializable

from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import envelope, handlers
from threadfork.rpc.envelope import to_json, validated
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.base import WireModel

log = logging.getLogger(__name__)
P = TypeVar("P", bound=WireModel)
R = TypeVar("R", bound=WireModel)
T = TypeVar("T")
Handler = Callable[[Call, P], Awaitable[T]]

HANDLERS: dict[str, Any] = {}
OUT_OF_MEMORY = "The server has too little memory for this; ask for less, such as one page"


def serves(method: methods.Request[P, R]) -> Callable[[Handler[P, R]], Handler[P, R]]:
    """Register the handler of a method. It takes the method's params and returns its result."""

    def register(handler: Handler[P, R]) -> Handler[P, R]:
        @serves_json(method)
        async def as_json(call: Call, params: P) -> JsonObject:
            return to_json(await handler(call, params))

        return handler

    return register


def serves_json(
    method: methods.Request[P, Any],
) -> Callable[[Handler[P, JsonObject]], Handler[P, JsonObject]]:
    """Register a handler that returns plain JSON instead of the method's result model.

    This is for results that hold threads, turns or items, which must stay fast in bulk, and for
    those that pass on JSON that someone else wrote.
    """

    def register(handler: Handler[P, JsonObject]) -> Handler[P, JsonObject]:
        HANDLERS[method.name] = partial(_run, method, handler)
        return handler

    return register


async def dispatch(call: Call, request: envelope.Request) -> JsonObject:
    """Run a request's handler, and return the reply."""
    if request.method in methods.REQUESTS and request.method not in HANDLERS:
        handlers.load_all()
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


async def _run(
    method: methods.Request[P, Any], handler: Handler[P, JsonObject], call: Call, raw_params: object
) -> Result:
    """Check the params and call the handler. Each exception becomes an error reply."""
    try:
        params = validated(method.params, raw_params)
    except Refusal as fault:
        return Error(envelope.INVALID_PARAMS, fault.message, {"reason": fault.reason})
    try:
        return Success(await handler(call, params))
    except Refusal as refusal:
        data = {"reason": refusal.reason, **refusal.data}
        return Error(envelope.INVALID_REQUEST, refusal.message, data)
    except MemoryError:
        return Error(envelope.INVALID_REQUEST, OUT_OF_MEMORY, {"reason": "out-of-memory"})
    except Exception:
        log.exception("%s failed", method.name)
        return Error(envelope.INTERNAL_ERROR, "Internal error; see the server's log")


def _not_served(request: envelope.Request) -> envelope.Rejected:
    text, reason = f"Method not found: {request.method}", "method-not-found"
    for prefix, service in methods.VENDOR_SERVICES.items():
        if request.method.startswith(prefix):
            text = f"{request.method}: threadfork does not offer this OpenAI service ({service})"
            reason = "vendor-service"
    return envelope.Rejected(request.id, envelope.METHOD_NOT_FOUND, text, reason)


def _as_is(message: Any) -> Any:
    return message
