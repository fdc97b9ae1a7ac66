"""The providers that need no table. Nothing here sends a request."""

import pytest

from threadfork.config.models import fallbacks
from threadfork.config.providers import BUILT_IN
from threadfork.config.schema import Config


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("claude-opus-4-7", "anthropic"),
        ("gpt-5", "openai"),
        ("o3", "openai"),
        ("qwen3", "echo"),
        ("gpt-oss:20b", "echo"),
        ("gemini-3.8-flash", "gemini"),
        ("deepseek-v4-pro", "deepseek"),
        ("devstral-medium-latest", "mistral"),
        ("grok-4.7", "xai"),
        ("anthropic/claude-opus-5.5", "openrouter"),
        ("deepseek-r1:8b", "echo"),
        ("mistral-small", "echo"),
        ("mistral-small:latest", "echo"),
        ("openai/gpt-oss-20b", "echo"),
        (None, "echo"),
    ],
)
def test_the_provider_follows_from_the_name_and_never_from_a_key(monkeypatch, model, expected):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "key")

    assert Config(model=model).default_provider == expected
    assert Config(model=model, model_provider="ollama").default_provider == "ollama"


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ({"base_url": "https://API.anthropic.com:443/v2"}, "ANTHROPIC_API_KEY"),
        ({"base_url": "http://api.anthropic.com/v1"}, None),
        ({"base_url": "https://api.anthropic.com.example.invalid/v1"}, None),
        ({"base_url": "https://api.anthropic.com@example.invalid/v1"}, None),
        (
            {"base_url": "https://example.invalid", "env_key": "ANTHROPIC_API_KEY"},
            "ANTHROPIC_API_KEY",
        ),
    ],
)
def test_a_vendors_key_stays_at_its_address_unless_the_config_names_it(table, key):
    config = Config.model_validate({"model_providers": {"anthropic": table}})

    assert config.provider("anthropic").env_key == key


def test_openai_base_url_moves_the_provider_with_its_key():
    config = Config(model="qwen3", openai_base_url="http://127.0.0.1:1/v1")

    assert config.provider(config.default_provider).base_url == "http://127.0.0.1:1/v1"
    assert config.provider("openai").env_key == "OPENAI_API_KEY"


def test_a_table_with_a_built_in_id_overrides_only_the_keys_that_it_sets():
    tables = {
        "anthropic": {"base_url": "http://127.0.0.1:1/v1"},
        "ollama": {"stream_max_retries": 0},
        "openai": {"experimental_bearer_token": "token"},
    }
    config = Config.model_validate({"model_providers": tables})
    anthropic, ollama, openai = map(config.provider, tables)

    assert anthropic.base_url == "http://127.0.0.1:1/v1"
    assert (anthropic.wire_api, anthropic.env_key) == ("messages", None)
    assert (ollama.base_url, ollama.stream_max_retries) == ("http://127.0.0.1:11434/v1", 0)
    assert (openai.env_key, openai.experimental_bearer_token) == (None, "token")


def test_secret_variables_name_every_key_and_header_of_every_provider():
    tables = {"openai": {"env_key": "MINE"}, "other": {"env_http_headers": {"X-Team": "TEAM"}}}

    names = Config.model_validate({"model_providers": tables}).provider_variables()

    vendors = "OPENAI ANTHROPIC OPENROUTER GEMINI DEEPSEEK MISTRAL GROQ XAI AZURE_OPENAI CODEX"
    assert names == {*(f"{vendor}_API_KEY" for vendor in vendors.split()), "MINE", "TEAM"}


@pytest.mark.parametrize("name", [name for name in BUILT_IN if "env_key" in BUILT_IN[name]])
def test_no_built_in_key_follows_its_provider_to_another_address(name):
    config = Config.model_validate({"model_providers": {name: {"base_url": "https://x.invalid"}}})

    assert config.provider(name).env_key is None


def test_azure_takes_its_address_from_the_environment_or_a_table(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com/")
    tables = {"azure": {"base_url": "https://other.openai.azure.com/openai/v1"}}

    plain, chosen = Config().provider("azure"), Config(model_providers=tables).provider("azure")

    assert plain.base_url == "https://mine.openai.azure.com/openai/v1"
    assert plain.env_key == chosen.env_key == "AZURE_OPENAI_API_KEY"


def test_a_whole_table_for_a_vendor_means_what_it_says_and_no_more():
    table = {"base_url": "https://openrouter.ai/api/v1", "env_http_headers": {"Authorization": "A"}}

    provider = Config.model_validate({"model_providers": {"openrouter": table}}).provider(
        "openrouter"
    )

    assert (provider.wire_api, provider.env_key) == ("responses", None)


def test_a_gateway_keeps_the_models_of_the_smaller_vendors():
    config = Config(model="deepseek-chat", openai_base_url="http://127.0.0.1:1/v1")

    assert config.default_provider == "openai"


@pytest.mark.parametrize(
    ("provider", "given", "expected"),
    [
        ("openai", "claude-opus-5", ("anthropic", "claude-opus-5")),
        ("openai", "ollama:qwen3:8b", ("ollama", "qwen3:8b")),
        ("ollama", "mistral:7b", ("ollama", "mistral:7b")),
        ("ollama", "gpt-5", ("ollama", "gpt-5")),
        ("ollama", "mistral:codestral-latest", ("mistral", "codestral-latest")),
        ("openrouter", "google/gemini-4-neon", ("openrouter", "google/gemini-4-neon")),
    ],
)
def test_a_fallback_leaves_its_provider_only_where_that_is_meant(provider, given, expected):
    assert fallbacks(Config(fallback_models=[given]), provider) == [expected]
