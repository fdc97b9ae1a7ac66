"""How fast is `threadfork import`, and does its memory grow with the file?

Times the whole command, start-up included, and then the first use of what it imported, which
indexes it. Exits non-zero if 160 MB come in below 25 MB/s, or if one file of that size needs a
fifth more memory than one a quarter of its size. Short threads have no target in MB/s: their time
goes to making, syncing and indexing a file for each, whatever it holds.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.homes import CACHE
from benchmarks.sources import KINDS, Author, Kind, write
from benchmarks.work import require
from threadfork.store.store import Store

SMALL_MB, LARGE_MB, LEAST_MB_PER_S, MOST_GROWTH, SAMPLES = 40, 160, 25, 1.2, 3
MOST_FILES = 1000  # in a source that has a target
THREADFORK = Path(sys.executable).with_name("threadfork")


class Figures(NamedTuple):
    turns: int
    rate: float  # MB/s
    first_use: float  # seconds
    memory: float  # MB


def measure(kind: Kind, megabytes: int, author: Author) -> Figures:
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        turns = write(source := Path(scratch, "source"), kind, megabytes, author)
        size = sum(path.stat().st_size for path in source.iterdir()) / 10**6
        home = Path(scratch, "home")
        seconds, first_uses = zip(
            *(timed(source, home, turns) for _ in range(SAMPLES)), strict=True
        )
        return Figures(turns, size / median(seconds), median(first_uses), peak_memory(source, home))


def timed(source: Path, home: Path, turns: int) -> tuple[float, float]:
    """The seconds of the import, and those of the first use."""
    os.sync()
    began = time.perf_counter()
    with started(source, home, subprocess.PIPE) as process:
        printed, _ = process.communicate()
    seconds = time.perf_counter() - began
    require(process.returncode == 0, f"the import of {source} failed")
    with closing(Store(home)) as store:
        infos = (store.info(row["threadId"]) for row in json.loads(printed)["data"])
        require(sum(i.summary.tally.turns for i in infos if i) == turns, f"{source} lost turns")
    first_use = time.perf_counter() - began - seconds
    shutil.rmtree(home)
    return seconds, first_use


def peak_memory(source: Path, home: Path) -> float:
    """In MB, from a run of its own, as looking slows it."""
    peak = 0
    with started(source, home, subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _kib_in_use(process.pid))
            time.sleep(0.005)
    require(process.returncode == 0 < peak, f"the memory for {source} was not measured")
    return peak * 1024 / 10**6


def started(source: Path, home: Path, stdout: int) -> subprocess.Popen[bytes]:
    argv = [str(THREADFORK), "--home", str(home)]
    env = {"HOME": str(home), "PATH": os.environ["PATH"]}
    return subprocess.Popen([*argv, "import", "--json", str(source)], stdout=stdout, env=env)


def _kib_in_use(pid: int) -> int:
    with suppress(OSError, IndexError):  # it has just ended
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
    return 0


def main() -> None:
    author, missed = Author(), []
    CACHE.mkdir(parents=True, exist_ok=True)
    print("| Source | MB | Turns | MB/s | First use, s | Peak memory, MB | Target |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for kind in KINDS:
        peaks = []
        for megabytes in (SMALL_MB, LARGE_MB) if kind.files == 1 else (LARGE_MB,):
            turns, rate, first_use, memory = measure(kind, megabytes, author)
            peaks.append(memory)
            figures = f"{turns:,} | {rate:.0f} | {first_use:.1f} | {memory:.0f}"
            verdict = "met" if rate >= LEAST_MB_PER_S else "missed"
            if megabytes == SMALL_MB or kind.files > MOST_FILES:
                verdict = "none"
            print(f"| {kind.label} | {megabytes} | {figures} | {verdict} |", flush=True)
            if verdict == "missed":
                missed.append(f"the speed of {kind.label}")
        if peaks[-1] > MOST_GROWTH * peaks[0]:
            missed.append(f"the memory of {kind.label}")
    if missed:
        sys.exit(f"MISSED: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
