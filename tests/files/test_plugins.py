import re
import sys
from pathlib import Path

import pytest

from tests.files.projects import changed, contents, refusal, write

MANUAL = Path(__file__).parents[2] / "docs" / "forks.md"
POINTS = """[threadfork.workspace_providers]
archive = my_provider:ArchiveProvider
failing = faulty_providers:Failing
partial = faulty_providers:Partial
unloadable = no_such_module:Provider
copy = no_such_module:Provider
"""
FAULTY = """
from my_provider import ArchiveProvider

class Partial:
    description = "Has no methods"

class Failing(ArchiveProvider):
    def create(self, plan, workspace):
        super().create(plan, workspace)
        raise ValueError(plan.config["token"])
"""


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    """The manual's example, as a package would install it."""
    [example] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    files = {"my_provider.py": example, "faulty_providers.py": FAULTY}
    files["mine-1.dist-info/METADATA"] = "Name: mine\nVersion: 1\n"
    files["mine-1.dist-info/entry_points.txt"] = POINTS
    write(tmp_path / "site", files)
    monkeypatch.syspath_prepend(tmp_path / "site")
    yield
    for name in ("my_provider", "faulty_providers"):
        sys.modules.pop(name, None)


def test_another_packages_provider_gets_diff_merge_and_removal(desk, source):
    fork_id, fork = desk.fork(source, "archive", "head", config={"token": "s3cret"})
    assert contents(fork) == contents(source)
    assert not any(b"s3cret" in data for data, _ in contents(desk.home).values())
    write(fork, {"new": "new", "x.log": "ignored"})
    assert changed(desk.merge(fork_id)) == {"new": "added"}
    desk.remove(fork_id, str(fork))
    assert not fork.exists()
    refusal("unsupported-files", desk.make, source, "archive", "current")


def test_a_broken_provider_breaks_no_other(desk, source, caplog):
    offers = {offer.id: offer for offer in desk.providers()}
    assert [name for name in offers if not offers[name].available] == ["partial", "unloadable"]
    assert "no_such_module" in offers["unloadable"].description
    assert "lacks makes_branch" in refusal("provider-failed", desk.make, source, "partial")
    config = {"token": "s3cret"}
    message = refusal("provider-failed", desk.make, source, "failing", "head", config=config)
    assert "ValueError" in message
    assert "s3cret" not in message + caplog.text
    assert (desk.all(None), list(desk.root.iterdir())) == ([], [])
    assert contents(desk.fork(source, "copy")[1]) == contents(source)
