"""How fast is `threadfork import`, and does its memory grow with the file?

Times the whole command, start-up included, on one long thread of each format, and then the first
use of that thread, which indexes it. Exits non-zero if the larger file comes in below 30 MB/s, or
needs a fifth more memory than one a quarter of its size.
"""

import base64
import json
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.homes import CACHE
from benchmarks.work import require
from threadfork.ids import new_id
from threadfork.store.store import Store

SIZES_MB, LEAST_MB_PER_S, MOST_GROWTH = (40, 160), 30, 1.2
Line = dict[str, Any]
# The process reads its own peak: `ru_maxrss` would start from that of its parent.
COMMAND = """
import sys, time
from pathlib import Path
from threadfork.cli.main import main
try:
    main()
finally:
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(time.process_time(), peak, file=sys.stderr)
"""


class Author:
    """Quotes Python's own library. Lengths are random around the given means, in bytes."""

    def __init__(self) -> None:
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self.source = "".join(path.read_text(errors="replace") for path in sources)
        self.dice = random.Random(0)

    def text(self, mean: int) -> str:
        start = self.dice.randrange(len(self.source) // 2)
        return self.source[start : start + 1 + int(self.dice.expovariate(1 / mean))]

    def sealed(self) -> str:
        return base64.b64encode(self.dice.randbytes(1000)).decode()


def codex_turn(author: Author, calls: int) -> Iterator[Line]:
    def line(kind: str, /, **payload: object) -> Line:
        return {"type": kind, "payload": payload}

    def shown(**item: object) -> Line:
        return line("event_msg", type="item_completed", turn_id=turn_id, item=item)

    def tokens() -> Line:
        usage = {"input_tokens": (n := author.dice.randrange(10**5)), "total_tokens": n}
        info = {"last_token_usage": usage, "total_token_usage": usage}
        return line("event_msg", type="token_count", info=info)

    turn_id, prompt, answer = new_id(), author.text(300), author.text(1500)
    yield line("event_msg", type="task_started", turn_id=turn_id)
    yield line("turn_context", turn_id=turn_id, cwd="/project", model="m")
    yield line("response_item", type="message", role="user", content=[{"text": prompt}])
    yield shown(type="UserMessage", content=[{"type": "text", "text": prompt}])
    for _ in range(calls):
        call_id, command, output = new_id(), author.text(80), author.text(4000)
        summary, arguments = [{"text": author.text(200)}], json.dumps({"cmd": command})
        yield shown(type="Reasoning", summary_text=[summary[0]["text"]])
        yield line(
            "response_item", type="reasoning", summary=summary, encrypted_content=author.sealed()
        )
        yield line(
            "response_item",
            type="function_call",
            call_id=call_id,
            name="exec_command",
            arguments=arguments,
        )
        yield shown(
            type="CommandExecution",
            id=call_id,
            command=["sh", "-c", command],
            aggregated_output=output,
        )
        yield line("response_item", type="function_call_output", call_id=call_id, output=output)
        yield tokens()
    yield shown(type="AgentMessage", content=[{"type": "Text", "text": answer}])
    yield line("response_item", type="message", role="assistant", content=[{"text": answer}])
    yield tokens()
    yield line("event_msg", type="task_complete", turn_id=turn_id, last_agent_message=answer)


def pi_turn(author: Author, calls: int) -> Iterator[Line]:
    def said(role: str, *content: Line, **more: object) -> Line:
        return {
            "type": "message",
            "id": new_id(),
            "message": {"role": role, "content": content, **more},
        }

    usage = {"input": 1000, "output": 100, "totalTokens": 1100}
    yield said("user", {"type": "text", "text": author.text(300)})
    for _ in range(calls):
        thought = {
            "type": "thinking",
            "thinking": author.text(200),
            "thinkingSignature": author.sealed(),
        }
        call = {
            "type": "toolCall",
            "id": new_id(),
            "name": "bash",
            "arguments": {"command": author.text(80)},
        }
        yield said("assistant", thought, call, usage=usage)
        yield said("toolResult", {"type": "text", "text": author.text(4000)}, toolCallId=call["id"])
    yield said("assistant", {"type": "text", "text": author.text(1500)}, usage=usage)


class Kind(NamedTuple):
    label: str
    turn: Callable[[Author, int], Iterator[Line]]
    calls: int


KINDS = [
    Kind("Codex, 5 commands a turn", codex_turn, 5),
    Kind("Codex, only messages", codex_turn, 0),
    Kind("pi, 5 commands a turn", pi_turn, 5),
]


def write(path: Path, kind: Kind, megabytes: int, author: Author) -> int:
    """Returns the number of turns."""
    facts, turns = {"id": new_id(), "cwd": "/project"}, 0
    is_pi = kind.turn is pi_turn
    header = {"type": "session", **facts} if is_pi else {"type": "session_meta", "payload": facts}
    with path.open("w") as file:
        print(json.dumps(header), file=file)
        while file.tell() < megabytes * 10**6:
            turns += 1
            now = {"timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")}
            for line in kind.turn(author, kind.calls):
                print(json.dumps(now | line, separators=(",", ":")), file=file)
    return turns


def measure(path: Path, home: Path, turns: int) -> tuple[float, float, float, float]:
    """Seconds, seconds of CPU, the peak of memory in MB, and the seconds of the first use."""
    argv = [sys.executable, "-c", COMMAND, "--home", str(home), "import", "--json", str(path)]
    began = time.perf_counter()
    done = subprocess.run(argv, capture_output=True, env={"HOME": str(home)}, check=True)
    seconds = time.perf_counter() - began
    (row,), (cpu, peak_kib) = json.loads(done.stdout)["data"], map(float, done.stderr.split())
    with closing(Store(home)) as store:
        info = store.info(row["threadId"])
        require(bool(info and info.summary.tally.turns == turns), f"{path} lost turns")
    first_use = time.perf_counter() - began - seconds
    return seconds, cpu, peak_kib * 1024 / 10**6, first_use


def main() -> None:
    author, missed = Author(), []
    CACHE.mkdir(parents=True, exist_ok=True)
    print("| Source | MB | Turns | MB/s | MB/s of CPU | First use, s | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for kind in KINDS:
        peaks = []
        for megabytes in SIZES_MB:
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                turns = write(path := Path(scratch, "source.jsonl"), kind, megabytes, author)
                seconds, cpu, peak, first_use = measure(path, Path(scratch, "home"), turns)
            peaks.append(peak)
            rates = f"{megabytes / seconds:.0f} | {megabytes / cpu:.0f} | {first_use:.1f}"
            print(f"| {kind.label} | {megabytes} | {turns:,} | {rates} | {peak:.0f} |", flush=True)
        if megabytes / seconds < LEAST_MB_PER_S:
            missed.append(f"the speed of {kind.label}")
        if peaks[-1] > MOST_GROWTH * peaks[0]:
            missed.append(f"the memory of {kind.label}")
    if missed:
        sys.exit(f"MISSED: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
