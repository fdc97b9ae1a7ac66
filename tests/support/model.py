"""A strict Responses API on loopback. It answers `re: <prompt>` unless it has a script."""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 30  # seconds; only a failing test waits this long
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Invalid(Exception):
    """What a real API answers with 400."""


def require(condition, problem):
    if not condition:
        raise Invalid(problem)


def check_tools(tools):
    """`tools` are pairs of a name and a schema."""
    require(len(dict(tools)) == len(tools), "tool names must be unique")
    for name, schema in tools:
        require(NAME.fullmatch(name), f"bad tool name {name!r}")
        require(schema.get("type") == "object", "a tool's schema must be an object")
        require(not {"anyOf", "oneOf", "allOf"} & set(schema), "alternatives at a schema's top")


@dataclass
class Reply:
    """A whole response, which each mock streams in its own API's events.

    Each uses 100 tokens of input, 60 of them cached, and 7 of output.
    """

    text: str = ""
    calls: tuple = ()  # of (id, name, arguments)
    thought: str = ""
    out_of_tokens: bool = False


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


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
    deltas = [delta(half, item_id) for half in halves(text)]
    return [opens(item_id), *deltas, closes(text, item_id)]


class MockModel:
    """A script's steps are events, raw bytes, or a threading.Event to wait for.

    A request that the real API would refuse gets a 400, uses no script, and is noted in `rejected`.
    """

    wire_api = "responses"
    path = "/v1/responses"

    def __init__(self):
        self.requests = []
        self.rejected = []
        self.routes = {}  # the JSON of other paths, or a function that gives it
        self.asked = []  # the paths besides the API's own that were asked for
        self.sealed = set()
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

    def reply(self, text="", *, cut=None, then=(), **more):
        """Script a `Reply`: its events up to the index `cut`, and then the steps `then`."""
        reply = Reply(text, **more)
        self._scripts.append(lambda seen: [*self.events(seen, reply)[:cut], *then])

    def steps_for(self, seen):
        self.requests.append(seen)
        try:
            require(seen.path.partition("?")[0] == self.path, f"no route {seen.path}")
            self.check(seen)
        except (Invalid, LookupError, TypeError) as error:
            self.rejected.append(repr(error))
            problem = {"type": "invalid_request_error", "message": repr(error)}
            return [Status(400, {"type": "error", "error": problem})]
        try:
            script = self._scripts.popleft()
        except IndexError:
            return self.unscripted(seen)
        steps = script(seen) if callable(script) else script
        for step in steps:
            match step:
                case {"item": {"encrypted_content": str(sealed)}}:
                    self.sealed.add((seen.body["model"], sealed))
        return steps

    def unscripted(self, seen):
        prompt = (seen.texts("user") or [""])[-1]
        return [*says(f"re: {prompt}", f"m{len(self.requests)}"), completed()]

    def history(self, seen):
        """The part of a request that a prompt cache compares, in order."""
        return [seen.body.get("tools"), seen.body.get("instructions"), *seen.body["input"]]

    def check(self, seen):
        body, called, due = seen.body, set(), set()
        functions = [tool for tool in body.get("tools", ()) if tool["type"] == "function"]
        check_tools([(tool["name"], tool["parameters"]) for tool in functions])
        require(len(body.get("prompt_cache_key", "")) <= 64, "prompt_cache_key is too long")
        require(body["input"], "input is empty")
        for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
            match item.get("type", "message"):
                case "message":
                    _check_message(item)
                case "function_call" | "custom_tool_call":
                    require(NAME.fullmatch(item["call_id"]), f"bad call_id {item['call_id']!r}")
                    require(NAME.fullmatch(item["name"]), f"bad name {item['name']!r}")
                    require(item["call_id"] not in called, "duplicate call_id")
                    called.add(item["call_id"])
                    due.add(item["call_id"])
                case "function_call_output" if "name" in item and "call_id" not in item:
                    pass  # Codex tells the model of a goal so
                case "function_call_output" | "custom_tool_call_output":
                    require(item["call_id"] in due, "no tool call found for an output")
                    due.remove(item["call_id"])
                case "reasoning":
                    sealed = item.get("encrypted_content")
                    own = (body["model"], sealed) in self.sealed if sealed else item.get("content")
                    require(own, "the encrypted content could not be verified")
                    led_to = following.get("role", following.get("type"))
                    kinds = ("assistant", "reasoning", "function_call", "custom_tool_call")
                    require(led_to in kinds, "reasoning without its following item")
        require(not due, "no tool output found for a call")

    def events(self, seen, reply):
        parts = []  # each item as begun, its deltas, and the item as finished
        if reply.thought:
            begun = {"type": "reasoning", "id": "rs", "summary": []}
            kind = {"type": "response.reasoning_summary_text.delta", "summary_index": 0}
            summary = [{"type": "summary_text", "text": reply.thought}]
            done = {"summary": summary, "encrypted_content": f"sealed{len(self.requests)}"}
            parts.append((begun, [kind | {"delta": h} for h in halves(reply.thought)], done))
        if reply.text:
            empty = {"type": "output_text", "text": "", "annotations": []}
            steps = [{"type": "response.content_part.added", "part": empty}]
            steps += [delta(half) | {"logprobs": []} for half in halves(reply.text)]
            begun = opens(f"m{len(self.requests)}")["item"] | {"status": "in_progress"}
            done = {"content": [empty | {"text": reply.text}], "status": "completed"}
            parts.append((begun, [step | {"content_index": 0} for step in steps], done))
        for call_id, name, arguments in reply.calls:
            begun = {"type": "function_call", "id": f"fc{len(parts)}", "arguments": ""}
            kind = {"type": "response.function_call_arguments.delta"}
            steps = [kind | {"delta": half} for half in halves(arguments)]
            parts.append(
                (begun | {"call_id": call_id, "name": name}, steps, {"arguments": arguments})
            )
        response = {"id": "r", "object": "response", "created_at": 0, "model": seen.body["model"]}
        response |= {"output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        events = [{"type": "response.created", "response": response}]
        for index, (begun, steps, done) in enumerate(parts):
            at = {"output_index": index}
            events.append({"type": "response.output_item.added", "item": begun} | at)
            events += [step | at | {"item_id": begun["id"]} for step in steps]
            events.append({"type": "response.output_item.done", "item": begun | done} | at)
        usage = completed(100, 7)["response"]["usage"]
        usage["input_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 0}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        end = {"output": [begun | done for begun, _, done in parts], "usage": usage}
        end["status"] = "incomplete" if reply.out_of_tokens else "completed"
        if reply.out_of_tokens:
            end["incomplete_details"] = {"reason": "max_output_tokens"}
        events.append({"type": f"response.{end['status']}", "response": response | end})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]

    def overloaded(self):
        """An error inside a stream."""
        return {"type": "error", "code": "server_is_overloaded", "message": "too busy"}


def _check_message(item):
    require(item["role"] in ("system", "developer", "user", "assistant"), "bad role")
    require(item["content"], "a message is empty")
    kinds = ("output_text",) if item["role"] == "assistant" else ("input_text", "input_image")
    for part in () if isinstance(item["content"], str) else item["content"]:
        require(part["type"] in kinds, f"{part['type']} in a message of the {item['role']}")
        require(part.get("text") or part.get("image_url"), "a part is empty")


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.model.asked.append(self.path)
        answer = self.server.model.routes.get(self.path)
        answer = answer() if callable(answer) else answer
        with suppress(ConnectionError):
            self._play([Status(501) if answer is None else Status(200, answer)])

    def do_POST(self):
        with suppress(ConnectionError):
            data = self.rfile.read(size := int(self.headers["content-length"]))
            if self.path in self.server.model.routes:
                self.do_GET()
            elif len(data) == size:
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
                    name = f"event: {step['type']}\n" if "type" in step else ""
                    self.wfile.write(f"{name}data: {json.dumps(step)}\n\n".encode())
