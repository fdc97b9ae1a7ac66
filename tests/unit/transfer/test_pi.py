"""The parts of pi's and OpenClaw's format that `expected.json` does not show."""

import pytest

from tests.support.imports import (
    SAMPLES,
    Script,
    Session,
    exchanges,
    expected,
    imported,
    items,
    prompts,
    told,
    turns,
    uid,
)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "pi"


def test_the_samples_keep_their_branches_tools_and_compactions(store):
    rows = {row["threadId"]: row for row in imported(store, SAMPLES / "pi")}
    _, _, cat, sums, seeds, _, bins = (thread["id"] for thread in expected("pi"))
    (branch,) = rows[cat]["branchThreadIds"]
    assert prompts(store, branch) == ["Name my cat.", "Calm."]
    assert store.info(branch).summary.header.forked_from_id == cat
    assert "Calm names were tried." in told(store, cat)[2]
    summary, *rest = told(store, sums)
    assert summary.endswith("Sums so far gave four.")
    assert rest == ["Times three?", "Twelve.", "Minus five?", "Seven."]
    assert store.checkpoints(sums, None, 25).entries[0].compacted.tokens_before == 220
    assert store.info(sums).summary.tally.tokens.total.total == 330
    calls = [(i.type, i.status) for i in items(store, seeds) if hasattr(i, "status")]
    assert calls == [
        ("command_run", "completed"),
        ("external_call", "failed"),
        ("command_run", "completed"),
    ]
    assert told(store, seeds)[-2:] == ["Water the plants.", "List every variety."]
    assert turns(store, seeds)[-1].status == "interrupted"
    assert rows[bins]["warnings"][0].startswith("Skipped 4 lines")


def test_a_change_of_branch_moves_the_thread_and_keeps_the_old_branch(store, folder):
    session = Session(folder, 1).turns("a")
    fork_at = session.leaf
    session.turns("b")
    imported(store, folder)
    session.leaf = fork_at
    session.turns("c")
    session.leaf, current = None, session.leaf
    session.turns("another root")
    session.leaf = current
    session.entry("label", label="here")
    (row,) = imported(store, folder)
    assert (row["status"], prompts(store, session.id)) == ("updated", ["a", "c"])
    branches = [prompts(store, each) for each in row["branchThreadIds"]]
    assert branches == [["a", "b"], ["another root"]]
    assert imported(store, folder) == [row | {"status": "unchanged"}]


def test_version_1_keeps_by_index_and_is_the_same_once_pi_has_rewritten_it(store, folder):
    old = Script(folder / "1.jsonl").write(type="session", id=uid(1))
    for text in "ab":
        old.write(type="message", message={"role": "user", "content": text})
        reply = {"role": "assistant", "content": f"re: {text}", "stopReason": "stop"}
        old.write(type="message", message=reply)
    old.write(type="compaction", summary="gist", timestamp=1, firstKeptEntryIndex=3)
    imported(store, folder)
    assert told(store, uid(1))[1:] == ["b", "re: b"]
    old.path.unlink()
    session = Session(folder, 1).turns("a").say("user", "b")
    kept = session.leaf
    session.say("assistant", "re: b")
    session.entry("compaction", summary="gist", timestamp=1, firstKeptEntryId=kept)
    assert imported(store, folder)[0]["status"] == "unchanged"


def test_ids_that_are_no_uuids_stay_apart_and_keep_their_lineage(store, folder):
    parent = Session(folder, 1, id="main").turns("a")
    Session(folder, 2, id="main").turns("b")
    child = Session(folder, 3, id="../x", parentSession=r"C:\gone\1.jsonl", cwd=r"C:\p").turns("c")
    child.path.rename(folder / "3.jsonl.reset.2026-01-01")
    rows = imported(store, folder)
    assert [row["sourceId"] for row in rows] == ["main", "main", "../x"]
    assert [prompts(store, row["threadId"]) for row in rows] == [["a"], ["b"], ["c"]]
    info = store.info(rows[2]["threadId"])
    assert (info.summary.header.forked_from_id, info.archived) == (rows[0]["threadId"], True)
    assert info.brief_settings.cwd.startswith("/")
    assert imported(store, parent.path)[0]["status"] == "unchanged"


