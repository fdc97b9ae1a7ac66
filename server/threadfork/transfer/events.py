"""The plain events that the reader of every format yields. Nothing past them knows a format.

A turn's key is a digest of its events. Raise `writer.READING` when a change here, or in a
reader, gives other events for the same file.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from threadfork.history.items import Action, FileEdit, Part, Progress
from threadfork.history.records import NewRecord, Outcome

Parts = tuple[Part, ...]

Counts = tuple[int, ...]
"""The fields of a `Usage`."""


@dataclass
class Started:
    """A turn begins, and lasts until `Ended`. Without this, each prompt or cue begins one."""

    id: str | None


@dataclass
class Ended:
    outcome: Outcome
    message: str = ""


@dataclass
class Prompt:
    """What the user wrote, and nothing that their program put around it."""

    parts: Parts
    steers: bool = False  # it came during a turn, and begins none
    attached: Parts = field(default=(), compare=False)  # from side files, which may go later


@dataclass
class Cue:
    """What is answered next has no prompt. The model is told `parts` if it did answer."""

    parts: Parts = ()


@dataclass
class Told:
    """A message that only the model sees."""

    parts: Parts
    by_model: bool = False


@dataclass
class Answer:
    text: str
    phase: str | None = None


@dataclass
class Thought:
    summary: tuple[str, ...]
    content: tuple[str, ...] = ()


@dataclass
class Call:
    """A call of a tool. It shows as a command or a file change if it has that."""

    id: str
    name: str
    arguments: str
    command: str = ""
    cwd: str = ""
    edits: tuple[FileEdit, ...] = ()


@dataclass
class Result:
    """What a call gave the model. A reader sees `output` and `edits` instead, if it has them."""

    id: str
    parts: Parts
    status: Progress = "completed"
    exit_code: int | None = None
    edits: tuple[FileEdit, ...] = ()
    output: str | None = field(default=None, compare=False)  # it may come from a side file
    is_cleared: bool = field(default=False, compare=False)  # later, to make room for the model


@dataclass
class Shown:
    """An action that only a reader sees. It takes the place of the call with its id."""

    action: Action


@dataclass
class UserCommand:
    command: str
    output: str
    exit_code: int | None
    failed: bool
    is_told: bool = True


@dataclass
class Tokens:
    """The count of one response. Without a `total`, it is added to the last one."""

    last: Counts
    total: Counts | None = None


@dataclass
class Compacted:
    """From here on, the model is told `request`, the summary, and what is kept."""

    summary: str | None  # None: it is encrypted
    automatic: bool
    request: Parts = ()
    kept: "tuple[Event, ...]" = field(default=(), compare=False)  # it may hold side files
    first_kept: str | None = field(default=None, compare=False)  # a step, from which all is kept
    tokens_before: int = field(default=0, compare=False)


@dataclass
class Edit:
    """The model is told this in place of all that an earlier step holds."""

    target: str
    parts: Parts
    calls: tuple[Call, ...]


@dataclass
class Edited:
    """One event of an `Edit`'s target, once the tree has found it. No reader yields this."""

    turn_id: str | None  # None: in this turn
    index: int  # in its turn
    depth: int
    was: "Event"
    now: "Event | None"


@dataclass
class Reset:
    """The conversation starts afresh, and what it held becomes a thread of its own."""

    first_kept: str | None


@dataclass
class Folder:
    cwd: str


@dataclass
class Selected:
    tools: list[str]


@dataclass
class Stored:
    """A whole turn that is made of records already, and has its own key."""

    key: str
    id: str | None
    selected_tools: list[str] | None
    records: list[NewRecord]


Event = (
    Started
    | Ended
    | Prompt
    | Cue
    | Told
    | Answer
    | Thought
    | Call
    | Result
    | Shown
    | UserCommand
    | Tokens
    | Compacted
    | Edit
    | Edited
    | Reset
    | Folder
    | Selected
    | Stored
)

Timed = tuple[int, Event]
"""With its time in milliseconds."""

LAST = ""
"""As a parent: whichever step the conversation has reached."""


class Step(NamedTuple):
    """Events that hang from an earlier step. The conversation is the path to the last step."""

    at_ms: int
    events: list[Timed]
    ids: tuple[str, ...] = ()
    parent: str | None = LAST  # None: it is a root
    aside: bool = False  # the conversation stays where it was
    root_if_lost: bool = False  # without its parent, it would otherwise follow the last step


class Mark(NamedTuple):
    """Names the present place, for any source of the same family."""

    name: str


class Resume(NamedTuple):
    """Drop what was read, and go on from a mark. With none, start from nothing.

    With `prompts`, go on from just before that prompt, counted from 0, at the first mark that has
    it. If none has, start from nothing and warn.
    """

    marks: tuple[str, ...] = ()
    prompts: int | None = None
    warning: str = ""


class RolledBack(NamedTuple):
    turns: int


class Title(NamedTuple):
    name: str


class Incomplete(NamedTuple):
    """Some of the history could not be found."""

    warning: str


Reading = Step | Mark | Resume | RolledBack | Title | Incomplete
"""What a reader yields."""


def step(at_ms: int, events: list[Event], step_id: str = "", parent: str | None = LAST) -> Step:
    """A step whose events have one time."""
    return Step(at_ms, [(at_ms, event) for event in events], (step_id,) if step_id else (), parent)
