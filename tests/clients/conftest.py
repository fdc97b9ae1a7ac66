"""Most of these tests share one listening server, because starting one takes most of their time."""

import shlex
import subprocess

import pytest
from click.testing import CliRunner

from tests.support.model import MockModel
from tests.support.servers import Site
from tests.support.shapes import check_message
from threadfork.cli.main import main
from threadfork_client import connect


class Shared:
    def __init__(self, site, model):
        self.site = site
        self.model = model
        self.server = site.listen("unix")
        self.wire = self.server.connect()


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    with (
        MockModel() as model,
        Site(tmp_path_factory.mktemp("shared"), model.url, check_message) as site,
    ):
        yield Shared(site, model)


@pytest.fixture
def shared(_shared):
    """With no thread or workspace that an earlier test left."""
    wire = _shared.wire
    for archived in (False, True):
        for each in wire.listed(archived=archived, sourceKinds=["vscode", "subAgent"], limit=1000):
            wire.call("thread/delete", threadId=each)
    for owner in wire.call("workspace/list", limit=1000)["data"]:
        if (own := owner["workspaceFork"])["status"] != "removed":
            named = {"threadId": owner["threadId"], "confirmPath": own["path"]}
            wire.call("thread/workspace/remove", force=True, **named)
    _shared.model._scripts.clear()
    return _shared


@pytest.fixture
async def client(shared):
    async with connect(shared.server.url) as client:
        yield client


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder: a git repository with one file and no commit."""
    folder = tmp_path / "repository"
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / "a.txt").write_text("one\n")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cli(shared, monkeypatch):
    """Runs a command line in this process, on the shared server, and checks its exit code."""

    def attach(on_notice, **_):
        return connect(shared.server.url, on_notice=on_notice)

    def run(line, code=0, **more):
        result = CliRunner().invoke(main, shlex.split(line), prog_name="threadfork", **more)
        assert result.exit_code == code, result.output
        return result

    monkeypatch.setattr("threadfork.cli.client.spawn", attach)
    return run
