"""All tests share one code-server. Each has its own window, browser profile, project and home.

Run them with `make -C clients/vscode test`.
"""

import os
import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import model as mock
from tests.support.servers import THREADFORK
from tests.vscode import code_server
from tests.vscode.code_server import PATIENCE
from tests.vscode.window import Window

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def code_server_root():
    """Not under pytest's folder, whose path may be too long for a socket."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def address(code_server_root):
    code_server.install(code_server_root)
    with code_server.serving(code_server_root) as address:
        yield address


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ["CHROMIUM"], args=["--disable-gpu"]
        )


@pytest.fixture(autouse=True)
def patient_model(monkeypatch):
    """A stalled answer must outlast whatever a slow browser does meanwhile."""
    monkeypatch.setattr(mock, "PATIENCE", 5 * PATIENCE)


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
def open_window(request, site, executable, code_server_root, address, browser):
    """Opens the site's project. How each window ended is kept as a screenshot."""
    with ExitStack() as stack:

        def open_one(settings=None, size=(1280, 800), **context_options):
            given = {"threadfork.serverPath": str(executable), **(settings or {})}
            code_server.write_settings(code_server_root, given)
            viewport = {"width": size[0], "height": size[1]}
            context = stack.enter_context(browser.new_context(viewport=viewport, **context_options))
            context.set_default_timeout(PATIENCE * 1000)
            page = context.new_page()

            page.goto(f"{address}?folder={site.project}")
            window = Window(page)
            stack.callback(window.close)
            stack.callback(window.photograph, request.node.name)
            window.show_threads()
            return window

        yield open_one
