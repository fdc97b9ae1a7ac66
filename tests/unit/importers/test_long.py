"""Sources whose turns and entries are too many to hold."""

import tempfile
import tracemalloc
from contextlib import closing

import pytest

from tests.support.imports import (
    SAMPLES,
    Rollout,
    Session,
    command,
    imported,
    prompts,
    told,
    turns,
)
from threadfork import limits
from threadfork.store.store import Store


def hold(monkeypatch, rows):
    """Set aside whatever is more than so many rows."""
    monkeypatch.setattr(limits, "IMPORT_PAGE_ROWS", rows)
    monkeypatch.setattr(limits, "IMPORT_RECENT_KEYS", rows)
    monkeypatch.setattr(limits, "IMPORT_SCRATCH_BYTES", 100 * rows)
    monkeypatch.setattr(limits, "IMPORT_PAGES_AT_HAND", 2)
    monkeypatch.setattr(limits, "IMPORT_BLOCK_BYTES", 100 * rows)


def threads(store, path):
    ids = [i for row in imported(store, path) for i in (row["threadId"], *row["branchThreadIds"])]
    return [(turns(store, i), told(store, i), store.info(i).summary.header.inherits) for i in ids]


@pytest.mark.parametrize("name", ["codex-0.114", "codex-paginated", "pi"])
def test_what_was_set_aside_reads_as_what_was_held(store, tmp_path, monkeypatch, name):
    held = threads(store, SAMPLES / name)
    hold(monkeypatch, 2)
    with closing(Store(tmp_path / "other")) as other:
        assert threads(other, SAMPLES / name) == held


def test_an_entry_finds_a_parent_that_was_set_aside(store, tmp_path, monkeypatch):
    hold(monkeypatch, 2)
    session = Session(tmp_path / "pi", 1).turns("a")
    early = session.leaf
    session.turns(*"bcdef").leaf = early
    (row,) = imported(store, session.turns("g").path)
    assert (prompts(store, session.id), row["warnings"]) == (["a", "g"], [])
    assert [prompts(store, each) for each in row["branchThreadIds"]] == [[*"abcdef"]]


def test_a_later_import_refers_to_turns_in_any_note_of_keys(store, tmp_path, monkeypatch):
    hold(monkeypatch, 2)
    parent = Rollout(tmp_path / "codex", 1).turns(*"abcde")
    imported(store, parent.path)
    for nth in (1, 3, 5):
        child = Rollout(tmp_path / "codex", 10 + nth, parent.turns("more"), nth).turns("own")
        imported(store, child.path)
        assert prompts(store, child.id) == [*"abcde"[:nth], "own"]
        assert next(store.home.rglob(f"*{child.id}.jsonl")).read_text().count("re: ") == 1


@pytest.mark.parametrize("kind", [Rollout, Session])
def test_memory_does_not_grow_with_the_turns(tmp_path, monkeypatch, kind):
    hold(monkeypatch, 32)
    monkeypatch.setattr(limits, "STAGED_SMALL_BYTES", 1000)

    def peak(length):
        source = kind(tmp_path / "sources", length).turns(*"a" * length)
        tracemalloc.start()
        try:
            assert command(tmp_path / f"home{length}", "import", source.path).exit_code == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(4)  # loads the modules
    assert peak(400) - peak(150) < 250 * 200


def test_a_temporary_folder_that_cannot_be_written_is_named(store, tmp_path, monkeypatch):
    hold(monkeypatch, 2)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    (row,) = imported(store, Rollout(tmp_path / "codex", 1).turns(*"abcde").path)
    assert (row["status"], "TMPDIR" in row["error"]) == ("failed", True)
