"""`Session`, a thread that is open in the editor. It turns the thread's events into updates."""

import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio

from threadfork import limits
from threadfork.acp import views
from threadfork.acp.options import Options, mode_of
from threadfork.acp.views import item_key
from threadfork.agent import channel
from threadfork.history.items import (
    Action,
    AgentMessage,
    CommandRun,
    Item,
    Plan,
    Reasoning,
    UserMessage,
)
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.threads import events
from threadfork.tools import events as tool_events

if TYPE_CHECKING:
    from threadfork.acp.editor import Editor

# The chat's commands that suit an editor: what each takes, and what it does there.
COMMANDS = {
    "undo": ("[N]", "Undo the last rewind, merge or update."),
    "redo": ("[N]", "Do again what the last undo took back."),
    "rewind": ("[N] [--files]", "Take back the last turn and its changes, or all from turn N on."),
    "fork": ("[NAME] [--at N] [-w]", "Branch into a new session; with -w, one with its own files."),
    "diff": ("[N]", "Show what this session changed, or turn N."),
    "try": ("[-n N] [-m MODEL] [--check 'COMMAND'] PROMPT", "Run a prompt in several forks."),
    "compare": ("", "Show the last /try again."),
    "merge": ("[THREAD]", "Bring this fork home, or another: its files and a summary."),
    "update": ("[THREAD]", "Bring the project's present files into this fork, or another."),
    "compact": ("", "Replace the model's context with a summary."),
    "why": ("FILE:LINE [QUESTION]", "Ask the agent that wrote a line about it."),
    "blame": ("FILE[:LINE]", "Show which turn wrote each line of a file."),
    "show": ("[N]", "Show the numbered turns, or the last N."),
    "tree": ("", "Show this session's family of forks."),
    "operations": ("", "List what can be undone."),
    "name": ("NAME", "Name this session."),
}
_WARNING_COLUMNS = 80


