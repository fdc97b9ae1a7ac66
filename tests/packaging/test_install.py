"""Each way to install gives a server and a client that work outside the checkout."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import Site, clean_environment
from tests.support.shapes import check_message
from tests.support.wire import dialogue

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip"]


def from_wheel(folder):
    subprocess.run([*PIP, "wheel", "-q", "--no-deps", "-w", folder, CHECKOUT], check=True)
    return next(folder.glob("threadfork-*.whl"))


def from_git(folder):
    return f"git+{CHECKOUT.as_uri()}"


def imports_of(programs):
    """Each installed module, and all that they import, be it only inside a function."""
    (packages,) = programs.parent.glob("lib/*/site-packages")
    names = set()
    for file in packages.glob("threadfork*/**/*.py"):
        names.add(".".join(file.relative_to(packages).with_suffix("").parts))
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    names = {name.removesuffix(".__init__") for name in names if not name.endswith("__main__")}
    return sorted(name for name in names if name.partition(".")[0] not in sys.stdlib_module_names)


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_an_installed_copy_is_whole_and_serves_its_clients(source, tmp_path, model):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    install = [*PIP, "--python", programs / "python", "install", "-q", "--no-compile"]
    subprocess.run([*install, source(tmp_path)], check=True)

    with Site(tmp_path, model.url, check_message, str(programs / "threadfork")) as site:
        server = site.spawn()
        fork = server.fork(server.start("one"))["id"]
        server.turn(fork, "two")
        assert server.texts(fork) == dialogue("one", "two")

        def run(program, *words):
            argv = [programs / program, *words]
            return subprocess.check_output(argv, cwd=site.project, env=site.env, text=True)

        (tried,) = json.loads(run("threadfork", "try", "three", "-t", fork, "-n", "1", "--json"))
        assert tried["turn"]["status"] == "completed"
        assert json.loads(run("threadfork", "doctor", "--offline", "--json"))["ok"]
        modules = imports_of(programs)
        assert {"threadfork.workspaces.provider", "threadfork_client.sync"} <= set(modules)
        run("python", "-c", f"import {', '.join(modules)}")
    demo = [programs / "python", CHECKOUT / "clients/python/examples/demo.py"]
    shown = subprocess.check_output(demo, cwd=tmp_path, env=clean_environment(tmp_path), text=True)
    assert "2 inherited turns" in shown
