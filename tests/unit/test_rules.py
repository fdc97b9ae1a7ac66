import json
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from threadfork import limits
from threadfork.config.rules import Rule, Rules, read_rules, rules_from_requirements
from threadfork.config.toml_file import ConfigError
from threadfork.tools.shell.rules import Verdict, judge

RULES = """
prefix_rule(["git", ["status", "log"]])
prefix_rule(["ls"])
prefix_rule(["make"])
prefix_rule(["./check"])
prefix_rule(["git", "push"], "prompt")
prefix_rule(["rm", "-rf"], "forbidden", justification="Use trash.")
prefix_rule(["drop", "Table"], "forbidden", canonical_matching=True)
host_executable("make", ["/opt/bin/make"])
host_executable("rm", ["/bin/rm"])
"""
REQUIREMENTS = Path("requirements.toml")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.rules").write_bytes(text.encode())
        return read_rules([tmp_path])

    return read


def decision(rules, line, shell="/bin/sh"):
    verdict = judge(rules, (shell, "-c", line))
    return verdict and verdict.decision


@pytest.mark.parametrize(
    "text",
    [
        'prefix_rule(pattern=["a", "b"], decision="allow")',
        '\ufeff# note\r\nprefix_rule(\r\n\t["a", "b"],\r\n)\r\n',
        'prefix_rule(["a", "b"], match=["a \'b\' c", ["/bin/a", "b"]], not_match=["a \\d"])',
        'A = ["a"]\nprefix_rule(A + ["b"])',
        'A = []\nA += ["a"]\nA.append("b")\nprefix_rule(A)\nA.append("c")',
        'for x, y in {"a": "b"}.items():\n  prefix_rule([x, y])',
        'for x in ["c", "b", "e", "d"]:\n  if x == "c":\n    continue\n  elif x > "d":\n    break\n'
        '  prefix_rule(["a", x])',
        '[prefix_rule([x, y]) for x in ["a"] for y in ["b", "c"] if y not in ["c"]]',
        'def f(x: str, *r, d="allow", **k):\n  "Doc."\n  prefix_rule([x] + list(r), d, **k)\n'
        'f(*["a", "b"], match=["a b"])',
        'def f(xs):\n  for x in xs:\n    return x.split(" ")\nprefix_rule(f(["a b", "c"]))',
        'x = "B"\nprefix_rule(["%s" % "a", f"{x.lower()}"])',
        'prefix_rule(["{}".format("a"), "{x}{0}".format("", x="".join(["b"]))])',
        'x = ["c", "a", "b"]\nprefix_rule(x[1:-1] + [None or x[2] if not False else "c"])',
    ],
)
def test_starlark_that_people_write_is_read(read, text):
    assert read(text) == Rules((Rule((("a",), ("b",)), "allow"),))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("prefix_rule(", "never closed"),
        ('prefix_rule(["rm" "-rf"])', "comma is missing"),
        ('prefix_rule(["rm"  # note\n  f"-rf"])', "comma is missing"),
        ('prefix_rule("rm")', "list of words"),
        ("prefix_rule([])", "list of words"),
        ('prefix_rule(["a", []])', "non-empty"),
        ('prefix_rule(["a", 1])', "only strings"),
        ('prefix_rule(["a"], "deny")', "`decision`"),
        ('prefix_rule(["a"], decison="prompt")', "this call got an unexpected keyword"),
        ('prefix_rule(["a"], decision="prompt", decision="allow")', "decision"),
        ('prefix_rule(["a"], match=["b"])', "misses its `match` example b"),
        ('prefix_rule(["a"], not_match=["a b"])', "matches its `not_match` example a b"),
        ('prefix_rules(["a"])', "`prefix_rules` is not defined"),
        ('host_executable("a", ["bin/a"])', "absolute path"),
        ('network_rule("a.test", "https", "block")', "`decision`"),
        ('for x in "rm": prefix_rule([x])', "a list is needed"),
        ('x = {"a": 1, "a": 2}', "repeated"),
        ('x = {}["a"]', "no such item"),
        ("a, b = [1]", "as many values"),
        ("return", "outside any"),
        ("import os", "`import os` is outside"),
        ("while True: pass", "outside the part"),
        ('open("x")', "not defined"),
        ('"".__class__', "outside the part"),
        ('"{0.__class__}".format("")', "no such item"),
        ('"%999999999s" % "a"', "outside the part"),
        ('"a" * 999999999', "outside the part"),
        ("for x in range(999999999999): pass", "too many steps"),
        ("x = []; x.append(x); str(x)", "too many steps"),
        ('for x in range(99): a = [a, a] if x else "a"', "too many steps"),
        ('for x in range(99): a = a + a if x else "a"', "too many steps"),
        ('for x in range(9): a = a.join([a, a, a, a]) if x else "a"', "too many steps"),
    ],
)
def test_a_fault_is_reported_with_its_file_and_line(read, tmp_path, monkeypatch, text, problem):
    monkeypatch.setattr(limits, "RULES_STEPS", 10_000)
    with pytest.raises(ConfigError, match=problem) as caught:
        read(f'prefix_rule(["ls"])\n{text}')
    assert (caught.value.path, caught.value.line) == (tmp_path / "a.rules", 2)


