"""What a provider's error means, whether to try again, and what the user can do about it."""

import time
from email.utils import parsedate_to_datetime

from threadfork import jsontext
from threadfork.models.endpoint import Endpoint
from threadfork.models.model import ModelError, Stage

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
    passing, advice = _KINDS[kind]
    said = endpoint.quote(str(error or "")).rstrip(".") or "no details"
    what = f"answered HTTP {status}" if status else "reported an error"
    failure = endpoint.failure(f"{what}: {said}. {advice}".strip(), kind, status)
    return ModelError(failure, stage if passing else None, wait)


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
