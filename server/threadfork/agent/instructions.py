"""What the model is told besides the conversation."""

from collections.abc import Mapping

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


def topics_of(settings: Settings) -> Topics:
    text = settings.mode_instructions or (_PLAN_MODE if settings.mode == "plan" else "")
    mode = Message("developer", (Text(text),)) if text else None
    return {"environment": _surroundings(settings), "collaboration mode": mode}


def _surroundings(settings: Settings) -> Message:
    """Where the model works, and what it may do there."""
    sandbox, sentences = settings.sandbox, []
    if sandbox.mode in ("read-only", "workspace-write"):
        places = ", ".join(("the working directory (but not .git)", *sandbox.writable_roots))
        writes = "is read-only" if sandbox.mode == "read-only" else f"can write in {places}"
        network = "network access" if sandbox.network else "no network"
        sentences.append(f"Commands run in a sandbox that {writes}, with {network}.")
        if policy_of(settings) != "never":
            sentences.append('To leave it, ask with sandbox_permissions: "require_escalated".')
    return Message(
        "developer", (Text(" ".join([*sentences, f"The working directory is {settings.cwd}"])),)
    )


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
