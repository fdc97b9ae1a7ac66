"""The turn loop: ask the model and run its tool calls, until it is done."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import anyio

from threadfork import jsontext, limits
from threadfork.agent.channel import Channel, ItemStarted, Responded, TurnConfig
from threadfork.agent.compaction import (
    compact,
    estimated_size,
    has_room_to_gain,
    is_due,
    last_failure,
    size_of,
    was_refused,
)
from threadfork.agent.culprits import culprits
from threadfork.agent.instructions import preamble
from threadfork.agent.response import Answer, with_retries
from threadfork.history.context import model_context, origin_of, unanswered
from threadfork.history.items import (
    Action,
    CommandRun,
    Part,
    Text,
    ToolCall,
    ToolResult,
    with_status,
)
from threadfork.history.records import (
    Body,
    Context,
    Failure,
    GoalStatus,
    ItemDone,
    Record,
    Retold,
    Usage,
)
from threadfork.history.settings import Settings
from threadfork.ids import new_id, now_ms
from threadfork.jsontext import JsonObject
from threadfork.models.catalogue import priced
from threadfork.models.model import UNEXPLAINED, Model, ModelError, ModelRequest
from threadfork.models.trimming import is_models
from threadfork.tools.events import Question, ToolEvent
from threadfork.tools.results import clip_parts
from threadfork.tools.tool import Invocation, ToolError
from threadfork.tools.toolbox import Toolbox

_BLOCKED = (Text("[left out: something that the provider blocked]"),)
_REFUSED = (Text("[left out: something that the provider refused]"),)
_OF_CONTENT = ("policy", "refused", "bad_answer", "no_vision", "server")  # kinds of failure


async def run_turn(
    model: Model, turn_config: TurnConfig, channel: Channel, *, pausing: bool = True
) -> bool:
    """Run steps until the model is done (True), or must pause to be given news (False).

    Raises ModelError or TurnCancelled when the turn cannot go on.
    """
    while True:
        channel.budget.begin_step(turn_config.settings, turn_config.facts)
        answer = await _respond_past_refusals(model, turn_config, channel)
        calls = with_unique_ids(answer.calls, channel.history)
        if calls:
            await channel.record(*map(Context, calls))
        usage = answer.usage or _estimated_usage(turn_config, channel, answer)
        channel.emit(Responded(answer.response_id or new_id(), usage))
        await channel.count(usage)
        if calls:
            await channel.ready_for_changes()
        for call in calls:  # in order, since one may depend on what another changes
            await run_call(
                call, turn_config.toolbox, turn_config.settings, turn_config.approved, channel
            )
        if not calls and channel.hooks and not channel.has_news:
            if await channel.hooks.lets_turn_end():
                return True
        elif not calls or (pausing and channel.has_news):
            return not calls


async def _respond_past_refusals(model: Model, turn_config: TurnConfig, channel: Channel) -> Answer:
    """Get a response. What is refused in the history fails one turn, and not the next."""
    known = len(channel.history)
    try:
        try:
            return await _respond_within_window(model, turn_config, channel)
        except ModelError as error:
            if not _is_stuck(error.failure, channel.history):
                raise
            return await _respond_when_stuck(model, turn_config, channel, error)
    except ModelError as error:
        if error.failure.kind == "policy":  # so that what was blocked is not sent again
            blocked = unanswered(channel.history[:known])
            await channel.record(*(Retold(target, _BLOCKED) for target in blocked))
        raise


async def _respond_within_window(model: Model, turn_config: TurnConfig, channel: Channel) -> Answer:
    try:
        if is_due(turn_config, channel):
            await compact(model, turn_config, channel, "auto-threshold")
        return await _respond(model, turn_config, channel)
    except ModelError as error:
        if error.failure.kind != "context_window" or not has_room_to_gain(channel.history):
            raise
    await compact(model, turn_config, channel, "overflow-retry")
    return await _respond(model, turn_config, channel, is_compacted=True)


def _is_stuck(failure: Failure, history: Sequence[Record]) -> bool:
    """Whether something in the history may be why a turn fails as an earlier one did."""
    if failure.kind in UNEXPLAINED:
        return was_refused(history)
    may_be_content = failure.kind in _OF_CONTENT or failure.http_status == 403
    return may_be_content and last_failure(history) == failure.kind


async def _respond_when_stuck(
    model: Model, turn_config: TurnConfig, channel: Channel, refusal: ModelError
) -> Answer:
    """Get past a refusal that has failed a turn before, or raise it if the history is not to blame.

    If it gives no cause, leave out what the failed turns added, or else compact, which leaves only
    a short text. At last, search the history for what is refused.
    """
    history = channel.history
    if refusal.failure.kind in UNEXPLAINED:
        earlier = unanswered([each for each in history if each.turn_id != history[-1].turn_id])
        if notes := [Retold(each, _REFUSED) for each in unanswered(history) if each in earlier]:
            with _unless_refused():
                answer = await _respond(model, turn_config, channel, notes)
                await _leave_out(channel, notes)
                return answer
        if any(map(is_models, model_context(history, origin=""))):  # this shape of request worked
            with suppress(ModelError):
                await compact(model, turn_config, channel, "overflow-retry")
            if not was_refused(history):  # since it was compacted
                with _unless_refused():
                    return await _respond(model, turn_config, channel, is_compacted=True)
    if not (found := await culprits(model, turn_config, channel, refusal)):
        raise refusal
    await _leave_out(channel, [Retold(each, _REFUSED) for each in found])
    return await _respond_within_window(model, turn_config, channel)


@contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        if error.failure.kind not in (*UNEXPLAINED, "context_window"):
            raise


async def _leave_out(channel: Channel, notes: Sequence[Retold]) -> None:
    """Keep the notes that stand for what is refused, and tell the user."""
    await channel.record(*notes)
    channel.warn_once(
        f"The provider refuses {len(notes)} of this thread's messages, calls and results, so the "
        "model is no longer given that. It stays in the history."
    )


async def _respond(
    model: Model,
    turn_config: TurnConfig,
    channel: Channel,
    notes: Sequence[Retold] = (),
    *,
    is_compacted: bool = False,
) -> Answer:
    """Get one whole response, as if `notes` were in the history.

    No tool runs before its end, so a retry runs none twice.
    """
    settings, tools = turn_config.settings, turn_config.toolbox.specs()
    origin = origin_of(settings)
    answer = Answer(channel, origin, may_plan=settings.mode == "plan")

    async def attempt() -> Answer:
        answer.begin_attempt()
        noted = [replace(channel.history[-1], body=note) for note in notes]
        context = model_context([*channel.history, *noted], origin) if notes else None
        request = ModelRequest(
            settings,
            [*preamble(settings), *(context or channel.context(origin))],
            turn_config.cache_key,
            turn_config.output_schema,
            tools,
            turn_config.facts,
            partial(size_of, turn_config, channel.history),
            is_last_resort=lambda: is_compacted or not has_room_to_gain(channel.history),
            may_guess=lambda: not notes and was_refused(channel.history),
            note_id=answer.note_id,
            web_search=turn_config.web_search,
        )
        try:
            await model.respond(request, answer.take)
            answer.check()
        except ModelError:
            if answer.usage:  # it is paid for all the same
                await channel.count(priced(answer.usage, request.facts, request.service_tier))
            raise
        answer.usage = answer.usage and priced(answer.usage, request.facts, request.service_tier)
        return answer

    try:
        return await with_retries(model, turn_config, channel, attempt)
    finally:
        with anyio.CancelScope(shield=True):
            await answer.close()


def _estimated_usage(turn_config: TurnConfig, channel: Channel, answer: Answer) -> Usage:
    """Usage for a provider that reports none. The history already holds the answer."""
    total = estimated_size(turn_config, channel.history)
    made = min(total, answer.tokens)
    return Usage(input=total - made, output=made, total=total)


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
    has_failed = True
    try:
        invocation.arguments = _arguments(call.arguments)
        tool, hooks = toolbox.find(call.name), channel.hooks
        parts = await (hooks.run_tool(tool, invocation) if hooks else tool.run(invocation))
        has_failed = getattr(invocation.item, "status", None) in ("failed", "declined")
    except ToolError as error:
        parts = [Text(str(error))]
        invocation.show_rejection(call.name, parts)
    finally:
        item = invocation.item
        channel.budget.note_call(call, has_failed=has_failed)
        result = clip_parts(_cut_off(item) if parts is None else parts, toolbox.output_bytes)
        bodies: list[Body] = [Context(ToolResult(call.call_id, result))]
        if item:
            item = with_status(item, "stopped" if parts is None else "failed")
            bodies.append(ItemDone(item, host.started_at_ms))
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
        if self._channel.hooks and await self._channel.hooks.approves(question):
            return {"decision": "accept", "action": "accept"}  # in the words of either kind
        return await self._channel.ask(question)

    async def end_goal(self, status: GoalStatus) -> bool:
        return await self._channel.end_goal(status)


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
