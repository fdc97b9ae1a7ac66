"""The chat and `init`, as a user meets them: on a pseudo-terminal."""

import json
import os
import re
import stat
import subprocess
import tomllib

import pytest
from click.testing import CliRunner

from tests.support.chat_model import ChatModel
from tests.support.model import PATIENCE, Status, closes, completed, delta, opens, says
from tests.support.needs import needs_git
from tests.support.terminal import CTRL_C, CTRL_D, ESC, UP, Terminal
from tests.support.tooling import call, results, will_call
from threadfork.cli.main import main
from threadfork.cli.ui.markdown import Stream, rendered

ASKING = ["-a", "untrusted", "-s", "danger-full-access"]
KEY = "sk-" + "a1b2" * 8
QUESTION = r"why not:\n.* · .*\Z"


def will_add(model, path):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch"
    will_call(model, "apply_patch", {"input": patch})


def test_an_answer_renders_as_it_streams_and_keys_steer_and_stop_it(site, model):
    with Terminal(site, "chat") as chat:
        chat.rests()
        begun, gate = "## Plan\nUse **List<T>**:\n\n```python\ndef f():", model.gate()
        rest = "\n    pass\n```\n\x1b]0;title\x07"
        model.script(opens(), delta(begun), gate, delta(rest), closes(begun + rest), completed())
        chat.type("one\r")
        chat.has(r"## Plan\n\nUse List<T>:\n\ndef f\(\):\n")
        row = chat.screen.buffer[chat.text.split("\n").index("def f():")]
        assert row[0].fg != row[7].fg
        chat.type("and tests\r/name typed\r")
        chat.has("↳ and tests\n↳ next: /name typed")
        gate.set()
        chat.rests(r"    pass\n[\s\S]*> and tests\n\nre: and tests\n[\s\S]*(?=\n\ntyped>)")
        assert chat.text.count("def f():") == 1

        model.stall()
        chat.type("two\r")
        chat.has("so far")
        chat.type(f"{ESC}but this")
        chat.has(r"Interrupted.\n\ntyped> but this\n")
        chat.type("\r")
        chat.rests("re: but this")
        for key in (ESC, CTRL_C):
            model.stall(f"until {ord(key)}")
            chat.type("three\r")
            chat.has(f"until {ord(key)}")
            chat.type(key)
            chat.rests(rf"until {ord(key)}\s+Interrupted")

        chat.enter("!echo mine", "│ mine")
        chat.type("/fo\tplan-b\r")
        chat.rests("You are in the fork")
        chat.enter("/tree", r"\* └─ \w{8}  plan-b  6 turns")
        chat.enter("/list", "typed · one")
        model.script(*says("the summary"), completed())
        chat.enter("/compact", "Compacted from")
        chat.type(f"/sw\tty\t\r{CTRL_D}")
        chat.has(r'"typed" · .*\nTo continue: threadfork chat -t')

        assert chat.process.wait(PATIENCE) == 0
        assert chat.echoes
        assert b"\x1b]" not in chat.everything


def test_an_approval_rings_takes_a_reason_and_leaves_a_draft_alone(site, model):
    ran = site.project / "ran"
    with Terminal(site, "chat", *ASKING) as chat:
        chat.rests()
        gate, touch = model.gate(), call("exec_command", {"cmd": "touch ran"}, "c1")
        model.reply("Shall I?", cut=-1, then=[gate, touch, completed()])
        chat.type("make it\r")
        chat.has(r"Shall I\?")
        chat.type("y")  # too early to be an answer
        chat.has("> y\n")
        gate.set()
        chat.has(QUESTION)
        assert b"\a" in chat.everything
        chat.type("no touching, please\r")
        chat.has(r"declined[\s\S]*re: no touching, please\n\n> y\n")
        assert results(model.requests[-1]) == ["The user declined this."]
        chat.type(CTRL_C)
        chat.rests("/quit leaves")

        for keys, outcome in [(ESC, "Interrupted"), ("y\r", "re: again")]:
            will_call(model, "exec_command", {"cmd": "touch ran"})
            chat.type("again\r")
            chat.has(QUESTION)
            assert not ran.exists()
            chat.type(keys)
            chat.rests(outcome)
        assert ran.exists()


