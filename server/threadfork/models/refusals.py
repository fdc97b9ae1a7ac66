"""Classifies what a provider refuses: an HTTP error, an error in a stream, or an odd ending.

Vendors share no error codes, and gateways change the HTTP status, so the wording decides. But the
status says which wordings count: a rate limit may speak of tokens, and an outage of anything.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from threadfork import jsontext, limits
from threadfork.models.endpoint import Endpoint
from threadfork.models.model import ModelError, Stage

# kind: (whether it may pass, advice)
_KINDS = {
    "unauthorized": (False, "Check the API key (`env_key`) and the headers of this provider."),
    "not_found": (False, "Check `model`, and that `base_url` serves this `wire_api`."),
    "context_window": (False, "Fork from an earlier turn, or choose a model with a larger window."),
    "quota": (False, "Check the account's plan and billing, or set `fallback_models`."),
    "policy": (False, "What was blocked is left out of later requests, so the thread can go on."),
    "refused": (False, "Reword the request, or choose another model."),
    "no_vision": (False, "Choose a model that can see."),
    "no_tools": (False, "Choose a model that can call tools."),
    "tool": (False, "Switch that tool off, as with `disabled_tools` for an MCP server."),
    "image": (False, ""),
    "reasoning": (False, ""),
    "bad_request": (False, ""),
    "proxy": (False, "Check the proxy's address and password, or list this host in NO_PROXY."),
    "bad_answer": (True, "Try again, or choose another model."),
    "rate_limit": (True, "Wait a little and try again."),
    "overloaded": (True, "Wait a little and try again."),
    "server": (True, "Try again; if it goes on, see the provider's log or status page."),
}
_CONTEXT = r"context[ _-]?(length|window|size|limit)"
_TOO_LONG = (
    rf"(exceed|overflow|greater|longer|max).{{0,40}}{_CONTEXT}|{_CONTEXT}.{{0,20}}exceed",
    r"(prompt|input|request|message|conversation|payload|entity|body)s?"
    r"([ _](is|was|are))?[ _]too[ _](long|large|big)",
    r"max(imum)? (prompt|allowed input|input|model|sequence) length",
    r"(input|prompt|message)s?[ _](tokens?|length).{0,60}(exceed|should be|longer than|too )",
    r"message size.{0,20}exceed|token count.{0,40}only supports",
    r"(prompt|input|request|payload)( size)? exceeds",
    r"tokens.{0,40}exceeds? (the )?max(imum)?( number of)? (input|prompt|message|tokens)",
    r"reduce the length of|model token limit|context.overflow|max_tokens must be at least 1, got -",
    r"(input|messages)\W+array too long|too many total text bytes",
    r"tokens in request more than|`inputs` (tokens|must have)|string_above_max_length",
    r"max_model_len|max_seq_len|\bn_ctx\b|上下文|超长",
)
_SIGHT = r"(image|vision|multi-?modal)"
# In these three tables, the first that matches decides. These count under any status.
_BY_LIMIT = (
    ("tool", r"schema for function|function_?declaration|\btools\b\S*(input_schema|parameters)"),
    (
        "quota",
        r"insufficient[_ ](quota|balance|credits)|billing_(error|hard)|credit balance|any credits"
        r"|per-?day|many tokens per day|(usage|spend|spending|key|daily|monthly)[_ ](token )?limit"
        r"|budget.{0,12}exceeded|arrearage|余额不足",
    ),
    ("context_window", r"request too large for"),  # more than a whole minute's tokens
    ("rate_limit", r"rate.?limit|too many requests|throttl|resource_exhausted|tokens per min"),
)
# These count unless the status is one of `_PLAIN_STATUSES`.
_BY_WORDS = (
    ("refused", r"output blocked"),
    (
        "policy",
        r"policy_violation|(bio|cyber|content|safety)_policy|content_filter\b|usage polic"
        r"|content management policy|requires moderation|prohibited_content|content exists risk"
        r"|data_inspection_failed|inappropriate content|considered high risk|敏感内容",
    ),
    ("bad_request", r"max_(completion_)?tokens\W* must be less|data_residency|jinja exception"),
    ("context_window", "|".join(_TOO_LONG)),
    ("overloaded", r"overloaded"),
    ("unauthorized", r"(invalid|incorrect).api.key|api.key.(invalid|not valid)"),
    ("unauthorized", r"authentication_error|permission_error"),
    ("not_found", r"model.(not.found|not exist|decommissioned)|not a valid model"),
    (
        "reasoning",
        r"encrypted[_ ]content|(thought|thinking)[_ ]signature|signature.{0,20}thinking"
        r"|thinking.{0,30}blocks?\b|\brs_\w+.{0,40}(not found|without its)",
    ),
    ("image", r"image( format|/\w)"),
    (
        "no_vision",
        rf"(not|n't) (support|accept|an?|have)\w* (the )?['`\"]?{_SIGHT}|no endpoints.{{0,30}}image"
        rf"|{_SIGHT}\w*['`\"]?( inputs?| content)? (is |are )?(not|only) (supported|enabled)"
        r"|unknown variant .image|mmproj|missing data required for image|at most 0 image"
        r"|content.{0,3} must be a string|text.only model",
    ),
    ("no_tools", r"not support (tools|tool.(use|call)|function call)|that support tool use"),
    ("bad_answer", r"tool_use_failed|error parsing tool call|malformed_function_call"),
    ("image", r"\b(\w+_image|image_(too|file|parse))|image: unknown format"),
    ("image", r"(load|process|decode) (the )?image"),
)
# These count only where the status blames the request.
_BY_HINT = (
    ("policy", r"content ?filter"),
    ("context_window", rf"{_CONTEXT}|too many (input |prompt )?tokens|(?<!output )token limit"),
    ("image", r"image"),
)
_PLAIN_STATUSES = (401, 402, 407, 429)
_BY_STATUS = {
    401: "unauthorized",
    402: "quota",
    403: "unauthorized",
    404: "not_found",
    407: "proxy",
    408: "server",
    413: "context_window",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}
_BY_ENDING = (
    ("bad_answer", r"malformed|function_call_filter|unexpected_tool|schema_enforcement"),
    ("context_window", r"context_window|model_length"),
    ("policy", r"^refusal$|prohibited"),
    ("refused", r"filter|safety|recitation|blocklist|sensitive|guardrail|^spii$|^declined$"),
    ("server", r"error|abort|insufficient_system_resource"),
)
_WHOLE = re.compile(r"|(stop|eos|end|complete|finish|tool)\w*|function_call|null|none", re.I)
_ECHOES = ("input", "failed_generation", "flagged_input")  # of the conversation, in an error
_WAIT = re.compile(
    r"(?:(?:try again|retry|resets?) (?:in|after)|wait|retry_?(?:delay|after))\W{0,4}"
    r"((?:\d+(?:\.\d+)? ?(?:ms|milli|[smh])[a-z]* ?)+)"
)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_WINDOW = re.compile(
    r"(?:maximum (?:context|prompt) length (?:is|of)|tokens >|available context size \(|\bn_ctx)"
    r":? ?(\d{4,8})\b"
)


def http_error(
    endpoint: Endpoint, status: int, body: bytes, headers: Mapping[str, str]
) -> ModelError:
    try:
        error = jsontext.loads(body)
    except ValueError:
        error = body.decode(errors="replace")
    if 300 <= status < 400:
        error = "a redirect, which is not followed; set `base_url` to the final address"
    words = _words(error)
    if words.lstrip().startswith(("<!doctype", "<html")):  # a gateway's page, not the provider's
        kind = "bad_request" if status == 403 else _of_status(status)  # a firewall read the text
        title = re.search(r"(?i)<title>([^<]+)", str(error))
        error = title[1] if title else "a web page"
    else:
        kind = _kind(words, status)
    refusal = _refusal(endpoint, kind, f"answered HTTP {status}", _said(error), "request", status)
    wait = _wait_in_headers(headers)
    refusal.words, refusal.wait = words, _wait_in(words) if wait is None else wait
    return refusal


def stream_error(endpoint: Endpoint, error: object) -> ModelError:
    """An error that came inside a 200 stream."""
    error, status = _unwrapped(error), None
    if isinstance(error, dict):
        code = str(error.get("code"))
        if re.fullmatch(r"[45][0-9][0-9]", code):
            status = int(code)
        elif "invalid" in f"{code} {error.get('type')}":
            status = 400
    words = _words(error)
    refusal = _refusal(endpoint, _kind(words, status), "reported an error", _said(error), "stream")
    refusal.words, refusal.wait = words, _wait_in(words)
    return refusal


def ending_error(endpoint: Endpoint, reason: str, detail: str) -> ModelError | None:
    """The error that a response's stop reason stands for, if it is one."""
    kind = next((kind for kind, signs in _BY_ENDING if re.search(signs, reason, re.I)), None)
    what = f"ended the response with `{endpoint.quote(reason)}`"
    return _refusal(endpoint, kind, what, detail, "stream") if kind else None


