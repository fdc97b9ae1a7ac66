"""The doctor's bounds."""

PROBE_SECONDS = 10  # for the provider to answer, and for git
NAMED_AT_MOST = 5  # of the threads, lines or files in one message
DRAFT_SECONDS = 3600  # after which a draft that no lock covers is taken for a leftover
