"""What the agent is given for a turn: its config, and a channel to its thread."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from threadfork.agent.budget import Budget
from threadfork.config.hooks import Hook
from threadfork.config.web_search import WebSearchOptions
from threadfork.history.items import Entry, Item
from threadfork.history.records import Body, Context, Failure, GoalStatus, Record, Usage
from threadfork.history.settings import Settings
from threadfork.history.turns import TimedItem
from threadfork.jsontext import JsonObject
from threadfork.models.catalogue import Facts
from threadfork.tools.events import Question, ToolEvent
from threadfork.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from threadfork.agent.hooks import TurnHooks


@dataclass(frozen=True, slots=True)
class TurnConfig:
    settings: Settings
    cache_key: str
    toolbox: Toolbox
    approved: set[Hashable]  # what the user has accepted for the session
    output_schema: JsonObject | None = None
    facts: Facts = field(default_factory=Facts)
    compact_at: int | None = None  # tokens
    has_fallback: bool = False  # another model can take over, so this one is not waited for long
    web_search: WebSearchOptions | None = None


@dataclass(frozen=True, slots=True)
class ItemStarted:
    item: Item
    at_ms: int


@dataclass(frozen=True, slots=True)
class Delta:
    item_id: str
    channel: Literal["text", "plan", "summary", "content"]
    index: int
    text: str


@dataclass(frozen=True, slots=True)
class SummaryPartAdded:
    item_id: str
    index: int


@dataclass(frozen=True, slots=True)
class ItemCompleted:
    timed: TimedItem


@dataclass(frozen=True, slots=True)
class Failed:
    failure: Failure
    will_retry: bool


@dataclass(frozen=True, slots=True)
class Responded:
    """One response of the model has ended."""

    response_id: str
    usage: Usage


@dataclass(frozen=True, slots=True)
class HookRan:
    """A hook has begun, or with an `end_ms` has ended."""

    hook: Hook
    run_id: str
    start_ms: int
    status: str = "running"
    entries: tuple[tuple[str, str], ...] = ()  # each one's kind and text
    end_ms: int | None = None


@dataclass(slots=True)
class HookSession:
    """What a loaded thread's hooks keep between turns."""

    identity: JsonObject  # how their input names the thread
    start_source: str | None  # why SessionStart is due, if it is
    untold: list[Context] = field(default_factory=list)  # from hooks that ran in the background
    end: Callable[[], Awaitable[None]] | None = None


TurnEvent = (
    ItemStarted
    | Responded
    | HookRan
    | Delta
    | SummaryPartAdded
    | ItemCompleted
    | Failed
    | ToolEvent
)


class Listener(Protocol):
    """As much of a channel as a summary needs."""

    @property
    def history(self) -> Sequence[Record]:
        """Everything up to now, this turn's records included."""

    def emit(self, event: TurnEvent) -> None: ...


class Channel(Listener, Protocol):
    budget: Budget
    hooks: "TurnHooks | None"  # None if the config has none to run

    def context(self, origin: str) -> list[Entry]:
        """`model_context` of the history."""

    async def record(self, *bodies: Body) -> None:
        """Add to the history. A recorded item is announced as completed."""

    async def count(self, usage: Usage) -> None: ...

    @property
    def has_news(self) -> bool:
        """Whether input or context has come that the model has not been given."""

    @property
    def must_compact(self) -> bool:
        """Whether the thread is a fork that was too large, and is not compacted yet."""

    async def ready_for_changes(self) -> None:
        """Wait until the files as the turn found them are on record."""

    async def ask(self, question: Question) -> JsonObject | str:
        """A client's result, or the message of its error."""

    async def end_goal(self, status: GoalStatus) -> bool:
        """Give the thread's goal its last status. False if it has none to end."""

    def warn_once(self, message: str) -> None: ...

    async def room(self) -> None:
        """Wait while a client is too far behind."""
