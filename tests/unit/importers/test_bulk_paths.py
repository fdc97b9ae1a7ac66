"""The faster ways in which an import reads and writes give what the plain ones would."""

import errno
import json
import os
import tempfile
import threading
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.imports import SAMPLES, Rollout, imported
from threadfork import limits
from threadfork.history.lines import plain_heads, record_head
from threadfork.importers.jsonl import Reader
from threadfork.store import disk, staging


@given(st.lists(st.integers(0, 90), max_size=6), st.integers(1, 40), st.booleans(), st.data())
def test_lines_do_not_depend_on_the_size_of_a_block(lengths, block, ended, data):
    text, lines = b"", []
    for number, length in enumerate(lengths, 1):
        start, value = len(text), {"text": "x" * length}
        text += json.dumps(value).encode() + b"\n" * (ended or number < len(lengths))
        lines.append((start, len(text), value))
    some = lines[data.draw(st.slices(len(lines)).map(lambda s: slice(s.start, s.stop)))]
    with (
        tempfile.NamedTemporaryFile(buffering=0) as file,
        patch.object(limits, "IMPORT_BLOCK_BYTES", block),
        closing(Reader(lambda _: None)) as reader,
    ):
        file.write(text)
        assert list(reader.lines(Path(file.name))) == lines
        if some:
            assert list(reader.lines(Path(file.name), some[0][0], some[-1][1])) == some


def test_a_line_past_the_limit_fails_its_file_alone(store, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_LINE_BYTES", limits.MIB)
    for number, size in enumerate((limits.MIB - 1000, limits.MIB), 1):
        Rollout(tmp_path / "codex", number).turns("a", "x" * size)
    within, past = imported(store, tmp_path / "codex")
    assert (within["status"], past["status"]) == ("imported", "failed")
    assert past["error"].endswith("it has a line of over 1 MiB")


def test_records_that_are_encoded_in_bulk_are_the_same_bytes(store, monkeypatch):
    pairs = []

    def noting(drafts, most_bytes):
        heads = plain_heads(drafts, most_bytes)
        pairs.extend((h, d) for h, d in zip(heads, drafts, strict=True) if h is not d)
        return heads

    monkeypatch.setattr(staging, "plain_heads", noting)
    imported(store, SAMPLES / "codex-paginated", SAMPLES / "codex-0.114", SAMPLES / "pi")
    assert len({type(draft.body) for _, draft in pairs}) >= 5
    for head, draft in pairs:
        assert head == record_head(draft.body, draft.at_ms, draft.turn_id)


@pytest.mark.parametrize("pieces", [1, 50])
def test_a_sync_that_fails_behind_the_writing_leaves_no_file(tmp_path, monkeypatch, pieces):
    failures = [OSError(errno.EIO, "Input/output error")]

    def fsync(_):
        if threading.current_thread() is not threading.main_thread() and failures:
            raise failures.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(limits, "WRITE_BEHIND_BYTES", 1)
    with pytest.raises(OSError, match="Input/output"):
        disk.create(tmp_path / "long", [b"piece"] * pieces)
    assert list(tmp_path.iterdir()) == []
