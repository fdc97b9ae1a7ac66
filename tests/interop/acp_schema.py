"""Holds an ACP agent's messages to the protocol's published JSON schema."""

import json
from functools import cache

import jsonschema_rs

from tests.interop.programs import HERE

_FOLDER = HERE / "node_modules/@agentclientprotocol/sdk/schema/v1"


def check_message(message, method):
    """`method` is that of the request, if the message is a reply.

    The stable schema judges all that it has. Forks, titles and cursors are in the unstable one.
    """
    assert message["jsonrpc"] == "2.0"
    if "error" in message:
        return _validator("schema.json", "Error").validate(message["error"])
    is_reply = "result" in message
    body, method = (
        (message["result"], method) if is_reply else (message["params"], message["method"])
    )
    files = ["schema.unstable.json"]
    if method not in ("session/fork", "session/set_title") and "cursorId" not in body.get(
        "update", ()
    ):
        files.append("schema.json")
    for file in files:
        _validator(file, _name_of(file, method, is_reply)).validate(body)
    return None


@cache
def _definitions(file):
    return json.loads((_FOLDER / file).read_text())["$defs"]


@cache
def _name_of(file, method, is_reply):
    named = (name for name, each in _definitions(file).items() if each.get("x-method") == method)
    (name,) = (name for name in named if name.endswith("Response") == is_reply)
    return name


@cache
def _validator(file, name):
    return jsonschema_rs.Draft202012Validator(
        {"$ref": f"#/$defs/{name}", "$defs": _definitions(file)}
    )
