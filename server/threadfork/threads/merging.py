"""Brings a fork home: a summary of its turns and its files, as one operation of the log.

The operation is decided when the files are written. Its summary turn then waits in the log until
the thread that gets it has a writer and no running turn, which is at once unless that is busy.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile

from threadfork import limits
from threadfork.agent.channel import ItemCompleted, ItemStarted
from threadfork.history.items import Entry
from threadfork.history.operations import Operation
from threadfork.history.rewriting import own_entries
from threadfork.history.summaries import SummaryTurn
from threadfork.history.turns import Turn
from threadfork.refusal import Refusal
from threadfork.store.queries import ThreadInfo, no_rollout
from threadfork.threads import events, workspace_merge
from threadfork.threads.blocking import blocking, unless_set
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Caller
from threadfork.threads.summaries import Written, excerpt, said_by, summarize
from threadfork.tools.results import clip
from threadfork.workspaces.workspace import Merge, MergeOptions, Workspace

_NO_FILES = Merge("merged", [], [], [], "", [], [], None)


@dataclass(frozen=True, slots=True)
class MergeRequest:
    """What to bring home from a fork."""

    thread_id: str
    into_id: str | None = None  # None: its parent
    summary: str | None = None  # None: its model writes one. Blank: there is none
    files: bool | None = None  # None: those of its own workspace. True: also of one that it shares
    options: MergeOptions = field(default_factory=MergeOptions)


@dataclass(frozen=True, slots=True)
class Merged:
    """What a merge has done, or would do. `files` has the operation's id and all the warnings."""

    files: Merge
    into_id: str | None  # None if there is no parent, or it is gone
    turn: SummaryTurn | None = None


@dataclass(frozen=True, slots=True)
class _Sides:
    """The fork, its target and its workspace. Either thread may be deleted, and is then None."""

    fork: ThreadInfo | None
    into: ThreadInfo | None
    workspace: Workspace | None  # whose files go along
    warnings: list[str]


async def merge(services: Services, caller: Caller, request: MergeRequest) -> Merged:
    """Merge a fork. It holds no thread's lock while the model writes, or while files are merged."""
    await caller.begin_slow_work()
    async with services.locks.holding(f"the merge of {request.thread_id}"):
        sides = await blocking(_sides, services, request)
        options, warnings, planned = request.options, sides.warnings, None
        turn_ids = await blocking(_unmerged_turns, services, sides)
        is_drafted = request.summary is None and bool(turn_ids)
        files = None
        if is_drafted or options.dry_run:  # a conflict must cost no summary
            files = await _dry_run(services, sides, options)
        if sides.fork and sides.into and not (files and files.conflicts):
            planned = await _plan(services, caller, request, sides, turn_ids)
        if not (files and (options.dry_run or files.conflicts)):
            files = await _carry_out(services, caller, sides, options, planned)
    turn = planned.summary if planned and not files.conflicts else None
    if turn and sides.into and not options.dry_run:
        caller.hold(sides.into.id)
        warnings += await _add_or_leave_waiting(services, sides.into.id)
    files = replace(files, warnings=[*files.warnings, *warnings])
    return Merged(files, sides.into.id if sides.into else None, turn)


def _sides(services: Services, request: MergeRequest) -> _Sides:
    fork = services.store.info(request.thread_id)
    workspace = services.workspaces.get(request.thread_id)
    parent_id = _parent_of(fork, workspace)
    into_id = request.into_id or parent_id
    _check(request, is_to_parent=into_id == parent_id)
    into, warnings = services.store.info(into_id) if into_id else None, []
    if request.files and fork and not workspace:
        workspace = services.threads.view(fork).shared_workspace
    if request.files is False or into_id != parent_id:
        workspace = None
    elif workspace and workspace.status == "removed" and fork and into:
        warnings.append("the fork's workspace was removed, so none of its files are merged")
        workspace = None
    if not workspace:
        _require_summary(request, fork, into, into_id)
    elif not (fork and into) and request.summary != "" and (into_id or request.summary):
        lack = "the fork is deleted" if not fork else "the thread has no parent here"
        warnings.append(f"{lack}, so only the files are merged")
    return _Sides(fork, into, workspace, warnings)


