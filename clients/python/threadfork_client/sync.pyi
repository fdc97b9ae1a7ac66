# Written by clients/python/write_stub.py. Do not edit.
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractContextManager,
)
from typing import IO, Any, Literal, Unpack

from threadfork_client import limits
from threadfork_client.callbacks import OnApproval, Tools
from threadfork_client.connection import P, R
from threadfork_client.questions import OnElicitation, OnQuestion
from threadfork_client.session import OnNotice
from threadfork_client.threads import Settings, TurnOptions
from threadfork_client.turns import EndedTurn, Prompt, TurnEvent
from threadfork_protocol import (
    methods,
    opening,
    remotes,
    rewriting,
    threads,
    tries,
    turns,
    workspaces,
)
from threadfork_protocol.blame import (
    ThreadBlameResponse,
)
from threadfork_protocol.checkpoints import (
    Checkpoint,
    CheckpointFit,
    ThreadCheckpointRestoreResponse,
)
from threadfork_protocol.commands import (
    CommandExecResponse,
)
from threadfork_protocol.goals import ThreadGoal
from threadfork_protocol.library import ThreadSearchResult
from threadfork_protocol.operations import (
    Operation,
    ThreadDiffResponse,
    ThreadOperationUndoResponse,
    ThreadRewindResponse,
)
from threadfork_protocol.starting import (
    TurnLimits,
)
from threadfork_protocol.threads import Thread
from threadfork_protocol.tools import (
    ReviewTarget,
)
from threadfork_protocol.tries import Comparison
from threadfork_protocol.workspaces import ThreadWorkspace

class TurnHandle:
    @property
    def id(self) -> str: ...
    @property
    def thread_id(self) -> str: ...
    @property
    def thread_usage(self) -> turns.ThreadTokenUsage | None: ...
    def __iter__(self) -> Iterator[TurnEvent]: ...
    def text(self) -> Iterator[str]: ...
    def wait(self, *, check: bool = True) -> EndedTurn: ...
    def steer(self, prompt: Prompt) -> None: ...
    def interrupt(self) -> None: ...

