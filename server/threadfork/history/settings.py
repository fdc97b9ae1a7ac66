"""A thread's settings. Field names here are part of the stored format."""

from collections.abc import Mapping
from dataclasses import field, fields
from functools import cache

from threadfork.jsontext import JsonObject
from threadfork.values import frozen


@frozen
class Sandbox:
    mode: str = "read-only"
    network: bool = False
    writable_roots: tuple[str, ...] = ()
    exclude_slash_tmp: bool = False
    exclude_tmpdir: bool = False


@frozen
class Settings:
    model: str = ""
    provider: str = ""
    placeholder: bool = True  # no model was configured; the first one that is takes over
    cwd: str = "/"
    approval_policy: str | JsonObject = "on-request"
    approvals_reviewer: str = "user"
    sandbox: Sandbox = field(default_factory=Sandbox)
    effort: str | None = None
    reasoning_summary: str | None = None
    service_tier: str | None = None
    base_instructions: str = ""
    developer_instructions: str | None = None
    mode: str = "default"  # or "plan"
    mode_instructions: str = ""
    dynamic_tools: list[JsonObject] | None = None
    tool_allowlist: list[str] | None = None
    disabled_tools: list[str] | None = None  # by a request's config, which is not stored itself
    selected_tools: list[str] | None = None  # those that the model has found by searching
    workspaces: list[str] | None = None  # it works in the last; each was forked from the one before
    compact_first: bool | None = None  # it was forked too large, and is not compacted yet


def settings_to_json(settings: Settings) -> JsonObject:
    values = {f.name: getattr(settings, f.name) for f in fields(Settings)}
    values["sandbox"] = {f.name: getattr(settings.sandbox, f.name) for f in fields(Sandbox)}
    return {name: value for name, value in values.items() if value is not None}


def settings_from_json(values: Mapping[str, object]) -> Settings:
    known = known_fields(Settings, values)
    sandbox = known_fields(Sandbox, known.get("sandbox", {}))
    sandbox["writable_roots"] = tuple(sandbox.get("writable_roots", ()))
    known["sandbox"] = Sandbox(**sandbox)
    return Settings(**known)


def known_fields(kind: type, values: Mapping[str, object]) -> JsonObject:
    """The values that a dataclass takes: a later release may have stored more."""
    return {name: values[name] for name in _field_names(kind) if name in values}


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind))
