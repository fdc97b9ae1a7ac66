"""Delete erases all that no fork needs, and changes no fork."""

import errno
import gc
import random
import shutil
from base64 import b64decode, b64encode
from collections import defaultdict
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import stores
from tests.support.traces import files_with, words_in
from tests.support.wire import dialogue
from threadfork.history.items import AgentMessage, Image, Text, UserMessage
from threadfork.history.records import ItemDone, Named, NewRecord, SettingsChanged, TurnStarted
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id
from threadfork.store.database import Database
from threadfork.store.disk.paths import RolloutPaths
from threadfork.store.fork_points import AtCheckpoint, AtTurn
from threadfork.store.index import Index, ThreadQuery
from threadfork.store.pages import PageQuery
from threadfork.store.search import SearchQuery
from threadfork.store.store import Store
from threadfork.system import disk


def with_image(prompt, pixels):
    image = Image(media_type="image/png", data=b64encode(pixels.encode()).decode())
    return [TurnStarted(), ItemDone(UserMessage(new_id(), (Text(prompt), image)), 0)]


def add_image(store, thread_id, prompt, pixels):
    stores.record(store, thread_id, new_id(), with_image(prompt, pixels) + stores.closing(prompt))


def turns_of(store, thread_id):
    page = store.turns(thread_id, PageQuery(), None)
    assert not page.gaps
    return page.entries


def file_of(store, thread_id):
    return Path(store.info(thread_id).path)


def delete(store, thread_id):
    store.delete(thread_id)
    store.release(thread_id)


def everything_about(store, thread_id):
    """What the thread shows and sends, and what a fork at each of its turns would begin with."""
    turns, info = turns_of(store, thread_id), store.info(thread_id)
    cuts = [None, *(AtTurn(side, turn.id) for turn in turns for side in ("before", "after"))]
    checkpoints = [each.compacted for each in store.checkpoints(thread_id, None, 99).entries]
    cuts += (AtCheckpoint(each.id) for each in checkpoints)
    points = [store.fork_origin(thread_id, cut) for cut in cuts]
    begins = [(p.tally, p.settings) for p in points]
    return turns, store.history(thread_id), info.preview, checkpoints, begins


class Family:
    """Random work, in which each prompt and image is a word of its own."""

    def __init__(self, store, seed):
        self.store, self.random = store, random.Random(seed)
        self.written = {stores.start(store): set()}  # by living thread
        self.undoable = defaultdict(set)  # what each thread showed before its reverts
        self.ephemeral = set()
        self.count = 0

    def word(self, thread_id):
        self.count += 1
        self.written[thread_id].add(word := f"word{self.count:03}")
        return word

    def step(self):
        thread_id = self.random.choice(list(self.written))
        steps = [self.turn] * 3 + [self.fork, self.fork, self.revert, self.configure]
        self.random.choice(steps)(thread_id)

    def turn(self, thread_id):
        turn_id = new_id()
        opening = with_image(self.word(thread_id), self.word(thread_id))
        stores.record(self.store, thread_id, turn_id, opening)
        if self.random.random() < 0.2:
            self.fork(thread_id)
        if self.random.random() < 0.3:
            stores.record(self.store, thread_id, turn_id, stores.compaction(new_id(), "request"))
        if self.random.random() < 0.2:
            self.configure(thread_id, turn_id)
        stores.record(self.store, thread_id, turn_id, stores.closing(self.word(thread_id)))

    def configure(self, thread_id, turn_id=None):
        settings = settings_to_json(Settings(model=f"m{self.count}", provider="p"))
        self.store.append(thread_id, [NewRecord(SettingsChanged(settings), turn_id)], durable=False)

    def cut(self, thread_id):
        turns = turns_of(self.store, thread_id)
        cuts = [AtTurn(side, turn.id) for turn in turns for side in ("before", "after")]
        checkpoints = self.store.checkpoints(thread_id, None, 99).entries
        return self.random.choice(
            [None, *cuts, *(AtCheckpoint(each.compacted.id) for each in checkpoints)]
        )

    def fork(self, thread_id):
        ephemeral = self.random.random() < 0.2
        at = self.cut(thread_id) if self.random.random() < 0.5 else None
        fork = stores.fork(self.store, thread_id, at, ephemeral)
        copied = thread_id in self.ephemeral
        self.written[fork] = self.shown(fork) & self.written[thread_id] if copied else set()
        if ephemeral:
            self.ephemeral.add(fork)

    def revert(self, thread_id):
        if at := self.cut(thread_id):
            self.undoable[thread_id] |= self.shown(thread_id)
            self.store.revert(thread_id, at)

    def delete(self, thread_id):
        family_id = self.store.info(thread_id).summary.header.family_id
        if self.store.info(thread_id).on_disk:
            self.store.delete(thread_id)
        self.store.release(thread_id)
        self.store.collect_garbage(family_id)
        del self.written[thread_id]
        self.undoable.pop(thread_id, None)

    def shown(self, thread_id):
        items = (timed.item for turn in turns_of(self.store, thread_id) for timed in turn.items)
        words = set()
        for item in items:
            if isinstance(item, UserMessage):
                words |= {item.parts[0].text, b64decode(item.parts[1].data).decode()}
            elif isinstance(item, AgentMessage):
                words.add(item.text.removeprefix("re: "))
        return words


