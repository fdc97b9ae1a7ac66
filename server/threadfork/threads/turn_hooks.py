"""Gives a turn its hooks, and puts its prompts to them. Loaded only if the config has hooks."""

from collections.abc import Sequence

from threadfork.agent.channel import HookSession
from threadfork.agent.hooks import TurnHooks
from threadfork.config.schema import Config
from threadfork.history.items import UserMessage
from threadfork.history.records import Body, ItemDone
from threadfork.threads.live import LiveThread
from threadfork.threads.running_turn import RunningTurn
from threadfork.threads.services import Services


def attach_hooks(
    services: Services,
    live: LiveThread,
    running: RunningTurn,
    config: Config,
    opening: Sequence[Body],
) -> tuple[Sequence[Body], Sequence[Body]]:
    """Give the turn its hooks, and split its opening: what is stored now, and what waits for them.

    A hook may be there to keep a secret out of the history, so a prompt is stored only after it.
    """
    if live.hook_session is None:
        identity = {"session_id": live.parent_id or live.id}
        identity |= {"agent_id": live.id, "agent_type": "default"} if live.parent_id else {}
        is_new = live.parent_id or not any(record.turn_id for record in running.history)
        live.hook_session = HookSession(identity, "startup" if is_new else "resume")
    running.hooks = TurnHooks(
        config, lambda: live.settings, live.hook_session, running, running.id, services.tasks
    )
    live.hook_session.end = running.hooks.end_session
    is_checked = any(each.event == "UserPromptSubmit" for each in config.context.hooks.runnable)
    return ((), opening) if is_checked and _prompts(opening) else (opening, ())


async def admit(running: RunningTurn, waiting: Sequence[Body]) -> bool:
    """Run the hooks of a turn's start. False if one objects, and the model is not to be asked."""
    assert running.hooks
    if not await running.hooks.start_session():
        running.hooks.has_stopped = True
        return False
    told: list[Body] = []
    for prompt in _prompts(waiting):
        objection, context = await running.hooks.check_prompt(prompt.parts)
        if objection:
            running.hooks.has_stopped = True
            return False
        told += context
    if waiting:
        await running.admit([*waiting, *told])
    return True


def _prompts(bodies: Sequence[Body]) -> list[UserMessage]:
    items = (body.item for body in bodies if isinstance(body, ItemDone))
    return [item for item in items if isinstance(item, UserMessage)]
