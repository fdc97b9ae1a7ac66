"""Conversations in other programs' formats, made up for the import to read."""

import base64
import json
import random
import sysconfig
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from threadfork.ids import new_id

Line = dict[str, Any]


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
    files: int = 1


KINDS = [
    Kind("Codex, 5 commands a turn", codex_turn, 5),
    Kind("Codex, only messages", codex_turn, 0),
    Kind("pi, 5 commands a turn", pi_turn, 5),
    Kind("Codex, 300 threads", codex_turn, 5, files=300),
    Kind("Codex, 1,000 threads", codex_turn, 5, files=1000),
    Kind("Codex, 5,000 short threads", codex_turn, 1, files=5000),
]


def write(folder: Path, kind: Kind, megabytes: int, author: Author) -> int:
    """Returns the number of turns. The sizes of the files are log-normal, and none is empty."""
    folder.mkdir()
    weights = [author.dice.lognormvariate(0, 1) for _ in range(kind.files)]
    scale, turns, left = megabytes * 10**6 / sum(weights), 0, 0.0
    for number, weight in enumerate(weights):
        left += weight * scale
        turns += _write_file(path := folder / f"{number}.jsonl", kind, left, author)
        left -= path.stat().st_size
    return turns


def _write_file(path: Path, kind: Kind, size: float, author: Author) -> int:
    facts, turns = {"id": new_id(), "cwd": "/project"}, 0
    is_pi = kind.turn is pi_turn
    header = {"type": "session", **facts} if is_pi else {"type": "session_meta", "payload": facts}
    with path.open("w") as file:
        print(json.dumps(header), file=file)
        while not turns or file.tell() < size:
            turns += 1
            now = {"timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")}
            for line in kind.turn(author, kind.calls):
                print(json.dumps(now | line, separators=(",", ":")), file=file)
    return turns
