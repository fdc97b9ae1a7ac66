"""The pieces of work that are timed. Each checks its result, and yields one sample at a time."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import work
from benchmarks.homes import Home
from benchmarks.wire import Server, Timed, check_turns, cpu_ms
from benchmarks.work import require

COLD_PAUSE_SECONDS = 1

_FLOOR = """\
import anyio, jsonrpcserver, orjson, pydantic
class Params(pydantic.BaseModel):
    name: str
async def main():
    print(flush=True)
anyio.run(main)
"""


@dataclass(frozen=True)
class Sample:
    value: float
    cpu_ms: float | None = None  # the server's


Samples = Generator[Sample, None, None]
Trial = Callable[[Home], Samples]
Step = Callable[[Server, Home], Sample]


@contextmanager
def settled(home: Home, *, restore: bool = True) -> Iterator[Server]:
    """A new process, a second after `initialize` and `thread/loaded/list`."""
    if restore:
        home.restore()
    with home.spawn() as server:
        server.initialize()
        require(server.call("thread/loaded/list").result["data"] == [], "threads are loaded")
        time.sleep(COLD_PAUSE_SECONDS)
        yield server


def cold(step: Step) -> Trial:
    def trial(home: Home) -> Samples:
        while True:
            with settled(home) as server:
                sample = step(server, home)
            yield sample

    return trial


def warm(step: Step) -> Trial:
    def trial(home: Home) -> Samples:
        with settled(home) as server:
            yield from repeated(step, server, home)

    return trial


def repeated(step: Step, server: Server, home: Home) -> Samples:
    """Every run of a step but the first."""
    step(server, home)
    while True:
        yield step(server, home)


def peak_memory(step: Step) -> Trial:
    def then_peak(server: Server, home: Home) -> Sample:
        step(server, home)
        return Sample(server.megabytes("VmHWM"))

    return cold(then_peak)


def fork(server: Server, home: Home) -> Sample:
    timed = _fork(server, home)
    _check_end(server, timed, home.plan.turns)
    server.unload(_id(timed))
    return _sample(timed)


def fork_in_the_middle(server: Server, home: Home) -> Sample:
    kept = home.plan.turns // 2
    timed = _fork(server, home, lastTurnId=home.contents.long_turn_ids[kept - 1])
    _check_end(server, timed, kept)
    server.unload(_id(timed))
    return _sample(timed)


def drop_a_late_turn(server: Server, home: Home) -> Sample:
    """The tenth turn from the end, which leaves the most to copy."""
    ids, tags = home.contents.long_turn_ids, work.tags("long", home.plan.turns)
    timed = server.call("thread/rewrite", threadId=home.contents.long_id, drop=[ids[-10]])
    page = server.call("thread/turns/list", threadId=_id(timed), limit=10, itemsView="full")
    check_turns(page.result["data"][::-1], [tags[-11], *tags[-9:]])
    server.unload(_id(timed))
    return _sample(timed)


def fork_bytes(server: Server, home: Home) -> Sample:
    return Sample(Path(_fork(server, home).result["thread"]["path"]).stat().st_size)


def fork_and_turn(server: Server, home: Home) -> Sample:
    forked = _fork(server, home)
    turn = server.turn(_id(forked), "next")
    _check_told(home, [*work.tags("long", home.plan.turns), "next"])
    server.unload(_id(forked))
    return _sample(forked, turn)


def ten_live_forks(server: Server, home: Home) -> Sample:
    """Each runs a turn, so that it has had to hold its whole history."""
    spans = []
    for _ in range(10):
        spans.append(forked := _fork(server, home))
        spans.append(server.turn(_id(forked), "next"))
        _check_told(home, [*work.tags("long", home.plan.turns), "next"])
    require(len(server.call("thread/loaded/list").result["data"]) == 10, "forks were unloaded")
    return _sample(*spans)


def resume(server: Server, home: Home) -> Sample:
    timed = _resume(server, home)
    _check_end(server, timed, home.plan.turns)
    return _sample(timed)


def resume_and_turn(server: Server, home: Home) -> Sample:
    resumed = _resume(server, home)
    turn = server.turn(_id(resumed), "next")
    since = work.tags("long", home.plan.turns)[-home.plan.turns_since_compaction :]
    told, expected = home.side.model.last_dialogue(), work.dialogue([*since, "next"])[:-1]
    # A compaction keeps the last request before it.
    require(expected in (told, told[1:]), "the model was sent the wrong history")
    return _sample(resumed, turn)


def read_long(server: Server, home: Home) -> Sample:
    return _read(server, home.contents.long_id, work.tags("long", home.plan.turns))


def read_deep(server: Server, home: Home) -> Sample:
    return _read(server, home.contents.deep_id, work.tags("deep", home.plan.depth + 1))


def last_page(server: Server, home: Home) -> Sample:
    thread_id = home.contents.long_id
    timed = server.call("thread/turns/list", threadId=thread_id, limit=20, itemsView="full")
    check_turns(timed.result["data"][::-1], work.tags("long", home.plan.turns)[-20:])
    return _sample(timed)


def list_threads(server: Server, home: Home) -> Sample:
    timed = server.call("thread/list", limit=50)
    listed = {thread["id"]: thread["preview"].split()[0] for thread in timed.result["data"]}
    marks = [work.PROMPT_MARK + tag for tag in work.tags("short", home.plan.short_threads)]
    newest = dict(zip(home.contents.short_ids[-50:], marks[-50:], strict=True))
    require(listed == newest, "the list is not of the newest 50 threads")
    return _sample(timed)


def short_turn(server: Server, home: Home, tag: str = "next", cwd: str | None = None) -> Sample:
    """The second turn of a new thread."""
    started = server.call("thread/start", cwd=cwd)
    server.turn(_id(started), "first")
    timed = server.turn(_id(started), tag)
    _check_told(home, ["first", tag])
    server.unload(_id(started))
    return _sample(timed)


def short_turn_in_git(home: Home) -> Samples:
    """In a repository of 100 files, one of which has changed since the last commit."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(100):
            Path(folder, f"{number}.txt").write_text(work.answer(str(number)))
        git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        env = {"PATH": os.environ["PATH"], "HOME": folder}
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add files"]):
            subprocess.run([*git, *arguments], cwd=folder, env=env, check=True)
        Path(folder, "0.txt").write_text("changed")
        yield from warm(lambda server, home: short_turn(server, home, cwd=folder))(home)


