"""Each way to install gives a server and a client that work outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import Site, clean_environment
from tests.support.shapes import check_message
from tests.support.wire import dialogue

CHECKOUT = Path(__file__).parents[2]


def from_wheel(pip, folder):
    subprocess.run([pip, "wheel", "-q", "--no-deps", "-w", folder, CHECKOUT], check=True)
    return next(folder.glob("threadfork-*.whl"))


def from_git(pip, folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_an_installed_copy_forks_and_runs_the_demo(source, tmp_path, model):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    pip = programs / "pip"
    subprocess.run([pip, "install", "-q", source(pip, tmp_path)], check=True)

    with Site(tmp_path, model.url, check_message, str(programs / "threadfork")) as site:
        server = site.spawn()
        fork = server.fork(server.start("one"))["id"]
        server.turn(fork, "two")
        assert server.texts(fork) == dialogue("one", "two")
    demo = [programs / "python", CHECKOUT / "clients/python/examples/demo.py"]
    shown = subprocess.check_output(demo, cwd=tmp_path, env=clean_environment(tmp_path), text=True)
    assert "2 inherited turns" in shown
