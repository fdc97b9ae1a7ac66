"""What the terminal and the Python client show of a model: its cost, its thinking, its failure."""

import pytest

from tests.support.model import completed, says
from threadfork.cli.ui.terminal import note


def test_run_shows_what_the_model_is_about_to_do(cli, shared, monkeypatch):
    monkeypatch.setattr("threadfork.cli.commands.run.hint", note)  # as on a terminal
    shared.model.reply("Hello.", thought="I will greet.")

    result = cli("-m gpt-6.1-sol run hi")

    assert result.stdout == "Hello.\n"
    assert "I will greet." in result.stderr


def test_run_fails_on_an_empty_answer(cli, shared):
    shared.model.script(completed())

    assert "empty answer" in cli("run hi", 1).stderr


@pytest.mark.anyio
async def test_a_turn_has_its_threads_cost(client, shared):
    shared.model.script(*says("dear"), completed(100_000, 10_000))
    turn = await (await client.start(model="gpt-6.1-sol")).send("hi")

    await turn.wait()

    assert turn.thread_usage.cost_usd == 0.3
