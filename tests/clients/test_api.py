"""Thread and turn handles, and their callbacks."""

import ast
import inspect
import json
import signal
from pathlib import Path

import anyio
import pytest

import threadfork_client as api
from tests.support import mcp_plain
from tests.support.model import PATIENCE, Status, closes, completed, delta, opens, says
from tests.support.needs import needs_git
from tests.support.tooling import call, results, will_call
from threadfork_client import sync
from threadfork_protocol.items import AgentMessageDeltaNotification

pytestmark = pytest.mark.anyio

ASKING = {"approval_policy": "untrusted", "sandbox": "danger-full-access"}
PATCH = "*** Begin Patch\n*** Add File: new.txt\n+hello\n*** End Patch"
WITH_MCP = {"approval_policy": "on-request", "config": {"mcp_servers": {"s": mcp_plain.table()}}}
PONG = {"content": [{"type": "text", "text": "pong"}]}


async def test_turns_of_two_threads_stream_apart_and_a_late_reader_misses_nothing(client):
    one, two = await client.start(), await client.start()
    first, second = await one.send("a"), await two.send("b")
    ended = await first.wait()

    assert "".join([text async for text in second.text()]) == "re: b"
    deltas = [e.delta async for e in first if isinstance(e, AgentMessageDeltaNotification)]
    assert "".join(deltas) == ended.text == "re: a"
    assert (await one.read()).turns[0].items == ended.items


async def test_messages_of_one_turn_are_set_apart(client, shared):
    shared.model.script(*says("first", "a"), *says("second", "b"), completed())
    thread = await client.start()

    assert "".join([text async for text in thread.stream("go")]) == "first\n\nsecond"


async def test_a_stored_thread_is_loaded_when_a_turn_needs_it(client, shared):
    thread = await client.start("kept")
    first = await thread.run("one")
    await thread.run("two")
    await thread.archive()
    with pytest.raises(api.ThreadArchived):
        await thread.run("no")
    await thread.unarchive()

    fork = await (await client.thread(thread.id)).fork("b", at=first.id, model="other")
    await fork.release()
    await fork.run("three")

    assert shared.model.requests[-1].conversation == ["one", "re: one", "three"]
    assert shared.model.requests[-1].body["model"] == "other"
    assert [node.name for node in await fork.tree()] == ["kept", "kept (fork: b)"]


async def test_lists_cover_all_their_pages(client, monkeypatch):
    monkeypatch.setattr("threadfork_client.limits.PAGE", 2)
    made = {(await client.start(f"t{number}")).id for number in range(5)}

    assert {thread.id for thread in await client.threads()} == made
    assert len(await client.threads(limit=3)) == 3


async def test_refusals_and_failures_are_typed(client, shared):
    thread = await client.start()
    shared.model.script(Status(400, {"error": {"message": "no such model"}}))

    with pytest.raises(api.TurnFailed, match="no such model") as failed:
        await thread.run("go")
    with pytest.raises(api.CheckpointNotFound):
        await thread.fork(checkpoint="none")
    with pytest.raises(api.NotAWorkspaceFork):
        await thread.merge()
    with pytest.raises(api.Refused, match="empty") as refused:
        await thread.rename(" ")
    with pytest.raises(TypeError, match="sandbox_mode"):
        await client.start(sandbox_mode="read-only")
    await thread.delete()
    with pytest.raises(api.ThreadNotFound):
        await client.thread(thread.id)

    assert (failed.value.turn.status, refused.value.reason) == ("failed", "invalid-name")


async def test_a_message_that_the_server_would_not_read_is_refused_here(client, monkeypatch):
    monkeypatch.setattr("threadfork_client.limits.MESSAGE_BYTES", 1000)
    thread = await client.start()

    with pytest.raises(api.Refused, match="at most"):
        await thread.run("x" * 1000)
    assert (await thread.run("caf\xe9 \udc80")).text == "re: caf\xe9 \ufffd"


async def test_a_turn_is_steered_and_interrupted(client, shared):
    thread, gate = await client.start(), shared.model.stall()
    turn = await thread.send("one")
    await anext(turn.text())
    await turn.steer("two")
    gate.set()
    assert (await turn.wait()).text == "re: two"

    shared.model.stall()
    turn = await thread.send("three")
    await anext(turn.text())
    await turn.interrupt()
    assert (await turn.wait()).status == "interrupted"
    await turn.interrupt()


async def test_cancelling_run_interrupts_the_turn(client, shared):
    async def give_up(_):
        scope.cancel()
        await anyio.sleep_forever()

    thread = await client.start(on_approval=give_up, **ASKING)
    will_call(shared.model, "exec_command", {"cmd": "true"})
    with anyio.CancelScope() as scope:
        await thread.run("go")

    assert [turn.status for turn in (await thread.read()).turns] == ["interrupted"]


