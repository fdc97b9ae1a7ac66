"""A rollout that was edited or damaged: all that survives is read, and every loss is reported."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import stores
from tests.support.wire import dialogue
from threadfork.history.lines import decode, encode_record
from threadfork.history.records import Jump, Point, Tally
from threadfork.refusal import Refusal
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
    monkeypatch.setattr("threadfork.store.writing.now_ms", lambda: 2**42)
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


def test_a_fork_that_lost_its_reference_is_not_taken_for_an_empty_one(store, family):
    fork = stores.fork(store, family[0])
    path = file_of(store, fork)
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])

    assert gaps_of(store, fork) == gaps_of(store, stores.fork(store, fork)) == {(fork, "damaged")}


def test_a_cycle_is_reported_and_ends_the_walk(store, family):
    _, fork = family
    path = file_of(store, fork)
    header, _, *rest = path.read_bytes().splitlines(keepends=True)
    last = decode(rest[-1])
    loop = Jump("fork_reference", Point(fork, last.seq, last.digest), Tally())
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
