"""What the model is told besides the conversation."""

from collections.abc import Mapping

from threadfork.config.schema import Config
from threadfork.history.items import Message
from threadfork.history.parts import Text
from threadfork.history.records import Context
from threadfork.history.settings import Settings
from threadfork.tools.tool import policy_of
from threadfork.workspaces.workspace import Workspace

BASE_INSTRUCTIONS = (
    "You are a coding agent in the user's editor. For a task, read the code first, make small "
    "changes in the project's own style, check them by running them, and go on until it is done. "
    "For a question, just answer. Keep the user's other changes, and commit only when asked. "
    "Be brief, and never claim what you have not done or seen."
)
_PLAN_MODE = "Plan mode is on: work out a plan with the user, and change nothing yet."

Topics = Mapping[str, Message | None]
"""What the model should know, by topic. None withdraws what it was told."""


def topics_of(settings: Settings, config: Config) -> Topics:
    mode = settings.mode_instructions or (_PLAN_MODE if settings.mode == "plan" else "")
    texts = {
        "environment": _inputs(settings, config),
        "collaboration mode": mode if config.include_collaboration_mode_instructions else "",
        "administrator's message": config.context.requirements.additional_developer_instructions,
    }
    return {k: Message("developer", (Text(text),)) if text else None for k, text in texts.items()}


def _inputs(settings: Settings, config: Config) -> str:
    """Where the model works, and what it may do there."""
    if settings.no_environment:
        return "You have no shell and no access to files."
    sandbox, sentences = settings.sandbox_in_effect, []
    if sandbox.is_confined and config.include_permissions_instructions:
        cwd = [] if sandbox.exclude_cwd else ["the working directory (but not .git)"]
        places = ", ".join((*cwd, *sandbox.writable_roots)) or "temporary folders"
        writes = "is read-only" if sandbox.mode == "read-only" else f"can write in {places}"
        writes = (
            f"has the user's permission profile `{sandbox.profile}`" if sandbox.profile else writes
        )
        network = "network access" if sandbox.network else "no network"
        sentences.append(f"Commands run in a sandbox that {writes}, with {network}.")
        sentences.append("It hides the user's credentials, in files and in variables.")
        if policy_of(settings) != "never":
            sentences.append('To leave it, ask with sandbox_permissions: "require_escalated".')
    if config.include_environment_context:
        sentences.append(f"The working directory is {settings.cwd}")
    return " ".join(sentences)


def workspace_notice(workspace: Workspace) -> Message:
    text = (
        f"You have moved to your own copy of the project, in {workspace.path}. Wherever the "
        f"conversation names a path in {workspace.source_path}, use the same path in the copy, "
        "and leave the original alone. Files may differ from when you last read them."
    )
    return Message("developer", (Text(text),))


def news(standing: Mapping[str, Context], topics: Topics) -> list[Context]:
    """What has changed since the model was last told. It is appended, so the prefix holds."""
    changes = []
    for topic, message in topics.items():
        told = standing[topic].entry if topic in standing else None
        if message is None and told is not None:
            message = Message("developer", (Text(f"The earlier {topic} no longer applies."),))
        if message and message != told:
            changes.append(Context(message, topic))
    return changes


def preamble(settings: Settings) -> list[Message]:
    text = settings.developer_instructions or ""
    return [Message("developer", (Text(text),))] if text.strip() else []
