"""Model providers: a `[model_providers.ID]` table, and those that are built in."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from threadfork.config.table import Count, Positive, Table

ECHO = "echo"
OPENAI = "openai"
ANTHROPIC = "anthropic"
OPENAI_URL = "https://api.openai.com/v1"
BUILT_IN: dict[str, dict[str, Any]] = {
    OPENAI: {"base_url": OPENAI_URL, "env_key": "OPENAI_API_KEY"},
    ANTHROPIC: {
        "base_url": "https://api.anthropic.com/v1",
        "wire_api": "messages",
        "env_key": "ANTHROPIC_API_KEY",
    },
    "ollama": {"base_url": "http://127.0.0.1:11434/v1", "wire_api": "chat"},
    "lmstudio": {"base_url": "http://127.0.0.1:1234/v1", "wire_api": "chat"},
}
_MODEL_NAMES = {OPENAI: r"gpt-(?!oss|j|neo)|o\d|codex-|chatgpt-|ft:", ANTHROPIC: r"claude-"}


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise ValueError("should be an http or https URL, such as http://127.0.0.1:8080/v1")
    return url


Url = Annotated[str, AfterValidator(_check_url)]


class ProviderConfig(Table):
    name: str | None = None
    base_url: Url = ""  # a provider without one cannot be used
    wire_api: Literal["responses", "chat", "messages"] = "responses"
    env_key: str | None = None
    env_key_instructions: str | None = None
    experimental_bearer_token: str | None = Field(None, repr=False)
    http_headers: dict[str, str] = Field({}, repr=False)
    env_http_headers: dict[str, str] = {}
    query_params: dict[str, str] = Field({}, repr=False)
    request_max_retries: Count = 4
    stream_max_retries: Count = 5
    stream_idle_timeout_ms: Positive = 300_000
    max_output_tokens: Positive | None = None


def built_in_provider(
    provider_id: str, table: ProviderConfig | None, openai_url: str
) -> ProviderConfig:
    """A built-in provider, under the keys that a table sets. Its key stays with its address."""
    keys = dict(BUILT_IN[provider_id])
    own_addresses = [keys["base_url"]]
    if provider_id == OPENAI:  # as in Codex, the key follows `openai_base_url`
        keys["base_url"] = openai_url
        own_addresses.append(openai_url)
    table = table or ProviderConfig()
    url = table.base_url or keys["base_url"]
    if table.experimental_bearer_token or not any(is_same_server(url, u) for u in own_addresses):
        keys.pop("env_key", None)
    return ProviderConfig(**keys | table.model_dump(exclude_unset=True))


def vendor_of(model: str) -> str | None:
    """The built-in provider that makes models with such names."""
    return next((vendor for vendor, start in _MODEL_NAMES.items() if re.match(start, model)), None)


def is_same_server(url: str, other: str) -> bool:
    def server(text: str) -> tuple[str, str | None, int]:
        parts = urlsplit(text)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)

    return server(url) == server(other)


def provider_not_found(provider_id: str) -> str:
    return f"Model provider `{provider_id}` not found; add a [model_providers.{provider_id}] table"


def unknown_vendor(model: str) -> str:
    return (
        f"the model `{model}` is of no known vendor, so its prompts are sent nowhere; "
        'say who serves it, such as with `model_provider = "ollama"`'
    )
