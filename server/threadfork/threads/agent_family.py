"""What ties a sub-agent to its parent: its bounds, and what the parent is told of it."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from threadfork import limits
from threadfork.config.overrides import merged
from threadfork.config.schema import Config
from threadfork.history.context import ModelContext
from threadfork.history.items import AgentMessage, AgentState, Message, Text, ToolCall
from threadfork.history.records import Context, Record
from threadfork.history.settings import Settings
from threadfork.ids import is_uuid
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import PageQuery
from threadfork.threads.blocking import blocking
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services
from threadfork.threads.workspace_paths import chain_of, settled
from threadfork.tools import specs
from threadfork.tools.bounds import Bounds, bounds_for
from threadfork.tools.events import Warned
from threadfork.tools.tool import policy_of

TOPIC = "list of sub-agents"
NARROWED = (
    "A sub-agent may do no more than its parent, so this one's permissions and tools are cut down "
    "to its parent's. To give it more, fork it."
)
_STOPPED = "This sub-agent was stopped, because it could do more than its parent now may."
_OUTCOMES = {
    "running": "running",
    "completed": "finished; wait_agent gives its answer",
    "errored": "failed; wait_agent says why",
    "interrupted": "interrupted before it finished, and no longer running. Its turns and its files "
    "are kept, and send_input has it go on",
}


def narrowed(services: Services, child: Settings, parent: Settings, config: Config) -> Settings:
    """A sub-agent's settings, less whatever they allow and its parent's do not."""
    parent = settled(replace(parent, workspaces=child.workspaces), services.workspaces)
    child = _within_tools(_within_sandbox(services, child, parent, config), parent)
    asks, parent_asks = policy_of(child), policy_of(parent)
    if asks not in (parent_asks, "untrusted") and parent_asks != "on-request":
        child = replace(child, approval_policy=parent.approval_policy)
    if parent.mode == "plan" and child.mode != "plan":
        child = replace(child, mode="plan", mode_instructions=parent.mode_instructions)
    return replace(child, config=merged(child.config or {}, parent.config or {}) or None)


def _within_sandbox(
    services: Services, child: Settings, parent: Settings, config: Config
) -> Settings:
    def bounds(settings: Settings) -> Bounds:
        chain = chain_of(settings, services.workspaces)
        return bounds_for(settings.sandbox_in_effect, settings.cwd, config, chain)

    ceiling = parent.sandbox_in_effect
    if (child.sandbox_in_effect, child.cwd) == (ceiling, parent.cwd):
        return child
    same = replace(child, sandbox=ceiling, after_run=parent.after_run)
    fitting = (each for each in (child, same) if bounds(each).is_within(bounds(parent)))
    return next(fitting, replace(child, sandbox=ceiling.read_only(), after_run=None))


def _within_tools(child: Settings, parent: Settings) -> Settings:
    allowed, own = parent.tool_allowlist, child.tool_allowlist
    if own is not None:
        allowed = [name for name in own if allowed is None or name in allowed]
    theirs = {(tool["namespace"], tool["name"]) for tool in parent.dynamic_tools or ()}
    tools = child.dynamic_tools
    disabled = [*(child.disabled_tools or ()), *(parent.disabled_tools or ())]
    return replace(
        child,
        tool_allowlist=allowed,
        dynamic_tools=tools and [t for t in tools if (t["namespace"], t["name"]) in theirs],
        disabled_tools=list(dict.fromkeys(disabled)) or None,
        no_environment=parent.no_environment or child.no_environment,
    )


async def within_parents(
    services: Services, parent_id: str | None, settings: Settings, config: Config
) -> Settings:
    """Narrow a sub-agent's settings to those that each thread above it has now."""
    seen = set()
    while parent_id and parent_id not in seen:
        seen.add(parent_id)
        if live := services.threads.get(parent_id):
            parent, parent_id = live.settings, live.parent_id
        elif info := await blocking(services.store.info, parent_id):
            parent = await blocking(services.store.settings, info)
            parent_id = info.summary.header.parent_thread_id
        else:
            break
        # The user has chosen a folder for an imported sub-agent, and none yet for its parent.
        if not (parent.cwd_from_file and settings.cwd_from_file is False):
            settings = narrowed(services, settings, parent, config)
    return settings


