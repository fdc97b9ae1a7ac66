"""What each request does to a thread, in a model that simply copies on fork."""

import re
from dataclasses import dataclass, field

from tests.soak.ledger import State, Turn
from tests.support.wire import item_text

COMPACTION = "contextCompaction"
PROMPT = re.compile(r"prompt \d+")


def answer_to(prompts):
    """It names the prompt before, so that the model is seen to get the history that readers do."""
    return " follows ".join(reversed(prompts[-2:]))


def check(holds):
    return lambda state: state if holds(state) else None


def change(holds, **values):
    return lambda state: state._replace(**values) if holds(state) else None


def exists(state):
    return state.exists


def is_open(state):
    return state.exists and not state.archived


def is_archived(state):
    return state.exists and state.archived


def position(state, turn_id):
    return next((n for n, turn in enumerate(state.turns) if turn.id == turn_id), None)


def turn(turn_id, said=None):
    """Without anything `said`, a compaction. Readers and forks can meet it after any step."""

    def begin(state):
        return state._replace(exists=True, turns=(*state.turns, Turn(turn_id)))

    def amend(new_items, completed=False):
        def step(state):
            if not (is_open(state) and state.turns and state.turns[-1].id == turn_id):
                return None
            *earlier, last = state.turns
            last = Turn(turn_id, (*last.items, *new_items(state)), completed)
            return state._replace(turns=(*earlier, last))

        return step

    def answer(state):
        items = (item for each in state.turns for item in each.items)
        return [answer_to(list(filter(PROMPT.fullmatch, items)))]

    middle = [amend(lambda _: said), amend(answer)] if said else [amend(lambda _: [COMPACTION])]
    return [begin, *middle, amend(lambda _: (), completed=True)]


def go_back(turn_id):
    def step(state):
        if not state.exists or (place := position(state, turn_id)) is None:
            return None
        return state._replace(turns=state.turns[:place])

    return step


@dataclass(eq=False)
class Fork:
    """A step of the parent's, which notes each history that the fork may have got."""

    parent_id: str
    name: str
    turn_id: str | None = None
    inclusive: bool = False
    histories: set = field(default_factory=set)

    def __call__(self, state):
        place = position(state, self.turn_id) if self.turn_id else len(state.turns)
        if not state.exists or place is None:
            return None
        self.histories.add(state.turns[: place + self.inclusive])
        return state


def forked(forks, name):
    return lambda: {State(True, turns, name) for fork in forks for turns in fork.histories}


def shows(thread, known_turn_ids):
    """A step for the thread's own fields and one for its turns, which are read after them."""
    fields = (thread["name"], "/archived_sessions/" in thread["path"])
    turns = [
        Turn(each["id"], items_of(each), each["status"] == "completed") for each in thread["turns"]
    ]

    def has_turns(state):
        told = (t if t.id in known_turn_ids else t._replace(id=None) for t in turns)
        return state.exists and state.turns == tuple(told)

    return check(lambda s: s.exists and (s.name, s.archived) == fields), check(has_turns)


def items_of(turn):
    items = []
    for item in turn["items"]:
        items.append(COMPACTION if item["type"] == COMPACTION else item_text(item))
        items += [part["url"] for part in item.get("content", ()) if "url" in part]
    return tuple(items)
