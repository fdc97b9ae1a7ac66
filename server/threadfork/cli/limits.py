"""How much the command line reads and shows."""

CANDIDATES = 8  # threads named in the error for an ambiguous name
COLUMN_CELLS = 36  # the narrowest column of `try`; more attempts go on in another row
COMPARED_ANSWER_LINES = 30
COMPARED_DIFF_LINES = 40
COMPLETIONS = 200  # the most recent threads that the shell is offered
OUTPUT_LINES = 6  # of a command's output or a patch, unless all is asked for
PREVIEW_CELLS = 160
PROMPT_BYTES = 32 * 2**20  # from standard input
RECAP_TURNS = 3  # shown when a chat goes on in a thread
SHORT_ID_CHARS = 8
SHOWN_PAGE = 100  # turns; the first are on the screen while the rest are read
STATUS_SECONDS = 0.2  # between updates of the line that says what is going on
TITLE_CELLS = 50
TREE_DEPTH = 24  # levels of indentation
TRY_FORKS = 16
