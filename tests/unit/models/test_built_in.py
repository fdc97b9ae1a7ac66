"""The providers that need no table. Nothing here sends a request."""

import pytest

from threadfork.config.schema import Config


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("claude-opus-4-7", "anthropic"),
        ("gpt-5", "openai"),
        ("o3", "openai"),
        ("qwen3", "echo"),
        ("gpt-oss:20b", "echo"),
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

    assert names == {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MINE", "TEAM"}
