"""Trials of a server that is kept busy: how soon it answers, and whether its memory grows."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from benchmarks import work
from benchmarks.homes import Home
from benchmarks.trials import Sample, Samples, Trial, settled
from benchmarks.wire import TURN_COMPLETED, Heard, Server, check_turn, check_turns, reply_to
from benchmarks.work import require

PROBE_SECONDS = 0.01
STREAMING_THREADS = 100
CYCLES, CYCLES_TO_WARM = 10_000, 1000

_PROBE = b'"probe '
_MOST_UNANSWERED = 500  # a server refuses more than 1,024

Load = Callable[[Home, str], list[float]]
"""Keeps a server busy, and gives the milliseconds that each request of a small method took."""


def slowest_percent(load: Load, method: str) -> Trial:
    def trial(home: Home) -> Samples:
        while True:
            waits = load(home, method)
            yield Sample(sorted(waits)[math.ceil(len(waits) * 0.99) - 1])

    return trial


def streaming(name: str) -> Load:
    """A turn begins with each of the first probes, long before the first turn ends."""

    def load(home: Home, method: str) -> list[float]:
        with settled(home) as server:
            thread_ids = [server.start() for _ in range(STREAMING_THREADS)]
            starts = (server.begin_turn(thread_id, name) for thread_id in thread_ids)
            ends = {TURN_COMPLETED: STREAMING_THREADS}
            heard, waits = _probing(server, home, method, ends, starts)
        by_thread = defaultdict(list)
        for each in heard:
            by_thread[each.message.get("params", {}).get("threadId")].append(each)
        for thread_id in thread_ids:
            check_turn(by_thread[thread_id], thread_id, name)
        return waits

    return load


def full_read(home: Home, method: str) -> list[float]:
    with settled(home) as server:
        request_id = server.send("thread/read", threadId=home.contents.long_id, includeTurns=True)
        heard, waits = _probing(server, home, method, {f'"{request_id}"'.encode(): 1})
    turns = reply_to(request_id, heard).message["result"]["thread"]["turns"]
    check_turns(turns, work.tags("long", home.plan.turns))
    return waits


def index_rebuild(home: Home, method: str) -> list[float]:
    """The index is lost, and a list needs all of it. No pause lets the server get ahead."""
    home.restore()
    lost = list(home.path.glob("threadfork/index.sqlite*"))
    require(lost, "there is no index to lose")
    for path in lost:
        path.unlink()
    with home.spawn() as server:
        server.initialize()
        server.call("thread/loaded/list")
        request_id = server.send("thread/list", limit=50)
        heard, waits = _probing(server, home, method, {f'"{request_id}"'.encode(): 1})
    listed = {thread["id"] for thread in reply_to(request_id, heard).message["result"]["data"]}
    require(listed == set(home.contents.short_ids[-50:]), "the rebuilt list is wrong")
    return waits


def memory_over_cycles(home: Home) -> tuple[float, float]:
    """Resident memory once warm, and at the end."""
    sizes = {}
    with settled(home) as server:
        for cycle in range(1, CYCLES + 1):
            thread_id = server.start()
            server.turn(thread_id, f"cycle-{cycle}")
            server.unload(thread_id)
            if cycle in (CYCLES_TO_WARM, CYCLES):
                sizes[cycle] = server.megabytes("VmRSS")
    return sizes[CYCLES_TO_WARM], sizes[CYCLES]


def _probing(
    server: Server, home: Home, method: str, load: dict[bytes, int], starts: Iterable[str] = ()
) -> tuple[list[Heard], list[float]]:
    """Asks by the clock, not after each reply, so that a stall counts for all that it delays."""
    thread_ids = itertools.cycle(home.contents.short_ids)  # so that none was read just before
    awaited, sent = {**load, _PROBE: 0}, dict[str, tuple[float, str]]()
    due, unstarted = time.perf_counter(), iter(starts)

    def probe() -> float:
        nonlocal due
        now = time.perf_counter()
        if now >= due:
            due = now + PROBE_SECONDS
            if any(awaited[text] for text in load) and awaited[_PROBE] < _MOST_UNANSWERED:
                thread_id = next(thread_ids)
                params = {"threadId": thread_id} if method == "thread/read" else {"limit": 1}
                sent[server.send(method, "probe", **params)] = now, thread_id
                awaited[_PROBE] += 1
            next(unstarted, None)
        return due - now

    heard = server.listen(awaited, probe)
    waits = []
    for reply in (each for each in heard if each.message.get("id") in sent):
        result, (sent_at, thread_id) = reply.message["result"], sent[reply.message["id"]]
        require("data" in result or result["thread"]["id"] == thread_id, "a wrong small reply")
        waits.append((reply.at - sent_at) * 1000)
    return heard, waits
