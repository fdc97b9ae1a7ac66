"""The ways back: revert, restore, rewind and undo. Each is one operation in the thread's log."""

import hashlib
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.history.operations import HistoryMove, Operation, undone
from threadfork.ids import new_id
from threadfork.refusal import Refusal
from threadfork.snapshots import conflicts, trees, writing
from threadfork.snapshots.capture import capture
from threadfork.snapshots.conflicts import Conflict
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.reversal import Step, plan_reversal
from threadfork.snapshots.service import Snapshot
from threadfork.snapshots.store import SnapshotStore, open_store
from threadfork.store.fork_points import AtCheckpoint, AtRecord, AtTurn
from threadfork.store.store import Store
from threadfork.threads import events, state
from threadfork.threads.blocking import blocking
from threadfork.threads.diffs import ThreadFolder, folder_of, no_snapshot, read_turns
from threadfork.threads.events import ThreadView
from threadfork.threads.merging import add_summaries
from threadfork.threads.opening import open_new
from threadfork.threads.services import Services
from threadfork.threads.settings import Configured
from threadfork.threads.subscriptions import Caller
from threadfork.threads.turn_changes import TurnChanges, side_effects
from threadfork.threads.workspace_merge import tell_model
from threadfork.workspaces import bases
from threadfork.workspaces.workspace import too_many

Scope = Literal["both", "files", "conversation"]

_ONLY_COPY = "the fork's workspace is removed, so only a redo can bring this work back"
_LABELS = ("now", "taken back")
_ONLY_CONVERSATION = '; rewind with the scope "conversation"'


@dataclass(frozen=True, slots=True)
class Options:
    dry_run: bool = False
    keeps_conflicts: bool = False  # those files stay, and the rest goes back
    expected: str | None = None  # a dry run's token


@dataclass(frozen=True, slots=True)
class OperationResult:
    """What a rewind or an undo has done, or would do."""

    operation: Operation
    turns_dropped: int = 0
    turns_restored: int = 0
    is_done: bool = False
    is_refused: bool = False  # for its conflicts
    root: str | None = None
    token: str = ""  # the same for any plan with the same turns and the same edits
    conflicts: list[str] = field(default_factory=list)
    details: list[Conflict] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def revert(services: Services, caller: Caller, thread_id: str, turn_id: str) -> ThreadView:
    async with _stopped(services, caller, thread_id, AtTurn("before", turn_id)) as last_seq:
        move = HistoryMove(last_seq, turn_id=turn_id)
        await _move_history(services, caller, Operation("revert", (thread_id,), move))
    return services.threads.view(await services.threads.info(thread_id))


async def restore(
    services: Services, caller: Caller, thread_id: str, checkpoint_id: str
) -> tuple[ThreadView, str]:
    """Go back to a checkpoint. Returns the thread, and the id of the fork that keeps the rest."""
    kept_id = new_id()
    async with _stopped(services, caller, thread_id, AtCheckpoint(checkpoint_id)) as last_seq:
        move = HistoryMove(last_seq, checkpoint_id=checkpoint_id, kept_id=kept_id)
        await _move_history(services, caller, Operation("restore", (thread_id,), move))
    return services.threads.view(await services.threads.info(thread_id)), kept_id


async def rewind(
    services: Services, caller: Caller, thread_id: str, turn_id: str, scope: Scope, options: Options
) -> OperationResult:
    work = partial(_rewind, services, thread_id, turn_id, scope)
    return await _go_back(
        services, caller, thread_id, work, options, moves_history=scope != "files"
    )


def find(store: Store, thread_id: str, operation_id: str) -> Operation:
    """Return an operation of a thread's log, less what it did to a thread that is deleted."""
    past = next((each for each in store.operations.of(thread_id) if each.id == operation_id), None)
    if past is None:
        message = f"thread {thread_id} has no operation {operation_id}; list its operations"
        raise Refusal("operation-not-found", message)
    if past.thread_id != thread_id and not store.info(past.thread_id):
        return replace(past, history=None, summary=None)
    return past


