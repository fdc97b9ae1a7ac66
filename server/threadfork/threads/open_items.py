"""What a turn has shown and not finished, for a client that joins in the middle of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from threadfork import limits
from threadfork.agent.channel import Delta, ItemCompleted, ItemStarted, SummaryPartAdded
from threadfork.threads.events import Event
from threadfork.tools.events import DiffUpdated, OutputDelta, PlanUpdated


@dataclass(slots=True)
class _Open:
    started: ItemStarted
    parts: dict[tuple[str, int], list[Delta]] = field(default_factory=dict)  # by channel and index
    output: str = ""  # its end


class OpenItems:
    """Collects a turn's events, and replays its open items with their deltas joined."""

    def __init__(self) -> None:
        self._items: dict[str, _Open] = {}
        self._latest: dict[type, Event] = {}

    def __contains__(self, item_id: str) -> bool:
        return item_id in self._items

    def take(self, event: Event) -> None:
        match event:
            case Delta() if item := self._items.get(event.item_id):
                item.parts.setdefault((event.channel, event.index), []).append(event)
            case OutputDelta(item_id, text) if item := self._items.get(item_id):
                item.output = (item.output + text)[-limits.TOOL_OUTPUT_BYTES :]
            case ItemStarted():
                self._items[event.item.id] = _Open(event)
            case ItemCompleted():
                self._items.pop(event.timed.item.id, None)
            case PlanUpdated() | DiffUpdated():
                self._latest[type(event)] = event

    def started(self) -> list[ItemStarted]:
        return [item.started for item in self._items.values()]

    def replay(self) -> Iterator[Event]:
        """The plan and the diff, then each open item with all its text so far."""
        yield from self._latest.values()
        for item_id, item in self._items.items():
            yield item.started
            for (channel, index), deltas in item.parts.items():
                if channel == "summary":
                    yield SummaryPartAdded(item_id, index)
                yield replace(deltas[0], text="".join(each.text for each in deltas))
            if item.output:
                yield OutputDelta(item_id, item.output)
