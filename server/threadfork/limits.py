"""Every bound in the server. `docs/protocol.md` lists those that a client can meet."""

KIB = 1024
MIB = 1024 * KIB

# The wire
MESSAGE_BYTES = 64 * MIB
JSON_DEPTH = 128
REQUESTS_IN_FLIGHT = 1024
OUTBOX_BYTES = 4 * MIB  # queued for a client before the server waits for it
SHUTDOWN_FLUSH_SECONDS = 1.5  # clients kill a server two seconds after asking it to stop
PAGE_DEFAULT = 25
PAGE_MAX = 1000

# Threads
NAME_BYTES = 1024  # as JSON, so that a fork's file stays under 4 KiB
LABEL_CHARS = 64  # a client's name or a thread's source, as stored
PREVIEW_CHARS = 1000
IMAGE_BYTES = 20 * MIB
ATTACHMENT_BYTES = 64 * MIB  # all the local files of one input
SKILL_INPUT_BYTES = 1 * MIB

# The store
INLINE_SETTINGS_BYTES = 1024  # past this, the largest settings move to blobs
REFERENCE_FALLBACKS = 3  # further ancestors that a reference names, in case its parent is lost
HISTORY_CACHE_BYTES = 64 * MIB  # of stored lines
INDEX_BUSY_SECONDS = 5.0
INDEX_ATTEMPTS = 5
RACY_FOLDER_NS = 2_000_000_000  # a folder's time this recent may hide a second change

# Config
CONFIG_BYTES = 4 * MIB
CONFIG_LOCK_SECONDS = 10.0
CONFIG_KEY_DEPTH = 32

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
SSE_EVENT_BYTES = 64 * MIB
ANSWER_CHARS = 32 * MIB
ERROR_BODY_BYTES = 64 * KIB
ERROR_TEXT_CHARS = 1000

# Sockets
SOCKET_CLIENTS = 256
SOCKET_HANDSHAKE_SECONDS = 10.0
SOCKET_STALL_SECONDS = 5.0  # for a client that is OUTBOX_BYTES behind to read anything at all
SOCKET_BACKLOG_BYTES = 256 * MIB  # behind, for a client that reads, but too slowly
SOCKET_LINGER_SECONDS = 0.5  # for a client to hang up after our last byte
ACCEPT_RETRY_SECONDS = 0.5
TOKEN_FILE_BYTES = 4 * KIB
