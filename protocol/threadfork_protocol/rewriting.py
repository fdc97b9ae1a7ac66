"""Editing a history: dropping, squashing and picking turns, and redacting secrets."""

from typing import Literal

from threadfork_protocol.base import WireModel
from threadfork_protocol.threads import Thread, ThreadScoped
from threadfork_protocol.workspaces import ChangedFile, ConflictDetail


class SquashRange(WireModel):
    """Turns that become one turn, which holds a summary of them."""

    first_turn_id: str
    """Where the range begins: its oldest turn, as `thread/read` names it."""
    last_turn_id: str
    """The newest, which may be the same. Ranges must not overlap."""
    summary: str | None = None
    """What the turn says. Without it the thread's model writes one, or the request is refused with
    `no-summary`."""


class PickedTurn(WireModel):
    """A turn to add at the end."""

    thread_id: str
    """Any thread that has the turn, or inherits it. It may be the original itself."""
    turn_id: str
    """The turn. It keeps its id, unless the new thread has that turn already."""


class ThreadRewriteParams(ThreadScoped):
    """The edits from which a new thread is made. At least one is needed."""

    thread_id: str
    """The original, which does not change. It must have no running turn."""
    drop: list[str] | None = None
    """The ids of the turns to leave out. To move a turn to the end, drop it and pick it."""
    squash: list[SquashRange] | None = None
    """Ranges of turns to replace by summaries. Their changes to files stay."""
    pick: list[PickedTurn] | None = None
    """Turns that follow at the end, in this order."""
    redact: list[str] | None = None
    """Up to 100 strings that are to read `[redacted]`, wherever they stood. No reply holds them."""
    files: bool | None = None
    """Give the new thread a workspace: the original's present files, less the dropped turns'
    changes, plus the picked ones'. By default it shares the original's files."""
    name: str | None = None
    """The new thread's name. By default it has the original's, unless that may come from a dropped
    turn."""
    dry_run: bool | None = None
    """Give the same answer with no thread. No model is asked, so `tokensAfter` leaves out the
    summaries that it would write."""


class TurnConflict(ConflictDetail):
    """Why one file conflicts, and for which turn."""

    turn_id: str
    """The dropped turn whose change cannot be taken out, or the picked one's that cannot be put
    in."""


class HeldSnapshots(WireModel):
    """One thread's snapshots that have a secret in them."""

    thread_id: str
    """The thread that holds them, or whose workspace does."""
    paths: list[str]
    """The first 20 files that have it, from the project's root."""


class SecretRemains(WireModel):
    """Where the home still holds a redacted string."""

    thread_ids: list[str]
    """The threads that hold or inherit it, besides the original. Rewrite or delete each."""
    snapshots: list[HeldSnapshots]
    """The snapshots that hold it, the original's included. They go with their thread."""
    paths: list[str]
    """The home's other files that hold it, such as `config.toml`, as absolute paths."""


class ThreadRewriteResponse(WireModel):
    """What a rewrite has made, or would make."""

    status: Literal["rewritten", "conflict"]
    """`conflict` means that nothing was made. A dry run gives the status that a real one would."""
    thread: Thread | None
    """The new thread, without its turns. It is loaded, and the caller is subscribed to it. Null
    after a dry run or a conflict."""
    files: list[ChangedFile]
    """How its files differ from the original's. Empty unless the request set `files`."""
    conflicts: list[str]
    """The paths that cannot be merged, mostly because a later turn or the user edited them too."""
    conflict_details: list[TurnConflict]
    """For each of those paths, the turn and the clashing lines."""
    tokens_before: int
    """The size of the original's context."""
    tokens_after: int
    """An estimate of the new thread's. It is larger if a compaction had to be left out."""
    warnings: list[str]
    """What the user should know, such as which files no longer match the turns."""
    remains: SecretRemains | None
    """With `redact`, where else the strings still are. Otherwise, or on a conflict, null."""
