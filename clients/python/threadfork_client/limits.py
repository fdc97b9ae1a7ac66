"""The client's bounds. docs/python.md says what happens at each."""

CONNECT_SECONDS = 10  # to reach a socket and be greeted
EXIT_SECONDS = 10  # for a spawned server to store its turns and exit, before it is killed
EXEC_SECONDS = 600.0  # for a command, unless its caller says otherwise
INTERRUPT_SECONDS = 5  # for the server to stop a turn whose caller was cancelled
MESSAGE_BYTES = 64 * 2**20  # the most that the server reads in one message
INCOMING_BYTES = 2**30  # one message from the server, which may hold a whole history
UNREAD_BYTES = 32 * 2**20  # the events that wait for one reader
PAGE = 1000  # the most that the server gives in one page
