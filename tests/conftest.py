import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import skips
from tests.support.model import MockModel
from tests.support.servers import THREADFORK, Site, is_threadfork
from tests.support.shapes import check_message

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

TRANSPORTS = ("stdio", "ws", "unix")
CONFORMANCE = Path(__file__).parent / "conformance"
EXECUTABLE = pytest.StashKey[str]()
FOREIGN = pytest.StashKey[bool]()


def pytest_addoption(parser):
    group = parser.getgroup("conformance", "what tests/conformance drives")
    group.addoption("--server", metavar="EXE", help="the executable (default: this threadfork)")
    group.addoption(
        "--transport",
        action="append",
        choices=TRANSPORTS,
        help="run every test on it; may be repeated (default: all on stdio, a few on each socket)",
    )


def pytest_configure(config):
    config.pluginmanager.register(skips)
    # A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.stash[EXECUTABLE], config.stash[FOREIGN] = THREADFORK, False
    if given := config.getoption("--server"):
        if not (found := shutil.which(given)):
            raise pytest.UsageError(f"--server: {given} is not an executable")
        config.stash[EXECUTABLE] = os.path.abspath(found)
        config.stash[FOREIGN] = not is_threadfork(found)


def pytest_generate_tests(metafunc):
    chosen = list(dict.fromkeys(metafunc.config.getoption("--transport") or ()))
    if "socket_transport" in metafunc.fixturenames:  # a test of many clients, which stdio lacks
        sockets = [each for each in chosen or TRANSPORTS if each != "stdio"]
        metafunc.parametrize("socket_transport", sockets)
    elif "transport" in metafunc.fixturenames and _is_conformance(metafunc.definition):
        if chosen:
            metafunc.parametrize("transport", chosen)
        elif metafunc.definition.get_closest_marker("every_transport"):
            metafunc.parametrize("transport", TRANSPORTS)


def pytest_collection_modifyitems(config, items):
    if config.stash[FOREIGN]:
        ours = [i for i in items if _is_conformance(i) and i.get_closest_marker("extension")]
        config.hook.pytest_deselected(items=ours)
        items[:] = [item for item in items if item not in ours]


def _is_conformance(node):
    return node.path.is_relative_to(CONFORMANCE)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    with MockModel() as model:
        yield model


@pytest.fixture
def transport():
    return "stdio"


@pytest.fixture
def site(request, tmp_path, model, transport):
    executable, check = THREADFORK, check_message
    if _is_conformance(request.node):
        executable = request.config.stash[EXECUTABLE]
        if request.config.stash[FOREIGN]:  # it may send what our protocol models do not know
            check = lambda *_: None  # noqa: E731
    with Site(tmp_path, model.url, check, executable, transport) as site:
        yield site


@pytest.fixture
def server(site):
    return site.spawn()
