"""A thread's events as notifications."""

from dataclasses import replace
from typing import Any

from threadfork.agent import channel
from threadfork.jsontext import JsonObject
from threadfork.rpc import views
from threadfork.threads import events
from threadfork_protocol import methods

Shaped = tuple[methods.Notification[Any], JsonObject]

_CHANGES = {
    "archived": methods.THREAD_ARCHIVED,
    "unarchived": methods.THREAD_UNARCHIVED,
    "reverted": methods.THREAD_REVERTED,
    "closed": methods.THREAD_CLOSED,
}


def notification_for(thread_id: str, turn_id: str | None, event: events.Event) -> Shaped:
    of_thread = {"threadId": thread_id}
    of_turn = {"threadId": thread_id, "turnId": turn_id}
    match event:
        case channel.Delta():
            return _delta(event, of_turn)
        case channel.ItemStarted(item, at_ms):
            shape = views.item(item, at_ms, None)
            return methods.ITEM_STARTED, {**of_turn, "item": shape, "startedAtMs": at_ms}
        case channel.ItemCompleted(timed):
            shape, at_ms = views.item(*timed), timed.completed_at_ms
            return methods.ITEM_COMPLETED, {**of_turn, "item": shape, "completedAtMs": at_ms}
        case channel.SummaryPartAdded(item_id, index):
            params = {**of_turn, "itemId": item_id, "summaryIndex": index}
            return methods.REASONING_SUMMARY_PART_ADDED, params
        case channel.Failed(failure, will_retry):
            return methods.ERROR, {
                **of_turn,
                "error": views.error(failure),
                "willRetry": will_retry,
            }
        case channel.Warned(message):
            return methods.WARNING, {**of_thread, "message": message}
        case events.TurnBegan(turn):
            return methods.TURN_STARTED, {**of_thread, "turn": views.turn(turn, "notLoaded")}
        case events.TurnFinished(turn):
            answer = views.last_answer(turn.items)
            shape = views.turn(replace(turn, items=answer), "summary" if answer else "notLoaded")
            return methods.TURN_COMPLETED, {**of_thread, "turn": shape}
        case events.TokensUpdated(tokens, window):
            shape = {"total": views.usage(tokens.total), "last": views.usage(tokens.last)}
            shape["modelContextWindow"] = window
            return methods.THREAD_TOKEN_USAGE_UPDATED, {**of_turn, "tokenUsage": shape}
        case events.Started(view):
            return methods.THREAD_STARTED, {"thread": views.thread(view)}
        case events.StatusChanged(status):
            return methods.THREAD_STATUS_CHANGED, {**of_thread, "status": views.status(status)}
        case events.Renamed(name):
            return methods.THREAD_NAME_UPDATED, {**of_thread, "threadName": name}
        case events.Changed(how):
            return _CHANGES[how], of_thread
        case events.ForkRequested(name):
            return methods.THREAD_FORK_REQUESTED, {**of_thread, "name": name}
        case events.Forked(child_id):
            params = {**of_thread, "childThreadId": child_id, "workspaceFork": None}
            return methods.THREAD_FORKED, params
        case events.ForkFailed(name, message):
            return methods.THREAD_FORK_FAILED, {**of_thread, "name": name, "message": message}


def _delta(delta: channel.Delta, params: JsonObject) -> Shaped:
    params["itemId"], params["delta"] = delta.item_id, delta.text
    match delta.channel:
        case "text":
            return methods.AGENT_MESSAGE_DELTA, params
        case "summary":
            return methods.REASONING_SUMMARY_TEXT_DELTA, params | {"summaryIndex": delta.index}
        case "content":
            return methods.REASONING_TEXT_DELTA, params | {"contentIndex": delta.index}
