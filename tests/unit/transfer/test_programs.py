"""What Claude Code, opencode and OpenClaw's gateway wrote, and what they read back from it."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.imports import (
    SAMPLES,
    Script,
    exchanges,
    expected,
    files_in,
    imported,
    items,
    prompts,
    sample,
    told,
    turns,
    uid,
)


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def thread_ids(rows):
    return {row["sourceId"]: row["threadId"] for row in rows}


@pytest.mark.parametrize("name", ["claude-code", "opencode", "openclaw-sqlite"])
def test_a_sample_reads_as_its_program_reads_it_and_is_stored_once(store, name):
    sources = everything_in(SAMPLES / name)
    rows, right = (
        imported(store, SAMPLES / name),
        json.loads(sources[SAMPLES / name / "expected.json"]),
    )
    ids, agents = thread_ids(rows), [each for each in right["others"] if each["id"]]
    assert ids.keys() == {each["id"] for each in (*right["threads"], *agents)}
    assert [(row["status"], row["warnings"]) for row in rows] == [("imported", [])] * len(ids)
    for thread in right["threads"]:
        info = store.info(ids[thread["id"]])
        facts = info.summary.name, info.archived, info.summary.header.forked_from_id
        assert facts == (thread["name"], thread["archived"], thread["forkedFromId"])
        assert exchanges(store, info.id) == thread["turns"]
    for agent in agents:
        assert store.info(ids[agent["id"]]).summary.header.parent_thread_id == ids[agent["of"]]
        assert exchanges(store, ids[agent["id"]]) == agent["turns"]

    (bread,) = (ids[each["id"]] for each in right["threads"] if each["name"] == "Sauerteig 🍞")
    counted, missing, *_ = (item for item in items(store, bread) if item.type == "command_run")
    assert (counted.command, counted.status) == ("wc -l rye.txt", "completed")
    assert (missing.status, missing.exit_code, missing.output.text[:4]) == ("failed", 1, "cat:")
    ((edit,),) = (item.edits for item in items(store, bread) if item.type == "file_change")
    assert edit.diff == "@@ -1,3 +1,3 @@\n flour 500\n water 350\n-salt 9\n+salt 10\n"
    assert "The user bakes rye bread" in told(store, bread)[0]

    stored = files_in(store.home)
    assert sum(data.count(b"Raise the salt to 10.") for data in stored.values()) == 1
    assert sum(data.count(b"Count first.") for data in stored.values()) == 1 + (name == "opencode")
    assert imported(store, SAMPLES / name) == [row | {"status": "unchanged"} for row in rows]
    assert (files_in(store.home), everything_in(SAMPLES / name)) == (stored, sources)


def test_claude_codes_side_files_and_rewinds_come_with_one_named_file(store, tmp_path):
    folder = sample("claude-code", tmp_path)
    (path,) = folder.rglob("65c18a94*.jsonl")
    (row,) = imported(store, path)
    (side_file,) = folder.rglob("tool-results/*")
    (run,) = (item for item in items(store, row["threadId"]) if item.type == "command_run")
    assert run.output.text == side_file.read_text()
    assert prompts(store, *row["branchThreadIds"])[-1] == "And a biga?"
    side_file.unlink()
    assert imported(store, path)[0]["status"] == "unchanged"
    session, agent = imported(store, *folder.rglob("6eb6d5da*.jsonl"))
    assert store.info(agent["threadId"]).summary.header.parent_thread_id == session["threadId"]


def test_claude_codes_parallel_results_make_no_branch_in_any_order(store, tmp_path):
    script = Script(tmp_path / f"{uid(1)}.jsonl")

    def line(kind, own, parent, *content, **message):
        script.write(type=kind, uuid=own, parentUuid=parent, message={"content": content} | message)

    line("user", "p", None, {"text": "<ide_opened_file>x</ide_opened_file>"}, {"text": "go"})
    for own, parent in ("ap", "ba"):
        line("assistant", own, parent, {"type": "tool_use", "id": own, "name": own}, id="m")
    for call in "ba":
        result = {"type": "tool_result", "tool_use_id": call, "content": f"of {call}"}
        line("user", f"r{call}", call, result)
        script.write(type="progress", uuid=f"x{call}", parentUuid="p")
    queued = {"type": "queued_command", "prompt": "faster"}
    script.write(type="attachment", uuid="q", parentUuid="rb", attachment=queued)
    line("assistant", "z", "q", {"type": "text", "text": "done"}, id="n")
    only_command = {"content": "<command-name>/exit</command-name>"}
    Script(tmp_path / f"{uid(2)}.jsonl").write(type="user", uuid="e", message=only_command)
    (row,) = imported(store, tmp_path)
    assert told(store, uid(1))[1:] == ["go", "a", "b", "of a", "of b", "faster", "done"]
    assert (row["branchThreadIds"], len(turns(store, uid(1)))) == ([], 1)
    assert prompts(store, uid(1)) == ["go", "faster"]


def test_a_database_is_read_with_its_log_while_its_program_runs(store, tmp_path):
    folder, session_id = sample("opencode", tmp_path), expected("opencode")[2]["id"]
    thread_id = thread_ids(imported(store, folder))[session_id]
    with closing(sqlite3.connect(folder / "opencode.db", isolation_level=None)) as running:
        running.execute("UPDATE session SET revert = NULL WHERE id = ?", (session_id,))
        running.execute("BEGIN IMMEDIATE")
        assert [row["status"] for row in imported(store, folder)].count("updated") == 1
        assert prompts(store, thread_id)[-2:] == ["And a biga?", "And a levain?"]
        copy = shutil.copytree(folder, tmp_path / "copy")
    for gone in ("nothing", "opencode.db-shm"):  # as a crash or a backup leaves it
        (copy / gone).unlink(missing_ok=True)
        files = everything_in(copy)
        assert {row["status"] for row in imported(store, copy)} == {"unchanged"}
        assert everything_in(copy) == files


def test_an_output_that_opencode_cleared_is_shown_but_changes_no_turn(store, tmp_path):
    path, session_id = sample("opencode", tmp_path) / "opencode.db", expected("opencode")[1]["id"]
    clear = "UPDATE part SET data = json_set(data, '$.state.time.compacted', ?) WHERE data LIKE ?"
    for at_ms, status in ((1, "imported"), (None, "unchanged")):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(clear, (at_ms, '%"callID"%'))
        rows = imported(store, path)
        assert {row["status"] for row in rows} == {status}
    thread_id = thread_ids(rows)[session_id]
    sent, shown = str(told(store, thread_id)), str(items(store, thread_id))
    assert ("cat: oat.txt" in shown, "cat: oat.txt" in sent) == (True, False)
    assert "dropped to save room" in sent


def test_opencodes_json_folders_hold_the_same_threads_as_its_database(store, tmp_path):
    def save(path, value):
        (path := tmp_path / f"storage/{path}.json").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value, indent=2))

    with closing(sqlite3.connect(sample("opencode", tmp_path) / "opencode.db")) as database:
        columns = "id, title, directory, parent_id, revert, time_created, time_archived"
        query = f"SELECT {columns} FROM session WHERE id IN (SELECT session_id FROM message)"
        for own, title, cwd, parent, revert, created, archived in database.execute(query):
            facts = {"id": own, "title": title, "directory": cwd, "parentID": parent}
            times, revert = {"created": created, "archived": archived}, json.loads(revert or "{}")
            save(f"session/global/{own}", facts | {"time": times, "revert": revert})
        for table, owner in (("message", "session_id"), ("part", "message_id")):
            for own, of, data in database.execute(f"SELECT id, {owner}, data FROM {table}"):
                save(f"{table}/{of}/{own}", json.loads(data) | {"id": own})
    ids = thread_ids(imported(store, tmp_path / "storage"))
    threads = expected("opencode")[:5]
    assert [exchanges(store, ids[t["id"]]) for t in threads] == [t["turns"] for t in threads]
    rows = imported(store, tmp_path / "storage", tmp_path / "opencode")
    assert sorted(row["status"] for row in rows) == ["imported", *["unchanged"] * 6]


def test_an_openclaw_rewind_moves_the_thread_although_its_id_changes(store, tmp_path):
    folder, (main, fork, *_) = sample("openclaw-sqlite", tmp_path), expected("openclaw-sqlite")
    (path,) = folder.glob("agents/main/agent/*.sqlite")
    rewound = path.read_bytes()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM transcript_events WHERE session_id = ?", (main["id"],))
    rows = imported(store, path)
    first_id = store.info(fork["id"]).summary.header.forked_from_id
    assert prompts(store, first_id)[-1] == "Should I add sugar?"
    path.write_bytes(rewound)
    again = imported(store, path)
    assert sorted(thread_ids(again).values()) == sorted(thread_ids(rows).values())
    assert exchanges(store, first_id) == main["turns"]
    (before_reset,) = next(r for r in rows if r["sourceId"][:4] == "666b")["branchThreadIds"]
    assert prompts(store, before_reset) == ["Name my bakery."]
