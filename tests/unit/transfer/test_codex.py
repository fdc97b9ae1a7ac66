"""The parts of Codex's formats that the samples lack."""

import json

import pytest
import zstandard

from tests.support.imports import (
    PNG,
    SAMPLES,
    Rollout,
    Script,
    exchanges,
    expected,
    imported,
    items,
    prompts,
    sample,
    told,
    turns,
    uid,
)
from threadfork.store.fork_points import AtCheckpoint, AtTurn

ALL = 2**64 - 1


@pytest.fixture
def home(tmp_path):
    return tmp_path / "codex"


def test_a_reference_counts_real_prompts_that_survived_until_the_fork(store, home):
    parent = Rollout(home, 1).message("user", "<environment_context>x</environment_context>")
    parent.turns("a", "dropped").event("thread_rolled_back", num_turns=1)
    parent.message("user", "Warning: not a prompt").turns("<b>b</b>", "c")
    child = Rollout(home, 2, parent, 2).turns("d")
    grandchild = Rollout(home, 3, child, 1).turns("e")
    everything = Rollout(home, 4, parent, ALL)
    parent.event("thread_rolled_back", num_turns=3).turns("x", "y", "z")
    imported(store, home)
    assert prompts(store, parent.id) == ["x", "y", "z"]
    assert prompts(store, child.id) == ["a", "<b>b</b>", "d"]
    assert prompts(store, grandchild.id) == ["a", "e"]
    assert prompts(store, everything.id) == ["a", "<b>b</b>", "c"]


@pytest.mark.parametrize(("nth", "warned"), [(0, False), (1, True), (2**63 - 1, True)])
def test_a_count_of_none_or_past_the_end_inherits_nothing(store, home, nth, warned):
    child = Rollout(home, 2, Rollout(home, 1).turns("a"), nth).turns("b")
    row = imported(store, child.path)[0]
    assert prompts(store, child.id) == ["b"]
    assert ["past the end" in warning for warning in row["warnings"]] == [True] * warned


def test_a_cut_inside_a_turn_keeps_its_start(store, home):
    parent = Rollout(home, 1).turns("a").begin("b").answer("half")
    running = Rollout(home, 2, parent, ALL).turns("c")
    parent.ask("steer").answer("rest").event("task_complete")
    steered = Rollout(home, 3, parent, 2).turns("c")
    imported(store, home)
    for fork in (running, steered):
        assert told(store, fork.id) == ["a", "re: a", "b", "half", "c", "re: c"]
        assert [t.status for t in turns(store, fork.id)] == [
            "completed",
            "interrupted",
            "completed",
        ]


def test_a_chain_is_deeper_than_the_stack(store, home, monkeypatch):
    monkeypatch.setattr("threadfork.system.disk.sync", lambda _: None)
    link = Rollout(home, 0).turns("root")
    for number in range(1, 1050):
        link = Rollout(home, number, link, ALL)
    link.turns("tip")
    assert len(imported(store, link.path)) == 1050
    assert prompts(store, link.id) == ["root", "tip"]


def test_a_cycle_fails_and_a_missing_parent_is_made_up_for_later(store, home):
    parent = Rollout(home, 1).turns("a")
    child = Rollout(home, 2, parent, ALL).turns("b")
    looped = Rollout(home, 3)
    looped.line("fork_reference", rollout_path=str(looped.path), nth_user_message=ALL)
    away = parent.path.rename(home.parent / parent.path.name)
    rows = {row["sourceId"]: row for row in imported(store, home)}
    assert "cycle" in rows[looped.id]["error"]
    assert parent.id in rows[child.id]["warnings"][0]
    assert prompts(store, child.id) == ["b"]
    away.rename(parent.path)
    assert imported(store, child.path)[0]["status"] == "updated"
    parent.path.unlink()
    assert imported(store, child.path)[0]["status"] == "unchanged"
    assert prompts(store, child.id) == ["a", "b"]


def test_a_paginated_base_that_is_cut_short_is_reported(store, tmp_path):
    folder, (root, fork, *_) = sample("codex-paginated", tmp_path), expected("codex-paginated")
    (path,) = folder.rglob(f"*{root['id']}.jsonl")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:20]))
    (row,) = (row for row in imported(store, folder) if row["threadId"] == fork["id"])
    assert "cut short" in row["warnings"][0]


