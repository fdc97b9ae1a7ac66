"""Each request that changes a home, with every state that it may pass through.

A state has, for each thread's name, whether it is archived and its turns. A turn is its status
and its items.
"""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from types import SimpleNamespace

from tests.support import stores
from tests.support.compacting import begin_compaction, checkpoints
from tests.support.model import MockModel, completed, says
from tests.support.wire import dialogue, text_input
from threadfork.history.items import AgentMessage, UserMessage
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import PageQuery

PNG = b"\x89PNG\r\n\x1a\n"
LONG = " ".join(["a long request"] * 50)
REPLY, END = b'"result"', b'"turn/completed"'


def with_image(prompt, pixels):
    url = f"data:image/png;base64,{b64encode(PNG + pixels).decode()}"
    return [*text_input(prompt), {"type": "image", "url": url}]


def whole(*prompts):
    return [("completed", dialogue(prompt)) for prompt in prompts]


COMPACTION = ("completed", ["compaction"])
ROOT = [*whole(LONG), COMPACTION, *whole("secret")]
KID = "root (fork: kid)"
FAMILY = {"root": (False, ROOT), KID: (False, whole(LONG))}


class Summarizer(MockModel):
    """Needs no script for a summary, which a kill could leave unused."""

    def unscripted(self, seen):
        if len(seen.texts("user")[-1]) > len(LONG):
            return [*says("the gist"), completed()]
        return super().unscripted(seen)


def make_family(server, model):
    root = server.start(with_image(LONG, b"shared"))
    server.call("thread/name/set", threadId=root, name="root")
    kid = server.fork(root, name="kid")["id"]
    server.end_of(begin_compaction(server, root))
    last = server.turn(root, with_image("secret", b"secret"))["id"]
    (checkpoint,) = checkpoints(server, root)
    return SimpleNamespace(root=root, kid=kid, last=last, checkpoint=checkpoint["id"], model=model)


@dataclass
class Operation:
    send: Callable
    states: list
    acks: dict = field(default_factory=lambda: {REPLY: -1})  # the least state that each promises
    prepare: Callable = lambda server, family: None

    def possible(self, said):
        """The states that may be left once the server has said this."""
        promised = (n % len(self.states) for ack, n in self.acks.items() if ack in said)
        return self.states[max(promised, default=0) :]

    def run(self, server, family):
        """What the server said until the operation's end, or its own."""
        begun = len(server.log)
        self.send(server, family)
        with suppress(AssertionError):  # the connection closed
            server.take(lambda _: all(ack in b"".join(server.raw_log[begun:]) for ack in self.acks))
        return b"".join(server.raw_log[begun:])


def _turn_states(name, earlier, items):
    cut = [("interrupted", items[:count]) for count in range(len(items) + 1)]
    return [FAMILY | {name: (False, [*earlier, turn])} for turn in (*cut, ("completed", items))]


def _asks(method, **params):
    return lambda server, family: server.send(method, threadId=family.root, **params)


def _calls(method):
    return lambda server, family: server.call(method, threadId=family.root)


def _start(server, family):
    family.new = server.start()


def _stall(server, family):
    """In a turn whose first answer is written, but not yet synced."""
    family.model.script(*says("re: next"), family.model.gate())
    family.turn = server.begin(family.root, "next")
    server.take(lambda m: m.get("method") == "item/completed" and "re: next" in str(m))


def _steer(server, family):
    content = text_input("also")
    server.send("turn/steer", threadId=family.root, expectedTurnId=family.turn, input=content)


def _prompts(which):
    def send(server, family):
        content = with_image("next", getattr(family, which).encode())
        return server.send("turn/start", threadId=getattr(family, which), input=content)

    return send


_ARCHIVED = FAMILY | {"root": (True, ROOT)}
_ORPHAN = {KID: FAMILY[KID]}
_KEPT = FAMILY | {"root (fork: before restore)": (False, ROOT)}
_ASKED, _ANSWERED, _STEERED = _turn_states("root", ROOT, [*dialogue("next"), "also"])[1:4]

OPERATIONS = {
    "first-turn": Operation(
        _prompts("new"),
        [FAMILY, *_turn_states(None, [], dialogue("next"))[1:]],
        {REPLY: 1, END: -1},
        _start,
    ),
    "turn": Operation(
        _prompts("root"),
        [FAMILY, *_turn_states("root", ROOT, dialogue("next"))],
        {REPLY: 2, END: -1},
    ),
    "compaction": Operation(
        lambda server, family: server.send("thread/compact/start", threadId=family.kid),
        [FAMILY, *_turn_states(KID, whole(LONG), ["compaction"])],
        {REPLY: 1, END: -1},
    ),
    "fork": Operation(
        _asks("thread/fork", name="new", excludeTurns=True),
        [FAMILY, FAMILY | {"root (fork: new)": (False, ROOT)}],
    ),
    "fork-in-mid-turn": Operation(
        _asks("thread/fork", name="new", excludeTurns=True),
        [_ASKED, _ANSWERED, _ANSWERED | {"root (fork: new)": _ANSWERED["root"]}],
        prepare=_stall,
    ),
    "steer": Operation(_steer, [_ASKED, _ANSWERED, _STEERED], prepare=_stall),
    "rename": Operation(
        _asks("thread/name/set", name="new"), [FAMILY, _ORPHAN | {"new": (False, ROOT)}]
    ),
    "archive": Operation(_asks("thread/archive"), [FAMILY, _ARCHIVED]),
    "unarchive": Operation(
        _asks("thread/unarchive"), [_ARCHIVED, FAMILY], prepare=_calls("thread/archive")
    ),
    "revert": Operation(
        lambda server, f: server.send("thread/revert", threadId=f.root, beforeTurnId=f.last),
        [FAMILY, FAMILY | {"root": (False, ROOT[:2])}],
    ),
    "restore": Operation(
        lambda server, f: server.send(
            "thread/checkpoint/restore", threadId=f.root, checkpointId=f.checkpoint
        ),
        [FAMILY, _KEPT | {"root": (False, ROOT[:1])}],
    ),
    "delete-parent": Operation(_asks("thread/delete"), [FAMILY, _ORPHAN]),
    "delete-last-fork": Operation(
        lambda server, family: server.send("thread/delete", threadId=family.kid),
        [_ORPHAN, {}],
        prepare=_calls("thread/delete"),
    ),
}


def threads_in(store):
    return [*store.select(ThreadQuery(999)), *store.select(ThreadQuery(999, archived=True))]


def state_of(store, infos):
    state = {}
    for info in infos:
        page = store.turns(info.id, PageQuery(), None)
        assert [*page.gaps, *store.history(info.id)[1]] == []
        turns = [(turn.status, [_label(t.item) for t in turn.items]) for turn in page.entries]
        state[info.summary.name] = (info.archived, turns)
    assert len(state) == len(infos)
    return state


def _label(item):
    return stores.text(item) if isinstance(item, UserMessage | AgentMessage) else "compaction"
