"""Whether the configured model can be reached. Only the list of models is asked for: it is free."""

import re
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from threadfork import limits
from threadfork.config.providers import ECHO, unknown_vendor
from threadfork.config.schema import Config
from threadfork.doctor.findings import Finding, Verdict
from threadfork.models.endpoint import Endpoint, endpoint_for
from threadfork.models.model import ModelError

_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")


def check_provider(config: Config | None, config_path: Path, *, offline: bool) -> Verdict:
    if config is None:
        return Verdict("not checked, for want of a config")
    if config.model and not config.has_model:
        return Verdict("none", [Finding("problem", unknown_vendor(config.model))])
    if not config.has_model:
        message = "no model is configured, so the offline `echo` provider answers"
        advice = f"Set `model` and `model_provider` in {config_path}."
        return Verdict(ECHO, [Finding("note", message, advice)])
    provider_id = config.default_provider
    if provider_id == ECHO or (provider := config.provider(provider_id)) is None:
        return Verdict(ECHO)
    try:
        endpoint = endpoint_for(provider_id, provider)
    except ModelError as error:
        return Verdict(provider_id, [Finding("problem", error.failure.message)])
    summary = f"{config.model} from {provider_id} at {_ROUTE.sub('', endpoint.shown_url)}"
    if offline:
        return Verdict(f"{summary}, not contacted")
    finding = _probe(endpoint)
    return Verdict(summary, [finding] if finding else [])


def _probe(endpoint: Endpoint) -> Finding | None:
    import httpx2  # slow to load

    url = urlsplit(endpoint.url)
    url = url._replace(path=_ROUTE.sub("/models", url.path))
    headers = endpoint.headers | {"accept": "application/json"}
    try:
        client = httpx2.Client(timeout=limits.DOCTOR_PROBE_SECONDS)
    except (ImportError, OSError, ValueError) as error:  # its text may hold a proxy's password
        advice = "Check the *_PROXY and SSL_CERT_* environment variables."
        return Finding("problem", f"HTTP cannot start ({type(error).__name__})", advice)
    try:
        with client, client.stream("GET", url.geturl(), headers=headers) as response:
            return _judged(endpoint, response.status_code)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        message = f"it gave no answer: {endpoint.quote(str(error)) or type(error).__name__}"
        return Finding("problem", message, "Check `base_url`, and that the server is running.")


def _judged(endpoint: Endpoint, status: int) -> Finding | None:
    if 200 <= status < 300:
        return None
    if status == HTTPStatus.UNAUTHORIZED:
        where = "the variable that `env_key` names" if endpoint.config.env_key else "the config"
        return Finding("problem", "it refused the key (HTTP 401)", f"Put a valid one in {where}.")
    if 300 <= status < 400:
        advice = "Set `base_url` to the final address: redirects are not followed."
        return Finding("problem", f"it redirects (HTTP {status})", advice)
    if status >= 500 and status != HTTPStatus.NOT_IMPLEMENTED:
        return Finding("problem", f"it is failing (HTTP {status})", "Try again later.")
    message = f"it answers, but gave no list of models (HTTP {status}), so the key is untested"
    return Finding("note", message, "If turns fail, check the path in `base_url` and the key.")
