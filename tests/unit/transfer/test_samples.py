"""Files that Codex and pi wrote, and what those programs read back from them."""

import codecs
import json
from hashlib import sha256

import pytest

from tests.support.imports import (
    SAMPLES,
    exchanges,
    expected,
    files_in,
    imported,
    items,
    sample,
    turns,
)

FOLDERS = ["pi", *sorted(path.name for path in SAMPLES.glob("codex-*"))]
SAVED = {
    "bom-crlf": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n \n")).rstrip().encode(),
}


def reading(store, thread_id):
    info = store.info(thread_id)
    return {
        "id": thread_id,
        "name": info.summary.name,
        "archived": info.archived,
        "forkedFromId": info.summary.header.forked_from_id,
        "turns": exchanges(store, thread_id),
    }


@pytest.mark.parametrize("name", FOLDERS)
def test_a_sample_reads_as_its_program_reads_it_and_is_imported_once(store, name):
    rows, threads = imported(store, SAMPLES / name), expected(name)
    assert sorted((row["threadId"], row["status"]) for row in rows) == sorted(
        (thread["id"], "imported") for thread in threads
    )
    assert [reading(store, thread["id"]) for thread in threads] == threads
    stored = files_in(store.home)
    assert imported(store, SAMPLES / name) == [row | {"status": "unchanged"} for row in rows]
    assert files_in(store.home) == stored


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("codex-paginated", "c3b16dd92426d5ea"),
        ("codex-legacy", "812055e991323aba"),
        ("pi", "7d6065cba172725e"),
    ],
)
def test_the_keys_by_which_a_home_knows_imported_turns_stay_the_same(store, name, digest):
    """If they must change, raise `READING` too, so that imported threads are compared anew."""
    rows = imported(store, SAMPLES / name)
    keys = sorted(store.info(row["threadId"]).summary.origin["key"] for row in rows)
    assert sha256(" ".join(keys).encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize("name", FOLDERS)
def test_an_inherited_turn_is_stored_once(store, name):
    imported(store, SAMPLES / name)
    lines = (line for data in files_in(store.home).values() for line in data.splitlines())
    starts = [json.loads(line)["turn"] for line in lines if b'"turn_started"' in line]
    assert len(starts) == len(set(starts)) > 3


@pytest.mark.parametrize("name", ["codex-paginated", "pi"])
@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_alike_however_it_was_saved(store, tmp_path, name, how):
    folder = sample(name, tmp_path)
    for path, data in files_in(folder).items():
        path.write_bytes(SAVED[how](data.decode()))
    rows = imported(store, folder)
    assert [reading(store, thread["id"]) for thread in expected(name)] == expected(name)
    again = imported(store, SAMPLES / name)
    assert {row["status"] for row in again} == {"unchanged"}
    assert [row["warnings"] for row in rows] == [row["warnings"] for row in again]


@pytest.mark.parametrize("name", ["codex-paginated-zst", "codex-legacy", "pi"])
def test_each_file_can_be_imported_alone_and_children_first(store, name):
    paths = (path for path in files_in(SAMPLES / name) if path.name != "session_index.jsonl")
    threads = {thread["id"]: thread for thread in expected(name)}
    for path in sorted(paths, key=lambda path: path.name, reverse=True):
        thread_id = imported(store, path)[0]["threadId"]
        assert reading(store, thread_id) == threads[thread_id]
    assert {row["status"] for row in imported(store, SAMPLES / name)} == {"unchanged"}


@pytest.mark.parametrize("name", ["codex-paginated", "codex-legacy", "codex-0.114"])
def test_calls_reasoning_images_times_and_tokens_come_along(store, name):
    imported(store, SAMPLES / name)
    thread_id = expected(name)[0]["id"]
    by_type = {item.type: item for item in items(store, thread_id)}
    run = by_type["command_run"]
    assert (run.command, run.cwd, run.exit_code) == ("cat soup.txt", "/home/user/project", 0)
    assert run.output.text == "leek\npotato\ncrème fraîche\n"
    assert by_type["reasoning"].summary == ("Six over four is 1.5.",)
    third = turns(store, thread_id)[2]
    assert [part.type for part in third.items[0].item.parts] == ["text", "image"]
    info = store.info(thread_id)
    assert info.preview == "What is in soup.txt?"
    assert info.summary.tally.tokens.total.total == 711
    created = info.summary.header.created_at_ms
    assert abs(created - int(thread_id.replace("-", "")[:12], 16)) < 100  # a UUIDv7's own time
    assert created < third.started_at_ms < info.summary.updated_at_ms < created + 3000
