"""The ways in which models edit files, and the turn's diff, through the running server."""

import subprocess

import pytest

from tests.support.model import completed
from tests.support.needs import needs_git
from tests.support.tooling import call, items_of, offered, run, tell
from tests.support.wire import text_input
from threadfork.tools.specs import editing_tools

PATCH, PLAIN = {"apply_patch"}, {"edit_file", "write_file"}
WRITING = {"sandbox": "workspace-write"}
HEREDOC = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {}\n+$HOME\n*** End Patch\nEOF"


@pytest.mark.parametrize(
    ("models", "tools"),
    [
        ("gpt-6.1-sol openai/gpt-5 gpt-oss:20b o3 codex-mini-latest", PATCH),
        ("claude-opus-5-5 Qwen/Qwen3-Coder google/gemini-3-pro devstral gpt-4o", PLAIN),
        ("mock-model my-deployment", PATCH | PLAIN),
    ],
)
def test_a_model_gets_the_editing_tools_that_it_was_trained_on(models, tools):
    assert all(editing_tools(model) == tools for model in models.split())


def test_every_way_to_edit_gives_a_file_change_within_the_bounds(server, site, model):
    (site.project / "a/b").mkdir(parents=True)
    thread_id = server.start(model="claude-opus-5-5", **WRITING)

    run(server, model, thread_id, "cd b && " + HEREDOC.format("f"), workdir="a")
    edit = {"path": "a/b/f", "old_string": "\n", "new_string": "!"}
    tell(server, model, thread_id, "edit_file", edit)
    patch = HEREDOC.format("g")
    tell(server, model, thread_id, "apply_patch", {"input": patch})
    assert "sandbox does not allow" in run(server, model, thread_id, HEREDOC.format(".git/x"))

    assert [(site.project / name).read_text() for name in ("a/b/f", "g")] == ["$HOME!", "$HOME\n"]
    statuses = [item["status"] for item in items_of(server, thread_id, "fileChange")]
    assert statuses == [*["completed"] * 3, "declined"]
    assert items_of(server, thread_id, "commandExecution") == []
    server.turn(server.fork(thread_id)["id"], "again")
    (names,) = {tuple(offered(seen)) for seen in model.requests}
    assert set(names) & (PATCH | PLAIN) == PLAIN
    server.turn(server.fork(thread_id, toolAllowlist=["apply_patch"])["id"], "again")
    assert offered(model.requests[-1]) == ["apply_patch"]


@needs_git
def test_a_turns_diff_stays_in_proportion_and_git_undoes_it_from_a_subfolder(server, site, model):
    subprocess.run(["git", "init", "-q", site.project], check=True)
    (sub := site.project / "sub").mkdir()
    files = [{"path": f"f{n}", "content": "line\n" * 1000} for n in range(30)]
    model.script(*(call("write_file", each, "") for each in files), completed())

    thread_id = server.start("go", cwd=str(sub), **WRITING)

    diffs = [notice["diff"] for notice in server.notices("turn/diff/updated")]
    assert sum(map(len, diffs)) < 5 * len(diffs[-1])
    assert diffs[-1].count("diff --git a/sub/f") == len(files)
    subprocess.run(["git", "apply", "-R"], input=diffs[-1].encode(), cwd=sub, check=True)
    assert list(sub.glob("*")) == []
    tell(server, model, thread_id, "write_file", {"path": "next", "content": "x"})
    assert server.notices("turn/diff/updated")[-1]["diff"].count("diff --git") == 1


def test_a_turn_in_a_renamed_folder_is_refused_until_it_names_the_new_one(server, site, model):
    (old := site.project / "old").mkdir()
    thread_id = server.start("one", cwd=str(old), **WRITING)
    new = old.rename(site.project / "new")

    refused = server.refusal("turn/start", threadId=thread_id, input=text_input("two"))
    assert (refused.reason, "`cwd`" in refused.message) == ("cwd-missing", True)
    tell(server, model, thread_id, "write_file", {"path": "f", "content": "x"}, cwd=str(new))

    assert ((new / "f").read_text(), old.exists(), len(server.turns(thread_id))) == ("x", False, 2)
    assert server.notices("warning") == []
