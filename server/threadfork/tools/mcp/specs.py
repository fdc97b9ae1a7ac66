"""Turns the names and parameters of MCP tools into forms that every model API accepts. Pure."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from threadfork import jsontext, limits
from threadfork.jsontext import JsonObject

_INVALID = re.compile(r"[^A-Za-z0-9_-]")
_DIGEST_CHARS = 10
_SERVER_CHARS = 16  # of a name that is too long, so that the tool's own part survives

_BRANCHES = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_ROOT = (*_BRANCHES, "$ref", "$schema", "enum", "const", "not")
_NAMED = ("properties", "$defs", "definitions")


def tool_names(tools: Sequence[tuple[str, str]]) -> list[str]:
    """Give each distinct (server, tool) a name of its own, whatever their order."""
    written = [f"mcp__{server}__{tool}" for server, tool in tools]
    valid = [_INVALID.sub("_", name) for name in written]
    as_written, as_valid = Counter(written), Counter(valid)
    names = []
    for pair, raw, name in zip(tools, written, valid, strict=True):
        # One that needed no mending keeps its name against those that did.
        rivals = as_written[raw] if raw == name else as_valid[name]
        fits = len(name) <= limits.TOOL_NAME_CHARS
        names.append(name if fits and rivals == 1 else _with_digest(*pair))
    return names


def _with_digest(server: str, tool: str) -> str:
    digest = hashlib.sha256(jsontext.dumps([server, tool])).hexdigest()[:_DIGEST_CHARS]
    stem = _INVALID.sub("_", f"mcp__{server[:_SERVER_CHARS]}__{tool}")
    return f"{stem[: limits.TOOL_NAME_CHARS - _DIGEST_CHARS - 1]}_{digest}"


def object_schema(schema: object) -> JsonObject:
    too_deep = jsontext.is_deeper_than(schema, limits.JSON_DEPTH // 2)
    given = schema if isinstance(schema, dict) and not too_deep else {}
    properties, required = _field(given, "properties", dict), given.get("required")
    mended = {key: value for key, value in given.items() if key != "required"}
    if isinstance(required, list):
        mended["required"] = [name for name in required if isinstance(name, str)]
    sound = {key: value if isinstance(value, dict) else {} for key, value in properties.items()}
    return mended | {"type": "object", "properties": sound}


def parameters(schema: JsonObject) -> JsonObject:
    """Return a tool's parameters as one object schema.

    A choice is not allowed at the root, so the root gets every branch's properties. The server
    still checks the arguments.
    """
    root = object_schema(schema)
    certain = [_resolved(root, each) for each in (root, *_field(root, "allOf", list))]
    choices = [*_field(root, "anyOf", list), *_field(root, "oneOf", list)]
    properties: JsonObject = {}
    for branch in (root, *certain, *(_resolved(root, each) for each in choices)):
        for name, value in branch["properties"].items():
            known = properties.setdefault(name, value)
            if known != value:
                properties[name] = {"anyOf": [known, value]}
    flat = {key: value for key, value in root.items() if key not in _REFUSED_AT_ROOT}
    if required := [name for each in (root, *certain) for name in each.get("required", ())]:
        flat["required"] = list(dict.fromkeys(required))
    result: JsonObject = _with_items(flat | {"properties": properties})
    return result


def _resolved(root: JsonObject, schema: object) -> JsonObject:
    reference = schema.get("$ref") if isinstance(schema, dict) else None
    if isinstance(reference, str) and reference.startswith("#/"):
        schema = root
        for key in reference.split("/")[1:]:
            schema = schema.get(key) if isinstance(schema, dict) else None
    return object_schema(schema)


def _with_items(schema: Any) -> Any:
    """Give every array an `items`. OpenAI refuses an array that has none."""
    if isinstance(schema, list):
        return list(map(_with_items, schema))
    if not isinstance(schema, dict):
        return schema
    mended = dict(schema)
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            mended[key] = {name: _with_items(each) for name, each in value.items()}
        elif key in (*_BRANCHES, "items", "prefixItems", "additionalProperties"):
            mended[key] = _with_items(value)
    if "array" in (schema.get("type"), *_field(schema, "type", list)):
        mended.setdefault("items", {})
    return mended


def _field(schema: JsonObject, key: str, kind: type) -> Any:
    value = schema.get(key)
    return value if isinstance(value, kind) else kind()