@pytest.mark.parametrize("text", ["def f(): f()\nf()", "[" * 999, "1" + "+1" * 9999, "\0"])
def test_what_python_cannot_follow_is_a_fault_too(read, text):
    with pytest.raises(ConfigError):
        read(text)


def test_every_rules_file_of_every_folder_is_read(tmp_path):
    for name in ("one/b.rules", "one/a.rules", "one/c.txt", "one/._a.rules", "two/d.rules", "e"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f'prefix_rule(["{Path(name).stem}"])')
    (tmp_path / "two/e.rules").symlink_to(tmp_path / "e")
    rules = read_rules([tmp_path / name for name in ("one", "missing", "two")])
    assert [rule.pattern[0][0] for rule in rules.commands] == ["a", "b", "d", "e"]
    (tmp_path / "e").unlink()
    with pytest.raises(ConfigError, match="leads to no file"):
        read_rules([tmp_path / "two"])


def test_a_prefix_that_is_saved_as_json_reads_back(read):
    words = ["say", 'a "b"\n\\ é 🙂\x1b']
    (rule,) = read(f"prefix_rule(pattern={json.dumps(words, ensure_ascii=False)})").commands
    assert rule.matches(words)


def test_network_rules_that_restrict_are_listed(read):
    names = ("allow", "deny", "forbidden", "prompt")
    rules = read("\n".join(f'network_rule("{name}.test", "https", "{name}")' for name in names))
    assert rules.restricted_hosts == ("deny.test", "forbidden.test", "prompt.test")


def test_requirements_outweigh_a_users_allow(read):
    table = tomllib.loads("""prefix_rules = [
      {pattern = [{token = "git"}, {any_of = ["log", "gc"]}], decision = "forbidden"},
      {pattern = [{token = "ls"}], decision = "prompt-user", justification = "Why"},
    ]""")
    rules = read(RULES) + rules_from_requirements(table, REQUIREMENTS)
    lines = ("git log", "ls", "git status")
    assert [decision(rules, line) for line in lines] == ["forbidden", "prompt", "allow"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "prefix_rules = []\nother = 1",
        "prefix_rules = [1]",
        'prefix_rules = [{pattern = [{token = "a"}]}]',
        'prefix_rules = [{pattern = [{token = "a"}], decision = "allow"}]',
        'prefix_rules = [{pattern = [{token = "a"}], decision = "prompt", other = 1}]',
        'prefix_rules = [{pattern = [], decision = "prompt"}]',
        'prefix_rules = [{pattern = ["a"], decision = "prompt"}]',
        'prefix_rules = [{pattern = [{any_of = []}], decision = "prompt"}]',
        'prefix_rules = [{pattern = [{token = "a", any_of = ["b"]}], decision = "prompt"}]',
    ],
)
def test_faulty_requirements_are_refused(text):
    with pytest.raises(ConfigError, match=r"requirements\.toml: rules"):
        rules_from_requirements(tomllib.loads(text), REQUIREMENTS)


