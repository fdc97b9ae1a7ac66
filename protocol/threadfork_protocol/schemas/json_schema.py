"""The protocol as JSON Schema: one bundle, and a small entry point for each kind of message."""

import json

from threadfork_protocol import PROTOCOL_VERSION
from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.schemas.definitions import definitions_of, reference
from threadfork_protocol.schemas.kinds import Kinds, Method

BUNDLE = "protocol.json"
_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_DEMANDS = ("required", "anyOf")  # the keywords by which an object needs a field

# The members that requests, replies and notifications have around their params and results.
FRAME = {
    "jsonrpc": "Optional. The server adds it to its own messages once the client has sent it.",
    "id": "Chosen by the sender of a request, and repeated in the reply. Each side has its own.",
    "method": "Says what the message is, and so which shape `params` has.",
    "params": "The method's arguments, by name. Unknown ones are ignored.",
    "result": "What the request gave. A reply has either this or `error`.",
}
_VERSION = {"description": FRAME["jsonrpc"], "type": "string", "const": "2.0"}

_ENVELOPE: dict[str, JsonObject] = {
    "ErrorResponse": {
        "description": "The reply to a request that failed.",
        "type": "object",
        "properties": {
            "jsonrpc": _VERSION,
            "id": {
                "description": "That of the request, or null if it could not be read.",
                "anyOf": [reference("RequestId"), {"type": "null"}],
            },
            "error": {"description": "Why there is no `result`.", **reference("ResponseError")},
        },
        "required": ["id", "error"],
    },
    "RequestId": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
    "ResponseError": {
        "type": "object",
        "properties": {
            "code": {
                "description": (
                    "-32600 for a refusal, -32601 for an unknown method, -32602 for bad params, "
                    "-32603 for a bug, -32700 for bad JSON and -32001 for too many requests."
                ),
                "type": "integer",
            },
            "message": {
                "description": "The cause, to show to the user. Its wording may change.",
                "type": "string",
            },
            "data": {
                "description": "The cause, for a program. It may be absent after a bug.",
                **reference("ResponseErrorData"),
            },
        },
        "required": ["code", "message"],
    },
    "ResponseErrorData": {
        "type": "object",
        "properties": {
            "reason": {
                "description": "A stable name to branch on, such as `thread-not-found`.",
                "type": "string",
            }
        },
        "additionalProperties": True,
    },
}


def json_schema_files(kinds: Kinds) -> dict[str, str]:
    definitions = shared_definitions(kinds)
    for kind, methods in kinds.items():
        definitions[kind] = {"oneOf": [_message(method, definitions) for method in methods]}
        if results := {m.name: _result(m, m.result) for m in methods if m.result}:
            description = f"The `result` of each {kind}, by method."
            table = {"description": description, "type": "object", "properties": results}
            definitions[f"{kind}Results"] = table
    bundle = {
        "$schema": _DIALECT,
        "title": f"threadfork, protocol {PROTOCOL_VERSION}",
        "$defs": dict(sorted(definitions.items())),
    }
    documents = {BUNDLE: bundle} | {
        f"{name}.json": {"$schema": _DIALECT, "$ref": f"{BUNDLE}#/$defs/{name}"}
        for name in (*kinds, "ErrorResponse")
    }
    return {name: json.dumps(each, indent=2) + "\n" for name, each in documents.items()}


def shared_definitions(kinds: Kinds) -> dict[str, JsonObject]:
    """All that messages are made of, without the messages themselves."""
    methods = [method for each in kinds.values() for method in each]
    models = definitions_of(model for m in methods for model in (m.params, m.result) if model)
    if clashes := sorted(models.keys() & {*_ENVELOPE, *kinds}):
        raise ValueError(f"these names are taken by the envelope: {', '.join(clashes)}")
    return dict(sorted((models | _ENVELOPE).items()))


def describe(method: Method) -> str:
    return f"{method.summary} A threadfork extension." if method.extension else method.summary


def _result(method: Method, model: type[WireModel]) -> JsonObject:
    about = f"The reply to `{method.name}`, if it succeeds. {describe(method)}"
    return {"description": about, **reference(model.__name__)}


def _message(method: Method, definitions: dict[str, JsonObject]) -> JsonObject:
    params = reference(method.params.__name__)
    optional = method.result and definitions[method.params.__name__].keys().isdisjoint(_DEMANDS)
    if optional:
        about = f"The arguments of `{method.name}`. None is required, so this may be left out."
        params = {"anyOf": [params, {"type": "null"}]}
    elif method.result:
        about = f"The arguments of `{method.name}`, by name. Unknown ones are ignored."
    else:
        about = f"What `{method.name}` reports. It takes no reply."
    request_id = {"description": FRAME["id"], **reference("RequestId")}
    properties = {
        "jsonrpc": _VERSION,
        **({"id": request_id} if method.result else {}),
        "method": {
            "description": f"Says what the message is. {describe(method)}",
            "type": "string",
            "const": method.name,
        },
        "params": {"description": about, **params},
    }
    left_out = ("jsonrpc", "params") if optional else ("jsonrpc",)
    return {
        "description": describe(method),
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in left_out],
    }
