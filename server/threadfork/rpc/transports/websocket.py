"""The transport with one JSON message in each WebSocket message, and its HTTP handshake."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus

import anyio
from websockets import frames
from websockets.http11 import Request, Response
from websockets.protocol import State
from websockets.server import ServerProtocol

from threadfork import limits
from threadfork.rpc.transports.listening import Token
from threadfork.rpc.transports.stream import Frame, Stream

_PROBES = ("/readyz", "/healthz")
_STRANGER = (
    "Only the server's own user may connect without a token, and not from a sandbox or a tunnel. "
    "Start the server with --ws-token-file, and send that token.\n"
)


class WebSocketTransport:
    """Carries one JSON message in each WebSocket message. Call `accept` first."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._protocol = ServerProtocol(max_size=limits.MESSAGE_BYTES)
        self._fragments = bytearray()
        self._writing = anyio.Lock(fast_acquire=True)

    async def accept(self, token: Token | None, is_own_user: Callable[[], bool]) -> bool:
        """Answer the HTTP request. True if it opened a WebSocket.

        Without a token, only the server's own user may. `is_own_user` may block.
        """
        protocol = self._protocol
        with anyio.move_on_after(limits.SOCKET_HANDSHAKE_SECONDS):
            while not protocol.eof_sent and protocol.state is State.CONNECTING:
                await self._read()
                match protocol.events_received():
                    case [Request() as request] if not protocol.eof_sent:
                        protocol.send_response(await self._response_to(request, token, is_own_user))
                    case [_, *_]:  # frames may not come before our answer
                        return False
            await self._flush()
        return protocol.state is State.OPEN

    async def receive(self) -> Sequence[Frame]:
        """The next messages. Text is read as bytes, so bad UTF-8 gets the usual parse error."""
        if self._protocol.eof_sent:
            raise anyio.EndOfStream
        await self._read()
        messages: list[Frame] = []
        for frame in self._protocol.events_received():
            assert isinstance(frame, frames.Frame)
            if frame.opcode in frames.DATA_OPCODES:
                self._fragments += frame.data
                if frame.fin:
                    messages.append(bytes(self._fragments))
                    self._fragments = bytearray()
        with suppress(anyio.BrokenResourceError):  # the next read will end too
            await self._flush()  # a pong, or a close
        return messages

    async def send(self, messages: Sequence[bytes]) -> None:
        if self._protocol.state is not State.OPEN:
            raise anyio.BrokenResourceError
        for message in messages:
            self._protocol.send_text(message)
        await self._flush()

    def stop_receiving(self) -> None:
        self.stream.stop_reading()

    async def close(self) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_close(frames.CloseCode.GOING_AWAY)
        await self._flush()

    async def _response_to(
        self, request: Request, token: Token | None, is_own_user: Callable[[], bool]
    ) -> Response:
        # Any web page may connect to loopback, but a browser always says where the page is from.
        if "Origin" in request.headers:
            return self._protocol.reject(HTTPStatus.FORBIDDEN, "Browsers may not connect.\n")
        if request.path.partition("?")[0] in _PROBES:
            return self._protocol.reject(HTTPStatus.OK, "")
        if token and not token.admits(request.headers.get_all("Authorization")):
            refusal = self._protocol.reject(HTTPStatus.UNAUTHORIZED, "Wrong or missing token.\n")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        if not token and not await anyio.to_thread.run_sync(is_own_user, abandon_on_cancel=True):
            return self._protocol.reject(HTTPStatus.FORBIDDEN, _STRANGER)
        return self._protocol.accept(request)

    async def _read(self) -> None:
        if not (chunk := await self.stream.read()):
            raise anyio.EndOfStream
        self._protocol.receive_data(chunk)

    async def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            async with self._writing:
                await self.stream.write(data)
