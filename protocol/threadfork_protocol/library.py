"""Bringing conversations in, and finding them."""

from typing import Literal

from threadfork_protocol.base import PageParams, SortDirection, WireModel
from threadfork_protocol.threads import Thread, ThreadHolder


class ThreadImportParams(WireModel):
    path: str
    """A file, a database or a folder to search, with conversations of Claude Code, Codex, opencode,
    pi or OpenClaw, or threadfork's exports. They are only read."""
    dry_run: bool | None = None
    """Report what would be imported, and store nothing."""


class ImportedThread(WireModel):
    """What became of one conversation."""

    source_id: str | None
    """The conversation's id in the program that wrote it. Null if it could not be read."""
    thread_id: str | None
    """Its id here: the same if that is a UUID, and else one derived from it. It may be null after a
    failure, and is null if the thread was deleted and its forks keep it so."""
    branch_thread_ids: list[str]
    """The forks that hold the conversation's other branches."""
    status: Literal["imported", "updated", "unchanged", "failed"]
    """`imported` if it is new here, `updated` if an earlier import gained something, and
    `unchanged` if not. With `failed`, see `error`."""
    path: str
    """The file that the conversation was read from."""
    warnings: list[str]
    """What was left out or could not be found, to show to the user."""
    passed_over: dict[str, int]
    """How many records of each kind were not imported, by the kind's name."""
    error: str | None
    """Why this conversation failed, or null. One failure does not stop the others."""


class ThreadImportResponse(WireModel):
    data: list[ImportedThread]
    """A row for each conversation that was found. Files of other kinds in a folder get none."""
    next_cursor: str | None = None
    """Always null: one reply reports the whole import."""


class ThreadSearchParams(PageParams):
    search_term: str
    """Words that must all be in a thread's name, or in one turn. Case and accents are ignored, and
    there are no operators."""
    archived: bool | None = None
    """Search the archived threads instead of the others."""
    sort_key: Literal["created_at", "updated_at", "recency_at"] | None = None
    """The time to order by, as in `thread/list`; `created_at` by default. Hits are not ranked by
    how well they match."""
    sort_direction: SortDirection | None = None
    """`desc`, the default, puts the newest hit first."""
    source_kinds: list[str] | None = None
    """`subAgent` or `subAgentThreadSpawn` finds sub-agents, and `vscode`, the default, all other
    threads."""
    distinct: bool | None = None
    """Give a turn or a name that forks share only once: in the thread that it came from, or else in
    the oldest fork that passes the filters. A threadfork extension."""
    cwd: str | list[str] | None = None
    """Only threads that work in exactly this folder, or one of these. A threadfork extension."""
    subfolders: bool | None = None
    """Let `cwd` also match the folders below it. A threadfork extension."""
    updated_since: int | None = None
    """Only threads that changed at or after this time, in Unix seconds. A threadfork extension."""


class ThreadSearchResult(ThreadHolder):
    """A thread that matches, and where."""

    thread: Thread
    """The thread that holds the words, without its turns."""
    snippet: str
    """A short piece of plain text around the match."""
    turn_id: str | None = None
    """The turn that the snippet is from, or null if the name matched. A threadfork extension."""


class ThreadSearchResponse(WireModel):
    data: list[ThreadSearchResult]
    """The hits in the order that was asked for, at most one for each thread."""
    next_cursor: str | None = None
    """Pass it as `cursor`, with the same `sortKey`, for more hits. Null on the last page."""
    backwards_cursor: str | None = None
    """Pass it as `cursor` with the opposite `sortDirection` to go the other way, from this page's
    first hit on. Null if there is none."""
