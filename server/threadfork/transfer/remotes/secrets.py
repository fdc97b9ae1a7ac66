"""Finds secrets in what is about to be pushed, offline, with Kingfisher's rules."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from threadfork import jsontext
from threadfork.config.schema import Config
from threadfork.config.secrecy import KEY_PREFIX, looks_secret
from threadfork.refusal import Refusal

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# The rules pass over a key without its other half, or one that is not random enough.
_BARE_KEY = re.compile(
    rf"(?<![\w/.+-])(?!eyJ|sk-)({KEY_PREFIX})[A-Za-z0-9_-]{{16,}}|\bsk-[\w-]{{32,}}".encode()
)
# And over a password that only its variable's name gives away, as in a `.env` file.
_ASSIGNED = re.compile(
    rb"""(?:PASSWORD|PASSWD|SECRET|SECRET_KEY|API_KEY|_TOKEN) ?[=:] ?["']?"""
    rb"""(?=[^\s"']*\d)(?=[^\s"']*[a-z])([\w+/=@!#%^&*~-]{8,})(?![^\s"'])"""
)
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")  # its last letter would hide where a key begins
_ESCAPE = re.compile(r"\\[rt]|\\u001b\[[\d;]*[mK]")
_LEAST_CHARS = 16  # of a known secret: a shorter one may be an ordinary word
_NOT_WORDS = ("data", "opaque")  # an image, and a provider's encrypted reasoning


@dataclass(frozen=True, slots=True)
class Secret:
    kind: str
    line: int
    value: str = field(repr=False)


class SecretsFound(Refusal):
    """Names each secret by its place. The values stay in the server, for a redaction."""

    def __init__(self, message: str, values: list[str]) -> None:
        super().__init__("secret-found", message)
        self.values = values


def own_secrets(config: Config) -> dict[str, str]:
    """Return the secrets in the server's variables, its config and its login, with their names."""
    pairs = [*os.environ.items(), ("the login's API_KEY", config.login_key or "")]
    for provider in config.model_providers.values():
        pairs += [*provider.http_headers.items(), *provider.query_params.items()]
        pairs.append(("experimental_bearer_token", provider.experimental_bearer_token or ""))
    for server in config.mcp_servers.values():
        pairs += [*server.env.items(), *server.http_headers.items()]
    keys = config.provider_variables() | config.mcp_variables()
    found = {
        re.sub("^(Bearer|Basic) ", "", value.strip()): name
        for name, value in pairs
        if name in keys or looks_secret(name.replace("-", "_"), value)
    }
    return {v: name for v, name in found.items() if len(v) >= _LEAST_CHARS and v[0] != "/"}


def secrets_in(data: bytes, own: Mapping[str, str]) -> list[Secret]:
    """Find what the rules match, and the values in `own_secrets`."""
    data = _COLOUR.sub(b" ", data)
    found = {
        match[0].decode(): "a key"
        for match in _BARE_KEY.finditer(data)
        if re.search(rb"\d", match[0])
    }
    found |= {match[1].decode(): "a password or a key" for match in _ASSIGNED.finditer(data)}
    found |= {
        value: f"the value of {name}" for value, name in own.items() if os.fsencode(value) in data
    }
    for each in _scanner().scan(data):
        if each.visible or "secret" in each.rule_id:  # the others are only a secret's other half
            found[each.secret] = each.rule_id.partition(".")[2]  # such as `github-pat`
    return [
        Secret(kind, data.count(b"\n", 0, max(data.find(os.fsencode(value)), 0)) + 1, value)
        for value, kind in found.items()
    ]


def words_of(turn: bytes) -> bytes:
    """Return the text in a turn's JSON, without the escapes that would hide where a key begins."""
    return "\n".join(_strings(jsontext.loads(turn))).encode(errors="replace")


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        # A call's arguments are JSON again.
        yield _ESCAPE.sub(" ", value.replace("\\n", "\n")).replace('\\"', '"')
    elif isinstance(value, dict):
        is_binary = value.get("type") in ("image", "reasoning")
        for key, each in value.items():
            if not (is_binary and key in _NOT_WORDS):
                yield from (f"{key}: {text}" for text in _strings(each))
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner()
