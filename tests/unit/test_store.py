"""What the store reads and writes, beyond what its answers show."""

import os
import sqlite3
import stat
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import stores
from tests.support.wire import dialogue
from threadfork import limits
from threadfork.history.records import NewRecord
from threadfork.ids import now_ms
from threadfork.refusal import Refusal
from threadfork.store.cache import Cache
from threadfork.store.disk import backend
from threadfork.store.fork_points import AtTurn
from threadfork.store.index import Index, ThreadQuery
from threadfork.store.pages import PageQuery
from threadfork.store.store import Store
from threadfork.system import disk


@pytest.fixture
def lines_read(monkeypatch):
    """Every line that is decoded from a rollout, by a scan or by a read."""
    from threadfork.history import codec, outline
    from threadfork.store import rollout

    seen = []

    def watched(line):
        seen.append(line)
        return codec.decode(line)

    for module in (outline, rollout):
        monkeypatch.setattr(module, "decode", watched)
    return seen


def test_listing_forking_and_resuming_read_no_turn_and_a_page_reads_its_own(store, lines_read):
    root = stores.start(store)
    turn_ids = [stores.add_turn(store, root, f"prompt {number}.") for number in range(50)]
    parent = stores.fork(store, root)
    store.close()
    lines_read.clear()

    with closing(Store(store.home)) as store:
        store.select(ThreadQuery(10))
        store.claim(root)
        store.info(stores.fork(store, parent, AtTurn("after", turn_ids[20])))
        assert not [line for line in lines_read if b"prompt " in line]

        store.turns(parent, PageQuery(limit=2, descending=True), None)
        assert len([line for line in lines_read if b'"prompt ' in line]) == 2


def test_a_chain_of_1000_forks_reads_like_a_chain_of_one(store):
    thread_id = stores.start(store, "root")
    prompts, chain = ["root"], [thread_id]
    for number in range(1000):
        chain.append(thread_id := stores.fork(store, thread_id))
        prompts.append(f"turn {number}")
        stores.add_turn(store, thread_id, prompts[-1])
    assert stores.texts(store, thread_id) == dialogue(*prompts)

    for ancestor in chain[:-1]:
        store.move(ancestor, archived=True)
    store.close()
    (store.home / "index.sqlite").unlink()

    with closing(Store(store.home)) as store:
        assert stores.texts(store, thread_id) == dialogue(*prompts)
        info = store.info(stores.fork(store, thread_id))
        assert info.preview == "root"
        assert os.path.getsize(info.path) < 4096


def test_a_parent_is_synced_before_its_fork_and_the_forks_folder(store, monkeypatch):
    parent = store.info(stores.start(store, "one"))
    synced = []
    monkeypatch.setattr(
        "threadfork.system.disk.sync", lambda fd: synced.append(os.fstat(fd).st_ino)
    )

    for has_grown in (True, False, True):
        if has_grown:
            stores.add_turn(store, parent.id, "not synced")
        synced.clear()
        fork = Path(store.info(stores.fork(store, parent.id)).path)

        expected = [parent.path] * has_grown + [fork, fork.parent]
        assert synced == [os.stat(path).st_ino for path in expected]


def test_a_record_that_is_added_while_a_fork_reads_its_parent_is_synced_too(store, monkeypatch):
    parent = stores.start(store)
    for body in stores.opening("one"):
        store.append(parent, [NewRecord(body, "turn")], durable=True)
    synced = []

    def grow_first(*args):
        monkeypatch.undo()
        stores.record(store, parent, "turn", stores.closing("one")[:1])
        monkeypatch.setattr(disk, "sync", lambda fd: synced.append(os.fstat(fd).st_ino))
        return backend.read_outline(*args)

    monkeypatch.setattr(backend, "read_outline", grow_first)
    fork = stores.fork(store, parent)

    assert stores.texts(store, fork) == dialogue("one")
    assert synced[0] == os.stat(store.info(parent).path).st_ino


def test_an_index_of_another_version_is_built_again(store, caplog):
    thread_id = stores.start(store, "one")
    store.close()
    with closing(sqlite3.connect(store.home / "index.sqlite")) as index:
        index.executescript("DROP TABLE spans; PRAGMA user_version = 4")

    with closing(Store(store.home)) as fresh:
        assert (stores.texts(fresh, thread_id), caplog.messages) == (dialogue("one"), [])


