"""Codex's flags, which clients pass to whichever binary they are pointed at.

Flags whose absence would mislead stay unknown: those that change what stdout carries
(`--print-startup-config`, `--startup-oauth`) and those that promise signed-token checks.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from threadfork.jsontext import JsonObject

F = TypeVar("F", bound=Callable[..., Any])

GIVEN = "threadfork.codex_flags"
_VALUES = {
    "model": "model",
    "profile": "profile",
    "sandbox": "sandbox_mode",
    "ask_for_approval": "approval_policy",
}
_SWITCHES: dict[str, JsonObject] = {
    "strict_config": {"strict_config": True},
    "search": {"web_search": "live"},
    "yolo": {"sandbox_mode": "danger-full-access", "approval_policy": "never"},
    "approve_for_me": {
        "sandbox_mode": "workspace-write",
        "approval_policy": "on-request",
        "approvals_reviewer": "auto_review",
    },
}


def before_subcommand(command: F) -> F:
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
        _value("-C", "--cd", hidden=True),
        _value("--add-dir", hidden=True),
        _value("-i", "--image", hidden=True),
        _switch("--no-alt-screen"),
        _switch("--no-daemon"),
        _switch("--dangerously-bypass-hook-trust"),
    )


def after_subcommand(command: F) -> F:
    """All concern features that threadfork lacks."""
    return _with(
        command,
        _switch("--analytics-default-enabled"),
        _switch("--remote-control"),
        _switch("--startup-sign-out"),
        _value("--startup-client-info", hidden=True),
        _value("--cloud-skills-snapshot", hidden=True),
        _value("--code-mode-host", hidden=True),
    )


def on_either_side(command: F) -> F:
    return _with(
        command,
        _value("--enable", metavar="FEATURE", help="Set `features.FEATURE` to true."),
        _value("--disable", metavar="FEATURE", help="Set `features.FEATURE` to false."),
        _switch("--strict-config", hidden=False, help="Refuse a config that has an unknown key."),
    )


def with_codex_flags(overrides: JsonObject) -> JsonObject:
    """As in Codex, `-c` beats the other flags, `--enable` beats it, and `--disable` beats all."""
    from threadfork.config.overrides import from_dotted, merged

    given: Mapping[str, list[str]] = click.get_current_context().meta.get(GIVEN, {})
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
    return click.option(*names, multiple=True, expose_value=False, callback=_note, **attributes)


def _switch(*names: str, **attributes: Any) -> Callable[[F], F]:
    attributes = {"is_flag": True, "hidden": True, **attributes}
    return click.option(*names, expose_value=False, callback=_note, **attributes)


def _note(context: click.Context, option: click.Parameter, value: bool | tuple[str, ...]) -> None:
    if value:
        values = context.meta.setdefault(GIVEN, {}).setdefault(option.name, [])
        values.extend(value if isinstance(value, tuple) else ())
