import os
import shutil
from pathlib import Path

import pytest

from tests.interop.titles import TitlingModel
from tests.support.servers import THREADFORK, Site
from tests.support.shapes import check_message


@pytest.fixture(scope="session", autouse=True)
def _loopback_only():
    """Codex's programs call their vendor at start if they can."""
    _, *routes = Path("/proc/net/route").read_text().splitlines()
    if any(route.split()[0] != "lo" for route in routes):
        pytest.exit("these tests must have no network; run `make test-interop`", returncode=1)


@pytest.fixture
def model():
    with TitlingModel() as model:
        yield model


@pytest.fixture
def site(request, tmp_path, model):
    """With `--server`, another executable: a test that passes on Codex expects nothing wrong."""
    executable = os.path.abspath(shutil.which(request.config.getoption("--server") or THREADFORK))
    with Site(tmp_path, model.url, check=check_message, executable=executable) as site:
        yield site
