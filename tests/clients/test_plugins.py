"""What a plugin needs of the Python client: its own tools, a turn's options and `exec`."""

import os
from pathlib import Path

import anyio
import pytest

from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.tooling import offered, results, will_call
from threadfork_client import Refused, Tool, ToolCall, connect, sync

pytestmark = pytest.mark.anyio


def old() -> str:
    return "old"


def new() -> str:
    return "new"


def where(note: str, call: "ToolCall") -> str:
    return f"{note} {call.thread_id} {call.cwd}"


async def own_tools(thread, model):
    await thread.run("go")
    return [name for name in offered(model.requests[-1]) if name in ("old", "new")]


@needs_git
async def test_a_tool_knows_the_fork_that_calls_it_and_the_model_cannot_lie(
    client, shared, project
):
    fork = await (await client.start(cwd=project, tools=[where])).fork(workspace=True)
    will_call(shared.model, "where", {"note": "in", "call": {"thread_id": "another"}})
    await fork.run("go")

    seen = shared.model.requests[-1]
    assert results(seen) == [f"in {fork.id} {fork.info.workspace_fork.path}"]
    (schema,) = (tool["parameters"] for tool in seen.body["tools"] if tool["name"] == "where")
    assert (list(schema["properties"]), schema["required"]) == (["note"], ["note"])
    assert "$defs" not in schema


async def test_a_fork_inherits_its_tools_or_gets_its_own(client, shared):
    parent = await client.start(tools=[old])
    first = await parent.run("go")
    fork = await parent.fork(tools=[new])
    will_call(shared.model, "new", {})

    assert await own_tools(fork, shared.model) == ["new"]
    assert results(shared.model.requests[-1]) == ["new"]
    assert await own_tools(await fork.fork(at=first.id), shared.model) == ["new"]
    assert await own_tools(await parent.fork(tools=[]), shared.model) == []
    assert await own_tools(await parent.fork(), shared.model) == ["old"]


async def test_new_tools_on_a_stored_thread_are_offered(client, shared):
    first = await client.start(tools=[old])
    await first.run("go")
    await client.thread(first.id, tools=[old, new])
    await client.thread(first.id, on_approval=lambda _: False)
    will_call(shared.model, "new", {})
    assert await own_tools(first, shared.model) == ["old", "new"]
    assert results(shared.model.requests[-1]) == ["new"]
    await first.release()

    async with connect(shared.server.url) as later:
        assert await own_tools(await later.thread(first.id), shared.model) == ["old", "new"]
    async with connect(shared.server.url) as later:
        assert await own_tools(await later.thread(first.id, tools=[new]), shared.model) == ["new"]


async def test_a_new_tool_that_the_allowlist_would_hide_is_refused(client, shared):
    thread = await client.start("strict", tools=[old], tool_allowlist=["old"])
    for change in (thread.fork, thread.resume):
        with pytest.raises(Refused, match="allowlist lacks new"):
            await change(tools=[old, new])

    assert await own_tools(thread, shared.model) == ["old"]
    await thread.resume(tools=[new], tool_allowlist=["new"])
    assert await own_tools(thread, shared.model) == ["new"]


def test_a_turn_takes_a_model_and_an_effort_which_then_hold(shared):
    def caller(call: ToolCall | None = None) -> str:
        return client.thread(call.thread_id).exec(["echo", "from a tool"]).stdout

    with sync.connect(shared.server.url) as client:
        thread = client.start(sandbox="danger-full-access", tools=[Tool("who", "", {}, caller)])
        thread.run("a", model="first", effort="low")
        thread.send("b", effort="high").wait()
        list(thread.stream("c", model="second"))
        bodies = [seen.body for seen in shared.model.requests[-3:]]
        asked = [(body["model"], body["reasoning"]["effort"]) for body in bodies]
        assert asked == [("first", "low"), ("first", "high"), ("second", "high")]
        with pytest.raises(TypeError, match="unknown option 'modle'"):
            thread.run("d", modle="third")

        will_call(shared.model, "who", {})
        thread.run("e")
        assert results(shared.model.requests[-1]) == ["from a tool\n"]


@needs_git
@needs_bubblewrap
async def test_exec_has_the_threads_files_and_sandbox_and_adds_no_turn(client, project):
    no_tmp = {"exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}
    config = {"sandbox_workspace_write": no_tmp}
    parent = await client.start("p", cwd=project, sandbox="workspace-write", config=config)
    fork = await parent.fork(workspace=True)
    await fork.release()
    own = Path(fork.info.cwd)

    done = await fork.exec("mkdir in && cat a.txt && echo $WORD >&2", env={"WORD": "hi"})
    assert (done.exit_code, done.stdout, done.stderr) == (0, "one\n", "hi\n")
    assert (await fork.exec(["pwd"], cwd="in")).stdout == f"{own / 'in'}\n"
    assert (await fork.exec(["touch", project / "out"])).exit_code == 1
    assert (await fork.exec("touch out", cwd=project)).exit_code == 1
    assert (await fork.exec("touch out", permissions=":read-only")).exit_code == 1
    assert (await fork.exec("sleep 60", timeout=0)).exit_code == 124
    assert (await fork.read()).turns == []

    await fork.remove_workspace(force=True)
    with pytest.raises(Refused) as refusal:
        await fork.exec("true")
    assert refusal.value.reason == "workspace-removed"


async def test_a_running_exec_holds_up_no_turn_and_cancelling_kills_it(client, tmp_path):
    thread = await client.start(cwd=tmp_path, sandbox="danger-full-access")
    os.mkfifo(tmp_path / "pipe")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(thread.exec, "exec sleep 600 > pipe")
        async with await anyio.open_file(tmp_path / "pipe") as pipe:
            assert (await thread.run("go")).text == "re: go"
            tasks.cancel_scope.cancel()
            with anyio.CancelScope(shield=True):
                assert await pipe.read() == ""
