"""Approvals, the client's own tools, terminals, plans and reviews."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from threadfork_protocol.actions import CommandAction, DynamicToolImage, DynamicToolText
from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.items import TurnScoped
from threadfork_protocol.threads import ThreadScoped
from threadfork_protocol.turns import Turn, TurnStartResponse

ApprovalDecision = Literal["accept", "acceptForSession", "decline", "cancel"]


class ExecpolicyAmendment(WireModel):
    model_config = ConfigDict(alias_generator=None)

    execpolicy_amendment: list[str]
    """The request's `proposedExecpolicyAmendment`. With other words the command runs once, and no
    rule is saved."""


class AcceptWithRule(WireModel):
    accept_with_execpolicy_amendment: ExecpolicyAmendment
    """Accepts the command, and saves a rule that lets all that begin so run outside the sandbox."""


class FileChangeRequestApprovalParams(TurnScoped):
    item_id: str
    """The `fileChange` item that waits. Its `item/started` came first, and has the diff to show."""
    started_at_ms: int
    """When the question was first asked, in Unix milliseconds. It stays the same if it is sent
    again."""
    reason: str | None = None
    """Names the paths that the sandbox does not allow. Null if only the `untrusted` policy asks."""


class CommandExecutionRequestApprovalParams(FileChangeRequestApprovalParams):
    item_id: str
    """The `commandExecution` item that waits, which `item/started` has announced."""
    reason: str | None = None
    """Why it needs approval. For leaving the sandbox it is `Outside the sandbox:` and the
    model's words, which may be untrue. Null if only the `untrusted` policy asks."""
    command: str
    """The whole line that would run, with its shell. For input to a running command, it is that
    command, and `reason` has the input."""
    cwd: str
    """The absolute path of the folder that it would run in."""
    command_actions: list[CommandAction]
    """As in the item."""
    available_decisions: list[ApprovalDecision | AcceptWithRule]
    """The answers to offer the user: the four plain ones, and any rule that is proposed."""
    proposed_execpolicy_amendment: list[str] | None = None
    """The first words of the command, which the user may allow for good, in every project. If
    the command stays in the sandbox, so will those that the rule allows. Null if a rule would be
    broad, or could run the agent's own code outside the sandbox."""


class ApprovalResponse(WireModel):
    """The user's answer to an approval. An error reply declines."""

    decision: ApprovalDecision | AcceptWithRule
    """`acceptForSession` also covers the same command or files while the thread is loaded. After
    `decline` the turn goes on, and `cancel` interrupts it. An unknown value declines."""


class DynamicToolCallParams(TurnScoped):
    thread_id: str
    """The thread that calls. Forks inherit tools, so it may not be the one that you declared them
    on."""
    call_id: str
    """The id of the call's `dynamicToolCall` item. Reply with the request's `id`, not with this."""
    namespace: str | None = None
    """The namespace that you declared the tool in, or null."""
    tool: str
    """The `name` that you declared in `dynamicTools`, without the namespace."""
    arguments: Any
    """The JSON object that the model wrote. Check it: the server does not hold it to `inputSchema`.
    """


class DynamicToolCallResponse(WireModel):
    """Give one of `contentItems`, `structuredContent` and `errorMessage`."""

    success: bool
    """If false, the model is told that the tool failed, and then gets the content. The turn goes on
    either way."""
    content_items: list[DynamicToolText | DynamicToolImage] | None = None
    """The result as text and images, in the order in which the model gets them."""
    structured_content: Any = None
    """The result as any JSON, which the model gets as text. It is ignored if there are
    `contentItems`."""
    error_message: str | None = None
    """Fails the call with this text for the model, whatever the other fields say."""


class ServerRequestResolvedNotification(ThreadScoped):
    request_id: int | str
    """The `id` of the server's request that needs no answer any more. Close its dialog, or stop its
    tool."""


class CommandExecutionOutputDeltaNotification(TurnScoped):
    item_id: str
    """The `commandExecution` item whose command wrote this."""
    delta: str
    """More of its stdout and stderr, mixed, which may hold terminal escapes. One item streams at
    most 1 MiB."""


