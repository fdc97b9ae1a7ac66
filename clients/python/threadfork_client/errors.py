"""What the client raises."""

import re
from collections.abc import Sequence

from threadfork_protocol.base import JsonObject
from threadfork_protocol.operations import GoBackResponse
from threadfork_protocol.rewriting import ThreadRewriteResponse
from threadfork_protocol.turns import Turn
from threadfork_protocol.workspaces import ThreadWorkspaceMergeResponse

_REFUSED = -32600


class ThreadforkError(Exception):
    """The base of this package's errors."""


class CannotConnect(ThreadforkError):
    """No connection was made: no such program, a bad address or token, or nobody listening."""


class ServerClosed(ThreadforkError):
    """The server is gone, so no answer will come."""


class EventsLost(ThreadforkError):
    """A reader fell too far behind, so `count` events were dropped. It may read on."""

    def __init__(self, count: int) -> None:
        super().__init__(f"{count:,} events were dropped, because they were not read in time")
        self.count = count


class TurnFailed(ThreadforkError):
    """The turn ended in an error, such as a provider's. `turn` holds what it did until then."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn.error.message if turn.error else "the turn failed")
        self.turn = turn


class MergeConflict(ThreadforkError):
    """Both sides changed the files in `conflicts`, so nothing was merged."""

    def __init__(self, result: ThreadWorkspaceMergeResponse) -> None:
        super().__init__(f"nothing was merged, for conflicts in {', '.join(result.conflicts)}")
        self.conflicts = result.conflicts
        self.result = result


class RewindConflict(ThreadforkError):
    """A rewind or an undo meets later edits to the files in `conflicts`, so it changed nothing."""

    def __init__(self, result: GoBackResponse) -> None:
        super().__init__(f"nothing was changed, for conflicts in {', '.join(result.conflicts)}")
        self.conflicts = result.conflicts
        self.result = result


class RewriteConflict(ThreadforkError):
    """A dropped or picked turn's changes clash with the files in `conflicts`, so nothing is made.

    `result.conflict_details` has the turn of each.
    """

    def __init__(self, result: ThreadRewriteResponse) -> None:
        named = ", ".join(f"{each.path} (turn {each.turn_id})" for each in result.conflict_details)
        super().__init__(f"nothing was made, for conflicts in {named}")
        self.conflicts = result.conflicts
        self.result = result


class RequestError(ThreadforkError):
    """The server answered with an error. `reason` is stable, such as `thread-not-found`.

    `paths` are the files that it is about, if it names any.
    """

    def __init__(
        self, code: int, message: str, reason: str | None, paths: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason
        self.paths = paths


class Refused(RequestError):
    """The server understood the request, and will not do it."""


class ThreadNotFound(Refused):
    """No such thread."""


class ThreadArchived(Refused):
    """Unarchive the thread first."""


class ThreadHasWriter(Refused):
    """Another server has the thread loaded. It can still be read and forked."""


class TurnNotFound(Refused):
    """The thread has no such turn."""


class TurnActive(Refused):
    """This needs a thread with no running turn."""


class NoActiveTurn(Refused):
    """The turn has ended already."""


class CheckpointNotFound(Refused):
    """The thread has no such checkpoint."""


class HistoryDamaged(Refused):
    """Part of the history is lost. Put its file back, or `repair` the thread."""


class ParentTooLarge(Refused):
    """The fork would inherit more tokens than its limit."""


class InvalidConfig(Refused):
    """The message names the file, the line and the key."""


class NotAGitRepository(Refused):
    """A worktree needs git. The `copy` provider takes any folder."""


class NoSnapshot(Refused):
    """The files of that turn were not recorded."""


class NotAFork(Refused):
    """The thread has no parent to merge into."""


class NotAWorkspaceFork(Refused):
    """The thread has no files of its own."""


class WorkspaceRemoved(Refused):
    """The thread's workspace was removed. After `leave_workspace` it goes on in the project."""


class UnmergedChanges(Refused):
    """Merge the workspace first, or remove it with `force`."""


class UnresolvedConflicts(Refused):
    """The workspace still holds the markers that an update wrote."""


class OperationNotFound(Refused):
    """The thread has no such operation, or none to undo or redo."""


class NothingToRewrite(Refused):
    """No edit was given, or the text to redact is not in the thread."""


class WorkspaceBusy(Refused):
    """The workspace is in use, as by a turn or a background command, or git has locked it."""


class WorkspaceChanged(Refused):
    """The files are no longer as the dry run found them, so nothing was changed."""


class SourceChanged(Refused):
    """A file was saved while it was being replaced, so nothing was changed. Try again."""


_REFUSALS: dict[str | None, type[Refused]] = {  # ThreadNotFound is `thread-not-found`
    re.sub(r"\B(?=[A-Z])", "-", kind.__name__).lower(): kind for kind in Refused.__subclasses__()
}


def from_reply(error: JsonObject) -> RequestError:
    data = error["data"] if isinstance(error.get("data"), dict) else {}
    reason = data.get("reason")
    kind = _REFUSALS.get(reason, Refused) if error["code"] == _REFUSED else RequestError
    return kind(error["code"], error["message"], reason, data.get("paths", ()))
