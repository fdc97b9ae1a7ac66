"""Sets and clears goals, and starts the turns that pursue one."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from typing import Any

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.history.items import Message, Text
from threadfork.history.records import Context, Goal
from threadfork.refusal import Refusal
from threadfork.threads.goal_keeper import GoalKeeper
from threadfork.threads.launch_turn import TurnRequest, launch
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services
from threadfork.threads.special_turns import as_in_force
from threadfork.threads.subscriptions import Caller, Client, Unheld
from threadfork.tools.events import Warned

_GO_ON = "<The goal is not ended yet. Go on with it, or end it with update_goal.>"


async def set_goal(
    services: Services, caller: Caller, thread_id: str, changes: Mapping[str, Any]
) -> Goal:
    """`changes` are by the names of `Goal`'s fields."""
    info, live = await services.threads.info(thread_id), services.threads.get(thread_id)
    config = services.configurer.config(services.threads.config_of(thread_id), info.brief_settings)
    async with _keeping(services, caller, thread_id) as keeper:
        if keeper.goal is None and "objective" not in changes:
            message = f"cannot update goal for thread {thread_id}: no goal exists"
            raise Refusal("invalid-input", message)
        goal = await keeper.set(**_checked(changes, keeper.goal, config))
        keeper.turns_in_a_row = keeper.idle_turns = 0
    if live and keeper.is_active and live.turn is None:
        services.tasks.start_soon(pursue, services, live)
    return goal


async def clear_goal(services: Services, caller: Caller, thread_id: str) -> bool:
    """Remove a thread's goal. Returns whether it had one."""
    if (await services.threads.info(thread_id)).summary.goal is None:
        return False
    async with _keeping(services, caller, thread_id) as keeper:
        await keeper.clear()
    return True


async def copy_goal(services: Services, caller: Caller, parent_id: str, fork_id: str) -> None:
    """Give a new fork its parent's goal, and start no turn."""
    if goal := (await services.threads.info(parent_id)).summary.goal:
        fields = asdict(goal)
        del fields["updated_at_ms"]
        async with _keeping(services, caller, fork_id) as keeper:
            await keeper.set(**fields)


@asynccontextmanager
async def _keeping(services: Services, caller: Caller, thread_id: str) -> AsyncIterator[GoalKeeper]:
    """Yield the thread's `GoalKeeper`. Afterwards a running turn is told what has changed."""
    caller.hold(thread_id)
    if live := services.threads.get(thread_id):
        yield live.goal
        await live.tell_goal()
        return
    async with services.threads.writing(thread_id, "set_goal"):
        goal = (await services.threads.info(thread_id)).summary.goal
        yield GoalKeeper(services.store, services.subscriptions, thread_id, goal)


def _checked(changes: Mapping[str, Any], old: Goal | None, config: Config) -> dict[str, Any]:
    """Refuse bad changes in Codex's words. The config's limit is also the default budget."""
    objective, most = changes.get("objective"), config.goals.max_goal_token_budget
    budget = changes.get("token_budget", old and old.token_budget)
    if config.features.get("goals") is False:
        raise Refusal("restricted", "goals are switched off by `features.goals` in the config")
    if objective == "":
        problem = "goal objective must not be empty"
    elif len(objective or "") > limits.GOAL_CHARS:
        problem = f"goal objective must be at most {limits.GOAL_CHARS} characters"
    elif budget is not None and not 0 < budget < 2**63:
        problem = "goal budgets must be positive when provided"
    elif most and (changes.get("token_budget") or 0) > most:
        problem = f"a goal's budget may be at most {most}, by `goals.max_goal_token_budget`"
    else:
        return {**changes, "token_budget": min(filter(None, (budget, most)), default=None)}
    raise Refusal("invalid-input", problem)


async def pursue(services: Services, live: LiveThread) -> None:
    """Start a turn for an active goal, if the thread is idle, may act, and has a client."""
    async with services.locks.holding(live.id):
        subscribers = services.subscriptions.subscribers(live.id)
        present = [each for each in subscribers if not each.leaving.is_set()]
        is_idle = services.threads.get(live.id) is live and live.turn is None
        if not (present and is_idle and live.goal.is_active and live.settings.mode != "plan"):
            return
        try:
            await _next_turn(services, live, present[0])
        except Refusal as refusal:
            warning = Warned(f"The goal is paused: {refusal.message}")
            services.subscriptions.tell_subscribers(live.id, None, warning)
            with suppress(Refusal):  # the same trouble, which is reported
                await live.goal.set(status="paused")


async def _next_turn(services: Services, live: LiveThread, client: Client) -> None:
    config, settings = as_in_force(services, live)
    allowed = settings.tool_allowlist
    is_off = "update_goal" in (*config.disabled_tools, *(settings.disabled_tools or ()))
    if is_off or (allowed is not None and "update_goal" not in allowed):
        raise Refusal("restricted", "the model lacks the tool `update_goal`, so it cannot end it")
    if live.goal.turns_in_a_row >= limits.GOAL_TURNS:
        raise Refusal("restricted", f"it has run {limits.GOAL_TURNS} turns. Resume it for more")
    if (idle := live.goal.idle_turns) >= limits.GOAL_IDLE_TURNS:
        raise Refusal("restricted", f"the model has only talked for {idle} turns. Tell it more")
    live.goal.turns_in_a_row += 1
    task = TurnRequest(config, settings, [Context(Message("user", (Text(_GO_ON),)))])
    await launch(services, Unheld(client), live, task)