def _parent_of(fork: ThreadInfo | None, workspace: Workspace | None) -> str | None:
    """A thread's parent. A pulled thread may have a workspace and no parent."""
    if fork:
        return fork.summary.header.forked_from_id or fork.summary.header.parent_thread_id
    return workspace.source_thread_id if workspace else None


def _check(request: MergeRequest, *, is_to_parent: bool) -> None:
    if request.into_id == request.thread_id:
        raise Refusal("invalid-input", "a thread cannot be merged into itself")
    if request.files and not is_to_parent:
        raise Refusal("conflicting-params", "files go only to the fork's parent; leave `files` out")
    if len((request.summary or "").encode(errors="replace")) > limits.SUMMARY_BYTES:
        most = limits.SUMMARY_BYTES // limits.KIB
        raise Refusal("too-large", f"the summary is over {most} KiB; shorten it")


def _require_summary(
    request: MergeRequest, fork: ThreadInfo | None, into: ThreadInfo | None, into_id: str | None
) -> None:
    """Refuse a merge that has no files, if its fork or its target is missing."""
    if fork is None:
        raise no_rollout(request.thread_id)
    if into_id is None:
        advice = "`intoThreadId` names a thread for its summary"
        raise Refusal("not-a-fork", f"thread {fork.id} is no fork, so it has no parent; {advice}")
    if into is None and request.into_id:
        raise no_rollout(into_id)
    if into is None:
        advice = "`intoThreadId` names another thread for the summary"
        raise Refusal("thread-not-found", f"the fork's parent, {into_id}, is gone; {advice}")
    if request.summary is not None and not request.summary.strip():
        raise Refusal("invalid-input", "with no summary and no files, there is nothing to merge")


def _unmerged_turns(services: Services, sides: _Sides) -> list[str]:
    """The fork's own ended turns, oldest first, less those that the other has or sums up."""
    if not (sides.fork and sides.into):
        return []
    store, fork, into_id = services.store, sides.fork.summary, sides.into.id
    places = store.turn_places(fork.header.id)
    own = takewhile(lambda each: places[each] and each != fork.header.forked_at_turn_id, places)
    is_running = sides.fork.runs_elsewhere or services.threads.get(fork.header.id)
    present = set(store.turn_places(into_id))  # a rewrite's copies keep their ids
    covered = {*present, fork.open_turn_id if is_running else None}
    if merges := [(op.summary.id, op) for op in store.operations.of(into_id) if op.summary]:
        present.update(op.summary.id for op in store.operations.waiting(into_id) if op.summary)
        covered.update(*(op.merged_turn_ids for turn_id, op in merges if turn_id in present))
    return [each for each in own if each not in covered][::-1]


async def _dry_run(services: Services, sides: _Sides, options: MergeOptions) -> Merge:
    if not sides.workspace:
        return _NO_FILES
    return await blocking(
        services.workspaces.merge, sides.workspace.id, replace(options, dry_run=True)
    )


async def _plan(
    services: Services,
    caller: Caller,
    request: MergeRequest,
    sides: _Sides,
    turn_ids: Sequence[str],
) -> Operation | None:
    """The operation that adds the summary, or None if there is to be none."""
    assert sides.fork
    assert sides.into
    if not (turn_ids if request.summary is None else request.summary.strip()):
        return None
    entries = await blocking(_read_entries, services, sides.fork.id, turn_ids)
    written = Written(request.summary or excerpt(entries))
    if request.summary is None and entries:
        async with unless_set(caller.client.leaving) as scope:
            try:
                written = await summarize(services, sides.fork.id, entries)
            except Refusal as refusal:
                sides.warnings.append(f"the fork's answers stand for a summary, since {refusal}")
        if scope.cancelled_caught:
            raise Refusal("interrupted", "the connection ended before the summary; nothing merged")
    heading = _heading(sides.fork, said_by("user", entries))
    workspace, into = sides.workspace, sides.into
    others = (workspace.id, workspace.source_thread_id) if workspace else ()
    infos = await blocking(services.store.infos, list({*others, sides.fork.id} - {into.id}))
    logged = sorted(each.id for each in infos if each.on_disk and not into.ephemeral)
    return Operation(
        "merge",
        (*logged, into.id),
        summary=SummaryTurn(heading, written.text, written.spent),
        merged_turn_ids=tuple(turn_ids),
        files_apart=bool(workspace and workspace.source_thread_id != into.id),
    )