def test_of_two_files_with_one_id_the_larger_is_read_and_the_other_is_named(store, folder):
    older = Session(folder / "backup", 1).turns("a")
    Session(folder / "latest", 1).turns("a", "b")
    (row,) = imported(store, folder)
    assert prompts(store, older.id) == ["a", "b"]
    assert str(older.path) in row["warnings"][0]


def test_a_torn_line_in_the_middle_loses_only_itself(store, folder):
    session = Session(folder, 1).turns("a", "b", "c")
    session.path.write_text(session.path.read_text().replace('"re: b"', '"re: b'))
    (row,) = imported(store, folder)
    assert [each["agent"] for each in exchanges(store, session.id)] == [["re: a"], [], ["re: c"]]
    assert (len(row["warnings"]), row["branchThreadIds"]) == (2, [])


def test_an_entry_of_an_unknown_kind_is_named_and_keeps_the_path_whole(store, folder):
    session = Session(folder, 1).turns("a").entry("hologram").entry("label").turns("b")
    assert ["`hologram`" in each for each in imported(store, folder)[0]["warnings"]] == [True]
    assert prompts(store, session.id) == ["a", "b"]


def test_a_compaction_before_a_retry_stays_in_its_turn(store, folder):
    session = Session(folder, 1).say("user", "a").say("assistant", [], stopReason="error")
    session.entry("compaction", summary="gist").say("assistant", "done")
    imported(store, folder)
    assert exchanges(store, session.id) == [{"user": "a", "agent": ["done"]}]
    assert [turn.status for turn in turns(store, session.id)] == ["completed"]


def test_a_context_edit_changes_only_what_the_model_is_told(store, folder):
    call = {"type": "toolCall", "id": "c", "name": "read", "arguments": {}}
    session = Session(folder, 1).say("user", "a").say("assistant", [call])
    session.say("toolResult", "long", toolCallId="c")
    session.entry("context_edit", targetId=session.leaf, replacement={"content": "short"})
    assert imported(store, folder)[0]["warnings"] == []
    assert told(store, session.id) == ["a", "read", "short"]
    assert items(store, session.id)[1].parts[0].text == "long"
    prompt = session.say("user", "secret").leaf
    answer = session.say("assistant", "wrong").leaf
    session.turns("b").entry("context_edit", targetId=prompt, replacement=None)
    for content in ("first try", "right"):
        session.entry("context_edit", targetId=answer, replacement={"content": content})
    assert imported(store, folder)[0]["warnings"] == []
    assert told(store, session.id) == ["a", "read", "short", "right", "b", "re: b"]
    assert exchanges(store, session.id)[1] == {"user": "secret", "agent": ["wrong"]}


@pytest.mark.parametrize(
    ("first", "kept"), [("prompt", ["b", "re: b"]), ("label", ["re: b"]), ("elsewhere", [])]
)
def test_a_compaction_keeps_only_from_an_entry_on_its_path(store, folder, first, kept):
    session = Session(folder, 1).turns("a")
    fork_at, ids = session.leaf, {"elsewhere": session.say("user", "left").leaf}
    session.leaf = fork_at
    ids |= {"prompt": session.say("user", "b").leaf, "label": session.entry("label").leaf}
    session.say("assistant", "re: b").entry("compaction", summary="S", firstKeptEntryId=ids[first])
    imported(store, folder)
    assert told(store, session.id)[1:] == kept


def test_a_turns_usage_has_each_of_its_responses(store, tmp_path):
    session = Session(tmp_path / "pi", 1).say("user", "go")
    for given in (10, 20):
        session.say("assistant", "more", usage={"input": given, "output": 1})

    imported(store, session.path)

    assert [turn.usage.total for turn in turns(store, session.id)] == [32]
