"""Prints a turn as the lines of JSON that `codex exec --json` prints."""

import json

from pydantic.alias_generators import to_snake

from threadfork.cli.ui.progress import TurnView
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import say
from threadfork.jsontext import JsonObject
from threadfork_client import EndedTurn, ThreadHandle, TurnEvent
from threadfork_protocol import items, tools, turns

_COUNTS = ("input", "cached_input", "cache_write_input", "output", "reasoning_output")
_ONLY_WHEN_DONE = ("agent_message", "reasoning")


class ExecEvents(TurnView):
    """Shows a turn to a program. Items are numbered in the order in which they appear."""

    def __init__(self, thread: ThreadHandle) -> None:
        super().__init__(thread.info.cwd)
        self._thread_id = thread.id
        self._ids: dict[str, str] = {}
        self._open: dict[str, JsonObject] = {}

    def begin(self) -> None:
        _print("thread.started", thread_id=self._thread_id)
        _print("turn.started")

    def show(self, event: TurnEvent) -> None:
        match event:
            case items.ItemStartedNotification(item=item):
                if (shape := _shape(item)) and shape["type"] not in _ONLY_WHEN_DONE:
                    self._update(item.id, shape)
            case items.ItemCompletedNotification(item=item):
                if shape := _shape(item):
                    self._complete(item.id, shape)
            case tools.TurnPlanUpdatedNotification(plan=plan):
                steps = [{"text": s.step, "completed": s.status == "completed"} for s in plan]
                self._update(event.turn_id, {"type": "todo_list", "items": steps})
            case turns.ErrorNotification():
                _print("error", message=event.error.message)

    def end(self, turn: EndedTurn) -> None:
        """Complete the plan and any command that still runs, and then the turn."""
        for key, shape in list(self._open.items()):
            self._complete(key, shape)
        if turn.status != "completed":
            message = turn.error.message if turn.error else "the turn was interrupted"
            _print("turn.failed", error={"message": message})
            return
        usage = screen().usage.get(self._thread_id)  # the whole thread's, as in Codex
        total = usage.total.model_dump(by_alias=False) if usage else {}
        counts = {f"{name}_tokens": total.get(f"{name}_tokens") or 0 for name in _COUNTS}
        _print("turn.completed", usage=counts)

    def _update(self, key: str, shape: JsonObject) -> None:
        _print(
            "item.updated" if key in self._open else "item.started", item=self._named(key, shape)
        )
        self._open[key] = shape

    def _complete(self, key: str, shape: JsonObject) -> None:
        self._open.pop(key, None)
        _print("item.completed", item=self._named(key, shape))

    def _named(self, key: str, shape: JsonObject) -> JsonObject:
        return {"id": self._ids.setdefault(key, f"item_{len(self._ids)}"), **shape}


def _shape(item: items.ThreadItem) -> JsonObject | None:
    """An item in this format, if it has a place there."""
    sent = item.model_dump(mode="json")
    status = to_snake(sent.get("status", "")).replace("declined", "failed")
    fields: JsonObject
    match sent["type"]:
        case "agentMessage":
            fields = {"text": sent["text"]}
        case "reasoning" if text := "\n".join(sent["summary"] or sent["content"]):
            fields = {"text": text}
        case "commandExecution":
            output = sent["aggregatedOutput"] or ""
            fields = {"command": sent["command"], "aggregated_output": output}
            fields |= {"exit_code": sent["exitCode"], "status": status}
        case "fileChange":
            changes = [{"path": c["path"], "kind": c["kind"]["type"]} for c in sent["changes"]]
            fields = {"changes": changes, "status": status}
        case "mcpToolCall":
            result = sent["result"] and {
                "content": sent["result"]["content"],
                "structured_content": sent["result"].get("structuredContent"),
            }
            fields = {name: sent[name] for name in ("server", "tool", "arguments", "error")}
            fields |= {"result": result, "status": status}
        case "collabAgentToolCall":
            states = {
                thread_id: state | {"status": to_snake(state["status"])}
                for thread_id, state in sent["agentsStates"].items()
            }
            names = ("senderThreadId", "receiverThreadIds", "prompt")
            fields = {to_snake(name): sent[name] for name in names}
            fields |= {"tool": to_snake(sent["tool"]), "agents_states": states, "status": status}
            return {"type": "collab_tool_call", **fields}
        case "webSearch":
            fields = {"query": sent["query"]}
        case _:
            return None
    return {"type": to_snake(sent["type"]), **fields}


def _print(kind: str, **fields: object) -> None:
    screen().status("")
    say(json.dumps({"type": kind, **fields}, separators=(",", ":")))
