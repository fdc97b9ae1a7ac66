"""Reads and writes JSON with orjson, and covers its two gaps: lone surrogates and scarce memory.

orjson sets aside about twelve times the size of what it handles. If that fails, its parser calls
the text invalid, and its encoder crashes the process. These functions need little more than the
text's own size then, and raise MemoryError if even that is too much.
"""

import dataclasses
import io
import json
import re
import resource
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import orjson

JsonObject = dict[str, Any]

_SURROGATE = "[\ud800-\udfff]"
_ESCAPED_SURROGATE = rb"\\u[dD][89a-fA-F]"
_PIECE_CHARS = 16 * 1024


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON or raise ValueError. A lone surrogate becomes U+FFFD."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "memory" not in error.msg and not re.search(_ESCAPED_SURROGATE, data):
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
    """Encode as compact UTF-8 JSON. A lone surrogate becomes U+FFFD."""
    encode = _dumps_in_pieces if _memory_is_capped() else orjson.dumps
    try:
        return encode(value)
    except orjson.JSONEncodeError:
        return encode(mend(value))


def _memory_is_capped() -> bool:
    """Whether memory can be refused that is only set aside. A limit may be set at any time."""
    return (
        resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        or resource.getrlimit(resource.RLIMIT_DATA)[0] != resource.RLIM_INFINITY
        or _overcommit_is_off()
    )


@cache
def _overcommit_is_off() -> bool:
    try:
        with open("/proc/sys/vm/overcommit_memory", "rb") as setting:
            return setting.read(1) == b"2"
    except OSError:
        return False


def _dumps_in_pieces(value: object) -> bytes:
    """The same bytes as `orjson.dumps` gives, without asking it for much at a time."""
    output = io.BytesIO()
    _write(value, output.write)
    return output.getvalue()


def _write(value: Any, write: Callable[[bytes | memoryview], object]) -> None:
    if isinstance(value, str) and len(value) > _PIECE_CHARS:
        write(b'"')
        for start in range(0, len(value), _PIECE_CHARS):
            write(memoryview(orjson.dumps(value[start : start + _PIECE_CHARS]))[1:-1])
        write(b'"')
    elif isinstance(value, dict) and value:
        for position, (key, item) in enumerate(value.items()):
            write(b"," if position else b"{")
            _write(key, write)
            write(b":")
            _write(item, write)
        write(b"}")
    elif isinstance(value, list | tuple) and value:
        for position, item in enumerate(value):
            write(b"," if position else b"[")
            _write(item, write)
        write(b"]")
    elif dataclasses.is_dataclass(value):
        names = (each.name for each in dataclasses.fields(value) if each.name[0] != "_")
        _write({name: getattr(value, name) for name in names}, write)
    else:
        write(orjson.dumps(value))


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
    """Whether lists and objects are nested more than `depth` levels deep."""
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(depth):
        children = (
            c for node in level for c in (node.values() if isinstance(node, dict) else node)
        )
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return False
    return True
