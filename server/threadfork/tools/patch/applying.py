"""The tools that edit files, and one call of any: plan, ask if need be, check again, write."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

from anyio import to_thread
from pydantic import AfterValidator, AliasChoices, Field

from threadfork.history.items import FailedChange, FileChange, FileEdit, Part, Text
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
from threadfork.tools.patch.syntax import Add, Operation, Replace, Write, names_a_file, parse
from threadfork.tools.patch.writing import ApplyAll, read_entry, write_all
from threadfork.tools.results import clip
from threadfork.tools.tool import Arguments, Declined, Invocation, ToolError

_CHANGED = "The files changed while the patch waited, so nothing was written. Read them again."


class _Patch(Arguments):
    input: str = Field(validation_alias=AliasChoices("input", "patch"))


def _checked(path: str) -> str:
    if not names_a_file(path):
        raise ValueError("expected the path of a file")
    return path


# Each make of model has its own names for these arguments, and falls back on them.
class _File(Arguments):
    path: Annotated[str, AfterValidator(_checked)] = Field(
        validation_alias=AliasChoices("path", "file_path", "filePath")
    )


class _Replacement(_File):
    old_string: str = Field(
        min_length=1, validation_alias=AliasChoices("old_string", "old_str", "old_text", "oldText")
    )
    new_string: str = Field(
        validation_alias=AliasChoices("new_string", "new_str", "new_text", "newText")
    )
    replace_all: bool = False


class _Content(_File):
    content: str = Field(validation_alias=AliasChoices("content", "file_text", "text"))


class Patcher:
    """The tool `apply_patch`. Every other way to edit a file goes through its `change`."""

    spec = specs.APPLY_PATCH

    def __init__(self, bounds: Bounds, apply: ApplyAll, diff: TurnDiff | None = None) -> None:
        self._bounds = bounds
        self._apply = apply
        self._diff = diff or TurnDiff()

    async def run(self, call: Invocation) -> Sequence[Part]:
        return await self.patch(call, call.parse(_Patch).input, call.settings.cwd)

    async def patch(self, call: Invocation, text: str, cwd: str) -> Sequence[Part]:
        return await self.change(call, await to_thread.run_sync(parse, text), cwd)

    async def change(
        self, call: Invocation, operations: Sequence[Operation], cwd: str
    ) -> Sequence[Part]:
        """Make the changes as the call's item. `cwd` only says where their paths start."""
        try:
            return await self._change(call, operations, cwd)
        except ToolError as error:
            if isinstance(item := call.item, FileChange) and not isinstance(error, Declined):
                call.track(FailedChange(item.id, item.edits, item.status, error=clip(str(error))))
            raise

    async def _change(
        self, call: Invocation, operations: Sequence[Operation], cwd: str
    ) -> Sequence[Part]:
        steps = await to_thread.run_sync(_steps_of, operations, cwd)
        outside, hidden, denied = await to_thread.run_sync(self._survey, steps)
        planned = None
        if denied:
            call.track(FileChange(call.id, sketch(steps)))
            _deny(call, denied[0])
        if outside and (call.policy == "never" or hidden):
            call.track(FileChange(call.id, sketch(steps)))
        else:
            planned = await _show_plan(call, steps)
        if outside or call.policy == "untrusted" or planned is None:
            await _ask(call, steps, outside)
            planned = await to_thread.run_sync(_plan_again, steps, cwd, planned)
        # A cancelled task still waits for the thread, and nothing below awaits: the item, the
        # result and the files always agree.
        diff = await to_thread.run_sync(self._write, planned, call.settings.cwd)
        call.track(FileChange(call.id, planned.edits, "completed"))
        if diff is not None:
            call.host.emit(DiffUpdated(diff))
        return [Text("\n".join(["The patch was applied.", *map(_summary, planned.edits)]))]

    async def permit(self, call: Invocation, edits: Sequence[FileEdit]) -> None:
        """Return if a patch could make these edits, which are the call's item. Asks if need be."""
        paths = filter(None, (path for edit in edits for path in (edit.path, edit.moved_to)))
        steps = await to_thread.run_sync(resolve, [Add(path, "") for path in paths], "/")
        outside, _, denied = await to_thread.run_sync(self._survey, steps)
        if denied:
            _deny(call, denied[0])
        if outside or call.policy == "untrusted":
            await _ask(call, steps, outside)

    def _survey(self, steps: Sequence[Step]) -> tuple[list[Path], list[Path], list[Path]]:
        """The paths that need approval, those not to read before it, and those it cannot open."""
        files = file_access(self._bounds)
        if not (outside := out_of_bounds(steps, files)):
            return [], [], []
        approved = file_access(self._bounds.escalated())
        return outside, hidden_paths(steps, files), hidden_paths(steps, approved)

    def _write(self, planned: Plan, cwd: str) -> str | None:
        write_all(planned.changes, self._apply)
        return self._diff.add(planned.changes, cwd)


@dataclass(frozen=True, slots=True)
class EditFile:
    patcher: Patcher
    spec = specs.EDIT_FILE

    async def run(self, call: Invocation) -> Sequence[Part]:
        given = call.parse(_Replacement)
        if given.old_string == given.new_string:
            raise ToolError("`new_string` is the same as `old_string`, so nothing would change.")
        edit = Replace(given.path, given.old_string, given.new_string, given.replace_all)
        return await self.patcher.change(call, [edit], call.settings.cwd)


@dataclass(frozen=True, slots=True)
class WriteFile:
    patcher: Patcher
    spec = specs.WRITE_FILE

    async def run(self, call: Invocation) -> Sequence[Part]:
        given = call.parse(_Content)
        edit = Write(given.path, given.content)
        return await self.patcher.change(call, [edit], call.settings.cwd)


def _steps_of(operations: Sequence[Operation], cwd: str) -> tuple[Step, ...]:
    if not os.path.isdir(cwd):  # adding a file would bring back a project that was moved away
        raise ToolError(f"There is no folder {cwd!r} to work in. No file was changed.")
    return resolve(operations, cwd)


async def _show_plan(call: Invocation, steps: Sequence[Step]) -> Plan:
    try:
        planned = await to_thread.run_sync(plan, steps, read_entry)
    except ToolError as error:
        call.track(FileChange(call.id, sketch(steps)))
        raise ToolError(f"{error} No file was changed.") from None
    call.track(FileChange(call.id, planned.edits))
    return planned


def _deny(call: Invocation, path: Path) -> NoReturn:
    call.decline()
    raise ToolError(f"The user's config denies access to {path}. No file was changed.")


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


def as_patch(tool: str, call: Invocation) -> str:
    """Write a call of any tool for editing as a patch, for a reader."""

    def marked(mark: str, text: str) -> list[str]:
        return [mark + line for line in text.splitlines()]

    if tool == specs.APPLY_PATCH.name:
        return call.parse(_Patch).input
    if tool == specs.WRITE_FILE.name:
        whole = call.parse(_Content)
        lines = [f"*** Add File: {whole.path}", *marked("+", whole.content)]
    else:
        part = call.parse(_Replacement)
        lines = [f"*** Update File: {part.path}", "@@"]
        lines += (*marked("-", part.old_string), *marked("+", part.new_string))
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
