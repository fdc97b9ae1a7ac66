"""JSON by orjson, with the one fallback for lone surrogates, which orjson refuses."""

import dataclasses
import json
import re
from typing import Any, NoReturn

import orjson

JsonObject = dict[str, Any]

_SURROGATE = "[\ud800-\udfff]"
_ESCAPED_SURROGATE = rb"\\u[dD][89a-fA-F]"


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON or raise ValueError. A lone surrogate becomes U+FFFD."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        if not re.search(_ESCAPED_SURROGATE, data):
            raise
    try:
        return mend(
            json.loads(
                data.decode(),
                parse_int=orjson.loads,
                parse_float=orjson.loads,
                parse_constant=_refuse_constant,
            )
        )
    except RecursionError:
        raise ValueError("nested too deeply") from None


def dumps(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return orjson.dumps(mend(value))


def mend(value: Any) -> Any:
    """The value with surrogate pairs joined, and each lone surrogate replaced by U+FFFD."""
    if isinstance(value, str):
        if not value.isascii() and re.search(_SURROGATE, value):
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value
    if isinstance(value, dict):
        return {mend(key): mend(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [mend(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return mend(dataclasses.asdict(value))
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def is_deeper_than(value: object, depth: int) -> bool:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        children = (
            c for node in level for c in (node.values() if isinstance(node, dict) else node)
        )
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return False
    return True
