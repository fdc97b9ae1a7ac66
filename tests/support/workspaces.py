"""The server's workspace internals, for tests. A rename in the server is followed here."""

from threadfork import limits
from threadfork.ids import new_id
from threadfork.refusal import Refusal
from threadfork.workspaces import create, merge, snapshots
from threadfork.workspaces.service import Change, Request, Workspaces
from threadfork.workspaces.snapshots import Snapshot

__all__ = [
    "Change",
    "Refusal",
    "Request",
    "Snapshot",
    "Workspaces",
    "create",
    "limits",
    "merge",
    "new_id",
    "snapshots",
]
