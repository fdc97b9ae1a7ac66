"""Files that release 0.1.0 misread, in a new home and in the one that it made of them."""

import json
import subprocess

import pytest

from tests.support.imports import (
    SAMPLES,
    Rollout,
    Session,
    command,
    exchanges,
    expected,
    files_in,
    imported,
    items,
    prompts,
    sample,
    told,
)
from tests.support.stored import STORED
from threadfork.history.context import model_context
from threadfork.history.items import AgentMessage

MISREAD = SAMPLES / "misread"
PATCH, SEARCH, EDITOR, PARENT, AGENT = (f"01900000-0000-7000-8000-{n:012}" for n in range(1, 6))
RESET, _, ENVELOPES, MIRROR = (f"00000000-0000-4000-8000-{n:012}" for n in range(1, 5))


@pytest.fixture
def old_home(store):
    store.home.mkdir(exist_ok=True)
    archive = STORED / "0.1.0-imports/home.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "--no-same-owner", "-C", store.home], check=True)


def assert_read_right(store, rows, own):
    """`own` holds the prompts that the user added to three of the threads."""

    def said(thread_id):
        answers = [i.text for i in items(store, thread_id) if isinstance(i, AgentMessage)]
        added = len(own) if thread_id == ENVELOPES else 0
        asked = prompts(store, thread_id)
        return {"prompts": asked[: len(asked) - added], "answers": answers[: len(answers) - added]}

    for folder in MISREAD.glob("openclaw-*"):
        found = [said(row["threadId"]) for row in rows if folder.name in row["path"]]
        threads = json.loads((folder / "expected.json").read_bytes())["threads"]
        assert sorted(found, key=str) == sorted(threads, key=str)
    assert [row["branchThreadIds"] for row in rows] == [[]] * 10
    changes = [item for item in items(store, PATCH) if item.type == "file_change"]
    assert [(each.status, each.edits[0].path) for each in changes] == [
        ("failed", "/srv/garden/beds"),
        ("completed", "/srv/garden/beds"),
    ]
    assert items(store, SEARCH)[1].queries == ("last frost date",)
    assert store.info(EDITOR).preview == "Sort the beds."
    assert "Open tabs" in told(store, EDITOR)[0]
    assert store.info(AGENT).summary.header.parent_thread_id == PARENT
    assert [prompts(store, each)[1:] for each in (PATCH, AGENT)] == [own, own]
    assert prompts(store, ENVELOPES)[2:] == own
    stored = files_in(store.home)
    assert {row["status"] for row in imported(store, MISREAD)} == {"unchanged"}
    assert files_in(store.home) == stored


def test_each_file_reads_right(store):
    assert_read_right(store, imported(store, MISREAD), [])


@pytest.mark.usefixtures("old_home")
def test_importing_again_mends_the_threads_and_keeps_the_users_turns(store):
    (false_fork,) = (each.id for each in store.family(MIRROR) if each.id != MIRROR)
    before, own_turn = files_in(store.home), exchanges(store, PATCH)[-1]
    planned = imported(store, MISREAD, "--dry-run")
    assert files_in(store.home) == before
    rows = imported(store, MISREAD)
    assert [row["status"] for row in rows] == [row["status"] for row in planned]
    assert_read_right(store, rows, ["mine"])
    assert exchanges(store, PATCH)[-1] == own_turn
    assert prompts(store, RESET) == ["When do I sow leeks?"]
    assert store.info(false_fork).archived


@pytest.mark.usefixtures("old_home")
def test_threads_that_were_read_right_are_left_alone_and_can_grow(store, tmp_path):
    before, folder = files_in(store.home), sample("pi", tmp_path)
    rows = imported(store, folder, SAMPLES / "codex-paginated")
    assert {row["status"] for row in rows} == {"unchanged"}
    assert files_in(store.home) == before
    (row,) = (row for row in rows if row["branchThreadIds"])
    for text in ("more", "again"):
        with open(row["path"], "a") as file:
            entry = {"type": "message", "id": text, "message": {"role": "user", "content": text}}
            print(json.dumps(entry), file=file)
        assert imported(store, row["path"]) == [row | {"status": "updated"}]
    (thread,) = (each for each in expected("pi") if each["id"] == row["threadId"])
    asked = [turn["user"] for turn in thread["turns"]]
    assert prompts(store, row["threadId"]) == [*asked, "more", "again"]
    (data,) = (data for path, data in files_in(store.home).items() if thread["id"] in path.name)
    assert b'"revert"' not in data


def test_the_summary_counts_each_kind_that_was_passed_over(store, tmp_path):
    rollout = Rollout(tmp_path / "codex", 1).turns("a").event("hologram").event("hologram")
    rollout.line("world_state").path.write_bytes(rollout.path.read_bytes() + b"torn")
    (row,) = imported(store, rollout.path)
    assert row["passedOver"] == {"hologram": 2, "world_state": 1, "damaged record": 1}
    printed = command(store.home, "import", rollout.path)
    assert "Passed over: hologram (2), world_state (1), damaged record (1)." in printed.stdout
    assert "`hologram`" in printed.stderr


