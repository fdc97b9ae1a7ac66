"""Best of N: runs one prompt in several forks, checks and ranks them, and merges the winner."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from threadfork import limits
from threadfork.agent.budget import TurnLimits
from threadfork.history.commands import as_typed
from threadfork.history.items import AgentMessage, CommandRun, Text, UserMessage, text_of
from threadfork.history.records import PricedUsage, Usage
from threadfork.history.turns import Turn, usage_of
from threadfork.ids import new_id, now_ms
from threadfork.refusal import Refusal
from threadfork.store.comparisons import Check, Comparison, Try
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import PageQuery
from threadfork.threads import try_check
from threadfork.threads.agent_family import stored_below
from threadfork.threads.blocking import blocking, unless_set, within_blocking
from threadfork.threads.check_files import edited_checks
from threadfork.threads.events import ComparisonUpdated
from threadfork.threads.forking import ForkRequest, WorkspaceOptions
from threadfork.threads.merging import MergeRequest
from threadfork.threads.opening import NewThread, Opened
from threadfork.threads.operations import putting_back
from threadfork.threads.services import Services
from threadfork.threads.settings import Overrides
from threadfork.threads.shared_answers import SharedAnswers
from threadfork.threads.subscriptions import Caller, Unheld
from threadfork.threads.turns import Input
from threadfork.tools.events import Warned
from threadfork.tools.results import clip
from threadfork.workspaces.diffs import Diff, DiffOptions
from threadfork.workspaces.workspace import MergeOptions, Workspace, naming

if TYPE_CHECKING:
    from threadfork.threads.manager import ThreadManager

_NO_TIME = 0.001  # seconds


@dataclass(frozen=True, slots=True)
class TryRequest:
    """A prompt to try in forks of a thread."""

    parent_id: str
    prompt: Input  # its limits are for all the tries together
    forks: int | None = None
    models: Sequence[Mapping[str, str]] = ()  # the `model` and `provider` that forks take in turn
    overrides: Overrides = field(default_factory=Overrides)
    name: str = "try"
    provider: str | None = None  # of workspaces. None: a worktree, or outside git a copy
    check: str | None = None
    check_seconds: float = limits.TRY_CHECK_SECONDS
    rounds: int = 1
    first: bool = False
    merge: bool = False
    id: str = field(default_factory=new_id)


def how_many(request: TryRequest) -> int:
    """The number of forks. Raises Refusal for a request that makes no sense."""
    models = len(request.models)
    forks = request.forks or (models if models > 1 else limits.TRY_USUAL_FORKS)
    if not models <= forks <= limits.TRY_FORKS:
        most = limits.TRY_FORKS
        raise Refusal("invalid-input", f"each model needs a fork, and there can be {most} at most")
    if not 1 <= request.rounds <= limits.TRY_ROUNDS:
        raise Refusal("invalid-input", f"`rounds` must be from 1 to {limits.TRY_ROUNDS}")
    if not request.prompt.message.parts or not request.name.strip():
        raise Refusal("invalid-input", "the prompt and the name must not be empty")
    if request.check is None and (request.rounds > 1 or request.first or request.merge):
        raise Refusal("conflicting-params", "`rounds`, `first` and `merge` need a `check`")
    if request.check is not None and (not request.check.strip() or "\0" in request.check):
        raise Refusal("invalid-input", "the check must be a command line, such as `pytest -q`")
    return forks


class Contest:
    """One running comparison. It uses the manager as any front end would."""

    def __init__(
        self, manager: "ThreadManager", services: Services, caller: Caller, request: TryRequest
    ) -> None:
        self._manager, self._services, self._request = manager, services, request
        self._caller = Unheld(caller.client)
        self._allowed = request.prompt.limits or TurnLimits()
        self._deadline = anyio.current_time() + (self._allowed.seconds or math.inf)
        self._over = anyio.Event()  # no try is to go on
        self._is_stopped = False
        self._answers = SharedAnswers()
        self._tries: dict[str, Try] = {}
        self._own_usage: dict[str, Usage | None] = {}  # of ended turns, without sub-agents
        self._workspaces: dict[str, Workspace] = {}
        prompt = text_of(request.prompt.message.parts).strip()[: limits.PREVIEW_CHARS]
        self._whole = Comparison(
            request.id, request.parent_id, prompt, now_ms(), request.check, request.rounds
        )

    def stop(self) -> None:
        """End the turns and the checks that are running. Nothing will be merged."""
        self._is_stopped = True
        self._over.set()

    async def run(self) -> Comparison:
        forks = how_many(self._request)
        self._publish()
        try:
            async with unless_set(self._caller.client.leaving, self.stop):
                await self._make_forks(forks)
                await self._run_tries()
            winner = next((each for each in self._now().ranked() if each.can_win), None)
            self._whole = replace(self._whole, winner_id=winner.thread_id if winner else None)
            if winner and self._request.merge and not self._is_stopped:
                await self._merge(winner)
        except BaseException:
            self.stop()
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await self._end()
        return self._now()

    async def _make_forks(self, forks: int) -> None:
        request = self._request
        names = await blocking(_free_names, self._services, request.name.strip(), forks)
        with anyio.CancelScope(deadline=self._deadline) as timer:  # a setup can take minutes
            async with unless_set(self._over):
                for name, model in zip(names, cycle(request.models or [{}])):
                    thread_id = await self._add_fork(name, model)
                    if request.check and len(self._tries) == 1:  # before any token is spent
                        await self._run_line(thread_id, "true")
        if timer.cancelled_caught:
            raise Refusal(
                "timed-out",
                "the try was stopped: its time was up before the forks were ready, so none was "
                "given the prompt. The list of workspaces has those that were made",
            )

    async def _add_fork(self, name: str, model: Mapping[str, str]) -> str:
        request = self._request
        overrides = replace(request.overrides, values={**request.overrides.values, **model})
        try:
            opened = await self._fork(name, overrides, request.provider)
        except Refusal as refusal:
            if request.provider or refusal.reason != "not-a-git-repository":
                raise
            opened = await self._fork(name, overrides, "copy")
        thread_id, workspace = opened.view.info.id, opened.view.workspace
        live = self._services.threads.get(thread_id)
        assert workspace
        assert live
        live.answers = self._answers
        self._workspaces[thread_id] = workspace
        self._whole = replace(self._whole, root=workspace.source_path)
        self._tries[thread_id] = Try(thread_id, name, opened.settings.model)
        await self._confine(opened)
        await self._update(thread_id)
        return thread_id

    async def _fork(self, name: str, overrides: Overrides, provider: str | None) -> Opened:
        new, files = NewThread(overrides, name=name), WorkspaceOptions(provider, None, {})
        asked = ForkRequest(self._request.parent_id, None, new, workspace=files, by_user=True)
        return (await self._manager.fork(self._caller, asked))[0]

    async def _confine(self, opened: Opened) -> None:
        """Give a fork `workspace-write`, unless the request or a profile of the user's decides."""
        thread_id, sandbox, asked = opened.view.info.id, opened.settings.sandbox, self._request
        keys = asked.overrides.config.keys() & {"sandbox_mode", "default_permissions"}
        is_users_own = sandbox.profile and not sandbox.profile.startswith(":")
        if asked.overrides.names_sandbox or keys or sandbox.mode == "workspace-write":
            return
        if not is_users_own:
            confined = Overrides(sandbox_mode="workspace-write")
            await self._manager.resume(self._caller, thread_id, confined)
        elif not sandbox.is_confined:
            warning = f"The tries are unconfined, by the permission profile `{sandbox.profile}`."
            self._caller.client.send_event(thread_id, None, Warned(warning))

    async def _run_tries(self) -> None:
        async with anyio.create_task_group() as watch:
            watch.start_soon(self._watch)
            async with anyio.create_task_group() as tasks:
                for thread_id in self._tries:
                    tasks.start_soon(self._run_try, thread_id)
            watch.cancel_scope.cancel()

    async def _run_try(self, thread_id: str) -> None:
        changes: dict[str, Any]
        try:
            changes = {"status": await self._rounds(thread_id)}
        except Refusal as refusal:
            changes = {"status": "failed", "error": refusal.message}
        if self._tries[thread_id].can_win and self._request.first:
            self._over.set()
        await self._update(thread_id, activity=None, **changes)

    async def _rounds(self, thread_id: str) -> str:
        """Give a try turns until it passes, or can have no more. Returns how it has ended."""
        prompt, line = self._request.prompt, self._request.check
        while not self._over.is_set():
            turn = await self._take_turn(thread_id, prompt)
            await self._measure(thread_id, turn)
            if turn.status != "completed" or line is None:
                return turn.status
            if (check := await self._check(thread_id, line)) is None:
                break
            number = self._tries[thread_id].round
            is_last = number == self._request.rounds or self._over.is_set()
            if check.has_passed or is_last or self._limits_left(thread_id) is None:
                return "completed"
            said = Text(try_check.another_round(line, check))
            prompt = Input(UserMessage(new_id(), (said,)), {})
            await self._update(thread_id, status="running", round=number + 1, check=None)
        return "interrupted"

    async def _take_turn(self, thread_id: str, prompt: Input) -> Turn:
        allowed = self._limits_left(thread_id) or TurnLimits(seconds=_NO_TIME)
        given = replace(prompt, limits=allowed)
        await self._manager.start_turn(self._caller, thread_id, given, Overrides())
        if live := self._services.threads.get(thread_id):
            async with unless_set(self._over):
                if live.turn:
                    await live.turn.finished()
                with anyio.CancelScope(deadline=self._deadline):  # its sub-agents may outlast it
                    while running := live.running_turns():
                        await running[0].finished()
            await live.stop_turn()
            for each in (live, *live.descendants()):  # or files could change behind the check
                if each.tool_session.has_commands:
                    await each.tool_session.terminals.close()
        return (await self._manager.turns(thread_id, PageQuery(1, descending=True))).entries[0]

    def _limits_left(self, thread_id: str) -> TurnLimits | None:
        """What is left of a try's equal share of the limits, or None if that is used up."""
        allowed, shares = self._allowed, len(self._tries)
        used = self._tries[thread_id].usage or Usage()
        dollars = used.nanodollars / 1e9 if isinstance(used, PricedUsage) else 0
        left = TurnLimits(
            allowed.steps,
            allowed.tokens and max(1, allowed.tokens // shares) - used.total,
            allowed.cost_usd and allowed.cost_usd / shares - dollars,
            allowed.seconds and self._deadline - anyio.current_time(),
        )
        amounts = (left.tokens, left.cost_usd, left.seconds)
        return left if all(each is None or each > 0 for each in amounts) else None

    async def _measure(self, thread_id: str, turn: Turn) -> None:
        """Note what a turn has used and said, and what the try has changed by now."""
        before, line = self._tries[thread_id], self._request.check
        answers = [each.item.text for each in turn.items if isinstance(each.item, AgentMessage)]
        own = self._own_usage[thread_id] = _sum(self._own_usage.get(thread_id), turn.usage)
        live = self._services.threads.get(thread_id)
        self._tries[thread_id] = replace(
            before,
            turn_id=turn.id,
            answer=clip(answers[-1]) if answers else "",
            error=turn.failure.message if turn.failure else None,
            usage=_sum(own, live.used_by_agents if live else None),
            duration_ms=before.duration_ms + (turn.ended_at_ms or now_ms()) - turn.started_at_ms,
        )
        token, found = await self._changes(thread_id)
        cwd = (await self._manager.read(thread_id)).info.brief_settings.cwd
        root, (added, removed) = self._workspaces[thread_id].path, _count_lines(found.diff)
        edited = await blocking(edited_checks, line or "", cwd, root, found.files)
        self._tries[thread_id] = replace(
            self._tries[thread_id],
            files=tuple(found.files),
            diff=found.diff,
            lines_added=added,
            lines_removed=removed,
            token=token,
            warnings=tuple(found.warnings),
            edited_checks=tuple(edited),
        )

    async def _changes(self, thread_id: str) -> tuple[str | None, Diff]:
        """A try's merge token and its diff.

        The token is taken first, so it can never merge a change that the diff does not show.
        """
        token, dry_run = None, MergeOptions(dry_run=True)
        with suppress(Refusal):
            token = (await blocking(self._services.workspaces.merge, thread_id, dry_run)).token
        return token, await self._manager.diff(thread_id, DiffOptions())

    async def _check(self, thread_id: str, line: str) -> Check | None:
        """Run the check, and take back what it wrote, which is not the try's work."""
        await self._update(thread_id, status="checking")
        check = None
        async with within_blocking(putting_back(self._services, thread_id)), unless_set(self._over):
            check = await self._run_line(thread_id, line)
        self._tries[thread_id] = replace(self._tries[thread_id], check=check)
        return check

    async def _run_line(self, thread_id: str, line: str) -> Check:
        seconds = min(self._request.check_seconds, self._deadline - anyio.current_time())
        async with self._manager.for_command(thread_id, Overrides()) as (settings, config):
            workspaces = self._services.workspaces
            return await try_check.run_check(
                workspaces, settings, config, line, max(seconds, _NO_TIME)
            )

    async def _merge(self, winner: Try) -> None:
        """Merge the winner. Only if that has worked are the others cleared away."""
        self._publish()
        try:
            token, now = await self._changes(winner.thread_id)
            if (tuple(now.files), now.diff) != (winner.files, winner.diff):
                raise Refusal("workspace-changed", "its files have changed since they were checked")
            request = MergeRequest(winner.thread_id, options=MergeOptions(expected=token))
            merged = await self._manager.merge_thread(self._caller, request)
        except Refusal as refusal:
            self._whole = replace(self._whole, merge="failed", warnings=(refusal.message,))
            return
        done = merged.files
        warnings = (
            *naming("the winner conflicts with later edits in", done.conflicts),
            *done.warnings,
        )
        self._whole = replace(
            self._whole, merge=done.status, operation_id=done.operation_id, warnings=warnings
        )
        for thread_id in () if done.conflicts else self._tries:
            if thread_id != winner.thread_id:
                await self._clear_away(thread_id)

    async def _clear_away(self, thread_id: str) -> None:
        """Archive a try. Its workspace and its sub-agents' are removed, and their work is kept."""
        loser = self._tries[thread_id]
        remove = partial(self._manager.remove_workspace, self._caller, force=True)
        try:
            for child_id in await stored_below(self._services, thread_id):
                if (own := self._services.workspaces.get(child_id)) and own.status == "active":
                    await remove(child_id, own.path)
            gone = await remove(thread_id, self._workspaces[thread_id].path)
            loser = replace(loser, cleared=True, recovery=gone.recovery, token=None)
            await self._manager.archive(self._caller, thread_id)
        except Refusal as refusal:
            loser = replace(loser, warnings=(*loser.warnings, f"not cleared away: {refusal}"))
        self._tries[thread_id] = loser

    async def _end(self) -> None:
        is_cut_short = self._is_stopped and self._whole.merge != "merged"
        self._whole = replace(self._whole, status="stopped" if is_cut_short else "completed")
        for thread_id, each in self._tries.items():
            if live := self._services.threads.get(thread_id):
                live.answers = None
            await self._update(thread_id, status=each.status if each.has_ended else "interrupted")
            await self._manager.unsubscribe(self._caller.client, thread_id)
        if not self._tries:
            self._publish()

    async def _watch(self) -> None:
        """Publish what the running turns are doing, whenever that has changed."""
        shown = None
        while True:
            if (tries := self._now().tries) != shown:
                shown = tries
                self._publish()
            await anyio.sleep(limits.TRY_PROGRESS_SECONDS)

    def _now(self) -> Comparison:
        return replace(self._whole, tries=tuple(map(self._with_progress, self._tries.values())))

    def _with_progress(self, each: Try) -> Try:
        live = self._services.threads.get(each.thread_id)
        if not (each.status == "running" and live and (turn := live.turn)):
            return each
        own = list(takewhile(lambda record: record.turn_id == turn.id, reversed(turn.history)))
        items = (started.item for started in turn.open_items.started())
        command = next((item.command for item in items if isinstance(item, CommandRun)), None)
        return replace(
            each,
            status="waiting" if live.status in ("waiting", "asking") else "running",
            activity=command and as_typed(command)[: limits.PREVIEW_CHARS],
            usage=_sum(each.usage, usage_of(reversed(own))),
        )

    async def _update(self, thread_id: str, **changes: Any) -> None:
        """Change a try, store it unless its thread is deleted by now, and tell the clients."""
        each = self._tries[thread_id] = replace(self._tries[thread_id], **changes)
        store = self._services.store
        try:
            if await blocking(store.info, thread_id):
                await blocking(store.comparisons.save, self._whole, each)
        except Refusal as refusal:
            warning = Warned(f"The comparison cannot be shown again later: {refusal}")
            self._caller.client.send_event(thread_id, None, warning)
        self._publish()

    def _publish(self) -> None:
        self._services.subscriptions.broadcast(
            self._whole.thread_id, ComparisonUpdated(self._now())
        )


def _sum(first: Usage | None, second: Usage | None) -> Usage | None:
    return first + second if first and second else first or second


def _count_lines(diff: str) -> tuple[int, int]:
    """The lines that a unified diff adds and removes."""
    hunks = (part.partition("\n@@")[2] for part in diff.split("\ndiff --git "))
    counts = [(each.count("\n+"), each.count("\n-")) for each in hunks]
    return sum(added for added, _ in counts), sum(removed for _, removed in counts)


def _free_names(services: Services, stem: str, wanted: int) -> list[str]:
    """Unused names of the form `STEM-1`, numbered on from the highest in use."""
    queries = (ThreadQuery(limits.PAGE_MAX, each, search_term=stem) for each in (False, True))
    names = [info.summary.name or "" for query in queries for info in services.store.select(query)]
    names += [each.name for each in services.workspaces.all() if each.status != "removed"]
    pattern = re.compile(rf"(?:^|fork: ){re.escape(stem)}-([0-9]{{1,9}})\)?$")
    used = max((int(found[1]) for name in names if (found := pattern.search(name))), default=0)
    return [f"{stem}-{used + number}" for number in range(1, wanted + 1)]


def stored(
    services: Services,
    running: Mapping[str, Contest],
    any_id: str | None,
    cwd: str | None,
    most: int | None,
) -> list[Comparison]:
    """Find comparisons, newest first. One whose server has died counts as stopped. Blocking."""

    def settled(each: Comparison) -> Comparison:
        is_elsewhere = (services.store.runs_elsewhere(one.thread_id) for one in each.tries)
        if each.status != "running" or each.id in running or any(is_elsewhere):
            return each
        tries = (one if one.has_ended else replace(one, status="interrupted") for one in each.tries)
        return replace(each, status="stopped", tries=tuple(tries))

    found = services.store.comparisons.find(any_id)
    if cwd is not None:
        found = (each for each in found if Path(os.path.realpath(cwd)).is_relative_to(each.root))
    return list(map(settled, islice(found, most)))
