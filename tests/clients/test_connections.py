"""Reaching a server, and losing it."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import anyio
import pytest

from tests.support.model import PATIENCE
from tests.support.servers import THREADFORK
from tests.support.tooling import will_call
from threadfork_client import CannotConnect, ServerClosed, connect, spawn

pytestmark = pytest.mark.anyio

ASKING = {"approval_policy": "untrusted", "sandbox": "danger-full-access"}


def telling_its_pid(file):
    return ["sh", "-c", 'echo $$ > "$0"; exec "$@"', str(file), THREADFORK]


async def assert_all_ends_with_the_server(client, model, kill):
    asked, cancelled = anyio.Event(), anyio.Event()

    async def never_answer(_):
        try:
            asked.set()
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    model.stall()
    thread = await client.start()
    stream = thread.stream("one")
    await anext(stream)
    will_call(model, "exec_command", {"cmd": "true"})
    asking = await (await client.start(on_approval=never_answer, **ASKING)).send("two")
    await asked.wait()
    kill()

    with anyio.fail_after(PATIENCE):
        for waiting in (anext(stream), asking.wait(), thread.run("x" * 2**20), client.threads()):
            with pytest.raises(ServerClosed):
                await waiting
        await cancelled.wait()


async def test_a_spawned_server_dies_in_mid_stream_and_in_a_callback(site, model, tmp_path):
    def kill():
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)

    async with spawn(command=telling_its_pid(tmp_path / "pid"), env=site.env, home=site.home) as c:
        await assert_all_ends_with_the_server(c, model, kill)


async def test_a_websocket_needs_its_token_carries_large_turns_and_dies(site, model, tmp_path):
    (tmp_path / "token").write_text("secret\n")
    server = site.listen("ws", "--ws-token-file", str(tmp_path / "token"))
    for token in (None, "wrong", "secret\r\nOrigin: x"):
        with pytest.raises(CannotConnect, match="token") as refused:
            async with connect(server.url, token=token):
                pass
        assert "secret" not in str(refused.value)

    async with connect(server.url, token="\ufeffsecret\r\n") as client:
        long = "\xe9\n" * 2**19
        assert (await (await client.start()).run(long)).text == f"re: {long}"
        await assert_all_ends_with_the_server(client, model, server.process.kill)


async def test_an_address_that_leads_nowhere_says_why(tmp_path):
    for url, why in [
        (f"unix://{tmp_path}/no", "No such file"),
        ("unix://", "expected"),
        ("stdio://", "expected"),
        ("ws://", "not a WebSocket address"),
    ]:
        with pytest.raises(CannotConnect, match=why):
            async with connect(url):
                pass


async def test_one_word_or_a_path_is_never_taken_letter_by_letter(site, monkeypatch):
    monkeypatch.chdir(site.project)
    async with spawn(command=THREADFORK, config="model=other", env=site.env) as client:
        thread = await client.start(
            sandbox="workspace-write", runtime_workspace_roots=[Path("more")]
        )
        with pytest.raises(TypeError, match="list of folders"):
            await client.start(runtime_workspace_roots="/more")

    assert thread.info.model == "other"
    assert str(site.project / "more") in thread.opened.sandbox.writable_roots


async def test_a_server_that_cannot_be_started_says_why(tmp_path):
    for given, error, why in [
        ({"command": tmp_path / "no"}, CannotConnect, "/no: No such file"),
        ({"command": [str(tmp_path)]}, CannotConnect, "Permission denied"),
        ({"config": {"model": "m"}}, TypeError, "list"),
    ]:
        with pytest.raises(error, match=why):
            async with spawn(**given):
                pass


@pytest.mark.parametrize(
    "said", ["Welcome!", "[]", '{"id": null, "error": {"code": -32700, "message": "not JSON"}}']
)
async def test_a_server_that_cannot_be_understood_raises(said):
    script = 'read line; echo "$0"; cat > /dev/null'
    with pytest.raises(ServerClosed, match=r"not the protocol|not JSON"):
        async with spawn(command=["sh", "-c", script, said]):
            pass


async def test_a_message_without_end_closes_the_connection(monkeypatch):
    monkeypatch.setattr("threadfork_client.limits.INCOMING_BYTES", 2**20)
    with pytest.raises(ServerClosed, match="over 1 MiB"):
        async with spawn(command=["sh", "-c", "head -c 1050000 /dev/zero; cat > /dev/null"]):
            pass


def test_python_exits_though_a_plain_callback_never_returns(site, model, tmp_path):
    program = """
        import os, sys, threading
        from threadfork_client import ServerClosed, sync

        def block(_):
            os.kill(int(open(sys.argv[4]).read()), 9)
            threading.Event().wait()

        try:
            with sync.spawn(command=sys.argv[1:], on_approval=block) as client:
                client.start(approval_policy="untrusted").run("go")
        except ServerClosed as error:
            print(error)
    """
    will_call(model, "exec_command", {"cmd": "true"})
    argv = [sys.executable, "-c", textwrap.dedent(program), *telling_its_pid(tmp_path / "pid")]

    said = subprocess.check_output(argv, env=site.env, text=True, timeout=PATIENCE)
    assert said == "the server closed during the turn\n"
