"""Every bound in the server. `docs/protocol.md` lists those that a client can meet."""

KIB = 1024
MIB = 1024 * KIB

BYTES_PER_TOKEN = 4  # the estimate, wherever no provider has counted
ENTRY_BYTES = 16  # in that estimate, what frames one message, call or result
IMAGE_TOKENS = 1500

# The wire
MESSAGE_BYTES = 64 * MIB
MESSAGE_COPIES = 12  # a large request is served only if this many copies of it fit in memory
JSON_DEPTH = 128
REQUESTS_IN_FLIGHT = 1024
OUTBOX_BYTES = 4 * MIB  # queued for a client before the server waits for it
STALL_SECONDS = 5.0  # for a client that is OUTBOX_BYTES behind to read anything at all
SHUTDOWN_FLUSH_SECONDS = 1.5  # clients kill a server two seconds after asking it to stop
WORKER_STACK_BYTES = 1 * MIB  # forty workers of the usual 8 MiB would exhaust a memory cap
WORKER_ATTEMPTS = 200
WORKER_RETRY_SECONDS = 0.05
BULK_BATCH = 50  # turns that are encoded at once; with more, a worker does it
JOINED_BYTES = 1 * MIB  # messages that wait are joined for one write, up to this size each
PIPE_BYTES = 1 * MIB  # a long history leaves sooner through a wide pipe
PAGE_DEFAULT = 25
PAGE_MAX = 1000

# Sub-agents
AGENTS_RUNNING = 50  # below one thread at any depth, by default
AGENT_DEPTH = 2  # by default
AGENTS_OPEN = 200  # loaded below one thread, running or not
AGENTS_LISTED = 50  # the latest, of which a model is told as its turn begins
AGENT_NAME_CHARS = 48
AGENT_WAIT_MS = 300_000  # by default
AGENT_WAIT_MAX_MS = 3_600_000

# Threads
NAME_BYTES = 1024  # as JSON, so that a fork's file stays under 4 KiB
LABEL_CHARS = 64  # a client's name or a thread's source, as stored
PREVIEW_CHARS = 1000
IMAGE_BYTES = 20 * MIB
ATTACHMENT_BYTES = 64 * MIB  # all the local files of one input
PROJECT_DOC_BYTES = 16 * MIB  # the most that `project_doc_max_bytes` may allow
SKILL_INPUT_BYTES = 1 * MIB
SKILLS_LISTED = 100
UNLOADED_CONFIGS = 1024  # threads whose request's config is remembered for a resume
EPHEMERAL_GRACE_SECONDS = 600  # for a client that has lost its connection to come back
COMPACTION_TRIES = 3
COMPACT_AT_PERCENT = 90  # of the window
COMPACT_GAIN_PERCENT = 10  # of the context: if less could go, an unasked compaction is no use
FORK_WINDOW_PERCENT = 80
TURN_STEPS = 500  # responses of the model in one turn, by default
SAME_FAILING_CALLS = 6  # with no call between them that worked, and the turn is stopped
CLI_SILENT_PIPE_SECONDS = 3
MERGED_FILES_LISTED = 200
SUMMARY_BYTES = 256 * KIB  # of a turn that sums up others
SUMMARY_EXCERPT_BYTES = 8 * KIB  # of their prompts or answers that such a turn quotes
SUMMARY_SECONDS = 600
FORK_TOKENS = 100_000  # the size guard's limit when the window is unknown
GOAL_CHARS = 4000
GOAL_TURNS = 100  # that a goal starts in a row, before it pauses for the user
GOAL_IDLE_TURNS = 3  # of those in a row with no tool call
GOAL_LAST_STEPS = 5  # that a turn gets to wrap up, once its goal's budget is spent
QUESTIONS_ASKED = 10  # by the model, at once

# Tries
TRY_FORKS = 16
TRY_USUAL_FORKS = 3
TRY_ROUNDS = 20
TRY_CHECK_SECONDS = 600
TRY_CHECK_OUTPUT_BYTES = 16 * KIB
TRY_CHECK_SCRIPTS = 100  # scripts and tasks that are read to learn what a check runs
TRY_CHECK_SCRIPT_BYTES = 256 * KIB
TRY_PROGRESS_SECONDS = 0.25  # between looks at what the running turns are doing

