"""Sources whose turns and entries are too many to hold."""

import sqlite3
import tracemalloc

import pytest

from tests.support.imports import (
    Rollout,
    Session,
    command,
    imported,
    prompts,
)
from threadfork import limits


def test_an_entry_finds_a_parent_far_back(store, tmp_path):
    session = Session(tmp_path / "pi", 1).turns("a")
    early = session.leaf
    session.turns(*"bcdef").leaf = early
    (row,) = imported(store, session.turns("g").path)
    assert (prompts(store, session.id), row["warnings"]) == (["a", "g"], [])
    assert [prompts(store, each) for each in row["branchThreadIds"]] == [[*"abcdef"]]


def test_a_later_import_refers_to_turns_in_any_note_of_keys(store, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_KEYS_PER_NOTE", 2)
    parent = Rollout(tmp_path / "codex", 1).turns(*"abcde")
    imported(store, parent.path)
    for nth in (1, 3, 5):
        child = Rollout(tmp_path / "codex", 10 + nth, parent.turns("more"), nth).turns("own")
        imported(store, child.path)
        assert prompts(store, child.id) == [*"abcde"[:nth], "own"]
        assert next(store.home.rglob(f"*{child.id}.jsonl")).read_text().count("re: ") == 1


@pytest.mark.parametrize("kind", [Rollout, Session])
def test_memory_does_not_grow_with_the_turns(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(limits, "IMPORT_KEYS_PER_NOTE", 32)
    monkeypatch.setattr(limits, "STAGED_SMALL_BYTES", 1000)

    def peak(length):
        source = kind(tmp_path / "sources", length).turns(*["a" * 1000] * length)
        tracemalloc.start()
        try:
            assert command(tmp_path / f"home{length}", "import", source.path).exit_code == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(4)  # loads the modules
    assert peak(400) - peak(150) < 250 * 600  # the lists of free tuples in Python take up to 300


def test_a_temporary_folder_that_is_full_is_named(store, tmp_path, monkeypatch):
    connect = sqlite3.connect

    def with_little_room(path, **options):
        connection = connect(path, **options)
        if path == "":
            connection.execute("PRAGMA max_page_count = 4")
        return connection

    monkeypatch.setattr(sqlite3, "connect", with_little_room)
    (row,) = imported(store, Rollout(tmp_path / "codex", 1).turns("a" * 100_000).path)
    assert (row["status"], "TMPDIR" in row["error"]) == ("failed", True)