def test_a_copy_refers_only_as_far_as_it_matches(store, home):
    parent = Rollout(home, 1).turns("a", "b", "c")
    child = Rollout(home, 2, forked_from_id=parent.id)
    with child.path.open("a") as file:
        file.write(parent.path.read_text().replace("re: b", "edited"))
    imported(store, home)
    assert told(store, child.id) == ["a", "re: a", "b", "edited", "c", "re: c"]
    assert store.info(child.id).summary.header.forked_at_turn_id == turns(store, parent.id)[0].id


def test_the_selection_of_tools_is_the_last_one_before_the_cut(store):
    imported(store, SAMPLES / "codex-fork-reference")
    root, fork, later, *_ = (thread["id"] for thread in expected("codex-fork-reference"))
    selected = [store.settings(store.info(each)).selected_tools for each in (root, fork, later)]
    assert selected == [["mcp__mail__send"], *[["mcp__calendar__list_events"]] * 2]
    point = store.fork_origin(root, AtTurn("after", turns(store, root)[0].id))
    assert point.settings.selected_tools == ["mcp__calendar__list_events"]


@pytest.mark.parametrize(("name", "index"), [("codex-paginated", 4), ("codex-0.114", 3)])
def test_a_compaction_is_a_checkpoint_and_the_model_goes_on_from_it(store, name, index):
    imported(store, SAMPLES / name)
    thread_id = expected(name)[index]["id"]
    (checkpoint,) = store.checkpoints(thread_id, None, 25).entries
    assert checkpoint.compacted.tokens_before > 200
    assert checkpoint.compacted.summary == "Places were named."
    assert store.fork_origin(thread_id, AtCheckpoint(checkpoint.compacted.id)).tally.turns == 2
    request, summary, asked, aborted, *rest = told(store, thread_id)
    assert request == "Name a river.\nName a lake instead."
    assert summary.endswith("Places were named.")
    assert (asked, aborted[:14]) == ("List every island.", "<turn_aborted>")
    assert rest == ["Just one island.", "Crete."]


def test_an_encrypted_compaction_is_a_checkpoint_that_says_so_and_keeps_the_latest_messages(
    store, home
):
    rollout = Rollout(home, 1).turns("a")
    sealed = {"type": "compaction", "encrypted_content": "x"}
    rollout.line("compacted", message="", replacement_history=[sealed]).turns("b")
    assert "encrypted" in imported(store, home)[0]["warnings"][0]
    (checkpoint,) = store.checkpoints(rollout.id, None, 25).entries
    assert "encrypted" in checkpoint.compacted.summary
    assert told(store, rollout.id)[1:] == ["a", "re: a", "b", "re: b"]


def test_older_releases_mark_no_turns_and_the_oldest_have_no_envelope(store, home):
    old = Rollout(home, 1).ask("a").message("user", "Warning: no prompt").answer("1")
    old.ask("b").event("turn_aborted").ask("c").answer("3")
    oldest = Script(home / "oldest.jsonl").write(id=uid(2), instructions=None)
    for role, text in [
        ("user", "<user_instructions>x</user_instructions>"),
        ("user", "a"),
        ("assistant", "1"),
    ]:
        oldest.write(record_type="state").write(type="message", role=role, content=[{"text": text}])
    imported(store, home)
    assert [turn.status for turn in turns(store, old.id)] == [
        "completed",
        "interrupted",
        "completed",
    ]
    assert [each["agent"] for each in exchanges(store, old.id)] == [["1"], [], ["3"]]
    assert exchanges(store, uid(2)) == [{"user": "a", "agent": ["1"]}]
    assert told(store, uid(2)) == ["a", "1"]


def test_every_kind_of_call_is_shown_once(store, home):
    rollout = Rollout(home, 1, git={"branch": "b", "repository_url": "https://u:key@host/r"})
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}
    rollout.event("task_started").item("message", role="user", content=[{"text": "go"}, image])
    rollout.event("user_message", message="go", local_images=["/gone.png"])
    output = json.dumps({"output": "no\n", "metadata": {"exit_code": 2}})
    rollout.call("1", "shell", '{"command": ["ls", "a b"]}', output)
    rollout.item("custom_tool_call", call_id="2", name="apply_patch", input="*** Begin Patch")
    rollout.event("patch_apply_end", call_id="2", changes={"/a": {"type": "add", "content": "x"}})
    rollout.item("custom_tool_call_output", call_id="2", output="Done")
    rollout.call("3", "mcp__maps__find", "{}", [image])
    rollout.item("web_search_call", action={"query": "leeks"})
    rollout.item("function_call", call_id="4", name="never_ends", arguments="{")
    rollout.event("task_complete", error={"message": "no good"})
    imported(store, home)
    asked, run, change, mcp, search, unanswered = items(store, rollout.id)
    assert asked.parts[1].data == mcp.parts[0].data == PNG
    assert (run.command, run.status, run.exit_code, run.output.text) == (
        "ls 'a b'",
        "failed",
        2,
        "no\n",
    )
    assert (change.edits[0].path, mcp.owner, mcp.tool) == ("/a", "maps", "find")
    assert (search.queries, unanswered.status) == (("leeks",), "failed")
    assert turns(store, rollout.id)[0].failure.message == "no good"
    assert store.info(rollout.id).summary.git_info.origin_url == "https://host/r"


