from types import SimpleNamespace

import anyio
import pytest

from threadfork.config.models import named_models
from threadfork.config.providers import BUILT_IN
from threadfork.config.source import ConfigSource
from threadfork.rpc.handlers.catalog import list_providers
from threadfork_protocol.base import Empty

PROFILES = """
[profiles]
b.model = "claude-b"
c.model = "gpt-c"
d = { model = "claude-d", model_provider = "ollama" }
"""


def source(home, text):
    (home / "config.toml").write_text(text)
    return ConfigSource(home, {})


@pytest.mark.parametrize(
    ("top", "provider", "names"),
    [
        ('model = "claude-a"', None, ["claude-a", "claude-b"]),
        ('model = "claude-a"', "openai", ["gpt-c"]),
        ('profile = "d"', None, ["claude-d"]),
        ('model = "a"\nmodel_provider = "openai"', None, ["a", "claude-b", "gpt-c"]),
    ],
)
def test_a_profiles_model_is_listed_under_the_provider_it_would_use(tmp_path, top, provider, names):
    layers = source(tmp_path, top + PROFILES).layers()
    assert [model.name for model in named_models(layers, provider)] == names


def test_every_built_in_provider_is_listed_as_it_would_be_used(tmp_path):
    config = source(tmp_path, 'model = "claude-a"\nmodel_providers.ollama.name = "Mine"')
    call = SimpleNamespace(manager=SimpleNamespace(config=config))

    reply = anyio.run(list_providers, call, Empty()).model_dump()

    rows = {row["id"]: row for row in reply["data"]}
    assert rows.keys() == BUILT_IN.keys()
    assert rows[reply["defaultProviderId"]]["settings"]["auth"]["envKey"] == "ANTHROPIC_API_KEY"
    assert rows["ollama"]["baseUrl"] == "http://127.0.0.1:11434/v1"
