"""The client's bounds."""

CONNECT_SECONDS = 10  # to reach a socket and be greeted
EXIT_SECONDS = 10  # for a spawned server to store its turns and exit, before it is killed
INTERRUPT_SECONDS = 5  # for the server to stop a turn whose caller was cancelled
MESSAGE_BYTES = 64 * 2**20  # the most that the server reads in one message
PAGE = 1000  # the most that the server gives in one page
