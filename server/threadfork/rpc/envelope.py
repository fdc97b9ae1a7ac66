"""Parses, checks and encodes JSON-RPC messages."""

import mmap
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from pydantic import ValidationError

from threadfork import jsontext, limits
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.transports.stream import EDGE_BYTES, Frame, Oversized
from threadfork_protocol.base import WireModel

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
OVERLOADED = -32001

_COPIED_BYTES = 64 * limits.KIB
_ID = rb'\s*"id"\s*:\s*(-?[1-9]\d{0,14}|0|"[^"\\]*")\s*'
_OTHER_MEMBER = rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*'
_LEADING_ID = rb"\A\{(?:%b,)*%b," % (_OTHER_MEMBER, _ID)
_TRAILING_ID = rb",%b(?:,%b)*\}\s*\Z" % (_ID, _OTHER_MEMBER)
_STRINGS = rb'(?s)"(?:[^"\\]++|\\.)*+"?'
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
# Clients split lines at these, so they travel escaped.
_LINE_BREAKS = [(c.encode(), b"\\u%04x" % ord(c)) for c in "\u2028\u2029\x85"]

P = TypeVar("P", bound=WireModel)

_FAULTS_NAMED = 3

T = TypeVar("T")

_MARK = b"\0"  # no JSON holds this byte unescaped


RequestId = str | int


@dataclass(frozen=True, slots=True)
class Request:
    id: RequestId
    method: str
    params: Any
    tagged: bool  # it had the "jsonrpc" member


@dataclass(frozen=True, slots=True)
class Notification:
    method: str
    params: Any


@dataclass(frozen=True, slots=True)
class Rejected:
    """A message that is answered with an error, without reaching a handler."""

    id: RequestId | None
    code: int
    message: str
    reason: str
    tagged: bool = False

    def reply(self) -> JsonObject:
        error = {"code": self.code, "message": self.message, "data": {"reason": self.reason}}
        return {"id": self.id, "error": error}


@dataclass(frozen=True, slots=True)
class Answer:
    """A client's reply to a request of ours: its result, or the message of its error."""

    id: RequestId | None
    value: JsonObject | str


def parse(frame: Frame) -> Request | Answer | Rejected | Notification:
    """Parse and check one message."""
    if isinstance(frame, Oversized):
        if frame.is_out_of_memory:
            return _out_of_memory(_id_in(frame.head), "request")
        message = f"the message is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB"
        return Rejected(_id_in(frame.head), INVALID_REQUEST, message, "message-too-large")
    try:
        parsed = _parse(frame)
    except MemoryError:
        return _out_of_memory(_id_in(frame[:EDGE_BYTES], frame[-EDGE_BYTES:]), "request")
    if isinstance(parsed, Request) and not _has_memory_for(len(frame)):
        return _out_of_memory(parsed.id, "request")
    return parsed


def _parse(frame: bytes) -> Request | Answer | Rejected | Notification:
    try:
        value = jsontext.loads(frame)
    except ValueError as error:
        if not _looks_too_deep(frame):
            return Rejected(None, PARSE_ERROR, f"Parse error: {_fault(error)}", "invalid-json")
        return _too_deep(_id_in(frame[:EDGE_BYTES], frame[-EDGE_BYTES:]))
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
        return Notification(method, value.get("params"))
    elif usable_id is None:
        problem = "`id` must be a string or an integer"
    else:
        return Request(usable_id, method, value.get("params"), tagged)
    message = f"Invalid request: {problem}"
    return Rejected(usable_id, INVALID_REQUEST, message, "invalid-request", tagged)


def encode(message: JsonObject, *, tagged: bool) -> bytes:
    """A message as bytes. A result that does not fit in memory becomes an error reply."""
    try:
        return wire_json({"jsonrpc": "2.0", **message} if tagged else message)
    except MemoryError:
        if "result" not in message:
            raise
        return encode(_out_of_memory(message["id"], "reply").reply(), tagged=tagged)


def wire_json(value: object) -> bytes:
    """Encode JSON so that every client reads it as one line."""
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


def _id_in(head: bytes, tail: bytes = b"") -> RequestId | None:
    """The id of a message that cannot be parsed, if it stands before or after the params."""
    match = re.search(_LEADING_ID, head) or re.search(_TRAILING_ID, tail)
    try:
        return jsontext.loads(match[1]) if match else None
    except ValueError:
        return None


def _has_memory_for(request_bytes: int) -> bool:
    """Whether a request can be stored, announced and sent on. To fail halfway would be worse."""
    if request_bytes > _COPIED_BYTES:
        try:
            mmap.mmap(-1, request_bytes * limits.MESSAGE_COPIES, mmap.MAP_PRIVATE).close()
        except OSError:
            return False
    return True


def _out_of_memory(request_id: RequestId | None, what: str) -> Rejected:
    message = f"the server has too little memory for a {what} of this size"
    return Rejected(request_id, INVALID_REQUEST, message, "out-of-memory")


def _too_deep(request_id: RequestId | None) -> Rejected:
    message = f"the message is nested more than {limits.JSON_DEPTH} levels deep"
    return Rejected(request_id, INVALID_REQUEST, message, "message-too-deep")


def _looks_too_deep(data: bytes) -> bool:
    """Whether text that the parser gave up on is nested too deeply, rather than invalid."""
    depth = 0
    for bracket in re.sub(_STRINGS, b"", data[: limits.MIB]).translate(None, _NOT_BRACKETS):
        depth += 1 if bracket in b"[{" else -1
        if depth > limits.JSON_DEPTH:
            return True
    return False


def validated(model: type[P], raw_params: object) -> P:
    """Parse a request's params into their wire model, or raise `Refusal`."""
    try:  # Lua writes an empty table as []
        return model.model_validate({} if raw_params in (None, []) else raw_params, by_name=False)
    except ValidationError as error:
        raise Refusal("invalid-params", _describe(error)) from None


def to_json(model: WireModel) -> JsonObject:
    """Turn a wire model into JSON. A field that was given None is null; one not given is absent."""
    return model.model_dump(exclude_unset=True)


def _describe(error: ValidationError) -> str:
    faults = []
    for fault in error.errors(include_url=False, include_input=False)[:_FAULTS_NAMED]:
        # A union adds the name of each alternative to the location, such as `list[str]`.
        path = [str(part) for part in fault["loc"] if "[" not in str(part)]
        problem = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
        problem = problem.removeprefix("Value error, ")
        faults.append(f"{'.'.join(path) or 'params'}: {problem}")
    return f"Invalid params: {'; '.join(faults)}"


class Bulk:
    """A long list in a reply, encoded in batches in a worker thread so that it delays no one.

    Put `PLACE` where the list belongs in a message, and pass the encoded message to `fill`.
    """

    PLACE = orjson.Fragment(_MARK)

    def __init__(self, entries: Sequence[T], shape: Callable[[T], object]) -> None:
        starts = range(0, len(entries), limits.BULK_BATCH)
        self._batches = (list(map(shape, entries[at : at + limits.BULK_BATCH])) for at in starts)

    def fill(self, message: bytes) -> bytes:
        """The message with the list in its place. Run it in a worker thread."""
        before, _, after = message.partition(_MARK)
        pieces = []
        for number, batch in enumerate(self._batches):
            pieces.append((b"," if number else b"") + memoryview(wire_json(batch))[1:-1])
            time.sleep(0)  # orjson holds the interpreter's lock, so let other threads run
        return b"".join([before, b"[", *pieces, b"]", after])
