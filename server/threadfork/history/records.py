"""The records of a rollout. Field names here are part of the stored format."""

from dataclasses import dataclass, field
from typing import Literal

from threadfork.history.items import Action, CommandRun, Entry, Item, Part
from threadfork.jsontext import JsonObject

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Point:
    """One record of one thread. The digest covers all the history that leads to it."""

    thread_id: str
    seq: int
    digest: str


@dataclass(frozen=True, slots=True)
class Usage:
    input: int = 0
    cached_input: int = 0
    cache_write_input: int = 0
    output: int = 0
    reasoning_output: int = 0
    total: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        counts = Usage(*map(sum, zip(self._counts, other._counts, strict=True)))
        costs = [each.nanodollars for each in (self, other) if isinstance(each, PricedUsage)]
        return counts.costing(sum(costs)) if costs else counts

    def __sub__(self, earlier: "Usage") -> "Usage":
        """What was used since an earlier running sum."""
        counts = Usage(*(a - b for a, b in zip(self._counts, earlier._counts, strict=True)))
        paid = earlier.nanodollars if isinstance(earlier, PricedUsage) else 0
        return counts.costing(self.nanodollars - paid) if isinstance(self, PricedUsage) else counts

    @property
    def uncached(self) -> int:
        """The output, and the input that no cache held."""
        return max(0, self.input - self.cached_input) + self.output

    def costing(self, nanodollars: int) -> "PricedUsage":
        return PricedUsage(*self._counts, nanodollars)

    @property
    def _counts(self) -> tuple[int, int, int, int, int, int]:
        given = (self.input, self.cached_input, self.cache_write_input)
        return (*given, self.output, self.reasoning_output, self.total)


@dataclass(frozen=True, slots=True)
class PricedUsage(Usage):
    """Usage with its cost. In a sum, that is the cost of the responses whose price was known."""

    nanodollars: int = 0


@dataclass(frozen=True, slots=True)
class TokensUsed:
    """The count of one model response, and the running sum along the history."""

    last: Usage
    total: Usage


@dataclass(frozen=True, slots=True)
class Totals:
    """What holds at a point, known without reading the history before it."""

    turns: int = 0
    entries: int = 0  # records that the model is told
    last_turn_id: str | None = None
    first_prompt: Point | None = None
    tokens: TokensUsed | None = None
    unmetered_bytes: int = 0  # of the entries that no token count covers, as the model gets them
    queued_bytes: int = 0  # those of them that the model's present response does not cover


@dataclass(frozen=True, slots=True)
class Reference:
    """Go on from `target`. Both a fork and a revert are this one record."""

    kind: Literal["fork_reference", "revert"]
    target: Point | None  # None: from the very start
    tally: Totals  # the name is a stored key
    fallbacks: tuple[Point, ...] = ()  # where the history goes on if the target's file is lost


@dataclass(frozen=True, slots=True)
class SettingsChanged:
    settings: JsonObject  # as stored: large values are named blobs


@dataclass(frozen=True, slots=True)
class TurnStarted:
    pass


@dataclass(frozen=True, slots=True)
class ItemBegun:
    """An action that is about to run. It is shown only for as long as its `ItemDone` is lacking."""

    item: Action


@dataclass(frozen=True, slots=True)
class ItemDone:
    """A `queued` item is input that came while the model was busy. It counts from its delivery."""

    item: Item
    started_at_ms: int
    queued: bool = False


@dataclass(frozen=True, slots=True)
class CommandUpdated:
    """Readers see `item` in place of the earlier one, whose process outlived its call."""

    item: CommandRun


@dataclass(frozen=True, slots=True)
class InputDelivered:
    pass


@dataclass(frozen=True, slots=True)
class Context:
    """Told to the model and shown to no reader. A later one on the same topic supersedes it."""

    entry: Entry
    topic: str | None = None
    queued: bool = False  # as in ItemDone
    blob_bytes: int = 0  # of the entry's text that stands in blobs, while it does


@dataclass(frozen=True, slots=True)
class Compacted:
    """From here on, the model is told the user's last request and a summary, and nothing older."""

    id: str
    reason: str
    summary: str
    request: tuple[Part, ...]
    tokens_before: int
    tokens: TokensUsed  # `last` is an estimate of the new context
    before: str | None = None  # the digest of the last record that the summary covers
    spent: Usage | None = None  # on the summary
    can_recall: bool | None = None  # the model had the tool that reads the turns, and is told so


