"""The tests share one code-server and one window, because loading a window takes longest.

Each test has its own server and home, and finds the window and its folder empty. Run them with
`make -C clients/vscode test`.
"""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import model as mock
from tests.support.servers import THREADFORK
from tests.vscode import code_server
from tests.vscode.code_server import PATIENCE
from tests.vscode.window import Window

expect.set_options(timeout=PATIENCE * 1000)

STILL = "* { animation: none !important; }"  # without a GPU, a spinner keeps a core busy


class Windows:
    """Lends the one window, and loads another only if a test has left it unfit for use."""

    def __init__(self, browser, address, root):
        self._browser, self._address, self._root, self._spare = browser, address, root, None

    def take(self):
        window, self._spare = self._spare, None
        if not window:
            context = self._browser.new_context()
            context.set_default_timeout(PATIENCE * 1000)
            window = Window(context.new_page(), self._root)
            window.page.goto(f"{self._address}?folder={self._root / 'project'}")
            window.page.add_style_tag(content=STILL)
            window.show_threads()
        return window

    def give_back(self, window, *, is_fit):
        if is_fit and window.clear():
            self._spare = window
        else:
            window.close()


@pytest.fixture(scope="session")
def code_server_root():
    """Not under pytest's folder, whose path may be too long for a socket."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (Path(folder) / "project").mkdir()
        yield Path(folder)


@pytest.fixture(scope="session")
def windows(code_server_root):
    code_server.install(code_server_root)
    code_server.write_settings(code_server_root)
    with code_server.serving(code_server_root) as address, sync_playwright() as playwright:
        chromium = {"executable_path": os.environ["CHROMIUM"], "args": ["--disable-gpu"]}
        browser = playwright.chromium.launch(**chromium)
        yield Windows(browser, address, code_server_root)


@pytest.fixture(autouse=True)
def patient_model(monkeypatch):
    """A stalled answer must outlast whatever a slow browser does meanwhile."""
    monkeypatch.setattr(mock, "PATIENCE", 5 * PATIENCE)


@pytest.fixture
def site(site, code_server_root):
    """The site's project is the window's folder."""
    site.project = code_server_root / "project"
    for path in site.project.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return site


@pytest.fixture
def executable(site):
    """The real server, behind a script that notes its process id and gives it the site's home."""
    path = site.root / "threadfork"
    pid_file = shlex.quote(f"{path}.pid")
    server = shlex.join(["env", *(f"{k}={v}" for k, v in site.env.items()), THREADFORK])
    path.write_text(f'#!/bin/sh\necho $$ > {pid_file}\nexec {server} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def open_window(request, executable, code_server_root, windows):
    """Gives the window, once it has found the test's server. Its end is kept as a screenshot."""
    link, taken = code_server.server_path(code_server_root), []
    failures = request.session.testsfailed

    def open_one(size=(1280, 800)):
        link.symlink_to(executable)
        taken.append(window := windows.take())
        window.page.set_viewport_size({"width": size[0], "height": size[1]})
        if executable.exists():
            expect(window.side_bar).not_to_contain_text("was not found")
        return window

    yield open_one
    link.unlink(missing_ok=True)
    for window in taken:
        window.photograph(request.node.name)
        windows.give_back(window, is_fit=request.session.testsfailed == failures)
    code_server.forget_drafts(code_server_root)
