"""The one error that reaches a client on purpose."""


class Refusal(Exception):
    """A request that cannot be done. `reason` is stable; the message is for a person."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
