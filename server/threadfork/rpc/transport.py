"""What a connection needs of the bytes below it."""

from collections.abc import Sequence
from typing import Protocol

from threadfork.rpc.framing import Frame


class Transport(Protocol):
    async def receive(self) -> Sequence[Frame]:
        """The next messages. Raises anyio.EndOfStream when there will be no more."""

    async def send(self, messages: Sequence[bytes]) -> None:
        """Raises anyio.BrokenResourceError when the client is gone."""

    def stop_receiving(self) -> None:
        """Make `receive` end, once it has given what has already arrived."""
