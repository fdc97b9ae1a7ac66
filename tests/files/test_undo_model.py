"""Turns, the user's edits, rewinds, merges, updates and undos, in any order.

Each line of each file belongs to one writer: the user, the thread's agent or its fork's. So no
step conflicts with an edit of the user's, and any loss of one is a fault.
"""

import itertools

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.needs import needs_git
from tests.support.undoing import Work

SIDE, PICK = st.integers(0, 1), st.integers(0, 100)
LINE_OF_AGENT, LINE_OF_USER = (2, 18), 10


@needs_git
def test_undoing_everything_gives_back_the_same_bytes_and_no_edit_is_lost(site, model):
    server, numbers, kinds = site.spawn(), itertools.count(), set()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            main = Work.start(server, model, site.root / f"project-{next(numbers)}")
            self.sides = (main, main.fork())
            self.mine = {"a.txt": "line 10"}  # what the user last wrote in each file
            self.done = []  # each operation since the last turn or edit, with the state before it

        def state(self):
            return [(side.files(), side.turn_ids()) for side in self.sides]

        def operate(self, side, method, **params):
            before, done = self.state(), side.call(method, **params)
            if done["operationId"]:
                self.done.append((side, done, before))
                kinds.add(method)
            else:
                assert self.state() == before
            if method == "workspace/update" and done["conflicts"]:
                self.undo_last()

        def undo_last(self):
            side, done, before = self.done.pop()
            assert (side.undo(done)["status"], self.state()) == ("undone", before)

        @rule(side=SIDE, extra=st.sampled_from(["true", "echo {} > {}", "rm -f {1}"]))
        def turn(self, side, extra):
            word = f"agent-{next(numbers)}"
            line = f"sed -i '{LINE_OF_AGENT[side]}s/.*/{word}/' a.txt"
            self.sides[side].run(f"{line}; {extra.format(word, f'own-{side}')}")
            self.done.clear()

        @rule(is_new=st.booleans())
        def edit(self, is_new):
            main, word = self.sides[0], f"mine-{next(numbers)}"
            if is_new:
                (main.folder / word).write_text(word)
            else:
                main.edit("a.txt", self.mine["a.txt"], word)
            self.mine[word if is_new else "a.txt"] = word
            self.done.clear()

        @rule(
            side=SIDE,
            at=PICK,
            scope=st.sampled_from(["both", "files", "conversation"]),
            on_conflict=st.sampled_from(["refuse", "keep"]),
        )
        def rewind(self, side, at, scope, on_conflict):
            if turns := self.sides[side].turn_ids():
                params = {"scope": scope, "onConflict": on_conflict}
                self.operate(
                    self.sides[side], "rewind", beforeTurnId=turns[at % len(turns)], **params
                )

        @rule(method=st.sampled_from(["merge", "update"]))
        def merge_or_update(self, method):
            self.operate(self.sides[1], f"workspace/{method}")

        @rule(side=SIDE, at=PICK)
        def undo_any(self, side, at):
            log = self.sides[side].call("operation/list")["data"]
            if holding := [each["id"] for each in log if not each["undone"]]:
                self.operate(
                    self.sides[side], "operation/undo", operationId=holding[at % len(holding)]
                )

        @precondition(lambda self: self.done)
        @rule()
        def undo_everything(self):
            while self.done:
                self.undo_last()

        @invariant()
        def the_users_edits_are_there(self):
            for name, word in self.mine.items():
                assert word in self.sides[0].text(name)

        def teardown(self):
            self.undo_everything()

    few = settings(max_examples=5, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Machine, settings=few)
    assert kinds == {"rewind", "workspace/merge", "workspace/update", "operation/undo"}
