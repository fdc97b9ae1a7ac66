"""Runs the tool calls of one response. Each gets a result, and each item that it began, an end."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import anyio

from threadfork import jsontext, limits
from threadfork.agent.channel import Channel, ItemStarted
from threadfork.history.actions import Action, CommandRun, with_status
from threadfork.history.items import ToolCall, ToolResult
from threadfork.history.parts import Part, Text
from threadfork.history.records import Body, Context, ItemDone, Record
from threadfork.history.settings import Settings
from threadfork.ids import new_id, now_ms
from threadfork.jsontext import JsonObject
from threadfork.tools.events import Question, ToolEvent
from threadfork.tools.results import clip_parts
from threadfork.tools.tool import Invocation, ToolError
from threadfork.tools.toolbox import Toolbox


def with_unique_ids(calls: Sequence[ToolCall], history: Sequence[Record]) -> list[ToolCall]:
    """A call's id is its item's id too, and local servers leave ids out or repeat them."""
    entries = (record.body.entry for record in history if isinstance(record.body, Context))
    used = {entry.call_id for entry in entries if isinstance(entry, ToolCall)} if calls else set()
    unique = []
    for call in calls:
        if not call.call_id or call.call_id in used:
            call = replace(call, call_id=f"call_{new_id().replace('-', '')}")
        used.add(call.call_id)
        unique.append(call)
    return unique


async def run_call(
    call: ToolCall, toolbox: Toolbox, settings: Settings, approved: set[Hashable], channel: Channel
) -> None:
    host = _Host(channel)
    invocation = Invocation(call.call_id, {}, settings, host, approved)
    parts: Sequence[Part] | None = None
    try:
        tool = toolbox.find(call.name)
        invocation.arguments = _arguments(call.arguments)
        parts = await tool.run(invocation)
    except ToolError as error:
        parts = [Text(str(error))]
    finally:
        item = invocation.item
        result = clip_parts(_cut_off(item) if parts is None else parts, toolbox.output_bytes)
        bodies: list[Body] = [Context(ToolResult(call.call_id, result))]
        if item:
            bodies.append(ItemDone(with_status(item, "failed"), host.started_at_ms))
        with anyio.CancelScope(shield=True):
            await channel.record(*bodies)


class _Host:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.started_at_ms = 0

    def show(self, action: Action) -> None:
        self.started_at_ms = now_ms()
        self._channel.emit(ItemStarted(action, self.started_at_ms))

    def emit(self, event: ToolEvent) -> None:
        self._channel.emit(event)

    async def room(self) -> None:
        await self._channel.room()

    async def ask(self, question: Question) -> JsonObject | str:
        return await self._channel.ask(question)


def _arguments(text: str) -> JsonObject:
    try:
        value = jsontext.loads(text.encode(errors="replace")) if text.strip() else {}
        if isinstance(value, str):  # some servers encode the arguments twice
            value = jsontext.loads(value.encode())
    except ValueError as error:
        raise ToolError(f"The arguments are not valid JSON ({error}). Call again.") from None
    if not isinstance(value, dict):
        raise ToolError("The arguments must be a JSON object. Call again.")
    if jsontext.is_deeper_than(value, limits.JSON_DEPTH // 2):
        raise ToolError("The arguments are nested too deeply.")
    return value


def _cut_off(item: Action | None) -> list[Part]:
    if getattr(item, "status", None) == "declined":
        return [Text("The user declined this, and stopped the turn.")]
    said: list[Part] = [Text("The turn was interrupted during this call, which may be half done.")]
    return [*said, item.output] if isinstance(item, CommandRun) and item.output else said
