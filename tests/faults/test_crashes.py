"""A kill or a power cut at each file operation of each request that changes a home."""

import shutil
import signal
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from tests.support import power, stores
from tests.support.operations import (
    OPERATIONS,
    REPLY,
    Summarizer,
    make_family,
    state_of,
    threads_in,
)
from tests.support.traces import files_with
from tests.support.wire import dialogue
from threadfork.store.store import Store
from threadfork.system import disk

WATCHED = Path(power.__file__).with_name("watched_server.py")


@pytest.fixture
def model():
    with Summarizer() as model:
        yield model


@pytest.fixture
def armed(site):
    site.executable = sys.executable
    return site.root / "armed"


def spawn(site):
    return site.spawn(str(WATCHED), str(site.root), "app-server")


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_kill_at_any_change_keeps_all_that_was_acknowledged(site, model, armed, name):
    operation, server, earlier = OPERATIONS[name], spawn(site), set()
    for change in count(1):
        family = make_family(server, model)
        operation.prepare(server, family)
        armed.write_text(str(change))
        said = operation.run(server, family)
        survived = all(ack in said for ack in operation.acks)
        assert server.stop(signal.SIGKILL if survived else None) == -signal.SIGKILL
        armed.unlink()

        # On a copy, so that the next server is the first to meet what the kill left.
        with closing(Store(shutil.copytree(site.home, site.root / f"copy-{change}"))) as store:
            store.finish_operations()  # as a server does when it starts
            infos = [info for info in threads_in(store) if info.id not in earlier]
            assert state_of(store, infos) in operation.possible(said), f"at change {change}"
        if survived:
            break
        server = spawn(site)
        for info in infos:
            go_on(server, info)
            earlier.add(info.id)
    assert change > 1
    assert model.rejected == []


def go_on(server, info):
    if info.archived:
        server.call("thread/unarchive", threadId=info.id)
    before = server.texts(info.id)
    server.call("thread/resume", threadId=info.id)
    assert server.turn(info.id, "again")["status"] == "completed"
    assert server.texts(info.id) == [*before, *dialogue("again")]


def aftermaths(journal, begun, operation):
    """Each home that could be left, with the index of that moment and all that had been said."""
    replay, said, index, seen = power.Disk(), b"", {}, set()
    for number, (kind, *details) in enumerate(power.entries(journal)):
        if kind == "say":
            said += details[0] if number >= begun else b""
        elif kind == "index":
            index = details[0]
        else:
            replay.apply(kind, *details)
        for files in replay.survivors() if number >= begun - 1 else ():
            key = files, len(operation.possible(said))
            if key not in seen:
                seen.add(key)
                yield files, index, said


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a sync is not an fsync")
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_power_cut_at_any_moment_keeps_all_that_was_acknowledged(
    site, model, armed, monkeypatch, name
):
    operation, server, journal = OPERATIONS[name], spawn(site), site.root / "journal"
    family = make_family(server, model)
    operation.prepare(server, family)
    begun = len(list(power.entries(journal)))
    armed.touch()
    operation.run(server, family)
    server.stop(signal.SIGKILL)
    monkeypatch.setattr(disk, "sync", lambda _: None)
    indexes = [details[0] for kind, *details in power.entries(journal) if kind == "index"]
    met = []

    for number, (files, index, said) in enumerate(aftermaths(journal, begun, operation)):
        older = (indexes[0], {name: data for name, data in index.items() if "wal" not in name})
        for which, surviving in enumerate((index, older[number % 2])):
            home = power.build(site.root / f"home-{number}-{which}", files, surviving)
            with closing(Store(home)) as store:
                store.finish_operations()
                met.append(state_of(store, threads_in(store)))
                assert met[-1] in operation.possible(said), home
                if name.startswith("delete") and met[-1] == operation.states[-1]:
                    if REPLY not in said:
                        store.collect_garbage(None)  # as a server does when it starts
                    assert bool(files_with(home, "shared")) == bool(met[-1])
                    assert files_with(home, "secret") == []
                write_on(store)
            shutil.rmtree(home)

    assert all(state in met for state in operation.states)


def write_on(store):
    for info in threads_in(store):
        ((_, before),) = state_of(store, [info]).values()
        store.claim(info.id)
        stores.add_turn(store, info.id, "again")
        ((_, after),) = state_of(store, [info]).values()
        assert after == [*before, ("completed", dialogue("again"))]
