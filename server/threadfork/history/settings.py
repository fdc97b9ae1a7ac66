"""A thread's settings. Field names here are part of the stored format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Literal

from threadfork.ids import new_id
from threadfork.jsontext import JsonObject


@dataclass(frozen=True, slots=True)
class Sandbox:
    mode: str = "read-only"
    network: bool = False
    writable_roots: tuple[str, ...] = ()
    exclude_slash_tmp: bool = False
    exclude_tmpdir: bool = False
    exclude_cwd: bool = False
    profile: str | None = None  # a permission profile of the config's, which decides what it may do
    workspace_roots: tuple[str, ...] = ()  # of that profile, besides the cwd
    denials_of: str | None = None  # a profile that it had: the paths denied there stay denied

    @property
    def is_confined(self) -> bool:
        return self.mode in ("read-only", "workspace-write")

    def read_only(self) -> "Sandbox":
        """A sandbox that reads no more than this one, writes nothing and has no network."""
        kept = self.workspace_roots
        return Sandbox(profile=self.profile, workspace_roots=kept, denials_of=self.denials_of)


@dataclass(frozen=True, slots=True)
class Settings:
    model: str = ""
    provider: str = ""
    placeholder: bool = True  # no model was configured; the first one that is takes over
    model_chosen: bool | None = None  # by a request, so a correction of the config leaves it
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
    # When an inherited context is compacted: at the size guard's limit, or if it does not fit.
    size_rule: Literal["guarded", "whole"] | None = None
    config: JsonObject | None = None  # the limits on commands that requests' configs have set
    no_environment: bool | None = None  # it has no shell and no files
    cwd_from_file: bool | None = None  # an imported file named the cwd, and the user has not
    # Set while a flag gives it full access: what it goes back to when this process has ended.
    after_run: tuple[Sandbox, str | JsonObject] | None = None

    @property
    def sandbox_in_effect(self) -> Sandbox:
        is_held_back = self.cwd_from_file and self.sandbox.mode == "workspace-write"
        return self.sandbox.read_only() if is_held_back else self.sandbox


_RUN_ID = new_id()
_ALWAYS_STORED = ("mode", "network", "writable_roots", "exclude_slash_tmp", "exclude_tmpdir")


def settings_to_json(settings: Settings) -> JsonObject:
    """Full access from a flag is stored aside, under the id of this process's run."""
    values = {f.name: getattr(settings, f.name) for f in fields(Settings)}
    values["sandbox"] = _sandbox_to_json(settings.sandbox)
    if lasting := values.pop("after_run"):
        aside = {name: values[name] for name in ("sandbox", "approval_policy")}
        values["for_run"] = {"id": _RUN_ID, **aside}
        values["sandbox"], values["approval_policy"] = _sandbox_to_json(lasting[0]), lasting[1]
    return {name: value for name, value in values.items() if value is not None}


def settings_from_json(values: Mapping[str, Any]) -> Settings:
    known = known_fields(Settings, values)
    known["sandbox"] = _sandbox_from_json(known.get("sandbox", {}))
    settings = Settings(**known)
    if (aside := values.get("for_run", {})).get("id") != _RUN_ID:
        return settings
    return replace(
        settings,
        sandbox=_sandbox_from_json(aside["sandbox"]),
        approval_policy=aside["approval_policy"],
        after_run=(settings.sandbox, settings.approval_policy),
    )


def _sandbox_to_json(sandbox: Sandbox) -> JsonObject:
    values = ((f.name, getattr(sandbox, f.name)) for f in fields(Sandbox))
    return {name: value for name, value in values if value or name in _ALWAYS_STORED}


def _sandbox_from_json(values: Mapping[str, object]) -> Sandbox:
    known = known_fields(Sandbox, values)
    known |= {name: tuple(known.get(name, ())) for name in ("writable_roots", "workspace_roots")}
    return Sandbox(**known)


def known_fields(kind: type, values: Mapping[str, object]) -> JsonObject:
    """The values that a dataclass takes: a later release may have stored more."""
    return {name: values[name] for name in _field_names(kind) if name in values}


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind))
