"""Goals: an objective that a thread works towards, turn after turn, by itself."""

from typing import Literal

from threadfork_protocol.base import WireModel
from threadfork_protocol.threads import ThreadScoped

ThreadGoalStatus = Literal[
    "active", "paused", "blocked", "usageLimited", "budgetLimited", "complete"
]


class ThreadGoal(WireModel):
    thread_id: str
    """The thread that has the goal. A thread has at most one."""
    objective: str
    """What is to be achieved, in the user's words."""
    status: ThreadGoalStatus
    """Only an `active` goal starts turns. The model sets `complete` or `blocked`. A failed turn
    sets `blocked`, or `usageLimited` if the provider's quota ran out."""
    token_budget: int | None = None
    """The `tokensUsed` at which the goal becomes `budgetLimited`. Null for no limit."""
    tokens_used: int
    """The output and the uncached input of the responses that came while it was active."""
    time_used_seconds: int
    """How long turns have run while it was active."""
    created_at: int
    """When it was first set, in Unix seconds."""
    updated_at: int
    """When any of its fields last changed, in Unix seconds."""


class ThreadGoalSetParams(ThreadScoped):
    """Creates the goal, or changes the fields that are given."""

    objective: str | None = None
    """What is to be achieved, in up to 4,000 characters. A new goal needs one."""
    status: ThreadGoalStatus | None = None
    """`paused` stops the goal after the running turn, and `active` takes it up again. A new goal is
    `active` by default."""
    token_budget: int | None = None
    """The most tokens to spend on it, with those that are spent already. A null lifts the limit."""


class ThreadGoalSetResponse(WireModel):
    goal: ThreadGoal
    """The goal as it is now stored. If it is active, a loaded thread that is idle starts a turn."""


class ThreadGoalGetResponse(WireModel):
    goal: ThreadGoal | None = None
    """The thread's goal, in whatever status. Null if it has none."""


class ThreadGoalClearResponse(WireModel):
    cleared: bool
    """False if the thread had no goal, which is no error."""


class ThreadGoalUpdatedNotification(ThreadScoped):
    turn_id: str | None = None
    """The turn that brought the change. Null if a client made it."""
    goal: ThreadGoal
    """The whole goal, which replaces what you knew of it."""
