"""Whatever becomes of the index, before a server starts or under it, no answer changes."""

import random
import shutil
from contextlib import closing

import pytest

from tests.support import stores
from tests.support.wire import dialogue
from threadfork.history.records import Named
from threadfork.store.fork_points import AtTurn
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import PageQuery
from threadfork.store.store import Store
from threadfork.system import disk

INDEX, WAL = "index.sqlite", "index.sqlite-wal"


def in_place(path, data):
    with path.open("r+b" if path.exists() else "wb") as file:
        file.write(data)
        file.truncate()


def by_rename(path, data):
    (draft := path.with_name("draft")).write_bytes(data)
    draft.replace(path)


def flipped(data, chance):
    """Most of an index is empty, and a change there shows nothing."""
    data = bytearray(data)
    for place in chance.sample([n for n, byte in enumerate(data) if byte], 4) if data else ():
        data[place] ^= 1 << chance.randrange(8)
    return data


HARMS = {
    "garbage": lambda now, old, chance: chance.randbytes(len(now)),
    "empty": lambda now, old, chance: b"",
    "truncated": lambda now, old, chance: now[: chance.randrange(len(now) + 1)],
    "flipped": lambda now, old, chance: flipped(now, chance),
    "older": lambda now, old, chance: old,
}


def answers(store, thread_ids):
    queries = [ThreadQuery(99, archived=archived) for archived in (False, True)]
    queries += [ThreadQuery(99, sort_key="updated_at"), ThreadQuery(99, search_term="name")]
    lists = [[(i.id, i.summary.name, i.preview) for i in store.select(q)] for q in queries]
    family = sorted(info.id for info in store.family(thread_ids[0]))
    turns = [store.turns(thread_id, PageQuery(), None) for thread_id in thread_ids]
    histories = [store.history(thread_id) for thread_id in thread_ids]
    checkpoints = [len(store.checkpoints(t, None, 9).entries) for t in thread_ids]
    settings = [store.fork_origin(thread_id, None).settings for thread_id in thread_ids]
    return lists, family, turns, histories, checkpoints, settings


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A home whose last changes are still in the log, and an older copy of its index."""
    home = tmp_path_factory.mktemp("sound") / "home"
    with closing(Store(home)) as store:
        root = stores.start(store, "one", "two")
        gone = stores.start(store, "gone")
        store.backend.scrub()
        stores.add_turn(store, gone, "logged")
        old = {name: (home / name).read_bytes() for name in (INDEX, WAL)}
        store.delete(gone)
        kid = stores.fork(store, root)
        stores.record(store, kid, "t", [*stores.opening("own"), *stores.compaction("c", "own")])
        stores.record(store, kid, "t", stores.closing("own"))
        store.revert(root, AtTurn("before", stores.add_turn(store, root, "dropped")))
        store.backend.scrub()
        thread_ids = [root, kid, stores.fork(store, kid)]
        store.note(kid, Named("a name"))
        store.move(root, archived=True)
        copy = shutil.copytree(home, home.with_name("copy"), ignore=lambda *_: [f"{INDEX}-shm"])
        return copy, old, thread_ids, answers(store, thread_ids)


@pytest.mark.parametrize("running", [False, True], ids=["at-rest", "running"])
@pytest.mark.parametrize("harm", HARMS)
def test_no_harm_to_the_index_or_its_log_changes_an_answer(
    sound, tmp_path, monkeypatch, harm, running
):
    source, old, thread_ids, expected = sound
    monkeypatch.setattr(disk, "sync", lambda _: None)
    ways = [
        (put, names, log)
        for put in ((in_place, by_rename) if running else (in_place,))
        for names in ([INDEX], [WAL], [INDEX, WAL])
        for log in ("kept", "removed", "merged")
        if log != "removed" or names == [INDEX]
    ]
    for seed, (put, names, log) in enumerate(ways * (3 if harm == "flipped" else 1)):
        home, chance = shutil.copytree(source, tmp_path / str(seed)), random.Random(seed)
        if log == "merged":
            with closing(Store(home)) as store:
                store.backend.scrub()
        with closing(Store(home)) as store:
            if running:
                assert answers(store, thread_ids) == expected
            for path in (home / name for name in names):
                now = path.read_bytes() if path.exists() else b""
                put(path, HARMS[harm](now, old[path.name], chance))
            if log == "removed":
                (home / WAL).unlink()
            case = f"seed {seed}: {names} {put.__name__}, log {log}"

            assert answers(store, thread_ids) == expected, case
            store.claim(thread_ids[2])
            stores.add_turn(store, thread_ids[2], "more")
            written = answers(store, thread_ids)
        with closing(Store(home)) as store:
            assert answers(store, thread_ids) == written, case
        for path in home.glob(f"{INDEX}*"):
            path.unlink()
        with closing(Store(home)) as store:
            assert answers(store, thread_ids) == written, case
            assert store.history(thread_ids[2])[1] == []


def test_two_servers_go_on_while_the_index_is_harmed_under_them(server, site):
    parent = server.start("one")
    assert server.stop() == 0
    old = (site.home / INDEX).read_bytes()
    writer, reader, prompts = site.spawn(), site.spawn(), ["one"]
    fork = writer.fork(parent)["id"]
    writer.call("thread/archive", threadId=parent)

    for put in (in_place, by_rename):
        for harm in ("older", "garbage", "truncated", "empty"):
            prompts.append(name := f"{harm} {put.__name__}")
            writer.call("thread/name/set", threadId=fork, name=name)
            now = (site.home / INDEX).read_bytes() if (site.home / INDEX).exists() else b""
            put(site.home / INDEX, HARMS[harm](now, old, random.Random(0)))

            assert writer.turn(fork, name)["status"] == "completed"
            for each in (reader, writer):
                listed = each.call("thread/list")["data"]
                assert [(thread["id"], thread["name"]) for thread in listed] == [(fork, name)]
                assert each.listed(archived=True) == [parent]
                assert each.texts(fork) == dialogue(*prompts)
