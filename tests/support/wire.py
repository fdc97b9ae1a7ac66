"""Drives a server over the wire, as a client that knows nothing of its code."""

import json
import queue
import threading
from itertools import count

from tests.support.model import PATIENCE


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]
        self.message = error["message"]
        self.reason = (error.get("data") or {}).get("reason")


class Wire:
    """One connection. `log` holds every message received, in order."""

    def __init__(self, lines, write, check):
        self.log = []
        self.raw_log = []
        self.write = write
        self._check = check
        self._ids = count(1)
        self._methods = {}
        self._taken = set()
        self._inbox = queue.Queue()
        self._reader = threading.Thread(target=self._read, args=(lines,), daemon=True)
        self._reader.start()

    def _read(self, lines):
        try:
            for line in lines:
                self._inbox.put(line)
        finally:
            self._inbox.put(None)

    def _receive(self):
        """Log one more message. False at the end of the stream."""
        line = self._inbox.get(timeout=PATIENCE)
        if line is None:
            self._inbox.put(None)
            return False
        message = json.loads(line)
        self._check(message, self._methods.get(message.get("id")))
        self.raw_log.append(line)
        self.log.append(message)
        return True

    def drain(self):
        """Read to the end of the stream."""
        while self._receive():
            pass

    def take(self, matches):
        """The first message that matches and was not taken before."""
        position = 0
        while True:
            assert position < len(self.log) or self._receive(), "the server closed the connection"
            if position not in self._taken and matches(self.log[position]):
                self._taken.add(position)
                return self.log[position]
            position += 1

    def send(self, method, **params):
        request_id = next(self._ids)
        self._methods[request_id] = method
        self.write(json.dumps({"id": request_id, "method": method, "params": params}).encode())
        return request_id

    def reply(self, request_id):
        return self.take(lambda m: "method" not in m and m.get("id") == request_id)

    def result(self, request_id):
        reply = self.reply(request_id)
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    def call(self, method, **params):
        return self.result(self.send(method, **params))

    def refusal(self, method, **params):
        reply = self.reply(self.send(method, **params))
        assert "error" in reply, f"{method} succeeded: {reply}"
        return Refused(reply["error"])

    def notice(self, method, **fields):
        """The params of the next such notification that has these fields."""

        def matches(message):
            params = message.get("params") or {}
            return message.get("method") == method and all(
                params.get(k) == v for k, v in fields.items()
            )

        return self.take(matches)["params"]

    def notices(self, method):
        """Those received so far."""
        return [message["params"] for message in self.log if message.get("method") == method]

    def initialize(self, **capabilities):
        info = {"name": "tests", "version": "1"}
        capabilities = {"experimentalApi": True, **capabilities}
        return self.call("initialize", clientInfo=info, capabilities=capabilities)

    def start(self, *prompts, **params):
        """A new thread's id, after a turn for each prompt."""
        thread_id = self.call("thread/start", **params)["thread"]["id"]
        for prompt in prompts:
            self.turn(thread_id, prompt)
        return thread_id

    def fork(self, thread_id, **params):
        params = {"excludeTurns": True, **params}
        return self.call("thread/fork", threadId=thread_id, **params)["thread"]

    def begin(self, thread_id, prompt, **params):
        content = text_input(prompt) if isinstance(prompt, str) else prompt
        return self.call("turn/start", threadId=thread_id, input=content, **params)["turn"]["id"]

    def begin_streaming(self, thread_id, prompt):
        """Begin a turn, and wait for the first of its answer."""
        turn_id = self.begin(thread_id, prompt)
        self.notice("item/agentMessage/delta", turnId=turn_id)
        return turn_id

    def end_of(self, turn_id):
        def matches(m):
            return m.get("method") == "turn/completed" and m["params"]["turn"]["id"] == turn_id

        return self.take(matches)["params"]["turn"]

    def turn(self, thread_id, prompt, **params):
        return self.end_of(self.begin(thread_id, prompt, **params))

    def read(self, thread_id):
        return self.call("thread/read", threadId=thread_id, includeTurns=True)["thread"]

    def turns(self, thread_id):
        return self.read(thread_id)["turns"]

    def texts(self, thread_id):
        return texts_of(self.turns(thread_id))

    def listed(self, **params):
        return [thread["id"] for thread in self.call("thread/list", **params)["data"]]

    def pages(self, method, **params):
        """Every page's data."""
        pages = [self.call(method, **params)]
        while cursor := pages[-1].get("nextCursor"):
            pages.append(self.call(method, **{**params, "cursor": cursor}))
        return [page["data"] for page in pages]

    def streamed(self, turn_id):
        deltas = self.notices("item/agentMessage/delta")
        return "".join(each["delta"] for each in deltas if each["turnId"] == turn_id)


def text_input(text):
    return [{"type": "text", "text": text}]


def item_text(item):
    return item["text"] if "text" in item else "".join(p.get("text", "") for p in item["content"])


def texts_of(turns):
    items = (item for turn in turns for item in turn["items"])
    return [item_text(item) for item in items if item["type"] in ("userMessage", "agentMessage")]


def dialogue(*prompts):
    """What the mock model's default answers make of these prompts."""
    return [text for prompt in prompts for text in (prompt, f"re: {prompt}")]