async def test_cancelling_run_before_the_reply_interrupts_its_turn(client, shared):
    thread, server = await client.start(), shared.server.process
    shared.model.stall()
    server.send_signal(signal.SIGSTOP)
    async with anyio.create_task_group() as tasks:
        try:
            tasks.start_soon(thread.run, "go")
            await anyio.wait_all_tasks_blocked()
            tasks.cancel_scope.cancel()
        finally:
            server.send_signal(signal.SIGCONT)

    assert [turn.status for turn in (await thread.read()).turns] == ["interrupted"]


@pytest.mark.parametrize("same_client", [True, False])
async def test_cancelling_run_leaves_a_turn_that_it_did_not_start(client, shared, same_client):
    thread, gate = await client.start(), shared.model.stall()
    turn = await thread.send("one")
    await anext(turn.text())
    async with api.connect(shared.server.url) as second:
        other = await (client if same_client else second).thread(thread.id)
        with anyio.CancelScope() as scope:
            scope.cancel()
            await other.run("never sent")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(other.run, "two")
            while "two" not in shared.wire.texts(thread.id):
                await thread.read(turns=False)
            tasks.cancel_scope.cancel()
    gate.set()

    ended = await turn.wait()
    assert (ended.status, ended.text) == ("completed", "re: two")


async def test_a_handle_runs_after_another_has_released_the_thread(client, shared):
    one = await client.start("kept")
    other = await client.thread(one.id)
    shared.wire.call("thread/resume", threadId=one.id)  # so it stays loaded, and takes any turn
    with anyio.fail_after(PATIENCE):
        await other.run("a")
        await one.release()
        assert (await other.run("b")).text == "re: b"

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(one.release)
            await anyio.lowlevel.checkpoint()
            assert (await other.run("c")).text == "re: c"

        shared.model.stall()
        turn = await other.send("d")
        await anext(turn.text())
        await one.release()
        with pytest.raises(api.ThreadforkError, match="released"):
            await turn.wait()


async def test_a_slow_reader_is_told_what_it_lost_and_holds_nothing_up(client, shared, monkeypatch):
    monkeypatch.setattr("threadfork_client.limits.UNREAD_BYTES", 2000)
    words = ["word " * 100] * 20
    shared.model.script(opens(), *map(delta, words), closes("".join(words)), completed())
    thread = await client.start()
    with client.notifications() as notices:
        turn = await thread.send("go")
        assert (await turn.wait()).text == "".join(words)
        assert len((await thread.read()).turns) == 1

        for reader in (turn, notices):
            with pytest.raises(api.EventsLost) as lost:
                await anext(reader)
            assert lost.value.count > 0
            assert await anext(reader)


@pytest.mark.parametrize("ending", ["archive", "delete"])
async def test_a_turn_ends_with_its_thread(client, shared, ending):
    thread = await client.start()
    shared.model.stall()
    turn = await thread.send("go")
    await anext(turn.text())
    await getattr(thread, ending)()

    assert (await turn.wait()).status == "interrupted"


async def test_approvals_show_what_is_asked_and_forks_inherit_the_callback(
    client, shared, tmp_path
):
    asked = []

    def approve(approval):
        asked.append(approval)
        return approval.command is None

    parent = await client.start("p", cwd=tmp_path, on_approval=approve, **ASKING)
    fork = await parent.fork()
    will_call(shared.model, "exec_command", {"cmd": "touch ran"}, "c1")
    will_call(shared.model, "apply_patch", {"input": PATCH}, "c2")
    await fork.run("go")

    command, patch = asked
    assert command.command.endswith("'touch ran'")
    assert (command.thread_id, command.cwd) == (fork.id, str(tmp_path))
    assert [(c.path, c.diff) for c in patch.changes] == [(str(tmp_path / "new.txt"), "hello\n")]
    assert [path.name for path in tmp_path.iterdir()] == ["new.txt"]


@pytest.mark.parametrize(
    ("callback", "error"), [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: "yes", TypeError)]
)
async def test_a_broken_approval_callback_stops_the_turn(client, shared, tmp_path, callback, error):
    thread = await client.start(cwd=tmp_path, on_approval=callback, **ASKING)
    will_call(shared.model, "exec_command", {"cmd": "touch ran"})

    with pytest.raises(error):
        await thread.run("go")
    assert (await thread.read()).turns[0].status == "interrupted"
    assert not list(tmp_path.iterdir())


async def test_the_approval_callback_decides_mcp_calls(client, shared):
    asked, answers = [], iter([False, True, "acceptForSession"])

    async def approve(approval):
        asked.append(approval)
        return next(answers)

    thread = await client.start(on_approval=approve, **WITH_MCP)
    for number in range(4):
        will_call(shared.model, "mcp__s__reply", PONG, f"c{number}")
    turn = await thread.run("go")

    assert results(shared.model.requests[-1]) == ["The user declined this.", *["pong"] * 3]
    mcp_call = api.McpCall("s", "reply", PONG, offers_session=True)
    assert asked == [api.Approval(thread.id, turn.id, f"c{n}", mcp_call=mcp_call) for n in range(3)]