# The store
INLINE_SETTINGS_BYTES = 1024  # past this, the largest settings move to blobs
REFERENCE_FALLBACKS = 3  # further ancestors that a reference names, in case its parent is lost
INLINE_OUTPUT_CHARS = 8 * KIB  # past this, a tool's output moves to a blob
HISTORY_CACHE_BYTES = 64 * MIB  # of stored lines
RECENT_ROLLOUTS = 128  # outlines that are kept decoded
CHANGE_LOG_BYTES = 256 * KIB
CHANGE_LOG_TICK_SECONDS = 0.5
HAND_OVER_SECONDS = 5  # for another server to give up an idle thread
PEER_POLL_SECONDS = 0.05  # while we wait for that, or follow its turn
FOLLOWED_TURNS = 5  # of those that another server finished between two looks, the last are told
INDEX_BUSY_SECONDS = 5.0
INDEX_BATCH = 250  # rows in one transaction or query, for which every reader waits
READ_AHEAD_RECORDS = 100  # fewer are read turn by turn
READ_AHEAD_BYTES = 256 * KIB
INDEX_RECHECK_PAGES = 2000  # a larger index has its integrity checked once a process
INDEX_ATTEMPTS = 5
RACY_FOLDER_NS = 2_000_000_000  # a folder's time this recent may hide a second change

# Tools
TOOL_OUTPUT_BYTES = 64 * KIB
TOOL_NAME_CHARS = 64
TOOL_IMAGES = 8  # in one result
MCP_TOOLS_OFFERED = 20  # past this, the model searches for the ones that it needs
TOOL_SEARCH_DEFAULT = 5
TOOL_SEARCH_MAX = 20
TOOLS_SELECTED = 64  # the oldest selection makes room; APIs take about 128 tools

# Commands
USER_COMMAND_TIMEOUT_MS = 3_600_000
TERMINALS = 32  # of one thread
CLIENT_COMMANDS = 64  # run by `command/exec` on one connection
COMMAND_LABELLED_CHARS = 4096  # a longer line is not sorted into reads and searches
COMMAND_YIELD_MS = 10_000  # before a command goes on in the background
COMMAND_INPUT_YIELD_MS = 250
COMMAND_YIELD_MAX_MS = 300_000
COMMAND_HEADER_BYTES = 512  # kept free in a result, for what is said about the process
COMMAND_READ_BYTES = 64 * KIB
COMMAND_READ_PAUSE_SECONDS = 0.001  # after a full read, so that a flood leaves time for the rest
COMMAND_DRAIN_BYTES = 1 * MIB  # read after a process has exited: the most that a pipe can hold
COMMAND_DELTA_CHARS = 16 * KIB
COMMAND_DELTA_SECONDS = 0.02  # output within this time shares a delta
COMMAND_STREAMED_CHARS = 1 * MIB  # in the deltas of one call
COMMAND_REAP_SECONDS = 1.0
CLIENT_COMMAND_TIMEOUT_MS = 10_000
CLIENT_COMMAND_OUTPUT_BYTES = 1 * MIB  # of each stream, unless the client says otherwise
CLIENT_COMMAND_BUFFER_BYTES = 4 * MIB  # of each stream: escaped as JSON, both still fit a message
CLIENT_COMMAND_GRACE_SECONDS = 0.5  # to finish once the client's input has ended
SANDBOX_PROBE_SECONDS = 10.0
SANDBOX_TEMPORARY_BYTES = 512 * MIB  # of memory, for a command with no temporary folder
PLACEHOLDER_ATTEMPTS = 100
LINK_HOPS = 40
LISTED_FOLDERS = 100_000  # whose subfolders are remembered, in the search for nested repositories
COVERED_ENTRIES = 2000  # in a larger folder, a hidden file gets a mount of its own instead
PROFILE_BYTES = 1 * MIB  # of a shell's profile that is searched for secrets
PROFILE_FILES = 200  # profiles, and the files that they read
BROKERED_CALLS = 256  # of one command, that wait to connect or to send; more wait their turn
BROKERED_MESSAGE_BYTES = 8 * MIB
BROKERED_CONTROL_BYTES = 128 * KIB
GIT_POINTER_BYTES = 8 * KIB
SAVED_PREFIX_CHARS = 200  # a longer one is not offered as a rule, since a dialog may cut it

