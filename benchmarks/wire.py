"""A server process, driven over its pipes. Nothing is parsed until the clock has stopped."""

import itertools
import os
import select
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import orjson

from benchmarks import work
from benchmarks.work import WrongResult, require

Json = dict[str, Any]
TURN_COMPLETED = b'"turn/completed"'
PATIENCE = 300  # seconds

# Written once now, so that no server's time includes the client's page faults.
_INBOX = bytearray(b"\n") * (128 * 2**20)
_HEAD_BYTES = 256


@dataclass(frozen=True)
class Heard:
    at: float  # when the end of its line arrived
    message: Json


@dataclass(frozen=True)
class Timed:
    began: float
    ended: float
    cpu_ms: float  # the server's
    result: Json

    @property
    def ms(self) -> float:
        return (self.ended - self.began) * 1000


class Server:
    def __init__(
        self, executable: Path, env: Mapping[str, str], cwd: Path, command: str = "app-server"
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._ids = itertools.count()
        self.cpu_when_heard = 0.0
        self.began = time.perf_counter()
        self._process = subprocess.Popen(
            [executable, command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=env,
            cwd=cwd,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin.fileno(), self._process.stdout.fileno()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log:
            try:
                self._process.communicate(timeout=PATIENCE)
            finally:
                self._process.kill()

    @property
    def cpu_ms(self) -> float:
        return cpu_ms(self._process.pid)

    def megabytes(self, field: str) -> float:
        """`VmHWM` is the peak of resident memory, and `VmRSS` its present size."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def send(self, method: str, label: str = "request", /, **params: object) -> str:
        request_id = f"{label} {next(self._ids)}"
        self._write({"id": request_id, "method": method, "params": params})
        return request_id

    def listen(
        self, awaited: dict[bytes, int], meanwhile: Callable[[], float] = lambda: PATIENCE
    ) -> list[Heard]:
        """All that comes until each awaited text has come so many times.

        `meanwhile` may send and await more. It says in how many seconds it wants to run again.
        """
        arrivals: list[tuple[float, int]] = []  # a time, and how many bytes had come by then
        size, line_start, deadline = 0, 0, time.perf_counter() + PATIENCE
        while any(count > 0 for count in awaited.values()) or line_start < size:
            if not select.select([self._output], [], [], meanwhile())[0]:
                require(time.perf_counter() < deadline, f"{list(awaited)} never came")
                continue
            require(size < len(_INBOX), "more came than the inbox holds")
            if not (read := os.readv(self._output, [memoryview(_INBOX)[size:]])):
                self._log.seek(0)
                raise WrongResult(f"the server ended: {self._log.read().decode(errors='replace')}")
            arrivals.append((time.perf_counter(), size := size + read))
            if end := _INBOX.rfind(b"\n", size - read, size) + 1:
                _count_off(awaited, line_start, end)
                line_start = end
        self.cpu_when_heard = cpu_ms(self._process.pid)
        return _lines(arrivals)

    def call(self, method: str, **params: object) -> Timed:
        cpu, began = cpu_ms(self._process.pid), time.perf_counter()
        request_id = self.send(method, **params)
        reply = reply_to(request_id, self.listen({f'"{request_id}"'.encode(): 1}))
        return Timed(began, reply.at, self.cpu_when_heard - cpu, reply.message["result"])

    def initialize(self) -> Timed:
        client = {"name": "bench", "version": "1"}
        timed = self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        require(timed.result["userAgent"].startswith("bench/"), "a wrong userAgent")
        self._write({"method": "initialized"})
        return timed

    def start(self, **params: object) -> str:
        return str(self.call("thread/start", **params).result["thread"]["id"])

    def begin_turn(self, thread_id: str, tag: str) -> str:
        text = {"type": "text", "text": work.prompt(tag)}
        return self.send("turn/start", threadId=thread_id, input=[text])

    def turn(self, thread_id: str, tag: str) -> Timed:
        """Until `turn/completed`, which holds the result."""
        cpu, began = cpu_ms(self._process.pid), time.perf_counter()
        self.begin_turn(thread_id, tag)
        heard = self.listen({TURN_COMPLETED: 1})
        end = check_turn(heard, thread_id, tag)
        return Timed(began, end.at, self.cpu_when_heard - cpu, end.message["params"]["turn"])

    def unload(self, thread_id: str) -> None:
        """Waits for it, so that the work falls into no later measurement."""
        self.send("thread/unsubscribe", threadId=thread_id)
        self.listen({b'"thread/closed"': 1})

    def _write(self, message: Json) -> None:
        os.write(self._input, orjson.dumps(message) + b"\n")


def cpu_ms(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2) * 1000  # Linux's clock_getcpuclockid(3)


def reply_to(request_id: str, heard: Sequence[Heard]) -> Heard:
    return next(each for each in heard if each.message.get("id") == request_id)


def check_turn(heard: Sequence[Heard], thread_id: str, tag: str) -> Heard:
    """The turn streamed its whole answer, and completed with it. Gives its end."""
    told: defaultdict[str, list[Heard]] = defaultdict(list)
    for each in heard:
        if each.message.get("params", {}).get("threadId") == thread_id:
            told[each.message["method"]].append(each)
    (end,) = told["turn/completed"]
    turn = end.message["params"]["turn"]
    require(turn["status"] == "completed", f"a turn was {turn['status']}: {turn['error']}")
    deltas = [each.message["params"]["delta"] for each in told["item/agentMessage/delta"]]
    require("".join(deltas) == work.answer(tag), "the deltas do not make the answer")
    items = [each.message["params"]["item"] for each in told["item/completed"]]
    check_turns([{"items": items}], [tag])
    return end


def check_turns(turns: Sequence[Json], tags: list[str]) -> None:
    require(len(turns) == len(tags), f"{len(turns)} turns came, not {len(tags)}")
    items = [item for turn in turns for item in turn["items"]]
    texts = [item["text"] if "text" in item else item["content"][0]["text"] for item in items]
    require(texts == work.dialogue(tags), "the turns' text is wrong")


def _count_off(awaited: dict[bytes, int], start: int, end: int) -> None:
    """Of whole lines. What is awaited stands near a line's start, so a long one is not searched."""
    first_end = _INBOX.index(b"\n", start, end)
    lines = _INBOX[start : min(first_end, start + _HEAD_BYTES)] + _INBOX[first_end:end]
    if b'"error":{"code"' in lines[:64]:  # what is awaited may never come now
        awaited.update(dict.fromkeys(awaited, 0))
    for text in awaited:
        awaited[text] = max(0, awaited[text] - lines.count(text))


def _lines(arrivals: Sequence[tuple[float, int]]) -> list[Heard]:
    heard, line_start, searched = list[Heard](), 0, 0
    for at, size in arrivals:
        while (end := _INBOX.find(b"\n", searched, size)) >= 0:
            heard.append(Heard(at, orjson.loads(memoryview(_INBOX)[line_start:end])))
            line_start = searched = end + 1
        searched = size
    for each in heard:
        require("error" not in each.message, f"refused: {each.message.get('error')}")
    return heard
