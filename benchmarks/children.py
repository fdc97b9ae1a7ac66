"""Trials of 50 children of the long thread, up to the moment when all have asked the model.

Ours are sub-agents with `fork_context`, which one response starts. Codex's are forks with a turn
each. The model holds back every child's answer until the clock has stopped.
"""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks import work
from benchmarks.homes import Home
from benchmarks.trials import Sample
from benchmarks.wire import PATIENCE, TURN_COMPLETED, Server
from benchmarks.work import require

_TURN_STARTED = b'"turn/started"'


def timed(server: Server, home: Home) -> Sample:
    return _start_children(server, home)[0]


def size(server: Server, home: Home) -> Sample:
    return Sample(_start_children(server, home)[1])


def _start_children(server: Server, home: Home) -> tuple[Sample, int]:
    """The milliseconds until the last child's request, and the bytes that the home has gained."""
    parent, model = home.contents.long_id, home.side.model
    server.call("thread/resume", threadId=parent, excludeTurns=True)
    server.turn(parent, "next")  # a parent is at work when it spawns, so its history is loaded
    before, cpu = _stored_bytes(home.path), server.cpu_ms
    with ThreadPoolExecutor(1) as pool:
        asked, began = pool.submit(model.get, "/children"), time.perf_counter()
        if home.side.is_ours:
            server.begin_turn(parent, work.SPAWNING)
            server.listen({TURN_COMPLETED: 1, _TURN_STARTED: work.CHILDREN + 1})
        else:
            for tag in work.tags("child", work.CHILDREN):
                forked = server.call("thread/fork", threadId=parent, excludeTurns=True)
                server.begin_turn(forked.result["thread"]["id"], tag)
            server.call("thread/loaded/list")
        times, sizes = zip(*asked.result(PATIENCE), strict=True)
    sample = Sample((max(times) - began) * 1000, server.cpu_ms - cpu)
    gained = _stored_bytes(home.path) - before
    model.get("/release")
    heard = server.listen({TURN_COMPLETED: work.CHILDREN})
    ends = [each.message for each in heard if each.message.get("method") == "turn/completed"]
    require({end["params"]["turn"]["status"] for end in ends} == {"completed"}, "a child failed")
    require(min(sizes) > home.plan.turns * work.ANSWER_BYTES, "a child lacked the history")
    return sample, gained


def _stored_bytes(folder: Path) -> int:
    """The size of a home. The index counts with all its pages, also those still in its log.

    The log itself does not: SQLite fills it to 4 MB with any work, and then writes over it.
    """
    files = (path for path in folder.rglob("*") if path.is_file())
    total = sum(path.stat().st_size for path in files if not path.name.startswith("index.sqlite"))
    for index in folder.glob("threadfork/index.sqlite"):
        with closing(sqlite3.connect(index)) as connection:
            sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            total += connection.execute(sql).fetchone()[0]
    return total