# Patches and MCP
PATCH_FILE_BYTES = 16 * MIB
PATCH_TOTAL_BYTES = 64 * MIB  # of all the files that one patch reads
PATCH_QUOTED_CHARS = 200  # of one line, in an error
PATCH_ALIGNED_CHARS = 1000  # of a retyped line whose typographic marks are kept
TURN_DIFF_FREE_CHARS = 16 * KIB  # until this much is sent, every patch sends the turn's diff
DIFF_FINE_CELLS = 10_000  # old lines times new, past which repetitive text is replaced whole
MCP_WAIT_SECONDS = 5.0  # the longest that a turn or a status waits for a server
MCP_STOP_SECONDS = 0.25  # for each step: closing a server's input, SIGTERM, ending its session
MCP_RETRY_BASE_SECONDS = 5.0  # the first retry is free
MCP_RETRY_MAX_SECONDS = 300.0
MCP_STABLE_SECONDS = 60.0  # a server that stays up this long has its failures forgotten
MCP_RELIST_SECONDS = 0.1  # between lists, however often a server announces a change
MCP_LOGIN_SECONDS = 300  # for the user to log in, unless the request says
MCP_CALLBACK_BYTES = 16 * KIB  # of the request that the browser comes back with
MCP_MESSAGE_BYTES = 64 * MIB
MCP_QUEUED_MESSAGES = 1024
MCP_LIST_PAGES = 1000
MCP_LIST_ITEMS = 10_000
MCP_DESCRIPTION_BYTES = 8 * KIB
MCP_STDERR_BYTES = 16 * KIB  # the tail that is kept
MCP_STDERR_SHOWN_CHARS = 500

# Hooks
HOOK_SECONDS = 600  # unless it has a `timeout`
HOOK_HURRIED_SECONDS = 3  # the most for one that an interrupt or an exit waits for
HOOK_REPLY_SECONDS = 10  # that the reply to `turn/start` waits for hooks to pass its prompt
HOOK_OUTPUT_BYTES = MIB
HOOK_CONTEXT_TOKENS = 2500  # of what one hook tells the model, unless it has a limit of its own

# Config
GIT_INFO_CHARS = 256  # of a branch or a URL that is read for a thread
API_KEY_BYTES = 4096
SKILL_ROOTS = 256  # that a client may add
CONFIG_BYTES = 4 * MIB
CONFIG_LOCK_SECONDS = 10.0
CONFIG_KEY_DEPTH = 32
RULES_STEPS = 1_000_000  # to evaluate one file; a plain rule takes about 25
RULES_STEP_CHARS = 16  # of a string, that count as one step
RULES_FILES_CACHED = 32
RULES_JUDGED_CHARS = 2 * MIB  # of one command line, with all that is nested in it

# Files
FILE_READ_BYTES = 47 * MIB  # as base64, this fits one message
FOLDER_ENTRIES = 100_000
UNIQUE_NAME_BYTES = 218  # leaves room for a UUID within a name's 255 bytes
UNIQUE_NUMBERS = 100  # suffixes that are tried before a UUID
UNIQUE_CHILDREN = 16
WATCHES = 64  # on a connection; each holds a thread, and on Linux an inotify instance
WATCH_STEP_MS = 50
WATCH_BATCH_MS = 200
SEARCH_SESSIONS = 16  # on a connection
SEARCH_ROOTS = 32
SEARCH_QUERY_CHARS = 256
SEARCH_PATHS = 200_000  # under each root
SEARCH_LISTING_SECONDS = 5.0  # for each root
SEARCH_GIT_BYTES = 64 * MIB
SEARCH_SHORTLIST = 1000
SEARCH_RESULTS = 50
SKILL_DEPTH = 6
SKILL_FOLDERS = 2000  # under each place that is searched
FRONT_MATTER_BYTES = 64 * KIB

