"""Reads hooks: the user's commands that run at set points of a thread.

Their keys and hashes are Codex's, so a hook that the user has trusted there is trusted here.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError
from pydantic.alias_generators import to_snake

from threadfork import limits
from threadfork.config.layers import Layer, Layers, at, merge
from threadfork.config.table import Count, Table

EVENTS = (
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PreCompact",
    "PostCompact",
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "Interrupt",
)
GUARDS = ("PreToolUse", "PermissionRequest", "PostToolUse", "UserPromptSubmit")
_UNMATCHED = ("UserPromptSubmit", "Stop", "Interrupt")  # they have nothing for a matcher to match
_HURRIED = ("SessionEnd", "Interrupt")
_SOURCES = {
    "system": "system",
    "managed": "system",
    "project": "project",
    "flags": "sessionFlags",
    "request": "sessionFlags",
}
_FLAGS_PATH = "/<session-flags>/config.toml"

Trust = Literal["managed", "trusted", "untrusted", "modified"]


class Handler(Table):
    """One entry of a group's `hooks`."""

    type: Literal["command"]
    command: Annotated[str, Field(pattern=r"\S")]
    timeout: Count | None = None
    is_async: bool = Field(False, alias="async")
    status_message: str | None = Field(None, alias="statusMessage")
    on_failure: Literal["continue", "block"] | None = Field(None, alias="onFailure")
    context_tokens: Count | None = Field(None, alias="additionalContextLimit")


class _Group(Table):
    matcher: str | None = None
    hooks: list[Any]


@dataclass(frozen=True, slots=True)
class Hook:
    event: str
    matcher: str | None
    handler: Handler
    path: str  # of the file that declares it
    source: str
    key: str  # under `hooks.state`
    order: int
    hash: str
    trust: Trust
    enabled: bool

    @property
    def seconds(self) -> int:
        return _seconds(self.event, self.handler)

    def matches(self, names: Sequence[str]) -> bool:
        """Plain names with `|` between them match whole. Anything else is a regular expression."""
        if not self.matcher or self.matcher == "*":
            return True
        if re.fullmatch(r"[\w|]+", self.matcher):
            return any(name in self.matcher.split("|") for name in names)
        return any(re.search(self.matcher, name) for name in names)


@dataclass(slots=True)
class Hooks:
    """The hooks of one config."""

    listed: list[Hook] = field(default_factory=list)
    runnable: list[Hook] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unmet: dict[tuple[str, ...], str] = field(default_factory=dict)  # guards that cannot run


def read_hooks(layers: Layers, files: Sequence[Layer], *, is_on: bool) -> Hooks:
    """Gather the hooks of all layers, and of the `hooks.json` `files` beside them.

    An administrator's always run. Others need the user's trust, which no project can give.
    """
    found = Hooks()
    declaring = [e for e in (layers.required, *files, *layers.stack()) if e.values.get("hooks")]
    if not declaring:
        return found
    state = at(merge(layers.without("project", "system").stack()), ("hooks", "state"))
    is_on = is_on and not layers.required.values.get("allow_managed_hooks_only")
    for layer in declaring:
        if is_on or _SOURCES.get(layer.kind) == "system":
            _read_layer(layer, state, found)
    trusts_all = merge(layers.of("flags", "request")).get("bypass_hook_trust") is True
    for hook in (each for each in found.listed if each.enabled):
        if trusts_all or hook.trust in ("managed", "trusted"):
            found.runnable.append(hook)
        else:
            why = "has changed" if hook.trust == "modified" else "is not trusted yet"
            found.warnings.append(
                f"The {hook.event} hook {hook.key} does not run, because it {why}. "
                "Review it with `threadfork hooks`."
            )
    return found


def _read_layer(layer: Layer, state: object, found: Hooks) -> None:
    path, source = str(layer.path or _FLAGS_PATH), _SOURCES.get(layer.kind, "user")
    for event in EVENTS:
        for place, group, entry in _entries(at(layer.values, ("hooks", event))):
            key, is_managed = f"{path}:{to_snake(event)}:{place}", source == "system"
            enabled = is_managed or at(state, (key, "enabled")) is not False
            try:
                matcher, handler = _checked(event, group, entry)
            except ValueError as error:
                name = f"`hooks.{event}` in {layer.source} ({error})"
                if enabled and (event in GUARDS or at(entry, ["onFailure"]) == "block"):
                    found.unmet["hooks", event, key] = name
                elif enabled:
                    found.warnings.append(f"{name} is ignored.")
                continue
            digest, trusted = _hash(event, matcher, handler), at(state, (key, "trusted_hash"))
            trust: Trust = (
                "trusted" if trusted == digest else "modified" if trusted else "untrusted"
            )
            trust, order = "managed" if is_managed else trust, len(found.listed)
            found.listed.append(
                Hook(event, matcher, handler, path, source, key, order, digest, trust, enabled)
            )


def _entries(groups: object) -> Iterator[tuple[str, object, object]]:
    """Each hook's place, its group and its own table. A group of the wrong shape counts as one."""
    for row, group in enumerate(groups if isinstance(groups, list) else [None] * bool(groups)):
        entries = at(group, ["hooks"])
        for column, entry in enumerate(entries if isinstance(entries, list) else [None]):
            yield f"{row}:{column}", group, entry


def _checked(event: str, group: object, entry: object) -> tuple[str | None, Handler]:
    """A hook's matcher and handler. Raises ValueError, with why it cannot run."""
    try:
        matcher = _Group.model_validate(group).matcher
        handler = Handler.model_validate(entry)
        matcher = None if event in _UNMATCHED else matcher
        re.compile("" if matcher == "*" else matcher or "")
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise ValueError("it should be a list of tables, each with a list `hooks`") from None
        raise ValueError(f"`{first['loc'][0]}`: {first['msg']}") from None
    except re.error as error:
        raise ValueError(f"`matcher`: {error}") from None
    if handler.is_async and handler.on_failure == "block":
        raise ValueError("an `async` hook cannot block")
    return matcher, handler


def _seconds(event: str, handler: Handler) -> int:
    if event in _HURRIED:
        return min(handler.timeout or 1, limits.HOOK_HURRIED_SECONDS)
    return limits.HOOK_SECONDS if handler.timeout is None else max(1, handler.timeout)


def _hash(event: str, matcher: str | None, handler: Handler) -> str:
    entry = handler.model_dump(by_alias=True, exclude_none=True)
    whole = {
        "event_name": to_snake(event),
        "hooks": [entry | {"timeout": _seconds(event, handler)}],
    }
    whole |= {} if matcher is None else {"matcher": matcher}
    text = json.dumps(whole, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