FORBIDDEN = [
    *("rm -rf x", "git push && rm -rf x", "ls | rm -rf x", "ls\nrm -rf x", "rm -rf x &"),
    *("(rm -rf x)", "{ rm -rf x; }", "! rm -rf x", "f() { rm -rf x; }", "time { rm -rf x; }"),
    *("if ls; then rm -rf x; fi", "for a in b; do rm -rf $a; done", "while rm -rf x; do :; done"),
    *("case a in a) rm -rf x;; esac", "echo $(rm -rf x)", 'a="$(rm -rf x)"', "cat <(rm -rf x)"),
    *("echo `ls` `rm -rf x`", "echo `echo \\`rm -rf x\\``", "echo ${a:-`rm -rf x`}"),
    *("rm -rf x >y", ">y rm -rf x", "ls && rm 2>&1 -rf x", "A=1 B=$(ls -l) rm -rf x"),
    *("'rm' \"-rf\" x", "\\rm -r\\f x", "r''m '-r'\\f", "$'\\x72m' -rf", "r\\\nm \\\n -rf"),
    *("ls\n\\rm -rf x", "ls | ls | ls\nrm -rf x >y", "# a \\\nrm -rf x", 'rm -rf x\n"'),
    *("/bin/rm -rf x", "/opt/rm -rf x", "./rm -rf x", "RM -rf x", "DROP table"),
    *("sh -c 'rm -rf x'", 'bash -o pipefail -lc "ls; rm -rf $a"', "bash --norc -c -- 'rm -rf x'"),
    *("eval rm -rf x", "eval 'ls; rm -rf x'", """sh -c "sh -c \\"rm -rf x\\"" """),
    *("env -i -u A B=1 rm -rf x", "env -S 'rm -rf x'", "command rm -rf x", "exec -a b rm -rf x"),
    *("sudo -Eu bob rm -rf x", "sudo --user bob -- rm -rf x", "time -p nohup rm -rf x"),
    *("timeout -s KILL 5 rm -rf x", "ls | xargs -0 -I {} -n1 rm -rf {}", "sudo sh -c 'rm -rf x'"),
    *("cat <<E | rm -rf x\na\nE", "cat <<E; rm -rf x\na\nE", "cat <<E\na\nE\nrm -rf x"),
    *("cat <<E\n  $(rm -rf x)\nE", "cat <<E\n`rm -rf x`\nE", "rm <<E -rf\na\nE"),
    *("bash <<'E'\nrm -rf x\nE", "sh -s a <<<'rm -rf x'"),
]
PROMPTED = ["git push", "git status; git push -f", "echo $(git push) >x"]
ALLOWED = [
    *("ls", "git log -n 3 --format='%h $a' && ls \"a b\" | ls || ls; ls\n\nls;\n", "ls \\\n -l"),
    *("ls 'a; rm -rf x'", "/bin/ls", "/opt/bin/make", "make", "./check"),
]
OPEN = [
    *("", "git", "git diff", "ls; pwd", "ls | ls | ls\npwd", "rm x", "rm -RF x", "lsof", "LS"),
    *('echo "rm -rf"', "echo rm -rf", "echo '$(rm -rf x)' '`rm -rf x`'", "pwd # ; rm -rf x"),
    *("cat <<E\nrm -rf x\nE", "cat <<'E'\n$(rm -rf x) `rm -rf x`\nE", "cat <<E; pwd\nrm -rf x\nE"),
    *("cat <<E\n\\`rm -rf x\\`\nE", "sh run.sh <<E\nrm -rf x\nE", "sh -c 'echo' 'rm -rf x'"),
    *("xargs -0 grep rm -rf", "timeout 5 echo rm -rf", "command -v rm -rf", "echo \\\nrm -rf"),
    *("ls >x", "ls &", "ls $a", 'ls "$a"', "ls `pwd`", "ls *", "ls ~", "ls {a,b}", "ls a\\ b"),
    *("ls =a", "ls # a", "A=1 ls", "(ls)", "env ls", "sh -c ls", "'ls'", "ls &&", "ls\\\nof"),
    *("./ls", "/tmp/ls", "/bin/../tmp/ls", "/usr/bin/make", "ls\rpwd", "ls \ud800"),
]


@pytest.mark.parametrize(
    ("expected", "lines"),
    [("forbidden", FORBIDDEN), ("prompt", PROMPTED), ("allow", ALLOWED), (None, OPEN)],
)
def test_the_strictest_decision_for_any_command_in_a_line_wins(read, expected, lines):
    rules = read(RULES)
    assert [line for line in lines if decision(rules, line) != expected] == []


@pytest.mark.parametrize("shell", ["./bash", "/tmp/bash", "/bin/../tmp/sh", "/usr/bin/python3"])
def test_a_shell_of_the_models_own_is_restricted_and_never_allowed(read, shell):
    assert decision(read(RULES), "ls", shell) is None
    assert decision(read(RULES), "rm -rf x", shell) == "forbidden"


def test_a_rule_about_the_shell_spares_only_plain_lines(read):
    rules = read('prefix_rule(["sh", "-c"], "prompt")')
    lines = ("ls", "ls >x", "sh -c ls")
    assert [decision(rules, line) for line in lines] == [None, "prompt", "prompt"]


def test_the_reason_names_the_words_and_the_justification(read):
    assert judge(read(RULES), ("/bin/sh", "-lc", "ls && sudo rm -rf x")) == Verdict(
        "forbidden", "A rule forbids `rm -rf`: Use trash."
    )
    assert judge(read(RULES), ("git", "push", "-f")) == Verdict(
        "prompt", "A rule asks before `git push` runs."
    )


def test_a_line_that_is_too_deep_to_check_is_forbidden(read, monkeypatch):
    monkeypatch.setattr(limits, "RULES_JUDGED_CHARS", 1000)
    assert decision(read(RULES), f"sh -c {shlex.quote('eval ' * 5 + 'pwd')}") is None
    assert decision(read(RULES), "eval " * 50 + "pwd") == "forbidden"


def test_the_parser_is_not_loaded_without_rules():
    code = """import sys
from threadfork.tools.shell.rules import Rules, judge
sys.exit(judge(Rules(), ("/bin/sh", "-c", "ls >x")) or "tree_sitter" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
