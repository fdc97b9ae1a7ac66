import os

import pytest

from tests.support.apis import MOCKS, Asker
from threadfork.models.registry import Providers


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(params=MOCKS)
def api(request):
    """A file of tests for one API overrides this."""
    return request.param


@pytest.fixture
def mock(api):
    with MOCKS[api]() as mock:
        yield mock


@pytest.fixture
async def ask(mock):
    providers = Providers()
    yield Asker(mock, providers)
    await providers.close()
