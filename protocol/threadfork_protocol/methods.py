"""The one table of methods: every request that threadfork serves and notification that it sends."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from threadfork_protocol import (
    catalog,
    checkpoints,
    commands,
    config,
    files,
    history,
    items,
    library,
    mcp,
    opening,
    session,
    threads,
    tools,
    turns,
    workspaces,
)
from threadfork_protocol.base import Empty, PageParams, WireModel

P = TypeVar("P", bound=WireModel)
R = TypeVar("R", bound=WireModel)


@dataclass(frozen=True)
class Request(Generic[P, R]):
    """`extension` marks what threadfork adds to Codex's protocol."""

    name: str
    params: type[P]
    result: type[R]
    summary: str
    extension: bool = False


@dataclass(frozen=True)
class Notification(Generic[P]):
    """An extension goes only to a client that initialized with `capabilities.forkApi`."""

    name: str
    params: type[P]
    summary: str
    extension: bool = False


@dataclass(frozen=True)
class ServerRequest(Generic[P, R]):
    """A request that the server sends and a client answers."""

    name: str
    params: type[P]
    result: type[R]
    summary: str
    extension: bool = False


INITIALIZE = Request(
    "initialize",
    session.InitializeParams,
    session.InitializeResponse,
    "The handshake; first on each connection.",
)
THREAD_START = Request(
    "thread/start",
    opening.ThreadStartParams,
    opening.ThreadStartResponse,
    "Start a thread and subscribe to it.",
)
THREAD_RESUME = Request(
    "thread/resume",
    opening.ThreadResumeParams,
    opening.ThreadResumeResponse,
    "Load a thread and subscribe to it.",
)
THREAD_FORK = Request(
    "thread/fork",
    opening.ThreadForkParams,
    opening.ThreadForkResponse,
    "Branch a thread at its end or at a turn, and subscribe to the fork.",
)
THREAD_READ = Request(
    "thread/read",
    threads.ThreadReadParams,
    threads.ThreadHolder,
    "A thread, with its turns if asked, without loading it.",
)
THREAD_LIST = Request(
    "thread/list",
    threads.ThreadListParams,
    threads.ThreadListResponse,
    "A page of stored threads.",
)
THREAD_LOADED_LIST = Request(
    "thread/loaded/list",
    PageParams,
    threads.ThreadLoadedListResponse,
    "The ids of the threads that this server has loaded.",
)
THREAD_TURNS_LIST = Request(
    "thread/turns/list",
    history.ThreadTurnsListParams,
    history.ThreadTurnsListResponse,
    "A page of turns, inherited ones included; newest first by default.",
)
THREAD_ITEMS_LIST = Request(
    "thread/items/list",
    history.ThreadItemsListParams,
    history.ThreadItemsListResponse,
    "A page of items; oldest first by default.",
)
THREAD_TREE = Request(
    "thread/tree",
    threads.ThreadScoped,
    threads.ThreadTreeResponse,
    "The thread's whole family of forks, parents first.",
    extension=True,
)
THREAD_NAME_SET = Request("thread/name/set", threads.ThreadSetNameParams, Empty, "Name a thread.")
THREAD_ARCHIVE = Request(
    "thread/archive",
    threads.ThreadScoped,
    Empty,
    "Stop, unload and archive a thread. Its forks are not affected.",
)
THREAD_UNARCHIVE = Request(
    "thread/unarchive",
    threads.ThreadScoped,
    threads.ThreadHolder,
    "Bring a thread back from the archive.",
)
THREAD_REVERT = Request(
    "thread/revert",
    threads.ThreadRevertParams,
    threads.ThreadRevertResponse,
    "Go back to just before a turn. Forks keep their history.",
)
THREAD_DELETE = Request(
    "thread/delete",
    threads.ThreadDeleteParams,
    Empty,
    "Erase a thread. Its forks keep their history, and its workspace stays.",
)
THREAD_REPAIR = Request(
    "thread/repair",
    threads.ThreadScoped,
    threads.ThreadHolder,
    "Accept the gaps in a thread's history, so that it takes turns again.",
    extension=True,
)
THREAD_SEARCH = Request(
    "thread/search",
    library.ThreadSearchParams,
    library.ThreadSearchResponse,
    "A page of the threads that hold some words, each with a snippet.",
)
THREAD_IMPORT = Request(
    "thread/import",
    library.ThreadImportParams,
    library.ThreadImportResponse,
    "Import the conversations in a file or a folder.",
    extension=True,
)
THREAD_CHECKPOINT_LIST = Request(
    "thread/checkpoint/list",
    checkpoints.ThreadCheckpointListParams,
    checkpoints.ThreadCheckpointListResponse,
    "A page of a thread's compactions, newest first, inherited ones included.",
    extension=True,
)
THREAD_CHECKPOINT_READ = Request(
    "thread/checkpoint/read",
    checkpoints.ThreadCheckpointParams,
    checkpoints.ThreadCheckpointReadResponse,
    "One compaction, with its summary.",
    extension=True,
)
THREAD_CHECKPOINT_RESTORE = Request(
    "thread/checkpoint/restore",
    checkpoints.ThreadCheckpointParams,
    checkpoints.ThreadCheckpointRestoreResponse,
    "Go back to just before a compaction, and keep what came later as a fork.",
    extension=True,
)
WORKSPACE_PROVIDERS_LIST = Request(
    "workspace/providers/list",
    Empty,
    workspaces.WorkspaceProvidersListResponse,
    "The ways in which a fork can get its own files.",
    extension=True,
)
WORKSPACE_LIST = Request(
    "workspace/list",
    workspaces.WorkspaceListParams,
    workspaces.WorkspaceListResponse,
    "The workspaces of forks, also of archived and deleted ones.",
    extension=True,
)
THREAD_WORKSPACE_DIFF = Request(
    "thread/workspace/diff",
    threads.ThreadScoped,
    workspaces.ThreadWorkspaceDiffResponse,
    "What changed in a fork's files since it was made or last merged.",
    extension=True,
)
THREAD_WORKSPACE_BASE = Request(
    "thread/workspace/base",
    workspaces.ThreadWorkspaceBaseParams,
    workspaces.ThreadWorkspaceBaseResponse,
    "A fork's file as it was when the fork was made or last merged.",
    extension=True,
)
THREAD_WORKSPACE_MERGE = Request(
    "thread/workspace/merge",
    workspaces.ThreadWorkspaceMergeParams,
    workspaces.ThreadWorkspaceMergeResponse,
    "Merge a fork's work into its source's working files; on a conflict, change nothing.",
    extension=True,
)
THREAD_WORKSPACE_REMOVE = Request(
    "thread/workspace/remove",
    workspaces.ThreadWorkspaceRemoveParams,
    workspaces.ThreadWorkspaceRemoveResponse,
    "Remove a fork's files. The thread stays readable.",
    extension=True,
)
THREAD_METADATA_UPDATE = Request(
    "thread/metadata/update",
    threads.ThreadMetadataUpdateParams,
    threads.ThreadHolder,
    "Change a thread's git information.",
)
THREAD_UNSUBSCRIBE = Request(
    "thread/unsubscribe",
    threads.ThreadScoped,
    threads.ThreadUnsubscribeResponse,
    "Stop hearing a thread. With no subscriber left, it is unloaded once idle.",
)
THREAD_INJECT_ITEMS = Request(
    "thread/inject_items",
    turns.ThreadInjectItemsParams,
    Empty,
    "Add to what the model is told, without a turn.",
)
TURN_START = Request(
    "turn/start", turns.TurnStartParams, turns.TurnStartResponse, "Send input and start a turn."
)
TURN_STEER = Request(
    "turn/steer", turns.TurnSteerParams, turns.TurnSteerResponse, "Add input to the running turn."
)
TURN_INTERRUPT = Request(
    "turn/interrupt", turns.TurnInterruptParams, Empty, "Stop the running turn."
)
MODEL_LIST = Request(
    "model/list",
    catalog.ModelListParams,
    catalog.ModelListResponse,
    "The models that the config names for a provider; never empty.",
)
MODEL_PROVIDER_LIST = Request(
    "modelProvider/list",
    Empty,
    catalog.ModelProviderListResponse,
    "The configured and built-in providers.",
)
GET_AUTH_STATUS = Request(
    "getAuthStatus",
    Empty,
    catalog.GetAuthStatusResponse,
    "The older form of `account/read`, which Codex serves outside its schema.",
    extension=True,
)
ACCOUNT_READ = Request(
    "account/read",
    Empty,
    catalog.GetAccountResponse,
    "Says that there is no account, and that none is needed.",
)
PERMISSION_PROFILE_LIST = Request(
    "permissionProfile/list",
    PageParams,
    catalog.PermissionProfileListResponse,
    "The profiles that `permissions` accepts.",
)
SKILLS_LIST = Request(
    "skills/list",
    catalog.SkillsListParams,
    catalog.SkillsListResponse,
    "The repository's and the user's skills, and those that cannot be read.",
)
CONFIG_READ = Request(
    "config/read",
    config.ConfigReadParams,
    config.ConfigReadResponse,
    "The settings in force and their origins, without secrets.",
)
CONFIG_REQUIREMENTS_READ = Request(
    "configRequirements/read",
    Empty,
    config.ConfigRequirementsReadResponse,
    "Says that no managed requirements are enforced.",
)
CONFIG_VALUE_WRITE = Request(
    "config/value/write",
    config.ConfigValueWriteParams,
    config.ConfigWriteResponse,
    "Set or delete one key of config.toml, keeping its comments.",
)
CONFIG_BATCH_WRITE = Request(
    "config/batchWrite",
    config.ConfigBatchWriteParams,
    config.ConfigWriteResponse,
    "Make several edits to config.toml: all of them, or none.",
)
FS_READ_FILE = Request(
    "fs/readFile", files.PathHolder, files.FsReadFileResponse, "A regular file's bytes."
)
FS_WRITE_FILE = Request(
    "fs/writeFile", files.FsWriteFileParams, Empty, "Create or overwrite a file."
)
FS_CREATE_DIRECTORY = Request(
    "fs/createDirectory",
    files.FsCreateDirectoryParams,
    Empty,
    "Create a directory, by default with its parents.",
)
FS_CREATE_UNIQUE_DIRECTORY = Request(
    "fs/createUniqueDirectory",
    files.FsCreateUniqueDirectoryParams,
    files.FsCreateUniqueDirectoryResponse,
    "Create a new directory, with a suffix if the name is taken.",
)
FS_GET_METADATA = Request(
    "fs/getMetadata",
    files.PathHolder,
    files.FsGetMetadataResponse,
    "A path's kind, times and size.",
)
FS_READ_DIRECTORY = Request(
    "fs/readDirectory",
    files.PathHolder,
    files.FsReadDirectoryResponse,
    "A directory's children, by name.",
)
FS_REMOVE = Request(
    "fs/remove", files.FsRemoveParams, Empty, "Remove a file, a link or a directory."
)
FS_COPY = Request("fs/copy", files.FsCopyParams, Empty, "Copy a file, a link or a directory.")
FS_WATCH = Request(
    "fs/watch",
    files.FsWatchParams,
    files.PathHolder,
    "Watch a file, or a directory's direct children.",
)
FS_UNWATCH = Request("fs/unwatch", files.FsUnwatchParams, Empty, "End a watch.")
FUZZY_FILE_SEARCH = Request(
    "fuzzyFileSearch",
    files.FuzzyFileSearchParams,
    files.FuzzyFileSearchResponse,
    "The paths that best fit a query, without those that git ignores.",
)
SEARCH_SESSION_START = Request(
    "fuzzyFileSearch/sessionStart",
    files.FuzzyFileSearchSessionStartParams,
    Empty,
    "Begin a search whose roots are listed once, for many queries.",
)
SEARCH_SESSION_UPDATE = Request(
    "fuzzyFileSearch/sessionUpdate",
    files.FuzzyFileSearchSessionUpdateParams,
    Empty,
    "Give a search session its next query.",
)
SEARCH_SESSION_STOP = Request(
    "fuzzyFileSearch/sessionStop", files.SearchSessionScoped, Empty, "End a search session."
)
THREAD_SETTINGS_UPDATE = Request(
    "thread/settings/update", turns.TurnSettingsParams, Empty, "Change the settings of later turns."
)
COLLABORATION_MODE_LIST = Request(
    "collaborationMode/list", Empty, turns.CollaborationModeListResponse, "Default and plan mode."
)
THREAD_COMPACT_START = Request(
    "thread/compact/start",
    threads.ThreadScoped,
    Empty,
    "Start a turn that replaces the model's context with a summary. The history stays whole.",
)
THREAD_SHELL_COMMAND = Request(
    "thread/shellCommand",
    tools.ThreadShellCommandParams,
    Empty,
    "Run the user's own command, unconfined, as a turn. The model is told its output.",
)
MCP_SERVER_STATUS_LIST = Request(
    "mcpServerStatus/list",
    mcp.ListMcpServerStatusParams,
    mcp.ListMcpServerStatusResponse,
    "The configured MCP servers, with their tools or why they failed.",
)
REVIEW_START = Request(
    "review/start",
    tools.ReviewStartParams,
    tools.ReviewStartResponse,
    "Start a turn that reviews a change, in a read-only sandbox.",
)
THREAD_BACKGROUND_TERMINALS_LIST = Request(
    "thread/backgroundTerminals/list",
    tools.ThreadBackgroundTerminalsListParams,
    tools.ThreadBackgroundTerminalsListResponse,
    "The agent's commands that are still running.",
)
THREAD_BACKGROUND_TERMINALS_TERMINATE = Request(
    "thread/backgroundTerminals/terminate",
    tools.ThreadBackgroundTerminalsTerminateParams,
    tools.ThreadBackgroundTerminalsTerminateResponse,
    "End one background terminal.",
)
THREAD_BACKGROUND_TERMINALS_CLEAN = Request(
    "thread/backgroundTerminals/clean", threads.ThreadScoped, Empty, "End all background terminals."
)
COMMAND_EXEC = Request(
    "command/exec",
    commands.CommandExecParams,
    commands.CommandExecResponse,
    "Run a command in the sandbox, outside any thread. The reply comes when it exits.",
)
COMMAND_EXEC_WRITE = Request(
    "command/exec/write",
    commands.CommandExecWriteParams,
    Empty,
    "Write to the stdin of a `command/exec` process, or close it.",
)
COMMAND_EXEC_TERMINATE = Request(
    "command/exec/terminate",
    commands.CommandExecTerminateParams,
    Empty,
    "Kill a `command/exec` process.",
)
COMMAND_EXEC_RESIZE = Request(
    "command/exec/resize",
    commands.CommandExecResizeParams,
    Empty,
    "Resize a `command/exec` terminal.",
)

