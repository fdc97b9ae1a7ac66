"""What a store learns of the files and posts that others leave in its home."""

import os
import shutil
from contextlib import closing

import pytest

from tests.support import stores
from threadfork.ids import new_id, now_ms
from threadfork.store import layout
from threadfork.store.change_log import ChangeLog


def test_the_longest_copy_of_a_rollout_counts_as_copies_come_and_go(store):
    thread_id = stores.start(store, "one")
    live = store.backend.paths()[thread_id]
    archived = layout.archive_path(live)
    (store.home / layout.ARCHIVE).mkdir(exist_ok=True)
    shutil.copyfile(store.home / live, store.home / archived)
    assert store.backend.paths() == {thread_id: live}

    with (store.home / archived).open("ab") as file:
        file.write(b"\n")
    assert store.backend.paths() == {thread_id: archived}
    (store.home / archived).unlink()
    assert store.backend.paths() == {thread_id: live}
    (store.home / live).unlink()
    assert store.backend.paths() == {}


@pytest.mark.parametrize("age_seconds", [0, 3600])
def test_only_posts_from_a_readers_start_on_are_news(tmp_path, monkeypatch, age_seconds):
    writer, (old, early, late), start = ChangeLog(tmp_path), (new_id() for _ in range(3)), now_ms()

    def post(thread_id, at_ms):
        monkeypatch.setattr("threadfork.store.change_log.now_ms", lambda: at_ms)
        writer.post("started", thread_id)
        os.utime(writer.path, (at_ms / 1000,) * 2)

    post(old, start - 1 - age_seconds * 1000)
    before_following = [] if age_seconds else [early]
    for thread_id in before_following:
        post(thread_id, start)
    with closing(ChangeLog(tmp_path)) as reader:
        reader.follow(start)
        post(late, start + 1)

        assert reader.news() == [("started", each) for each in (*before_following, late)]
