"""Every method that names a thread, in every state that a thread can be in."""

import fcntl
import select
import subprocess

import pytest

from tests.support.compacting import checkpoints, compact, counted_turn
from tests.support.model import PATIENCE, MockModel, completed, delta, opens
from tests.support.needs import needs_git
from tests.support.servers import Site
from tests.support.shapes import check_message
from tests.support.wire import Refused, dialogue, text_input
from threadfork_protocol import methods

STATES = ("missing", "archived", "unloaded", "new", "ephemeral", "loaded", "running")
GONE, ARCHIVED, BUSY = "thread-not-found", "thread-archived", "turn-active"
ANY = {"missing": GONE}
LOADED = dict.fromkeys(("missing", "archived", "unloaded"), GONE)
PLAIN = dict.fromkeys(STATES, "not-a-workspace-fork") | ANY
NO_TURN = dict.fromkeys(("new", "ephemeral", "loaded"), "no-active-turn")
NO_CHECKPOINT = {"new": "checkpoint-not-found"}
TURN, TURNS, CHECKPOINT = object(), object(), object()
NO_SERVER = dict.fromkeys(STATES, "invalid-input")
NO_GOAL = {"archived": ARCHIVED, "ephemeral": "not-supported"}

# A method's other params, and the reason for each state in which it is refused.
METHODS = {
    "thread/read": ({"includeTurns": True}, ANY),
    "thread/turns/list": ({}, ANY | {"new": "thread-not-materialized"}),
    "thread/items/list": ({}, ANY | {"new": "thread-not-materialized"}),
    "thread/tree": ({}, ANY),
    "experimentalFeature/list": ({}, ANY),
    "thread/checkpoint/list": ({}, ANY),
    "thread/checkpoint/read": ({"checkpointId": CHECKPOINT}, ANY | NO_CHECKPOINT),
    "thread/resume": ({}, ANY | {"new": GONE, "archived": ARCHIVED}),
    "thread/fork": ({}, ANY),
    "thread/subscribe": ({}, ANY),
    "thread/unsubscribe": ({}, {}),
    "thread/name/set": ({"name": "a"}, ANY),
    "thread/metadata/update": ({"gitInfo": {"branch": "a"}}, ANY),
    "thread/repair": ({}, ANY),
    "thread/goal/get": ({}, ANY),
    "thread/goal/set": ({"objective": "a", "status": "paused"}, ANY | NO_GOAL),
    "thread/goal/clear": ({}, ANY | NO_GOAL),
    "thread/archive": ({}, ANY | {"archived": GONE, "ephemeral": GONE}),
    "thread/unarchive": ({}, {state: GONE for state in STATES if state != "archived"}),
    "thread/revert": (
        {"beforeTurnId": TURN},
        ANY | {"archived": ARCHIVED, "new": "turn-not-found"},
    ),
    "thread/checkpoint/restore": (
        {"checkpointId": CHECKPOINT},
        ANY | NO_CHECKPOINT | {"archived": ARCHIVED},
    ),
    "thread/rewind": (
        {"beforeTurnId": TURN, "scope": "conversation"},
        ANY | {"archived": ARCHIVED, "new": "turn-not-found", "running": BUSY},
    ),
    "thread/rewrite": ({"drop": TURNS}, ANY | {"new": "turn-not-found", "running": BUSY}),
    "thread/operation/list": ({}, ANY),
    "thread/operation/undo": (
        {"operationId": "a"},
        dict.fromkeys(STATES, "operation-not-found") | ANY | {"archived": ARCHIVED},
    ),
    "thread/diff": ({"turnId": "a"}, dict.fromkeys(STATES, "turn-not-found") | ANY),
    "thread/push": ({}, dict.fromkeys(STATES, "invalid-input") | ANY),  # it names no remote
    "thread/pull": ({"cwd": "/"}, dict.fromkeys(STATES, "invalid-input")),
    "remote/thread/delete": ({}, dict.fromkeys(STATES, "invalid-input")),
    "thread/delete": ({}, ANY),
    "turn/start": ({"input": text_input("a")}, LOADED),
    "turn/steer": ({"input": text_input("a"), "expectedTurnId": TURN}, LOADED | NO_TURN),
    "thread/sample": (
        {"prompt": "a", "expectedTurnId": "a"},
        dict.fromkeys(STATES, "turn-not-found") | LOADED | {"running": BUSY},
    ),
    "turn/interrupt": ({"turnId": TURN}, LOADED | NO_TURN),
    "thread/inject_items": (
        {"items": [{"type": "message", "role": "user", "content": "a"}]},
        LOADED,
    ),
    "thread/settings/update": ({"effort": "low"}, LOADED),
    "thread/compact/start": ({}, LOADED | {"running": BUSY}),
    "thread/shellCommand": ({"command": "true"}, LOADED | {"running": BUSY}),
    "review/start": ({"target": {"type": "uncommittedChanges"}}, LOADED | {"running": BUSY}),
    "thread/backgroundTerminals/list": ({}, LOADED),
    "thread/backgroundTerminals/terminate": ({"processId": "1"}, LOADED),
    "thread/backgroundTerminals/clean": ({}, LOADED),
    "command/exec": ({"command": ["true"]}, ANY),
    "mcpServerStatus/list": ({}, LOADED),
    "mcpServer/resource/read": ({"server": "a", "uri": "a"}, NO_SERVER | LOADED),
    "mcpServer/tool/call": ({"server": "a", "tool": "a"}, NO_SERVER | LOADED),
    "mcpServer/oauth/login": ({"name": "a"}, NO_SERVER | LOADED),
    "hooks/list": ({}, LOADED),
    "thread/workspace/diff": ({}, PLAIN),
    "thread/workspace/base": ({"path": "a"}, PLAIN),
    "thread/workspace/merge": ({}, PLAIN),
    "thread/merge": ({"summary": "a", "dryRun": True}, ANY | {"new": "not-a-fork"}),
    "thread/try": (
        {"input": text_input("a"), "merge": True},
        dict.fromkeys(STATES, "conflicting-params") | ANY,
    ),
    "try/list": ({}, {}),
    "thread/workspace/update": ({}, PLAIN),
    "thread/workspace/status": ({}, PLAIN),
    "thread/workspace/leave": ({}, ANY),
    "thread/workspace/remove": ({"confirmPath": "/a"}, PLAIN),
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A server, its model, and a thread with a turn and a checkpoint."""
    with MockModel() as model, Site(tmp_path_factory.mktemp("a"), model.url, check_message) as site:
        server = site.spawn()
        thread_id = server.start()
        counted_turn(server, model, thread_id, "one " * 500, 1000)
        assert compact(server, model, thread_id, "summary")["status"] == "completed"
        yield server, model, thread_id


def thread_in(state, server, model, original):
    """A thread's id, and the id of its first or its running turn."""
    turn_id = server.turns(original)[0]["id"]
    if state == "new":
        return server.start(), turn_id
    thread_id = server.fork(original, ephemeral=state == "ephemeral")["id"]
    if state == "running":
        model.script(opens(), delta("a"), model.gate(), completed())
        turn_id = server.begin_streaming(thread_id, "two")
    elif state == "unloaded":
        server.call("thread/unsubscribe", threadId=thread_id)
        server.notice("thread/closed", threadId=thread_id)
    elif state in ("archived", "missing"):
        server.call(
            "thread/archive" if state == "archived" else "thread/delete", threadId=thread_id
        )
    return thread_id, turn_id


def test_the_table_has_every_method_that_names_a_thread():
    requests = methods.REQUESTS.values()
    assert set(METHODS) == {
        each.name for each in requests if "thread_id" in each.params.model_fields
    }


@pytest.mark.parametrize("state", STATES)
def test_each_method_is_served_or_refused_as_the_table_says(shared, state):
    server, _, original = shared
    checkpoint_id = checkpoints(server, original)[0]["id"]
    refused = {}
    for method, (given, _) in METHODS.items():
        thread_id, turn_id = thread_in(state, *shared)
        ids = {id(TURN): turn_id, id(CHECKPOINT): checkpoint_id}
        ids[id(TURNS)] = [turn_id]
        params = {name: ids.get(id(value), value) for name, value in given.items()}
        try:
            server.call(method, threadId=thread_id, **params)
        except Refused as refusal:
            refused[method] = refusal.reason
        server.reply(server.send("turn/interrupt", threadId=thread_id, turnId=""))

    assert refused == {name: by[state] for name, (_, by) in METHODS.items() if state in by}


@needs_git
@pytest.mark.parametrize("same_client", [True, False])
def test_a_slow_checkout_holds_up_no_interrupt_and_no_delete(site, model, same_client):
    """git's smudge filter waits for a lock, which the test holds until it is done."""
    began, lock = site.root / "began", site.root / "lock"
    (site.project / "a").write_text("a\n")
    (site.project / ".gitattributes").write_text("a filter=slow\n")
    (site.root / ".gitconfig").write_text(
        f'[filter "slow"]\nsmudge = "echo >{began}; flock {lock} cat"\n'
        "[user]\nname = t\nemail = t@example.invalid\n"
    )
    script = f"mkfifo {began}; git init -q; git add .; git commit -qm first"
    subprocess.run(script, shell=True, cwd=site.project, env=site.env, check=True)
    listening = site.listen("unix")
    forker = listening.connect()
    other = forker if same_client else listening.connect()
    parent, stranger = forker.start("one"), forker.start("two")
    first = forker.turns(parent)[0]["id"]
    model.script(opens(), delta("a"), model.gate(), completed())
    running = forker.begin_streaming(parent, "three")

    with lock.open("w") as held, began.open("r+b", buffering=0) as checkout:
        fcntl.flock(held, fcntl.LOCK_EX)
        files = {"files": "head"}
        request = forker.send("thread/fork", threadId=parent, lastTurnId=first, workspace=files)
        assert select.select([checkout], [], [], PATIENCE)[0], forker.reply(request)
        forker.send("thread/read", threadId=parent)  # it waits for the fork, and nothing for it
        other.call("turn/interrupt", threadId=parent, turnId=running)
        assert forker.end_of(running)["status"] == "interrupted"
        for thread_id in (stranger, parent):
            other.call("thread/delete", threadId=thread_id)
        fcntl.flock(held, fcntl.LOCK_UN)
        fork = forker.result(request)["thread"]
    assert site.spawn().texts(fork["id"]) == dialogue("one")
    assert fork["historyGaps"] == []
