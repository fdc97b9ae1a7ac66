"""Fills a home with threads: Codex's through its server, and ours through the store."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Protocol

from benchmarks import work
from benchmarks.wire import TURN_COMPLETED, Server
from threadfork.history.items import AgentMessage, Text, UserMessage
from threadfork.history.records import Body, Header, ItemDone, NewRecord
from threadfork.ids import new_id, now_ms
from threadfork.store.store import Store


@dataclass(frozen=True)
class Plan:
    turns: int  # of the long thread
    short_threads: int = 0
    depth: int = 0  # of the chain of forks, each with one turn and an archived parent
    turns_since_compaction: int = 0  # the last of the long thread's


@dataclass(frozen=True)
class Contents:
    long_id: str
    long_turn_ids: list[str]
    deep_id: str
    short_ids: list[str]


class Builder(Protocol):
    def start(self) -> str: ...

    def fork(self, parent_id: str) -> str:
        """The parent is archived."""

    def add_turns(self, thread_id: str, tags: list[str]) -> list[str]:
        """Their ids. The thread is unloaded afterwards."""


def fill(builder: Builder, plan: Plan) -> Contents:
    long_id, deep_id = builder.start(), ""
    long_tags = work.tags("long", plan.turns - plan.turns_since_compaction)
    turn_ids = builder.add_turns(long_id, long_tags)
    for tag in work.tags("deep", plan.depth and plan.depth + 1):
        deep_id = builder.fork(deep_id) if deep_id else builder.start()
        builder.add_turns(deep_id, [tag])
    short_ids = []
    for tag in work.tags("short", plan.short_threads):
        short_ids.append(builder.start())
        builder.add_turns(short_ids[-1], [tag])
    return Contents(long_id, turn_ids, deep_id, short_ids)


def compact_and_go_on(server: Server, plan: Plan, contents: Contents) -> None:
    server.call("thread/resume", threadId=contents.long_id, excludeTurns=True)
    server.send("thread/compact/start", threadId=contents.long_id)
    server.listen({TURN_COMPLETED: 1})
    tags = work.tags("long", plan.turns)[-plan.turns_since_compaction :]
    contents.long_turn_ids.extend(ThroughServer(server).add_turns(contents.long_id, tags))


class ThroughServer:
    def __init__(self, server: Server) -> None:
        self._server = server

    def start(self) -> str:
        return self._server.start()

    def fork(self, parent_id: str) -> str:
        fork = self._server.call("thread/fork", threadId=parent_id, excludeTurns=True)
        self._server.call("thread/archive", threadId=parent_id)
        return str(fork.result["thread"]["id"])

    def add_turns(self, thread_id: str, tags: list[str]) -> list[str]:
        turn_ids = [self._server.turn(thread_id, tag).result["id"] for tag in tags]
        self._server.call("thread/unsubscribe", threadId=thread_id)
        return turn_ids


class ThroughStore:
    """Repeats the records of two real turns. A server would send the model 200 GB for 10,000."""

    def __init__(self, store: Store, header: Header, turns: list[list[Body]]) -> None:
        self._store = store
        self._header = header
        self._first_turn, self._later_turn = turns
        self._new: set[str] = set()

    def start(self) -> str:
        thread_id = new_id()
        header = replace(self._header, id=thread_id, family_id=thread_id, created_at_ms=now_ms())
        self._store.start(header, ephemeral=False)
        self._new.add(thread_id)
        return thread_id

    def fork(self, parent_id: str) -> str:
        point = self._store.fork_origin(parent_id, None)
        header = replace(
            point.parent.header,
            id=new_id(),
            created_at_ms=now_ms(),
            forked_from_id=parent_id,
            forked_at_turn_id=point.last_turn_id,
        )
        self._store.fork(header, point, ephemeral=False)
        self._store.claim(parent_id)
        self._store.move(parent_id, archived=True)
        self._store.release(parent_id)
        return header.id

    def add_turns(self, thread_id: str, tags: list[str]) -> list[str]:
        turn_ids = [new_id() for _ in tags]
        for turn_id, tag in zip(turn_ids, tags, strict=True):
            bodies = self._first_turn if thread_id in self._new else self._later_turn
            self._new.discard(thread_id)
            drafts = [NewRecord(_reworded(body, tag), turn_id) for body in bodies]
            self._store.append(thread_id, drafts, durable=turn_id == turn_ids[-1])
        self._store.release(thread_id)
        return turn_ids


@contextmanager
def through_store(home: Path, sample_id: str) -> Iterator[ThroughStore]:
    """The home holds only the sample, a thread of two turns. It is removed."""
    with closing(Store(home)) as store:
        records, _ = store.history(sample_id)
        sample = store.info(sample_id)
    assert sample
    shutil.rmtree(home)
    turns = [[r.body for r in turn] for _, turn in groupby(records, lambda r: r.turn_id)]
    with closing(Store(home)) as store:
        yield ThroughStore(store, sample.summary.header, turns)
    earlier = time.time() - 60  # the index does not trust a folder that has only just changed
    for folder, _, _ in os.walk(home):
        os.utime(folder, (earlier, earlier))


def _reworded(body: Body, tag: str) -> Body:
    match body:
        case ItemDone(item=UserMessage() as item):
            parts = (Text(work.prompt(tag)),)
            return ItemDone(replace(item, id=new_id(), parts=parts), now_ms())
        case ItemDone(item=AgentMessage() as item):
            return ItemDone(replace(item, id=new_id(), text=work.answer(tag)), now_ms())
    return body
