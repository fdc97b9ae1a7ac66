"""The bounds of an import."""

from threadfork.limits import KIB, MIB

LINE_BYTES = 256 * MIB
UNPACKED_BYTES = 16 * KIB * MIB  # of a compressed file
HEAD_BYTES = 64 * KIB  # in which a conversation's first line must begin
HEAD_LINES = 20  # that may stand before it
OPEN_FILES = 4
PROGRESS_BYTES = 1 * MIB  # read between two reports
