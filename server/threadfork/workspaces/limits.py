"""The bounds of workspaces and snapshots."""

from threadfork.limits import KIB, MIB

GIT_SECONDS = 900.0  # for one git process
GIT_LOCK_MS = 5000  # that git waits for a ref which another process is writing
GIT_ERROR_CHARS = 1000
SNAPSHOT_FILE_BYTES = 10_000_000  # of an untracked file
SNAPSHOT_LEFT_OUT = 20  # paths that one snapshot names
SNAPSHOT_ATTEMPTS = 3  # files change while git reads them
SNAPSHOTS_REMEMBERED = 256  # folders whose last tree is kept in memory
STALE_INDEX_SECONDS = 86_400  # after which a private index is a crashed process's
WORKSPACE_NAME_CHARS = 48
WORKSPACE_NAME_NUMBERS = 1000  # suffixes that are tried before a random one
WORKSPACE_INCLUDE_BYTES = 256 * KIB  # of `.worktreeinclude`
WORKSPACE_PATHS_NAMED = 20  # in one message
WORKSPACE_DIFF_BYTES = 4 * MIB
WORKSPACE_CHANGES = 10_000  # files or conflicts that one reply lists
