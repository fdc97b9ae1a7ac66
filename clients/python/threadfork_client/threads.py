"""A thread's handle, and the settings that a thread takes."""

import os
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, TypedDict, Unpack

import anyio

from threadfork_client import limits
from threadfork_client.callbacks import OnApproval, Tools
from threadfork_client.errors import (
    MergeConflict,
    NotAWorkspaceFork,
    OperationNotFound,
    RewindConflict,
    RewriteConflict,
    ThreadforkError,
)
from threadfork_client.session import Session
from threadfork_client.turns import EndedTurn, Prompt, TurnHandle, TurnState, as_input
from threadfork_protocol import methods, opening, remotes, rewriting, threads, tries, workspaces
from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.checkpoints import (
    Checkpoint,
    CheckpointFit,
    ThreadCheckpointListParams,
    ThreadCheckpointParams,
    ThreadCheckpointReadParams,
    ThreadCheckpointRestoreResponse,
)
from threadfork_protocol.commands import (
    CommandExecParams,
    CommandExecResponse,
    CommandExecTerminateParams,
)
from threadfork_protocol.goals import ThreadGoal, ThreadGoalSetParams
from threadfork_protocol.operations import (
    Operation,
    ThreadDiffParams,
    ThreadDiffResponse,
    ThreadOperationListParams,
    ThreadOperationUndoParams,
    ThreadOperationUndoResponse,
    ThreadRewindParams,
    ThreadRewindResponse,
)
from threadfork_protocol.policies import AskForApproval, SandboxMode
from threadfork_protocol.starting import (
    CollaborationMode,
    CollaborationSettings,
    TurnLimits,
    TurnSettingsParams,
    TurnStartParams,
)
from threadfork_protocol.tools import (
    ReviewStartParams,
    ReviewTarget,
    ThreadShellCommandParams,
    UncommittedChangesTarget,
)
from threadfork_protocol.turns import TurnInterruptParams


class Settings(TypedDict, total=False):
    """The settings of `start`, `resume` and `fork`. One that is left out keeps its value."""

    cwd: str | os.PathLike[str] | None
    model: str | None
    model_provider: str | None
    sandbox: SandboxMode | None
    permissions: str | None
    approval_policy: AskForApproval | None
    runtime_workspace_roots: Sequence[str | os.PathLike[str]] | None
    base_instructions: str | None
    developer_instructions: str | None
    tool_allowlist: list[str] | None
    config: JsonObject | None


class TurnOptions(TypedDict, total=False):
    """The options of `run`, `send` and `stream`. `model` and `effort` hold for later turns too."""

    model: str | None
    effort: str | None
    output_schema: JsonObject | None
    limits: TurnLimits | None


def _check_keys(given: Mapping[str, object], shape: type, noun: str) -> None:
    # The wire ignores unknown fields, so a misspelt `sandbox` would silently not hold.
    if unknown := given.keys() - shape.__annotations__.keys():
        known = ", ".join(shape.__annotations__)
        raise TypeError(f"unknown {noun} {min(unknown)!r}; the {noun}s are {known}")


def as_params(settings: Settings) -> dict[str, Any]:
    _check_keys(settings, Settings, "setting")
    cwd, roots = settings.get("cwd"), settings.get("runtime_workspace_roots")
    params = {**settings, "cwd": None if cwd is None else os.path.abspath(cwd)}
    if isinstance(roots, str):  # each "/" in it would make the whole disk writable
        raise TypeError("runtime_workspace_roots is a list of folders")
    if roots:
        params["runtime_workspace_roots"] = [os.path.abspath(root) for root in roots]
    return params


def _id_of(operation: Operation | None, verb: str) -> str:
    if operation is None:
        raise OperationNotFound(-32600, f"there is nothing to {verb}", "operation-not-found")
    return operation.id