async def undo(
    services: Services, caller: Caller, thread_id: str, past: Operation, options: Options
) -> OperationResult:
    moves_history = bool(past.history or past.summary)
    if past.summary:
        with suppress(Refusal):  # the undo itself reports it
            await add_summaries(services, past.thread_id)
    work = partial(_undo, services, thread_id, past)
    mover_id = past.thread_id if moves_history else thread_id
    return await _go_back(services, caller, mover_id, work, options, moves_history=moves_history)


@asynccontextmanager
async def _stopped(
    services: Services, caller: Caller, thread_id: str, at: AtTurn | AtCheckpoint
) -> AsyncIterator[int]:
    """Stop the thread's turn and be its writer. Gives the number of its last record."""
    caller.hold(thread_id)
    # An unknown cut must be refused before it costs the user the running turn.
    await blocking(services.store.check_fork_point, thread_id, at)
    if live := services.threads.get(thread_id):
        await live.stop_turn()
    async with services.threads.writing(thread_id, "go_back"):
        yield await blocking(services.store.last_seq, thread_id)


async def _go_back(
    services: Services,
    caller: Caller,
    thread_id: str,
    work: Callable[[Options], OperationResult],
    options: Options,
    *,
    moves_history: bool,
) -> OperationResult:
    """Have `work` plan an operation and write its files. The history then follows."""
    caller.hold(thread_id)
    live = services.threads.get(thread_id)
    if (live and live.turn) or (await services.threads.info(thread_id)).runs_elsewhere:
        state.check("run_alone", "running", thread_id)
    if live and live.running_turns() and not options.dry_run:  # those of its sub-agents
        planned = await blocking(work, replace(options, dry_run=True))
        if planned.is_refused:  # which must not cost them their turns
            return planned
        await live.stop_sub_agents()
    is_writing = moves_history and not options.dry_run
    async with services.threads.writing(thread_id, "go_back") if is_writing else nullcontext():
        outcome = await blocking(work, options)
        if options.dry_run or outcome.is_refused:
            return outcome
        operation = outcome.operation
        if operation.history:
            await _move_history(services, caller, operation, has_files=outcome.is_done)
        elif not (outcome.is_done or operation.undoes):
            return outcome  # there was nothing to take back
        elif not outcome.is_done:
            await blocking(services.store.operations.decide, operation)
    if operation.changes and (outcome.conflicts or not operation.history):
        head = (
            f"By a rewind, an undo or a redo, the user has changed these files in {outcome.root}:"
        )
        with suppress(Refusal):  # the model sees the files all the same
            await blocking(tell_model, services, operation.thread_id, head, operation.changes)
    return replace(outcome, is_done=True)


async def _move_history(
    services: Services, caller: Caller, operation: Operation, *, has_files: bool = False
) -> None:
    thread_id, threads = operation.thread_id, services.threads
    live, kept_id = threads.get(thread_id), operation.history and operation.history.kept_id
    own_config, before = threads.config_of(thread_id), live.settings if live else None
    # An ephemeral fork stays loaded. A config that has gone bad must be refused before it is made.
    is_loading = kept_id and live and live.ephemeral
    config = services.configurer.config(own_config, before) if is_loading else None
    try:
        settings = await blocking(services.store.carry_out, operation, has_files=has_files)
    except Refusal as refusal:
        if has_files:
            done = f"the files have gone back, which undoing {operation.id} reverses"
            raise Refusal(refusal.reason, f"{done}, but not the conversation: {refusal}") from None
        raise
    finally:
        if kept_id and (kept := await blocking(services.store.info, kept_id)):
            if config and before:
                loaded = threads.add(kept.summary.header, before, own_config)
                open_new(services, caller, loaded, kept, Configured(before, config, []), [])
            else:
                caller.hold(kept_id)
                services.subscriptions.broadcast(kept_id, events.Started(threads.view(kept)))
            services.subscriptions.broadcast(thread_id, events.Forked(threads.view(kept)))
    if live:
        live.settings = settings
    services.subscriptions.broadcast(thread_id, events.Changed("reverted"))


