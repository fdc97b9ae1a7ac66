import os
import shutil

import pytest

from tests.files.projects import LINES, Desk, repository


@pytest.fixture(autouse=True)
def _no_git_settings(monkeypatch):
    """So there is no user.name either."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def source(tmp_path):
    files = {"a.txt": LINES, "b.txt": "b\n", "src/c.py": "c = 1\n", ".gitignore": ".env\n*.log\n"}
    return repository(tmp_path / "project", files)
