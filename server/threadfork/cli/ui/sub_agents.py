"""Shows what sub-agents do, a line for each step, whether or not their parent's turn still runs."""

from threadfork import limits
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.host import run_state
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import clip, paint, short_id
from threadfork_client import Notice
from threadfork_protocol import actions, items, methods
from threadfork_protocol.turns import Turn, TurnUsage

_TALK = (items.UserMessageItem, items.AgentMessageItem, items.ReasoningItem)


class SubAgentView:
    """Follows the sub-agents that this run of the command hears of."""

    def __init__(self) -> None:
        self.parent_id: str | None = None  # the thread on the screen, which shows its own steps
        self.shows_steps = False
        self.was_declined = False
        self.used: list[TurnUsage] = []  # by each of their turns that has ended
        self._known: dict[str, tuple[str, str]] = {}  # by id: the name and the folder
        self._waiting: list[str] = []  # lines that would have broken into a question

    def take(self, notice: Notice) -> None:
        if (new := notice.read(methods.THREAD_STARTED)) and new.thread.parent_thread_id:
            self._known[new.thread.id] = new.thread.name or "", new.thread.cwd
        elif begun := notice.read(methods.ITEM_STARTED):
            match begun.item:
                case actions.CollabAgentToolCallItem(tool="sendInput", receiver_thread_ids=[old]):
                    self._known.setdefault(old, ("", ""))
        thread_id = notice.params.get("threadId", "")
        if thread_id in self._known and thread_id != self.parent_id:
            if done := notice.read(methods.ITEM_COMPLETED):
                self._step(thread_id, done.item)
            elif ended := notice.read(methods.TURN_COMPLETED):
                self._end(thread_id, ended.turn)
        if self._waiting and not screen().asking:
            screen().lines(*self._waiting)
            self._waiting = []

    def _step(self, thread_id: str, item: items.ThreadItem) -> None:
        status = getattr(item, "status", "completed")
        self.was_declined |= status == "declined"
        if isinstance(item, _TALK):
            return
        cwd = self._known[thread_id][1]
        parts = [item]
        if isinstance(item, actions.FileChangeItem):
            parts = [item.model_copy(update={"changes": [each]}) for each in item.changes]
        for part in parts:
            for first in transcript.item_lines(part, cwd)[:1]:
                self._say(thread_id, "".join([first, *transcript.ending(status)]))

    def _end(self, thread_id: str, turn: Turn) -> None:
        self.used += [turn.usage] if turn.usage else []
        why = f": {one_line(turn.error.message)}" if turn.error else ""
        is_done = turn.status == "completed"
        self._say(
            thread_id, paint("finished", "dim") if is_done else paint(turn.status + why, "red")
        )

    def _say(self, thread_id: str, line: str) -> None:
        if self.shows_steps:
            name = clip(self._known[thread_id][0], limits.CLI_AGENT_NAME_CELLS)
            label = f"{short_id(thread_id)} {name}".strip()
            self._waiting.append(f"  {paint(f'[{label}]', 'blue')} {line}")


def sub_agents() -> SubAgentView:
    """The `SubAgentView` that all parts of the running command share."""
    found: SubAgentView = run_state().setdefault("threadfork.sub_agents", SubAgentView())
    return found


def summed(usages: list[TurnUsage]) -> TurnUsage | None:
    """Add up turns' tokens, and the costs that are known."""
    if not usages:
        return None
    sums = {
        name: sum(known)
        for name in TurnUsage.model_fields
        if (known := [value for each in usages if (value := getattr(each, name)) is not None])
    }
    return TurnUsage(**sums)