def _rewind(
    services: Services, thread_id: str, turn_id: str, scope: Scope, options: Options
) -> OperationResult:
    turn_ids = services.store.turns_since(thread_id, turn_id)
    outcome = OperationResult(Operation("rewind", (thread_id,)), token=_token(turn_ids))
    if scope != "files":
        move = HistoryMove(services.store.last_seq(thread_id), turn_id=turn_id)
        operation = replace(outcome.operation, history=move)
        outcome = replace(outcome, operation=operation, turns_dropped=len(turn_ids))
    if scope == "conversation":
        return _as_expected(outcome, options)
    if (live := services.threads.get(thread_id)) and live.ephemeral:
        raise no_snapshot(thread_id, _ONLY_CONVERSATION)
    with (
        _own_folder(services, thread_id) as place,
        _opened(services, place.folder, options) as store,
    ):
        folder, turns = place.folder, read_turns(services, thread_id, place, turn_ids, holding=True)
        with ThreadPoolExecutor(1) as beside:  # it looks through the whole folder
            unseen = beside.submit(side_effects, store, folder, turns)
            changes = TurnChanges(
                services.workspaces.snapshots, store, folder, turns, is_rewind=True
            )
        if changes.is_unknown:
            raise no_snapshot(thread_id, _ONLY_CONVERSATION)
        operation = replace(outcome.operation, rewound_turn_ids=tuple(turns.actions))
        outcome = replace(outcome, operation=operation, warnings=changes.warnings + unseen.result())
        if not changes.steps:
            return _as_expected(outcome, options)
        return _take_back(services, store, folder, place.cwd, changes.steps, outcome, options)


def _undo(services: Services, thread_id: str, past: Operation, options: Options) -> OperationResult:
    workspaces, files = services.workspaces, past.files
    thread_ids = tuple(each for each in past.thread_ids if services.store.info(each))
    outcome = OperationResult(
        Operation("undo", thread_ids, undoes=past.id, workspace_id=past.workspace_id)
    )
    if past.summary and (first := services.store.turn_places(past.thread_id).get(past.summary.id)):
        past = replace(past, history=HistoryMove(first - 1))
    if past.history:
        outcome = _with_history_back(services.store, past, outcome)
    if not files:
        _require_holding(services.store, thread_id, past)
        return _as_expected(outcome, options)
    with ExitStack() as held:
        if workspace := past.workspace_id and workspaces.get(past.workspace_id):
            folder, cwd = (
                held.enter_context(workspaces.undoing(workspace.id, files.root)),
                files.root,
            )
            if workspace.status == "removed":
                outcome = replace(outcome, warnings=[_ONLY_COPY])
        else:
            place = held.enter_context(_own_folder(services, thread_id))
            folder, cwd = place.folder, place.cwd
            if str(folder.root) != files.root and os.path.isdir(files.root):
                where = f"that {past.kind} was in {files.root}, but the thread now works in {cwd}"
                raise Refusal("path-mismatch", f"{where}; resume it there first, as with `-C DIR`")
        store = held.enter_context(_opened(services, folder, options))
        _require_holding(services.store, thread_id, past)  # only now can no other server undo it
        before, after = (
            workspaces.snapshots.load(Snapshot(files.root, tree, store=files.store), store, folder)
            for tree in (files.before, files.after)
        )
        step = Step(before, after, trees.edits(store.git, before, after))
        return _take_back(services, store, folder, cwd, [step], outcome, options, past)


def _require_holding(store: Store, thread_id: str, past: Operation) -> None:
    if past.id in undone(store.operations.of(thread_id)):
        raise Refusal(
            "already-undone", f"that {past.kind} is undone already; a redo brings it back"
        )


def _with_history_back(store: Store, past: Operation, outcome: OperationResult) -> OperationResult:
    """Plan the history's way back. Turns that `past` did not bring are kept as a fork."""
    assert past.history
    thread_id, seq = past.thread_id, past.history.last_seq
    last_seq = store.last_seq(thread_id)
    then, after, now = (
        store.turn_places(thread_id, AtRecord(each))
        for each in (seq, min(seq + 1, last_seq), last_seq)
    )
    outcome = replace(outcome, token=_token(list(now)))
    if past.kind != "undo" and then.keys() < now.keys() and max(now.values()) <= seq:
        return outcome  # the undo of an earlier operation has brought back even more
    kept_id = new_id() if now.keys() - then.keys() - after.keys() else None
    return replace(
        outcome,
        operation=replace(
            outcome.operation, history=HistoryMove(last_seq, seq=seq, kept_id=kept_id)
        ),
        turns_dropped=len(now.keys() - then.keys()),
        turns_restored=len(then.keys() - now.keys()),
    )


