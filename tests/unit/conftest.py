from contextlib import closing

import pytest

from threadfork.store.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "home")) as store:
        yield store
