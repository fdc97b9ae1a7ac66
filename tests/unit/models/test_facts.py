"""What is known of a model: from the config, from its own server, and from the catalogue."""

import pytest

from threadfork.config.schema import Config
from threadfork.doctor.machine import check_provider
from threadfork.history.records import Usage
from threadfork.models.catalogue import look_up, models_of, priced
from threadfork.models.registry import Providers

pytestmark = pytest.mark.anyio

SHOWN = {"model_info": {"qwen3.context_length": 40_960}, "capabilities": ["completion"]}


@pytest.fixture
def api():
    return "chat"


def known(model, provider="other", **settings):
    return Providers().known_facts(Config.model_validate(settings), provider, model, {})


async def asked(ask, model="m"):
    return await ask.providers.facts(ask.config, "mock", model, {})


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("gpt-6.1-sol", 922_000),
        ("openai/gpt-6.1-sol", 922_000),
        ("gpt-5.1-codex", 272_000),
        ("claude-opus-5-5", 1_000_000),
        ("anthropic/claude-haiku-4.5", 200_000),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 200_000),
        ("models/gemini-3.8-flash", 1_048_576),
        ("deepseek-v4-pro", 1_000_000),
        ("moonshotai/kimi-k2.6", 262_144),
        ("claude-opus-9-9", 1_000_000),
        ("gpt-9", 272_000),
        ("qwen3:8b", None),
    ],
)
def test_a_model_has_its_window_under_any_of_its_names(model, window):
    assert known(model).window == window


def test_the_config_overrides_the_catalogue():
    own = {"vision": False, "max_output_tokens": 9, "input_price": 1, "output_price": 2.5}

    facts = known("gpt-5", models={"gpt-5": own}, model_context_windows={"gpt-5": 7})

    assert (facts.window, facts.vision, facts.max_output) == (7, False, 9)
    assert priced(Usage(input=10, output=2), facts, None).nanodollars == 15_000


def test_a_price_follows_the_cache_the_size_and_the_tier():
    def dollars(tier=None, **counts):
        return priced(Usage(**counts), look_up("openai", "gpt-6.1-sol"), tier).nanodollars / 1e9

    assert dollars(input=200_000, cached_input=100_000, output=1000) == pytest.approx(0.22)
    assert dollars(input=500_000) == pytest.approx(2)
    assert dollars("priority", input=100_000) == pytest.approx(0.4)


def test_a_model_on_this_machine_is_not_its_hosted_namesake():
    facts = known("mistral-small", "ollama")

    assert (facts.window, facts.prices) == (None, {})


def test_retired_models_are_not_offered():
    assert "gpt-5-pro" not in models_of("openai")
    assert "claude-opus-5-5" in models_of("anthropic")


@pytest.mark.parametrize(
    ("routes", "vision"),
    [
        (
            {
                "/props": {
                    "default_generation_settings": {"n_ctx": 9000},
                    "modalities": {"vision": False},
                }
            },
            False,
        ),
        ({"/v1/models": {"data": [{"id": "other"}, {"id": "m", "max_model_len": 9000}]}}, None),
        (
            {
                "/api/v0/models": {
                    "data": [
                        {
                            "id": "m",
                            "type": "vlm",
                            "max_context_length": 1,
                            "loaded_context_length": 9000,
                        }
                    ]
                }
            },
            True,
        ),
        (
            {
                "/api/ps": {"models": [{"name": "m:latest", "context_length": 9000}]},
                "/api/show": SHOWN,
            },
            False,
        ),
    ],
    ids=["llama.cpp", "vLLM", "LM Studio", "Ollama"],
)
async def test_a_local_server_is_asked_once_for_its_window(ask, mock, routes, vision):
    mock.routes = routes

    first, paths = await asked(ask), list(mock.asked)

    assert (first.window, first.vision) == (9000, vision)
    assert (await asked(ask), mock.asked) == (first, paths)


@pytest.mark.parametrize(("loaded", "window"), [({"context_length": 8192}, 8192), ({}, 4096)])
async def test_ollama_loads_a_model_to_tell_the_window_that_it_really_has(
    ask, mock, loaded, window
):
    def running():
        return {"models": [{"name": "m"} | loaded] if "/api/generate" in mock.asked else []}

    mock.routes = {"/api/ps": running, "/api/show": SHOWN, "/api/generate": {}}

    facts = await asked(ask)

    assert (facts.window, "OLLAMA_CONTEXT_LENGTH" in facts.warning) == (window, True)


def test_the_doctor_warns_of_ollamas_window_and_loads_no_model(mock, tmp_path):
    mock.routes = {"/v1/models": {}, "/api/ps": {"models": []}, "/api/show": SHOWN}
    tables = {"ollama": {"base_url": mock.url}}
    config = Config(model="m", model_provider="ollama", model_providers=tables)

    (finding,) = check_provider(config, tmp_path, offline=False).findings

    assert "only 4096 tokens" in finding.message
    assert not mock.requests


async def test_a_server_that_talks_nonsense_is_not_believed_or_asked_again(ask, mock):
    mock.routes = {"/props": [1], "/api/ps": "<html>", "/v1/models": {"data": [{"id": []}, 1]}}

    assert [(await asked(ask)).window for _ in range(2)] == [None, None]
    assert mock.asked.count("/props") == 1


async def test_no_server_is_asked_for_what_the_config_says(ask, mock):
    ask.settings = {"model_context_window": 5000}

    assert ((await asked(ask)).window, mock.asked) == (5000, [])
