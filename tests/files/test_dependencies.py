"""Virtual environments and `node_modules` in a fork."""

import errno
import json
import os
import py_compile
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.files.projects import (
    PROVIDERS,
    changed,
    commit,
    contents,
    git,
    repository,
    write,
)
from tests.support.environments import WHERE, environment, output, site_packages

SHOP = "src/shop/__init__.py"


@pytest.fixture
def source(tmp_path):
    return repository(tmp_path / "project", {SHOP: "", ".gitignore": "__pycache__\n"})


def assert_runs_its_own_code(fork, name=".venv"):
    scripts = fork / name / "bin"
    activated = ("bash", "-c", f'. "$0"; python -B -c "{WHERE}"', scripts / "activate")
    for argv in ([scripts / "shop"], [scripts / "shop-long"], activated):
        assert output(*argv) == str(fork / SHOP)


def make(desk, source, **fields):
    with desk.making(replace(desk.request(source), **fields)) as made:
        desk.threads.add(made.workspace.id)
    return made


def assert_leaves_no_trace(desk, fork_id, fork):
    assert changed(desk.diff(fork_id)) == {}
    assert desk.files_of(desk.take(fork)).keys() <= {SHOP, ".gitignore", "web/package.json"}
    merged = desk.merge(fork_id)
    assert (merged.files, merged.warnings) == ([], [])
    assert desk.remove(fork_id, str(fork)).recovery is None


