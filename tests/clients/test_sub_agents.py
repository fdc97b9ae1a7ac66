"""Sub-agents in the Python client and in the terminal."""

import json

import pytest

from tests.support.sub_agents import play, spawn, wait, write
from tests.support.terminal import CTRL_D, Terminal


@pytest.fixture
def scripted(shared, monkeypatch):
    """`play` on the shared model, for this test alone."""
    monkeypatch.setattr(shared.model, "unscripted", shared.model.unscripted)
    return lambda **scripts: play(shared.model, **scripts)


@pytest.mark.anyio
async def test_a_parents_callbacks_serve_a_child_that_outlasts_its_turn(
    client, shared, scripted, project
):
    gate, asked, called = shared.model.gate(), [], []
    scripted(go=[spawn("task")], task=[gate, ("note", {"text": "hi"}), write("b.txt")])

    def note(text: str) -> str:
        called.append(text)
        return "noted"

    thread = await client.start(
        cwd=project,
        sandbox="workspace-write",
        approval_policy="untrusted",
        tools=[note],
        on_approval=lambda approval: asked.append(approval) or True,
    )
    await thread.run("go")
    gate.set()
    await thread.wait_for_sub_agents()

    (child,) = await thread.sub_agents()
    assert [(a.thread_id, a.parent_thread_id, a.agent_name) for a in asked] == [
        (child.id, thread.id, "task")
    ]
    assert (called, (project / "b.txt").read_text()) == (["hi"], "new\n")
    assert [each.id for each in await client.threads()] == [thread.id]


def test_run_shows_and_awaits_children_and_lists_put_them_below_their_parent(
    cli, scripted, project
):
    scripted(go=[spawn("task")], task=[write("b.txt")], more=[spawn("other"), wait()])

    ran = cli("run --json --fail-on-decline -a untrusted --name top go", code=1)

    parent, child = json.loads(cli("list --json -n 1").stdout)
    short = child["id"][-8:]
    assert f'The sub-agent {short} "task" asked to change' in ran.stderr
    assert f"[{short} task] Add b.txt  declined" in ran.stderr
    assert f"[{short} task] finished" in ran.stderr
    assert json.loads(ran.stdout)["subAgentUsage"]["totalTokens"] == 24
    assert f"└─ {child['id']}  task  1 turn, sub-agent" in cli("tree top").stdout
    assert f"Parent:  {parent['id']}" in cli(f"show {short}").stdout
    last = json.loads(cli("run --last --jsonl more").stdout.splitlines()[-1])
    assert (last["method"], last["params"]["threadId"]) == ("turn/completed", parent["id"])
    assert "completed\n  │ re: other" in cli("show top").stdout


def test_a_child_asks_by_name_at_the_chats_idle_prompt(site, model):
    gate = model.gate()
    play(model, go=[spawn("task")], task=[gate, write("b.txt"), model.gate()])
    with Terminal(site, "chat", "-a", "untrusted", "-s", "workspace-write") as chat:
        chat.rests()
        chat.enter("go", "re: go")
        gate.set()
        chat.has(r'The sub-agent \w{8} "task" asks to change files[\s\S]*why not:')
        chat.type("y\r")
        chat.has(r"\[\w{8} task\] Add b.txt")
        chat.enter("/agents", r'"task" running')
        chat.enter("/agents stop", r"task\] interrupted")
        chat.type(CTRL_D)
        chat.has("To continue")
    assert (site.project / "b.txt").exists()
