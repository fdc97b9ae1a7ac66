"""Pushing threads to a git remote, and pulling them from one."""

from typing import Literal

from threadfork_protocol.base import WireModel
from threadfork_protocol.threads import ThreadHolder


class RemoteParams(WireModel):
    remote: str | None = None
    """A git URL, a path, or the name of one of the project's remotes. By default, `remote.default`
    of the user's own config."""


class ThreadPushParams(RemoteParams):
    thread_id: str
    """The thread to push, with all the history that it inherits."""
    files: bool | None = None
    """False leaves out the snapshots of its turns."""
    allow_secrets: bool | None = None
    """Push even if something seems to be a secret. Otherwise the refusal is `secret-found`."""
    redact: bool | None = None
    """If something seems to be a secret, make a rewrite in which it is redacted, and push that."""
    branch: bool | None = None
    """Push it as a branch, for a host that takes no other refs."""
    dry_run: bool | None = None
    """Give the same answer, and send nothing."""


class ThreadPushResponse(WireModel):
    status: Literal["pushed", "unchanged", "diverged"]
    """`diverged`: the remote's thread has other turns, so this one went as a fork of it."""
    thread_id: str
    """The thread's id on the remote: its own, its fork's, or its redacted copy's."""
    url: str
    """Where the remote is, without any login."""
    first_push: bool
    """Whether this home had not pushed there before. Then show a dry run, and ask."""
    turn_count: int
    """How many of the turns were new to the remote."""
    paths: list[str]
    """The files of which a version was new to the remote, up to 10,000."""
    untracked: list[str]
    """Those of them that the project's git does not track."""
    warnings: list[str]
    """What the user should know, such as which files stayed behind."""


class RemoteThreadListParams(RemoteParams):
    cwd: str | None = None
    """A folder in the project whose remotes and logins count. By default, the server's."""


class RemoteThread(WireModel):
    """A thread as it was last pushed."""

    id: str
    """Its id, for `thread/pull`."""
    name: str | None
    """Its name, if it has one."""
    preview: str
    """The start of its first message."""
    forked_from_id: str | None
    """Its parent, which need not be on the remote."""
    turn_count: int
    """Its turns, inherited ones included."""
    updated_at: int
    """When it last changed before that push, in Unix seconds."""


class RemoteThreadListResponse(WireModel):
    data: list[RemoteThread]
    """All of the remote's threads, the last changed first."""
    next_cursor: str | None
    """Always null, as the whole list comes in one page."""
    warnings: list[str]
    """Which threads are left out, and why."""


class RemoteThreadDeleteParams(RemoteThreadListParams):
    thread_id: str
    """The thread to take off the remote. Its forks there keep the turns that they inherit."""


class ThreadPullParams(RemoteParams):
    thread_id: str
    """The thread's id on the remote."""
    cwd: str
    """A folder in the local clone. Its files are never changed."""


class ThreadPullResponse(ThreadHolder):
    """The local thread, which is stored and not loaded."""

    status: Literal["pulled", "updated", "unchanged", "diverged"]
    """`diverged`: this home's thread has other turns, so the remote's are in a fork of it."""
    warnings: list[str]
    """What the user should know, such as which files are left out."""
