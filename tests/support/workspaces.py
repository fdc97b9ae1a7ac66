"""The server's workspace internals, for tests. A rename in the server is followed here."""

from threadfork import limits
from threadfork.config.source import ConfigSource
from threadfork.history.settings import Settings
from threadfork.ids import new_id
from threadfork.refusal import Refusal
from threadfork.snapshots import nofollow
from threadfork.snapshots.service import Snapshot
from threadfork.threads.workspace_setup import set_up
from threadfork.workspaces import create, merge, remove
from threadfork.workspaces.service import Change, DiffOptions, MergeOptions, Request, Workspaces

__all__ = [
    "Change",
    "ConfigSource",
    "DiffOptions",
    "MergeOptions",
    "Refusal",
    "Request",
    "Settings",
    "Snapshot",
    "Workspaces",
    "create",
    "limits",
    "merge",
    "new_id",
    "nofollow",
    "remove",
    "set_up",
]