# Model providers
CONNECT_SECONDS = 15.0
RETRIES_MAX = 100
RETRY_BASE_SECONDS = 0.2
RETRY_MAX_SECONDS = 60.0
RETRY_BUSY_SECONDS = 2.0  # tripled each time, so that four retries outlast a per-minute limit
RETRY_ASKED_SECONDS = 120.0  # the longest wait that a provider may ask for
BAD_ANSWER_RETRIES = 2  # each is paid for in full
MENDS = 12  # of one request
CULPRIT_REQUESTS = 48  # after which a refused part of a history is no longer halved
CUTS_REMEMBERED = 4096  # for one model
MODELS_REMEMBERED = 256
ASK_SERVER_SECONDS = 3.0
ASK_SERVER_BYTES = 16 * MIB
LEAST_WINDOW = 2048  # a smaller figure in an error is not believed
LEAST_OUTPUT_TOKENS = 1024  # asked for even when the window seems to be full
ONE_TEXT_PERCENT = 80  # of the room in the window, past which one text is cut down
UNCUT_TEXT_BYTES = 8 * KIB
IMAGE_SIDE = 8000  # pixels, past which an image is scaled down
IMAGE_SCALED_SIDE = 2000
IMAGE_PIXELS = 256_000_000  # the most that are decoded
ERROR_DEPTH = 8  # of an error's JSON that is read
SSE_EVENT_BYTES = 64 * MIB
ANSWER_CHARS = 32 * MIB
ERROR_BODY_BYTES = 64 * KIB
ERROR_TEXT_CHARS = 1000
MESSAGES_OUTPUT_TOKENS = 32_000  # that API requires a limit; every Claude since 4 allows this one
MESSAGES_IMAGE_CHARS = 5 * MIB  # of base64
MESSAGES_FEW_IMAGES = 20  # with more in a request, none may pass IMAGE_SCALED_SIDE
WEB_SEARCHES = 5  # in one response of the Messages API, which would pause after ten

# Sockets
SOCKET_CLIENTS = 256
SOCKET_HANDSHAKE_SECONDS = 10.0
SOCKET_BACKLOG_BYTES = 256 * MIB  # behind, for a client that reads, but too slowly
SOCKET_LINGER_SECONDS = 0.5  # for a client to hang up after our last byte
ACCEPT_RETRY_SECONDS = 0.5
TOKEN_FILE_BYTES = 4 * KIB

# Requests that are kept encoded
CONTEXT_CACHE_BYTES = HISTORY_CACHE_BYTES  # mostly the same records as in that cache
CONTEXT_CACHE_MIN_RECORDS = 100  # a context of no more than these is not kept

# Workspaces and snapshots
GIT_SECONDS = 900.0  # for one git process
GIT_LOCK_MS = 5000  # that git waits for a ref which another process is writing
GIT_ERROR_CHARS = 1000
SNAPSHOT_FILE_BYTES = 10_000_000  # of an untracked file
SNAPSHOT_LEFT_OUT = 20  # paths that one snapshot names
BLAME_FOLDERS = 16  # those last at work, in which a commit's lines are looked for
BLAME_QUOTED_CHARS = 1000  # of the line that `thread/why` asks about
SNAPSHOT_ATTEMPTS = 3  # files change while git reads them
SNAPSHOT_NOTICE_BYTES = 200_000_000  # to copy at once, from which the user is told of the wait
SNAPSHOT_PLAIN_BYTES = 1_000_000_000  # to copy at once from a folder outside git
SNAPSHOT_PLAIN_FILES = 100_000
REMOVAL_RECENT_THREADS = 500  # among which it looks for another server's running turns
WORKSPACE_NAME_CHARS = 48
WORKSPACE_NAME_NUMBERS = 1000  # suffixes that are tried before a random one
WORKSPACE_INCLUDE_BYTES = 256 * KIB  # of `.worktreeinclude`
WORKSPACE_SCRIPT_BYTES = 4 * MIB  # of a dependency's file whose paths are rewritten
WORKSPACE_SETUP_SECONDS = 600
WORKSPACE_SETUP_OUTPUT_BYTES = 2 * KIB  # in the warning about a setup that failed
WORKSPACE_PATHS_NAMED = 20  # in one message
WORKSPACE_DIFF_BYTES = 4 * MIB
WORKSPACE_PATCH_BYTES = 32 * MIB  # of an exact patch
CONFLICTS_SHOWN = 100  # with their hunks, in one reply
CONFLICT_CHARS = 16_000  # of one file's hunks
IGNORED_FOLDER_FILES = 1000  # that a rewind looks at, to say whether such a folder has changed
WORKSPACE_CHANGES = 10_000  # files or conflicts that one reply lists

# The doctor
DOCTOR_PROBE_SECONDS = 10  # for the provider to answer, and for git
DOCTOR_NAMED_AT_MOST = 5  # of the threads, lines or files in one message
DOCTOR_DRAFT_SECONDS = 3600  # after which a draft that no lock covers is taken for a leftover

# Push and pull
REMOTE_BYTES = 2_000_000_000  # of one fetch, and of a pulled thread's turns
REMOTE_FILE_BYTES = 10_000_000_000  # of all the versions of its files
REMOTE_LISTING_BYTES = 64 * MIB  # of the list of those: about 400,000
REMOTE_COMMITS = 200_000  # its turns, or its snapshots
REMOTE_HEAD_BYTES = 64 * KIB
REMOTE_RELATIVES = 8  # in which a push or a pull looks for shared history
REMOTE_SILENCE_SECONDS = 60  # of an HTTP host

