"""The bounds of this package."""

from threadfork.limits import KIB, MIB

ENCODED_BYTES = 64 * MIB  # of requests that are kept for the next ones, all families together
ENCODED_FAMILIES = 64
ENCODED_SECONDS = 900  # an older one goes when any request is made
UPLOAD_PIECE_BYTES = 256 * KIB
BURST_BYTES = 8 * KIB  # of a response at once; streams with more than this take turns
