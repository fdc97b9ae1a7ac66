"""Hooks: the user's commands that run at set points of a thread."""

from typing import Literal

from pydantic import Field

from threadfork_protocol.base import WireModel

HookEventName = Literal[
    "preToolUse",
    "permissionRequest",
    "postToolUse",
    "preCompact",
    "postCompact",
    "sessionStart",
    "sessionEnd",
    "userPromptSubmit",
    "subagentStart",
    "subagentStop",
    "stop",
    "interrupt",
]


class HookFacts(WireModel):
    event_name: HookEventName
    """The point of a thread at which it runs."""
    handler_type: Literal["command"]
    """Always `command`, the only kind that threadfork runs."""
    source: Literal["system", "user", "project", "sessionFlags"]
    """Whose it is. `sessionFlags` stands for `-c` and for a request's `config`."""
    source_path: str
    """The absolute path of the file that declares it."""
    display_order: int
    """Its place among all the hooks of this config, from 0."""
    status_message: str | None = None
    """What its author wants shown while it runs, or null."""


class HookMetadata(HookFacts):
    key: str
    """Its name under `hooks.state` in the config, which holds its `trusted_hash` and `enabled`."""
    command: str
    """The line that the shell runs, outside any sandbox."""
    is_async: bool = Field(alias="async")
    """Whether it runs in the background, and so can block nothing."""
    matcher: str | None = None
    """The names or the regular expression that choose what it runs for. Null for everything."""
    timeout_sec: int
    """After how many seconds it is killed, and counts as failed."""
    additional_context_limit: int | None = None
    """How many tokens it may tell the model. Null for 2,500."""
    enabled: bool
    """False if the user has switched it off."""
    is_managed: bool
    """Whether it is an administrator's, which needs no trust and cannot be switched off."""
    current_hash: str
    """The hash of its definition. Write it to `trusted_hash` once the user has reviewed that."""
    trust_status: Literal["managed", "untrusted", "trusted", "modified"]
    """Only a `managed` or `trusted` hook runs. A `modified` one has changed since it was trusted.
    """


class HookErrorInfo(WireModel):
    path: str
    """The config file that could not be read."""
    message: str
    """What is wrong with that file."""


class HooksListEntry(WireModel):
    cwd: str
    """The folder whose hooks these are."""
    hooks: list[HookMetadata]
    """The hooks that a thread there has, trusted or not. An untrusted project's are left out."""
    warnings: list[str]
    """Says which hooks do not run, and why."""
    errors: list[HookErrorInfo]
    """Why the config could not be read. `hooks` is then empty."""


class HooksListParams(WireModel):
    cwds: list[str] | None = None
    """The folders to list the hooks of. By default, the server's own."""
    thread_id: str | None = None
    """List the hooks of this loaded thread, in place of `cwds`."""


class HooksListResponse(WireModel):
    data: list[HooksListEntry]
    """One entry for each folder, in the order of the request."""


class HookOutputEntry(WireModel):
    kind: Literal["warning", "stop", "feedback", "context", "error"]
    """`feedback` and `stop` give the reason for an objection, `context` goes to the model, and the
    others are for the user alone."""
    text: str
    """The hook's own words, or for an `error` the server's."""


class HookRunSummary(HookFacts):
    id: str
    """Pairs a `hook/completed` with its `hook/started`. A later run may have the same id."""
    execution_mode: Literal["sync", "async"]
    """Whether the turn waits for it."""
    scope: Literal["thread", "turn"]
    """`thread` for the hooks of a thread's start."""
    status: Literal["running", "completed", "failed", "blocked", "stopped"]
    """`blocked` and `stopped` mean that it objected, or for `stopped` that it was interrupted."""
    started_at: int
    """When it began, in Unix seconds."""
    completed_at: int | None = None
    """When it ended, in Unix seconds. Null while it runs."""
    duration_ms: int | None = None
    """How long it took. Null while it runs."""
    entries: list[HookOutputEntry]
    """What it had to say. Empty while it runs."""


class HookNotification(WireModel):
    thread_id: str
    """The thread that the hook runs for."""
    turn_id: str | None = None
    """The turn that set it off. An `async` hook may end after that turn."""
    run: HookRunSummary
    """The hook, and how this run of it stands."""
