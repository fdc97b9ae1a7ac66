"""Decides whether a thread's model may use its provider's own web search, and with what options."""

from collections.abc import Callable
from dataclasses import dataclass

from threadfork.config.schema import Config, WebSearchTable
from threadfork.history.settings import Settings

_WEAKEST_FIRST = ("disabled", "cached", "indexed", "live")


@dataclass(frozen=True, slots=True)
class WebSearchOptions:
    mode: str  # "cached", "indexed" or "live"
    table: WebSearchTable

    @property
    def location(self) -> dict[str, str] | None:
        """Where the user is, in the shape that both APIs take."""
        place = self.table.location
        return dict([("type", "approximate"), *place.items()]) if place else None


def web_search_for(
    config: Config, settings: Settings, warn: Callable[[str], None]
) -> WebSearchOptions | None:
    """The search for a thread, if the config turns it on. `warn` is told if it cannot be had."""
    table, allowed = config.tools.web_search, settings.tool_allowlist
    mode = wanted = _wanted(config)
    is_barred = allowed is not None and "web_search" not in allowed
    if mode == "disabled" or is_barred or "web_search" in (settings.disabled_tools or ()):
        return None
    if (modes := config.context.requirements.allowed_web_search_modes) is not None:
        weaker = _WEAKEST_FIRST[: _WEAKEST_FIRST.index(mode) + 1]
        mode = next((each for each in reversed(weaker) if each in modes), "disabled")
    if mode != wanted:
        warn(f"Web search is `{mode}`, because requirements.toml does not allow `{wanted}`.")
    provider = config.provider(settings.provider)
    api = provider.wire_api if provider else None
    if mode == "disabled":
        return None
    if api == "responses" or (api, mode) == ("messages", "live"):
        return WebSearchOptions(
            mode, table if isinstance(table, WebSearchTable) else WebSearchTable()
        )
    has = 'only `web_search = "live"`' if api == "messages" else "none on its API"
    warn(f"Web search is off, because the provider `{settings.provider}` has {has}.")
    return None


def _wanted(config: Config) -> str:
    """The mode that `web_search` names, or else Codex's older switches."""
    switch = config.tools.web_search
    if config.web_search or switch is False:
        return config.web_search or "disabled"
    if config.features.get("web_search_cached") or switch is True:
        return "cached"
    return "live" if config.features.get("web_search_request") else "disabled"
