"""What was asked of each thread and what was answered, and whether one history explains it all.

An operation takes effect, step by step, between its request and its reply. Operations that overlap
may do so in any order, and one that a kill cut short may stop after any step. The check follows
every state that this allows. A thread is lost when no state is left.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple


class Turn(NamedTuple):
    id: str | None  # None if no reply told it
    items: tuple = ()
    completed: bool = False


class State(NamedTuple):
    exists: bool = False
    turns: tuple = ()
    name: str | None = None
    archived: bool = False


Step = Callable[[State], State | None]
"""Gives the next state, or None if the step cannot happen in this one."""


@dataclass(eq=False)
class Operation:
    thread_id: str
    label: str
    began: int
    steps: Sequence[Step] = ()
    promised: int = 0  # the steps that a reply vouches for
    ended: int = 0
    outcome: str = "killed"

    def acknowledge(self, *steps):
        self.steps = steps or self.steps
        self.promised, self.outcome = len(self.steps), "acknowledged"


@dataclass
class Ledger:
    """Any thread may add to it. It is checked when all have stopped."""

    operations: list = field(default_factory=list)
    origins: dict = field(default_factory=dict)  # what gives each thread's possible first states
    turn_ids: set = field(default_factory=set)
    unanswered_forks: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    shrinking: dict = field(default_factory=dict)  # a lock for each thread, held to shorten it
    _clock: count = field(default_factory=count)

    def begin(self, thread_id, label):
        self.operations.append(operation := Operation(thread_id, label, next(self._clock)))
        return operation

    def end(self, operation):
        operation.ended = next(self._clock)

    def losses(self):
        """Parents come before their forks, whose first states their check works out."""
        by_thread = defaultdict(list)
        for operation in self.operations:
            by_thread[operation.thread_id].append(operation)
        for thread_id, origin in self.origins.items():
            if (states := origin()) and (loss := _loss(states, by_thread[thread_id])):
                yield f"thread {thread_id}: {loss}"
            elif not states:
                yield f"thread {thread_id}: no state of its parent explains this fork"


def _loss(states, operations):
    """A world is a state, and how many steps each operation in flight has taken in it."""
    moments = [(o.began, o) for o in operations] + [(o.ended, o) for o in operations]
    worlds, in_flight = {(state, ()) for state in states}, []
    for moment, operation in sorted(moments, key=lambda pair: pair[0]):
        if moment == operation.began:
            in_flight.append(operation)
            worlds = {(state, (*taken, 0)) for state, taken in worlds}
            continue
        reachable, place = _reachable(worlds, in_flight), in_flight.index(operation)
        worlds = {
            (state, taken[:place] + taken[place + 1 :])
            for state, taken in reachable
            if taken[place] >= operation.promised
        }
        if not worlds:
            return _account(operation, {state for state, _ in reachable}, operations)
        del in_flight[place]
    return None


def _reachable(worlds, in_flight):
    reached, waiting = set(worlds), list(worlds)
    while waiting:
        state, taken = waiting.pop()
        for place, (operation, done) in enumerate(zip(in_flight, taken, strict=True)):
            if done < len(operation.steps) and (after := operation.steps[done](state)):
                world = (after, (*taken[:place], done + 1, *taken[place + 1 :]))
                if world not in reached:
                    reached.add(world)
                    waiting.append(world)
    return reached


def _account(failed, states, operations):
    lately = [operation for operation in operations if operation.began <= failed.ended][-10:]
    return "\n    ".join(
        [
            f"nothing explains `{failed.label}` at {failed.began}",
            *(f"{o.began}-{o.ended} {o.label}: {o.outcome}" for o in lately),
            *(f"it could be {state}" for state in list(states)[:4]),
        ]
    )