@needs_git
def test_a_project_is_asked_about_once_and_edits_can_be_allowed_in_it(site, model):
    site.config.write_text(re.sub("(approval_policy|sandbox_mode).*", "", site.config.read_text()))
    subprocess.run(["git", "init", "-q", site.project], check=True)
    (site.project / "out").symlink_to(site.root)
    (site.project / "parser notes.txt").write_text("one\n")
    with Terminal(site, env={"MY_TOKEN": "hunter2hunter2"}) as chat:
        chat.has(r"May the agent change files in ~/project\?")
        chat.type("n\r")
        chat.rests("read-only")
        for path in ("a", "sub/b", ".git/hooks/c", "out/d"):
            will_add(model, path)
        chat.type("read @prsr\t")
        chat.has('> read "parser notes.txt"')
        chat.type("\r")
        chat.has(rf"Add a\n[\s\S]*\[e\]dits in this folder.*\n.*{QUESTION}")
        chat.type("e\r")
        for asked in (r"\.git/hooks/c", "/d"):
            assert "[e]" not in chat.has(rf"{asked}\n(┃.*\n)*┃.*{QUESTION}")
            chat.type("\r")
        chat.rests("re: read")
        made = [site.project / each for each in ("a", "sub/b", ".git/hooks/c", "out/d")]
        assert [each.exists() for each in made] == [True, True, False, False]

        chat.enter(f"use {KEY}", "re: ")
        chat.enter("or hunter2hunter2", "re: ")
        chat.type("/permissions\r")
        chat.has(r"2  workspace-write[\s\S]*Which")
        chat.type("2\r")
        chat.rests("· workspace-write ·")
        chat.enter("/permissions danger-full-access", "unconfined")
        chat.type("one\\\rtwo\rcaf\udcff\r")
        chat.has("not UTF-8")
        chat.rests("re: one\ntwo")

    history = site.home / "chat-history"
    assert not re.search(f"{KEY}|hunter2", history.read_text())
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    with Terminal(site) as chat:
        chat.rests("· workspace-write ·")
        chat.type(f"{UP} more\r")
        chat.rests("re: one\ntwo more")
    saved = (site.home / "config.toml").read_text()
    assert "trust_level" not in saved

    distrusted = saved.replace("chat_may_write", 'trust_level = "untrusted"\nchat_may_write')
    (site.home / "config.toml").write_text(distrusted)
    with Terminal(site) as chat:
        chat.rests(r"marked as untrusted[\s\S]*· read-only ·")


@needs_git
def test_polls_failed_patches_background_commands_reviews_and_tries(site, model):
    subprocess.run(["git", "init", "-q", site.project], check=True)
    (site.project / "a").write_text("one\n")

    def polls(chars):
        def script(seen):
            session = int(re.search(r"session ID (\d+)", results(seen)[0])[1])
            asked = {"session_id": session, "chars": chars, "yield_time_ms": 0}
            return [call("write_stdin", asked, ""), completed()]

        model._scripts.append(script)

    with Terminal(site, "chat", "-s", "danger-full-access") as chat:
        chat.rests()
        will_call(model, "exec_command", {"cmd": "cat -u", "tty": True, "yield_time_ms": 0})
        polls("")
        polls("")
        stale = "*** Begin Patch\n*** Update File: a\n@@\n-nine\n+ten\n*** End Patch"
        will_call(model, "apply_patch", {"input": stale})
        chat.enter("go", r"Edit a\n[\s\S]*failed: \w+[\s\S]*re: go")
        assert chat.text.count("cat -u") == 1
        shown = chat.enter("/show", "re: go")
        assert (shown.count("cat -u"), shown.count("failed: ")) == (1, 1)

        process = re.search(r"(\d+) +cat -u", chat.enter("/ps", "cat -u"))[1]
        chat.enter(f"/ps stop {process}", "Stopped")
        chat.enter("/ps stop all", "No command runs")
        chat.enter("/review --base main", "re: Review the changes against main")

        will_add(model, "tried")
        chat.enter("/try -n 1 it's  -n  spaced", r"\+new[\s\S]*`/merge try-1`")
        assert model.requests[-1].conversation[-1] == "it's  -n  spaced"
        chat.enter("/merge try-1", "Merged 1 file")
    assert (site.project / "tried").exists()


def test_a_piped_chat_cannot_lift_its_sandbox(cli):
    said = cli("chat", 1, input="/permissions danger-full-access\n/try go").stderr

    assert said.count("needs a terminal") == 2