def is_whole(reason: str) -> bool:
    """Whether a stop reason says that the model was done. An unknown one does not."""
    return bool(_WHOLE.fullmatch(reason))


def window_named(error: ModelError) -> int | None:
    """The model's window, if a refusal of a long request gives it."""
    found = error.failure.kind == "context_window" and _WINDOW.search(error.words)
    return int(found[1]) if found else None


def _of_status(status: int) -> str:
    return _BY_STATUS.get(status, "server" if status >= 500 else "bad_request")


def _kind(words: str, status: int | None) -> str:
    usual = _of_status(status or 500)
    tables = [*_BY_LIMIT, *(() if status in _PLAIN_STATUSES else _BY_WORDS)]
    tables += _BY_HINT if usual == "bad_request" else ()
    return next((kind for kind, signs in tables if re.search(signs, words)), usual)


def _refusal(
    endpoint: Endpoint, kind: str, what: str, said: str, stage: Stage, status: int | None = None
) -> ModelError:
    may_pass, advice = _KINDS[kind]
    said = endpoint.quote(said).rstrip(".") or "no details"
    failure = endpoint.failure(f"{what}: {said}. {advice}".strip(), kind, status)
    return ModelError(failure, ("answer" if kind == "bad_answer" else stage) if may_pass else None)


