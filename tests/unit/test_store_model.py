"""The store against a model that simply copies a thread's turns on each fork."""

import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support import stores
from threadfork.history.context import model_context
from threadfork.history.parts import text_of
from threadfork.history.records import Named
from threadfork.ids import new_id
from threadfork.store.cuts import AtTurn
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import Anchor, PageQuery
from threadfork.store.store import Store

PICK = st.integers(0, 1000)


@dataclass(frozen=True)
class CopiedTurn:
    id: str
    texts: tuple
    status: str


@dataclass
class CopiedThread:
    turns: list = field(default_factory=list)
    ephemeral: bool = False
    archived: bool = False
    name: str | None = None

    @property
    def running_id(self):
        return next((turn.id for turn in self.turns if turn.status == "running"), None)

    @property
    def answered(self):
        return sum(turn.status == "completed" for turn in self.turns)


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
            thread.turns.append(CopiedTurn(turn.id, texts, "completed"))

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
            self.store.revert(thread_id, thread.turns[at].id)
            del thread.turns[at:]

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
            (home / "index.sqlite").unlink()
        self.store = Store(home.rename(self.root / new_id()) if move_home else home)
        self.threads = {key: thread for key, thread in self.threads.items() if not thread.ephemeral}
        for thread_id, thread in self.threads.items():
            self.store.claim(thread_id)
            thread.turns = stopped(thread.turns)

    @invariant()
    def reader_and_model_see_the_copied_history(self):
        for thread_id, thread in self.threads.items():
            for descending in (False, True):
                expected = thread.turns[::-1] if descending else thread.turns
                assert self.paged(thread_id, descending) == expected
            records, gaps = self.store.history(thread_id)
            told = [text_of(message.parts) for message in model_context(records, "p/m")]
            assert (told, gaps) == ([text for turn in thread.turns for text in turn.texts], [])

    @invariant()
    def what_is_known_without_reading_turns_is_right(self):
        for thread_id, thread in self.threads.items():
            info = self.store.info(thread_id)
            tally = info.summary.tally
            assert info.preview == (thread.turns[0].texts[0] if thread.turns else "")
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
