"""Several servers on one home."""

import os
import signal

import pytest

from tests.support.model import closes, completed, delta, opens
from tests.support.operations import with_image
from tests.support.stepped_server import SteppedServer
from tests.support.tooling import assert_every_item_is_completed, call, items_of, run, will_call
from tests.support.traces import files_with
from tests.support.wire import dialogue, text_input

BUSY = "thread-has-writer"
ENDLESS = "while kill -0 $PPID; do sleep 1; done"  # but for the end of its server


@pytest.fixture
def second(site):
    second = site.spawn()
    second.listed()  # what happens after a client's first list is news
    return second


def heard_of(server, method, thread_id):
    def matches(message):
        params = message.get("params", {})
        about = params.get("threadId") or params.get("thread", {}).get("id")
        return message.get("method") == method and about == thread_id

    return server.take(matches)["params"]


def test_each_server_tells_of_what_another_did_and_only_once(server, second):
    for doer, hearer in ((server, second), (second, server)):
        thread_id = doer.start("one")
        assert heard_of(hearer, "thread/started", thread_id)["thread"]["preview"] == "one"
        fork = doer.fork(thread_id)["id"]
        assert heard_of(hearer, "thread/started", fork)["thread"]["forkedFromId"] == thread_id
        doer.call("thread/name/set", threadId=thread_id, name="named")
        assert heard_of(hearer, "thread/name/updated", thread_id)["threadName"] == "named"
        for verb in ("archive", "unarchive", "delete"):
            doer.call(f"thread/{verb}", threadId=thread_id)
            heard_of(hearer, f"thread/{verb}d", thread_id)
            assert (thread_id in hearer.listed()) == (verb == "unarchive")

    for each in (server, second):
        assert each.stop() == 0
        methods = ("started", "name/updated", "archived", "unarchived", "deleted")
        assert [len(each.notices(f"thread/{method}")) for method in methods] == [4, 2, 2, 2, 2]


def test_news_still_comes_after_the_bulletin_was_removed_or_torn(server, second, site):
    thread_id = server.start("one")
    heard_of(second, "thread/started", thread_id)
    bulletin = site.home / "bulletin" / "log"

    def tear():
        with bulletin.open("ab") as file:
            file.write(b"\xff\0\nnot a post\nhalf a li")

    for harm in (bulletin.unlink, tear):
        harm()
        server.call("thread/name/set", threadId=thread_id, name=harm.__name__)
        second.notice("thread/name/updated", threadName=harm.__name__)


def test_a_turn_in_another_server_runs_until_that_server_dies(server, second, model):
    thread_id = server.start("one")
    model.stall()
    server.begin_streaming(thread_id, "slow")
    active = {"type": "active", "activeFlags": []}

    second.notice("thread/status/changed", threadId=thread_id, status=active)
    assert second.call("thread/list")["data"][0]["status"] == active
    assert second.turns(thread_id)[-1]["status"] == "inProgress"
    for method in ("thread/resume", "thread/delete", "thread/repair"):
        assert second.refusal(method, threadId=thread_id).reason == "thread-has-writer"
    server.stop(signal.SIGKILL)

    thread = second.read(thread_id)
    assert (thread["status"]["type"], thread["turns"][-1]["status"]) == ("notLoaded", "interrupted")
    second.call("thread/resume", threadId=thread_id)
    second.turn(thread_id, "next")
    assert model.requests[-1].conversation == [*dialogue("one"), "slow", "next"]


def test_a_client_that_heard_of_a_turn_hears_that_its_server_died(server, second, model):
    thread_id = server.start()
    model.stall()
    server.begin_streaming(thread_id, "slow")
    assert heard_of(second, "thread/started", thread_id)["thread"]["status"]["type"] == "active"

    server.stop(signal.SIGKILL)

    second.notice("thread/status/changed", threadId=thread_id, status={"type": "notLoaded"})