def _token(parts: Sequence[str]) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]


def _as_expected(outcome: OperationResult, options: Options) -> OperationResult:
    if options.expected not in (None, outcome.token):
        message = "the files or the turns have changed since that dry run, so nothing was changed"
        raise Refusal("workspace-changed", f"{message}; look again")
    return outcome


@contextmanager
def _own_folder(services: Services, thread_id: str) -> Iterator[ThreadFolder]:
    """Give the folder that a thread works in. A workspace cannot be removed meanwhile."""
    info = services.store.info(thread_id)
    chain = info.brief_settings.workspaces if info else None
    with closing(services.workspaces.using(chain[-1])) if chain else nullcontext():
        yield folder_of(services, thread_id)


@contextmanager
def _opened(services: Services, folder: Folder, options: Options) -> Iterator[SnapshotStore]:
    """Open a folder's store, and keep other changes out of the folder."""
    journal, home = services.workspaces.snapshots.journal, services.workspaces.home
    with (
        refusing("change the files in", folder.root),
        open_store(home, folder.store, is_read_only=options.dry_run) as store,
        (journal.reading if options.dry_run else journal.writing)(folder.root),
    ):
        yield store


@contextmanager
def putting_back(services: Services, thread_id: str) -> Iterator[None]:
    """Take back what changes in a thread's folder during the block, as a rewind of files."""
    journal, home = services.workspaces.snapshots.journal, services.workspaces.home
    with _own_folder(services, thread_id) as place, open_store(home, place.folder.store) as store:
        folder = place.folder
        with journal.reading(folder.root):
            before = capture(store, folder).tree
        yield
        with journal.writing(folder.root):
            after = capture(store, folder).tree
            if edits := trees.edits(store.git, before, after):
                steps, outcome = (
                    [Step(before, after, edits)],
                    OperationResult(Operation("rewind", (thread_id,))),
                )
                options = Options(keeps_conflicts=True)
                _take_back(services, store, folder, place.cwd, steps, outcome, options)


def _take_back(
    services: Services,
    store: SnapshotStore,
    folder: Folder,
    cwd: str,
    steps: Sequence[Step],
    outcome: OperationResult,
    options: Options,
    past: Operation | None = None,
) -> OperationResult:
    """Take changes out of the files and log the operation, unless a conflict refuses it."""
    plan = plan_reversal(store, folder, steps)
    files, most = trees.changes(store.git, plan.before, plan.after), limits.WORKSPACE_CHANGES
    operation = replace(outcome.operation, changes=tuple(files[:most]))
    if plan.conflicts:
        operation = replace(operation, rewound_turn_ids=())
    cut = too_many(files, "changed files") + too_many(plan.conflicts, "conflicts")
    outcome = replace(
        outcome,
        operation=operation,
        is_refused=bool(plan.conflicts) and not options.keeps_conflicts,
        root=str(folder.root),
        token=_token([outcome.token, plan.token]),
        conflicts=sorted(plan.conflicts)[:most],
        details=conflicts.described(store, plan.conflicts, _LABELS),
        warnings=outcome.warnings + cut,
    )
    if _as_expected(outcome, options).is_refused or options.dry_run or not (files or past):
        return outcome
    renames: list[tuple[Path, Path]] = []
    if past and past.workspace_id:
        now = services.workspaces.bases_of(past.workspace_id, store)
        moved = bases.moved_back(store, now, past.bases, plan.conflicts)
        moves, renames = bases.stage(store, past.workspace_id, moved)
        operation = replace(operation, bases=moves)
    journal, modes = (
        services.workspaces.snapshots.journal,
        past.files.modes if past and past.files else {},
    )
    writing.write(journal, store, plan, operation, renames=renames, modes=modes, staying=Path(cwd))
    return replace(outcome, is_done=True)
