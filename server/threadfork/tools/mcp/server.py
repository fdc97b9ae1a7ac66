"""One MCP server: what it is started with, how it is doing, and its errors, without secrets."""

import json
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote, urlsplit

from threadfork.config.schema import McpServerConfig
from threadfork.config.secrecy import quoted, redacted
from threadfork.jsontext import JsonObject
from threadfork.models.proxies import password_of, proxy_for

State = Literal["starting", "connected", "failed", "disabled"]
Auth = Literal["none", "token", "login", "missing"]
Elicit = Callable[[JsonObject], Awaitable[JsonObject]]  # a question and its answer, as in MCP


@dataclass(frozen=True, slots=True)
class McpStatus:
    """The state of one MCP server. The JSON objects are in MCP's own shapes."""

    name: str
    state: State
    error: str | None = None
    auth: Auth = "none"
    origin: str | None = None  # of the URL, whose path and query may hold a secret
    info: JsonObject | None = None
    tools: tuple[JsonObject, ...] = ()
    resources: tuple[JsonObject, ...] = ()
    resource_templates: tuple[JsonObject, ...] = ()


class McpFailure(Exception):
    """A connection or a call failed. The message holds no secret."""


class Unauthorized(McpFailure):
    """The server's credentials are missing, or it refused them."""


class Disconnected(McpFailure):
    """The connection is of no more use."""


class Expired(Disconnected):
    """The server no longer knows the session, and so has not run the request."""


# A list of what passes, so that no provider's key does.
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
# Behind a proxy that inspects TLS, nothing connects without these.
_CERTIFICATES = """
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT UV_NATIVE_TLS
    NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA NPM_CONFIG_CAFILE npm_config_cafile DENO_CERT
    CARGO_HTTP_CAINFO BUNDLE_SSL_CA_CERT AWS_CA_BUNDLE GIT_SSL_CAINFO
"""
_HEADER = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+\n[\t\x20-\x7e]*")


def environment(config: McpServerConfig) -> dict[str, str]:
    names = (*_INHERITED, *_CERTIFICATES.split(), *config.env_vars)
    return {name: os.environ[name] for name in names if name in os.environ} | config.env


def headers(config: McpServerConfig) -> dict[str, str]:
    given = {name.lower(): value.strip() for name, value in config.http_headers.items()}
    for name, variable in config.env_http_headers.items():
        if value := os.environ.get(variable, "").strip():
            given[name.lower()] = value
    if variable := config.bearer_token_env_var or "":
        if not (token := os.environ.get(variable, "").strip()):
            # People paste the token itself here.
            shown = variable if re.fullmatch("[A-Z_][A-Z0-9_]*", variable) else "that it names"
            raise Unauthorized(f"`bearer_token_env_var`: the variable {shown} is not set")
        given["authorization"] = f"Bearer {token}"
    if not all(_HEADER.fullmatch(f"{name}\n{value}") for name, value in given.items()):
        raise McpFailure("one of its headers holds a line break or other text that HTTP forbids")
    return given


def has_token(config: McpServerConfig) -> bool:
    names = map(str.lower, (*config.http_headers, *config.env_http_headers))
    return bool(config.url) and (bool(config.bearer_token_env_var) or "authorization" in names)


def origin(config: McpServerConfig) -> str | None:
    """Return the origin of the server's URL, or None if it has no valid URL."""
    try:
        url = urlsplit(config.url or "")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    except ValueError:
        pass
    return None


def leaf_of(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def redact(text: str, config: McpServerConfig) -> str:
    return redacted(text, _secrets(config))


def quote(text: str, config: McpServerConfig) -> str:
    return quoted(text, _secrets(config))


def _secrets(config: McpServerConfig) -> set[str]:
    variables = config.secret_variables().union(config.env_vars)
    values = {*config.env.values(), *config.http_headers.values()}
    values |= {os.environ.get(variable, "") for variable in variables}
    values |= {value.strip().rpartition(" ")[2] for value in values}  # "Bearer <token>"
    values |= {line.strip() for value in values for line in value.splitlines()}
    if origin(config):
        url = urlsplit(config.url or "")
        in_url = {pair.partition("=")[2] for pair in url.query.split("&")}
        in_url |= {url.password or "", url.path, password_of(proxy_for(url))}
        values |= in_url | set(map(unquote, in_url))
    return values | {json.dumps(value)[1:-1] for value in values}