COMMAND_APPROVAL = ServerRequest(
    "item/commandExecution/requestApproval",
    tools.CommandExecutionRequestApprovalParams,
    tools.ApprovalResponse,
    "May this command run?",
)
FILE_CHANGE_APPROVAL = ServerRequest(
    "item/fileChange/requestApproval",
    tools.FileChangeRequestApprovalParams,
    tools.ApprovalResponse,
    "May this patch be applied?",
)
TOOL_CALL = ServerRequest(
    "item/tool/call",
    tools.DynamicToolCallParams,
    tools.DynamicToolCallResponse,
    "Run one of the thread's `dynamicTools`.",
)

THREAD_STARTED = Notification(
    "thread/started", threads.ThreadHolder, "A thread was started or forked."
)
THREAD_STATUS_CHANGED = Notification(
    "thread/status/changed",
    threads.ThreadStatusChangedNotification,
    "A thread was loaded or unloaded, or a turn began or ended.",
)
THREAD_NAME_UPDATED = Notification(
    "thread/name/updated", threads.ThreadNameUpdatedNotification, "A thread was named."
)
THREAD_ARCHIVED = Notification("thread/archived", threads.ThreadScoped, "A thread was archived.")
THREAD_UNARCHIVED = Notification(
    "thread/unarchived", threads.ThreadScoped, "A thread was unarchived."
)
THREAD_REVERTED = Notification("thread/reverted", threads.ThreadScoped, "A thread was reverted.")
THREAD_SETTINGS_UPDATED = Notification(
    "thread/settings/updated",
    turns.ThreadSettingsUpdatedNotification,
    "The settings, after an update or a turn has changed them.",
)
THREAD_CLOSED = Notification(
    "thread/closed", threads.ThreadScoped, "A thread was unloaded for want of subscribers."
)
THREAD_TOKEN_USAGE_UPDATED = Notification(
    "thread/tokenUsage/updated",
    turns.ThreadTokenUsageUpdatedNotification,
    "Token counts, after a model's response, a resume or a fork.",
)
THREAD_FORK_REQUESTED = Notification(
    "thread/fork/requested",
    opening.ThreadForkRequestedNotification,
    "A fork was asked for.",
    extension=True,
)
THREAD_FORKED = Notification(
    "thread/forked", opening.ThreadForkedNotification, "A fork was made.", extension=True
)
THREAD_FORK_FAILED = Notification(
    "thread/fork/failed",
    opening.ThreadForkFailedNotification,
    "A fork was refused.",
    extension=True,
)
THREAD_DELETED = Notification("thread/deleted", threads.ThreadScoped, "A thread was deleted.")
THREAD_WORKSPACE_MERGED = Notification(
    "thread/workspace/merged",
    workspaces.ThreadWorkspaceMergedNotification,
    "A fork's work was merged into its source.",
    extension=True,
)
THREAD_WORKSPACE_REMOVED = Notification(
    "thread/workspace/removed",
    workspaces.ThreadWorkspace,
    "A fork's files were removed.",
    extension=True,
)
TURN_STARTED = Notification("turn/started", turns.TurnNotification, "A turn began.")
TURN_COMPLETED = Notification(
    "turn/completed", turns.TurnNotification, "A turn ended, and is on disk."
)
ITEM_STARTED = Notification("item/started", items.ItemStartedNotification, "An item began.")
ITEM_COMPLETED = Notification(
    "item/completed", items.ItemCompletedNotification, "An item in its final form."
)
AGENT_MESSAGE_DELTA = Notification(
    "item/agentMessage/delta", items.AgentMessageDeltaNotification, "More of an answer."
)
REASONING_SUMMARY_PART_ADDED = Notification(
    "item/reasoning/summaryPartAdded",
    items.ReasoningSummaryPartAddedNotification,
    "A new part of a reasoning summary began.",
)
REASONING_SUMMARY_TEXT_DELTA = Notification(
    "item/reasoning/summaryTextDelta",
    items.ReasoningSummaryTextDeltaNotification,
    "More of a reasoning summary.",
)
REASONING_TEXT_DELTA = Notification(
    "item/reasoning/textDelta", items.ReasoningTextDeltaNotification, "More raw reasoning."
)
COMMAND_OUTPUT_DELTA = Notification(
    "item/commandExecution/outputDelta",
    tools.CommandExecutionOutputDeltaNotification,
    "More of a command's output.",
)
COMMAND_EXEC_OUTPUT_DELTA = Notification(
    "command/exec/outputDelta",
    commands.CommandExecOutputDeltaNotification,
    "More output of a `command/exec` that streams.",
)
TERMINAL_INTERACTION = Notification(
    "item/commandExecution/terminalInteraction",
    tools.TerminalInteractionNotification,
    "The agent typed into a running command.",
)
TURN_DIFF_UPDATED = Notification(
    "turn/diff/updated", tools.TurnDiffUpdatedNotification, "All that the turn's patches changed."
)
TURN_PLAN_UPDATED = Notification(
    "turn/plan/updated", tools.TurnPlanUpdatedNotification, "The agent's plan."
)
SERVER_REQUEST_RESOLVED = Notification(
    "serverRequest/resolved",
    tools.ServerRequestResolvedNotification,
    "A request from the server was answered or withdrawn.",
)
ERROR = Notification("error", turns.ErrorNotification, "A turn met an error, and may retry.")
WARNING = Notification("warning", session.WarningNotification, "Something to show the user.")
CONFIG_WARNING = Notification(
    "configWarning", session.ConfigWarningNotification, "The config is invalid or names no model."
)
FS_CHANGED = Notification("fs/changed", files.FsChangedNotification, "A watched path changed.")
SEARCH_SESSION_UPDATED = Notification(
    "fuzzyFileSearch/sessionUpdated",
    files.FuzzyFileSearchSessionUpdatedNotification,
    "The matches for a session's latest query.",
)
SEARCH_SESSION_COMPLETED = Notification(
    "fuzzyFileSearch/sessionCompleted",
    files.SearchSessionScoped,
    "No more matches will come for that query.",
)

# What only Codex's vendor can provide, by the prefix of its methods. One in REQUESTS is served.
VENDOR_SERVICES = {
    "account/": "login, billing and usage",
    "accountSession/": "account switching",
    "app/": "hosted apps",
    "feedback/": "feedback reports",
    "marketplace/": "plugin marketplaces",
    "plugin/": "plugins",
    "remoteControl/": "remote control",
    "thread/realtime/": "realtime voice",
    "userVerification/": "user verification",
}

REQUESTS: dict[str, Request[Any, Any]] = {
    value.name: value for value in list(globals().values()) if isinstance(value, Request)
}
NOTIFICATIONS: dict[str, Notification[Any]] = {
    value.name: value for value in list(globals().values()) if isinstance(value, Notification)
}
SERVER_REQUESTS: dict[str, ServerRequest[Any, Any]] = {
    value.name: value for value in list(globals().values()) if isinstance(value, ServerRequest)
}
