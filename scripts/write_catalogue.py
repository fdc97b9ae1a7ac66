"""Writes the model catalogue from LiteLLM's data, given the path of its wheel."""

import json
import re
import sys
import zipfile
from pathlib import Path

TARGET = Path(__file__).parents[1] / "server/threadfork/models/catalogue.json"
SOURCE = "litellm/model_prices_and_context_window_backup.json"
# A name that several of these have is looked up in this order, so the makers come first.
PROVIDERS = "openai anthropic gemini deepseek xai moonshot mistral groq openrouter".split()  # noqa: SIM905
NOT_FOR_CODE = re.compile(r"^ft:|audio|realtime|search|voxtral|robotics|computer-use|image|tts")
RATES = (
    "input_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "output_cost_per_token",
)


def efforts(provider, name, model):
    """The efforts that a model takes, or None if the data does not say."""
    if levels := model.get("reasoning_effort_levels"):
        return levels
    if not model.get("supports_reasoning"):
        return [] if name.startswith(("gpt-3", "gpt-4")) else None
    if provider == "gemini":
        return ["none"] * ("2.5-flash" in name) + ["minimal", "low", "medium", "high"]
    if provider not in ("openai", "anthropic"):
        return None
    usual = ("low", "medium", "high")
    every = ("none", "minimal", *usual, "xhigh", "max")
    return [each for each in every if model.get(f"supports_{each}_reasoning_effort", each in usual)]


def prices(model):
    """For each service tier, rows of: the input from which they hold, and dollars a million."""
    found = (re.fullmatch(rf"{RATES[0]}_above_(\d+)k_tokens", key) for key in model)
    steps = {0: "", **{int(each[1]) * 1000: f"_above_{each[1]}k_tokens" for each in found if each}}
    tiers = {}
    for tier, suffix in (("", ""), ("priority", "_priority"), ("flex", "_flex")):
        for start, step in sorted(steps.items()):
            rates = [model.get(rate + step + suffix) for rate in RATES]
            if rates[0] is not None and rates[-1] is not None:
                known = (rates[0] if rate is None else rate for rate in rates)
                tiers.setdefault(tier, []).append([start, *(round(r * 1e6, 6) for r in known)])
    return tiers


def row(provider, name, model):
    window, output = model["max_input_tokens"], model.get("max_output_tokens")
    if provider == "openai" and window == 400_000:  # some rows count the output in
        window -= output
    values = {
        "window": window,
        "max_output": output,
        "vision": model.get("supports_vision"),
        "efforts": efforts(provider, name, model),
        "default_effort": model.get("default_reasoning_effort"),
        "prices": prices(model) or None,
        "retires": model.get("deprecation_date"),
    }
    return {key: value for key, value in values.items() if value is not None}


def main(wheel):
    with zipfile.ZipFile(wheel) as archive:
        models = json.loads(archive.read(SOURCE))
    rows = {}
    for provider in PROVIDERS:
        for key, model in sorted(models.items()):
            name = key.removeprefix(f"{provider}/")
            is_usable = model.get("max_input_tokens") and model.get("supports_function_calling")
            is_wanted = model.get("mode") in ("chat", "responses") and not NOT_FOR_CODE.search(name)
            if model.get("litellm_provider") == provider and is_usable and is_wanted:
                rows[f"{provider}/{name}"] = row(provider, name, model)
    lines = (f'"{key}":{json.dumps(rows[key], separators=(",", ":"))}' for key in rows)
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
