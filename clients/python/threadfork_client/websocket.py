"""A WebSocket that reads and writes as a stream of lines, on any anyio backend."""

from contextlib import suppress

import anyio
from anyio.abc import ByteStream
from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus, InvalidURI
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.protocol import State
from websockets.uri import parse_uri

from threadfork_client import limits
from threadfork_client.errors import CannotConnect


class WebSocketLines(ByteStream):
    def __init__(self, stream: ByteStream, protocol: ClientProtocol) -> None:
        self._stream = stream
        self._protocol = protocol
        self._sending = anyio.Lock()

    async def send(self, item: bytes) -> None:
        if self._protocol.state is not State.OPEN:
            raise anyio.BrokenResourceError
        self._protocol.send_text(item.removesuffix(b"\n"))
        await self._flush()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        while not (data := b"".join(map(_as_line, self._protocol.events_received()))):
            if self._protocol.state is not State.OPEN:
                raise anyio.EndOfStream
            self._protocol.receive_data(await self._stream.receive(max_bytes))
            await self._flush()  # the answer to a ping or a close
        return data

    async def send_eof(self) -> None:
        if self._protocol.state is State.OPEN:
            self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
            await self._flush()

    async def aclose(self) -> None:
        try:
            with (
                anyio.move_on_after(limits.CONNECT_SECONDS),
                suppress(OSError, anyio.BrokenResourceError),
            ):
                await self.send_eof()
        finally:
            await anyio.aclose_forcefully(self._stream)

    async def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            async with self._sending:
                await self._stream.send(data)


async def open_websocket(url: str, token: str | None) -> WebSocketLines:
    try:
        uri = parse_uri(url)
    except (InvalidURI, ValueError):
        raise CannotConnect(f"{url!r} is not a WebSocket address") from None
    protocol = ClientProtocol(uri, max_size=limits.INCOMING_BYTES)
    request = protocol.connect()
    if token is not None:
        token = token.lstrip("\ufeff").strip()  # as it comes from a file
        if not (token.isascii() and token.isprintable()):
            raise CannotConnect("a token is one line of ASCII")
        request.headers["Authorization"] = f"Bearer {token}"
    protocol.send_request(request)
    stream: ByteStream = await (
        anyio.connect_tcp(uri.host, uri.port, tls=True)
        if uri.secure
        else anyio.connect_tcp(uri.host, uri.port)
    )
    try:
        await stream.send(b"".join(protocol.data_to_send()))
        while protocol.state is State.CONNECTING and not protocol.handshake_exc:
            try:
                protocol.receive_data(await stream.receive())
            except anyio.EndOfStream:
                protocol.receive_eof()
                break
        if protocol.state is not State.OPEN:
            raise CannotConnect(f"cannot connect to {url}: {_refusal(protocol.handshake_exc)}")
    except BaseException:
        await anyio.aclose_forcefully(stream)
        raise
    return WebSocketLines(stream, protocol)


def _as_line(event: object) -> bytes:
    if isinstance(event, Frame) and event.opcode in DATA_OPCODES:
        return bytes(event.data).replace(b"\n", b" ") + b"\n" * event.fin
    return b""


def _refusal(error: Exception | None) -> str:
    if isinstance(error, InvalidStatus) and error.response.status_code == 401:
        return "the token is missing or wrong"
    return str(error or "the connection was closed")
