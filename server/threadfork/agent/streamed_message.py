"""Shows one message of the model's as it streams. In plan mode, its plan is an item of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from threadfork.agent.channel import Channel, Delta, ItemCompleted, ItemStarted
from threadfork.history.items import PLAN_CLOSES, PLAN_OPENS, AgentMessage, Plan
from threadfork.history.records import ItemDone
from threadfork.history.turns import TimedItem
from threadfork.ids import new_id, now_ms

Kind = Literal["plan", "text"]
_KINDS: tuple[Kind, ...] = ("plan", "text")  # in the order in which Codex completes them


class PlanSplitter:
    """Sorts streamed text into the plan and the rest. A tag counts only on a line of its own."""

    def __init__(self) -> None:
        self._kind: Kind = "text"
        self._held: str | None = ""  # the line so far, or None once it cannot be a tag

    def feed(self, text: str) -> Iterator[tuple[Kind, str]]:
        *lines, rest = text.split("\n")
        for line in lines:
            yield from self._take(f"{line}\n")
            self._held = ""
        yield from self._take(rest)

    def finish(self) -> Iterator[tuple[Kind, str]]:
        if self._held and self._held.strip() != self._next_tag:
            yield self._kind, self._held

    @property
    def _next_tag(self) -> str:
        return PLAN_CLOSES if self._kind == "plan" else PLAN_OPENS

    def _take(self, piece: str) -> Iterator[tuple[Kind, str]]:
        if self._held is not None:
            piece = self._held + piece
            if piece.endswith("\n") and piece.strip() == self._next_tag:
                self._kind = "text" if self._kind == "plan" else "plan"
                return
            if not piece.endswith("\n") and self._next_tag.startswith(piece.strip()):
                self._held = piece
                return
        self._held = None
        if piece:
            yield self._kind, piece


@dataclass(frozen=True, slots=True)
class _Announced:
    id: str = field(default_factory=new_id)
    at_ms: int = field(default_factory=now_ms)


class StreamedMessage:
    """A message that is not complete yet, and the items that show it."""

    def __init__(self, channel: Channel, *, may_plan: bool) -> None:
        self._channel = channel
        self._splitter = PlanSplitter() if may_plan else None
        self._pieces: list[str] = []
        self._announced: dict[Kind, _Announced] = {}

    @property
    def text(self) -> str:
        """All that the model has written of it, with any tags."""
        return "".join(self._pieces)

    def add(self, text: str) -> None:
        self._pieces.append(text)
        if self._splitter is None:
            self._show("text", text)
            return
        for kind, piece in self._splitter.feed(text):
            self._show(kind, piece)

    def withdraw(self) -> None:
        for kind, shown in self._announced.items():
            empty = TimedItem(_item(kind, shown.id), shown.at_ms, now_ms())
            self._channel.emit(ItemCompleted(empty))

    async def finish(self, whole: str, phase: str | None) -> None:
        """Store the items. `whole` is the provider's last word on the text, deltas or not."""
        pieces: list[tuple[Kind, str]] = [("text", whole)]
        if self._splitter:
            for kind, piece in self._splitter.finish():
                self._show(kind, piece)
            splitter = PlanSplitter()
            pieces = [*splitter.feed(whole), *splitter.finish()]
        done = []
        for kind in _KINDS:
            text = "".join(piece for each, piece in pieces if each == kind)
            if kind in self._announced or text.strip():
                shown = self._announce(kind)
                done.append(ItemDone(_item(kind, shown.id, text, phase), shown.at_ms))
        if done:
            await self._channel.record(*done)

    def _show(self, kind: Kind, text: str) -> None:
        # The blank lines around a plan make no message.
        if kind in self._announced or self._splitter is None or text.strip():
            self._channel.emit(Delta(self._announce(kind).id, kind, 0, text))

    def _announce(self, kind: Kind) -> _Announced:
        if kind not in self._announced:
            shown = self._announced[kind] = _Announced()
            self._channel.emit(ItemStarted(_item(kind, shown.id), shown.at_ms))
        return self._announced[kind]


def _item(
    kind: Kind, item_id: str, text: str = "", phase: str | None = None
) -> Plan | AgentMessage:
    return Plan(item_id, text) if kind == "plan" else AgentMessage(item_id, text, phase)
