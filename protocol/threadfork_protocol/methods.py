"""The one table of methods: every request that threadfork serves and notification that it sends.

It names its models inside lambdas, so that only those in use are loaded.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import threadfork_protocol as wire
from threadfork_protocol.base import Empty, PageParams, WireModel

P = TypeVar("P", bound=WireModel)
R = TypeVar("R", bound=WireModel)


@dataclass(frozen=True)
class _Exchange(Generic[P, R]):
    name: str
    _params: Callable[[], type[P]]
    _result: Callable[[], type[R]]
    summary: str
    extension: bool = False

    @property
    def params(self) -> type[P]:
        return self._params()

    @property
    def result(self) -> type[R]:
        return self._result()


class Request(_Exchange[P, R]):
    """`extension` marks what threadfork adds to Codex's protocol."""


class ServerRequest(_Exchange[P, R]):
    """A request that the server sends and a client answers."""


@dataclass(frozen=True)
class Notification(Generic[P]):
    """An extension goes only to a client that initialized with `capabilities.forkApi`."""

    name: str
    _params: Callable[[], type[P]]
    summary: str
    extension: bool = False

    @property
    def params(self) -> type[P]:
        return self._params()


INITIALIZE = Request(
    "initialize",
    lambda: wire.session.InitializeParams,
    lambda: wire.session.InitializeResponse,
    "The handshake; first on each connection.",
)
THREAD_START = Request(
    "thread/start",
    lambda: wire.starting.ThreadStartParams,
    lambda: wire.opening.ThreadStartResponse,
    "Start a thread and subscribe to it.",
)
THREAD_RESUME = Request(
    "thread/resume",
    lambda: wire.opening.ThreadResumeParams,
    lambda: wire.opening.ThreadResumeResponse,
    "Load a thread and subscribe to it.",
)
THREAD_FORK = Request(
    "thread/fork",
    lambda: wire.opening.ThreadForkParams,
    lambda: wire.opening.ThreadForkResponse,
    "Branch a thread at its end or at a turn, and subscribe to the fork.",
)
THREAD_READ = Request(
    "thread/read",
    lambda: wire.threads.ThreadReadParams,
    lambda: wire.threads.ThreadHolder,
    "A thread, with its turns if asked, without loading it.",
)
THREAD_LIST = Request(
    "thread/list",
    lambda: wire.threads.ThreadListParams,
    lambda: wire.threads.ThreadListResponse,
    "A page of stored threads.",
)
THREAD_LOADED_LIST = Request(
    "thread/loaded/list",
    lambda: PageParams,
    lambda: wire.threads.ThreadLoadedListResponse,
    "The ids of the threads that this server has loaded.",
)
THREAD_TURNS_LIST = Request(
    "thread/turns/list",
    lambda: wire.history.ThreadTurnsListParams,
    lambda: wire.history.ThreadTurnsListResponse,
    "A page of turns, inherited ones included; newest first by default.",
)
THREAD_ITEMS_LIST = Request(
    "thread/items/list",
    lambda: wire.history.ThreadItemsListParams,
    lambda: wire.history.ThreadItemsListResponse,
    "A page of items; oldest first by default.",
)
THREAD_TREE = Request(
    "thread/tree",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.threads.ThreadTreeResponse,
    "The thread's whole family of forks, parents first.",
    extension=True,
)
THREAD_NAME_SET = Request(
    "thread/name/set", lambda: wire.threads.ThreadSetNameParams, lambda: Empty, "Name a thread."
)
THREAD_ARCHIVE = Request(
    "thread/archive",
    lambda: wire.threads.ThreadScoped,
    lambda: Empty,
    "Stop, unload and archive a thread and its sub-agents. Its forks are not affected.",
)
THREAD_UNARCHIVE = Request(
    "thread/unarchive",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.threads.ThreadHolder,
    "Bring a thread and its sub-agents back from the archive.",
)
THREAD_REVERT = Request(
    "thread/revert",
    lambda: wire.threads.ThreadRevertParams,
    lambda: wire.threads.ThreadRevertResponse,
    "Go back to just before a turn. Forks keep their history.",
)
THREAD_DELETE = Request(
    "thread/delete",
    lambda: wire.threads.ThreadDeleteParams,
    lambda: Empty,
    "Erase a thread. Its forks keep their history, and its workspace stays.",
)
THREAD_REPAIR = Request(
    "thread/repair",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.threads.ThreadHolder,
    "Accept the gaps in a thread's history, so that it takes turns again.",
    extension=True,
)
THREAD_SEARCH = Request(
    "thread/search",
    lambda: wire.library.ThreadSearchParams,
    lambda: wire.library.ThreadSearchResponse,
    "A page of the threads that hold some words, each with a snippet.",
)
THREAD_IMPORT = Request(
    "thread/import",
    lambda: wire.library.ThreadImportParams,
    lambda: wire.library.ThreadImportResponse,
    "Import the conversations in a file or a folder.",
    extension=True,
)
THREAD_CHECKPOINT_LIST = Request(
    "thread/checkpoint/list",
    lambda: wire.checkpoints.ThreadCheckpointListParams,
    lambda: wire.checkpoints.ThreadCheckpointListResponse,
    "A page of a thread's compactions, newest first, inherited ones included.",
    extension=True,
)
THREAD_CHECKPOINT_READ = Request(
    "thread/checkpoint/read",
    lambda: wire.checkpoints.ThreadCheckpointReadParams,
    lambda: wire.checkpoints.ThreadCheckpointReadResponse,
    "One compaction, with its summary, and whether the context before it fits a model.",
    extension=True,
)
THREAD_CHECKPOINT_RESTORE = Request(
    "thread/checkpoint/restore",
    lambda: wire.checkpoints.ThreadCheckpointParams,
    lambda: wire.checkpoints.ThreadCheckpointRestoreResponse,
    "Go back to just before a compaction, and keep what came later as a fork.",
    extension=True,
)
WORKSPACE_PROVIDERS_LIST = Request(
    "workspace/providers/list",
    lambda: Empty,
    lambda: wire.workspaces.WorkspaceProvidersListResponse,
    "The ways in which a fork can get its own files.",
    extension=True,
)
WORKSPACE_LIST = Request(
    "workspace/list",
    lambda: wire.workspaces.WorkspaceListParams,
    lambda: wire.workspaces.WorkspaceListResponse,
    "The workspaces of forks, also of archived and deleted ones.",
    extension=True,
)
THREAD_WORKSPACE_DIFF = Request(
    "thread/workspace/diff",
    lambda: wire.workspaces.ThreadWorkspaceDiffParams,
    lambda: wire.workspaces.ThreadWorkspaceDiffResponse,
    "What changed in a fork's files since it was made or last merged.",
    extension=True,
)
THREAD_WORKSPACE_BASE = Request(
    "thread/workspace/base",
    lambda: wire.workspaces.ThreadWorkspaceBaseParams,
    lambda: wire.workspaces.ThreadWorkspaceBaseResponse,
    "A fork's file as it was when the fork was made or last merged.",
    extension=True,
)
THREAD_WORKSPACE_MERGE = Request(
    "thread/workspace/merge",
    lambda: wire.workspaces.ThreadWorkspaceMergeParams,
    lambda: wire.workspaces.ThreadWorkspaceMergeResponse,
    "Merge a fork's work into its source's working files; on a conflict, change nothing.",
    extension=True,
)
THREAD_MERGE = Request(
    "thread/merge",
    lambda: wire.workspaces.ThreadMergeParams,
    lambda: wire.workspaces.ThreadMergeResponse,
    "Add a summary of a fork's turns to its parent, and merge its files, as one operation.",
    extension=True,
)
THREAD_TRY = Request(
    "thread/try",
    lambda: wire.tries.ThreadTryParams,
    lambda: wire.tries.ComparisonHolder,
    "Run one prompt in several forks, check and rank them, and reply when all have ended.",
    extension=True,
)
TRY_STOP = Request(
    "try/stop",
    lambda: wire.tries.ComparisonScoped,
    lambda: Empty,
    "Stop the tries of a comparison, if this server is still running it.",
    extension=True,
)
TRY_READ = Request(
    "try/read",
    lambda: wire.tries.ComparisonScoped,
    lambda: wire.tries.ComparisonHolder,
    "A stored comparison, with each try's answer, diff and check.",
    extension=True,
)
TRY_LIST = Request(
    "try/list",
    lambda: wire.tries.TryListParams,
    lambda: wire.tries.TryListResponse,
    "A page of stored comparisons, newest first.",
    extension=True,
)
THREAD_WORKSPACE_UPDATE = Request(
    "thread/workspace/update",
    lambda: wire.workspaces.ThreadWorkspaceUpdateParams,
    lambda: wire.workspaces.ThreadWorkspaceUpdateResponse,
    "Bring the source's present files into a fork; a conflict lands there, with git's markers.",
    extension=True,
)
THREAD_WORKSPACE_STATUS = Request(
    "thread/workspace/status",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.workspaces.ThreadWorkspaceStatusResponse,
    "What exists only in a workspace, and what depends on it.",
    extension=True,
)
THREAD_WORKSPACE_LEAVE = Request(
    "thread/workspace/leave",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.threads.ThreadHolder,
    "Let a thread whose workspace is gone go on in the folder that it came from.",
    extension=True,
)
THREAD_WORKSPACE_REMOVE = Request(
    "thread/workspace/remove",
    lambda: wire.workspaces.ThreadWorkspaceRemoveParams,
    lambda: wire.workspaces.ThreadWorkspaceRemoveResponse,
    "Remove a fork's files. The thread stays readable.",
    extension=True,
)
THREAD_DIFF = Request(
    "thread/diff",
    lambda: wire.operations.ThreadDiffParams,
    lambda: wire.operations.ThreadDiffResponse,
    "What a turn or a whole thread changed in the files, or how two threads' files differ.",
    extension=True,
)
THREAD_PUSH = Request(
    "thread/push",
    lambda: wire.remotes.ThreadPushParams,
    lambda: wire.remotes.ThreadPushResponse,
    "Send a thread, the history that it inherits and its turns' files to a git remote.",
    extension=True,
)
THREAD_PULL = Request(
    "thread/pull",
    lambda: wire.remotes.ThreadPullParams,
    lambda: wire.remotes.ThreadPullResponse,
    "Fetch a thread from a git remote, to go on with it in a local clone.",
    extension=True,
)
REMOTE_THREAD_LIST = Request(
    "remote/thread/list",
    lambda: wire.remotes.RemoteThreadListParams,
    lambda: wire.remotes.RemoteThreadListResponse,
    "The threads on a git remote.",
    extension=True,
)
REMOTE_THREAD_DELETE = Request(
    "remote/thread/delete",
    lambda: wire.remotes.RemoteThreadDeleteParams,
    lambda: Empty,
    "Take a thread off a git remote.",
    extension=True,
)
THREAD_BLAME = Request(
    "thread/blame",
    lambda: wire.blame.ThreadBlameParams,
    lambda: wire.blame.ThreadBlameResponse,
    "Which turn of which thread wrote each line of a file.",
    extension=True,
)
THREAD_WHY = Request(
    "thread/why",
    lambda: wire.blame.ThreadWhyParams,
    lambda: wire.blame.ThreadWhyResponse,
    "Fork the turn that wrote a line, read-only and with its files, to ask about that line.",
    extension=True,
)
THREAD_REWIND = Request(
    "thread/rewind",
    lambda: wire.operations.ThreadRewindParams,
    lambda: wire.operations.ThreadRewindResponse,
    "Take the files, the conversation or both back to before a turn. The user's edits stay.",
    extension=True,
)
THREAD_REWRITE = Request(
    "thread/rewrite",
    lambda: wire.rewriting.ThreadRewriteParams,
    lambda: wire.rewriting.ThreadRewriteResponse,
    "Make a new thread with turns dropped, squashed or picked, or with secrets redacted.",
    extension=True,
)
THREAD_OPERATION_LIST = Request(
    "thread/operation/list",
    lambda: wire.operations.ThreadOperationListParams,
    lambda: wire.operations.ThreadOperationListResponse,
    "A thread's rewinds, reverts, restores, merges, updates and undos, newest first.",
    extension=True,
)
THREAD_OPERATION_UNDO = Request(
    "thread/operation/undo",
    lambda: wire.operations.ThreadOperationUndoParams,
    lambda: wire.operations.ThreadOperationUndoResponse,
    "Take an operation back. To redo it, undo the undo.",
    extension=True,
)
THREAD_METADATA_UPDATE = Request(
    "thread/metadata/update",
    lambda: wire.threads.ThreadMetadataUpdateParams,
    lambda: wire.threads.ThreadHolder,
    "Change a thread's git information.",
)
THREAD_SUBSCRIBE = Request(
    "thread/subscribe",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.threads.ThreadHolder,
    "Hear a thread's turns without loading it, whichever server runs them.",
    extension=True,
)
THREAD_UNSUBSCRIBE = Request(
    "thread/unsubscribe",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.threads.ThreadUnsubscribeResponse,
    "Stop hearing a thread. With no subscriber left, it is unloaded once idle.",
)
THREAD_INJECT_ITEMS = Request(
    "thread/inject_items",
    lambda: wire.turns.ThreadInjectItemsParams,
    lambda: Empty,
    "Add to what the model is told, without a turn.",
)
TURN_START = Request(
    "turn/start",
    lambda: wire.starting.TurnStartParams,
    lambda: wire.turns.TurnStartResponse,
    "Send input and start a turn.",
)
THREAD_SAMPLE = Request(
    "thread/sample",
    lambda: wire.turns.ThreadSampleParams,
    lambda: wire.turns.ThreadSampleResponse,
    "Ask an idle thread's model one question. Nothing is stored, and no tool runs.",
)
TURN_STEER = Request(
    "turn/steer",
    lambda: wire.turns.TurnSteerParams,
    lambda: wire.turns.TurnSteerResponse,
    "Add input to the running turn.",
)
TURN_INTERRUPT = Request(
    "turn/interrupt",
    lambda: wire.turns.TurnInterruptParams,
    lambda: Empty,
    "Stop the running turn.",
)
MODEL_LIST = Request(
    "model/list",
    lambda: wire.catalog.ModelListParams,
    lambda: wire.catalog.ModelListResponse,
    "A provider's models: those that the config names, then the others; never empty.",
)
MODEL_PROVIDER_LIST = Request(
    "modelProvider/list",
    lambda: Empty,
    lambda: wire.catalog.ModelProviderListResponse,
    "The configured and built-in providers.",
)
GET_AUTH_STATUS = Request(
    "getAuthStatus",
    lambda: Empty,
    lambda: wire.account.GetAuthStatusResponse,
    "The older form of `account/read`, which Codex serves outside its schema.",
    extension=True,
)
ACCOUNT_READ = Request(
    "account/read",
    lambda: Empty,
    lambda: wire.account.GetAccountResponse,
    "Whether the user is logged in, and whether the provider needs that.",
)
ACCOUNT_LOGIN_START = Request(
    "account/login/start",
    lambda: wire.account.LoginAccountParams,
    lambda: wire.account.Account,
    "Store an OpenAI API key.",
)
ACCOUNT_LOGIN_CANCEL = Request(
    "account/login/cancel",
    lambda: Empty,
    lambda: wire.account.CancelLoginAccountResponse,
    "Says that no login is pending.",
)
ACCOUNT_LOGOUT = Request("account/logout", lambda: Empty, lambda: Empty, "Remove the stored key.")
FEATURE_LIST = Request(
    "experimentalFeature/list",
    lambda: wire.features.ExperimentalFeatureListParams,
    lambda: wire.features.ExperimentalFeatureListResponse,
    "Codex's features, and which of them are on here.",
)
FEATURE_ENABLEMENT_SET = Request(
    "experimentalFeature/enablement/set",
    lambda: wire.features.FeatureEnablement,
    lambda: wire.features.FeatureEnablement,
    "Confirms that features which threadfork lacks are off. The others are set in the config.",
)
PROVIDER_CAPABILITIES_READ = Request(
    "modelProvider/capabilities/read",
    lambda: Empty,
    lambda: wire.features.ModelProviderCapabilitiesReadResponse,
    "Whether the config's provider can search the web.",
)
PLUGIN_LIST = Request(
    "plugin/list",
    lambda: Empty,
    lambda: wire.features.PluginListResponse,
    "The plugins on offer: none.",
)
PLUGIN_INSTALLED = Request(
    "plugin/installed",
    lambda: Empty,
    lambda: wire.features.PluginListResponse,
    "The plugins in use: none.",
)
APP_LIST = Request(
    "app/list",
    lambda: Empty,
    lambda: wire.features.AppsListResponse,
    "The hosted apps on offer: none.",
)
APP_INSTALLED = Request(
    "app/installed",
    lambda: Empty,
    lambda: wire.features.AppsInstalledResponse,
    "The hosted apps in use: none.",
)
SKILLS_EXTRA_ROOTS_SET = Request(
    "skills/extraRoots/set",
    lambda: wire.catalog.SkillsExtraRootsSetParams,
    lambda: Empty,
    "Name more folders to find skills in.",
)
SKILLS_CONFIG_WRITE = Request(
    "skills/config/write",
    lambda: wire.catalog.SkillsConfigWriteParams,
    lambda: wire.catalog.SkillsConfigWriteResponse,
    "Switch a skill on or off in config.toml.",
)
PERMISSION_PROFILE_LIST = Request(
    "permissionProfile/list",
    lambda: wire.catalog.PermissionProfileListParams,
    lambda: wire.catalog.PermissionProfileListResponse,
    "The profiles that `permissions` accepts.",
)
SKILLS_LIST = Request(
    "skills/list",
    lambda: wire.catalog.SkillsListParams,
    lambda: wire.catalog.SkillsListResponse,
    "The repository's and the user's skills, and those that cannot be read.",
)
CONFIG_READ = Request(
    "config/read",
    lambda: wire.config.ConfigReadParams,
    lambda: wire.config.ConfigReadResponse,
    "The settings in force and their origins, without secrets.",
)
CONFIG_REQUIREMENTS_READ = Request(
    "configRequirements/read",
    lambda: Empty,
    lambda: wire.config.ConfigRequirementsReadResponse,
    "What the administrator's requirements allow, or null.",
)
CONFIG_VALUE_WRITE = Request(
    "config/value/write",
    lambda: wire.config.ConfigValueWriteParams,
    lambda: wire.config.ConfigWriteResponse,
    "Set or delete one key of config.toml, keeping its comments.",
)
CONFIG_BATCH_WRITE = Request(
    "config/batchWrite",
    lambda: wire.config.ConfigBatchWriteParams,
    lambda: wire.config.ConfigWriteResponse,
    "Make several edits to config.toml: all of them, or none.",
)
FS_READ_FILE = Request(
    "fs/readFile",
    lambda: wire.files.PathHolder,
    lambda: wire.files.FsReadFileResponse,
    "A regular file's bytes.",
)
FS_WRITE_FILE = Request(
    "fs/writeFile",
    lambda: wire.files.FsWriteFileParams,
    lambda: Empty,
    "Create or overwrite a file.",
)
FS_CREATE_DIRECTORY = Request(
    "fs/createDirectory",
    lambda: wire.files.FsCreateDirectoryParams,
    lambda: Empty,
    "Create a directory, by default with its parents.",
)
FS_CREATE_UNIQUE_DIRECTORY = Request(
    "fs/createUniqueDirectory",
    lambda: wire.files.FsCreateUniqueDirectoryParams,
    lambda: wire.files.FsCreateUniqueDirectoryResponse,
    "Create a new directory, with a suffix if the name is taken.",
)
FS_GET_METADATA = Request(
    "fs/getMetadata",
    lambda: wire.files.PathHolder,
    lambda: wire.files.FsGetMetadataResponse,
    "A path's kind, times and size.",
)
FS_READ_DIRECTORY = Request(
    "fs/readDirectory",
    lambda: wire.files.PathHolder,
    lambda: wire.files.FsReadDirectoryResponse,
    "A directory's children, by name.",
)
FS_REMOVE = Request(
    "fs/remove",
    lambda: wire.files.FsRemoveParams,
    lambda: Empty,
    "Remove a file, a link or a directory.",
)
FS_COPY = Request(
    "fs/copy", lambda: wire.files.FsCopyParams, lambda: Empty, "Copy a file, a link or a directory."
)
FS_WATCH = Request(
    "fs/watch",
    lambda: wire.files.FsWatchParams,
    lambda: wire.files.PathHolder,
    "Watch a file, or a directory's direct children.",
)
FS_UNWATCH = Request(
    "fs/unwatch", lambda: wire.files.FsUnwatchParams, lambda: Empty, "End a watch."
)
FUZZY_FILE_SEARCH = Request(
    "fuzzyFileSearch",
    lambda: wire.files.FuzzyFileSearchParams,
    lambda: wire.files.FuzzyFileSearchResponse,
    "The paths that best fit a query, without those that git ignores.",
)
SEARCH_SESSION_START = Request(
    "fuzzyFileSearch/sessionStart",
    lambda: wire.files.FuzzyFileSearchSessionStartParams,
    lambda: Empty,
    "Begin a search whose roots are listed once, for many queries.",
)
SEARCH_SESSION_UPDATE = Request(
    "fuzzyFileSearch/sessionUpdate",
    lambda: wire.files.FuzzyFileSearchSessionUpdateParams,
    lambda: Empty,
    "Give a search session its next query.",
)
SEARCH_SESSION_STOP = Request(
    "fuzzyFileSearch/sessionStop",
    lambda: wire.files.SearchSessionScoped,
    lambda: Empty,
    "End a search session.",
)
THREAD_SETTINGS_UPDATE = Request(
    "thread/settings/update",
    lambda: wire.starting.TurnSettingsParams,
    lambda: Empty,
    "Change the settings of later turns.",
)
COLLABORATION_MODE_LIST = Request(
    "collaborationMode/list",
    lambda: Empty,
    lambda: wire.turns.CollaborationModeListResponse,
    "Default and plan mode.",
)
THREAD_GOAL_SET = Request(
    "thread/goal/set",
    lambda: wire.goals.ThreadGoalSetParams,
    lambda: wire.goals.ThreadGoalSetResponse,
    "Set, change, pause or resume the objective that a thread works towards by itself.",
)
THREAD_GOAL_GET = Request(
    "thread/goal/get",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.goals.ThreadGoalGetResponse,
    "A thread's goal, or null.",
)
THREAD_GOAL_CLEAR = Request(
    "thread/goal/clear",
    lambda: wire.threads.ThreadScoped,
    lambda: wire.goals.ThreadGoalClearResponse,
    "Remove a thread's goal. A running turn goes on to its end.",
)
THREAD_COMPACT_START = Request(
    "thread/compact/start",
    lambda: wire.threads.ThreadScoped,
    lambda: Empty,
    "Start a turn that replaces the model's context with a summary. The history stays whole.",
)
THREAD_SHELL_COMMAND = Request(
    "thread/shellCommand",
    lambda: wire.tools.ThreadShellCommandParams,
    lambda: Empty,
    "Run the user's own command, unconfined, as a turn. The model is told its output.",
)
MCP_SERVER_STATUS_LIST = Request(
    "mcpServerStatus/list",
    lambda: wire.mcp.ListMcpServerStatusParams,
    lambda: wire.mcp.ListMcpServerStatusResponse,
    "The configured MCP servers, with their tools or why they failed.",
)
MCP_RESOURCE_READ = Request(
    "mcpServer/resource/read",
    lambda: wire.mcp.McpResourceReadParams,
    lambda: wire.mcp.McpResourceReadResponse,
    "Read one resource of an MCP server.",
)
MCP_TOOL_CALL = Request(
    "mcpServer/tool/call",
    lambda: wire.mcp.McpServerToolCallParams,
    lambda: wire.mcp.McpServerToolCallResponse,
    "Call an MCP server's tool for the user, with no turn and no approval.",
)
MCP_OAUTH_LOGIN = Request(
    "mcpServer/oauth/login",
    lambda: wire.mcp.McpServerOauthLoginParams,
    lambda: wire.mcp.McpServerOauthLoginResponse,
    "Begin a login to a remote MCP server, and get the page to send the user to.",
)
MCP_RELOAD = Request(
    "config/mcpServer/reload",
    lambda: Empty,
    lambda: Empty,
    "Give loaded threads the MCP servers that the config has now, and retry those that failed.",
)
HOOKS_LIST = Request(
    "hooks/list",
    lambda: wire.hooks.HooksListParams,
    lambda: wire.hooks.HooksListResponse,
    "The hooks of a folder or a thread, and whether each is trusted.",
)
REVIEW_START = Request(
    "review/start",
    lambda: wire.tools.ReviewStartParams,
    lambda: wire.tools.ReviewStartResponse,
    "Start a turn that reviews a change, in a read-only sandbox.",
)
THREAD_BACKGROUND_TERMINALS_LIST = Request(
    "thread/backgroundTerminals/list",
    lambda: wire.tools.ThreadBackgroundTerminalsListParams,
    lambda: wire.tools.ThreadBackgroundTerminalsListResponse,
    "The agent's commands that are still running.",
)
THREAD_BACKGROUND_TERMINALS_TERMINATE = Request(
    "thread/backgroundTerminals/terminate",
    lambda: wire.tools.ThreadBackgroundTerminalsTerminateParams,
    lambda: wire.tools.ThreadBackgroundTerminalsTerminateResponse,
    "End one background terminal.",
)
THREAD_BACKGROUND_TERMINALS_CLEAN = Request(
    "thread/backgroundTerminals/clean",
    lambda: wire.threads.ThreadScoped,
    lambda: Empty,
    "End all background terminals.",
)
COMMAND_EXEC = Request(
    "command/exec",
    lambda: wire.commands.CommandExecParams,
    lambda: wire.commands.CommandExecResponse,
    "Run a command in the sandbox, outside any turn. The reply comes when it exits.",
)
COMMAND_EXEC_WRITE = Request(
    "command/exec/write",
    lambda: wire.commands.CommandExecWriteParams,
    lambda: Empty,
    "Write to the stdin of a `command/exec` process, or close it.",
)
COMMAND_EXEC_TERMINATE = Request(
    "command/exec/terminate",
    lambda: wire.commands.CommandExecTerminateParams,
    lambda: Empty,
    "Kill a `command/exec` process.",
)
COMMAND_EXEC_RESIZE = Request(
    "command/exec/resize",
    lambda: wire.commands.CommandExecResizeParams,
    lambda: Empty,
    "Resize a `command/exec` terminal.",
)

