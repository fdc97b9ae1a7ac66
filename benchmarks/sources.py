"""Conversations in other programs' formats, made up for the import to read."""

import base64
import json
import random
import sqlite3
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import chain, pairwise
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


def claude_turn(author: Author, calls: int) -> Iterator[Line]:
    def line(kind: str, *content: Line, **message: object) -> Line:
        facts = {"cwd": "/project", "gitBranch": "main", "isSidechain": False, "version": "2.1.358"}
        return {"type": kind, "uuid": new_id(), "message": {"content": content, **message}, **facts}

    def response(*blocks: Line) -> Iterator[Line]:
        facts = {"id": new_id(), "model": "m", "usage": {"input_tokens": 1000, "output_tokens": 9}}
        return (line("assistant", block, **facts) for block in blocks)

    yield line("user", {"type": "text", "text": author.text(300)})
    for _ in range(calls):
        thought = {"type": "thinking", "thinking": author.text(200), "signature": author.sealed()}
        command, output = {"command": author.text(80)}, author.text(4000)
        call = {"type": "tool_use", "id": new_id(), "name": "Bash", "input": command}
        yield from response(thought, call)
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
        yield line("user", result) | {"toolUseResult": {"stdout": output}}
    yield from response({"type": "text", "text": author.text(1500)})


def opencode_turn(author: Author, calls: int) -> Iterator[Line]:
    """Messages, each with its parts."""

    def response(*parts: Line) -> Line:
        steps = [{"type": "step-start"}, *parts, {"type": "step-finish"}]
        return {"role": "assistant", "tokens": {"input": 1000, "output": 9}, "parts": steps}

    yield {"role": "user", "parts": [{"type": "text", "text": author.text(300)}]}
    for _ in range(calls):
        output, command = author.text(4000), {"command": author.text(80)}
        state = {"status": "completed", "input": command, "output": output}
        state["metadata"] = {"output": output, "exit": 0}
        thought = {"type": "reasoning", "text": author.text(200), "metadata": author.sealed()}
        yield response(
            thought, {"type": "tool", "tool": "bash", "callID": new_id(), "state": state}
        )
    yield response({"type": "text", "text": author.text(1500)})


Save = Callable[[Path, Iterator[Line]], None]


def _save_lines(path: Path, lines: Iterable[Line]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def save_codex(path: Path, lines: Iterator[Line]) -> None:
    header = {"type": "session_meta", "payload": {"id": new_id(), "cwd": "/project"}}
    _save_lines(path, chain([header], lines))


def save_pi(path: Path, lines: Iterator[Line]) -> None:
    _save_lines(path, chain([{"type": "session", "id": new_id(), "cwd": "/project"}], lines))


def save_claude(path: Path, lines: Iterator[Line]) -> None:
    pairs, facts = pairwise(chain([{"uuid": None}], lines)), {"sessionId": new_id()}
    _save_lines(path, (line | facts | {"parentUuid": last["uuid"]} for last, line in pairs))


def save_openclaw(path: Path, lines: Iterator[Line]) -> None:
    header = {"type": "session", "id": new_id(), "cwd": "/project"}
    rows = ((header["id"], *row) for row in enumerate(map(json.dumps, chain([header], lines))))
    with closing(sqlite3.connect(path.with_suffix(".sqlite"))) as database, database:
        columns = "session_id, seq, event_json, PRIMARY KEY (session_id, seq)"
        database.execute(f"CREATE TABLE transcript_events ({columns})")
        database.executemany("INSERT INTO transcript_events VALUES (?, ?, ?)", rows)


def save_opencode(path: Path, lines: Iterator[Line]) -> None:
    with closing(sqlite3.connect(path.with_suffix(".db"))) as database, database:
        database.executescript("""
            CREATE TABLE session (id, directory, time_created);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);
            CREATE INDEX by_session ON message (session_id, time_created, id);
            CREATE INDEX by_message ON part (message_id, id);
            INSERT INTO session VALUES ('ses_1', '/project', 1);
        """)
        for number, message in enumerate(lines, 1):
            parts = [
                (i, f"msg_{number}", json.dumps(p)) for i, p in enumerate(message.pop("parts"))
            ]
            row = f"msg_{number}", number, json.dumps(message)
            database.execute("INSERT INTO message VALUES (?, 'ses_1', ?, ?)", row)
            database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)


class Kind(NamedTuple):
    label: str
    turn: Callable[[Author, int], Iterator[Line]]
    save: Save
    calls: int
    files: int = 1


KINDS = [
    Kind("Codex, 5 commands a turn", codex_turn, save_codex, 5),
    Kind("Codex, only messages", codex_turn, save_codex, 0),
    Kind("pi, 5 commands a turn", pi_turn, save_pi, 5),
    Kind("Claude Code, 5 commands a turn", claude_turn, save_claude, 5),
    Kind("opencode, 5 commands a turn", opencode_turn, save_opencode, 5),
    Kind("OpenClaw's database, 5 commands a turn", pi_turn, save_openclaw, 5),
    Kind("Codex, 300 threads", codex_turn, save_codex, 5, files=300),
    Kind("Codex, 1,000 threads", codex_turn, save_codex, 5, files=1000),
    Kind("Codex, 5,000 short threads", codex_turn, save_codex, 1, files=5000),
]


def write(folder: Path, kind: Kind, megabytes: int, author: Author) -> int:
    """Returns the number of turns. The sizes of the files are log-normal, and none is empty."""
    folder.mkdir()
    weights = [author.dice.lognormvariate(0, 1) for _ in range(kind.files)]
    scale, turns, left = megabytes * 10**6 / sum(weights), 0, 0.0

    def lines() -> Iterator[Line]:
        nonlocal turns, left
        first = turns
        while turns == first or left > 0:
            turns += 1
            now = {"timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")}
            for line in kind.turn(author, kind.calls):
                left -= len(json.dumps(now | line, separators=(",", ":")))
                yield now | line

    for number, weight in enumerate(weights):
        left += weight * scale
        kind.save(folder / f"{number}.jsonl", lines())
    return turns