def _unwrapped(error: object) -> object:
    if isinstance(error, list) and error:  # Gemini's
        error = error[0]
    return (error.get("error") or error) if isinstance(error, dict) else error


def _said(error: object) -> str:
    """The message for people in an error."""
    match error := _unwrapped(error):
        case {"message": str(message), "metadata": {"raw": str(upstream)}}:  # OpenRouter's
            return f"{message}: {upstream}"
        case {"message": str(message)} | {"detail": str(message)} if message:
            return message
        case dict() | list():
            return " ".join(_texts(error, limits.ERROR_DEPTH))
    return str(error or "")


def _words(error: object) -> str:
    """All that an error says, in lower case: its codes and parameters too."""
    return " ".join(_texts(error, limits.ERROR_DEPTH))[: limits.ERROR_BODY_BYTES].lower()


def _texts(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, dict) and depth:
        for key, each in value.items():
            if key not in _ECHOES and each is not None:
                yield from (key,) if key in ("retryDelay", "n_ctx") else ()
                yield from _texts(each, depth - 1)
    elif isinstance(value, list) and depth:
        for each in value:
            yield from _texts(each, depth - 1)
    elif isinstance(value, str | int | float):
        yield str(value)


def _wait_in(words: str) -> float | None:
    """The seconds in a phrase such as "try again in 1m2.5s"."""
    if not (found := _WAIT.search(words)):
        return None
    spans = re.findall(r"([\d.]+) ?(ms|milli|[smh])", found[1])
    return sum(float(number) * _SECONDS[unit] for number, unit in spans)


def _wait_in_headers(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