COMMAND_APPROVAL = ServerRequest(
    "item/commandExecution/requestApproval",
    lambda: wire.tools.CommandExecutionRequestApprovalParams,
    lambda: wire.tools.ApprovalResponse,
    "May this command run?",
)
FILE_CHANGE_APPROVAL = ServerRequest(
    "item/fileChange/requestApproval",
    lambda: wire.tools.FileChangeRequestApprovalParams,
    lambda: wire.tools.ApprovalResponse,
    "May this patch be applied?",
)
MCP_ELICITATION = ServerRequest(
    "mcpServer/elicitation/request",
    lambda: wire.mcp.McpServerElicitationRequestParams,
    lambda: wire.mcp.McpServerElicitationRequestResponse,
    "May this MCP tool be called? Or an MCP server's own question.",
)
REQUEST_USER_INPUT = ServerRequest(
    "item/tool/requestUserInput",
    lambda: wire.questions.ToolRequestUserInputParams,
    lambda: wire.questions.ToolRequestUserInputResponse,
    "Put the model's questions to the user.",
)
TOOL_CALL = ServerRequest(
    "item/tool/call",
    lambda: wire.tools.DynamicToolCallParams,
    lambda: wire.tools.DynamicToolCallResponse,
    "Run one of the thread's `dynamicTools`.",
)