def test_an_idle_thread_passes_back_and_forth_and_both_sides_hear_its_turns(server, second, model):
    thread_id, prompts = server.start("one", sandbox="danger-full-access"), ["one"]
    second.call("thread/resume", threadId=thread_id)
    for holder, taker in [(server, second), (second, server)] * 2:
        turn = taker.turn(thread_id, prompt := f"turn {len(prompts)}")

        assert model.requests[-1].conversation == [*dialogue(*prompts), prompt]
        prompts.append(prompt)
        assert holder.end_of(turn["id"]) == turn
        assert holder.call("thread/loaded/list")["data"] == []
    assert_every_item_is_completed(second)

    run(server, model, thread_id, ENDLESS, yield_time_ms=1)
    assert second.refusal("thread/resume", threadId=thread_id).reason == "thread-has-writer"
    assert len(server.call("thread/backgroundTerminals/list", threadId=thread_id)["data"]) == 1


def test_a_thread_that_is_archived_while_another_server_asks_for_it_is_refused(server, site):
    def archive_before_it_is_asked_for(step):
        if step.endswith("bulletin/log"):
            asker.watch(None)
            server.call("thread/archive", threadId=thread_id)

    thread_id = server.start("one")
    asker = SteppedServer(site)
    try:
        asker.watch(archive_before_it_is_asked_for)

        assert asker.refusal("thread/resume", threadId=thread_id).reason == "thread-archived"
    finally:
        assert "Traceback" not in asker.stop()


def test_a_thread_that_has_passed_on_still_serves_the_client_that_started_it(server, second):
    thread_id = server.start("one", experimentalRawEvents=True)
    second.call("thread/name/set", threadId=thread_id, name="taken")
    about = {"threadId": thread_id}

    assert server.call("thread/loaded/list")["data"] == []
    ended = server.call("thread/backgroundTerminals/terminate", **about, processId="1")
    assert ended == {"terminated": False}
    assert server.call("mcpServerStatus/list", **about)["data"] == []
    server.notice("rawResponseItem/completed", turnId=server.turn(thread_id, "two")["id"])


def test_a_try_stays_with_its_server_while_its_check_runs(server, second, site):
    os.mkfifo(pipe := site.root / "pipe")
    parent = server.start("one", sandbox="danger-full-access")
    asked = {"input": text_input("go"), "forks": 1, "check": f"cat {pipe}"}
    trying = server.send("thread/try", threadId=parent, **asked)

    with pipe.open("wb"):
        [fork] = set(second.listed()) - {parent}
        assert second.refusal("thread/resume", threadId=fork).reason == BUSY

    server.result(trying)
    second.call("thread/resume", threadId=fork)


def test_another_servers_turn_streams_from_its_start_and_ends_with_that_server(
    server, second, site, model
):
    thread_id, more = server.start("one", sandbox="danger-full-access"), model.gate()
    left = call("exec_command", {"cmd": ENDLESS, "yield_time_ms": 1}, "left")
    command = call("exec_command", {"cmd": f"echo begun; {ENDLESS}", "yield_time_ms": 10**6}, "c")
    model.script(
        opens(), delta("SEC"), more, delta("RET"), closes("SECRET"), left, command, completed(7)
    )
    turn_id = server.begin_streaming(thread_id, "two")

    second.call("thread/subscribe", threadId=thread_id)

    assert second.notice("thread/tokenUsage/updated")["tokenUsage"]["modelContextWindow"]
    second.notice("item/agentMessage/delta", delta="SEC")
    more.set()
    second.notice("item/commandExecution/outputDelta", delta="begun\n")
    assert second.streamed(turn_id) == "SECRET"
    counted = second.notice("thread/tokenUsage/updated", turnId=turn_id)
    assert counted["tokenUsage"]["last"]["inputTokens"] == 7
    running = items_of(second, thread_id, "commandExecution")
    assert [item["status"] for item in running] == ["inProgress"] * 2
    assert second.refusal("turn/interrupt", threadId=thread_id, turnId="").reason == BUSY

    server.stop(signal.SIGKILL)

    assert second.end_of(turn_id)["interruptedBy"] == "server"
    assert_every_item_is_completed(second)
    crashed = second.turns(thread_id)
    assert [item["interruption"] for item in crashed[-1]["items"][-2:]] == ["cutOff"] * 2
    assert second.turn(thread_id, "three")["status"] == "completed"
    assert second.turns(thread_id)[:2] == crashed
    second.call("thread/delete", threadId=thread_id)
    assert files_with(site.home, "SECRET") == []