def test_markdown_loses_nothing_and_is_the_same_however_it_is_cut(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("NO_COLOR", "1")
    code, word = "some code that is much wider than the screen", "x" * 40
    text = (
        "Title\n===\nsome words that are wider than the screen\n\n1. a <b>\n\n2. &#27;[2J\n"
        f"   ```\n   {code}\n   ```\n\n[1]: http://x\n\n| a |\n|---|\n| {word} |\n\n"
        f"~~~\n{code}\n\n# not a heading\n~~~\n<!-- end -->"
    )
    stream, streamed = Stream(), []
    for character in text:
        stream.add(character)
        streamed += stream.take_settled()
        stream.preview(5)
    streamed += stream.take_settled(is_whole=True)

    lines = list(filter(None, rendered(text)))
    assert list(filter(None, streamed)) == lines
    assert lines[:3] == ["# Title", "some words that are wider", "than the screen"]
    assert lines[-3:] == [code, "# not a heading", "<!-- end -->"]
    for kept in ("a<b>", "&#27;[2J", "[1]:http://x", word, code.replace(" ", "")):
        assert kept in re.sub(r"\s", "", "".join(lines[:-3]))


@pytest.fixture
def local(site, model):
    """A config with no model. Every provider that it could reach is one of two mocks."""
    with ChatModel() as ollama:
        ollama.routes["/v1/models"] = {"data": [{"id": "qwen3:8b"}, {"id": "tiny"}]}
        site.config.unlink()
        site.home.mkdir()
        (site.home / "config.toml").write_text(
            f'# mine\nopenai_base_url = "{model.url}"\nsandbox_mode = "read-only"\n'
            f'[model_providers.ollama]  # at home\nbase_url = "{ollama.url}"\n'
            f'[model_providers.lmstudio]\nbase_url = "{model.url}"\n'
        )
        yield ollama


def test_a_first_chat_offers_to_set_up_a_model(site, local):
    config = site.home / "config.toml"
    before = config.read_text()
    with Terminal(site, env={"OPENAI_API_KEY": KEY}) as chat:
        chat.has("Choose one now")
        chat.type("y\r")
        assert "lmstudio" not in chat.has(r"1  ollama.*\n +2  openai \(\$OPENAI_API_KEY\)\nWhich")
        chat.type("1\r")
        chat.has(r"1  qwen3:8b\n +2  tiny\nWhich")
        chat.type("1\r")
        chat.rests("Saved ollama:qwen3:8b")
        chat.enter("/model", r"ollama:qwen3:8b .* in use\nollama:tiny")
        chat.type("/model ti\t\r")
        chat.rests("· tiny ·")
        chat.enter("hello", "done")
        assert "echo" not in chat.text

    asked = [seen.body["model"] for seen in local.requests if seen.path == local.path]
    assert asked == ["qwen3:8b", "tiny"]
    added = 'model = "qwen3:8b"\nmodel_provider = "ollama"\n'
    assert config.read_text().replace(added, "").split() == before.split()


@pytest.fixture
def at_home(site, monkeypatch):
    """Runs a command in this process, with nothing of the environment but the site's."""
    for name in list(os.environ):
        monkeypatch.delenv(name)

    def run(*args, **env):
        return CliRunner().invoke(main, args, env=site.env | env)

    return run


def test_init_saves_only_a_model_that_has_answered_and_never_a_key(site, model, local, at_home):
    config = site.home / "config.toml"
    before = config.read_text()
    model.script(Status(401, {"error": {"message": f"bad key {KEY}"}}))
    for args, env, words in [
        (["init"], {}, "without a terminal"),
        (["init", "qwen3"], {}, "OPENAI_API_KEY"),
        (["init", "ollama:"], {}, "name is missing"),
        (["init", f"ollama:{KEY}"], {}, "looks like a key"),
        (["init", "gpt-5"], {"OPENAI_API_KEY": KEY}, "nothing was saved"),
    ]:
        result = at_home(*args, **env)
        assert result.exit_code
        assert words in result.stderr
        assert KEY not in result.output
    assert config.read_text() == before

    assert at_home("init", "gpt-5", OPENAI_API_KEY=KEY).exit_code == 0
    assert tomllib.loads(config.read_text()) == tomllib.loads(before) | {"model": "gpt-5"}
    listed = json.loads(at_home("models", "--json", OPENAI_API_KEY=KEY).stdout)
    assert [(each["model"], each["isDefault"]) for each in listed] == [
        ("qwen3:8b", False),
        ("tiny", False),
        ("gpt-5", True),
    ]


def test_the_doctor_names_a_mistyped_key_and_the_likely_one(site, at_home):
    site.config.write_text(
        'modle = "a"\nfrom_the_future = 1\n[tui]\nmodel = "b"\n[workspaces]\nsnapshot = false\n'
    )
    result = at_home("doctor", "--offline", "--json")

    found = [each for each in json.loads(result.stdout)["findings"] if each["check"] == "config"]
    assert result.exit_code == 1
    assert [(each["level"], each["message"].rpartition("known.")[2]) for each in found] == [
        ("problem", " Did you mean `model`?"),
        ("problem", " `model` belongs above the first [table] of the file."),
        ("problem", " Did you mean `snapshots`?"),
        ("note", ""),
    ]
