"""What a thread may do: its sandbox and approvals, as asked for and as the config allows."""

from dataclasses import replace

from threadfork.config.codex_keys import is_on
from threadfork.config.permissions import (
    BUILT_IN_PROFILES,
    ROOT,
    SLASH_TMP,
    TMPDIR,
    WORKSPACE,
    find_profile,
)
from threadfork.config.providers import ECHO, no_address, unknown_vendor, vendor_of
from threadfork.config.schema import Authority, Config
from threadfork.files.access import absolute
from threadfork.history.settings import Sandbox, Settings
from threadfork.refusal import Refusal

_TIER_SWITCHES = {"fast": "fast_mode", "priority": "fast_mode", "ultrafast": "ultrafast_mode"}


def default_sandbox(chosen: Authority, config: Config) -> Sandbox:
    if chosen.default_permissions and not chosen.sandbox_mode:
        return profile_sandbox(chosen.default_permissions, config)
    return mode_sandbox(chosen.sandbox_mode or "read-only", config)


def mode_sandbox(mode: str, config: Config) -> Sandbox:
    if mode != "workspace-write":
        return Sandbox(mode)
    table = config.sandbox_workspace_write
    roots = tuple(absolute("a writable root", root) for root in table.writable_roots)
    return Sandbox(
        mode, table.network_access, roots, table.exclude_slash_tmp, table.exclude_tmpdir_env_var
    )


def profile_sandbox(name: str, config: Config) -> Sandbox:
    """A permission profile's sandbox. Its other fields sum the profile up, for clients to show."""
    if name in BUILT_IN_PROFILES:
        return Sandbox(BUILT_IN_PROFILES[name])
    profile = find_profile(name, config.permissions)
    writable = [path for path, access in profile.paths.items() if access == "write"]
    paths = ["/" if path == ROOT else path for path in writable if path[0] != ":" or path == ROOT]
    paths += (
        r for r in profile.workspace_roots if r.startswith(("/", "~")) and WORKSPACE in writable
    )
    return Sandbox(
        "workspace-write" if writable else "read-only",
        profile.network,
        tuple(absolute("a writable path", path) for path in paths),
        exclude_slash_tmp=SLASH_TMP not in writable,
        exclude_tmpdir=TMPDIR not in writable,
        profile=name,
    )


def is_profile_allowed(name: str, config: Config) -> bool:
    try:
        sandbox = profile_sandbox(name, config)
    except Refusal:  # it extends one that is not there
        return False
    return not config.context.requirements.barring_key(sandbox.mode, sandbox.profile)


def within_requirements(settings: Settings, config: Config) -> tuple[Settings, dict[str, str]]:
    """The settings, with what the administrator allows in place of each value that is barred.

    Also gives, by the name of the field, why it was replaced.
    """
    required, faults = config.context.requirements, {}

    def barred(what: str, key: str) -> str:
        return f"`{key}` in requirements.toml does not allow {what}"

    for name, key in (
        ("approval_policy", "allowed_approval_policies"),
        ("approvals_reviewer", "allowed_approvals_reviewers"),
    ):
        allowed, value = getattr(required, key), getattr(settings, name)
        if allowed and value not in allowed:
            faults[name] = barred(f"the {name.replace('_', ' ')} `{value}`", key)
            settings = replace(settings, **{name: allowed[0]})
    sandbox = settings.sandbox
    if barring := required.barring_key(sandbox.mode, sandbox.profile):
        faults["sandbox"] = barred(f"the sandbox `{sandbox.profile or sandbox.mode}`", barring)
        names = filter(None, (required.default_permissions, ":read-only"))
        if not (usable := [name for name in names if is_profile_allowed(name, config)]):
            raise Refusal("restricted", f"{faults['sandbox']}; choose a profile that it allows")
        other = profile_sandbox(usable[0], config)
        other = replace(
            other, denials_of=None if other.profile else sandbox.profile or sandbox.denials_of
        )
        settings = replace(settings, sandbox=other, after_run=None)
    return settings, faults


def check_can_run(settings: Settings, config: Config) -> None:
    """Raise Refusal if the thread would break a restriction, or send prompts to the wrong place."""
    if settings.provider == ECHO and config.model and not config.has_model:
        raise Refusal("invalid-config", unknown_vendor(config.model))
    is_chosen = config.default_permissions or config.sandbox_mode or settings.sandbox.profile
    if config.permissions and not is_chosen:
        message = (
            "the config has [permissions] profiles, but no `default_permissions` to choose one"
        )
        raise Refusal("invalid-config", message)
    refuse_unmet(unmet_restrictions(settings, config))
    provider, allowed = settings.provider, config.context.requirements.allowed_model_providers
    if allowed is not None and provider not in (*allowed, ECHO):
        message = f"`allowed_model_providers` in requirements.toml does not allow `{provider}`"
        raise Refusal("restricted", f"{message}; choose one of {allowed}")
    if (table := config.provider(provider)) and not table.base_url:
        raise Refusal("invalid-config", no_address(provider))
    if config.features.get(switch := _TIER_SWITCHES.get(settings.service_tier or "", "")) is False:
        message = f"`features.{switch}` is off; clear the service tier `{settings.service_tier}`"
        raise Refusal("restricted", message)


def check_vendor(model: str, provider: str, config: Config) -> None:
    """Raise Refusal if a model would go to a vendor only because another model's name led there."""
    if not (config.model_provider == provider or vendor_of(model)) and config.is_at_vendor(
        provider
    ):
        raise Refusal("invalid-config", unknown_vendor(model))


def refuse_unmet(unmet: list[str]) -> None:
    if unmet:
        raise Refusal(
            "restricted",
            f"threadfork cannot honour {' or '.join(unmet)}, and will not run without it. "
            "Remove the setting; if it is in Codex's config.toml, `codex.ignore` in threadfork's "
            "own takes it out for threadfork alone"
            + (
                ". `features.hooks = false` switches your hooks off"
                * any("`hooks." in name for name in unmet)
            ),
        )


def unmet_restrictions(settings: Settings, config: Config) -> list[str]:
    """The restrictions that concern this thread and that we lack the means for, by name."""
    unused = {
        *(
            ("model_providers", name)
            for name in config.model_providers
            if name != settings.provider
        ),
        *(("mcp_servers", name) for name, each in config.mcp_servers.items() if not each.enabled),
    }
    keys = (name for key, name in config.context.unmet.items() if key[:2] not in unused)
    return list(dict.fromkeys([*keys, *unmet_for_commands(settings.sandbox, config)]))


def unmet_for_commands(sandbox: Sandbox, config: Config) -> list[str]:
    """The unmet restrictions that concern any command: other machines, and network filters."""
    context = config.context
    unmet = [name for key, name in context.unmet.items() if key[0] == "environments"]
    if sandbox.network and sandbox.is_confined:
        key = sandbox.profile and find_profile(sandbox.profile, config.permissions).network_filter
        filters = {
            f"`{key}`": key,
            "`features.network_proxy`": is_on(config.features.get("network_proxy")),
            "`experimental_network` in requirements.toml": is_on(
                context.requirements.experimental_network
            ),
            "a `network_rule` in the command rules": context.rules.restricted_hosts,
        }
        unmet += (f"{name} while the network is on" for name in filters if filters[name])
    return unmet
