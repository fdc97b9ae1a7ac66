"""A rollout that was edited or damaged: all that survives is read, and every loss is reported."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import stores
from tests.support.wire import dialogue
from threadfork.history.codec import decode, digest_of, encode_record
from threadfork.history.records import Point, Reference, Totals
from threadfork.refusal import Refusal
from threadfork.store.fork_points import AtTurn
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import PageQuery
from threadfork.store.store import Store

PROMPTS = ("one", "two", "three")


def file_of(store, thread_id):
    return Path(store.info(thread_id).path)


def gaps_of(store, thread_id):
    gaps = store.turns(thread_id, PageQuery(), None).gaps
    assert set(gaps) == set(store.history(thread_id)[1]), "the reader and the model agree"
    return {(gap.thread_id, gap.reason) for gap in gaps}


@pytest.fixture
def family(store):
    parent = stores.start(store, *PROMPTS)
    fork = stores.fork(store, parent)
    stores.add_turn(store, fork, "own")
    assert stores.texts(store, fork) == dialogue(*PROMPTS, "own")  # fills the cache
    return parent, fork


def respaced(data):
    return b"".join(json.dumps(json.loads(line)).encode() + b"\n" for line in data.splitlines())


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n  \n"),
        lambda data: data.replace(b"\n", b'\nnull\n[]\n"x"\n\xff\n{"type":"new","payload":{}}\n'),
        lambda data: b"".join(line * 2 for line in data.splitlines(keepends=True)),
        lambda data: data.rstrip(),
        lambda data: data + b'{"timestamp":"2026-',
        lambda data: data + b"\0" * 100,
        respaced,
    ],
    ids=["bom", "crlf", "blank", "garbage", "doubled", "no-newline", "torn", "nuls", "respaced"],
)
def test_a_resaved_file_reads_like_a_clean_one_and_takes_more_turns(store, family, resave):
    parent, fork = family
    path = file_of(store, parent)
    path.write_bytes(saved := resave(path.read_bytes()))

    assert (stores.texts(store, fork), gaps_of(store, fork)) == (dialogue(*PROMPTS, "own"), set())
    assert path.read_bytes() == saved
    stores.add_turn(store, parent, "four")
    assert (stores.texts(store, parent), gaps_of(store, parent)) == (
        dialogue(*PROMPTS, "four"),
        set(),
    )


@pytest.mark.parametrize("harm", [lambda _: b"", lambda line: line.replace(b'"2', b'"3', 1)])
def test_any_lost_or_changed_line_is_reported_and_costs_only_itself(store, family, harm):
    parent, fork = family
    path = file_of(store, parent)
    lines = path.read_bytes().splitlines(keepends=True)
    for number in range(1, len(lines)):
        path.write_bytes(b"".join([*lines[:number], harm(lines[number]), *lines[number + 1 :]]))
        surviving = [t for t in dialogue(*PROMPTS, "own") if f'"{t}"'.encode() not in lines[number]]
        with closing(Store(store.home)) as other:
            assert stores.texts(other, fork) == surviving
            assert gaps_of(other, fork) == {(parent, "damaged")}

            path.write_bytes(b"".join(lines))
            assert stores.texts(other, fork) == dialogue(*PROMPTS, "own")
            assert gaps_of(other, fork) == set()


def test_a_fork_never_shows_what_a_truncated_parent_wrote_later(store, family, monkeypatch):
    parent, fork = family
    path = file_of(store, parent)
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-5]))
    monkeypatch.setattr("threadfork.store.rollout.now_ms", lambda: 2**42)
    stores.add_turn(store, parent, "usurper")

    assert stores.texts(store, fork) == dialogue("one", "two", "own")
    assert gaps_of(store, fork) == {(parent, "damaged")}


def test_history_goes_on_past_a_lost_ancestor(store, family):
    _, middle = family
    leaf = stores.fork(store, middle)
    stores.add_turn(store, leaf, "leaf")
    path = file_of(store, middle)
    saved = path.read_bytes()
    path.unlink()

    assert stores.texts(store, leaf) == dialogue(*PROMPTS, "leaf")
    assert gaps_of(store, leaf) == {(middle, "missing")}

    elsewhere = store.home / "archived_sessions" / "2020" / path.name
    elsewhere.parent.mkdir(parents=True)
    elsewhere.write_bytes(saved)
    assert stores.texts(store, leaf) == dialogue(*PROMPTS, "own", "leaf")
    assert [info.id for info in store.select(ThreadQuery(9, archived=True))] == [middle]


def test_a_fork_that_lost_its_reference_says_so_and_still_finds_its_parent(store, family):
    fork = stores.fork(store, family[0])
    path = file_of(store, fork)
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])

    assert stores.texts(store, fork) == dialogue(*PROMPTS)
    assert gaps_of(store, fork) == gaps_of(store, stores.fork(store, fork)) == {(fork, "damaged")}


def test_a_cycle_is_reported_and_ends_the_walk(store, family):
    _, fork = family
    path = file_of(store, fork)
    header, _, *rest = path.read_bytes().splitlines(keepends=True)
    last = decode(rest[-1])
    loop = Reference("fork_reference", Point(fork, last.seq, last.digest), Totals())
    path.write_bytes(b"".join([header, encode_record(loop, 0, None, 1, "")[0], *rest]))

    page = store.turns(fork, PageQuery(), None)

    assert len(page.entries) == 1
    assert any("cycle" in gap.message for gap in page.gaps)


def test_a_newer_format_is_refused_by_name_and_hides_no_other_thread(store, family):
    parent, fork = family
    path = file_of(store, parent)
    path.write_bytes(path.read_bytes().replace(b'"format_version":1', b'"format_version":22'))

    with pytest.raises(Refusal, match="format version 22"):
        store.info(parent)
    assert [info.id for info in store.select(ThreadQuery(9))] == [fork]
    assert gaps_of(store, fork) == {(parent, "damaged")}


def test_a_last_line_that_no_longer_parses_is_a_gap_and_not_a_silent_undo(store, family):
    parent, _ = family
    store.revert(parent, AtTurn("before", store.turns(parent, PageQuery(), None).entries[1].id))
    path = file_of(store, parent)
    path.write_bytes(path.read_bytes().replace(b'"type":"revert"', b'"type":revert"'))

    assert gaps_of(store, parent) == {(parent, "damaged")}


def test_a_record_from_a_later_release_is_a_gap(store, family):
    parent, _ = family
    tip = store.info(parent).summary.last_span
    line = {"timestamp": "2030-01-01T00:00:00.000Z", "type": "novel", "payload": {}, "turn": None}
    unclosed = json.dumps(line | {"seq": tip.last + 1, "prev": tip.digest}).encode()[:-1]
    with file_of(store, parent).open("ab") as file:
        file.write(b'%b,"digest":"%b"}\n' % (unclosed, digest_of(unclosed).encode()))

    assert stores.texts(store, parent) == dialogue(*PROMPTS)
    assert "upgrade threadfork" in store.history(parent)[1][0].message


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE threads SET summary = CAST(replace(summary, 'first', 'fjrst') AS BLOB)",
        "UPDATE spans SET digest = 'wrong'",
        "UPDATE spans SET tally = x'00'",
        "UPDATE marks SET value = x'00'",
        "UPDATE marks SET kind = 'jumq' WHERE kind = 'reference'",
        "DELETE FROM spans WHERE first = 1",
    ],
)
def test_a_wrong_value_in_the_index_changes_no_answer_and_reaches_no_file(store, family, harm):
    _, fork = family
    first = store.turns(fork, PageQuery(), None).entries[0].id
    with closing(sqlite3.connect(store.home / "index.sqlite")) as index, index:
        index.execute(harm)

    stores.add_turn(store, fork, "more")
    short = stores.fork(store, fork, AtTurn("after", first))

    assert stores.texts(store, fork) == dialogue(*PROMPTS, "own", "more")
    assert stores.texts(store, short) == dialogue("one")
    assert gaps_of(store, fork) == gaps_of(store, short) == set()


def test_a_rollout_that_is_listed_while_it_is_copied_in_shows_once_it_is_whole(store, family):
    path = file_of(store, family[1])
    whole = path.read_bytes()
    path.write_bytes(b"")
    (path.parent / "loop").symlink_to("loop")
    assert len(store.select(ThreadQuery(9))) == 1

    path.write_bytes(whole)

    assert len(store.select(ThreadQuery(9))) == 2


def test_a_changed_word_is_a_gap_even_if_the_files_size_and_time_are_kept(store, family):
    parent, fork = family
    path = file_of(store, parent)
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"re: two", b"re: owt"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    with closing(Store(store.home)) as fresh:
        assert "re: owt" not in stores.texts(fresh, fork)
        assert gaps_of(fresh, fork) == {(parent, "damaged")}
