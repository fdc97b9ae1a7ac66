"""A provider's address and credentials, and what its errors mean. Messages hide its secrets."""

import os
import re
import time
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from urllib.parse import quote_plus, unquote, urlencode, urlsplit

from threadfork import __version__, jsontext
from threadfork.config.providers import ProviderConfig
from threadfork.config.secrecy import VARIABLE_NAME, quoted
from threadfork.history.records import Failure
from threadfork.models.model import ModelError, Stage

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")


@dataclass(frozen=True, slots=True)
class Endpoint:
    provider_id: str
    config: ProviderConfig
    shown_url: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def failure(self, what: str, kind: str, status: int | None = None) -> Failure:
        return Failure(f"provider `{self.provider_id}` at {self.shown_url} {what}", kind, status)

    def quote(self, text: str) -> str:
        return quoted(text, self.secrets)


def endpoint_for(provider_id: str, config: ProviderConfig) -> Endpoint:
    table = f"[model_providers.{provider_id}]"
    if not config.base_url:
        raise ModelError(Failure(f"{table} has no `base_url`; set it to the server's address"))
    given = {name: value.strip() for name, value in config.http_headers.items()}
    for name, variable in config.env_http_headers.items():
        if value := os.environ.get(variable, "").strip():
            given[name] = value
    if key := _api_key(provider_id, config):
        is_bearer = config.wire_api != "messages" or not config.env_key
        given |= {"Authorization": f"Bearer {key}"} if is_bearer else {"x-api-key": key}
    for name, value in given.items():
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
            message = f"the header {name!r} of {table} holds a line break or non-ASCII text"
            raise ModelError(Failure(message))
    base = urlsplit(config.base_url)
    query = "&".join(filter(None, (base.query, urlencode(config.query_params))))
    url = base._replace(path=_path(base.path.rstrip("/"), config), query=query, fragment="")
    shown = url._replace(netloc=url.netloc.rpartition("@")[2], query="")
    headers = {
        "content-type": "application/json",
        "accept": "text/event-stream",
        "user-agent": f"threadfork/{__version__}",
    }
    if config.wire_api == "messages":
        headers["anthropic-version"] = "2023-06-01"
    headers |= {name.lower(): value for name, value in given.items()}
    private = {value.rpartition(" ")[2] for value in given.values()}
    private |= {unquote(pair.partition("=")[2]) for pair in base.query.split("&")}
    private |= {*config.query_params.values(), unquote(base.password or "")}
    private |= set(map(quote_plus, private))
    return Endpoint(provider_id, config, shown.geturl(), url.geturl(), headers, tuple(private))


def _path(base: str, config: ProviderConfig) -> str:
    if config.wire_api == "messages" and not re.search(r"/v\d+$", base):
        base += "/v1"  # Anthropic's SDKs add it, so vendors publish their addresses without
    return f"{base}/{'chat/completions' if config.wire_api == 'chat' else config.wire_api}"


def _api_key(provider_id: str, config: ProviderConfig) -> str | None:
    if not config.env_key:
        return config.experimental_bearer_token
    if key := os.environ.get(config.env_key, "").strip():
        return key
    is_name = re.fullmatch(VARIABLE_NAME, config.env_key)
    variable = config.env_key if is_name else "that `env_key` names"
    message = (
        f"provider `{provider_id}` needs an API key: set the environment variable {variable} "
        f"and restart the server. {config.env_key_instructions or ''}"
    )
    raise ModelError(Failure(message.strip(), "unauthorized"))


# kind: (whether it may pass, advice)
_KINDS = {
    "unauthorized": (False, "Check the API key (`env_key`) and the headers of this provider."),
    "not_found": (False, "Check `model`, and that `base_url` serves this `wire_api`."),
    "context_window": (False, "Fork from an earlier turn, or choose a model with a larger window."),
    "quota": (False, "Check the account's plan and billing."),
    "bad_request": (False, ""),
    "rate_limit": (True, "Wait a little and try again."),
    "overloaded": (True, "Wait a little and try again."),
    "server": (True, "Try again; if it goes on, see the provider's log or status page."),
}
_BY_WORDS = (
    (
        "context_window",
        (
            "context_length_exceeded",
            "exceed_context_size",
            "maximum context length",
            "prompt is too long",
            "exceed context limit",
        ),
    ),
    ("quota", ("insufficient_quota", "billing_error", "credit balance is too low")),
    ("rate_limit", ("rate_limit",)),
    ("overloaded", ("overloaded",)),
    ("unauthorized", ("invalid_api_key", "authentication_error", "permission_error")),
    ("not_found", ("model_not_found",)),
)
_BY_STATUS = {
    401: "unauthorized",
    402: "quota",
    403: "unauthorized",
    404: "not_found",
    408: "server",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}


def http_error(endpoint: Endpoint, status: int, body: bytes, retry_after: str | None) -> ModelError:
    try:
        error = jsontext.loads(body)
    except ValueError:
        error = body.decode(errors="replace")
    if 300 <= status < 400:
        error = "a redirect, which is not followed; set `base_url` to the final address"
    fallback = _BY_STATUS.get(status, "server" if status >= 500 else "bad_request")
    return _error(endpoint, error, fallback, "request", status, _seconds(retry_after))


def stream_error(endpoint: Endpoint, error: object) -> ModelError:
    """An error that came inside a 200 stream."""
    if isinstance(error, dict):
        error = error.get("error") or error
    labels = f"{error.get('code')} {error.get('type')}" if isinstance(error, dict) else ""
    invalid = "invalid" in labels or labels.startswith("400 ")
    return _error(endpoint, error, "bad_request" if invalid else "server", "stream", None, None)


def _error(
    endpoint: Endpoint,
    error: object,
    fallback: str,
    stage: Stage,
    status: int | None,
    wait: float | None,
) -> ModelError:
    if isinstance(error, dict):
        error = error.get("error") or error
    words = str(error).lower()
    kind = next((kind for kind, signs in _BY_WORDS if any(s in words for s in signs)), fallback)
    if isinstance(error, dict):
        error = error.get("message") or error.get("detail") or error
    is_transient, advice = _KINDS[kind]
    said = endpoint.quote(str(error or "")).rstrip(".") or "no details"
    what = f"answered HTTP {status}" if status else "reported an error"
    failure = endpoint.failure(f"{what}: {said}. {advice}".strip(), kind, status)
    return ModelError(failure, stage if is_transient else None, wait)


def _seconds(retry_after: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    if retry_after is None:
        return None
    try:
        return max(0.0, float(retry_after))
    except ValueError:
        pass
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return None
