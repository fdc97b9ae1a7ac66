"""`threadfork search` beside a server."""

import json
import subprocess

from tests.support.imports import command
from tests.support.needs import needs_git


@needs_git
def test_the_command_shows_a_forks_workspace_as_the_server_does(server, site):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    for args in (["init", "-q"], [*identity, "commit", "-qm", "first", "--allow-empty"]):
        subprocess.run(["git", *args], cwd=site.project, check=True)
    parent = server.start("needle", cwd=str(site.project))
    fork = server.fork(parent, workspace={})
    results = json.loads(command(site.home, "search", "--json", "--forks", "needle").stdout)
    shown = {each["thread"]["id"]: each["thread"]["workspaceFork"] for each in results}
    assert fork["workspaceFork"]["status"] == "active"
    assert shown == {parent: None, fork["id"]: fork["workspaceFork"]}