def test_a_command_that_outlives_its_server_holds_no_lock(server, second, site, model):
    thread_id = server.start(sandbox="danger-full-access")
    os.mkfifo(pipe := site.project / "pipe")
    will_call(model, "exec_command", {"cmd": "trap '' HUP; setsid cat pipe & wait"}, "c1")
    server.begin(thread_id, "go")

    with pipe.open("wb", buffering=0) as to_command:
        server.stop(signal.SIGKILL)
        second.call("thread/resume", threadId=thread_id)
        second.call("thread/delete", threadId=thread_id)
        assert to_command.write(b"still alive")


def test_a_fork_reads_whole_while_another_server_moves_its_parent(server, second):
    parent = server.start("one")
    fork = second.fork(parent)["id"]

    verbs = ("archive", "unarchive") * 40
    moves = [server.send(f"thread/{verb}", threadId=parent) for verb in verbs]
    for number in range(40):
        thread = second.read(second.fork(parent)["id"] if number % 4 == 0 else fork)
        assert (len(thread["turns"]), thread["historyGaps"] or []) == (1, [])

    for move in moves:
        server.result(move)


def test_a_fork_that_races_a_delete_is_whole_or_refused(server, second, site):
    for round_ in range(6):
        parent = server.start(with_image("one", b"pixels %d" % round_))
        expected = server.turns(parent)
        asks = [
            second.send("thread/fork", threadId=parent, ephemeral=bool((round_ + n) % 2))
            for n in range(8)
        ]
        early = [second.reply(ask) for ask in asks[: round_ // 2]]
        server.call("thread/delete", threadId=parent)

        for reply in [*early, *map(second.reply, asks[len(early) :])]:
            if "error" in reply:
                assert reply["error"]["data"]["reason"] == "thread-not-found"
                continue
            thread = second.read(reply["result"]["thread"]["id"])
            assert (thread["turns"], thread["historyGaps"] or []) == (expected, [])
            second.call("thread/delete", threadId=thread["id"])
        assert files_with(site.home, "pixels") == site.rollouts() == []


def test_delete_leaves_no_word_while_both_servers_still_run(server, second, site, model):
    parent = server.start(with_image("SHARED", b"SHARED"), developerInstructions="SHARED " * 400)
    fork = second.fork(parent)["id"]
    server.turn(parent, with_image("SECRET", b"SECRET"))
    server.call("thread/name/set", threadId=parent, name="SECRET name")
    server.call("thread/metadata/update", threadId=parent, gitInfo={"branch": "SECRET"})
    for each in (server, second):
        assert len(each.call("thread/search", searchTerm="SECRET")["data"]) == 1
        assert len(each.turns(parent)) == 2

    server.call("thread/delete", threadId=parent)

    assert files_with(site.home, "SECRET") == []
    assert second.call("thread/search", searchTerm="SECRET")["data"] == []
    assert len(second.call("thread/search", searchTerm="SHARED")["data"]) == 1
    second.turn(fork, "own")
    assert model.requests[-1].body["input"][:-2] == model.requests[0].body["input"]
    second.call("thread/delete", threadId=fork)
    assert files_with(site.home, "SHARED") == site.rollouts() == []


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_an_ephemeral_fork_keeps_its_history_and_the_rest_goes_with_it(server, site, where):
    parent = server.start("SHARED")
    holder = server if where == "here" else site.spawn()
    fork = holder.fork(parent, ephemeral=True)["id"]
    server.turn(parent, "SECRET")

    server.call("thread/delete", threadId=parent)

    assert holder.refusal("thread/read", threadId=parent).reason == "thread-not-found"
    if where == "here":  # another server may get to it sooner than it must
        assert files_with(site.home, "SECRET") == []
    holder.turn(fork, "own")
    assert holder.texts(fork) == dialogue("SHARED", "own")
    assert holder.stop() == 0
    assert files_with(site.home, "SHARED") == site.rollouts() == []


def test_what_a_killed_servers_ephemeral_fork_held_back_goes_with_any_later_delete(
    server, second, site
):
    parent = server.start(with_image("SECRET", b"SECRET"))
    second.fork(parent, ephemeral=True)
    server.call("thread/delete", threadId=parent)
    second.stop(signal.SIGKILL)

    server.call("thread/delete", threadId=server.start("unrelated"))

    assert files_with(site.home, "SECRET") == site.rollouts() == []
