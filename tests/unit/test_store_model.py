"""The store against a model that simply copies a thread's turns on each fork."""

import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support import stores
from threadfork.history.context import model_context
from threadfork.history.items import text_of
from threadfork.history.records import Named, TurnEnded, TurnStarted
from threadfork.ids import new_id
from threadfork.store.fork_points import AtCheckpoint, AtRecord, AtTurn
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import Anchor, PageQuery
from threadfork.store.store import Store

PICK = st.integers(0, 1000)


@dataclass(frozen=True)
class CopiedTurn:
    id: str
    texts: tuple
    status: str
    checkpoint: str | None = field(default=None, compare=False)  # its id is its summary too
    asked: bool = field(default=True, compare=False)  # else the turn is only that compaction


@dataclass
class CopiedThread:
    turns: list = field(default_factory=list)
    ephemeral: bool = False
    archived: bool = False
    name: str | None = None
    reverted: list = field(default_factory=list)  # each last record before a revert, and its turns

    @property
    def running_id(self):
        return next((turn.id for turn in self.turns if turn.status == "running"), None)

    @property
    def answered(self):
        return sum(len(turn.texts) == 2 for turn in self.turns)

    @property
    def checkpoints(self):
        return [(at, turn.checkpoint) for at, turn in enumerate(self.turns) if turn.checkpoint]

    def told(self):
        told = []
        for turn in self.turns:
            summary = [turn.checkpoint] if turn.checkpoint else []
            told = [*([] if summary else told), *turn.texts[:1], *summary, *turn.texts[1:]]
        return told

    def before_checkpoint(self, number):
        at, checkpoint_id = self.checkpoints[number % len(self.checkpoints)]
        turn = self.turns[at]
        begun = [CopiedTurn(turn.id, turn.texts[:1], "interrupted")] if turn.asked else []
        return AtCheckpoint(checkpoint_id), [*self.turns[:at], *begun]


def stopped(turns):
    return [replace(t, status="interrupted") if t.status == "running" else t for t in turns]


