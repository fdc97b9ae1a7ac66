"""The providers that need no table. Nothing here sends a request."""

import pytest

from threadfork.config.schema import Config


@pytest.mark.parametrize(
    ("model", "keys", "expected"),
    [
        ("claude-opus-4-7", ["OPENAI_API_KEY"], "anthropic"),
        ("gpt-5", ["ANTHROPIC_API_KEY"], "openai"),
        ("o3", ["ANTHROPIC_API_KEY"], "openai"),
        ("unheard-of", ["ANTHROPIC_API_KEY"], "anthropic"),
        ("unheard-of", ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "openai"),
        ("unheard-of", [], "openai"),
        (None, ["OPENAI_API_KEY"], "echo"),
    ],
)
def test_the_provider_follows_from_the_name_and_then_the_keys(monkeypatch, model, keys, expected):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "key" if name in keys else "")

    assert Config(model=model).default_provider == expected
    assert Config(model=model, model_provider="ollama").default_provider == "ollama"


def test_a_table_with_a_built_in_id_overrides_only_the_keys_that_it_sets():
    tables = {
        "anthropic": {"base_url": "http://127.0.0.1:1/v1"},
        "ollama": {"stream_max_retries": 0},
        "openai": {"experimental_bearer_token": "token"},
    }
    config = Config.model_validate({"model_providers": tables})
    anthropic, ollama, openai = map(config.provider, tables)

    assert anthropic.base_url == "http://127.0.0.1:1/v1"
    assert (anthropic.wire_api, anthropic.env_key) == ("messages", "ANTHROPIC_API_KEY")
    assert (ollama.base_url, ollama.stream_max_retries) == ("http://127.0.0.1:11434/v1", 0)
    assert (openai.env_key, openai.experimental_bearer_token) == (None, "token")


def test_secret_variables_name_every_key_and_header_of_every_provider():
    tables = {"openai": {"env_key": "MINE"}, "other": {"env_http_headers": {"X-Team": "TEAM"}}}

    names = Config.model_validate({"model_providers": tables}).secret_variables()

    assert names == {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MINE", "TEAM"}
