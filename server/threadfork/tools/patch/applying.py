"""One call of `apply_patch`: plan, ask if need be, check again, write."""

import os
from collections.abc import Sequence
from pathlib import Path

from anyio import to_thread
from pydantic import AliasChoices, Field

from threadfork.history.items import FileChange, FileEdit, Part, Text
from threadfork.tools import specs
from threadfork.tools.bounds import Bounds
from threadfork.tools.events import DiffUpdated, PatchApproval
from threadfork.tools.file_access import file_access
from threadfork.tools.patch.diffs import TurnDiff
from threadfork.tools.patch.planning import (
    Plan,
    Step,
    hidden_paths,
    out_of_bounds,
    plan,
    resolve,
    sketch,
)
from threadfork.tools.patch.syntax import parse
from threadfork.tools.patch.writing import ApplyAll, read_entry, write_all
from threadfork.tools.tool import Arguments, Invocation, ToolError

_CHANGED = "The files changed while the patch waited, so nothing was written. Read them again."


class _Patch(Arguments):
    input: str = Field(validation_alias=AliasChoices("input", "patch"))


class Patcher:
    """The tool `apply_patch`. Make one for each turn, because it keeps the turn's diff."""

    spec = specs.APPLY_PATCH

    def __init__(self, bounds: Bounds, apply: ApplyAll) -> None:
        self._bounds = bounds
        self._apply = apply
        self._diff = TurnDiff()

    async def run(self, call: Invocation) -> Sequence[Part]:
        cwd = call.settings.cwd
        steps = await to_thread.run_sync(_steps_of, call.parse(_Patch).input, cwd)
        outside, hidden, denied = await to_thread.run_sync(self._survey, steps)
        planned = None
        if denied:
            call.track(FileChange(call.id, sketch(steps)))
            call.decline()
            raise ToolError(f"The user's config denies access to {denied[0]}. No file was changed.")
        if outside and (call.policy == "never" or hidden):
            call.track(FileChange(call.id, sketch(steps)))
        else:
            planned = await _show_plan(call, steps)
        if outside or call.policy == "untrusted" or planned is None:
            await _ask(call, steps, outside)
            planned = await to_thread.run_sync(_plan_again, steps, cwd, planned)
        # A cancelled task still waits for the thread, and nothing below awaits: the item, the
        # result and the files always agree.
        diff = await to_thread.run_sync(self._write, planned, cwd)
        call.track(FileChange(call.id, planned.edits, "completed"))
        call.host.emit(DiffUpdated(diff))
        return [Text("\n".join(["The patch was applied.", *map(_summary, planned.edits)]))]

    def _survey(self, steps: Sequence[Step]) -> tuple[list[Path], list[Path], list[Path]]:
        """The paths that need approval, those not to read before it, and those it cannot open."""
        files = file_access(self._bounds)
        if not (outside := out_of_bounds(steps, files)):
            return [], [], []
        approved = file_access(self._bounds.escalated())
        return outside, hidden_paths(steps, files), hidden_paths(steps, approved)

    def _write(self, planned: Plan, cwd: str) -> str:
        write_all(planned.changes, self._apply)
        return self._diff.add(planned.changes, os.path.realpath(cwd))


def _steps_of(patch: str, cwd: str) -> tuple[Step, ...]:
    return resolve(parse(patch), cwd)


async def _show_plan(call: Invocation, steps: Sequence[Step]) -> Plan:
    try:
        planned = await to_thread.run_sync(plan, steps, read_entry)
    except ToolError as error:
        call.track(FileChange(call.id, sketch(steps)))
        raise ToolError(f"{error} No file was changed.") from None
    call.track(FileChange(call.id, planned.edits))
    return planned


async def _ask(call: Invocation, steps: Sequence[Step], outside: Sequence[Path]) -> None:
    reason = f"The sandbox does not allow changing {', '.join(map(str, outside))}."
    if call.policy == "never":
        call.decline()
        raise ToolError(f"{reason} Approval cannot be asked for, so no file was changed.")
    paths = list(outside)
    if call.policy == "untrusted":
        paths += [path for step in steps for path in step.written]
    await call.approve(PatchApproval(call.id, reason if outside else None), *paths)


def _plan_again(steps: tuple[Step, ...], cwd: str, approved: Plan | None) -> Plan:
    """Plan again after an approval, because the user may have edited a file meanwhile.

    Such an edit is kept, provided that the patch still makes the same change.
    """
    if resolve([step.operation for step in steps], cwd) != steps:
        raise ToolError(_CHANGED)
    try:
        planned = plan(steps, read_entry)
    except ToolError as error:
        raise ToolError(_CHANGED if approved else f"{error} No file was changed.") from None
    if approved and planned.edits != approved.edits:
        raise ToolError(_CHANGED)
    return planned


def _summary(edit: FileEdit) -> str:
    if edit.moved_to:
        return f"moved {edit.path} to {edit.moved_to}"
    return f"{edit.kind.removesuffix('e')}ed {edit.path}"
