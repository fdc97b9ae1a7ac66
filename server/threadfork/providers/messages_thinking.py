"""Thinking on the Messages API: how to ask for it, and which blocks may go back."""

import re
from collections.abc import Sequence
from hashlib import sha256

from threadfork import jsontext
from threadfork.history.items import Reasoning
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.providers.model import ThoughtDone
from threadfork.providers.seals import seal, state_of

THINKING = ("thinking", "redacted_thinking")

_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")
_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": _LEAST_BUDGET, "low": 2048, "medium": 8192, "high": 16384}
_EFFORTS = {"none": "low", "minimal": "low", "ultra": "max"}


class Prefix:
    """A running digest of a request and its response.

    The API refuses a thinking block if anything before it has changed, be it one tool. So a
    block is stored with this digest, and goes back only where the digest is the same.
    """

    def __init__(self, system: str, tools: Sequence[JsonObject]) -> None:
        self._hash = sha256(jsontext.dumps([system, tools]))

    def add(self, side: str, block: object) -> None:
        self._hash.update(jsontext.dumps([side, block]))

    def thought_of(self, block: JsonObject) -> ThoughtDone:
        state = {key: value for key, value in block.items() if key != "thinking"}
        signed = block.get("signature") or block.get("data")
        opaque = seal("messages", {"prefix": self._digest, "block": state}) if signed else None
        return ThoughtDone((block["thinking"],) if block.get("thinking") else (), (), opaque)

    def blocks_of(self, thought: Reasoning) -> list[JsonObject]:
        """The thought's block, if it was made after this very prefix."""
        match state_of(thought):
            case {"wire_api": "messages", "prefix": self._digest, "block": dict(block)}:
                redacted = block.get("type") == "redacted_thinking"
                return [block if redacted else block | {"thinking": "".join(thought.summary)}]
        return []

    @property
    def _digest(self) -> str:
        return self._hash.hexdigest()[:32]


def options(
    settings: Settings, max_tokens: int, first_types: Sequence[str | None]
) -> tuple[JsonObject | None, str | None]:
    """The request's `thinking` and its `effort`, given the type of each message's first block."""
    effort, summary = settings.effort, settings.reasoning_summary
    wanted = effort != "none" and bool(effort or summary not in (None, "none"))
    version = _version(settings.model)
    if version >= (4, 6):
        thinking = {"type": "adaptive", "display": "omitted" if summary == "none" else "summarized"}
        effort = "high" if (effort, version) == ("xhigh", (4, 6)) else effort
        return thinking if wanted else None, effort and _EFFORTS.get(effort, effort)
    budget = min(_BUDGETS.get(effort or "medium", max_tokens), max_tokens * 3 // 4)
    if wanted and budget >= _LEAST_BUDGET and _may_think(first_types):
        return {"type": "enabled", "budget_tokens": budget}, None
    return None, None


def _version(model: str) -> tuple[int, int]:
    """Other vendors' models count as old: compatible servers know a budget best."""
    if found := _VERSION.search(model):
        return int(found[1]), int(found[2] or 0)
    return (5, 0) if "claude" in model else (0, 0)


def _may_think(first_types: Sequence[str | None]) -> bool:
    """With a budget, a tool loop must have begun with thinking, and another model's has none."""
    start = len(first_types) - 1
    while first_types[start] == "tool_result":
        start -= 2
    return start == len(first_types) - 1 or first_types[start + 1] in THINKING
