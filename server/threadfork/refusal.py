"""The one error that reaches a client on purpose."""


class Refusal(Exception):
    """A request that cannot be done. `reason` and `data` are stable; the message is for people."""

    def __init__(self, reason: str, message: str, **data: object) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.data = data
