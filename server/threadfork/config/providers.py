"""Model providers: a `[model_providers.ID]` table, and those that are built in."""

import os
import re
from collections.abc import Container
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from threadfork.config.table import Count, Positive, Table

ECHO = "echo"
OPENAI = "openai"
ANTHROPIC = "anthropic"
OPENAI_URL = "https://api.openai.com/v1"
AZURE = "azure"
OPENROUTER = "openrouter"
LOCAL = ("ollama", "lmstudio")
_ON_CHAT = {
    OPENROUTER: "https://openrouter.ai/api/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "deepseek": "https://api.deepseek.com/v1",
    "mistral": "https://api.mistral.ai/v1",
    "groq": "https://api.groq.com/openai/v1",
    "xai": "https://api.x.ai/v1",
}
BUILT_IN: dict[str, dict[str, Any]] = {
    OPENAI: {"base_url": OPENAI_URL, "env_key": "OPENAI_API_KEY"},
    ANTHROPIC: {
        "base_url": "https://api.anthropic.com/v1",
        "wire_api": "messages",
        "env_key": "ANTHROPIC_API_KEY",
    },
    **{
        name: {"base_url": url, "wire_api": "chat", "env_key": f"{name.upper()}_API_KEY"}
        for name, url in _ON_CHAT.items()
    },
    AZURE: {"env_key": "AZURE_OPENAI_API_KEY"},  # each account has an address of its own
    "ollama": {"base_url": "http://127.0.0.1:11434/v1", "wire_api": "chat"},
    "lmstudio": {"base_url": "http://127.0.0.1:1234/v1", "wire_api": "chat"},
}
# Only names of hosted models: the prompts for a local one must not leave the machine by a guess.
_MODEL_NAMES = {
    OPENAI: r"gpt-(?!oss|j|neo)|o\d|codex-|chatgpt-|ft:",
    ANTHROPIC: r"claude-",
    "gemini": r"gemini-[^:]*$",
    "deepseek": r"deepseek-(chat|reasoner|flash|v[4-9][\d.]*-(flash|pro))$",
    "mistral": r"(mi|magi|mini|code|dev)stral-([\w.]+-)?(latest|\d{4})$",
    "xai": r"grok-[^:]*$",
    OPENROUTER: r"anthropic/|openai/(?!gpt-oss)|google/gemini|x-ai/|openrouter/",
}
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_OLLAMA_TAG = re.compile(r"\d+(x\d+)?b\b|(latest|instruct|text|v\d)")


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
    requires_openai_auth: bool = False
    experimental_bearer_token: str | None = Field(None, repr=False)
    http_headers: dict[str, str] = Field({}, repr=False)
    env_http_headers: dict[str, str] = {}
    query_params: dict[str, str] = Field({}, repr=False)
    request_max_retries: Count = 4
    stream_max_retries: Count = 5
    stream_idle_timeout_ms: Positive = 300_000
    max_output_tokens: Positive | None = None


Price = Annotated[float, Field(ge=0, lt=1e6)]


class ModelConfig(Table):
    """A `[models.NAME]` table, which overrides the catalogue. Prices are for a million tokens."""

    max_output_tokens: Positive | None = None
    vision: bool | None = None
    efforts: list[str] | None = None
    input_price: Price | None = None
    cached_input_price: Price | None = None
    output_price: Price | None = None


def built_in_provider(
    provider_id: str, table: ProviderConfig | None, openai_url: str
) -> ProviderConfig:
    """A built-in provider, under the keys that a table sets. Its key stays with its address."""
    keys, table = dict(BUILT_IN[provider_id]), table or ProviderConfig()
    if provider_id == OPENAI:  # as in Codex, the key follows `openai_base_url`
        keys["base_url"] = openai_url
    elif provider_id == AZURE and (url := _azure_url()):
        keys["base_url"] = url
    url = table.base_url or keys.get("base_url", "")
    is_own = is_vendors_address(provider_id, url) or is_same_server(url, keys.get("base_url", ""))
    if table.base_url and provider_id in (*_ON_CHAT, AZURE):
        # A table as Codex's users write it is whole: it has the usual API, and its own login.
        if table.name or is_own:
            keys.pop("wire_api", None)
        is_own &= not (table.http_headers or table.env_http_headers)
    if table.experimental_bearer_token or not is_own:
        keys.pop("env_key", None)
    return ProviderConfig(**keys | table.model_dump(exclude_unset=True))


def is_vendors_address(provider_id: str, url: str) -> bool:
    """Whether a URL is where the vendor of a hosted built-in provider serves it."""
    if provider_id == AZURE:
        parts = urlsplit(url)
        return parts.scheme == "https" and (parts.hostname or "").endswith(_AZURE_HOSTS)
    usual = BUILT_IN.get(provider_id, {})
    return "env_key" in usual and is_same_server(url, usual["base_url"])


def _azure_url() -> str | None:
    try:
        endpoint = _check_url(os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip())
    except ValueError:
        return None
    return re.sub(r"(/openai(/v1)?)?/*$", "", endpoint) + "/openai/v1"


def split_model(given: str, providers: Container[str]) -> tuple[str | None, str]:
    """The provider and the model in `[PROVIDER:]MODEL`. `mistral:7b` is one of Ollama's names."""
    provider, _, model = given.partition(":")
    is_tag = provider == "mistral" and _OLLAMA_TAG.match(model)
    return (provider, model) if model and provider in providers and not is_tag else (None, given)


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


def no_address(provider_id: str) -> str:
    advice = ", or set AZURE_OPENAI_ENDPOINT" if provider_id == AZURE else ""
    table = f"[model_providers.{provider_id}]"
    return f"{table} has no `base_url`; set it to the server's address{advice}"


def unknown_vendor(model: str) -> str:
    return (
        f"the model `{model}` is of no known vendor, so its prompts are sent nowhere; "
        'say who serves it, such as with `model_provider = "ollama"`'
    )