class TerminalInteractionNotification(TurnScoped):
    item_id: str
    """The `commandExecution` item that started the command."""
    process_id: str
    """The running command that gets the input, as `thread/backgroundTerminals/list` names it."""
    stdin: str
    """What the agent typed, with any control characters. Empty if it only waits."""


class TurnDiffUpdatedNotification(TurnScoped):
    diff: str
    """One git diff of all the turn's patches so far, which replaces the last. It lacks what
    commands changed; `thread/diff` has that."""


class TurnPlanStep(WireModel):
    step: str
    """One task of the checklist, in the model's words."""
    status: Literal["pending", "inProgress", "completed"]
    """How far the model says that it has got with the task. Nothing checks that."""


class TurnPlanUpdatedNotification(TurnScoped):
    plan: list[TurnPlanStep]
    """The whole checklist, in order, which replaces the last one."""
    explanation: str | None = None
    """The model's note on the plan or on why it changed, or null."""


class ThreadBackgroundTerminal(WireModel):
    process_id: str
    """Pass it to `thread/backgroundTerminals/terminate`. It is the server's own id, unlike `osPid`.
    """
    item_id: str
    """The `commandExecution` item that started the process."""
    command: str
    """The line that is still running, with its shell."""
    cwd: str
    """The absolute path of the folder that it was started in."""
    os_pid: int | None = None
    """The system's id of the process that the server started, which may be the sandbox around the
    command."""


class ThreadBackgroundTerminalsListParams(PageParams):
    thread_id: str
    """The thread whose commands to list. It must be loaded, as they end when it is unloaded."""


class ThreadBackgroundTerminalsListResponse(WireModel):
    data: list[ThreadBackgroundTerminal]
    """The agent's commands that have not exited yet; a thread has at most 32."""
    next_cursor: str | None = None
    """Pass it as `cursor` for more terminals. Null on the last page."""


class ThreadBackgroundTerminalsTerminateParams(ThreadScoped):
    process_id: str
    """The command to kill, with all that it started, as `thread/backgroundTerminals/list` names it.
    """


class ThreadBackgroundTerminalsTerminateResponse(WireModel):
    terminated: bool
    """False if the thread had no such command running, which is no error."""


class ThreadShellCommandParams(ThreadScoped):
    thread_id: str
    """The thread that gets the command as a turn. It must be loaded, and have no turn running."""
    command: str
    """A line for the user's shell. It runs in the thread's folder with no sandbox and no approval,
    so pass only what the user typed."""
    timeout_ms: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    """Kill the command after this long. The default is one hour."""


class UncommittedChangesTarget(WireModel):
    type: Literal["uncommittedChanges"] = "uncommittedChanges"
    """Selects a review of all that differs from HEAD: staged, unstaged and untracked."""


class BaseBranchTarget(WireModel):
    type: Literal["baseBranch"] = "baseBranch"
    """Selects a review of the work since it left another branch, as for a pull request."""
    branch: str
    """The branch to compare with, such as `main`, from the merge base on. The server does not check
    that it exists."""


class CommitTarget(WireModel):
    type: Literal["commit"] = "commit"
    """Selects a review of what one commit changed."""
    sha: str
    """The commit, in any form that `git show` takes. The server does not check that it exists."""
    title: str | None = None
    """The commit's subject, which is added to the review's label and prompt."""


class CustomTarget(WireModel):
    type: Literal["custom"] = "custom"
    """Selects a review that follows your own words."""
    instructions: str
    """What to review and what to look for. It becomes the turn's prompt, and must not be blank."""


ReviewTarget = Annotated[
    UncommittedChangesTarget | BaseBranchTarget | CommitTarget | CustomTarget,
    Field(discriminator="type"),
]


class ReviewStartParams(ThreadScoped):
    thread_id: str
    """The thread that gets the review as a turn. It must be loaded, and have no turn running."""
    target: ReviewTarget
    """Which change the agent is told to review. It reads that by itself, with git."""
    delivery: Literal["inline"] | None = None
    """Only `inline` is served: the review runs in this thread. To keep it apart, fork first."""


class ReviewStartResponse(TurnStartResponse):
    turn: Turn
    """The review's turn, just begun. Its findings come in an `exitedReviewMode` item."""
    review_thread_id: str
    """The thread that the review runs in; always the request's `threadId`."""
