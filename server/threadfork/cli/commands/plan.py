"""The chat's `/plan` and `/goal`."""

import re
from contextlib import aclosing
from typing import TYPE_CHECKING

import anyio
import click

from threadfork.cli.errors import Failure
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import can_ask, hint, note, yes_or_no
from threadfork_client import TurnHandle

if TYPE_CHECKING:
    from threadfork.cli.commands.chat import Chat

_GOAL = re.compile(r"(resume\b\s*(?=--|$))?(?:--budget[ =](\d+)(?:\s+|$))?(?!--)(.*)", re.DOTALL)
_STATUSES = {"budgetLimited": "out of budget", "usageLimited": "out of quota"}


async def plan(chat: "Chat", prompt: str) -> None:
    await _set_planning(chat, bool(prompt) or not chat.is_planning)
    if prompt:
        await chat.send(prompt)
    else:
        note("Plan mode is on. `/plan` leaves it." if chat.is_planning else "Plan mode is off.")


async def offer_to_carry_out(chat: "Chat") -> None:
    if can_ask() and yes_or_no("Leave plan mode, and carry out this plan?"):
        await _set_planning(chat, False)
        await chat.send("Carry out the plan.")


async def _set_planning(chat: "Chat", is_planning: bool) -> None:
    await chat.thread.set_mode("plan" if is_planning else "default")
    chat.is_planning = is_planning


async def goal(chat: "Chat", rest: str) -> None:
    if not (words := _GOAL.fullmatch(rest)) or (words[1] and words[3]):
        raise Failure("/goal takes [--budget TOKENS] and an objective, `resume` or `clear`")
    try:
        if rest == "clear":
            await chat.thread.clear_goal()
        elif rest:
            objective = None if words[3] in ("", "resume") else words[3]
            await _pursue(chat, objective, int(words[2]) if words[2] else None)
    finally:
        await _show_goal(chat)


async def _pursue(chat: "Chat", objective: str | None, budget: int | None) -> None:
    chat.is_planning = False
    try:
        async with aclosing(chat.thread.pursue(objective, token_budget=budget)) as turns:
            async for turn in turns:

                async def begun(turn: TurnHandle = turn) -> TurnHandle:
                    return turn

                await chat.take_turn(begun, can_steer=True)
    except click.Abort:
        await pause_goal(chat)
        raise


async def pause_goal(chat: "Chat") -> None:
    """Pause a goal that is active, so that no turn runs which the chat does not show."""
    with anyio.CancelScope(shield=True):
        if (found := await chat.thread.goal()) and found.status == "active":
            await chat.thread.pause_goal()


async def _show_goal(chat: "Chat") -> None:
    if (found := await chat.thread.goal()) is None:
        note("This thread has no goal.")
        return
    budget = f" of {found.token_budget:,}" if found.token_budget else ""
    used = f"{found.tokens_used:,}{budget} tokens, {found.time_used_seconds:,} s"
    note(f"Goal, {_STATUSES.get(found.status, found.status)} ({used}): {one_line(found.objective)}")
    if found.status != "complete":
        hint("`/goal resume` goes on with it, and takes a new --budget. `/goal clear` removes it.")
