"""What a confined command can reach by socket: the thread's own servers, and none of the host's."""

import shlex
import socket
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.needs import needs_bubblewrap
from tests.support.shells import FULL_ACCESS, WORKSPACE, open_shell, python, succeeding
from threadfork.tools.sandbox import broker

pytestmark = [pytest.mark.anyio, needs_bubblewrap]
either_network = pytest.mark.parametrize("network", [True, False])

POOL = """
import multiprocessing
if __name__ == "__main__":
    context = multiprocessing.get_context("forkserver")
    with context.Pool(2) as pool, context.Manager() as manager:
        print(manager.list(pool.map(abs, [-1, -2])))
"""
TWO_CLIENTS = """
server, first, second = socket(AF_UNIX), socket(AF_UNIX), socket(AF_UNIX)
server.bind(address)
server.listen()
first.connect(address)
accepted = server._accept()
second.connect(address)
print("served")
"""
DATAGRAMS = """
import os
server, client = socket(AF_UNIX, SOCK_DGRAM), socket(AF_UNIX, SOCK_DGRAM)
server.bind("own")
client.sendto(b"to", "own")
assert server.recv(9) == b"to"
reading, writing = os.pipe()
client.sendmsg([b"a", b"b"], [(SOL_SOCKET, SCM_RIGHTS, writing.to_bytes(4, "little"))], 0, "own")
data, ((_, _, passed),), *_ = server.recvmsg(9, 99)
os.write(int.from_bytes(passed, "little"), data)
assert os.read(reading, 9) == b"ab"
"""


@pytest.fixture
async def shell(tmp_path, monkeypatch):
    async with open_shell(tmp_path) as shell:
        shell.sandbox = WORKSPACE
        monkeypatch.chdir(shell.cwd)  # a socket's path must be short
        yield shell


def sockets(code):
    return python(f"from _socket import *\n{code}")


def serve(family, address):
    listen = f"s = socket({family}); s.bind({address!r}); s.listen(); print('ready', flush=True)"
    return sockets(f"{listen}; input()")


def connect(family, address):
    return sockets(f"socket({family}).connect({address!r})")


@either_network
async def test_the_loopback_of_the_host_is_reached_only_with_the_network(shell, network):
    shell.sandbox = replace(WORKSPACE, network=network)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert bool(await succeeding(shell, connect("AF_INET", listener.getsockname()))) == network


async def test_the_next_command_of_the_thread_reaches_a_server_and_nobody_else(shell, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = reserved.getsockname()
        await shell.background(serve("AF_INET", address), "ready", tty=True)
        attempt = connect("AF_INET", address)
        assert await succeeding(shell, attempt) == [attempt]
        with socket.socket() as outsider, pytest.raises(ConnectionRefusedError):
            outsider.connect(address)
        async with open_shell(tmp_path / "other") as other:
            other.sandbox = WORKSPACE
            assert await succeeding(other, attempt) == []


@either_network
@pytest.mark.parametrize("abstract", [True, False])
async def test_the_next_command_reaches_a_unix_socket(shell, tmp_path, network, abstract):
    shell.sandbox = replace(WORKSPACE, network=network)
    address = f"\0{tmp_path}" if abstract else "own"
    await shell.background(serve("AF_UNIX", address), "ready", tty=True)
    attempt = connect("AF_UNIX", address)
    assert await succeeding(shell, attempt) == [attempt]
    async with open_shell(tmp_path / "other") as other:
        other.sandbox, other.cwd = shell.sandbox, shell.cwd
        assert await succeeding(other, attempt) == []


@either_network
@pytest.mark.parametrize("address", ["own", "\0own-of-many"])
async def test_a_server_is_reached_while_it_serves_another_client(shell, network, address):
    shell.sandbox = replace(WORKSPACE, network=network)
    assert (await shell.run(sockets(f"address = {address!r}{TWO_CLIENTS}"))).output == "served\n"


@either_network
async def test_multiprocessing_and_datagrams_work(shell, network):
    shell.sandbox = replace(WORKSPACE, network=network)
    (shell.cwd / "pool.py").write_text(POOL)
    assert (await shell.run(shlex.join([sys.executable, "pool.py"]))).output == "[1, 2]\n"
    assert (await shell.run(sockets(DATAGRAMS))).output == ""
    assert (await shell.run(sockets(DATAGRAMS.replace("own", "\\0own")))).output == ""


@either_network
async def test_no_unix_socket_of_the_host_is_reached(shell, tmp_path, network):
    shell.sandbox = replace(WORKSPACE, network=network)
    abstract = f"\0{tmp_path}"
    attempts = [
        connect("AF_UNIX", "stream"),
        connect("AF_UNIX", abstract),
        connect("AF_UNIX, SOCK_DGRAM", "datagrams"),
        sockets("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'a', 'datagrams')"),
        sockets("socket(AF_UNIX, SOCK_DGRAM).sendmsg([b'a'], [], 0, 'datagrams')"),
        sockets(
            "import os; s = socket(AF_UNIX); s.bind('own'); s.listen(); os.unlink('own');"
            "os.link('stream', 'own'); socket(AF_UNIX).connect('own')"
        ),
    ]
    with ExitStack() as stack:
        for address in ("stream", abstract):
            stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind("datagrams")
        assert await succeeding(shell, *attempts) == []
        (shell.cwd / "own").unlink()
        shell.sandbox = FULL_ACCESS
        assert await succeeding(shell, *attempts) == attempts


async def test_a_stale_socket_reads_as_refused_and_a_live_one_of_the_host_does_not(shell):
    with socket.create_server("live", family=socket.AF_UNIX):
        socket.create_server("stale", family=socket.AF_UNIX).close()
        assert "PermissionError" in (await shell.run(connect("AF_UNIX", "live"))).output
        assert "ConnectionRefusedError" in (await shell.run(connect("AF_UNIX", "stale"))).output


async def test_without_a_broker_no_unix_socket_is_made(shell, monkeypatch):
    monkeypatch.setattr(broker, "works", lambda: False)
    allowed = [sockets("socketpair()"), sockets("socket(AF_INET)")]
    attempts = [sockets("socket(AF_UNIX)"), sockets("socketpair(AF_UNIX, SOCK_DGRAM)")]
    assert await succeeding(shell, *allowed, *attempts) == allowed
