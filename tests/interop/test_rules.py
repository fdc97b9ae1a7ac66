"""Our reading of rules files, beside that of `codex execpolicy check`."""

import json
import shlex
import subprocess

import pytest

from tests.interop.programs import node_program
from tests.support.model import PATIENCE
from tests.support.servers import clean_environment
from threadfork.config.rules import read_rules
from threadfork.config.toml_file import ConfigError
from threadfork.tools.shell.rules import judge

RULES = """
READING = ["status", "log"]
prefix_rule(pattern = ["git", READING], match = ["git log -1"], not_match = [["git", "push"]])

def restrict(line, decision = "forbidden", **more):
    prefix_rule(line.split(" "), decision, justification = f"No {line}", **more)

for line, decision in {"git push": "prompt", "git log -p": "forbidden"}.items():
    restrict(line, decision)
[restrict("%s publish" % tool) for tool in ["npm", "cargo"] if tool != "cargo"]
restrict("drop Table", canonical_matching = True)
prefix_rule([["make", "just"]])
host_executable(name = "make", paths = ["/opt/bin/make"])
network_rule(host = "example.test", protocol = "https", decision = "deny")
"""


def codex_check(folder, line):
    argv = [node_program("codex"), "execpolicy", "check", "--resolve-host-executables"]
    argv += ["--rules", folder / "a.rules", "--", *shlex.split(line)]
    env = clean_environment(folder) | {"CODEX_HOME": str(folder)}
    return subprocess.run(argv, env=env, capture_output=True, timeout=PATIENCE)


@pytest.mark.parametrize(
    "line",
    [
        *("git", "git status -s", "git log", "git log -p", "git push x", "git -C x push"),
        *("npm publish", "cargo publish", "DROP table", "git PUSH", "just 'a b'"),
        *("/usr/bin/git status", "/opt/git push", "/opt/bin/make", "/usr/bin/make"),
    ],
)
def test_a_command_gets_the_same_decision(tmp_path, line):
    (tmp_path / "a.rules").write_text(RULES)
    verdict = judge(read_rules([tmp_path]), ("/bin/sh", "-c", line))
    theirs = json.loads(codex_check(tmp_path, line).stdout)
    assert (verdict and verdict.decision) == theirs.get("decision")


@pytest.mark.parametrize(
    "text",
    [
        'prefix_rule(["a" "b"])',
        'prefix_rule(["a", []])',
        'prefix_rule(["a"], "deny")',
        'prefix_rule(["a"], match = ["b"])',
        'prefix_rule(["a"], not_match = ["a b"])',
        '[prefix_rule([x]) for x in "ab"]',
        'host_executable("a", ["/bin/b"])',
        'load("other.rules", "x")',
    ],
)
def test_both_refuse_a_broken_file(tmp_path, text):
    (tmp_path / "a.rules").write_text(text)
    assert b"failed to parse" in codex_check(tmp_path, "a").stderr
    with pytest.raises(ConfigError):
        read_rules([tmp_path])