def test_a_bad_file_fails_alone_with_its_name_and_cause(store, home):
    good = Rollout(home, 1).turns("a")
    packed = zstandard.compress(Rollout(home.parent, 2).turns("b").path.read_bytes())
    bad = {
        "rollout-a.jsonl": (b"", "empty"),
        "rollout-b.jsonl": (b"\x00\xff garbage", "header"),
        "rollout-c.jsonl": (good.path.read_bytes()[40:], "first line"),
        "rollout-d.jsonl.zst": (packed[:-20], "cut short"),
        "rollout-e.jsonl.zst": (packed[:4] + b"\xff" * 40, "damaged"),
    }
    for name, (data, _) in bad.items():
        (home / name).write_bytes(data)
    (home / "history.jsonl").write_text('{"session_id": "x", "text": "not a conversation"}\n')
    (home / "loop").symlink_to(home)
    first, *failed = imported(store, home)
    assert (first["status"], first["threadId"]) == ("imported", good.id)
    for row, (name, (_, cause)) in zip(failed, bad.items(), strict=True):
        assert row["status"] == "failed"
        assert name in row["error"]
        assert cause in row["error"]


def test_text_in_another_encoding_and_a_broken_image_are_named(store, home):
    rollout = Rollout(home, 1).turns("cafX")
    rollout.event("task_started").event(
        "user_message", message="see", images=["data:image/png;base64,!"]
    )
    rollout.path.write_bytes(rollout.path.read_bytes().replace(b"X", b"\xe9"))
    not_utf8, image = imported(store, home)[0]["warnings"]
    assert "not UTF-8 in 4 lines" in not_utf8
    assert "base64" in image
    assert prompts(store, rollout.id) == ["caf\ufffd", "see"]


@pytest.mark.parametrize("name", [f"rollout-2026-01-01T00-00-00-{uid(1)}.jsonl", "parent.jsonl"])
def test_a_reference_whose_path_still_holds_is_followed_out_of_the_home(store, home, name):
    parent = Rollout(home, 1).turns("a", "b")
    moved = parent.path.rename(home.parent / name)
    child = Rollout(home, 2).line("fork_reference", rollout_path=str(moved), nth_user_message=1)
    rows = imported(store, child.turns("c").path)
    assert [(row["threadId"], row["warnings"]) for row in rows] == [(child.id, []), (parent.id, [])]
    assert prompts(store, child.id) == ["a", "c"]
    assert store.info(child.id).summary.header.forked_from_id == parent.id


def test_a_cut_keeps_a_compaction_that_stands_just_before_the_prompt(store, home):
    parent = Rollout(home, 1).turns("a").event("task_started", turn_id=uid(7))
    parent.line("compacted", message="in short").ask("b").answer("re: b").event("task_complete")
    child = Rollout(home, 2, parent, 1).turns("c")
    imported(store, home)
    summary, *rest = told(store, child.id)
    assert ("in short" in summary, rest) == (True, ["c", "re: c"])
    assert prompts(store, child.id) == ["a", "c"]


@pytest.mark.parametrize("nth", [None, "1", -1])
def test_a_reference_without_a_count_says_so(store, home, nth):
    child = Rollout(home, 2, Rollout(home, 1).turns("a"), nth).turns("b")
    assert "has no count" in imported(store, child.path)[0]["warnings"][0]
    assert prompts(store, child.id) == ["b"]


def test_a_turns_usage_has_each_of_its_responses_and_no_repeated_count(store, tmp_path):
    rollout = Rollout(tmp_path / "codex", 1)
    for counts in ([(10, 10), (20, 30), (20, 30)], [(20, 30), (40, 70), (5, 70)]):
        rollout.begin("go").answer("done")
        for last, total in counts:  # one that adds nothing is a repeat, or an estimate
            info = {"last_token_usage": {"total_tokens": last}}
            rollout.event("token_count", info=info | {"total_token_usage": {"total_tokens": total}})
        rollout.event("task_complete")

    imported(store, rollout.path)

    assert [turn.usage.total for turn in turns(store, rollout.id)] == [30, 40]
