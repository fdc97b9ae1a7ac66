"""Works a store directly, as the thread manager does."""

from threadfork.history.items import AgentMessage, Text, UserMessage, text_of
from threadfork.history.records import (
    Compacted,
    Header,
    ItemDone,
    NewRecord,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Usage,
)
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.store.pages import PageQuery


def start(store, *prompts, ephemeral=False):
    thread_id = new_id()
    settings = settings_to_json(Settings(model="m", provider="p"))
    store.start(Header(thread_id, thread_id, now_ms(), settings), ephemeral=ephemeral)
    for prompt in prompts:
        add_turn(store, thread_id, prompt)
    return thread_id


def fork(store, parent_id, at=None, ephemeral=False):
    point = store.fork_origin(parent_id, at)
    header = Header(
        new_id(),
        point.parent.header.family_id,
        now_ms(),
        settings_to_json(point.settings),
        forked_from_id=parent_id,
        forked_at_turn_id=point.last_turn_id,
    )
    store.fork(header, point, ephemeral=ephemeral)
    return header.id


def opening(prompt):
    return [TurnStarted(), ItemDone(UserMessage(new_id(), (Text(prompt),)), now_ms())]


def closing(prompt, total=0):
    answer = ItemDone(AgentMessage(new_id(), f"re: {prompt}"), now_ms())
    return [answer, TokensUsed(Usage(total=1), Usage(total=total)), TurnEnded("completed")]


def compaction(checkpoint_id, request, total=0):
    parts = (Text(request),) if request else ()
    tokens = TokensUsed(Usage(total=1), Usage(total=total))
    return [Compacted(checkpoint_id, "manual", checkpoint_id, parts, 2, tokens)]


def record(store, thread_id, turn_id, bodies):
    store.append(thread_id, [NewRecord(body, turn_id) for body in bodies], durable=False)


def add_turn(store, thread_id, prompt):
    turn_id = new_id()
    record(store, thread_id, turn_id, opening(prompt) + closing(prompt))
    return turn_id


def text(item):
    return item.text if isinstance(item, AgentMessage) else text_of(item.parts)


def texts(store, thread_id):
    turns = store.turns(thread_id, PageQuery(), None).entries
    return [text(timed.item) for turn in turns for timed in turn.items]