@pytest.mark.parametrize("is_ignored", [True, False])
@pytest.mark.parametrize("files", ["current", "head", "turn"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_fork_runs_its_own_code(desk, source, provider, files, is_ignored):
    environment(source / "tools/py", source)
    write(source, {"node_modules/pad/index.js": "pad"})
    if is_ignored:  # by rules that an earlier commit lacks
        write(source, {"tools/.gitignore": "*", ".git/info/exclude": "node_modules"})
    before = contents(source / "tools")

    made = desk.make(source, provider, desk.take(source) if files == "turn" else files)

    fork = Path(made.workspace.path)
    assert_runs_its_own_code(fork, "tools/py")
    assert git(fork, "status", "--short") == ""
    assert not any("py/" in warning or "node_modules" in warning for warning in made.warnings)
    for path in ("node_modules/pad/index.js", "tools/py/bin/Activate.ps1", "tools/py/bin/new"):
        (fork / path).write_text("changed in the fork")
    assert contents(source / "tools") == before
    assert (source / "node_modules/pad/index.js").read_text() == "pad"
    assert_leaves_no_trace(desk, made.workspace.id, fork)


@pytest.mark.parametrize("how", ["plain", "ignored too", "included"])
def test_what_copies_ignored_files_leaves_dependencies_to_be_adapted(desk, source, how):
    environment(source / ".venv", source)
    commit(source, {".gitignore": ".venv\n__pycache__\n"})
    if how == "plain":
        shutil.rmtree(source / ".git")
    if how == "included":
        write(source, {".worktreeinclude": ".venv\n"})
    fork_id, fork = desk.fork(source, "copy", config={"ignored": how == "ignored too"})
    assert_runs_its_own_code(fork)
    assert changed(desk.diff(fork_id)) == {}


def test_a_fork_of_a_fork_names_neither_ancestor(desk, source):
    packages = site_packages(environment(source / ".venv", source, finder=True))
    (packages / "shop.egg-link").write_text(f"{source}/src\n../")
    (packages / "other.pth").write_text(f"{source}-other\n{source}/../beside\n")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(packages / "__editable___shop_finder.py", invalidation_mode=unchecked)
    write(source, {"src/shop.egg-info/PKG-INFO": "", ".git/info/exclude": "*.egg-info"})

    child = desk.fork(source, root=source / "forks")[1]
    fork = desk.fork(child, name="again", root=source / "forks")[1]

    assert_runs_its_own_code(fork)
    packages = site_packages(fork / ".venv")
    assert (packages / "shop.egg-link").read_text() == f"{fork}/src\n../"
    assert (packages / "other.pth").read_text() == f"{source}-other\n{source}/../beside\n"
    assert (fork / "src/shop.egg-info/PKG-INFO").exists()
    assert str(fork / ".venv") in (fork / ".venv/pyvenv.cfg").read_text()


@pytest.mark.parametrize(
    ("name", "root"),
    [("shop", "my förks"), ("shop", "long/" * 60), ("bob's shöp", "forks")],
    ids=["space", "long", "quote"],
)
def test_paths_may_be_awkward(desk, tmp_path, name, root):
    source = repository(tmp_path / name, {SHOP: ""})
    environment(source / ".venv", source, finder=True)
    fork = desk.fork(source, root=tmp_path / root)[1]
    assert_runs_its_own_code(fork)
    origin = site_packages(fork / ".venv") / "shop-1.dist-info/direct_url.json"
    assert json.loads(origin.read_text())["url"] == fork.as_uri()


def test_an_environment_may_name_the_source_through_a_link(desk, source, tmp_path):
    (alias := tmp_path / "alias").symlink_to(source)
    environment(alias / ".venv", alias)
    assert_runs_its_own_code(desk.fork(source)[1])


@pytest.mark.parametrize("place", ["elsewhere", "project/envs/one"])
def test_a_linked_environment_is_not_shared(desk, source, tmp_path, place):
    (source / ".venv").symlink_to(environment(tmp_path / place, source))
    fork_id, fork = desk.fork(source)
    assert_runs_its_own_code(fork)
    assert (fork / ".venv").resolve().is_relative_to(fork)
    assert_leaves_no_trace(desk, fork_id, fork)


def test_a_link_brings_nothing_that_commands_cannot_read(desk, source, tmp_path):
    write(tmp_path, {"keys/id": "secret", "project/.git/info/exclude": ".venv\nnode_modules"})
    (source / "node_modules").symlink_to(tmp_path / "keys")
    (source / ".venv").symlink_to(denied := environment(tmp_path / "denied", source))
    made = make(desk, source, is_hidden=denied.__eq__)
    assert set(os.listdir(made.workspace.path)) == {".git", ".gitignore", "src"}
    assert made.warnings[0].endswith("stayed behind: .venv, node_modules")


def test_links_and_shims_of_a_monorepo_lead_into_the_fork(desk, source, tmp_path):
    commit(source, {"web/package.json": "{}"})
    shim = '#!/bin/sh\nexport NODE_PATH="{}/node_modules/.pnpm/node_modules:/opt"\n'
    write(
        source,
        {
            "node_modules/.modules.yaml": f"virtualStoreDir: {source}/node_modules/.pnpm\n",
            "node_modules/.cache/compiled.js": "",
            "web/node_modules/.bin/tool": shim.format(source),
            "gone/node_modules/a.js": "",
        },
    )
    links = {"relative": "../../src", "absolute": source / "src", "beside": "../../../beside"}
    for name, target in links.items():
        (source / "web/node_modules" / name).symlink_to(target)

    fork_id, fork = desk.fork(source)

    reached = [(fork / "web/node_modules" / name).resolve() for name in links]
    assert reached == [fork / "src", fork / "src", tmp_path / "beside"]
    assert (fork / "web/node_modules/.bin/tool").read_text() == shim.format(fork)
    assert f" {fork}/node_modules/" in (fork / "node_modules/.modules.yaml").read_text()
    assert not any((fork / name).exists() for name in ("gone", "node_modules/.cache"))
    (fork / "node_modules/.gitignore").unlink()  # as `npm ci` does
    assert_leaves_no_trace(desk, fork_id, fork)


def test_node_modules_that_are_the_projects_own_stay_its_work(desk, source):
    commit(source, {"node_modules/vendored.js": "1"})
    fork_id, fork = desk.fork(source)
    write(fork, {"node_modules/vendored.js": "2", "node_modules/new.js": ""})
    assert len(changed(desk.diff(fork_id))) == 2
    git(source, "rm", "-qr", "node_modules")
    fork_id, fork = desk.fork(source)
    write(fork, {"tests/data/node_modules/a.js": ""})
    assert changed(desk.diff(fork_id)) == {"tests/data/node_modules/a.js": "added"}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_environment_may_hold_a_tracked_placeholder(desk, source, provider):
    commit(source, {".venv/.gitkeep": ""})
    environment(source / ".venv", source)
    fork_id, fork = desk.fork(source, provider)
    assert_runs_its_own_code(fork)
    assert (git(fork, "status", "--short"), changed(desk.diff(fork_id))) == ("", {})


def test_of_an_environment_with_other_files_only_new_ones_are_kept(desk, source):
    write(
        environment(source / ".venv", source), {"src/dep/a.py": "", "../.git/info/exclude": ".v*"}
    )
    fork_id, fork = desk.fork(source)
    assert_runs_its_own_code(fork)
    write(fork, {".venv/src/dep/a.py": "mended"})
    assert desk.remove(fork_id, str(fork)).recovery.endswith(": .venv/src/dep/a.py")


def test_an_environment_in_an_old_snapshot_is_replaced(desk, source):
    write(environment(source / ".venv", source), {"mine.txt": ""})  # so the snapshot holds it
    snapshot = desk.take(source)
    (source / ".venv/mine.txt").unlink()
    fork_id, fork = desk.fork(source, files=snapshot)
    assert_runs_its_own_code(fork)
    assert changed(desk.diff(fork_id)) == {}


def test_dependencies_can_be_switched_off(desk, source):
    environment(source / ".venv", source)
    made = make(desk, source, with_dependencies=False)
    assert (made.warnings, Path(made.workspace.path, ".venv").exists()) == ([], False)


def test_a_fork_is_made_without_what_cannot_be_copied(desk, source, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left")

    environment(source / ".venv", source)
    monkeypatch.setattr("threadfork.system.copying.copy_file", full)
    made = desk.make(source)
    [warning] = made.warnings
    assert (warning.startswith(".venv could not be copied"), "No space" in warning) == (True, True)
    assert contents(Path(made.workspace.path, ".venv")) == {}