@pytest.mark.parametrize("seed", range(6))
def test_deletes_in_any_order_change_no_fork_and_leave_no_other_word(store, seed):
    family = Family(store, seed)
    for _ in range(20):
        family.step()
    while family.written:
        doomed = family.random.choice(list(family.written))
        before = {t: everything_about(store, t) for t in family.written if t != doomed}
        store.search.find(SearchQuery("word", 99))

        family.delete(doomed)

        assert {thread_id: everything_about(store, thread_id) for thread_id in before} == before
        needed = set().union(*map(family.shown, before), *family.written.values())
        needed = needed.union(*family.undoable.values())
        assert words_in(store.home, r"word\d\d\d") <= needed
        if family.written and family.random.random() < 0.5:
            family.step()
    assert [*store.home.rglob("*.jsonl"), *store.home.glob("blobs/*")] == []


def test_a_blob_goes_with_the_last_thread_of_any_family_that_shows_it(store):
    one, other = stores.start(store), stores.start(store)
    for thread_id in (one, other):
        add_image(store, thread_id, "look", "PIXELS")
    before = turns_of(store, other)

    delete(store, one)
    with closing(Store(store.home)) as fresh:
        assert turns_of(fresh, other) == before
    delete(store, other)
    assert files_with(store.home, "PIXELS") == []


def test_instructions_that_only_a_dropped_turn_ran_under_are_erased(store):
    parent = stores.start(store, "one")
    fork = stores.fork(store, parent)
    settings = replace(store.settings(store.info(parent)), base_instructions="SECRET " * 500)
    stores.record(store, parent, None, [SettingsChanged(settings_to_json(settings))])
    store.note(parent, Named("SECRET name"))

    delete(store, parent)

    assert files_with(store.home, "SECRET") == []
    assert stores.texts(store, fork) == dialogue("one")


@pytest.mark.parametrize("forked", [False, True])
def test_every_copy_of_the_file_is_erased(store, forked):
    parent = stores.start(store, "one")
    forks = [stores.fork(store, parent)] if forked else []
    path = file_of(store, parent)
    for folder in ("archived_sessions/2020", "sessions/backup"):
        stores.add_turn(store, parent, "SECRET")
        (store.home / folder).mkdir(parents=True)
        shutil.copy(path, store.home / folder)

    delete(store, parent)

    assert (store.info(parent), files_with(store.home, "SECRET")) == (None, [])
    assert [stores.texts(store, fork) for fork in forks] == [dialogue("one")] * forked


def lose_header(path):
    path.write_bytes(path.read_bytes().split(b"\n", 1)[1])


def lose_reference(path):
    header, _, rest = path.read_bytes().split(b"\n", 2)
    path.write_bytes(header + b"\n" + rest)


def come_from_a_later_release(path):
    path.write_bytes(path.read_bytes().replace(b'"format_version":1', b'"format_version":22'))


