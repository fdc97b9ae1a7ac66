"""The options that several commands share: `--home`, `-c` and Codex's flags.

Clients pass Codex's flags to whichever binary they are pointed at, so most are accepted. Those
that change what stdout carries (`--print-startup-config`, `--startup-oauth`) or promise
signed-token checks are refused, because ignoring them would mislead.
"""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import click

from threadfork.config.home import find_home
from threadfork.config.overrides import from_dotted, from_flags, merged
from threadfork.jsontext import JsonObject

if TYPE_CHECKING:
    from threadfork.config.source import ConfigSource

F = TypeVar("F", bound=Callable[..., Any])

_GIVEN = "threadfork.codex_flags"
_VALUES = {
    "model": "model",
    "profile": "profile",
    "sandbox": "sandbox_mode",
    "ask_for_approval": "approval_policy",
}
_SWITCHES: dict[str, JsonObject] = {
    "strict_config": {"strict_config": True},
    "dangerously_bypass_hook_trust": {"bypass_hook_trust": True},
    "search": {"web_search": "live"},
    "yolo": {"sandbox_mode": "danger-full-access", "approval_policy": "never"},
    "approve_for_me": {
        "sandbox_mode": "workspace-write",
        "approval_policy": "on-request",
        "approvals_reviewer": "auto_review",
    },
}


def home_options(command: F) -> F:
    home = click.option(
        "--home",
        metavar="DIR",
        multiple=True,
        expose_value=False,
        callback=_collect,
        help="Where threads are kept [default: $THREADFORK_HOME, else $CODEX_HOME/threadfork, "
        "else ~/.threadfork].",
    )
    config = click.option(
        "-c",
        "--config",
        metavar="KEY=VALUE",
        multiple=True,
        expose_value=False,
        callback=_collect,
        help="Override config.toml. The key may be dotted; the value is TOML or bare text.",
    )
    return home(config(command))


def json_option(what: str) -> Callable[[F], F]:
    return click.option("--json", "as_json", is_flag=True, help=f"Print {what} as JSON.")


def yes_option(command: F) -> F:
    return click.option("-y", "--yes", is_flag=True, help="Do not ask first.")(command)


def config_source() -> "ConfigSource":
    from threadfork.config.source import ConfigSource  # loads pydantic

    return ConfigSource(find_home(given_home()), config_flags())


def given_home() -> str | None:
    homes: list[str] = click.get_current_context().meta.get("home", [])
    return homes[-1] if homes else None


def flag(name: str) -> list[str]:
    """The values of one of Codex's flags, on either side of the command's name."""
    values: list[str] = click.get_current_context().meta.get(_GIVEN, {}).get(name, [])
    return values


def config_flags() -> JsonObject:
    """Collect the config values that the command line sets."""
    return _with_codex_flags(_c_overrides())


def server_overrides() -> list[str]:
    """Write the command line's config values as `-c` arguments for a server."""
    written, flags = _c_overrides(), config_flags()
    added: dict[str, Any] = {k: v for k, v in flags.items() if k not in written and k != "features"}
    for feature in (*flag("enable"), *flag("disable")):
        added[f"features.{feature}"] = feature not in flag("disable")
    typed = click.get_current_context().meta.get("config", ())
    return [*typed, *(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in added.items())]


def _c_overrides() -> JsonObject:
    try:
        return from_flags(click.get_current_context().meta.get("config", ()))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="-c") from None


def _collect(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    context.meta.setdefault(str(option.name), []).extend(values)


def agent_flags(command: F) -> F:
    """Codex's flags for the model, the sandbox and the like."""
    sandboxes = click.Choice(["read-only", "workspace-write", "danger-full-access"])
    policies = click.Choice(["untrusted", "on-request", "on-failure", "never"])
    return _with(
        command,
        _value("-m", "--model", metavar="NAME", help="Set `model`."),
        _value("-p", "--profile", metavar="NAME", help="Use the [profiles.NAME] table."),
        _value("-s", "--sandbox", type=sandboxes, help="Set `sandbox_mode`."),
        _value("-a", "--ask-for-approval", type=policies, help="Set `approval_policy`."),
        _value("--local-provider", type=click.Choice(["ollama", "lmstudio"]), hidden=True),
        _switch("--oss"),
        _switch("--search"),
        _switch("--approve-for-me"),
        _switch("--yolo", "--dangerously-bypass-approvals-and-sandbox"),
        # These shape a terminal session. Over the protocol, each thread names its own folders.
        _value("-C", "--cd", metavar="DIR", help="Work in this folder."),
        _value("--add-dir", metavar="DIR", help="Make this folder writable too."),
        _value("-i", "--image", metavar="FILE", help="Attach an image to the first prompt."),
        _switch("--no-alt-screen"),
        _switch("--no-daemon"),
        _switch("--dangerously-bypass-hook-trust"),
    )


def moved_option(command: F) -> F:
    return _value("-C", "--cd", metavar="DIR", help="The thread's folder has moved here.")(command)


def ignored_server_flags(command: F) -> F:
    """Codex's `app-server` flags for features that threadfork lacks."""
    return _with(
        command,
        _switch("--analytics-default-enabled"),
        _switch("--remote-control"),
        _switch("--startup-sign-out"),
        _value("--startup-client-info", hidden=True),
        _value("--cloud-skills-snapshot", hidden=True),
        _value("--code-mode-host", hidden=True),
    )


def feature_flags(command: F) -> F:
    return _with(
        command,
        _value("--enable", metavar="FEATURE", help="Set `features.FEATURE` to true."),
        _value("--disable", metavar="FEATURE", help="Set `features.FEATURE` to false."),
        _switch("--strict-config", hidden=False, help="Refuse a config that has an unknown key."),
    )


def _with_codex_flags(overrides: JsonObject) -> JsonObject:
    """Add the flags to the `-c` overrides. As in Codex: --disable > --enable > -c > the rest."""
    given: Mapping[str, list[str]] = click.get_current_context().meta.get(_GIVEN, {})
    settings: JsonObject = {}
    for name, implied in _SWITCHES.items():
        if name in given:
            settings |= implied
    if "oss" in given:
        settings["model_provider"] = given.get("local_provider", ["ollama"])[-1]
    settings |= {key: given[name][-1] for name, key in _VALUES.items() if name in given}
    features = {
        f"features.{feature}": name == "enable"
        for name in ("enable", "disable")
        for feature in given.get(name, ())
    }
    return merged(merged(settings, overrides), from_dotted(features))


def _with(command: F, *options: Callable[[F], F]) -> F:
    for option in reversed(options):
        command = option(command)
    return command


def _value(*names: str, **attributes: Any) -> Callable[[F], F]:
    return click.option(*names, multiple=True, expose_value=False, callback=_record, **attributes)


def _switch(*names: str, **attributes: Any) -> Callable[[F], F]:
    attributes = {"is_flag": True, "hidden": True, **attributes}
    return click.option(*names, expose_value=False, callback=_record, **attributes)


def _record(context: click.Context, option: click.Parameter, value: bool | tuple[str, ...]) -> None:
    if value:
        values = context.meta.setdefault(_GIVEN, {}).setdefault(option.name, [])
        values.extend(value if isinstance(value, tuple) else ())
