"""The states of a thread, and which actions each refuses. The messages are those of Codex."""

from typing import Literal

from threadfork.refusal import Refusal

State = Literal[
    "missing",  # it never existed, or is deleted
    "archived",
    "unloaded",  # stored, and not loaded by this server
    "new",  # loaded, with no file until its first turn or name
    "ephemeral",  # loaded, and never stored
    "loaded",  # and stored
    "running",  # besides one of the last two: a turn is under way
]
Action = Literal[
    "read",
    "page",
    "inspect",  # its family, checkpoints, operations, changes or workspace
    "resume",
    "fork",  # or rewrite it
    "annotate",  # rename it, set its git information, or repair it
    "set_goal",  # or clear it
    "archive",
    "unarchive",
    "go_back",  # revert or rewind it, restore a checkpoint, or undo an operation
    "delete",
    "use",  # start, steer or interrupt a turn, change its settings, or see its commands
    "run_alone",  # a review, a compaction or the user's own command
]

_NO_ROLLOUT = "thread-not-found", "no rollout found for thread id {id}"
_NOT_STORED = "thread-not-found", "no rollout found for thread id {id}: it is ephemeral"
_ARCHIVED_ALREADY = (
    "thread-not-found",
    "no rollout found for thread id {id}: it is already archived",
)
_NOT_ARCHIVED = "thread-not-found", "no archived rollout found for thread id {id}"
_NOT_READABLE = "thread-not-found", "thread not loaded: {id}"
_NOT_LOADED = "thread-not-found", "thread not found: {id}"
_ARCHIVED = "thread-archived", "session {id} is archived. Unarchive it first."
_NO_TURNS = (
    "thread-not-materialized",
    "thread {id} is not materialized yet; send it a message first",
)
_NO_GOALS = "not-supported", "ephemeral thread does not support goals: {id}"
_BUSY = "turn-active", "a turn is still running in thread {id}"

# An action is allowed in each state that its row does not name.
REFUSALS: dict[Action, dict[State, tuple[str, str]]] = {
    "read": {"missing": _NOT_READABLE},
    "page": {"missing": _NOT_READABLE, "new": _NO_TURNS},
    "inspect": {"missing": _NO_ROLLOUT},
    "resume": {"missing": _NO_ROLLOUT, "new": _NO_ROLLOUT, "archived": _ARCHIVED},
    "fork": {"missing": _NO_ROLLOUT},
    "annotate": {"missing": _NO_ROLLOUT},
    "set_goal": {"missing": _NOT_LOADED, "archived": _ARCHIVED, "ephemeral": _NO_GOALS},
    "archive": {"missing": _NO_ROLLOUT, "archived": _ARCHIVED_ALREADY, "ephemeral": _NOT_STORED},
    "unarchive": dict.fromkeys(
        ("missing", "unloaded", "new", "ephemeral", "loaded"), _NOT_ARCHIVED
    ),
    "go_back": {"missing": _NO_ROLLOUT, "archived": _ARCHIVED},
    "delete": {"missing": _NO_ROLLOUT},
    "use": dict.fromkeys(("missing", "archived", "unloaded"), _NOT_LOADED),
    "run_alone": {
        **dict.fromkeys(("missing", "archived", "unloaded"), _NOT_LOADED),
        "running": _BUSY,
    },
}


def check(action: Action, state: State, thread_id: str) -> None:
    """Raise Refusal if a thread in this state does not allow the action."""
    if refusal := REFUSALS[action].get(state):
        raise Refusal(refusal[0], refusal[1].format(id=thread_id))