@pytest.mark.parametrize("harm", [lose_header, lose_reference, come_from_a_later_release])
@pytest.mark.parametrize("doomed", [["root"], ["root", "middle"]], ids="+".join)
def test_a_damaged_fork_keeps_what_it_will_need_once_it_is_mended(store, harm, doomed):
    ids = {"root": stores.start(store)}
    add_image(store, ids["root"], "one", "PIXELS")
    ids["middle"] = stores.fork(store, ids["root"])
    stores.add_turn(store, ids["middle"], "two")
    leaf = stores.fork(store, ids["middle"])
    stores.add_turn(store, leaf, "three")
    before, path = turns_of(store, leaf), file_of(store, leaf)
    whole = path.read_bytes()

    harm(path)
    for name in doomed:
        delete(store, ids[name])
    path.write_bytes(whole)

    with closing(Store(store.home)) as fresh:
        assert turns_of(fresh, leaf) == before


def test_a_fork_of_a_later_release_keeps_ancestors_that_it_does_not_name(store):
    chain = [stores.start(store, "first")]
    for _ in range(6):
        chain.append(stores.fork(store, chain[-1]))
        stores.add_turn(store, chain[-1], "more")
    *ancestors, leaf = chain
    before, path = turns_of(store, leaf), file_of(store, leaf)
    whole = path.read_bytes()

    come_from_a_later_release(path)
    for thread_id in ancestors:
        delete(store, thread_id)
    path.write_bytes(whole)

    assert turns_of(store, leaf) == before


def test_a_parent_that_is_deleted_while_its_fork_is_away_keeps_what_the_forks_fork_needs(store):
    root = stores.start(store, "one")
    middle = stores.fork(store, root)
    stores.add_turn(store, middle, "two")
    leaf = stores.fork(store, middle)
    path = file_of(store, middle)
    aside = path.rename(store.home / "aside")

    delete(store, root)
    aside.rename(path)

    assert stores.texts(store, leaf) == stores.texts(store, middle) == dialogue("one", "two")


def test_a_damaged_parent_can_be_deleted_and_its_fork_loses_no_more(store):
    parent = stores.start(store, "one", "two", "three")
    fork = stores.fork(store, parent)
    stores.add_turn(store, parent, "SECRET")
    path = file_of(store, parent)
    path.write_bytes(path.read_bytes().replace(b"re: two", b"re: tw0"))
    before = store.turns(fork, PageQuery(), None)

    delete(store, parent)

    assert store.turns(fork, PageQuery(), None) == before
    assert files_with(store.home, "SECRET") == []


def test_the_last_fork_takes_its_deleted_parent_along_even_without_its_header(store):
    parent = stores.start(store, "SECRET")
    fork = stores.fork(store, parent)
    delete(store, parent)
    lose_header(file_of(store, fork))

    delete(store, fork)

    assert files_with(store.home, "SECRET") == []


def test_an_index_that_is_older_than_a_fork_does_not_cost_it_its_history(store, tmp_path):
    parent = stores.start(store)
    add_image(store, parent, "one", "PIXELS")
    store.close()
    old = (store.home / "index.sqlite").read_bytes()
    with closing(Store(store.home)) as later:
        fork = stores.fork(later, parent)
        before = turns_of(later, fork)
    (store.home / "index.sqlite").write_bytes(old)

    with closing(Store(store.home)) as last:
        last.delete(parent)
        assert turns_of(last, fork) == before


def test_a_draft_that_a_crash_left_is_erased_too(store):
    thread_id = stores.start(store, "SECRET")
    path = file_of(store, thread_id)
    shutil.copy(path, path.with_name(disk.DRAFTS.replace("*", "0123456789abcdef")))

    delete(store, thread_id)

    assert files_with(store.home, "SECRET") == []


def test_the_next_delete_finishes_one_that_was_cut_short(store, monkeypatch):
    parent = stores.start(store)
    add_image(store, parent, "SECRET", "SECRET pixels")
    fork = stores.fork(store, parent)
    delete(store, parent)
    remove = disk.remove

    def remove_and_fail(path):
        remove(path)
        raise OSError(errno.EIO, "cut short")

    with monkeypatch.context() as patch:
        patch.setattr(disk, "remove", remove_and_fail)
        with pytest.raises(OSError, match="cut short"):
            store.delete(fork)
    assert store.select(ThreadQuery(9)) == []

    delete(store, stores.start(store, "unrelated"))

    assert files_with(store.home, "SECRET") == []


