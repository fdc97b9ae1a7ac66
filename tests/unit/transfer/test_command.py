"""`threadfork import`, with several sources and with mishaps."""

import errno
import json
from contextlib import closing

import pytest

from tests.support.imports import PNG, Rollout, Session, command, imported, prompts, uid
from threadfork import limits
from threadfork.store.store import Store
from threadfork.transfer import writer


def awkward(folder):
    """Blobs, changes of folder, warnings and damage, all past a source's first turn."""
    rollout = Rollout(folder / "codex", 1).turns(*"abc")
    images = [
        {"type": "input_image", "image_url": f"data:image/png;base64,{x}"} for x in (PNG, "?")
    ]
    rollout.begin("d").item("message", role="user", content=images)
    rollout.call("1", "tool", "{}", "x" * 100_000).event("task_complete")
    rollout.begin("e").line("turn_context", cwd="/elsewhere").event("task_complete")
    session = Session(folder / "pi", 2).turns(*"abc")
    session.say("user", [{"type": "image", "mimeType": "image/png", "data": PNG}])
    for script in (rollout, session):
        with script.path.open("ab") as file:
            file.write(b'{"torn": \n')
        script.turns("lone \ud800", *"fgh")
    with closing(Store(folder.parent / "exporter")) as store:
        imported(store, Rollout(folder.parent / "exported", 3).turns(*"abcde").path)
        (thread_id,) = store.backend.paths()
        assert command(store.home, "export", thread_id, "-o", folder / "3.jsonl").exit_code == 0
    return folder


def test_awkward_sources_are_imported_once(store, tmp_path):
    folder = awkward(tmp_path / "sources")
    assert [row["status"] for row in imported(store, folder)] == ["imported"] * 3
    assert len(store.blobs.names()) == 2
    assert [row["status"] for row in imported(store, folder)] == ["unchanged"] * 3


@pytest.fixture
def sources(tmp_path):
    """Only the first is long enough for a mishap."""
    lengths = enumerate((6, 2, 2), 1)
    return [Rollout(tmp_path / "codex", number).turns(*"abcdef"[:n]) for number, n in lengths]


def is_whole(store, sources):
    return ["".join(prompts(store, each.id)) for each in sources] == ["abcdef", "ab", "ab"]


def fail_at_the_fifth_turn(monkeypatch, error):
    real = writer.records_of

    def records(turn, *more):
        if turn.prompts == 5:
            raise error
        return real(turn, *more)

    monkeypatch.setattr(writer, "records_of", records)
    monkeypatch.setattr(limits, "STAGED_SMALL_BYTES", 1)


def test_a_source_that_cannot_be_read_fails_alone(store, tmp_path, sources, monkeypatch):
    with monkeypatch.context() as patch:
        fail_at_the_fifth_turn(patch, OSError(errno.EIO, "Input/output error"))
        first, *others = imported(store, tmp_path / "codex")
    assert first["error"] == f"{sources[0].path}: Input/output error"
    assert [row["status"] for row in others] == ["imported"] * 2
    assert not [*store.home.rglob("*.tmp"), *store.home.rglob(f"*{sources[0].id}*")]
    imported(store, tmp_path / "codex")
    assert is_whole(store, sources)


def test_an_import_that_is_stopped_leaves_nothing_half_made(store, tmp_path, sources, monkeypatch):
    with monkeypatch.context() as patch:
        fail_at_the_fifth_turn(patch, KeyboardInterrupt())
        assert command(store.home, "import", tmp_path / "codex").exit_code
    assert not list(store.home.rglob("*.tmp"))
    imported(store, tmp_path / "codex")
    assert is_whole(store, sources)


def test_a_deeply_nested_value_is_read(store, tmp_path):
    usage = {"total_tokens": 7, "extra": json.loads("[" * 600 + "]" * 600)}
    source = Rollout(tmp_path / "codex", 1).turns(*"abc").begin("d")
    source.event("token_count", info={"last_token_usage": usage}).turns("e")
    imported(store, source.path)
    assert prompts(store, source.id) == [*"abcde"]


def test_a_line_past_the_limit_fails_its_file_alone(store, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_LINE_BYTES", limits.MIB)
    for number, size in enumerate((limits.MIB - 1000, limits.MIB), 1):
        Rollout(tmp_path / "codex", number).turns("a", "x" * size)
    within, past = imported(store, tmp_path / "codex")
    assert (within["status"], past["status"]) == ("imported", "failed")
    assert past["error"].endswith("it has a line of over 1 MiB")


def test_a_damaged_index_is_replaced_once(store, tmp_path, sources, caplog):
    store.home.mkdir()
    (store.home / "index.sqlite").write_bytes(b"junk" * 4096)
    imported(store, tmp_path / "codex")
    assert caplog.text.count("the index is rebuilt") == 1


def test_a_fork_refers_to_an_ancestor_beyond_a_lost_one(store, tmp_path):
    folder = tmp_path / "codex"
    ancestor = Rollout(folder, 9).turns("a", "b")
    parent = Rollout(folder, 2, forked_from_id=uid(1)).turns("p")
    fork = Rollout(folder, 3, ancestor, 1, forked_from_id=parent.id).turns("own")
    imported(store, folder)
    assert prompts(store, fork.id) == ["a", "own"]
    assert store.info(fork.id).summary.header.inherits.thread_id == ancestor.id


def test_threads_are_extended_but_not_one_that_is_held(store, tmp_path, sources):
    imported(store, tmp_path / "codex")
    store.claim(sources[1].id)
    for source in sources:
        source.turns("z")
    rows = imported(store, tmp_path / "codex")
    assert [row["status"] for row in rows] == ["updated", "failed", "updated"]
    assert [prompts(store, source.id)[-1] for source in sources] == ["z", "b", "z"]