class ThreadHandle:
    id: str
    info: threads.Thread
    opened: opening.ThreadStartResponse | None

    @property
    def warnings(self) -> list[str]: ...
    def send(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> TurnHandle: ...
    def run(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> EndedTurn: ...
    def stream(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> Iterator[str]: ...
    def interrupt(self) -> None: ...
    def set_mode(self, mode: Literal["plan", "default"]) -> None: ...
    def pursue(
        self, objective: str | None = None, *, token_budget: int | None = None
    ) -> Iterator[TurnHandle]: ...
    def goal(self) -> ThreadGoal | None: ...
    def pause_goal(self) -> None: ...
    def clear_goal(self) -> None: ...
    def shell(self, command: str) -> TurnHandle: ...
    def exec(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str | None] | None = None,
        permissions: str | None = None,
        timeout: float | None = limits.EXEC_SECONDS,
    ) -> CommandExecResponse: ...
    def compact(self) -> TurnHandle: ...
    def review(self, target: ReviewTarget | None = None) -> TurnHandle: ...
    def fork(
        self,
        name: str | None = None,
        *,
        at: str | None = None,
        before: str | None = None,
        checkpoint: str | None = None,
        workspace: bool | str = False,
        files: Literal["turn", "current", "head"] | None = None,
        tools: Tools | None = None,
        ephemeral: bool = False,
        max_tokens: int | None = None,
        on_too_large: Literal["compact", "isolate", "refuse"] | None = None,
        **settings: Unpack[Settings],
    ) -> ThreadHandle: ...
    def push(
        self,
        remote: str | None = None,
        *,
        files: bool = True,
        allow_secrets: bool = False,
        redact: bool = False,
        branch: bool = False,
        dry_run: bool = False,
    ) -> remotes.ThreadPushResponse: ...
    def try_(
        self,
        prompt: Prompt,
        forks: int | None = None,
        *,
        check: str | None = None,
        check_timeout: float | None = None,
        rounds: int | None = None,
        first: bool = False,
        merge: bool = False,
        models: Sequence[str | tries.TryModel] = (),
        name: str | None = None,
        workspace: str | None = None,
        limits: TurnLimits | None = None,
        on_approval: OnApproval | None = None,
        on_update: Callable[[tries.Comparison], object] | None = None,
        **settings: Unpack[Settings],
    ) -> tries.Comparison: ...
    def tree(self) -> list[threads.ThreadTreeNode]: ...
    def sub_agents(self) -> list[threads.Thread]: ...
    def wait_for_sub_agents(self) -> None: ...
    def diff(self, *, patch: bool = False) -> workspaces.ThreadWorkspaceDiffResponse: ...
    def merge(
        self, *, dry_run: bool = False, expected: str | None = None, again: bool = False
    ) -> workspaces.ThreadWorkspaceMergeResponse: ...
    def bring_home(
        self,
        summary: str | None = None,
        *,
        into: str | None = None,
        files: bool | None = None,
        dry_run: bool = False,
        expected: str | None = None,
        again: bool = False,
    ) -> workspaces.ThreadMergeResponse: ...
    def update_workspace(
        self, *, dry_run: bool = False, expected: str | None = None
    ) -> workspaces.ThreadWorkspaceUpdateResponse: ...
    def workspace_status(self) -> workspaces.ThreadWorkspaceStatusResponse: ...
    def leave_workspace(self) -> None: ...
    def remove_workspace(
        self, *, force: bool = False
    ) -> workspaces.ThreadWorkspaceRemoveResponse: ...
    def changes(
        self,
        turn: str | None = None,
        *,
        to: str | None = None,
        paths: list[str] | None = None,
        patch: bool = False,
    ) -> ThreadDiffResponse: ...
    def rewind(
        self,
        before: str,
        *,
        scope: Literal["both", "files", "conversation"] = "both",
        dry_run: bool = False,
        on_conflict: Literal["refuse", "keep"] = "refuse",
        expected: str | None = None,
    ) -> ThreadRewindResponse: ...
    def rewrite(
        self,
        *,
        drop: Sequence[str] = (),
        squash: Sequence[tuple[str, str] | tuple[str, str, str | None]] = (),
        pick: Sequence[tuple[str, str]] = (),
        redact: Sequence[str] = (),
        files: bool = False,
        name: str | None = None,
        dry_run: bool = False,
    ) -> rewriting.ThreadRewriteResponse: ...
    def operations(self) -> list[Operation]: ...
    def next_undo(self) -> Operation | None: ...
    def next_redo(self) -> Operation | None: ...
    def undo(
        self,
        operation: str | None = None,
        *,
        dry_run: bool = False,
        on_conflict: Literal["refuse", "keep"] = "refuse",
        expected: str | None = None,
    ) -> ThreadOperationUndoResponse: ...
    def redo(self) -> ThreadOperationUndoResponse: ...
    def checkpoints(self) -> list[Checkpoint]: ...
    def checkpoint_fit(self, checkpoint: str, model: str | None = None) -> CheckpointFit: ...
    def restore(self, checkpoint: str) -> ThreadCheckpointRestoreResponse: ...
    def revert(self, before: str) -> None: ...
    def read(self, *, turns: bool = True) -> threads.Thread: ...
    def rename(self, name: str) -> None: ...
    def archive(self) -> None: ...
    def unarchive(self) -> None: ...
    def delete(self) -> None: ...
    def repair(self) -> None: ...
    def resume(self, *, tools: Tools | None = None, **settings: Unpack[Settings]) -> None: ...
    def subscribe(self) -> None: ...
    def release(self) -> None: ...

class Client:
    def start(
        self,
        name: str | None = None,
        *,
        on_approval: OnApproval | None = None,
        tools: Tools = (),
        ephemeral: bool = False,
        source: str | None = None,
        **settings: Unpack[Settings],
    ) -> ThreadHandle: ...
    def thread(
        self, thread_id: str, *, on_approval: OnApproval | None = None, tools: Tools | None = None
    ) -> ThreadHandle: ...
    def threads(
        self,
        *,
        archived: bool = False,
        cwd: str | os.PathLike[str] | None = None,
        search: str | None = None,
        limit: int | None = None,
        sub_agents: bool = False,
    ) -> list[Thread]: ...
    def search(
        self,
        words: str,
        *,
        archived: bool = False,
        cwd: str | os.PathLike[str] | None = None,
        since: int | None = None,
        distinct: bool = True,
    ) -> list[ThreadSearchResult]: ...
    def blame(
        self, path: str | os.PathLike[str], line: int | None = None
    ) -> ThreadBlameResponse: ...
    def fork_author(
        self, path: str | os.PathLike[str], line: int, question: str | None = None
    ) -> ThreadHandle: ...
    def why(self, path: str | os.PathLike[str], line: int, question: str | None = None) -> str: ...
    def remote_threads(
        self, remote: str | None = None, cwd: str | os.PathLike[str] = "."
    ) -> remotes.RemoteThreadListResponse: ...
    def pull(
        self, thread_id: str, remote: str | None = None, cwd: str | os.PathLike[str] = "."
    ) -> remotes.ThreadPullResponse: ...
    def delete_remote_thread(
        self, thread_id: str, remote: str | None = None, cwd: str | os.PathLike[str] = "."
    ) -> None: ...
    def workspaces(self, *, details: bool = False) -> list[ThreadWorkspace]: ...
    def login(self, api_key: str) -> None: ...
    def logout(self) -> None: ...
    def comparisons(
        self,
        *,
        thread: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        limit: int | None = None,
    ) -> list[Comparison]: ...
    def comparison(self, comparison_id: str) -> Comparison: ...
    def request(self, method: methods.Request[P, R], params: P) -> R: ...
    def pages(self, method: methods.Request[P, R], params: P) -> Iterator[R]: ...

def spawn(
    *,
    home: str | os.PathLike[str] | None = None,
    config: str | Sequence[str] = (),
    command: str | os.PathLike[str] | Sequence[str] | None = None,
    env: Mapping[str, str] | None = None,
    stderr: IO[Any] | None = None,
    on_approval: OnApproval | None = None,
    on_notice: OnNotice | None = None,
    on_question: OnQuestion | None = None,
    on_elicitation: OnElicitation | None = None,
) -> AbstractContextManager[Client]: ...
def connect(
    url: str,
    *,
    token: str | None = None,
    on_approval: OnApproval | None = None,
    on_notice: OnNotice | None = None,
    on_question: OnQuestion | None = None,
    on_elicitation: OnElicitation | None = None,
) -> AbstractContextManager[Client]: ...