def test_a_search_shows_once_and_a_rollout_needs_no_header(store, tmp_path):
    rollout, action = Rollout(tmp_path / "codex", 1).begin("a"), {"query": "leeks"}
    rollout.event("web_search_end", query="leeks", action=action)
    rollout.item("web_search_call", action=action)
    rollout.call("1", "exec_command", '{"cmd": "rm x"}', "exec command rejected by user")
    rollout.path.write_bytes(rollout.path.read_bytes().partition(b"\n")[2])
    assert "first line" in imported(store, rollout.path)[0]["warnings"][0]
    _, search, refused = items(store, rollout.id)
    assert (search.queries, refused.status) == (("leeks",), "declined")


def test_codexs_newer_lines_and_a_command_that_fails_after_its_call(store, tmp_path):
    rollout = Rollout(tmp_path / "codex", 1, source={"subagent": "review"}).begin("a")
    rollout.event("item_completed", item={"type": "Extension", "kind": "web.search", "query": "q"})
    frame = "Wall time: 1 seconds\nProcess {}\nOutput:\n"
    rollout.call("1", "exec_command", '{"cmd": "make"}', frame.format("running with session ID 7"))
    rollout.call("2", "write_stdin", '{"session_id": 7}', frame.format("exited with code 2"))
    rollout.item("agent_message", author="/root/one", content=[{"text": "first report"}])
    rollout.line("inter_agent_communication", author="/root/two", content="second report")
    assert imported(store, rollout.path)[0]["warnings"] == []
    _, search, run, _ = items(store, rollout.id)
    assert search.queries == ("q",)
    assert (run.command, run.status, run.exit_code) == ("make", "failed", 2)
    assert told(store, rollout.id)[-2:] == ["first report", "second report"]
    assert store.info(rollout.id).archived


def test_openclaws_path_skips_side_entries_lost_targets_and_what_a_reset_ended(store, tmp_path):
    session = Session(tmp_path / "claw", 1, version=4).turns("old")
    before_reset = session.leaf
    session.entry("reset").turns("a").entry("leaf", targetId="gone")
    session.entry("message", appendMode="side", message={"role": "user", "content": "side"})
    session.turns("b").say("assistant", "re: b", openclawDeliveryMirror={"kind": "channel-final"})
    session.leaf = before_reset
    (row,) = imported(store, session.turns("c").path)
    assert told(store, session.id) == ["a", "re: a", "b", "re: b", "c", "re: c"]
    assert [prompts(store, each) for each in row["branchThreadIds"]] == [["old"]]


def test_a_backup_does_not_stand_in_for_its_session_even_if_it_is_longer(store, tmp_path):
    session = Session(tmp_path / "claw", 1)
    header = session.path.read_text()
    backup = session.turns("a", "b").path.rename(session.path.with_suffix(".jsonl.bak-7-1"))
    session.path.write_text(header)
    (row,) = imported(store, session.turns("c").path.parent)
    assert (prompts(store, session.id), backup.name in row["warnings"][0]) == (["c"], True)


@pytest.mark.parametrize(
    "envelope",
    [
        "[Tue 2026-03-03 09:00 UTC] {}",
        "[Telegram Ann id:7 +2m 2026-03-03 09:00 UTC] {}\n[message_id: 5]",
        "Delivery: to send a message, use the `message` tool.\n\n[Tue 2026-03-03 09:00 UTC] {}",
        "[Chat messages since your last reply - for context]\nBo: hi\n\n"
        "[Current message - respond to this]\n{}",
        "System: [2026-03-03 09:00:00 UTC] Exec finished\n\nSender: ⟦openclaw:ctx⟧\n"
        "```json\n{{}}\n```\n\n{}",
    ],
)
def test_an_envelope_is_no_part_of_the_prompt(store, tmp_path, envelope):
    session = Session(tmp_path / "pi", 1).say("user", envelope.format("[x] Prune.\n\nNow."))
    imported(store, session.path)
    assert prompts(store, session.id) == ["[x] Prune.\n\nNow."]


def test_a_context_edit_rewords_or_hides_a_tool_call(store, tmp_path):
    def call(call_id, path):
        return {"type": "toolCall", "id": call_id, "name": "read", "arguments": {"path": path}}

    session = Session(tmp_path / "pi", 1).say("user", "a")
    target = session.say("assistant", [call("1", "secret"), call("2", "gone")]).leaf
    session.say("toolResult", "one", toolCallId="1").say("toolResult", "two", toolCallId="2")
    content = [{"type": "text", "text": "Looking."}, call("1", "public")]
    session.turns("b").entry("context_edit", targetId=target, replacement={"content": content})
    imported(store, session.path)
    assert told(store, session.id) == ["a", "Looking.", "read", "one", "b", "re: b"]
    assert model_context(store.history(session.id)[0], "")[2].arguments == '{"path":"public"}'
    assert items(store, session.id)[1].arguments == {"path": "secret"}
