"""A programmer's work, end to end."""

import subprocess
import sys

from tests.support.model import completed, says
from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.tooling import answer, asked, items_of, results, will_call

RUN_TESTS = {"cmd": f"{sys.executable} -B -m unittest -q", "yield_time_ms": 30000}
FIX = """*** Begin Patch
*** Update File: prices.py
@@ def total(prices):
-    return sum(prices[1:])
+    return sum(prices)
*** End Patch"""
TEST = """import unittest
from prices import total

class Totals(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total([1, 2]), 3)
"""
GIT = "git -c user.name=test -c user.email=test@example.com"


@needs_bubblewrap
@needs_git
def test_a_failing_test_is_fixed_in_the_sandbox_and_committed_with_approval(server, site, model):
    def git(arguments):
        return subprocess.check_output(
            f"{GIT} {arguments}", shell=True, cwd=site.project, env=site.env, text=True
        )

    (site.project / "prices.py").write_text("def total(prices):\n    return sum(prices[1:])\n")
    (site.project / "test_prices.py").write_text(TEST)
    git(f"init -q -b main && {GIT} add . && {GIT} commit -qm begin")
    commit = {"cmd": f"{GIT} commit -qam 'Count the first price'"}
    escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes to .git"}
    will_call(model, "exec_command", RUN_TESTS)
    will_call(model, "apply_patch", {"input": FIX})
    will_call(model, "exec_command", RUN_TESTS)
    will_call(model, "exec_command", commit)
    will_call(model, "exec_command", commit | escalated)
    model.script(*says("Fixed."), completed())
    thread_id = server.start(sandbox="workspace-write", approvalPolicy="on-request")

    turn_id = server.begin(thread_id, "Make the test pass, and commit.")
    request = asked(server, "item/commandExecution/requestApproval")
    assert "It writes to .git" in request["params"]["reason"]
    assert git("log --format=%s") == "begin\n"
    answer(server, request, decision="accept")

    assert server.end_of(turn_id)["status"] == "completed"
    failing, _, passing, confined, _ = results(model.requests[-1])
    assert "FAILED" in failing
    assert "OK" in passing
    assert "Read-only file system" in confined
    commands = items_of(server, thread_id, "commandExecution")
    assert [item["status"] for item in commands] == ["failed", "completed"] * 2
    assert "+    return sum(prices)" in server.notice("turn/diff/updated")["diff"]
    assert git("log --format=%s") == "Count the first price\nbegin\n"
