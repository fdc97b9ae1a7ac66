"""JSON-RPC messages to and from bytes."""

import re
from typing import Any

from threadfork import jsontext, limits
from threadfork.jsontext import JsonObject
from threadfork.rpc.framing import Frame, Oversized
from threadfork.values import frozen

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
OVERLOADED = -32001

RequestId = str | int

_COPIED_BYTES = 64 * limits.KIB
_LEADING_ID = (
    rb'\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,)*'
    rb'\s*"id"\s*:\s*(-?[1-9]\d{0,14}|0|"[\w-]*")\s*,'
)
_STRINGS = rb'(?s)"(?:[^"\\]++|\\.)*+"?'
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
# Clients split lines at these, so they travel escaped.
_LINE_BREAKS = [(c.encode(), b"\\u%04x" % ord(c)) for c in "\u2028\u2029\x85"]


@frozen
class Request:
    id: RequestId
    method: str
    params: Any
    tagged: bool  # it had the "jsonrpc" member


@frozen
class Rejected:
    id: RequestId | None
    code: int
    message: str
    reason: str
    tagged: bool = False

    def reply(self) -> JsonObject:
        error = {"code": self.code, "message": self.message, "data": {"reason": self.reason}}
        return {"id": self.id, "error": error}


@frozen
class Answer:
    """A client's reply to a request of ours: its result, or the message of its error."""

    id: RequestId | None
    value: JsonObject | str


def parse(frame: Frame) -> Request | Answer | Rejected | None:
    """None for a notification. No client's notification means anything to this server."""
    if isinstance(frame, Oversized):
        message = f"the message is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB"
        return Rejected(_leading_id(frame.head), INVALID_REQUEST, message, "message-too-large")
    try:
        value = jsontext.loads(frame)
    except ValueError as error:
        if not _looks_too_deep(frame):
            return Rejected(None, PARSE_ERROR, f"Parse error: {_fault(error)}", "invalid-json")
        return _too_deep(_leading_id(frame))
    if not isinstance(value, dict):
        if jsontext.is_deeper_than(value, limits.JSON_DEPTH):
            return _too_deep(None)
        if isinstance(value, list):
            message = "Invalid request: batches are not supported; send one message a line"
            return Rejected(None, INVALID_REQUEST, message, "batch-not-supported")
        return Rejected(None, INVALID_REQUEST, "Invalid request: not an object", "invalid-request")
    request_id, method, tagged = value.get("id"), value.get("method"), "jsonrpc" in value
    usable_id = request_id if type(request_id) in (str, int) else None
    if frame.count(b"[") + frame.count(b"{") > limits.JSON_DEPTH and jsontext.is_deeper_than(
        value, limits.JSON_DEPTH
    ):
        return _too_deep(usable_id)
    if method is None and "id" in value and ("result" in value or "error" in value):
        return Answer(usable_id, _answer_in(value))
    if not isinstance(method, str):
        problem = "`method` must be a string"
    elif value.get("jsonrpc") not in (None, "2.0"):
        problem = '`jsonrpc` must be "2.0"'
    elif "id" not in value:
        return None
    elif usable_id is None:
        problem = "`id` must be a string or an integer"
    else:
        return Request(usable_id, method, value.get("params"), tagged)
    message = f"Invalid request: {problem}"
    return Rejected(usable_id, INVALID_REQUEST, message, "invalid-request", tagged)


def encode(message: JsonObject, *, tagged: bool) -> bytes:
    return wire_json({"jsonrpc": "2.0", **message} if tagged else message)


def wire_json(value: object) -> bytes:
    data = jsontext.dumps(value)
    if not data.isascii():
        for character, escape in _LINE_BREAKS:
            data = data.replace(character, escape)
    # orjson's result keeps all the room that it had set aside, 4 KB for one short delta.
    return bytes(memoryview(data)) if len(data) < _COPIED_BYTES else data


def _answer_in(reply: JsonObject) -> JsonObject | str:
    match reply:
        case {"error": {"message": str(message)}}:
            return message
        case {"result": dict(result)}:
            return result
    return "The client's reply holds no result object."


def _fault(error: ValueError) -> str:
    return "the line is not UTF-8" if "utf-8" in str(error).lower() else str(error)


def _leading_id(data: bytes) -> RequestId | None:
    """The id of a message that cannot be parsed, if it stands first, so that no caller hangs."""
    match = re.match(_LEADING_ID, data)
    return jsontext.loads(match[1]) if match else None


def _too_deep(request_id: RequestId | None) -> Rejected:
    message = f"the message is nested more than {limits.JSON_DEPTH} levels deep"
    return Rejected(request_id, INVALID_REQUEST, message, "message-too-deep")


def _looks_too_deep(data: bytes) -> bool:
    """For text that the parser gave up on, which it also does at a great depth."""
    depth = 0
    for bracket in re.sub(_STRINGS, b"", data[: limits.MIB]).translate(None, _NOT_BRACKETS):
        depth += 1 if bracket in b"[{" else -1
        if depth > limits.JSON_DEPTH:
            return True
    return False