@dataclass(frozen=True, slots=True)
class Retold:
    """The model is told `parts` in place of an earlier message or result. Readers are not."""

    target: str  # the message's id, or the call's
    parts: tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class FilesSeen:
    """A snapshot of the project's files at one end of a turn, as a git tree."""

    moment: Literal["start", "end"]
    repository: str
    tree: str
    left_out: tuple[str, ...] = ()
    store: str | None = None  # None marks a tree of filtered bytes, which release 0.1.0 took
    agent_only: bool | None = None  # this pair is known to differ by the agent's work alone
    pulled: str | None = None  # the turn came from a remote; this is its `provider/model`
    merged_from: str | None = None  # or by work that a merge or a rewrite took from this thread


@dataclass(frozen=True, slots=True)
class Repaired:
    """The user has accepted these gaps, by their keys."""

    gaps: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    kind: str = "other"
    http_status: int | None = None


@dataclass(frozen=True, slots=True)
class MissingKey(Failure):
    """A failure for want of an API key. Only these store the extra key."""

    variable: str = ""


SERVER_ENDED = Failure("The server stopped during this turn.", "server_ended")

Outcome = Literal["completed", "interrupted", "failed"]


@dataclass(frozen=True, slots=True)
class TurnEnded:
    outcome: Outcome
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Unknown:
    """A record from a later release. It keeps its place in the chain, and reads as a gap."""


Body = (
    Reference
    | SettingsChanged
    | TurnStarted
    | ItemBegun
    | ItemDone
    | CommandUpdated
    | InputDelivered
    | Context
    | Compacted
    | Retold
    | FilesSeen
    | Repaired
    | TokensUsed
    | TurnEnded
    | Unknown
)


@dataclass(frozen=True, slots=True)
class NewRecord:
    """A record that has no place in a chain yet."""

    body: Body
    turn_id: str | None = None
    at_ms: int | None = None  # None: now


@dataclass(frozen=True, slots=True)
class Record:
    """One link in a thread's chain."""

    seq: int
    prev: str
    digest: str
    at_ms: int
    turn_id: str | None
    body: Body
    size: int = field(compare=False)  # of its line, and of its blobs once they are read
    lost_blob: str | None = None


@dataclass(frozen=True, slots=True)
class GitInfo:
    sha: str | None = None
    branch: str | None = None
    origin_url: str | None = None


@dataclass(frozen=True, slots=True)
class Header:
    """The first line of a rollout."""

    id: str
    family_id: str
    created_at_ms: int
    settings: JsonObject  # as stored
    server_version: str = ""
    forked_from_id: str | None = None
    forked_at_turn_id: str | None = None
    inherits: Point | None = None  # the reference's target again, in case that line is lost
    name: str | None = None
    originator: str | None = None
    thread_source: str | None = None
    history_mode: str = "paginated"
    deleted: bool = False  # a tombstone: the file holds only what forks still need
    format_version: int = FORMAT_VERSION
    git_info: GitInfo | None = None  # as the thread began; a later note replaces it
    parent_thread_id: str | None = None  # of a sub-agent: the thread whose model started it
    depth: int = 1  # of a sub-agent: how many such parents are above it


@dataclass(frozen=True, slots=True)
class Named:
    name: str


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an imported thread came from. `state` is the importer's own, for its next run."""

    state: JsonObject


GoalStatus = Literal["active", "paused", "blocked", "usage_limited", "budget_limited", "complete"]


@dataclass(frozen=True, slots=True)
class Goal:
    """What the thread works towards by itself. One with no objective clears the last."""

    objective: str = ""
    status: GoalStatus = "active"
    token_budget: int | None = None
    tokens_used: int = 0
    ms_used: int = 0
    created_at_ms: int = 0
    updated_at_ms: int = 0


Note = Header | Named | GitInfo | Origin | Goal
"""A fact about the thread rather than its history. It stands outside the chain."""


@dataclass(frozen=True, slots=True)
class Gap:
    """History that should be there and is not."""

    thread_id: str
    reason: Literal["missing", "damaged"]
    message: str
    key: str  # names the loss in words that a move of the file or of the home does not change