# Import
IMPORT_LINE_BYTES = 256 * MIB
IMPORT_UNPACKED_BYTES = 16 * KIB * MIB  # of a compressed file
IMPORT_HEAD_BYTES = 64 * KIB  # in which a conversation's first line must begin
IMPORT_HEAD_LINES = 20  # that may stand before it
IMPORT_SIDE_FILE_BYTES = 20 * MIB  # of a tool's output or an image that a source keeps apart
IMPORT_RECENT_CHARS = 64 * KIB  # of messages that stand in for an encrypted summary
IMPORT_KINDS = 200  # of records that were passed over, counted apart for one source
IMPORT_DATABASE_WAIT_SECONDS = 5  # for another program's lock
IMPORT_PROGRESS_BYTES = 1 * MIB  # read between two reports
IMPORT_KEYS_PER_NOTE = 4096  # of turns, in one `origin` note
STAGED_SMALL_BYTES = 64 * KIB
STAGED_INLINE_CHARS = 64 * KIB  # more than in a live turn: a file for each output is slow in bulk
STAGED_UNSYNCED_BLOBS = 256
STAGED_SYNCING_THREADS = 16  # a file system commits the syncs that wait together as one

# Search of threads
FIND_QUERY_CHARS = 1024
FIND_QUERY_TRIGRAMS = 64  # asked of the index; the text of each candidate is checked in any case
FIND_SHORT_WORDS = 4  # of one or two characters, that are asked of the index
FIND_SHORT_WORD_HITS = 10_000  # past this, such a word is too common to narrow a search
FIND_FEW_CANDIDATES = 100  # not worth narrowing further
FIND_SNIPPET_BEFORE_CHARS = 48
FIND_SNIPPET_AFTER_CHARS = 96
FIND_STEP_SECONDS = 0.5  # of indexing, after which it is saved and a caller may give up
FIND_BATCH_BYTES = 4 * MIB  # of one rollout, read at a time
FIND_LOCK_SECONDS = 60.0

# Rewriting a history, and the model's recall of it
REDACT_SECRETS = 100  # in one rewrite
REDACT_CHARS = 64 * KIB  # of them all
RECALL_HITS = 10  # turns in the result of one search
RECALL_EXCERPT_CHARS = 400  # of each
RECALL_CHARS = 8000  # of a turn, read in one call

# The Agent Client Protocol
ACP_LIVE_OUTPUT_CHARS = 2000  # the end of a running command's output, which each update repeats
ACP_MODEL_LIST_SECONDS = 3  # for a provider to list its models, as a session opens
ACP_PAGE = 100  # sessions in a page of the list, and turns that a load reads at once
ACP_TITLE_CHARS = 120

# The command line
CLI_CANDIDATES = 8  # threads named in the error for an ambiguous name
CLI_COLUMN_CELLS = 36  # the narrowest column of `try`; more attempts go on in another row
CLI_COMPARED_ANSWER_LINES = 30
CLI_COMPARED_DIFF_LINES = 40
CLI_COMPLETIONS = 200  # the most recent threads that the shell is offered
CLI_HISTORY_BYTES = MIB  # of the chat's earlier messages; then the older half goes
CLI_LISTED_IN_CHAT = 20  # threads
CLI_MENU_ROWS = 8  # of completions
CLI_OUTPUT_LINES = 6  # of a command's output or a patch, unless all is asked for
CLI_PREVIEW_CELLS = 160
CLI_PROMPT_BYTES = 32 * MIB  # from standard input
CLI_RECAP_TURNS = 3  # shown when a chat goes on in a thread
CLI_REWRITE_DIFFS = 100  # the last turns, whose commands' changes a rewrite's list shows
CLI_SHORT_ID_CHARS = 8
CLI_SHOWN_PAGE = 100  # turns; the first are on the screen while the rest are read
CLI_STATUS_SECONDS = 0.1  # between updates of a streamed answer and the status line
CLI_AGENT_NAME_CELLS = 24
CLI_TITLE_CELLS = 50
CLI_TREE_DEPTH = 24  # levels of indentation
CLI_TYPING_PAUSE_SECONDS = 1  # an approval waits for this much rest in the middle of a message
