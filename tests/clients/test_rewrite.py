"""`threadfork rewrite`: its options, its list in an editor, and what it says of a secret."""

import json
import shlex

import pytest

from tests.support.needs import needs_git
from tests.support.tooling import will_call
from tests.support.wire import dialogue
from threadfork_client import NothingToRewrite

pytestmark = needs_git


def editor(script):
    return {"VISUAL": f"sed -i -E {shlex.quote(script)}"}


def test_options_and_the_list_drop_move_squash_and_pick(cli, shared, project, tmp_path):
    wire = shared.wire
    thread_id = wire.start("one", "two", cwd=str(project), sandbox="danger-full-access")
    for prompt in ("three", "four"):
        will_call(shared.model, "exec_command", {"cmd": f"echo {prompt} > b.txt", "login": False})
        wire.turn(thread_id, prompt)
    wire.call("thread/name/set", threadId=thread_id, name="build")
    other = wire.start("theirs")

    def prompts(line, **more):
        return wire.texts(cli(line, **more).stdout.strip())[::2]

    assert prompts(f"rewrite build --drop 1..2,-1 --pick {other}:1") == ["three", "theirs"]
    squashed = cli("rewrite build --squash 1-3 --summary brief --json").stdout
    assert json.loads(squashed)["thread"]["name"] == "build-1"
    assert wire.texts(json.loads(squashed)["thread"]["id"])[1:] == ["brief", *dialogue("four")]
    script = f"w {tmp_path}/list\n1{{h;d}};2s/^pick/drop/;4{{G;s/$/\\npick {other}:1/}}"
    assert prompts("rewrite build", env=editor(script)) == ["three", "four", "one", "theirs"]
    assert "three  [24 tokens, b.txt]" in (tmp_path / "list").read_text()
    assert prompts("rewrite build", env=editor("2,3s/^pick/s/"))[1:] == ["four"]
    assert "line 2: begin with" in cli("rewrite build", 1, env=editor("2s/^/x/")).stderr
    assert "list is empty" in cli("rewrite build", 1, env=editor("d")).stderr
    assert "Conflict in b.txt" in cli("rewrite build --drop 3 --files", 3).stderr


def test_redact_reads_standard_input_and_lists_the_others_without_the_secret(cli, shared):
    thread_id, other = (shared.wire.start("my key is sk-hush-42") for _ in range(2))

    done = cli(f"rewrite {thread_id} --redact --json", input="\ufeffsk-hush-42\r\n")

    assert (other in done.stderr, "hush" in done.output) == (True, False)
    assert json.loads(done.stdout)["thread"]["preview"] == "my key is [redacted]"
    assert "no text" in cli(f"rewrite {thread_id} --redact", 1, input="\n").stderr


@pytest.mark.anyio
async def test_python_rewrites_and_goes_on(client, project):
    thread = await client.start(cwd=project)
    turns = [await thread.run(prompt) for prompt in ("one", "two")]

    done = await thread.rewrite(squash=[(turns[0].id, turns[1].id, "both")])

    new = await client.thread(done.thread.id)
    await new.run("three")
    assert len((await new.read()).turns) == 2
    with pytest.raises(NothingToRewrite):
        await thread.rewrite()