THREAD_STARTED = Notification(
    "thread/started", lambda: wire.threads.ThreadHolder, "A thread was started or forked."
)
THREAD_STATUS_CHANGED = Notification(
    "thread/status/changed",
    lambda: wire.threads.ThreadStatusChangedNotification,
    "A thread was loaded or unloaded, or a turn began or ended.",
)
THREAD_NAME_UPDATED = Notification(
    "thread/name/updated", lambda: wire.threads.ThreadNameUpdatedNotification, "A thread was named."
)
THREAD_ARCHIVED = Notification(
    "thread/archived", lambda: wire.threads.ThreadScoped, "A thread was archived."
)
THREAD_UNARCHIVED = Notification(
    "thread/unarchived", lambda: wire.threads.ThreadScoped, "A thread was unarchived."
)
THREAD_REVERTED = Notification(
    "thread/reverted", lambda: wire.threads.ThreadScoped, "A thread was reverted."
)
THREAD_SETTINGS_UPDATED = Notification(
    "thread/settings/updated",
    lambda: wire.turns.ThreadSettingsUpdatedNotification,
    "The settings, after an update or a turn has changed them.",
)
THREAD_CLOSED = Notification(
    "thread/closed",
    lambda: wire.threads.ThreadScoped,
    "A thread was unloaded for want of subscribers.",
)
THREAD_TOKEN_USAGE_UPDATED = Notification(
    "thread/tokenUsage/updated",
    lambda: wire.turns.ThreadTokenUsageUpdatedNotification,
    "Token counts and `costUsd`, after a model's response, a resume or a fork.",
)
THREAD_FORK_REQUESTED = Notification(
    "thread/fork/requested",
    lambda: wire.opening.ThreadForkRequestedNotification,
    "A fork was asked for.",
    extension=True,
)
THREAD_FORKED = Notification(
    "thread/forked",
    lambda: wire.opening.ThreadForkedNotification,
    "A fork was made.",
    extension=True,
)
THREAD_FORK_FAILED = Notification(
    "thread/fork/failed",
    lambda: wire.opening.ThreadForkFailedNotification,
    "A fork was refused.",
    extension=True,
)
THREAD_DELETED = Notification(
    "thread/deleted", lambda: wire.threads.ThreadScoped, "A thread was deleted."
)
THREAD_WORKSPACE_MERGED = Notification(
    "thread/workspace/merged",
    lambda: wire.workspaces.ThreadWorkspaceMergedNotification,
    "A fork's work was merged into its source.",
    extension=True,
)
TRY_UPDATED = Notification(
    "try/updated",
    lambda: wire.tries.ComparisonHolder,
    "A running comparison has changed, or has ended.",
    extension=True,
)
THREAD_WORKSPACE_REMOVED = Notification(
    "thread/workspace/removed",
    lambda: wire.workspaces.ThreadWorkspace,
    "A fork's files were removed.",
    extension=True,
)
TURN_STARTED = Notification("turn/started", lambda: wire.turns.TurnNotification, "A turn began.")
TURN_COMPLETED = Notification(
    "turn/completed", lambda: wire.turns.TurnNotification, "A turn ended, and is on disk."
)
ITEM_STARTED = Notification(
    "item/started", lambda: wire.items.ItemStartedNotification, "An item began."
)
ITEM_COMPLETED = Notification(
    "item/completed", lambda: wire.items.ItemCompletedNotification, "An item in its final form."
)
AGENT_MESSAGE_DELTA = Notification(
    "item/agentMessage/delta",
    lambda: wire.items.AgentMessageDeltaNotification,
    "More of an answer.",
)
HOOK_STARTED = Notification("hook/started", lambda: wire.hooks.HookNotification, "A hook began.")
HOOK_COMPLETED = Notification(
    "hook/completed", lambda: wire.hooks.HookNotification, "A hook ended, and this is what it said."
)
MCP_STARTUP_STATUS_UPDATED = Notification(
    "mcpServer/startupStatus/updated",
    lambda: wire.mcp.McpServerStatusUpdatedNotification,
    "One of a thread's MCP servers is starting, is ready or has failed.",
)
MCP_OAUTH_LOGIN_COMPLETED = Notification(
    "mcpServer/oauthLogin/completed",
    lambda: wire.mcp.McpServerOauthLoginCompletedNotification,
    "A login to an MCP server has ended.",
)
PLAN_DELTA = Notification(
    "item/plan/delta", lambda: wire.items.PlanDeltaNotification, "More of a proposed plan."
)
RAW_RESPONSE_ITEM_COMPLETED = Notification(
    "rawResponseItem/completed",
    lambda: wire.turns.RawResponseItemCompletedNotification,
    "With `experimentalRawEvents`: the model's context gained an item.",
)
RAW_RESPONSE_COMPLETED = Notification(
    "rawResponse/completed",
    lambda: wire.turns.RawResponseCompletedNotification,
    "With `experimentalRawEvents`: one response of the model ended.",
)
THREAD_GOAL_UPDATED = Notification(
    "thread/goal/updated",
    lambda: wire.goals.ThreadGoalUpdatedNotification,
    "A thread's goal, after a change or a resume.",
)
THREAD_GOAL_CLEARED = Notification(
    "thread/goal/cleared", lambda: wire.threads.ThreadScoped, "A thread's goal was removed."
)
REASONING_SUMMARY_PART_ADDED = Notification(
    "item/reasoning/summaryPartAdded",
    lambda: wire.items.ReasoningSummaryPartAddedNotification,
    "A new part of a reasoning summary began.",
)
REASONING_SUMMARY_TEXT_DELTA = Notification(
    "item/reasoning/summaryTextDelta",
    lambda: wire.items.ReasoningSummaryTextDeltaNotification,
    "More of a reasoning summary.",
)
REASONING_TEXT_DELTA = Notification(
    "item/reasoning/textDelta",
    lambda: wire.items.ReasoningTextDeltaNotification,
    "More raw reasoning.",
)
COMMAND_OUTPUT_DELTA = Notification(
    "item/commandExecution/outputDelta",
    lambda: wire.tools.CommandExecutionOutputDeltaNotification,
    "More of a command's output.",
)
COMMAND_EXEC_OUTPUT_DELTA = Notification(
    "command/exec/outputDelta",
    lambda: wire.commands.CommandExecOutputDeltaNotification,
    "More output of a `command/exec` that streams.",
)
TERMINAL_INTERACTION = Notification(
    "item/commandExecution/terminalInteraction",
    lambda: wire.tools.TerminalInteractionNotification,
    "The agent typed into a running command, or waits for it.",
)
TURN_DIFF_UPDATED = Notification(
    "turn/diff/updated",
    lambda: wire.tools.TurnDiffUpdatedNotification,
    "All that the turn's patches changed.",
)
TURN_PLAN_UPDATED = Notification(
    "turn/plan/updated", lambda: wire.tools.TurnPlanUpdatedNotification, "The agent's plan."
)
SERVER_REQUEST_RESOLVED = Notification(
    "serverRequest/resolved",
    lambda: wire.tools.ServerRequestResolvedNotification,
    "A request from the server was answered or withdrawn.",
)
ERROR = Notification(
    "error", lambda: wire.turns.ErrorNotification, "A turn met an error, and may retry."
)
WARNING = Notification(
    "warning", lambda: wire.session.WarningNotification, "Something to show the user."
)
CONFIG_WARNING = Notification(
    "configWarning",
    lambda: wire.session.ConfigWarningNotification,
    "The config is invalid or names no model.",
)
ACCOUNT_LOGIN_COMPLETED = Notification(
    "account/login/completed",
    lambda: wire.account.AccountLoginCompletedNotification,
    "This client's login has succeeded.",
)
ACCOUNT_UPDATED = Notification(
    "account/updated", lambda: wire.account.AccountUpdatedNotification, "A client logged in or out."
)
SKILLS_CHANGED = Notification(
    "skills/changed", lambda: Empty, "A client changed the folders of skills, or switched a skill."
)
FS_CHANGED = Notification(
    "fs/changed", lambda: wire.files.FsChangedNotification, "A watched path changed."
)
SEARCH_SESSION_UPDATED = Notification(
    "fuzzyFileSearch/sessionUpdated",
    lambda: wire.files.FuzzyFileSearchSessionUpdatedNotification,
    "The matches for a session's latest query.",
)
SEARCH_SESSION_COMPLETED = Notification(
    "fuzzyFileSearch/sessionCompleted",
    lambda: wire.files.SearchSessionScoped,
    "No more matches will come for that query.",
)

# What only Codex's vendor can provide, by the prefix of its methods. One in REQUESTS is served.
VENDOR_SERVICES = {
    "account/": "ChatGPT accounts, billing and usage",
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
