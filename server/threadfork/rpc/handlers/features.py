"""What a client's settings page lists: Codex's features, and its plugins and apps.

threadfork runs no plugin and no hosted app, so those lists are empty.
"""

from anyio.to_thread import run_sync

from threadfork.config.codex_keys import FEATURES, is_on
from threadfork.config.schema import Config
from threadfork.refusal import Refusal
from threadfork.rpc import inputs
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import features as wire
from threadfork_protocol import methods
from threadfork_protocol.base import Empty

_OFF_BY_DEFAULT = (
    "default_mode_request_user_input",
    "network_proxy",
    "ultrafast_mode",
    "web_search_cached",
    "web_search_request",
)


@serves(methods.FEATURE_LIST)
async def list_features(
    call: Call, params: wire.ExperimentalFeatureListParams
) -> wire.ExperimentalFeatureListResponse:
    if params.thread_id:
        config = await call.manager.config_of(inputs.thread_id(params.thread_id))
    else:
        config = await run_sync(call.manager.config.load)
    names, cursor = inputs.page_of(sorted(FEATURES), params, str)
    rows = [_feature(name, config) for name in names]
    return wire.ExperimentalFeatureListResponse(data=rows, next_cursor=cursor)


@serves(methods.FEATURE_ENABLEMENT_SET)
async def set_features(call: Call, params: wire.FeatureEnablement) -> wire.FeatureEnablement:
    """Change nothing, and confirm only what holds anyway: that a feature we lack is off."""
    for name in params.enablement:
        if FEATURES.get(name) == "held":
            advice = f"write `features.{name}` with `config/value/write`"
            raise Refusal("not-supported", f"`{name}` is set only in the config; {advice}")
    off = {name: False for name, on in params.enablement.items() if name in FEATURES and not on}
    return wire.FeatureEnablement(enablement=off)


@serves(methods.PROVIDER_CAPABILITIES_READ)
async def read_capabilities(
    call: Call, params: Empty
) -> wire.ModelProviderCapabilitiesReadResponse:
    config = await run_sync(call.manager.config.load)
    provider = config.provider(config.default_provider)
    can_search = provider is not None and provider.wire_api in ("responses", "messages")
    return wire.ModelProviderCapabilitiesReadResponse(image_generation=False, web_search=can_search)


@serves(methods.PLUGIN_LIST)
@serves(methods.PLUGIN_INSTALLED)
async def list_plugins(call: Call, params: Empty) -> wire.PluginListResponse:
    return wire.PluginListResponse(marketplaces=[], marketplace_load_errors=[])


@serves(methods.APP_LIST)
async def list_apps(call: Call, params: Empty) -> wire.AppsListResponse:
    return wire.AppsListResponse(data=[], next_cursor=None)


@serves(methods.APP_INSTALLED)
async def list_installed_apps(call: Call, params: Empty) -> wire.AppsInstalledResponse:
    return wire.AppsInstalledResponse(apps=[])


def _feature(name: str, config: Config) -> wire.ExperimentalFeature:
    exists = FEATURES[name] == "held"
    by_default = exists and name not in _OFF_BY_DEFAULT
    return wire.ExperimentalFeature(
        name=name,
        stage="stable" if exists else "removed",
        enabled=exists and is_on(config.features.get(name, by_default)),
        default_enabled=by_default,
    )
