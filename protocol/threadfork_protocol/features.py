"""The lists of a settings page: Codex's features, plugins and apps."""

from typing import Literal

from threadfork_protocol.base import JsonObject, PageParams, WireModel


class ExperimentalFeatureListParams(PageParams):
    thread_id: str | None = None
    """A thread, whose own config and project's config then count too."""


class ExperimentalFeature(WireModel):
    name: str
    """Its key under `[features]` in the config."""
    stage: Literal["stable", "removed"]
    """`removed` for a feature of Codex's that threadfork lacks."""
    enabled: bool
    """Whether it is on. One that threadfork lacks is off, whatever the config says."""
    default_enabled: bool
    """Whether it is on if the config does not name it."""


class ExperimentalFeatureListResponse(WireModel):
    data: list[ExperimentalFeature]
    """Every feature that Codex knows, by name."""
    next_cursor: str | None = None
    """Pass it as `cursor` for more features. Null on the last page."""


class FeatureEnablement(WireModel):
    enablement: dict[str, bool]
    """Whether each feature is to be on. The result keeps only the entries that hold."""


class PluginListResponse(WireModel):
    marketplaces: list[JsonObject]
    """Always empty: threadfork runs no plugins."""
    marketplace_load_errors: list[JsonObject]
    """Always empty, as no marketplace is loaded."""


class AppsListResponse(WireModel):
    data: list[JsonObject]
    """Always empty: hosted apps need a ChatGPT account."""
    next_cursor: None = None
    """Always null, as the whole list comes in one page."""


class AppsInstalledResponse(WireModel):
    apps: list[JsonObject]
    """Always empty: hosted apps need a ChatGPT account."""


class ModelProviderCapabilitiesReadResponse(WireModel):
    image_generation: bool
    """Always false: threadfork has no tool for it."""
    web_search: bool
    """Whether the API of the config's provider has a web search. The config turns it on."""