class Session:
    """One open thread. What its sub-agents do is shown in it too."""

    def __init__(
        self, editor: "Editor", thread_id: str, settings: Settings, options: Options
    ) -> None:
        self.id = thread_id
        self.settings = settings
        self.options = options
        self.folder = settings.cwd  # as the editor names it, also for a thread in a workspace
        self.title: str | None = None
        self.running: set[str] = set()  # the threads that are in a turn: its own, and sub-agents
        self.ended: list[Turn] = []  # its turns, while a prompt waits for one
        self.prompts: set[str] = set()  # the ids of the editor's messages that wait for an end
        self.actions: dict[str, Action] = {}  # those that have begun and not ended
        self.reviewed: dict[str, str | None] = {}  # by fork: the token of the diff last shown
        self._editor = editor
        self._output: dict[str, str] = {}  # the end of each running command's
        self._streamed: set[str] = set()
        self._speaking: str | None = None  # the message that the last update added to
        self._changed = anyio.Event()

    def state(self) -> JsonObject:
        """Its modes and options, for the reply that opens it."""
        return {
            "modes": self.options.mode_state(self.settings),
            "configOptions": self.options.config_options(self.settings),
        }

    def introduce(self) -> None:
        """Send what an editor takes only after the reply that opens the session."""
        commands = [
            {"name": name, "description": about, "input": {"hint": usage} if usage else None}
            for name, (usage, about) in COMMANDS.items()
        ]
        self.update("available_commands_update", {"availableCommands": commands})
        self.entitle(self.title)

    def entitle(self, title: str | None) -> None:
        if title:
            self.title = title
            self.update("session_info_update", {"title": title})

    def update(self, kind: str, fields: JsonObject) -> None:
        if kind in ("tool_call", "user_message_chunk", "agent_thought_chunk"):
            self._speaking = None
        params = {"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}}
        self._editor.send({"method": "session/update", "params": params})

    def say(self, message_id: str, words: str) -> None:
        """Add to an agent's message. Many editors join adjacent ones, so a gap parts them."""
        gap = "\n\n" * (self._speaking not in (None, message_id))
        self._chunk("agent_message_chunk", message_id, views.text(gap + words))
        self._speaking = message_id

    def warn(self, message: str) -> None:
        if self._editor.has("session", "notices"):
            self.update("notice", {"severity": "warning", "title": message})
        else:
            lines = textwrap.fill(f"Warning: {message}", _WARNING_COLUMNS, break_on_hyphens=False)
            self.say(new_id(), views.fenced(lines))

    def begin_prompt(self) -> None:
        """The editor has shown a prompt, so the next message needs no gap before it."""
        self._speaking = None

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition on the turns that run and that have ended."""
        while not condition():
            await self._changed.wait()

    def replay(self, turn: Turn) -> None:
        for timed in turn.items:
            self._end(turn.id, timed.item)
        if turn.failure:
            self.say(item_key(turn.id, "failure"), views.fenced(turn.failure.message))
        if turn.items and isinstance(first := turn.items[0].item, UserMessage):
            self._offer_fork("before", turn.id, "user_message", first.id)
        self._offer_fork_after(turn)

    def take(self, thread_id: str, turn_id: str | None, event: events.Event) -> None:
        """Show an event of this thread, or of one of its sub-agents."""
        is_own = thread_id == self.id
        match event:
            case events.TurnBegan():
                self.running.add(thread_id)
            case channel.ItemStarted(item) if isinstance(item, Action):
                self.actions[key := item_key(turn_id, item.id)] = item
                self._show_action(key, item, is_own=is_own, is_done=False)
            case channel.ItemCompleted(timed) if is_own or isinstance(timed.item, Action):
                self._end(turn_id, timed.item, is_own=is_own)
            case tool_events.OutputDelta(item_id, text):
                self._show_output(item_key(turn_id, item_id), text)
            case tool_events.Warned(message):
                self.warn(message)
            case _ if is_own:
                self._take_own(turn_id, event)

    def _take_own(self, turn_id: str | None, event: events.Event) -> None:
        match event:
            case channel.Delta(item_id, "text" | "plan", _, text):
                self._streamed.add(key := item_key(turn_id, item_id))
                self.say(key, text)
            case channel.Delta(item_id, _, _, text):
                self._think(item_key(turn_id, item_id), text)
            case channel.SummaryPartAdded(item_id, index) if index:
                self._think(item_key(turn_id, item_id), "\n\n")
            case channel.Failed(failure, will_retry):
                if will_retry or not self._editor.prompts_of(self.id):  # or its reply says so
                    self.warn(failure.message)
            case tool_events.PlanUpdated(steps):
                entries = [{"content": s, "status": how, "priority": "medium"} for s, how in steps]
                self.update("plan", {"entries": entries})
            case events.TokensUpdated() if event.window:
                self.update("usage_update", views.usage_update(event))
            case events.Reconfigured(settings):
                self._reconfigure(settings)
            case events.Renamed(name):
                self.entitle(views.one_line(name))
            case events.ConfigWarned(warnings):
                for warning in (each for each in warnings if each not in self._editor.warned):
                    self._editor.warned.add(warning)
                    self.warn(warning)

    def finish(self, thread_id: str, turn: Turn) -> None:
        """Note the end of a turn, whichever thread it was in, and end what it has left open."""
        self.running.discard(thread_id)
        for key, action in list(self.actions.items()):
            if key.startswith(turn.id) and not isinstance(action, CommandRun):  # those may go on
                del self.actions[key]
                self.update("tool_call_update", {"toolCallId": key, "status": "failed"})
        if thread_id == self.id:
            self._streamed.clear()
            self._offer_fork_after(turn)
            self.ended = [*self.ended, turn] if self.prompts else []
        self._changed.set()
        self._changed = anyio.Event()

    def _end(self, turn_id: str | None, item: Item, *, is_own: bool = True) -> None:
        """Show what has not been shown yet of an item that is complete."""
        key = item_key(turn_id, item.id)
        match item:
            case UserMessage():
                for part in () if item.id in self.prompts else item.parts:
                    self._chunk("user_message_chunk", key, views.block(part))
            case AgentMessage() | Plan():
                if key not in self._streamed and item.text:
                    self.say(key, item.text)
            case Reasoning():
                if key not in self._streamed and (parts := item.summary or item.content):
                    self._think(key, "\n\n".join(parts))
            case _:
                self._show_action(key, item, is_own=is_own, is_done=True)
                self._output.pop(key, None)
        self._streamed.discard(key)

    def _show_action(self, key: str, action: Action, *, is_own: bool, is_done: bool) -> None:
        shape = views.tool_call(key, action, is_done=is_done)
        if not is_own:
            shape["title"] = f"Sub-agent: {shape['title']}"
        is_known = is_done and self.actions.pop(key, None) is not None
        self.update("tool_call_update" if is_known else "tool_call", shape)

    def _show_output(self, key: str, text: str) -> None:
        """Show the end of a running command's output. Each update replaces the one before."""
        if key in self.actions:
            end = (self._output.get(key, "") + text)[-limits.ACP_LIVE_OUTPUT_CHARS :]
            self._output[key] = end
            self.update("tool_call_update", {"toolCallId": key, "content": views.verbatim(end)})

    def _think(self, key: str, words: str) -> None:
        self._streamed.add(key)
        self._chunk("agent_thought_chunk", key, views.text(words))

    def _chunk(self, kind: str, message_id: str, content: JsonObject) -> None:
        self.update(kind, {"messageId": message_id, "content": content})

    def _reconfigure(self, settings: Settings) -> None:
        before, self.settings = self.settings, settings
        if mode_of(settings) != mode_of(before):
            self.update("current_mode_update", {"currentModeId": mode_of(settings)})
        if (now := self.options.config_options(settings)) != self.options.config_options(before):
            self.update("config_option_update", {"configOptions": now})

    def _offer_fork_after(self, turn: Turn) -> None:
        if turn.items and isinstance(last := turn.items[-1].item, AgentMessage) and last.text:
            self._offer_fork("after", turn.id, "agent_message", last.id)

    def _offer_fork(self, side: str, turn_id: str, kind: str, item_id: str) -> None:
        """Announce a cursor, which is a place that the editor may fork at."""
        if self._editor.has("session", "cursors"):
            anchor = {"type": kind, "messageId": item_key(turn_id, item_id), "position": side}
            cursor = {"cursorId": f"{side}/{turn_id}", "anchor": anchor}
            self.update("cursor_update", {**cursor, "capabilities": {"fork": {}}})
