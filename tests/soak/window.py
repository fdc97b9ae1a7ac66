"""One client's random requests to one server, each entered in the ledger."""

import base64
import threading
from contextlib import contextmanager, nullcontext
from itertools import count

from tests.soak import steps
from tests.soak.ledger import State
from tests.soak.steps import Fork, change, check, exists, is_archived, is_open, position
from tests.support.compacting import begin_compaction
from tests.support.wire import Refused, text_input

WEIGHTS = {
    "start": 1,
    "turn": 6,
    "compact": 3,
    "fork": 4,
    "fork_twice": 1,
    "rename": 2,
    "archive": 2,
    "unarchive": 2,
    "revert": 2,
    "restore": 3,
    "delete": 3,
    "read": 2,
}
CONTENDED = 6  # the newest threads, which get most of the work
CROWD = 300  # threads, past which more are deleted, so that a long run keeps its pace
IMAGES = 8  # so few that one thread's delete meets another's use of the same blob
KEPT = "before restore"

_numbers = count(1)


class Window:
    def __init__(self, server, ledger, pool, random, before_sending=lambda kind: None):
        self.server = server
        self.ledger = ledger
        self.pool = pool  # the ids of stored threads, shared by all windows
        self.random = random
        self.before_sending = before_sending

    def work(self):
        threads = self.pool[:]
        (kind,) = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        if kind == "start" or len(threads) < CONTENDED // 2:
            self.start()
        elif len(threads) > CROWD and self.random.random() < 0.3:
            if self.read(thread_id := self.random.choice(threads)):
                self.delete(thread_id)
        else:
            among = threads[-CONTENDED:] if self.random.random() < 0.8 else threads
            thread_id = self.random.choice(among)
            # An idle thread passes between servers, and a compaction needs something to sum up.
            alone = self.ledger.shrinking.setdefault(thread_id, threading.Lock())
            with alone if kind in ("compact", "revert", "restore") else nullcontext():
                getattr(self, kind)(thread_id)
            if self.random.random() < 0.5:  # before a later change can cover a loss
                self.read(thread_id)

    def start(self):
        thread_id = self.server.start()
        self.ledger.origins[thread_id] = lambda: {State()}
        self._say(thread_id)
        self._share(thread_id)

    def turn(self, thread_id):
        if self.resume(thread_id):
            self._say(thread_id)
            self._leave(thread_id)

    def compact(self, thread_id):
        if self.resume(thread_id) and self._say(thread_id):  # so that there is something to sum up
            self._run(thread_id, "compact", None, lambda: begin_compaction(self.server, thread_id))
            self._leave(thread_id)

    def resume(self, thread_id):
        with self._asking(thread_id, "resume", [check(is_open)], is_open):
            return self.server.call("thread/resume", threadId=thread_id, excludeTurns=True)

    def fork(self, thread_id):
        fork, cut = Fork(thread_id, f"fork {next(_numbers)}"), {}
        turns = self._named_turns(thread_id) if self.random.random() < 0.6 else ()
        if turns:
            fork.turn_id, fork.inclusive = self.random.choice(turns), self.random.random() < 0.6
            cut = {"lastTurnId" if fork.inclusive else "beforeTurnId": fork.turn_id}
        with self._forking(fork, "fork", [fork], fork.turn_id):
            self._adopt(fork, self.server.fork(thread_id, name=fork.name, **cut))

    def fork_twice(self, thread_id):
        """Through an ephemeral fork, which other servers cannot see and must not starve."""
        fork = Fork(thread_id, f"fork {next(_numbers)}")
        with self._forking(fork, "fork", [fork]):
            between = self.server.fork(thread_id, ephemeral=True)["id"]
            self._adopt(fork, self.server.fork(between, name=fork.name))
            self.server.call("thread/unsubscribe", threadId=between)

    def rename(self, thread_id):
        name = f"name {next(_numbers)}"
        with self._asking(thread_id, f"rename to {name}", [change(exists, name=name)], exists):
            self.server.call("thread/name/set", threadId=thread_id, name=name)

    def archive(self, thread_id):
        with self._asking(thread_id, "archive", [change(is_open, archived=True)], is_open):
            self.server.call("thread/archive", threadId=thread_id)

    def unarchive(self, thread_id):
        step = change(is_archived, archived=False)
        with self._asking(thread_id, "unarchive", [step], is_archived):
            self.server.call("thread/unarchive", threadId=thread_id)

    def revert(self, thread_id):
        if turns := self._named_turns(thread_id):
            turn_id = self.random.choice(turns[-3:])
            label, step = f"revert before {turn_id}", steps.go_back(turn_id)
            with self._asking(thread_id, label, [step], is_open, turn_id):
                self.server.call("thread/revert", threadId=thread_id, beforeTurnId=turn_id)

    def restore(self, thread_id):
        listed = []
        with self._asking(thread_id, "checkpoints", [check(exists)], exists):
            listed = self.server.call("thread/checkpoint/list", threadId=thread_id)["data"]
        if listed := [each for each in listed if each["turnId"] in self.ledger.turn_ids]:
            checkpoint, fork = self.random.choice(listed), Fork(thread_id, KEPT)
            turn_id, params = checkpoint["turnId"], {"checkpointId": checkpoint["id"]}
            with self._forking(fork, "restore", [fork, steps.go_back(turn_id)], turn_id):
                reply = self.server.call("thread/checkpoint/restore", threadId=thread_id, **params)
                kept = self.server.call("thread/read", threadId=reply["keptThreadId"])
                self._adopt(fork, kept["thread"])

    def delete(self, thread_id):
        with self._asking(thread_id, "delete", [change(exists, exists=False)], exists):
            self.server.call("thread/delete", threadId=thread_id)

    def read(self, thread_id):
        with self._asking(thread_id, "read", [], exists) as operation:
            thread = self.server.read(thread_id)
            operation.steps = steps.shows(thread, self.ledger.turn_ids)
            seen = [(turn["status"], *steps.items_of(turn)) for turn in thread["turns"]]
            operation.label = f"read {thread['name']!r} {seen}"
            if gaps := thread.get("historyGaps"):
                self.ledger.faults.append(f"thread {thread_id} has gaps: {gaps}")
            return thread
        if thread_id in self.pool:
            self.pool[:] = [other for other in self.pool if other != thread_id]
        return None

    def _named_turns(self, thread_id):
        turns = (self.read(thread_id) or {}).get("turns", ())
        return [turn["id"] for turn in turns if turn["id"] in self.ledger.turn_ids]

    def _say(self, thread_id):
        said = [f"prompt {next(_numbers)}"]
        content = text_input(said[0])
        if self.random.random() < 0.3:
            image = b"GIF89a" + bytes([self.random.randrange(IMAGES)]) * 6
            said.append(f"data:image/gif;base64,{base64.b64encode(image).decode()}")
            content.append({"type": "image", "url": said[1]})
        return self._run(
            thread_id, f"turn {said[0]}", said, lambda: self.server.begin(thread_id, content)
        )

    def _run(self, thread_id, label, said, begin):
        with self._asking(thread_id, label, steps.turn(None, said), is_open) as operation:
            turn_id = begin()
            operation.steps, operation.promised = steps.turn(turn_id, said), 2 if said else 1
            self.ledger.turn_ids.add(turn_id)
            ended = self.server.end_of(turn_id)
            if ended["status"] != "completed":
                self.ledger.faults.append(f"`{label}` in thread {thread_id} ended as {ended}")
            return True
        return False

    def _adopt(self, fork, thread):
        self.ledger.origins[thread["id"]] = steps.forked([fork], thread["name"])
        self.ledger.unanswered_forks.remove(fork)
        self._share(thread["id"])

    def _share(self, thread_id):
        self.pool.append(thread_id)
        self._leave(thread_id)

    def _leave(self, thread_id):
        """Now and then it stays loaded, and the other servers have to ask for it."""
        if self.random.random() < 0.9:
            self.server.call("thread/unsubscribe", threadId=thread_id)

    @contextmanager
    def _forking(self, fork, kind, effects, turn_id=None):
        self.ledger.unanswered_forks.append(fork)
        label = f"{kind} as `{fork.name}` at {turn_id}"
        with self._asking(fork.parent_id, label, effects, exists, turn_id) as operation:
            yield
        if not operation.outcome.startswith("acknowledged"):
            self.ledger.unanswered_forks.remove(fork)

    @contextmanager
    def _asking(self, thread_id, label, effects, needs, turn_id=None):
        """A refusal ends the body. It must have its cause: a state that lacks what is needed."""
        operation = self.ledger.begin(thread_id, label)
        operation.steps = effects
        self.before_sending(label.split()[0])
        try:
            yield operation
        except Refused as refusal:
            operation.acknowledge(check(_cause(refusal.reason, needs, turn_id)))
            operation.outcome = f"refused ({refusal.reason}: {refusal.message})"
        except BaseException:
            self.server.process.kill()
            self.server.process.wait()  # until then it may still take a step
            raise
        else:
            operation.acknowledge()
        finally:
            self.ledger.end(operation)


def _cause(reason, needs, turn_id):
    match reason:
        case "thread-has-writer" if needs:
            return lambda _: True
        case "thread-not-found" if needs:
            return lambda state: not needs(state)
        case "thread-archived":
            return is_archived
        case "turn-not-found" | "checkpoint-not-found" if turn_id:
            return lambda state: position(state, turn_id) is None
    return lambda _: False
