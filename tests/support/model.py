"""A Responses API on loopback. It answers `re: <prompt>` unless it has been given a script."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 30  # seconds; only a failing test waits this long


@dataclass
class Status:
    """As the first step of a script: answer with this in place of a stream."""

    code: int
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict

    def texts(self, *roles):
        messages = [entry for entry in self.body["input"] if entry.get("role") in roles]
        return ["".join(part.get("text", "") for part in m["content"]) for m in messages]

    @property
    def conversation(self):
        """Prompts and answers, without the context that a server injects."""
        return [text for text in self.texts("user", "assistant") if not text.startswith("<")]


def opens(item_id="m"):
    item = {"type": "message", "id": item_id, "role": "assistant", "content": []}
    return {"type": "response.output_item.added", "output_index": 0, "item": item}


def delta(text, item_id="m"):
    return {"type": "response.output_text.delta", "item_id": item_id, "delta": text}


def closes(text, item_id="m"):
    content = [{"type": "output_text", "text": text}]
    item = {"type": "message", "id": item_id, "role": "assistant", "content": content}
    return {"type": "response.output_item.done", "output_index": 0, "item": item}


def completed(given=10, made=2):
    usage = {"input_tokens": given, "output_tokens": made, "total_tokens": given + made}
    return {"type": "response.completed", "response": {"id": "r", "usage": usage}}


def says(text, item_id="m"):
    half = len(text) // 2
    deltas = [delta(text[:half], item_id), delta(text[half:], item_id)]
    return [opens(item_id), *deltas, closes(text, item_id)]


class MockModel:
    """A script's steps are events, raw bytes, or a threading.Event to wait for."""

    def __init__(self):
        self.requests = []
        self._scripts = deque()
        self._gates = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        for gate in self._gates:
            gate.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def script(self, *steps):
        """Set the answer to the next request that has none yet."""
        self._scripts.append(steps)

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    def stall(self, text="so far"):
        """Make the next answer stop after one delta, until the returned gate is set."""
        gate, item_id = self.gate(), f"stalled{len(self._gates)}"
        self.script(opens(item_id), delta(text, item_id), gate, closes(text, item_id), completed())
        return gate

    def steps_for(self, seen):
        self.requests.append(seen)
        with suppress(IndexError):
            return self._scripts.popleft()
        prompt = (seen.texts("user") or [""])[-1]
        return [*says(f"re: {prompt}", f"m{len(self.requests)}"), completed()]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        with suppress(ConnectionError):
            data = self.rfile.read(size := int(self.headers["content-length"]))
            if len(data) == size:
                headers = {name.lower(): value for name, value in self.headers.items()}
                self._play(self.server.model.steps_for(Seen(self.path, headers, json.loads(data))))

    def _play(self, steps):
        status = steps[0] if steps and isinstance(steps[0], Status) else None
        self.send_response(status.code if status else 200)
        for header in (status.headers if status else {"content-type": "text/event-stream"}).items():
            self.send_header(*header)
        self.end_headers()
        for step in steps:
            match step:
                case Status(body=str(text)):
                    self.wfile.write(text.encode())
                case Status(body=body):
                    self.wfile.write(json.dumps(body).encode())
                case threading.Event():
                    step.wait(PATIENCE)
                case bytes():
                    self.wfile.write(step)
                case _:
                    self.wfile.write(
                        f"event: {step['type']}\ndata: {json.dumps(step)}\n\n".encode()
                    )
