"""What the client raises."""


class ThreadforkError(Exception):
    """The base of this package's errors."""


class RequestError(ThreadforkError):
    """The server answered with an error. `reason` is stable, such as `thread-not-found`."""

    def __init__(self, code: int, message: str, reason: str | None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason


class ServerClosed(ThreadforkError):
    """The server is gone, so no answer will come."""
