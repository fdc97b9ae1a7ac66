"""Clients that are too large for CI. `make test-apps` installs them in `.cache/apps`."""

import subprocess
from pathlib import Path

import pytest

from tests.interop.conftest import _loopback_only, site  # noqa: F401


@pytest.fixture
def apps():
    return Path(__file__).parents[2] / ".cache/apps"


@pytest.fixture
def codex_on_path(site):  # noqa: F811
    if Path(site.executable).name == "codex":
        folder = Path(site.executable).parent
    else:
        subprocess.run([site.executable, "link", folder := site.root / "bin"], check=True)
    site.env["PATH"] = f"{folder}:{site.env['PATH']}"