def _read_entries(services: Services, thread_id: str, turn_ids: Sequence[str]) -> list[Entry]:
    turns = services.store.turn_records(thread_id, turn_ids, keep=lambda _: True)
    return own_entries([record for records in turns.values() for record in records])


def _heading(fork: ThreadInfo, prompts: Sequence[str]) -> str:
    kind = "fork" if fork.summary.header.forked_from_id else "thread"
    name = f' "{fork.summary.name}"' if fork.summary.name else ""
    heading = f"The {kind}{name} ({fork.id}) is merged into this one, and its summary follows."
    if not prompts:
        return heading
    quoted = clip("\n\n".join(prompts), limits.SUMMARY_EXCERPT_BYTES).replace("\n", "\n> ")
    return f"{heading} It was asked:\n\n> {quoted}"


async def _carry_out(
    services: Services,
    caller: Caller,
    sides: _Sides,
    options: MergeOptions,
    planned: Operation | None,
) -> Merge:
    """Write the files and decide the operation, in one step unless its log is in memory."""
    files, log = _NO_FILES, services.store.operations
    is_in_memory = bool(sides.into and sides.into.ephemeral)
    if planned:
        await services.threads.info(planned.thread_id)  # it may be deleted by now
    if sides.workspace:
        options = replace(options, operation=None if is_in_memory else planned)
        files = await workspace_merge.merge(services, caller, sides.workspace.id, options)
    if not planned or files.conflicts or files.operation_id == planned.id:
        return files
    if is_in_memory:
        log.of_ephemeral.setdefault(planned.thread_id, []).append(planned)
    else:  # with no files, it concerns no other thread of the workspace
        ends = (sides.fork and sides.fork.id, planned.thread_id)
        logged = tuple(each for each in planned.thread_ids if each in ends)
        await blocking(log.decide, replace(planned, thread_ids=logged))
    return replace(files, operation_id=files.operation_id or planned.id)


async def _add_or_leave_waiting(services: Services, thread_id: str) -> list[str]:
    """Add the summary to its thread if that can be done now, or else return a warning."""
    try:
        async with services.locks.holding(thread_id):
            if (live := services.threads.get(thread_id)) and live.turn:
                services.tasks.start_soon(_add_when_idle, services, live)
                return [f"thread {thread_id} gets the summary once its running turn has ended"]
            await add_summaries(services, thread_id)
    except Refusal as refusal:
        return [f"thread {thread_id} gets the summary before its next turn, since {refusal}"]
    return []


async def _add_when_idle(services: Services, live: LiveThread) -> None:
    if live.turn:
        await live.turn.finished()
    async with services.locks.holding(live.id):
        with suppress(Refusal):  # its next turn does it
            await add_summaries(services, live.id)


async def add_summaries(services: Services, thread_id: str) -> None:
    """Give an idle thread the summary turns that wait for it. The caller holds its lock."""
    live = services.threads.get(thread_id)
    waiting = await blocking(services.store.operations.waiting, thread_id)
    if waiting and not (live and live.turn):
        async with services.threads.writing(thread_id):
            for turn in await blocking(services.store.add_summaries, thread_id):
                for event in _as_events(turn):
                    services.subscriptions.tell_subscribers(thread_id, turn.id, event)


def _as_events(turn: Turn) -> list[events.Event]:
    told: list[events.Event] = [events.TurnBegan(Turn(turn.id, "running", (), turn.started_at_ms))]
    for timed in turn.items:
        told += (ItemStarted(timed.item, timed.started_at_ms), ItemCompleted(timed))
    return [*told, events.TurnFinished(turn)]
