"""All that a turn needs from the disk before it begins. Blocking."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from threadfork import limits
from threadfork.agent import instructions
from threadfork.agent.instructions import Topics, skill_catalogue, topics_of, workspace_notice
from threadfork.config.schema import Config
from threadfork.history.context import ModelContext, origin_of
from threadfork.history.records import Record
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.threads import agent_family
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services


@dataclass(frozen=True, slots=True)
class TurnInputs:
    history: list[Record]
    model_context: ModelContext
    topics: Topics
    letters: dict[str, str]
    warnings: Sequence[str]
    takes_snapshots: bool
    held: ExitStack  # keeps the workspace from being removed, until it is closed


def load_turn_inputs(
    services: Services, live: LiveThread, config: Config, settings: Settings
) -> TurnInputs:
    with ExitStack() as held:
        workspace = None
        if settings.workspaces:
            held.enter_context(closing(services.workspaces.using(settings.workspaces[-1])))
            workspace = services.workspaces.get(settings.workspaces[-1])
        # An imported thread may be from another machine. It only reads until its folder is picked.
        if not (settings.no_environment or settings.cwd_from_file or os.path.isdir(settings.cwd)):
            raise Refusal(
                "cwd-missing",
                f"the thread's folder {settings.cwd} does not exist. If it has moved, name the new "
                "one: `cwd` in `turn/start` or `thread/resume`, or `-C DIR` in the terminal",
            )
        history = whole_history(services, live.id)
        model_context = _model_context(services, live.family_id, history, origin_of(settings))
        with suppress(OSError, Refusal):  # the turn's snapshot reports it
            services.workspaces.snapshots.journal.settle(settings.cwd)
        docs = instructions.read_docs(settings, config)
        warnings = list(docs.warnings)
        topics = {
            "workspace": workspace_notice(workspace) if workspace else None,
            **topics_of(settings, config),
            **live.goal.topics,
            instructions.TOPIC: docs.message,
            agent_family.TOPIC: agent_family.overview(services, live, history, model_context),
            "list of skills": skill_catalogue(
                instructions.project_folders(settings, config), config, warnings.append
            ),
        }
        letters = services.store.pending_context.waiting(live.id)
        takes_snapshots = config.workspaces.snapshots and not settings.no_environment
        return TurnInputs(
            history, model_context, topics, letters, warnings, takes_snapshots, held.pop_all()
        )


def _model_context(
    services: Services, family_id: str, history: list[Record], origin: str
) -> ModelContext:
    """Build the model's context, reusing that of the family's last turn if it is a prefix."""
    last = services.contexts.get(family_id)
    if not (last and last.origin == origin and last.begins(history)):
        last = ModelContext(origin)
    model_context = last.of(history)
    if len(history) > limits.CONTEXT_CACHE_MIN_RECORDS:
        services.contexts.put(family_id, model_context, model_context.size)
    return model_context


def whole_history(services: Services, thread_id: str) -> list[Record]:
    history, gaps = services.store.history(thread_id)
    if gaps:
        causes = "; ".join(gap.message for gap in gaps)
        advice = "Put the file back as it was, or accept the loss with `thread/repair`"
        raise Refusal("history-damaged", f"the history is not whole: {causes}. {advice}")
    return history
