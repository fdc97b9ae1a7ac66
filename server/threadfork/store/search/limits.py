"""The bounds of a search of threads."""

QUERY_CHARS = 1024
QUERY_TRIGRAMS = 64  # asked of the index; the text of each candidate is checked in any case
SHORT_WORDS = 4  # of one or two characters, that are asked of the index
SHORT_WORD_HITS = 10_000  # past this, such a word is too common to narrow a search
FEW_CANDIDATES = 100  # not worth narrowing further
SNIPPET_BEFORE_CHARS = 48
SNIPPET_AFTER_CHARS = 96
STEP_SECONDS = 0.5  # of indexing, after which it is saved and a caller may give up
BATCH_BYTES = 4 * 1024 * 1024  # of one rollout, read at a time
LOCK_SECONDS = 60.0
