"""A write that ends at any byte is no damage."""

from contextlib import closing
from pathlib import Path

from tests.support import stores
from tests.support.wire import dialogue
from threadfork.history.codec import decode
from threadfork.history.records import Named
from threadfork.store.fork_points import AtTurn
from threadfork.store.store import Store


def test_a_line_of_any_kind_that_is_torn_at_any_byte_is_passed_over(tmp_path):
    with closing(Store(tmp_path)) as store:
        fork = stores.fork(store, stores.fork(store, stores.start(store, "one")))
        stores.record(store, fork, "t", [*stores.opening("two"), *stores.compaction("c", "two")])
        stores.record(store, fork, "t", stores.closing("two"))
        store.note(fork, Named("name"))
        store.revert(fork, AtTurn("before", stores.add_turn(store, fork, "three")))
        path = Path(store.info(fork).path)
        data = path.read_bytes()

        for line in data.splitlines():
            assert [end for end in range(len(line)) if decode(line[:end]) is not None] == []
            assert decode(line[:-1] + bytes(100)) is None

        path.write_bytes(data[: data.rindex(b',"fallbacks"')])
        stores.add_turn(store, fork, "four")
        assert stores.texts(store, fork) == dialogue("one", "two", "three", "four")
        assert store.history(fork)[1] == []
