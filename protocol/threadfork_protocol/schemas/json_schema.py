"""The protocol as JSON Schema: one bundle, and a small entry point for each kind of message."""

import json

from threadfork_protocol import PROTOCOL_VERSION
from threadfork_protocol.base import JsonObject
from threadfork_protocol.schemas.definitions import definitions_of, reference
from threadfork_protocol.schemas.kinds import Kinds, Method

BUNDLE = "protocol.json"
_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_VERSION = {"type": "string", "const": "2.0"}

_ENVELOPE: dict[str, JsonObject] = {
    "ErrorResponse": {
        "description": "A request failed. `id` is null if the request's own could not be read.",
        "type": "object",
        "properties": {
            "jsonrpc": _VERSION,
            "id": {"anyOf": [reference("RequestId"), {"type": "null"}]},
            "error": reference("ResponseError"),
        },
        "required": ["id", "error"],
    },
    "RequestId": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
    "ResponseError": {
        "description": "`data.reason` is stable, such as `thread-not-found`; `message` is not.",
        "type": "object",
        "properties": {
            "code": {"type": "integer"},
            "message": {"type": "string"},
            "data": {
                "type": "object",
                "properties": {"reason": {"type": "string"}},
                "additionalProperties": True,
            },
        },
        "required": ["code", "message"],
    },
}


def json_schema_files(kinds: Kinds) -> dict[str, str]:
    definitions = shared_definitions(kinds)
    for kind, methods in kinds.items():
        definitions[kind] = {"oneOf": [_message(method, definitions) for method in methods]}
        if results := {m.name: reference(m.result.__name__) for m in methods if m.result}:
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


def _message(method: Method, definitions: dict[str, JsonObject]) -> JsonObject:
    params = reference(method.params.__name__)
    optional = method.result and "required" not in definitions[method.params.__name__]
    properties = {
        "jsonrpc": _VERSION,
        **({"id": reference("RequestId")} if method.result else {}),
        "method": {"type": "string", "const": method.name},
        "params": {"anyOf": [params, {"type": "null"}]} if optional else params,
    }
    left_out = ("jsonrpc", "params") if optional else ("jsonrpc",)
    return {
        "description": describe(method),
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in left_out],
    }
