"""Runs the user's check in a try's workspace, and finds the changed files that the check runs."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.history.operations import Change
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.store.comparisons import Check
from threadfork.threads.turn_actions import commands_in
from threadfork.threads.workspace_paths import chain_of
from threadfork.threads.workspace_setup import run_line
from threadfork.tools.sandbox import NoSandbox
from threadfork.tools.shell.process import CannotStart
from threadfork.workspaces.service import Workspaces

_RUNS_NO_FILE = re.compile(
    r"\[\[?|black|cat|cmp|diff|echo|eslint|exit|false|find|flake8|git|grep|head|ls|mypy|printf"
    r"|pylint|pyright|rg|ruff|sleep|tail|test|true|tsc|wc"
)
_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|lua")
_TEST_RUNNER = re.compile(r"py\.?test|unittest|jest|vitest|mocha|bats|rspec|phpunit|prove")
_TEST_FILE = re.compile(
    r"(^|/)(tests?|testing|specs?|__tests__|__snapshots__|testdata)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|[^/]*([._-](test|spec)s?|[a-z]Tests?)\.\w+)$"
)
# Files that decide what any test run does, and those that one program reads.
_HOOKS = (
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "sitecustomize.py",
    "*est.config.*",
    ".mocharc*",
)
_SETTINGS = {
    r"g?make": ("[Mm]akefile", "GNUmakefile", "*.mk"),
    r"npm|yarn|pnpm|bun|jest": ("package.json",),
    r"py\.?test|tox|mypy|ruff|flake8": ("pyproject.toml", "setup.cfg", "tox.ini"),
    r"mypy|ruff|flake8": ("*mypy.ini", "*ruff.toml", ".flake8"),
    r"eslint|tsc": ("eslint.config.*", ".eslintrc*", "tsconfig*.json"),
    r"nox|just|rake": ("noxfile.py", "[Jj]ustfile", "Rakefile"),
}


async def run_check(
    workspaces: Workspaces, settings: Settings, config: Config, line: str, seconds: float
) -> Check:
    """Run a line in a thread's folder and sandbox."""
    chain, sandbox = chain_of(settings, workspaces), settings.sandbox_in_effect
    try:
        code, timed_out, output = await run_line(
            line, sandbox, settings.cwd, config, chain, seconds
        )
    except NoSandbox as lack:
        raise Refusal("no-sandbox", f"the check cannot be confined: {lack}") from None
    except CannotStart as error:
        raise Refusal("cannot-start", f"the check could not start: {error}") from None
    return Check(code, output.text(limits.TRY_CHECK_OUTPUT_BYTES), timed_out)


def another_round(line: str, check: Check) -> str:
    """The prompt for a try that has failed its check."""
    how = "ran out of time" if check.timed_out else f"failed with exit code {check.exit_code}"
    return (
        f"The check `{line}` {how}. Fix the cause, and leave the check and its tests as they are. "
        f"Its output:\n\n<output>\n{check.output}\n</output>"
    )


def edited_checks(line: str, cwd: str, root: str, files: Sequence[Change]) -> list[str]:
    """Choose the changed files that a check runs, as far as its words and their names tell.

    These are its scripts, its programs' settings and the tests that were there before.
    """
    scripts, settings, runs_tests = set[str](), set[str](), False
    for words, _ in commands_in(line):
        words = [word for word in words if word != "!" and not re.match(r"\w+=", word)]
        if words[:1] == ["cd"]:
            cwd = os.path.join(cwd, *words[1:2])
            continue
        for programs, names in _SETTINGS.items():
            if any(re.fullmatch(programs, os.path.basename(word)) for word in words):
                settings.update(names)
        if words and not _RUNS_NO_FILE.fullmatch(words[0]):
            runs_tests = True
            settings.update(_HOOKS)
            scripts.update(os.path.relpath(os.path.join(cwd, s), root) for s in _scripts(words))

    def is_run(path: str, *, is_new: bool) -> bool:
        return (
            path in scripts
            or any(fnmatchcase(path, script) for script in scripts)
            or any(fnmatchcase(os.path.basename(path), name) for name in settings)
            or (runs_tests and not is_new and bool(_TEST_FILE.search(path)))
        )

    return [
        change.path
        for change in files
        if is_run(change.path, is_new=change.status in ("added", "renamed"))
        or (change.old_path and is_run(change.old_path, is_new=False))
    ]


def _scripts(words: Sequence[str]) -> Iterator[str]:
    """The paths that one command runs. Its program may follow another, as in `uv run pytest`."""
    for place, word in enumerate(words):
        program, rest = os.path.basename(word), words[place + 1 :]
        given = [each.partition("::")[0] for each in rest if not each.startswith("-")]
        if "/" in word and (place == 0 or word.startswith("./")):
            yield word
        if _TEST_RUNNER.fullmatch(program):
            yield from given
        elif given and _INTERPRETER.fullmatch(program):
            module = given[0].replace(".", "/")
            yield from (f"{module}.py", f"{module}/__main__.py") if "-m" in rest else given[:1]
