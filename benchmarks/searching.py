"""How long does a search of 5,000 threads take? Times `thread/search` over stdio.

Exits non-zero if the median of any kind of search is 50 ms or more.
"""

import random
import re
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from statistics import median

from benchmarks.homes import CACHE
from benchmarks.wire import Server, Timed
from benchmarks.work import require
from threadfork.history.items import AgentMessage, Text, UserMessage
from threadfork.history.records import Header, ItemDone, NewRecord, TurnEnded, TurnStarted
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.store.store import Store

THREADS, CHAIN, ROUNDS, PAGE = 5000, 1000, 21, 25
MOST_MS = 50
SETTINGS = settings_to_json(Settings(model="echo", provider="echo"))
RARE = {10: "quokka_migration", 2000: "quokka_migration", 3000: "优化数据库查询"}
SEARCHES = [  # a label, the words, and how many results are right
    ("a rare word", "quokka", 2),
    ("a common word", "return", PAGE),
    ("three common words", "the file is", PAGE),
    ("an absent word", "reinterpretations", 0),
    ("one letter", "e", PAGE),
    ("two Chinese characters", "数据", 1),
    (f"a word at the root of {CHAIN:,} chained forks", "axolotl", PAGE),
]


class Author:
    """Writes with the words of Python's own library, prose and code, as often as it uses them."""

    def __init__(self) -> None:
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        text = "".join(path.read_text(errors="replace") for path in sources)
        self.words, counts = zip(*Counter(re.findall(r"\S{1,40}", text)).items(), strict=True)
        self.weights = list(accumulate(counts))
        self.dice = random.Random(0)
        self.written = 0

    def text(self, usual_words: int) -> str:
        count = 1 + int(self.dice.expovariate(1 / usual_words))
        text = " ".join(self.dice.choices(self.words, cum_weights=self.weights, k=count))
        self.written += len(text)
        return text

    def turn(self, remark: str = "") -> list[NewRecord]:
        prompt = UserMessage(new_id(), (Text(f"{self.text(25)} {remark}"),))
        items = [ItemDone(i, now_ms()) for i in (prompt, AgentMessage(new_id(), self.text(120)))]
        turn_id = new_id()
        return [
            NewRecord(body, turn_id) for body in (TurnStarted(), *items, TurnEnded("completed"))
        ]


def build(store: Store, author: Author) -> str:
    """The last `CHAIN` threads are each a fork of the one before. Returns the last one's id."""
    parent = ""
    for number in range(THREADS):
        thread_id = new_id()
        if number > THREADS - CHAIN:
            point = store.fork_origin(parent, None)
            family_id = point.parent.header.family_id
            header = Header(thread_id, family_id, now_ms(), SETTINGS, forked_from_id=parent)
            store.fork(header, point, ephemeral=False)
        else:
            store.start(Header(thread_id, thread_id, now_ms(), SETTINGS), ephemeral=False)
        drafts = author.turn("axolotl" if number == THREADS - CHAIN else RARE.get(number, ""))
        for _ in range(int(author.dice.expovariate(1 / 4))):
            drafts += author.turn()
        store.append(thread_id, drafts, durable=False)
        store.release(thread_id)
        parent = thread_id
    return parent


def spawn(home: Path) -> Server:
    env = {"HOME": str(home), "THREADFORK_HOME": str(home)}
    server = Server(Path(sys.executable).with_name("threadfork"), env, home)
    server.initialize()
    return server


def timed(server: Server, words: str, expected: int) -> Timed:
    search = server.call("thread/search", searchTerm=words, limit=PAGE)
    snippets = [each["snippet"].lower() for each in search.result["data"]]
    require(len(snippets) == expected, f"{len(snippets)} threads hold {words}, not {expected}")
    shown = (any(word in snippet for word in words.split()) for snippet in snippets)
    require(all(shown), f"a snippet lacks {words}")
    return search


def measure(store: Store, server: Server, author: Author, thread_id: str) -> dict[str, list[Timed]]:
    """The samples of each kind of search. Kinds alternate, to share any noise."""
    samples: dict[str, list[Timed]] = {}
    store.claim(thread_id)
    for number in range(ROUNDS):
        for label, words, expected in SEARCHES:
            samples.setdefault(label, []).append(timed(server, words, expected))
        store.append(thread_id, author.turn(f"fresh{number}!"), durable=True)
        search = timed(server, f"fresh{number}!", 1)
        samples.setdefault("a word that another process just wrote", []).append(search)
    return samples


def main() -> None:
    author = Author()
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        home = Path(scratch)
        with closing(Store(home)) as store:
            last = build(store, author)
            with spawn(home) as server:
                indexing = timed(server, "quokka", 2)
                samples = measure(store, server, author, last)
            with spawn(home) as server:
                cold = timed(server, "quokka", 2)
            size = (home / "search.sqlite").stat().st_size
            began = time.perf_counter()
            store.search.forget([last])
            erasing = time.perf_counter() - began
    medians = {label: median(one.ms for one in each) for label, each in samples.items()}
    print(f"| Search of {THREADS:,} threads for | Median | CPU |\n|---|---|---|")
    for label, each in samples.items():
        print(f"| {label} | {medians[label]:.1f} ms | {median(s.cpu_ms for s in each):.1f} ms |")
    print(f"\n{author.written / 1e6:.0f} MB of messages make an index of {size / 1e6:.0f} MB.")
    print(f"The first search builds it in {indexing.ms / 1000:.1f} s.")
    print(f"A new process's first search takes {cold.ms:.0f} ms.")
    print(f"Erasing a thread from it takes {erasing:.1f} s.")
    if slow := [label for label, elapsed in medians.items() if elapsed >= MOST_MS]:
        sys.exit(f"{MOST_MS} ms or more: {', '.join(slow)}")


if __name__ == "__main__":
    main()
