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
        thread = await client.start()
        turn = await thread.send("one")
        pieces = [text async for text in turn.text()]
        fork, path = await thread.fork("b"), thread.info.path
        await thread.archive()
        await thread.unarchive()

        assert (thread.info.model, "".join(pieces)) == ("chosen", "re: one")
        (inherited,) = (await fork.read()).turns
        assert inherited.model_dump() == (await turn.wait()).model_dump()
        assert thread.info.path == path


@pytest.mark.anyio
async def test_a_refusal_is_raised_as_itself_with_its_reason(site):
    with pytest.raises(RequestError) as caught:
        async with spawn(home=site.home, env=site.env) as client:
            await client.thread("01900000-0000-7000-8000-000000000000")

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
