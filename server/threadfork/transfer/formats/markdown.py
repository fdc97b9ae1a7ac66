"""A thread as a page to read. All stored text stands in code spans or fences, so none is markup."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from threadfork import jsontext
from threadfork.history.items import (
    AgentMessage,
    CommandRun,
    ExternalCall,
    FileChange,
    Image,
    ImageView,
    Item,
    Part,
    Reasoning,
    ReviewMark,
    Text,
    UserMessage,
)
from threadfork.history.records import Body, Compacted, ItemDone, Record, TurnEnded
from threadfork.history.turns import in_delivery_order
from threadfork.store.pages import StoredHistory
from threadfork.store.queries import ThreadInfo

_BACKTICKS = re.compile("`+")
_BASE64 = re.compile("[A-Za-z0-9+/=]+")
_MEDIA_TYPE = re.compile("image/[a-z]+")


def blocks(info: ThreadInfo, history: StoredHistory) -> Iterator[str]:
    """Blank lines go between them."""
    header = info.summary.header
    yield f"# {_span(info.summary.name) if info.summary.name else 'Thread'}"
    facts = [f"Id: {_span(info.id)}", f"Started: {_time(header.created_at_ms)}"]
    facts.append(f"Folder: {_span(info.brief_settings.cwd)}")
    if header.forked_from_id:
        facts.append(f"Forked from: {_span(header.forked_from_id)}")
    yield "\n".join(f"- {fact}" for fact in facts)
    for number, turn in enumerate((turn for turn in history if turn.id), 1):
        yield f"## Turn {number} ({_time(turn.records[0].at_ms or 0)})"
        records = (Record(0, "", "", 0, turn.id, new.body, 0) for new in turn.records)
        for record in in_delivery_order(records):
            yield from _body(record.body)
    for gap in history.gaps:
        yield f"**Some of the history is missing:** {_span(gap.message)}"


def _body(body: Body) -> Iterator[str]:
    match body:
        case ItemDone(item):
            yield from _item(item)
        case Compacted():
            yield from ("**Compacted to this summary**", _fence(body.summary))
        case TurnEnded(outcome, failure) if outcome != "completed":
            reason = f": {_span(failure.message)}" if failure else "."
            yield f"**{'Failed' if outcome == 'failed' else 'Interrupted'}**{reason}"


def _item(item: Item) -> Iterator[str]:
    match item:
        case UserMessage():
            yield from ("**User**", *_parts(item.parts))
        case AgentMessage():
            yield from ("**Agent**", _fence(item.text, "markdown"))
        case Reasoning() if item.summary or item.content:
            yield from ("**Reasoning**", _fence("\n\n".join(item.summary or item.content)))
        case CommandRun():
            outcome = item.status if item.exit_code is None else f"exit code {item.exit_code}"
            yield f"**{'User' if item.by_user else 'Agent'} ran** ({outcome})"
            yield _fence(item.command, "sh")
            yield from _parts([item.output] if item.output and item.output.text else [])
        case FileChange():
            for edit in item.edits:
                moved = f" to {_span(edit.moved_to)}" if edit.moved_to else ""
                yield f"**File change** ({item.status}): {edit.kind} {_span(edit.path)}{moved}"
                yield _fence(edit.diff, "diff" if edit.kind == "update" else "text")
        case ExternalCall():
            name = "/".join(filter(None, (item.owner, item.tool)))
            yield f"**Tool** {_span(name)} ({item.status})"
            yield from (
                _fence(jsontext.dumps(item.arguments).decode(), "json"),
                *_parts(item.parts),
            )
        case ImageView():
            yield f"**Viewed** {_span(item.path)}"
        case ReviewMark():
            yield from (f"**Review {item.edge}**", _fence(item.text))


def _parts(parts: Sequence[Part]) -> Iterator[str]:
    for part in parts:
        match part:
            case Text():
                yield _fence(part.text)
            case Image(str(kind), str(data)) if _MEDIA_TYPE.fullmatch(kind) and _BASE64.fullmatch(
                data
            ):
                yield f"![An image]({part.as_url})"
            case Image():  # a remote one is only named, so that opening the page fetches nothing
                yield f"An image: {_span(part.url or part.path or 'lost')}"
            case _:
                yield f"{part.type.capitalize()}: {_span(part.name)} at {_span(part.path)}"


def _fence(text: str, language: str = "text") -> str:
    fence, lines = _longer_than_any(text, 3), text.removesuffix("\n")
    return f"{fence}{language}\n{lines}\n{fence}"


def _span(text: str) -> str:
    line, ticks = " ".join(text.split()), _longer_than_any(text, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def _longer_than_any(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, _BACKTICKS.findall(text)), default=0) + 1)


def _time(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
