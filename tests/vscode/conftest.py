"""Each test has its own code-server, home and browser profile. `make -C clients/vscode test`."""

import os
import shlex
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import model as mock
from tests.support.servers import THREADFORK
from tests.vscode import code_server
from tests.vscode.code_server import PATIENCE
from tests.vscode.window import Window

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def extensions(tmp_path_factory):
    return code_server.install(tmp_path_factory.mktemp("install"))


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
    """The real server, behind a script that notes its process id."""
    path = site.root / "threadfork"
    pid_file, server = shlex.quote(f"{path}.pid"), shlex.quote(THREADFORK)
    path.write_text(f'#!/bin/sh\necho $$ > {pid_file}\nexec {server} "$@"\n')
    path.chmod(0o755)
    return path


@pytest.fixture
def open_window(request, site, executable, extensions, browser):
    """Opens the site's project. How each window ended is kept as a screenshot."""
    with ExitStack() as stack:
        address = stack.enter_context(code_server.serving(site, extensions))

        def open_one(settings=None, size=(1280, 800), **context_options):
            given = {"threadfork.serverPath": str(executable), **(settings or {})}
            code_server.write_settings(site, given)
            viewport = {"width": size[0], "height": size[1]}
            context = stack.enter_context(browser.new_context(viewport=viewport, **context_options))
            context.set_default_timeout(PATIENCE * 1000)
            page = context.new_page()

            page.goto(f"{address}?folder={site.project}")
            window = Window(page)
            stack.callback(window.photograph, request.node.name)
            window.show_threads()
            return window

        yield open_one
