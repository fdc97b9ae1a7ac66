"""A provider's address and credentials, and the way there. Messages hide its secrets."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote_plus, unquote, urlencode, urlsplit

from threadfork import __version__
from threadfork.config.login import takes_login
from threadfork.config.providers import ProviderConfig, no_address
from threadfork.config.secrecy import VARIABLE_NAME, quoted
from threadfork.history.records import Failure, MissingKey
from threadfork.models.model import ModelError
from threadfork.models.proxies import password_of, proxy_for, without_login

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
    proxy: str | None = field(repr=False)

    def beside(self, path: str) -> str:
        """The URL of another route: beside the API's own, or from the root if it starts with /."""
        url = urlsplit(self.url)
        base = re.sub(r"/(chat/completions|responses|messages)$", "", url.path)
        path = base.removesuffix("/v1") + path if path.startswith("/") else f"{base}/{path}"
        return url._replace(path=path).geturl()

    def failure(self, what: str, kind: str, status: int | None = None) -> Failure:
        way = f", through the proxy {without_login(self.proxy)}," if self.proxy else ""
        return Failure(
            f"provider `{self.provider_id}` at {self.shown_url}{way} {what}", kind, status
        )

    def quote(self, text: str) -> str:
        return quoted(text, self.secrets)


def endpoint_for(provider_id: str, config: ProviderConfig) -> Endpoint:
    table = f"[model_providers.{provider_id}]"
    if not config.base_url:
        raise ModelError(Failure(no_address(provider_id)))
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
    private.add(password_of(proxy := proxy_for(url)))
    private |= set(map(quote_plus, private))
    return Endpoint(
        provider_id, config, shown.geturl(), url.geturl(), headers, tuple(private), proxy
    )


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
    login = ", or run `threadfork login`" if takes_login(provider_id, config) else ""
    message = (
        f"provider `{provider_id}` needs an API key: set the environment variable {variable} "
        f"and restart the server{login}. {config.env_key_instructions or ''}"
    )
    if is_name:
        raise ModelError(MissingKey(message.strip(), "unauthorized", variable=variable))
    raise ModelError(Failure(message.strip(), "unauthorized"))
