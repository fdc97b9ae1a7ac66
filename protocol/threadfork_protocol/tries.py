"""Best of N: one prompt in several forks, the *tries*, and their *comparison*."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.starting import InputParams, ThreadSettingsParams, TurnLimits
from threadfork_protocol.turns import TurnUsage
from threadfork_protocol.workspaces import ChangedFile


class TryModel(WireModel):
    """A model for some of the tries."""

    model: str
    """A name that the provider knows, as `model/list` gives it."""
    model_provider: str | None = None
    """Its provider, by default the thread's."""


class ThreadTryParams(InputParams, ThreadSettingsParams):
    """Each try is a fork with these settings and a workspace. Unless the request names a sandbox,
    or the thread has a permission profile of the user's, it has `workspace-write`."""

    thread_id: str
    """The thread to fork. It need not be loaded, and changes only if the winner is merged."""
    comparison_id: str | None = None
    """A new UUID of your own, by which to know its `try/updated` and to send `try/stop`."""
    forks: Annotated[int, Field(gt=0)] | None = None
    """How many tries, up to 16. By default one for each of several `models`, and else 3."""
    models: list[TryModel] | None = None
    """The models to compare. The tries take them in turn."""
    name: str | None = None
    """The forks are named NAME-1, NAME-2 and so on, after the highest in use. It defaults to
    `try`."""
    workspace_provider: str | None = None
    """An `id` from `workspace/providers/list`. By default a worktree, or outside git a copy."""
    check: str | None = None
    """A command line that runs in each try's folder and sandbox after its turn. The try passes if
    it exits with 0."""
    check_timeout_seconds: Annotated[float, Field(gt=0)] | None = None
    """How long one run of the check may take before it fails, by default 600."""
    rounds: Annotated[int, Field(gt=0)] | None = None
    """The most turns for each try, up to 20. One that fails the check gets its output as the next
    prompt. It defaults to 1."""
    first: bool | None = None
    """Stop the other tries as soon as one can win."""
    merge: bool | None = None
    """Merge the winner as `thread/merge` does, and then clear the other tries away."""
    limits: TurnLimits | None = None
    """Bounds for all the tries together, which have equal shares of the tokens and the cost. The
    time includes the making of workspaces and the checks. `maxSteps` holds for each turn."""


class TryDetails(WireModel):
    """The long parts of a try, as they were when its last turn ended."""

    answer: str
    """The agent's last message, up to 64 KiB."""
    files: list[ChangedFile]
    """What it changed, up to 10,000 files."""
    diff: str
    """Those changes as a unified diff for reading, cut off at 4 MiB."""
    check_output: str | None
    """Both ends of what the check printed, up to 16 KiB. Null if it has not run."""


class Try(WireModel):
    """One fork of a comparison."""

    thread_id: str
    """The fork. It is an ordinary thread."""
    name: str
    """The fork's own name, such as `try-2`."""
    model: str
    """The model that it runs on."""
    rank: int
    """Its place, from 1. Passing counts first, and then fewer changed lines, tokens, dollars and
    time. A try that changed nothing comes after those that did."""
    status: Literal["running", "waiting", "checking", "completed", "failed", "interrupted"]
    """`waiting` is for the user. The last three say how its turns ended, whatever the check
    found."""
    round: int
    """The number of its present or last turn, from 1."""
    activity: str | None
    """The command that its agent is running now, if any."""
    turn_id: str | None
    """Its last turn that has ended. Null before that."""
    error: str | None
    """Why it has `failed`."""
    passed: bool | None
    """Whether the check passed. Null if it has not run to its end in this round."""
    exit_code: int | None
    """The check's exit code, which is 124 if it ran out of time."""
    edited_checks: list[str]
    """Its changed files that the check runs: scripts, settings and tests that were there before. A
    try that has any cannot win."""
    files_changed: int
    """How many files it has changed, as of its last ended turn."""
    lines_added: int
    """The lines that its diff adds."""
    lines_removed: int
    """The lines that its diff removes."""
    usage: TurnUsage | None
    """The tokens and the cost of all its turns so far. Null before the first response."""
    duration_ms: int
    """How long its ended turns took, without the checks."""
    token: str | None
    """Pass it as `expected` to `thread/merge`, to merge just what is shown here."""
    cleared: bool
    """Whether it has lost, so that its workspace was removed and its thread archived."""
    recovery: str | None
    """Tells the user where the files of a cleared try are kept."""
    warnings: list[str]
    """What its diff lacks, or why it could not be cleared away."""
    details: TryDetails | None
    """Null in `try/list` and `try/updated`; `try/read` has them."""


class Comparison(WireModel):
    """The tries of one prompt, and how they did."""

    id: str
    """Pass it as `comparisonId`."""
    thread_id: str
    """The parent, from which every try was forked."""
    prompt: str
    """What the tries were asked, cut off after 1,000 characters."""
    created_at: int
    """When it began, in Unix seconds."""
    check: str | None
    """The check's command line. With none, there is no winner."""
    rounds: int
    """The most turns that each try may take."""
    status: Literal["running", "completed", "stopped"]
    """`stopped` if the user stopped it, or its connection or its server ended first."""
    tries: list[Try]
    """In the order of their making. One whose thread is deleted is left out."""
    winner_id: str | None
    """The thread of the best try that passed and has no `editedChecks`, once all have ended."""
    merge: Literal["merged", "conflict", "failed"] | None
    """How the winner's merge went, or null if none was made. Only `merged` has changed anything."""
    operation_id: str | None
    """Pass it to `thread/operation/undo` to take that merge back."""
    warnings: list[str]
    """What that merge left behind, or what stopped it."""


class ComparisonHolder(WireModel):
    comparison: Comparison
    """The comparison as it stands now."""


class ComparisonScoped(WireModel):
    comparison_id: str
    """As in the reply to `thread/try`, in `try/updated` or in `try/list`."""


class TryListParams(PageParams):
    thread_id: str | None = None
    """Only the comparisons in which this thread is the parent or a try."""
    cwd: str | None = None
    """Only those of the project that this folder lies in."""
    limit: Annotated[int, Field(ge=0)] | None = None
    """The most rows in the page: 25 by default, and up to 1,000."""


class TryListResponse(WireModel):
    data: list[Comparison]
    """The stored comparisons, newest first."""
    next_cursor: str | None = None
    """Pass it as `cursor` for older ones. Null on the last page."""
