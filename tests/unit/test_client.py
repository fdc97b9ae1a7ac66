"""The Python client, against the real server."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from threadfork_client import RequestError, ServerClosed, spawn

DEMO = Path(__file__).parents[2] / "clients/python/examples/demo.py"


@pytest.mark.anyio
async def test_a_turn_streams_and_a_fork_inherits_it(site):
    async with spawn(home=site.home, env=site.env, config=["model=chosen"]) as client:
        thread, pieces = await client.start_thread(), []
        turn = await client.run_turn(thread.id, "one", on_text=pieces.append)
        fork = await client.fork_thread(thread.id, name="b")
        await client.archive_thread(thread.id)

        assert (thread.model, "".join(pieces)) == ("chosen", "re: one")
        assert (await client.read_thread(fork.id)).turns == [turn]
        assert (await client.unarchive_thread(thread.id)).path == thread.path


@pytest.mark.anyio
async def test_a_refusal_is_raised_as_itself_with_its_reason(site):
    with pytest.raises(RequestError) as caught:
        async with spawn(home=site.home, env=site.env) as client:
            await client.resume_thread("01900000-0000-7000-8000-000000000000")

    assert caught.value.reason == "thread-not-found"


@pytest.mark.anyio
async def test_a_dead_server_raises():
    with pytest.raises(ServerClosed):
        async with spawn(command=[sys.executable, "-c", "input()"]):
            pass


def test_the_demo_uses_the_configured_model_and_leaves_the_home_alone(site):
    done = subprocess.run([sys.executable, DEMO], env=site.env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "it has 2 inherited turns" in done.stdout
    assert "re: What is my cat's name?" in done.stdout
    assert list(site.codex_home.iterdir()) == [site.config]
    assert sorted(site.root.iterdir()) == [site.codex_home, site.project]
    if shutil.which("git"):
        assert "Merge it back: main has tuna, milk, salmon\n" in done.stdout
        assert "that fork has tuna\n" in done.stdout