@pytest.mark.parametrize(("kind", "has_log"), [("ext4", True), ("nfs4", False), ("cifs", False)])
def test_no_write_ahead_log_is_kept_on_a_network_disk(store, tmp_path, monkeypatch, kind, has_log):
    first = stores.start(store, "one")
    store.close()
    mounts = tmp_path / "mounts"
    mounts.write_text(f"a / nfs rw 0 0\nb {store.home} {kind} rw 0 0\nc {store.home}2 nfs rw 0 0\n")
    monkeypatch.setattr("threadfork.store.database._MOUNTS", mounts)

    with closing(Store(store.home)) as one, closing(Store(store.home)) as other:
        second = stores.start(one, "two")
        assert {info.id for info in other.select(ThreadQuery(9))} == {first, second}
        other.delete(first)
        assert [info.id for info in one.select(ThreadQuery(9))] == [second]
        assert (store.home / "index.sqlite-shm").exists() == has_log


def test_another_process_sorts_and_reads_a_running_turn_by_its_last_record(store):
    running, other = stores.start(store, "one"), stores.start(store, "two")
    later = now_ms() + 1000
    prompt = [NewRecord(body, "turn", later) for body in stores.opening("three")]
    store.append(running, prompt, durable=True)
    store.append(
        other, [NewRecord(body, "turn", later + 1) for body in stores.opening("")], durable=True
    )
    newest = ThreadQuery(1, sort_key="updated_at")

    with closing(Store(store.home)) as neighbour:
        assert [info.id for info in neighbour.select(newest)] == [other]
        store.append(
            running, [NewRecord(stores.closing("three")[0], "turn", later + 2)], durable=False
        )

        assert [info.id for info in neighbour.select(newest)] == [running]
        assert stores.texts(neighbour, running) == dialogue("one", "three")


def test_a_writer_goes_on_after_a_line_that_was_torn_in_mid_turn(store):
    thread_id = stores.start(store, "one")
    answer, *end = stores.closing("two")
    stores.record(store, thread_id, "turn", stores.opening("two"))
    path = store.info(thread_id).path
    stores.record(store, thread_id, "turn", [answer])
    os.truncate(path, os.path.getsize(path) - 60)

    stores.record(store, thread_id, "turn", [answer, *end])

    page = store.turns(thread_id, PageQuery(), None)
    assert (stores.texts(store, thread_id), page.gaps) == (dialogue("one", "two"), [])


def test_the_home_is_private_and_holds_no_path_to_itself(store):
    stores.fork(store, stores.start(store, "one"))

    for path in (store.home, *store.home.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
        assert path.is_dir() or str(store.home).encode() not in path.read_bytes()


def test_the_cache_drops_what_was_used_longest_ago():
    cache = Cache(10)
    cache.put("a", ["A"], 4)
    cache.put("b", ["B"], 4)
    cache.get("a")
    cache.put("c", ["C"], 4)

    assert [cache.get(key) for key in "abc"] == [["A"], None, ["C"]]


def test_input_that_a_response_did_not_see_stays_unmetered(store):
    thread_id = stores.start(store)
    queued = replace(stores.opening("x" * 5000)[1], queued=True)

    stores.record(
        store, thread_id, "turn", [*stores.opening("one"), queued, *stores.closing("one")]
    )

    assert 5000 < store.info(thread_id).summary.tally.unmetered_bytes < 6000


def test_a_long_file_is_indexed_in_batches_and_read_ahead_like_a_short_one(store, monkeypatch):
    monkeypatch.setattr(limits, "INDEX_BATCH", 7)
    monkeypatch.setattr(limits, "READ_AHEAD_BYTES", 3000)
    prompts = [f"{number} " * (number * 20 + 1) for number in range(40)]
    thread_id = stores.start(store, *prompts)

    with closing(Store(store.home, Index(None))) as fresh:
        assert stores.texts(fresh, thread_id) == dialogue(*prompts)


def test_a_thread_has_one_writer_within_a_process_too(store):
    thread_id = stores.start(store, "one")

    with pytest.raises(Refusal, match="already has an active writer"):
        store.claim(thread_id)

    stores.add_turn(store, thread_id, "two")
