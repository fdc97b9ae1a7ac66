"""A thread as blocks to read, for the Markdown and the HTML export."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from threadfork import jsontext
from threadfork.history.commands import as_typed
from threadfork.history.items import (
    AgentCall,
    AgentMessage,
    CommandRun,
    ExternalCall,
    FileChange,
    HookPrompt,
    Image,
    ImageView,
    Item,
    Part,
    Plan,
    Reasoning,
    ReviewMark,
    Text,
    UserMessage,
    WebSearch,
)
from threadfork.history.records import Body, Compacted, ItemDone, Record, TurnEnded
from threadfork.history.turns import in_delivery_order
from threadfork.store.pages import StoredHistory
from threadfork.store.queries import ThreadInfo

_BACKTICKS = re.compile("`+")
_BASE64 = re.compile("[A-Za-z0-9+/=]+")
_MEDIA_TYPE = re.compile("image/(png|jpeg|gif|webp)")
_FOLD_LINES, _FOLD_CHARS = 15, 1500


@dataclass(frozen=True, slots=True)
class Block:
    """A part of the page.

    A `line` is our own Markdown, with stored text only in code spans. An `answer` is a model's
    Markdown, which cannot be trusted. A `prompt` and `code` are shown as they are.
    """

    text: str
    kind: Literal["line", "answer", "prompt", "code"] = "line"
    language: str = "text"
    noun: str = ""  # what a fold calls it; without one, it is never folded

    @property
    def fold(self) -> str | None:
        """The label under which a long block is folded away."""
        lines = self.text.removesuffix("\n").count("\n") + 1
        if not self.noun or (lines <= _FOLD_LINES and len(self.text) <= _FOLD_CHARS):
            return None
        size = f"{lines:,} lines" if lines > _FOLD_LINES else f"{len(self.text):,} characters"
        return f"{self.noun} ({size})"


def blocks(info: ThreadInfo, history: StoredHistory, numbers: range | None) -> Iterator[Block]:
    """The heading, the turns with these numbers or else all, and a word on each gap."""
    header = info.summary.header
    yield Block(f"# {_span(info.summary.name) if info.summary.name else 'Thread'}")
    facts = [f"Id: {_span(info.id)}", f"Started: {_time(header.created_at_ms)}"]
    facts.append(f"Folder: {_span(info.brief_settings.cwd)}")
    if header.forked_from_id:
        facts.append(f"Forked from: {_span(header.forked_from_id)}")
    yield Block("\n".join(f"- {fact}" for fact in facts))
    for number, turn in enumerate((turn for turn in history if turn.id), 1):
        if numbers is None or number in numbers:
            yield Block(f"## Turn {number} ({_time(turn.records[0].at_ms or 0)})")
            records = (Record(0, "", "", 0, turn.id, new.body, 0) for new in turn.records)
            for record in in_delivery_order(records):
                yield from _body(record.body)
    for gap in history.gaps:
        yield Block(f"**Some of the history is missing:** {_span(gap.message)}")


def _body(body: Body) -> Iterator[Block]:
    match body:
        case ItemDone(item):
            yield from _item(item)
        case Compacted():
            yield Block("**Compacted to this summary**")
            yield Block(body.summary, "answer", noun="Summary")
        case TurnEnded(outcome, failure) if outcome != "completed":
            reason = f": {_span(failure.message)}" if failure else "."
            yield Block(f"**{'Failed' if outcome == 'failed' else 'Interrupted'}**{reason}")


def _item(item: Item) -> Iterator[Block]:
    match item:
        case UserMessage():
            yield from (Block("**User**"), *_parts(item.parts, is_output=False))
        case AgentMessage():
            yield from (Block("**Agent**"), Block(item.text, "answer"))
        case Plan():
            yield from (Block("**Plan**"), Block(item.text, "answer"))
        case Reasoning() if item.summary or item.content:
            yield Block("**Reasoning**")
            yield Block("\n\n".join(item.summary or item.content), "answer", noun="Reasoning")
        case CommandRun():
            outcome = item.status if item.exit_code is None else f"exit code {item.exit_code}"
            yield Block(f"**{'User' if item.by_user else 'Agent'} ran** ({outcome})")
            yield Block(as_typed(item.command), "code", "sh", "Command")
            yield from _parts([item.output] if item.output and item.output.text else [])
        case FileChange():
            for edit in item.edits:
                moved = f" to {_span(edit.moved_to)}" if edit.moved_to else ""
                what = f"{edit.kind} {_span(edit.path)}{moved}"
                yield Block(f"**File change** ({item.status}): {what}")
                is_diff = edit.kind == "update"
                yield Block(edit.diff, "code", *(("diff", "Diff") if is_diff else ("text", "File")))
        case ExternalCall():
            name = "/".join(filter(None, (item.owner, item.tool)))
            yield Block(f"**Tool** {_span(name)} ({item.status})")
            yield Block(jsontext.dumps(item.arguments).decode(), "code", "json", "Arguments")
            yield from _parts(item.parts)
        case AgentCall():
            yield Block(
                f"**Sub-agents** ({item.status}): {item.tool} {_span(' '.join(item.targets))}"
            )
            said = (item.prompt, *(state.message for state in item.states), item.error)
            yield from _parts([Text(text) for text in said if text])
        case HookPrompt():
            yield from (Block("**Hook**"), Block(item.text, "answer"))
        case WebSearch():
            yield Block(f"**Searched the web** for {_span(item.subject)}")
        case ImageView():
            yield Block(f"**Viewed** {_span(item.path)}")
        case ReviewMark():
            yield from (Block(f"**Review {item.edge}**"), Block(item.text, "answer"))


def _parts(parts: Sequence[Part], *, is_output: bool = True) -> Iterator[Block]:
    for part in parts:
        match part:
            case Text(text):
                yield Block(text, "code", noun="Output") if is_output else Block(text, "prompt")
            case Image(str(kind), str(data)) if _MEDIA_TYPE.fullmatch(kind) and _BASE64.fullmatch(
                data
            ):
                yield Block(f"![An image]({part.as_url})")
            case Image():  # a remote one is only named, so that opening the page fetches nothing
                yield Block(f"An image: {_span(part.url or part.path or 'lost')}")
            case _:
                yield Block(f"{part.type.capitalize()}: {_span(part.name)} at {_span(part.path)}")


def _span(text: str) -> str:
    line, ticks = " ".join(text.split()), backticks_around(text, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def backticks_around(text: str, least: int) -> str:
    """A run of backticks that is longer than any in the text."""
    return "`" * max(least, max(map(len, _BACKTICKS.findall(text)), default=0) + 1)


def _time(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
