"""Asks a server which models it has, and how much context it really gives one.

Ollama, llama.cpp, LM Studio and vLLM each say it in a place of their own, and so does OpenRouter.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import anyio

from threadfork.config.providers import LOCAL
from threadfork.jsontext import JsonObject
from threadfork.models.endpoint import Endpoint
from threadfork.models.proxies import is_loopback
from threadfork.models.stream import count

Fetch = Callable[[str, JsonObject | None], Awaitable[JsonObject | None]]
"""Gets a path, or posts a body to it. None means no answer at all, and {} an answer of no use."""

MODELS = "models"  # beside the API's own route; the other paths are from the server's root
LOAD = "/api/generate"  # with no prompt, Ollama only loads the model

_OLLAMA_LEAST = 4096  # its default with less than 24 GiB of VRAM
_OLLAMA_ENOUGH = 16_384
_WINDOW_KEYS = ("max_model_len", "loaded_context_length", "context_length", "max_context_length")


@dataclass(frozen=True, slots=True)
class Served:
    """What a server says of one of its models."""

    window: int | None = None
    vision: bool | None = None
    warning: str | None = None
    is_final: bool = True  # False while the server is down, or has yet to load the model


def is_local(endpoint: Endpoint) -> bool:
    """Whether a provider is on this machine or on a private network."""
    host = urlsplit(endpoint.url).hostname or ""
    with suppress(ValueError):
        return not ip_address(host).is_global
    is_private = "." not in host or host.endswith((".local", ".lan", ".internal"))
    return is_private or is_loopback(host) or endpoint.provider_id in LOCAL


async def names(fetch: Fetch) -> list[str]:
    listed = (row.get("id") for row in _rows(await fetch(MODELS, None), "data"))
    return [name for name in listed if isinstance(name, str) and name and "embed" not in name]


async def ask(fetch: Fetch, endpoint: Endpoint, model: str, *, may_load: bool) -> Served:
    answers: dict[str, JsonObject | None] = {}

    async def get(path: str) -> None:
        answers[path] = await fetch(path, None)

    own = ("/api/ps", "/props", "/api/v0/models") if is_local(endpoint) else ()
    async with anyio.create_task_group() as tasks:
        for path in (MODELS, *own):
            tasks.start_soon(get, path)
    if all(answer is None for answer in answers.values()):
        return Served(is_final=False)
    props, running = answers.get("/props") or {}, answers.get("/api/ps") or {}
    if window := count(props, "default_generation_settings", "n_ctx"):  # llama.cpp
        return Served(window, _flag(props.get("modalities"), "vision"))
    if row := _row(answers.get("/api/v0/models"), "data", model):  # LM Studio
        vision = {"vlm": True, "llm": False}.get(str(row.get("type")))
        return Served(_window(row), vision, is_final=row.get("state") != "not-loaded")
    if "models" in running or endpoint.provider_id == "ollama":
        return await _ask_ollama(fetch, model, running, may_load=may_load)
    row = _row(answers[MODELS], "data", model)
    match row:
        case {"architecture": {"input_modalities": list(kinds)}}:  # OpenRouter
            return Served(_window(row), "image" in kinds)
    return Served(_window(row))


async def _ask_ollama(fetch: Fetch, model: str, running: JsonObject, *, may_load: bool) -> Served:
    """Only a loaded model shows the window that it was given, so load it: the turn would too."""
    shown = await fetch("/api/show", {"model": model}) or {}
    row = _row(running, "models", model)
    is_cloud = bool(shown.get("remote_host")) or model.endswith("cloud")
    if shown and "models" in running and may_load and not (row or is_cloud):
        await fetch(LOAD, {"model": model, "stream": False})
        row = _row(await fetch("/api/ps", None), "models", model)
    if not (shown or row):
        return Served(is_final="models" not in running)  # it has yet to be pulled
    info = shown.get("model_info")
    keys = (key for key in info if key.endswith(".context_length")) if type(info) is dict else ()
    trained = next((count(info, key) for key in keys), 0)
    chosen = re.search(r"\bnum_ctx\s+(\d{1,9})", str(shown.get("parameters")))
    usual = int(chosen[1]) if chosen else trained if is_cloud else _OLLAMA_LEAST
    window = count(row, "context_length") or min(usual, trained or usual) or None
    can = shown.get("capabilities")
    warning = None
    if window and window < min(_OLLAMA_ENOUGH, trained or _OLLAMA_ENOUGH):
        gives = "gives" if row or chosen else "may give"
        warning = (
            f"Ollama {gives} `{model}` only {window} tokens of context, so threads are compacted "
            "often. Start it with OLLAMA_CONTEXT_LENGTH=64000, or raise the model's `num_ctx`."
        )
    return Served(window, "vision" in can if isinstance(can, list) else None, warning)


def _rows(answer: JsonObject | None, key: str) -> list[JsonObject]:
    rows = (answer or {}).get(key)
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _row(answer: JsonObject | None, key: str, model: str) -> JsonObject:
    wanted = (model, f"{model}:latest")
    rows = _rows(answer, key)
    return next((r for r in rows if any(r.get(k) in wanted for k in ("id", "name", "model"))), {})


def _window(row: JsonObject) -> int | None:
    return next(filter(None, (count(row, key) for key in _WINDOW_KEYS)), None)


def _flag(table: Any, name: str) -> bool | None:
    value = table.get(name) if isinstance(table, dict) else None
    return value if isinstance(value, bool) else None