@pytest.mark.parametrize(("callback", "told"), [(None, "declined"), (lambda _: True, "pong")])
def test_without_await_an_mcp_call_runs_only_if_a_callback_allows_it(shared, callback, told):
    will_call(shared.model, "mcp__s__reply", PONG)
    with sync.connect(shared.server.url, on_approval=callback) as client:
        client.start(**WITH_MCP).run("go")
    assert told in results(shared.model.requests[-1])[0]


async def test_a_callback_that_cancels_or_fails_at_an_mcp_call_stops_the_turn(client, shared):
    answers = iter(["cancel", "not an answer"])
    thread = await client.start(on_approval=lambda _: next(answers), **WITH_MCP)
    will_call(shared.model, "mcp__s__reply", PONG)
    await thread.run("go")
    will_call(shared.model, "mcp__s__reply", PONG)
    with pytest.raises(TypeError):
        await thread.run("go")

    assert [turn.status for turn in (await thread.read()).turns] == ["interrupted"] * 2


async def test_an_approval_that_is_withdrawn_cancels_its_callback(client, shared):
    asked, cancelled = anyio.Event(), anyio.Event()

    async def wait(_):
        try:
            asked.set()
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    will_call(shared.model, "exec_command", {"cmd": "true"})
    turn = await (await client.start(on_approval=wait, **ASKING)).send("go")
    await asked.wait()
    await turn.interrupt()
    await cancelled.wait()

    assert (await turn.wait()).status == "interrupted"


async def test_functions_are_tools(client, shared):
    def add(a: int, b: int = 1) -> dict:
        """Add two numbers."""
        return {"sum": a + b}

    async def own_name() -> str:
        return (await thread.read(turns=False)).name

    thread = await client.start("me", tools=[add, own_name])
    calls = [("add", {"a": 2}), ("add", {"a": "two"}), ("own_name", {})]
    shared.model.script(*(call(*each, f"c{n}") for n, each in enumerate(calls)), completed())
    await thread.run("go")

    seen = shared.model.requests[-1]
    (offered,) = (tool for tool in seen.body["tools"] if tool["name"] == "add")
    assert (offered["description"], offered["parameters"]["required"]) == (
        "Add two numbers.",
        ["a"],
    )
    total, invalid, name = results(seen)
    assert (json.loads(total), name) == ({"sum": 3}, "me")
    assert "valid integer" in invalid


@needs_git
async def test_one_fork_merges_and_its_rival_conflicts(client, project):
    thread = await client.start("p", cwd=project)
    forks = [await thread.fork(word, workspace=True) for word in ("two", "three")]
    for fork, word in zip(forks, ("two", "three"), strict=True):
        await (await fork.shell(f"echo {word} >> a.txt")).wait()

    assert [file.path for file in (await forks[0].merge()).files] == ["a.txt"]
    with pytest.raises(api.MergeConflict) as conflict:
        await forks[1].merge()
    with pytest.raises(api.UnmergedChanges):
        await forks[1].remove_workspace()
    assert conflict.value.conflicts == ["a.txt"]
    assert (project / "a.txt").read_text() == "one\ntwo\n"


def test_the_sync_client_can_be_used_from_its_callbacks(shared):
    def approve(_):
        seen.append(thread.read(turns=False).status.type)
        return True

    seen = []
    will_call(shared.model, "exec_command", {"cmd": "echo ran"})
    with sync.connect(shared.server.url, on_approval=approve) as client:
        thread = client.start(**ASKING)
        assert "".join(thread.stream("go")) == "re: go"
        with pytest.raises(api.TurnNotFound):
            thread.fork(at="none")

    assert seen == ["active"]
    assert results(shared.model.requests[-1])[0].endswith("ran\n")
    with pytest.raises(api.ServerClosed):
        thread.run("too late")


@pytest.mark.parametrize("name", ["Client", "ThreadHandle", "TurnHandle"])
def test_the_sync_classes_have_every_method_and_its_type(name):
    """If the stub is behind, run clients/python/write_stub.py."""
    stub = ast.parse(Path(sync.__file__).with_suffix(".pyi").read_text())
    (declared,) = (node for node in stub.body if getattr(node, "name", "") == name)
    typed = {
        node.name: {arg.arg for arg in ast.walk(node) if isinstance(arg, ast.arg)}
        for node in declared.body
        if isinstance(node, ast.FunctionDef)
    }
    for method, function in inspect.getmembers(getattr(api, name), inspect.isfunction):
        if not method.startswith("_") and method != "notifications":
            assert inspect.unwrap(getattr(getattr(sync, name), method)) is function
            assert typed[method] == set(inspect.signature(function).parameters)
