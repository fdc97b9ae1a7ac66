"""The server's workspace internals, for tests. A rename in the server is followed here."""

from threadfork import limits
from threadfork.ids import new_id
from threadfork.refusal import Refusal
from threadfork.snapshots import nofollow
from threadfork.snapshots.service import Snapshot
from threadfork.workspaces import create, merge, remove
from threadfork.workspaces.service import Change, DiffOptions, MergeOptions, Request, Workspaces

__all__ = [
    "Change",
    "DiffOptions",
    "MergeOptions",
    "Refusal",
    "Request",
    "Snapshot",
    "Workspaces",
    "create",
    "limits",
    "merge",
    "new_id",
    "nofollow",
    "remove",
]