def long_turn(home: Home) -> Samples:
    with settled(home) as server:
        thread_id, tags = _id(_resume(server, home)), work.tags("long", home.plan.turns)
        for number in itertools.count():
            tags.append(f"next-{number}")
            timed = server.turn(thread_id, tags[-1])
            _check_told(home, tags)
            if number:
                yield _sample(timed)


def starting(*, with_turn: bool) -> Trial:
    def trial(home: Home) -> Samples:
        while True:
            home.restore()
            with home.spawn() as server:
                timed = server.initialize()
                if with_turn:
                    timed = server.turn(server.start(), "first")
                sample = Sample((timed.ended - server.began) * 1000, server.cpu_when_heard)
            yield sample

    return trial


def starting_acp(home: Home) -> Samples:
    while True:
        home.restore()
        with home.spawn("acp") as server:
            timed = server.call("initialize", protocolVersion=1)
            require(timed.result["agentInfo"]["name"] == "threadfork", "a wrong agentInfo")
            sample = Sample((timed.ended - server.began) * 1000, server.cpu_when_heard)
        yield sample


def floor(home: Home) -> Samples:
    """The least that any server on these libraries needs to start."""
    while True:
        began = time.perf_counter()
        argv = [sys.executable, "-c", _FLOOR]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, env={}, cwd=home.side.project) as child:
            require(child.stdout and child.stdout.readline(), "the floor's process failed")
            sample = Sample((time.perf_counter() - began) * 1000, cpu_ms(child.pid))
        yield sample


def _fork(server: Server, home: Home, **cut: str) -> Timed:
    timed = server.call("thread/fork", threadId=home.contents.long_id, excludeTurns=True, **cut)
    require(timed.result["thread"]["forkedFromId"] == home.contents.long_id, "a wrong parent")
    return timed


def _resume(server: Server, home: Home) -> Timed:
    timed = server.call("thread/resume", threadId=home.contents.long_id, excludeTurns=True)
    require(_id(timed) == home.contents.long_id, "another thread was resumed")
    return timed


def _read(server: Server, thread_id: str, tags: list[str]) -> Sample:
    timed = server.call("thread/read", threadId=thread_id, includeTurns=True)
    check_turns(timed.result["thread"]["turns"], tags)
    return _sample(timed)


def _check_end(server: Server, opened: Timed, turns: int) -> None:
    page = server.call("thread/turns/list", threadId=_id(opened), limit=1, itemsView="full")
    check_turns(page.result["data"], [f"long-{turns - 1}"])


def _check_told(home: Home, tags: list[str]) -> None:
    told = home.side.model.last_dialogue()
    require(told == work.dialogue(tags)[:-1], "the model was sent the wrong history")


def _id(opened: Timed) -> str:
    return str(opened.result["thread"]["id"])


def _sample(*spans: Timed) -> Sample:
    return Sample((spans[-1].ended - spans[0].began) * 1000, sum(span.cpu_ms for span in spans))
