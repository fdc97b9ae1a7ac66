"""A Responses API on loopback, in a process of its own, that costs next to nothing.

It finds the last prompt without parsing the request, and has its long answers encoded beforehand.
`GET /last` gives the last request, for checking once the clock has stopped. A child's request is
not answered until `GET /release`, and `GET /children` waits for all of them.
"""

import json
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from io import BufferedReader
from pathlib import Path
from typing import Any

from benchmarks import work

_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
_PATIENCE = 600  # seconds
_MARK = work.PROMPT_MARK.encode()


class Model:
    def __init__(self, port: int) -> None:
        self.url = f"http://127.0.0.1:{port}/v1"
        self._port = port

    def get(self, path: str) -> Any:
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=_PATIENCE)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def last_dialogue(self) -> list[str]:
        """The prompts and answers in the last request, without what a server adds of its own."""
        body = self.get("/last")
        messages = [item for item in body["input"] if item.get("role") in ("user", "assistant")]
        texts = ["".join(part["text"] for part in message["content"]) for message in messages]
        return [text for text in texts if text.startswith((work.PROMPT_MARK, work.ANSWER_MARK))]


@contextmanager
def running_model() -> Iterator[Model]:
    argv, root = [sys.executable, "-m", __name__], Path(__file__).parent.parent
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root) as process:
        assert process.stdout
        yield Model(int(process.stdout.readline()))


def _events(tag: str) -> list[bytes]:
    item = {"type": "message", "id": f"msg_{tag}", "role": "assistant"}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    content = [{"type": "output_text", "text": work.answer(tag)}]
    # Counts this small never make a server compact the thread.
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    events: list[tuple[str, dict[str, object]]] = [
        ("created", {"response": {"id": tag}}),
        ("output_item.added", {"output_index": 0, "item": {**item, "content": []}}),
        *(("output_text.delta", {**place, "delta": delta}) for delta in work.deltas(tag)),
        ("output_item.done", {"output_index": 0, "item": {**item, "content": content}}),
        ("completed", {"response": {"id": tag, "usage": usage}}),
    ]
    return [_event(f"response.{kind}", fields) for kind, fields in events]


def _spawns() -> bytes:
    """A response that starts all the children, each as a fork."""
    events = []
    for tag in work.tags("child", work.CHILDREN):
        arguments = json.dumps({"message": work.prompt(tag), "fork_context": True})
        item = {"type": "function_call", "call_id": tag, "name": "spawn_agent"}
        events.append(
            _event("response.output_item.done", {"item": item | {"arguments": arguments}})
        )
    return _whole(b"".join([*events, _events(work.SPAWNING)[-1]]))


def _event(kind: str, fields: dict[str, object]) -> bytes:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _response(tag: str) -> list[bytes]:
    """What to write, with a pause after each piece if the stream is paced."""
    events, stream = _events(tag), work.streaming(tag)
    if not (stream and stream.chunked):
        return [_whole(b"".join(events))]
    chunks = [b"%x\r\n%b\r\n" % (len(event), event) for event in events]
    pieces = [_HEAD + b"transfer-encoding: chunked\r\n\r\n", *chunks, b"0\r\n\r\n"]
    return pieces if stream.pause else [b"".join(pieces)]


def _whole(body: bytes) -> bytes:
    return b"%bcontent-length: %d\r\n\r\n%b" % (_HEAD, len(body), body)


class _Api:
    def __init__(self) -> None:
        self._streams = {stream: _response(name) for name, stream in work.STREAMS.items()}
        self._last = memoryview(b"")
        self._spare: list[bytearray] = []  # fresh memory would cost a page fault for every 4 KB
        self._children: queue.Queue[tuple[float, int]] = queue.Queue()  # each one's time and size
        self._released = threading.Event()

    def listen(self, listener: socket.socket) -> None:
        while True:
            connection, _ = listener.accept()
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, connection.makefile("rb") as reader, suppress(ConnectionError):
            while line := reader.readline():
                length = _content_length(reader)
                if line.startswith(b"POST /v1/responses "):
                    self._answer(connection, self._tag_in_body(reader, length), length)
                elif line.startswith(b"GET /last "):
                    connection.sendall(_whole(bytes(self._last)))
                elif line.startswith(b"GET /children "):
                    came = [self._children.get() for _ in range(work.CHILDREN)]
                    connection.sendall(_whole(json.dumps(came).encode()))
                elif line.startswith(b"GET /release "):
                    self._released.set()
                    self._released = threading.Event()
                    connection.sendall(_whole(b"null"))
                else:
                    connection.sendall(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\n\r\n")
                    return

    def _tag_in_body(self, reader: BufferedReader, length: int) -> str:
        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = bytearray()
        if len(buffer) < length:
            buffer = bytearray(length + length // 4)
        self._last = memoryview(buffer)[:length]
        reader.readinto(self._last)
        start = buffer.rindex(_MARK, 0, length) + len(_MARK)
        tag = buffer[start : buffer.index(b" ", start)].decode()
        if buffer.find(b'"function_call_output"', start, length) >= 0:
            tag = "spawned"  # the parent again, whose last prompt mark is in a call
        self._spare.append(buffer)
        return tag

    def _answer(self, connection: socket.socket, tag: str, length: int) -> None:
        if tag == work.SPAWNING:
            connection.sendall(_spawns())
            return
        if tag.startswith("child-"):
            released = self._released
            self._children.put((time.perf_counter(), length))
            released.wait()
        stream = work.streaming(tag)
        for piece in self._streams[stream] if stream else _response(tag):
            connection.sendall(piece)
            if stream and stream.pause:
                time.sleep(stream.pause)


def _content_length(reader: BufferedReader) -> int:
    length = 0
    while line := reader.readline().strip():
        name, _, value = line.partition(b":")
        if name.lower() == b"content-length":
            length = int(value)
    return length


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as _listener:
        threading.Thread(target=_Api().listen, args=(_listener,), daemon=True).start()
        print(_listener.getsockname()[1], flush=True)
        sys.stdin.read()  # until the benchmark ends, however it does
