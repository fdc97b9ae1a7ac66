import pytest
from hypothesis import settings

from tests.support.model import MockModel
from tests.support.servers import Site
from tests.support.shapes import check_message

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    with MockModel() as model:
        yield model


@pytest.fixture
def site(tmp_path, model):
    with Site(tmp_path, model.url, check_message) as site:
        yield site


@pytest.fixture
def server(site):
    return site.spawn()