class ThreadHandle:
    """A thread, and all that can be done with it. A thread may have several handles.

    `info` is the thread as last read. `opened` is the reply that loaded it, if one has.
    """

    def __init__(
        self,
        session: Session,
        info: threads.Thread,
        opened: opening.ThreadStartResponse | None = None,
    ) -> None:
        self.id = info.id
        self.info = info
        self.opened = opened
        self._session = session
        self._connection = session.connection
        self._scope = threads.ThreadScoped(thread_id=info.id)

    def __repr__(self) -> str:
        return f"<ThreadHandle {self.id} {self.info.name!r}>"

    @property
    def warnings(self) -> list[str]:
        """What the server said when it made this fork, such as which files stayed behind."""
        return self.opened.warnings if isinstance(self.opened, opening.ThreadForkResponse) else []

    async def send(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> TurnHandle:
        """Start a turn. If one is running, the prompt steers it."""
        return await self._started(await self._request_prompt(prompt, options))

    async def run(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> EndedTurn:
        """Run a turn to its end. Cancelling this interrupts the turn, if this call started it."""
        state = await self._request_prompt(prompt, options)
        turn = TurnHandle(self._connection, state)
        try:
            return await turn.wait()
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(limits.INTERRUPT_SECONDS, shield=True):
                await state.started.wait()
                if not state.joined:
                    with suppress(ThreadforkError):
                        await turn.interrupt()
            raise

    async def stream(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> AsyncIterator[str]:
        """Run a turn, and give the agent's words as they come. Leaving early does not stop it."""
        async for text in (await self.send(prompt, **options)).text():
            yield text

    async def interrupt(self) -> None:
        """Stop whichever turn is running, and the thread's sub-agents."""
        params = TurnInterruptParams(thread_id=self.id, turn_id="")
        await self._connection.request(methods.TURN_INTERRUPT, params)

    async def set_mode(self, mode: Literal["plan", "default"]) -> None:
        """Enter or leave plan mode, in which the agent asks questions and proposes a plan."""
        await self._load()
        info = await self.read(turns=False)
        kept = CollaborationSettings(model=info.model or "", reasoning_effort=info.reasoning_effort)
        chosen = CollaborationMode(mode=mode, settings=kept)
        params = TurnSettingsParams(thread_id=self.id, collaboration_mode=chosen)
        await self._connection.request(methods.THREAD_SETTINGS_UPDATE, params)

    async def pursue(
        self, objective: str | None = None, *, token_budget: int | None = None
    ) -> AsyncGenerator[TurnHandle, None]:
        """Set a new goal, or take up the stored one, and give each turn that it starts.

        This leaves plan mode. It ends when the goal is no longer active, or a turn is interrupted.
        """
        await self.set_mode("default")
        params = ThreadGoalSetParams(thread_id=self.id, objective=objective, status="active")
        if token_budget is not None:
            params.token_budget = token_budget
        if objective is not None and await self.goal():
            # A bad objective is refused before the old goal is lost.
            paused = params.model_copy(update={"status": "paused"})
            await self._connection.request(methods.THREAD_GOAL_SET, paused)
            await self.clear_goal()
        await self.read(turns=False)  # whose reply follows the news of the old goal
        with self._session.goal_turns(self.id) as turns:
            await self._connection.request(methods.THREAD_GOAL_SET, params)
            async for state in turns:
                yield await self._started(state)

    async def goal(self) -> ThreadGoal | None:
        return (await self._connection.request(methods.THREAD_GOAL_GET, self._scope)).goal

    async def pause_goal(self) -> None:
        """Start no more turns for the goal. A running one goes on."""
        params = ThreadGoalSetParams(thread_id=self.id, status="paused")
        await self._connection.request(methods.THREAD_GOAL_SET, params)

    async def clear_goal(self) -> None:
        await self._connection.request(methods.THREAD_GOAL_CLEAR, self._scope)

    async def shell(self, command: str) -> TurnHandle:
        """Start your own command, unconfined, as a turn. The model is told its output."""
        params = ThreadShellCommandParams(thread_id=self.id, command=command)
        return await self._started(await self._request_turn(methods.THREAD_SHELL_COMMAND, params))

    async def exec(
        self,
        command: str | Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str | None] | None = None,
        permissions: str | None = None,
        timeout: float | None = limits.EXEC_SECONDS,  # noqa: ASYNC109  (the server keeps it)
    ) -> CommandExecResponse:
        """Run a command in the thread's folder and sandbox. It is no turn, and no model is told.

        Text is a line for `sh`. A timeout gives the exit code 124. Cancelling kills the command.
        """
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        process_id = uuid.uuid4().hex
        params = CommandExecParams(
            command=[os.fspath(word) for word in argv],
            thread_id=self.id,
            cwd=None if cwd is None else os.fspath(cwd),
            env=None if env is None else dict(env),
            process_id=process_id,
            permission_profile=permissions,
            timeout_ms=None if timeout is None else round(timeout * 1000),
            disable_timeout=timeout is None,
            disable_output_cap=True,
        )
        try:
            return await self._connection.request(methods.COMMAND_EXEC, params)
        except anyio.get_cancelled_exc_class():
            with (
                anyio.move_on_after(limits.INTERRUPT_SECONDS, shield=True),
                suppress(ThreadforkError),
            ):
                stop = CommandExecTerminateParams(process_id=process_id)
                await self._connection.request(methods.COMMAND_EXEC_TERMINATE, stop)
            raise

    async def compact(self) -> TurnHandle:
        """Start a turn that replaces the model's context with a summary, and is a checkpoint."""
        state = await self._request_turn(methods.THREAD_COMPACT_START, self._scope)
        return await self._started(state)

    async def review(self, target: ReviewTarget | None = None) -> TurnHandle:
        """Start a read-only turn that reviews a change, by default the uncommitted one."""
        params = ReviewStartParams(thread_id=self.id, target=target or UncommittedChangesTarget())
        return await self._started(await self._request_turn(methods.REVIEW_START, params))

    async def fork(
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
    ) -> "ThreadHandle":
        """Branch at the end, `at` or `before` a turn, or just before a `checkpoint`.

        With `workspace`, which may name a provider such as `copy`, the fork has its own files.
        `tools` replace those that it would inherit.
        """
        callbacks = self._session.callbacks_of(self.id).changed(tools)
        provider = workspace if isinstance(workspace, str) else None
        own = workspaces.WorkspaceParams(provider=provider, files=files)
        params = opening.ThreadForkParams(
            thread_id=self.id,
            name=name,
            last_turn_id=at,
            before_turn_id=before,
            checkpoint_id=checkpoint,
            workspace=own if workspace or files else None,
            dynamic_tools=callbacks.specs,
            ephemeral=ephemeral,
            max_tokens=max_tokens,
            on_too_large=on_too_large,
            exclude_turns=True,
            **as_params(settings),
        )
        opened = await self._connection.request(methods.THREAD_FORK, params)
        self._session.callbacks[opened.thread.id] = callbacks
        return ThreadHandle(self._session, opened.thread, opened)

    async def push(
        self,
        remote: str | None = None,
        *,
        files: bool = True,
        allow_secrets: bool = False,
        redact: bool = False,
        branch: bool = False,
        dry_run: bool = False,
    ) -> remotes.ThreadPushResponse:
        """Send the thread to a git remote, where whoever can read that can read it."""
        params = remotes.ThreadPushParams(
            thread_id=self.id,
            remote=remote,
            files=files,
            allow_secrets=allow_secrets,
            redact=redact,
            branch=branch,
            dry_run=dry_run,
        )
        return await self._connection.request(methods.THREAD_PUSH, params)

    async def try_(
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
    ) -> tries.Comparison:
        """Run a prompt in several forks, run the `check` in each, and return their comparison.

        `on_update` gets each change meanwhile, and must not block. Cancelling stops the tries.
        """
        params = tries.ThreadTryParams(
            thread_id=self.id,
            comparison_id=str(uuid.uuid4()),
            input=as_input(prompt),
            forks=forks,
            check=check,
            check_timeout_seconds=check_timeout,
            rounds=rounds,
            first=first,
            merge=merge,
            models=[tries.TryModel(model=m) if isinstance(m, str) else m for m in models],
            name=name,
            workspace_provider=workspace,
            limits=limits,
            **as_params(settings),
        )
        callbacks = self._session.callbacks_of(self.id).changed(None, on_approval)
        params.dynamic_tools = callbacks.specs
        return await self._session.run_tries(params, callbacks, on_update)

    async def tree(self) -> list[threads.ThreadTreeNode]:
        """The whole family of forks and sub-agents, parents first."""
        return (await self._connection.request(methods.THREAD_TREE, self._scope)).data

    async def sub_agents(self) -> list[threads.Thread]:
        """The stored sub-agents that its model has started, and theirs, oldest first."""
        params = threads.ThreadListParams(
            ancestor_thread_id=self.id, sort_direction="asc", limit=limits.PAGE
        )
        pages = self._connection.pages(methods.THREAD_LIST, params)
        return [thread async for page in pages for thread in page.data]

    async def wait_for_sub_agents(self) -> None:
        """Wait for the sub-agents that this client saw begin. They may outlast a turn."""
        await self._session.wait_for_sub_agents(self.id)

    async def diff(self, *, patch: bool = False) -> workspaces.ThreadWorkspaceDiffResponse:
        """What changed in this fork's own files since it was made or last merged.

        `patch` adds `patch_base64`, the exact bytes for `git apply`.
        """
        params = workspaces.ThreadWorkspaceDiffParams(thread_id=self.id, patch=patch)
        return await self._connection.request(methods.THREAD_WORKSPACE_DIFF, params)

    async def merge(
        self, *, dry_run: bool = False, expected: str | None = None, again: bool = False
    ) -> workspaces.ThreadWorkspaceMergeResponse:
        """Merge this fork's files into their source, or raise MergeConflict and change nothing.

        With a dry run's `token` as `expected`, merge what it listed, or raise WorkspaceChanged.
        `again` also brings back merged work that the source has since dropped. No model is asked:
        `bring_home` adds a summary, as `threadfork merge` does.
        """
        params = workspaces.ThreadWorkspaceMergeParams(
            thread_id=self.id, dry_run=dry_run, expected=expected, again=again
        )
        result = await self._connection.request(methods.THREAD_WORKSPACE_MERGE, params)
        if result.status == "conflict":
            raise MergeConflict(result)
        return result

    async def bring_home(
        self,
        summary: str | None = None,
        *,
        into: str | None = None,
        files: bool | None = None,
        dry_run: bool = False,
        expected: str | None = None,
        again: bool = False,
    ) -> workspaces.ThreadMergeResponse:
        """Give the parent this fork's files and a summary, or raise MergeConflict and give neither.

        The fork's model writes the `summary` unless you do. `into` sends it alone to another
        thread. The other arguments are those of `merge`.
        """
        params = workspaces.ThreadMergeParams(
            thread_id=self.id,
            into_thread_id=into,
            summary=summary,
            files=files,
            dry_run=dry_run,
            expected=expected,
            again=again,
        )
        result = await self._connection.request(methods.THREAD_MERGE, params)
        if result.status == "conflict":
            raise MergeConflict(result)
        return result

    async def update_workspace(
        self, *, dry_run: bool = False, expected: str | None = None
    ) -> workspaces.ThreadWorkspaceUpdateResponse:
        """Bring the source's present files into this fork. Its `conflicts` get git's markers.

        `expected` is as for `merge`.
        """
        params = workspaces.ThreadWorkspaceUpdateParams(
            thread_id=self.id, dry_run=dry_run, expected=expected
        )
        return await self._connection.request(methods.THREAD_WORKSPACE_UPDATE, params)

    async def workspace_status(self) -> workspaces.ThreadWorkspaceStatusResponse:
        """What exists only in its workspace, and which threads and forks depend on that."""
        return await self._connection.request(methods.THREAD_WORKSPACE_STATUS, self._scope)

    async def leave_workspace(self) -> None:
        """Go on in the folder that its workspace came from, once that workspace is gone."""
        left = await self._connection.request(methods.THREAD_WORKSPACE_LEAVE, self._scope)
        self.info = left.thread

    async def remove_workspace(
        self, *, force: bool = False
    ) -> workspaces.ThreadWorkspaceRemoveResponse:
        """Remove this fork's own files. Unmerged work needs `force`.

        The reply's `recovery` says where unmerged work and ignored files were kept.
        """
        if not (workspace := self.info.workspace_fork):
            problem = f"thread {self.id} has no workspace of its own"
            raise NotAWorkspaceFork(-32600, problem, "not-a-workspace-fork")
        params = workspaces.ThreadWorkspaceRemoveParams(
            thread_id=self.id, confirm_path=workspace.path, force=force
        )
        return await self._connection.request(methods.THREAD_WORKSPACE_REMOVE, params)

    async def changes(
        self,
        turn: str | None = None,
        *,
        to: str | None = None,
        paths: list[str] | None = None,
        patch: bool = False,
    ) -> ThreadDiffResponse:
        """What its own turns changed in the files, or one `turn`; or a diff `to` another thread."""
        params = ThreadDiffParams(
            thread_id=self.id, turn_id=turn, other_thread_id=to, paths=paths, patch=patch
        )
        return await self._connection.request(methods.THREAD_DIFF, params)

    async def rewind(
        self,
        before: str,
        *,
        scope: Literal["both", "files", "conversation"] = "both",
        dry_run: bool = False,
        on_conflict: Literal["refuse", "keep"] = "refuse",
        expected: str | None = None,
    ) -> ThreadRewindResponse:
        """Take the files and the conversation back to before a turn. The user's edits stay.

        A conflict raises RewindConflict and changes nothing, unless such files are to be kept.
        """
        params = ThreadRewindParams(
            thread_id=self.id,
            before_turn_id=before,
            scope=scope,
            dry_run=dry_run,
            on_conflict=on_conflict,
            expected=expected,
        )
        result = await self._connection.request(methods.THREAD_REWIND, params)
        if result.status == "conflict":
            raise RewindConflict(result)
        return result

    async def rewrite(
        self,
        *,
        drop: Sequence[str] = (),
        squash: Sequence[tuple[str, str] | tuple[str, str, str | None]] = (),
        pick: Sequence[tuple[str, str]] = (),
        redact: Sequence[str] = (),
        files: bool = False,
        name: str | None = None,
        dry_run: bool = False,
    ) -> rewriting.ThreadRewriteResponse:
        """Make a new `thread` from this one, or raise RewriteConflict and make nothing.

        A squash is a first turn, a last turn and maybe a summary. A pick is a thread and a turn.
        With `files`, the new thread has a workspace whose files match its turns.
        """
        if isinstance(drop, str) or isinstance(redact, str):  # each letter would count by itself
            raise TypeError("drop and redact are lists of strings")
        ranges = [
            rewriting.SquashRange(first_turn_id=first, last_turn_id=last, summary=(*more, None)[0])
            for first, last, *more in squash
        ]
        params = rewriting.ThreadRewriteParams(
            thread_id=self.id,
            drop=list(drop),
            squash=ranges,
            pick=[rewriting.PickedTurn(thread_id=other, turn_id=turn) for other, turn in pick],
            redact=list(redact),
            files=files,
            name=name,
            dry_run=dry_run,
        )
        result = await self._connection.request(methods.THREAD_REWRITE, params)
        if result.status == "conflict":
            raise RewriteConflict(result)
        if result.thread:
            self._session.callbacks[result.thread.id] = self._session.callbacks_of(self.id)
        return result

    async def operations(self) -> list[Operation]:
        """Its rewinds, reverts, restores, merges, updates and undos, newest first."""
        params = ThreadOperationListParams(thread_id=self.id)
        return (await self._connection.request(methods.THREAD_OPERATION_LIST, params)).data

    async def next_undo(self) -> Operation | None:
        """The last operation that still holds, other than an undo."""
        log = await self.operations()
        return next((each for each in log if not each.undone and each.kind != "undo"), None)

    async def next_redo(self) -> Operation | None:
        """The last undo that still holds, other than a redo."""
        log = await self.operations()
        undone = {each.id for each in log if each.undone and each.kind != "undo"}
        return next((each for each in log if not each.undone and each.undoes in undone), None)

    async def undo(
        self,
        operation: str | None = None,
        *,
        dry_run: bool = False,
        on_conflict: Literal["refuse", "keep"] = "refuse",
        expected: str | None = None,
    ) -> ThreadOperationUndoResponse:
        """Take back an operation, by default `next_undo`. The options are those of `rewind`."""
        params = ThreadOperationUndoParams(
            thread_id=self.id,
            operation_id=operation or _id_of(await self.next_undo(), "undo"),
            dry_run=dry_run,
            on_conflict=on_conflict,
            expected=expected,
        )
        result = await self._connection.request(methods.THREAD_OPERATION_UNDO, params)
        if result.status == "conflict":
            raise RewindConflict(result)
        return result

    async def redo(self) -> ThreadOperationUndoResponse:
        """Undo `next_redo`."""
        return await self.undo(_id_of(await self.next_redo(), "redo"))

    async def checkpoints(self) -> list[Checkpoint]:
        """Its compactions, newest first, inherited ones included."""
        params = ThreadCheckpointListParams(thread_id=self.id, limit=limits.PAGE)
        pages = self._connection.pages(methods.THREAD_CHECKPOINT_LIST, params)
        return [checkpoint async for page in pages for checkpoint in page.data]

    async def checkpoint_fit(self, checkpoint: str, model: str | None = None) -> CheckpointFit:
        """Whether a fork or a restore there gets the whole context, and with which models."""
        params = ThreadCheckpointReadParams(
            thread_id=self.id, checkpoint_id=checkpoint, model=model
        )
        return (await self._connection.request(methods.THREAD_CHECKPOINT_READ, params)).fit

    async def restore(self, checkpoint: str) -> ThreadCheckpointRestoreResponse:
        """Go back to just before a compaction. What came later is kept as `kept_thread_id`."""
        params = ThreadCheckpointParams(thread_id=self.id, checkpoint_id=checkpoint)
        result = await self._connection.request(methods.THREAD_CHECKPOINT_RESTORE, params)
        self.info = result.thread
        return result

    async def revert(self, before: str) -> None:
        """Go back to just before a turn. Forks keep their history."""
        params = threads.ThreadRevertParams(thread_id=self.id, before_turn_id=before)
        self.info = (await self._connection.request(methods.THREAD_REVERT, params)).thread

    async def read(self, *, turns: bool = True) -> threads.Thread:
        """Refresh `info`, by default with all turns."""
        params = threads.ThreadReadParams(thread_id=self.id, include_turns=turns)
        self.info = (await self._connection.request(methods.THREAD_READ, params)).thread
        return self.info

    async def rename(self, name: str) -> None:
        params = threads.ThreadSetNameParams(thread_id=self.id, name=name)
        await self._connection.request(methods.THREAD_NAME_SET, params)
        await self.read(turns=False)

    async def archive(self) -> None:
        await self._connection.request(methods.THREAD_ARCHIVE, self._scope)
        self.opened = None

    async def unarchive(self) -> None:
        self.info = (await self._connection.request(methods.THREAD_UNARCHIVE, self._scope)).thread

    async def delete(self) -> None:
        """Erase the thread. Its forks keep their history, and its workspace stays."""
        params = threads.ThreadDeleteParams(thread_id=self.id)
        await self._connection.request(methods.THREAD_DELETE, params)
        self._session.callbacks.pop(self.id, None)
        self.opened = None

    async def repair(self) -> None:
        """Accept the gaps in its history, so that it takes turns again."""
        self.info = (await self._connection.request(methods.THREAD_REPAIR, self._scope)).thread

    async def resume(self, *, tools: Tools | None = None, **settings: Unpack[Settings]) -> None:
        """Load the thread, with these settings and tools from its next turn on."""
        callbacks = self._session.callbacks_of(self.id).changed(tools)
        params = opening.ThreadResumeParams(
            thread_id=self.id,
            exclude_turns=True,
            dynamic_tools=callbacks.specs,
            **as_params(settings),
        )
        self.opened = await self._connection.request(methods.THREAD_RESUME, params)
        self.info = self.opened.thread
        if tools is not None:
            self._session.callbacks[self.id] = callbacks

    async def subscribe(self) -> None:
        """Get the notices of its turns, whichever server runs them. This does not load it."""
        self.info = (await self._connection.request(methods.THREAD_SUBSCRIBE, self._scope)).thread

    async def release(self) -> None:
        """Stop following the thread, so that another server can load it.

        This holds for all its handles on this client. A later turn loads the thread again.
        """
        self._session.subscribed.discard(self.id)  # at once, for a turn that is asked for meanwhile
        await self._connection.request(methods.THREAD_UNSUBSCRIBE, self._scope)
        self.opened = None

    async def _request_prompt(self, prompt: Prompt, options: TurnOptions) -> TurnState:
        _check_keys(options, TurnOptions, "option")
        params = TurnStartParams(thread_id=self.id, input=as_input(prompt), **options)
        return await self._request_turn(methods.TURN_START, params)

    async def _request_turn(
        self, method: methods.Request[Any, Any], params: WireModel
    ) -> TurnState:
        await self._load()
        return await self._session.request_turn(method.name, params, self.id)

    async def _load(self) -> None:
        if self.opened is None or self.id not in self._session.subscribed:
            await self.resume()

    async def _started(self, state: TurnState) -> TurnHandle:
        await state.started.wait()
        if state.error and not state.id:
            raise state.error
        return TurnHandle(self._connection, state)