@pytest.mark.parametrize("question", ["tombstones", "users"])
def test_an_index_that_is_lost_during_a_delete_costs_no_other_thread_anything(
    store, monkeypatch, question
):
    doomed, bystander = stores.start(store), stores.start(store)
    for thread_id in (doomed, bystander):
        add_image(store, thread_id, "look", "the same pixels")
    (blob,) = store.blobs.names()
    before, real = turns_of(store, bystander), getattr(Index, question)

    def lost_first(index, name):
        if name == {"tombstones": doomed, "users": blob}[question] and not losses:
            losses.append(index.database.generation)
            index.database.recover(OSError("damaged"), losses[0], last_resort=False)
        return real(index, name)

    losses = []
    monkeypatch.setattr(Index, question, lost_first)
    store.delete(doomed)

    with closing(Store(store.home)) as fresh:
        assert (len(losses), fresh.info(doomed), turns_of(fresh, bystander)) == (1, None, before)


@pytest.mark.parametrize("parent_is_deleted", [False, True])
@pytest.mark.parametrize("has_own_fork", [False, True])
def test_the_work_under_the_lock_does_not_grow_with_a_forks_siblings(
    tmp_path, monkeypatch, parent_is_deleted, has_own_fork
):
    def work(siblings):
        """The rows that are fetched, and the files that are looked at, while turns must wait."""
        with closing(Store(tmp_path / str(siblings))) as store, monkeypatch.context() as patch:
            parent = stores.start(store, "one")
            doomed, *others = (stores.fork(store, parent) for _ in range(siblings + 1))
            stores.add_turn(store, doomed, "own")
            if has_own_fork:
                stores.fork(store, doomed)
            if parent_is_deleted:
                delete(store, parent)
            done, locked = [], []
            deleting, rows, stamp = store.locks.deleting, Database.rows, RolloutPaths.stamp

            @contextmanager
            def watched():
                with deleting():
                    done.clear()
                    yield
                    locked.extend(done)

            patch.setattr(store.locks, "deleting", watched)
            patch.setattr(Database, "rows", lambda *a: done.extend(found := rows(*a)) or found)
            patch.setattr(RolloutPaths, "stamp", lambda *a: done.append(a) or stamp(*a))
            delete(store, doomed)
            assert stores.texts(store, others[0]) == dialogue("one")
            return len(locked)

    assert 0 < work(60) < work(20) + 20  # which is less than one for each further sibling


def test_a_fork_that_is_made_just_before_the_lock_is_taken_keeps_its_history(store, monkeypatch):
    parent, bystander = stores.start(store), stores.start(store, "one")
    add_image(store, parent, "one", "PIXELS")
    add_image(store, parent, "two", "SHARED")
    store.release(bystander)
    first, deleting, forks = turns_of(store, parent)[0], store.locks.deleting, []

    def after_another_server():
        if not forks:
            with closing(Store(store.home, Index(None))) as other:
                forks.append(stores.fork(other, parent, AtTurn("after", first.id)))
                other.claim(bystander)
                add_image(other, bystander, "look", "SHARED")
        return deleting()

    monkeypatch.setattr(store.locks, "deleting", after_another_server)
    delete(store, parent)

    assert (turns_of(store, forks[0]), len(turns_of(store, bystander))) == ([first], 2)


@pytest.mark.parametrize("deleted_elsewhere", [False, True])
def test_deleted_text_stays_in_no_cache(store, deleted_elsewhere):
    def is_in_memory():
        gc.collect()
        held = gc.get_referents(*gc.get_objects())
        return any(type(each) is str and each.endswith(word) and each != word for each in held)

    word = new_id()
    thread_id = stores.start(store, f"said {word}")
    store.note(thread_id, Named(f"named {word}"))
    store.search.find(SearchQuery("said", 9))
    store.backend.new_cache(1).put("told", store.history(thread_id))
    store.release(thread_id)
    assert is_in_memory()

    if deleted_elsewhere:
        with closing(Store(store.home)) as other:
            other.delete(thread_id)
        store.clear_caches()
    else:
        store.delete(thread_id)

    assert not is_in_memory()
