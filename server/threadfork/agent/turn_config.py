"""What holds for a whole turn."""

from collections.abc import Hashable
from dataclasses import dataclass

from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.tools.toolbox import Toolbox


@dataclass(frozen=True, slots=True)
class TurnConfig:
    settings: Settings
    cache_key: str
    toolbox: Toolbox
    approved: set[Hashable]  # what the user has accepted for the session
    output_schema: JsonObject | None = None
    window: int | None = None
    compact_at: int | None = None  # tokens