async def stop_those_with_more(services: Services, live: LiveThread) -> None:
    """Stop each sub-agent, from this thread down, that a change has left above its parent."""
    if not (running := [t for t in (live, *live.descendants()) if t.turn and t.parent_id]):
        return
    config = services.configurer.config(live.config, live.settings)
    for each in running:
        own = each.settings
        if await within_parents(services, each.parent_id, own, config) != own:
            services.subscriptions.tell_subscribers(each.id, None, Warned(_STOPPED))
            await each.stop_turn()


async def stored_below(services: Services, thread_id: str, *, archived: bool = False) -> list[str]:
    """The ids of a thread's stored sub-agents at any depth, newest first."""
    query = ThreadQuery(sys.maxsize, archived, ancestor_id=thread_id)
    return [info.id for info in await blocking(services.store.select, query)]


def state_of(services: Services, parent_id: str, thread_id: str) -> AgentState:
    """How a sub-agent's last turn stands. Any other thread is `not_found`. Blocking."""
    live = services.threads.get(thread_id)
    if live and live.turn and live.parent_id == parent_id:
        return AgentState(thread_id, "running")
    info = services.store.info(thread_id) if is_uuid(thread_id) else None
    if info is None or info.summary.header.parent_thread_id != parent_id:
        return AgentState(thread_id, "not_found")
    if info.runs_elsewhere:
        return AgentState(thread_id, "running")
    last = services.store.turns(thread_id, PageQuery(1, descending=True), None).entries
    if not last or last[0].id == info.summary.header.forked_at_turn_id:
        return AgentState(thread_id, "interrupted")
    if last[0].status == "failed" and (failure := last[0].failure):
        return AgentState(thread_id, "errored", failure.message)
    answers = [each.item.text for each in last[0].items if isinstance(each.item, AgentMessage)]
    answer = answers[-1] if answers else None
    if last[0].status == "completed":
        return AgentState(thread_id, "completed", answer)
    return AgentState(thread_id, "interrupted", answer)


def overview(
    services: Services, live: LiveThread, history: Sequence[Record], told: ModelContext
) -> Message | None:
    """What a model is told of its latest sub-agents as a turn begins, also after a kill. Blocking.

    It is read from their own records, and only for a thread that has ever started one.
    """
    is_known = TOPIC in told.standing or live.children or live.used_by_agents
    if not (is_known or _has_just_spawned(history)):
        return None
    stored = services.store.select(ThreadQuery(limits.AGENTS_LISTED, parent_id=live.id))
    unstored = services.store.infos([each.id for each in list(live.children) if each.ephemeral])
    lines = []
    for info in [*reversed(stored), *unstored][-limits.AGENTS_LISTED :]:
        if outcome := _OUTCOMES.get(state_of(services, live.id, info.id).status):
            own = services.workspaces.get(info.id)
            files = f" Its own files are in {own.path}" if own and own.status == "active" else ""
            turns = info.summary.tally.turns  # so that the same end of a later turn is news too
            lines.append(f"- {info.id} ({info.summary.name}), turn {turns}: {outcome}.{files}")
    return Message("developer", (Text("\n".join(["Your sub-agents:", *lines])),)) if lines else None


def _has_just_spawned(history: Sequence[Record]) -> bool:
    """Whether the last turn called `spawn_agent`."""
    turn_id = None
    for record in reversed(history):
        if turn_id and record.turn_id != turn_id:
            break
        turn_id = record.turn_id
        match record.body:
            case Context(entry=ToolCall(name=specs.SPAWN_AGENT.name)):
                return True
    return False
