"""Holds every message that a server sends to the protocol's models and to the schemas.

With CODEX_SCHEMA_DIR, the output of `codex app-server generate-json-schema --experimental`, all
but our extensions must fit Codex's schema too.
"""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema_rs

from threadfork_protocol import methods

OUR_BUNDLE = Path(__file__).parents[2] / "schemas/json/protocol.json"
CODEX_BUNDLE = "codex_app_server_protocol.schemas.json"

# Codex's schema ties no result to its method. But for these, `XParams` goes with `XResponse`.
CODEX_RESULTS = {
    "account/logout": "LogoutAccountResponse",
    "config/batchWrite": "ConfigWriteResponse",
    "config/mcpServer/reload": "McpServerRefreshResponse",
    "config/value/write": "ConfigWriteResponse",
    "configRequirements/read": "ConfigRequirementsReadResponse",
}
# Codex defines the params of these, but leaves them out of its list of notifications.
CODEX_UNLISTED = ("rawResponse/completed", "rawResponseItem/completed")


def check_message(message, answered_method):
    """Unknown fields fail too, so that nothing goes out which the schema does not describe."""
    if "method" in message:
        is_request = "id" in message
        entry = (methods.SERVER_REQUESTS if is_request else methods.NOTIFICATIONS)[
            message["method"]
        ]
        entry.params.model_validate(message["params"], extra="forbid", by_name=False)
        for schema in _schemas(entry.extension):
            if isinstance(schema, CodexBundle) and entry.name in CODEX_UNLISTED:
                pointer = f"/definitions/v2/{entry.params.__name__}"
                schema.check(pointer, message["params"], entry.name)
                continue
            schema.check(
                schema.sent("ServerRequest" if is_request else "ServerNotification", entry.name),
                message,
                entry.name,
            )
    elif "error" in message:
        # A null id, for a line that cannot be parsed, is JSON-RPC's. Codex sends no reply at all.
        for schema in _schemas(extension=message["id"] is None):
            schema.check(schema.error, message, "an error")
    elif answered_method:
        entry = methods.REQUESTS[answered_method]
        entry.result.model_validate(message["result"], extra="forbid", by_name=False)
        for schema in _schemas(entry.extension):
            schema.check(schema.result(entry.name), message["result"], entry.name)


class Bundle:
    """Compiles only the part that a message needs, once. Parts are named by JSON Pointer."""

    def __init__(self, path):
        assert path.is_file(), f"there is no schema at {path}"
        self.path = path
        self.document = json.loads(path.read_bytes())
        self._registry = jsonschema_rs.Registry([("urn:bundle", self.document)])
        self._validators = {}

    def check(self, pointer, value, what):
        if pointer not in self._validators:
            schema = {"$schema": self.document["$schema"], "$ref": f"urn:bundle#{pointer}"}
            self._validators[pointer] = jsonschema_rs.validator_for(schema, registry=self._registry)
        for error in self._validators[pointer].iter_errors(value):
            where = ".".join(map(str, error.instance_path))
            raise AssertionError(f"{what} breaks {self.path.name} at `{where}`: {error.message}")


class OurBundle(Bundle):
    error = "/$defs/ErrorResponse"

    def sent(self, union, method):
        for index, member in enumerate(self.document["$defs"][union]["oneOf"]):
            if member["properties"]["method"]["const"] == method:
                return f"/$defs/{union}/oneOf/{index}"
        raise AssertionError(f"{method} is not in {self.path}; run `make schemas`")

    def result(self, method):
        results = self.document["$defs"]["ClientRequestResults"]["properties"]
        assert method in results, f"{method} is not in {self.path}; run `make schemas`"
        return results[method]["$ref"].removeprefix("#")


class CodexBundle(Bundle):
    error = "/definitions/JSONRPCError"

    def sent(self, union, method):
        index, _ = self._member(union, method)
        return f"/definitions/{union}/oneOf/{index}"

    def result(self, method):
        _, request = self._member("ClientRequest", method)
        if method in CODEX_RESULTS:
            return f"/definitions/v2/{CODEX_RESULTS[method]}"
        params = request["properties"]["params"]
        pointer = params.get("anyOf", [params])[0].get("$ref")
        assert pointer, f"{method} has no params to name its result by; add it to CODEX_RESULTS"
        return pointer.removeprefix("#").removesuffix("Params") + "Response"

    def _member(self, union, method):
        for index, member in enumerate(self.document["definitions"][union]["oneOf"]):
            if member["properties"]["method"]["enum"] == [method]:
                return index, member
        raise AssertionError(f"Codex has no {method}, and the table does not call it an extension")


def _schemas(extension):
    folder = os.environ.get("CODEX_SCHEMA_DIR")
    yield _load(OurBundle, OUR_BUNDLE)
    if folder is not None and not extension:
        yield _load(CodexBundle, folder, CODEX_BUNDLE)


@cache
def _load(kind, *path):
    return kind(Path(*path))