class StoreMatchesCopies(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.store = Store(self.root / "home")
        self.threads = {}

    def teardown(self):
        self.store.close()
        shutil.rmtree(self.root)

    def pick(self, number):
        thread_id = list(self.threads)[-1 - number % len(self.threads)]
        return thread_id, self.threads[thread_id]

    @initialize()
    def first_thread(self):
        self.start(ephemeral=False)

    @rule(ephemeral=st.booleans())
    def start(self, ephemeral):
        self.threads[stores.start(self.store, ephemeral=ephemeral)] = CopiedThread([], ephemeral)
        self.turn(0, "first", finish=True)

    @rule(number=PICK, prompt=st.text(max_size=5).map("p{}.".format), finish=st.booleans())
    def turn(self, number, prompt, finish):
        thread_id, thread = self.pick(number)
        if not thread.running_id:
            thread.turns.append(CopiedTurn(new_id(), (prompt,), "running"))
            stores.record(self.store, thread_id, thread.running_id, stores.opening(prompt))
        if finish:
            turn = thread.turns.pop()
            closing = stores.closing(turn.texts[0], total=thread.answered + 1)
            stores.record(self.store, thread_id, turn.id, closing)
            texts = (*turn.texts, f"re: {turn.texts[0]}")
            thread.turns.append(replace(turn, texts=texts, status="completed"))

    @rule(number=PICK)
    def compact(self, number):
        thread_id, thread = self.pick(number)
        checkpoint_id = new_id()
        if not thread.running_id:
            turn = CopiedTurn(new_id(), (), "completed", checkpoint_id, asked=False)
            bodies = stores.compaction(checkpoint_id, None, thread.answered)
            stores.record(
                self.store, thread_id, turn.id, [TurnStarted(), *bodies, TurnEnded("completed")]
            )
            thread.turns.append(turn)
        elif not (turn := thread.turns[-1]).checkpoint:
            bodies = stores.compaction(checkpoint_id, turn.texts[0], thread.answered)
            stores.record(self.store, thread_id, turn.id, bodies)
            thread.turns[-1] = replace(turn, checkpoint=checkpoint_id)

    @rule(number=PICK, at=PICK, restore=st.booleans())
    def branch_or_restore(self, number, at, restore):
        thread_id, thread = self.pick(number)
        if not thread.checkpoints:
            return
        cut, turns = thread.before_checkpoint(at)
        if restore:
            self.fork(number, 0, None, thread.ephemeral)
            self.go_back(thread_id, cut, turns)
        else:
            self.threads[stores.fork(self.store, thread_id, cut)] = CopiedThread(turns)

    @precondition(lambda self: len(self.threads) > 1)
    @rule(number=PICK)
    def delete(self, number):
        thread_id, _ = self.pick(number)
        family_id = self.store.info(thread_id).summary.header.family_id
        self.store.delete(thread_id)
        self.store.release(thread_id)
        self.store.collect_garbage(family_id)
        del self.threads[thread_id]

        assert self.store.info(thread_id) is None
        needed = {
            turn.id
            for thread in self.threads.values()
            for turns in (thread.turns, *(turns for _, turns in thread.reverted))
            for turn in turns
        }
        for node in self.store.backend.family(family_id):
            if node.summary.header.deleted:
                spans = node.spans(1, node.last_seq, descending=False)
                assert {span.turn_id for span in spans} <= {None, *needed}

    @rule(
        number=PICK,
        at=PICK,
        side=st.sampled_from([None, "before", "after"]),
        ephemeral=st.booleans(),
    )
    def fork(self, number, at, side, ephemeral):
        parent_id, parent = self.pick(number)
        cut, turns = None, parent.turns
        if side and turns:
            at %= len(turns)
            cut, turns = AtTurn(side, turns[at].id), turns[: at + (side == "after")]
        fork_id = stores.fork(self.store, parent_id, cut, ephemeral)
        self.threads[fork_id] = CopiedThread(stopped(turns), ephemeral)

    @rule(number=PICK, at=PICK)
    def revert(self, number, at):
        thread_id, thread = self.pick(number)
        if thread.turns:
            at %= len(thread.turns)
            self.go_back(thread_id, AtTurn("before", thread.turns[at].id), thread.turns[:at])

    @rule(number=PICK, at=PICK)
    def undo(self, number, at):
        thread_id, thread = self.pick(number)
        if thread.reverted:
            seq, turns = thread.reverted[at % len(thread.reverted)]
            self.go_back(thread_id, AtRecord(seq), turns)

    def go_back(self, thread_id, cut, turns):
        thread = self.threads[thread_id]
        thread.reverted.append((self.store.last_seq(thread_id), stopped(thread.turns)))
        self.store.revert(thread_id, cut)
        thread.turns = list(turns)

    @rule(number=PICK)
    def archive_or_unarchive(self, number):
        thread_id, thread = self.pick(number)
        if not thread.ephemeral:
            thread.archived = not thread.archived
            self.store.move(thread_id, archived=thread.archived)

    @rule(number=PICK, name=st.text(min_size=1, max_size=5))
    def rename(self, number, name):
        thread_id, thread = self.pick(number)
        self.store.note(thread_id, Named(name))
        thread.name = name

    @rule(lose_index=st.booleans(), move_home=st.booleans())
    def restart(self, lose_index, move_home):
        self.store.close()
        home = self.store.home
        if lose_index:
            (home / "index.sqlite").unlink(missing_ok=True)
        home.mkdir(exist_ok=True)
        self.store = Store(home.rename(self.root / new_id()) if move_home else home)
        self.threads = {key: thread for key, thread in self.threads.items() if not thread.ephemeral}
        for thread_id, thread in self.threads.items():
            self.store.claim(thread_id)
            thread.turns = stopped(thread.turns)
        if not self.threads:
            self.start(ephemeral=False)

    @invariant()
    def reader_and_model_see_the_copied_history(self):
        for thread_id, thread in self.threads.items():
            for descending in (False, True):
                expected = thread.turns[::-1] if descending else thread.turns
                assert self.paged(thread_id, descending) == expected
            records, gaps = self.store.history(thread_id)
            told = [text_of(message.parts) for message in model_context(records, "p/m")]
            assert ([text.split("so far:\n\n")[-1] for text in told], gaps) == (thread.told(), [])
            listed = self.store.checkpoints(thread_id, None, 1000).entries
            assert [c.compacted.id for c in listed[::-1]] == [c for _, c in thread.checkpoints]

    @invariant()
    def what_is_known_without_reading_turns_is_right(self):
        for thread_id, thread in self.threads.items():
            info = self.store.info(thread_id)
            tally = info.summary.tally
            assert info.preview == next((t.texts[0] for t in thread.turns if t.texts), "")
            assert (info.archived, info.summary.name) == (thread.archived, thread.name)
            assert tally.turns == len(thread.turns)
            assert (tally.tokens.total.total if tally.tokens else 0) == thread.answered
        for archived in (False, True):
            listed = self.store.select(ThreadQuery(1000, archived, descending=False))
            stored = [
                k for k, t in self.threads.items() if not t.ephemeral and t.archived == archived
            ]
            assert [info.id for info in listed] == stored

    def paged(self, thread_id, descending):
        turns, anchor = [], None
        while True:
            query = PageQuery(2, descending, anchor)
            page = self.store.turns(thread_id, query, self.threads[thread_id].running_id)
            assert not page.gaps
            for turn in page.entries:
                texts = tuple(stores.text(timed.item) for timed in turn.items)
                turns.append(CopiedTurn(turn.id, texts, turn.status))
            if not page.more:
                return turns
            anchor = Anchor(turns[-1].id, None, inclusive=False)


TestStoreMatchesCopies = StoreMatchesCopies.TestCase
TestStoreMatchesCopies.settings = settings(max_examples=50, stateful_step_count=30)
