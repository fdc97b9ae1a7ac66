"""Keeps one thread's goal: stores and announces each change, and counts what its turns spend."""

from dataclasses import replace
from typing import Any

import anyio

from threadfork.agent.instructions import Topics
from threadfork.history.items import Message, Text
from threadfork.history.records import Failure, Goal, GoalStatus, Usage
from threadfork.ids import now_ms
from threadfork.store.store import Store
from threadfork.threads.blocking import blocking
from threadfork.threads.events import GoalChanged
from threadfork.threads.subscriptions import Subscriptions

_PURSUE = (
    "The user has set a goal for this thread. You get turn after turn until you end it with "
    "update_goal: as `complete` once you have checked that all of it is achieved, or as `blocked` "
    "if you cannot go on without the user. The goal, in the user's words:"
)
_SPENT = (
    "The goal has used up its budget. Unless the user asks for more, do no more work on it: say "
    "what is done and what is left."
)


class GoalKeeper:
    """The goal of a thread that this server may write. `goal` is None if it has none."""

    def __init__(
        self, store: Store, subscriptions: Subscriptions, thread_id: str, goal: Goal | None
    ) -> None:
        self.goal = goal
        self.turns_in_a_row = 0  # that the goal has started since the user last spoke
        self.idle_turns = 0  # the latest of those, in which the model called no tool
        self._store = store
        self._subscriptions = subscriptions
        self._thread_id = thread_id
        self._counted_until = anyio.current_time()
        self._changing = anyio.Lock(fast_acquire=True)

    @property
    def is_active(self) -> bool:
        return self.goal is not None and self.goal.status == "active"

    @property
    def topics(self) -> Topics:
        """What the model is told of the goal. It holds no counts, so it seldom changes."""
        match self.goal:
            case Goal(objective, "active"):
                return {"goal": Message("developer", (Text(f"{_PURSUE}\n\n{objective}"),))}
            case Goal(status="budget_limited"):
                return {"goal": Message("developer", (Text(_SPENT),))}
        return {"goal": None}

    async def set(self, **changes: Any) -> Goal:
        """Change the goal as a client asks, or make one."""
        async with self._changing:
            if not self.is_active:
                self.start_clock()
            return await self._save(self.goal or Goal(created_at_ms=now_ms()), None, **changes)

    async def clear(self) -> None:
        async with self._changing:
            await blocking(self._store.note, self._thread_id, Goal())
            self.goal = None
            self._subscriptions.broadcast(self._thread_id, GoalChanged(None))

    def start_clock(self) -> None:
        self._counted_until = anyio.current_time()

    async def charge(
        self, turn_id: str | None, usage: Usage, status: GoalStatus = "active"
    ) -> None:
        """Add a response, and the time since the last, to a goal that is active."""
        async with self._changing:
            if self.is_active and (goal := self.goal):
                began = self._counted_until
                self.start_clock()
                await self._save(
                    goal,
                    turn_id,
                    status=status,
                    tokens_used=goal.tokens_used + usage.uncached,
                    ms_used=goal.ms_used + round((self._counted_until - began) * 1000),
                )

    async def end(self, turn_id: str, status: GoalStatus) -> bool:
        """Take the model's verdict. False if the goal is not the model's to end."""
        async with self._changing:
            if not (self.goal and self.goal.status in ("active", "budget_limited")):
                return False
            await self._save(self.goal, turn_id, status=status)
            return True

    async def end_turn(self, turn_id: str, failure: Failure | None) -> None:
        """Add the time since the last response to the goal, and stop it if the turn failed."""
        status: GoalStatus = "active"
        if failure:
            status = "usage_limited" if failure.kind == "quota" else "blocked"
        await self.charge(turn_id, Usage(), status)

    async def _save(self, goal: Goal, turn_id: str | None, **changes: Any) -> Goal:
        goal = replace(goal, updated_at_ms=now_ms(), **changes)
        if goal.status == "active" and goal.token_budget and goal.tokens_used >= goal.token_budget:
            goal = replace(goal, status="budget_limited")
        with anyio.CancelScope(shield=True):
            await blocking(self._store.note, self._thread_id, goal)
        self.goal = goal
        self._subscriptions.broadcast(self._thread_id, GoalChanged(goal), turn_id)
        return goal
