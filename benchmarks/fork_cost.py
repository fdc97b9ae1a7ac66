"""Does a fork cost more when its parent is long? Times `thread/fork` over stdio, fsync on.

Exits non-zero if forking 10,000 turns takes more than twice as long as forking 10.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from threadfork.history.items import AgentMessage, UserMessage
from threadfork.history.parts import Text
from threadfork.history.records import Draft, Header, ItemDone, TurnEnded, TurnStarted
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.store.store import Store

SIZES = (10, 10_000)
WARM_ROUNDS, COLD_ROUNDS = 200, 15
MOST_RATIO = 2.0
PROMPT_BYTES, ANSWER_BYTES = 200, 4096


def build_thread(home, turns):
    """The thread's id and its turns' ids. It is written by the store, one turn at a time."""
    thread_id, turn_ids = new_id(), [new_id() for _ in range(turns)]
    settings = settings_to_json(Settings(model="echo", provider="echo"))
    with closing(Store(home)) as store:
        store.start(Header(thread_id, thread_id, now_ms(), settings), ephemeral=False)
        for number, turn_id in enumerate(turn_ids):
            prompt = UserMessage(new_id(), (Text(f"{number} ".ljust(PROMPT_BYTES, "p")),))
            answer = AgentMessage(new_id(), "a" * ANSWER_BYTES)
            items = [ItemDone(item, now_ms()) for item in (prompt, answer)]
            bodies = [TurnStarted(), *items, TurnEnded("completed")]
            store.append(thread_id, [Draft(body, turn_id) for body in bodies], durable=True)
    return thread_id, turn_ids


class Server:
    def __init__(self, home):
        argv = [Path(sys.executable).with_name("threadfork"), "app-server", "--home", home]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, env={"HOME": str(home)})
        self.call("initialize", clientInfo={"name": "bench", "version": "1"})

    def close(self):
        self.process.communicate()

    def call(self, method, **params):
        """The result, and the milliseconds until its line arrived."""
        request = json.dumps({"id": 1, "method": method, "params": params}).encode() + b"\n"
        began = time.perf_counter()
        os.write(self.process.stdin.fileno(), request)
        line = next(line for line in self.process.stdout if line.startswith(b'{"id"'))
        elapsed = (time.perf_counter() - began) * 1000
        return json.loads(line)["result"], elapsed

    def fork(self, thread_id, last_turn_id, name_the_turn):
        cut = {"lastTurnId": last_turn_id} if name_the_turn else {}
        result, elapsed = self.call("thread/fork", threadId=thread_id, excludeTurns=True, **cut)
        fork = result["thread"]
        page, _ = self.call("thread/turns/list", threadId=fork["id"], limit=1)
        assert page["data"][0]["id"] == last_turn_id
        assert len(page["data"][0]["items"][1]["text"]) == ANSWER_BYTES
        return elapsed, os.path.getsize(fork["path"])


def measure(home, threads, cold, in_the_middle):
    """The median time and the largest file for each size. Sizes alternate, to share any noise."""
    samples = {size: [] for size in threads}
    with closing(Server(home)) as warm:
        for _ in range(COLD_ROUNDS if cold else WARM_ROUNDS):
            for size, (thread_id, turn_ids) in threads.items():
                cut = (thread_id, turn_ids[size // 2 if in_the_middle else -1], in_the_middle)
                if cold:
                    with closing(Server(home)) as server:
                        samples[size].append(server.fork(*cut))
                else:
                    samples[size].append(warm.fork(*cut))
    return [(median(t for t, _ in each), max(b for _, b in each)) for each in samples.values()]


def main():
    print(f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores\n")
    print(f"| Fork | {SIZES[0]} turns | {SIZES[1]:,} turns | Ratio | Fork's file |")
    print("|---|---|---|---|---|")
    worst = 0.0
    # Not the system's scratch folder, which may be in memory, where fsync costs nothing.
    with tempfile.TemporaryDirectory(dir=sys.prefix) as scratch:
        home = Path(scratch)
        threads = {size: build_thread(home, size) for size in SIZES}
        for label, cold, in_the_middle in (
            ("at the end", False, False),
            ("at the middle turn", False, True),
            ("at the end, first request of a new process", True, False),
        ):
            (short, _), (long, size) = measure(home, threads, cold, in_the_middle)
            worst = max(worst, long / short)
            print(f"| {label} | {short:.2f} ms | {long:.2f} ms | {long / short:.2f} | {size:,} B |")
    if worst > MOST_RATIO:
        sys.exit(f"a long thread's fork costs {worst:.2f} times a short one's")


if __name__ == "__main__":
    main()
