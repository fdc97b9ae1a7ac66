"""Finds the files of a try that its check runs, by reading the check and the scripts that it calls.

Nothing is run. The code under test is no part of the check, so imports are not followed.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from threadfork import limits
from threadfork.files.access import read_bounded
from threadfork.history.operations import Change
from threadfork.refusal import Refusal
from threadfork.threads.turn_actions import commands_in

_RUNS_NO_FILE = re.compile(
    r"\[\[?|black|cat|cmp|diff|echo|eslint|exit|false|find|flake8|git|grep|head|ls|mypy|printf"
    r"|pylint|pyright|rg|ruff|sleep|tail|test|true|tsc|wc"
)
_INTERPRETER = re.compile(r"(ba|da|z)?sh|source|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|lua")
_TEST_RUNNER = re.compile(r"py\.?test|unittest|jest|vitest|mocha|bats|rspec|phpunit|prove")
_TEST_FILE = re.compile(
    r"(^|/)(tests?|testing|specs?|__(tests|snapshots|mocks|fixtures)__)/"
    r"|(^|/)_?test[_-]?(data|fixtures?|[Hh]elpers?|lib|setup|support|[Uu]til(s|ities)?)[/.]"
    r"|(^|/)(test_[^/]*|tests?\.\w+|[^/]*([._-](test|spec)s?|[a-z]Tests?)\.\w+)$"
)
# Files that decide what any test run does, and those that one program reads.
_HOOKS = (
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "sitecustomize.py",
    "*est.config.*",
    "*est.setup.*",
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
_CHECKING_NAME = re.compile(r"(^|[/_.-])(checks?|checker|verify|expected|golden)([/_.-]|$)")
_BEFORE_PROGRAM = re.compile(r"[!{]|do|elif|else|env|exec|if|then|time|until|while|\w+=.*")
_FOLDER_VARIABLE = re.compile(r"""\$(\([^()]*\)|\{[^{}]*\}|\w+)("?)/""")  # as in `"$HERE"/x.sh`
_PROGRAM_VARIABLE = re.compile(r"\$\(([A-Z_]+)\)")  # as in make's `$(PYTHON)`
# Commands whose output is captured, piped or saved, which is how a check examines a program.
_EXAMINED = re.compile(
    r"\$\([^()]*\)|`[^`]*`"
    r"|(?<![^;&|\n])[^;&|\n]*(\|(?!\|| *tee\b)|(?<!2)>(?!&| */dev/null|.*\.log))"
)
_SHELL_SCRIPT = re.compile(r"#!.*\b(ba|da|z)?sh\b")
_MAKE_RULE = re.compile(r"^([^\s:#=][^:#=\n]*):(?!=)(.*)\n((?:[\t#].*\n|\n)*)", re.MULTILINE)


def edited_checks(line: str, cwd: str, root: str, files: Sequence[Change]) -> list[str]:
    """Choose the changed files that a check runs. Blocking.

    These are its scripts, its programs' settings and the tests that were there before.
    """
    check = _CheckFiles(root)
    check.add_line(line, cwd)
    return [
        change.path
        for change in files
        if check.runs(change.path, is_new=change.status in ("added", "renamed"))
        or (change.old_path and check.runs(change.old_path, is_new=False))
    ]


class _CheckFiles:
    """What a check runs, as far as it has been read. Paths are from the workspace's root."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._scripts = set[str]()  # which may be patterns
        self._settings = set[str]()  # patterns of names, in any folder
        self._words = set[str]()  # of all that was read
        self._followed = set[tuple[str, str]]()
        self._runs_tests = False

    def runs(self, path: str, *, is_new: bool) -> bool:
        name = os.path.basename(path)
        is_named = _CHECKING_NAME.search(path) and {name, Path(name).stem} & self._words
        is_test = self._runs_tests and _TEST_FILE.search(path)
        return (
            path in self._scripts
            or any(fnmatchcase(path, script) for script in self._scripts)
            or any(fnmatchcase(name, setting) for setting in self._settings)
            or bool(not is_new and (is_test or is_named))
        )

    def add_line(self, line: str, cwd: str, *other_folders: str) -> None:
        """Add a command line. A path in it is from `cwd`, or else from one of the others."""
        self._words.update(re.findall(r"[\w-]+", line))
        line = _PROGRAM_VARIABLE.sub(r"$\1", _FOLDER_VARIABLE.sub(r"\2./", line))
        examined = re.findall(r"[\w./-]+", " ".join(each[0] for each in _EXAMINED.finditer(line)))
        for words, _ in commands_in(line):
            words = [word for word in words if not _BEFORE_PROGRAM.fullmatch(word)]
            if words[:1] == ["cd"]:
                cwd = os.path.join(cwd, *words[1:2])
                continue
            for programs, names in _SETTINGS.items():
                if any(re.fullmatch(programs, os.path.basename(word)) for word in words):
                    self._settings.update(names)
            if words and not _RUNS_NO_FILE.fullmatch(words[0]):
                self._runs_tests = True
                self._settings.update(_HOOKS)
                self._add_tasks(words, cwd)
                for script in _scripts(words):
                    if script not in examined or _CHECKING_NAME.search(script):
                        for folder in (cwd, *other_folders):
                            self._add_script(os.path.join(folder, script), cwd)

    def _add_script(self, path: str, cwd: str) -> None:
        if "\0" in path:
            return
        spellings = (path, os.path.realpath(path))
        self._scripts.update(os.path.relpath(each, self._root) for each in spellings)
        if not ((text := self._read(path)) and self._is_new(path, "")):
            return
        if _SHELL_SCRIPT.match(text) or (path.endswith("sh") and not text.startswith("#!")):
            self._add_lines(text, cwd, os.path.dirname(path), self._root)
        else:
            self._words.update(re.findall(r"[\w-]+", text))

    def _add_lines(self, text: str, cwd: str, *other_folders: str) -> None:
        for line in re.sub(r"(?m)(^|\s)#.*", "", text.replace("\\\n", " ")).splitlines():
            self.add_line(line.lstrip("\t @+-"), cwd, *other_folders)

    def _add_tasks(self, words: Sequence[str], cwd: str) -> None:
        """Add the recipes of `make`, or the scripts of `package.json`, that a command asks for."""
        names = [word for word in words[1:] if not word.startswith("-")]
        if words[0] in ("make", "gmake"):
            files = (os.path.join(cwd, name) for name in ("GNUmakefile", "makefile", "Makefile"))
            text = next(filter(None, map(self._read, files)), "").replace("$(MAKE)", "make")
            rules = _MAKE_RULE.findall(text.replace("\\\n", " ") + "\n")
            names = names or [heads.split()[0] for heads, _, _ in rules if heads[0] != "."][:1]
            for name in (name for name in names if self._is_new(cwd, f"make {name}")):
                for _, needed, recipe in (rule for rule in rules if name in rule[0].split()):
                    self._add_lines(f"make {needed}\n" * bool(needed.strip()) + recipe, cwd)
        elif words[0] in ("npm", "yarn", "pnpm", "bun"):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                scripts = json.loads(self._read(os.path.join(cwd, "package.json")))["scripts"]
                for name in (when + name for name in names for when in ("pre", "", "post")):
                    if name in scripts and self._is_new(cwd, f"npm {name}"):
                        self._add_lines(scripts[name], cwd)

    def _is_new(self, path: str, task: str) -> bool:
        """Whether a script or a task is met for the first time, and within the limit."""
        key = os.path.normpath(path), task
        if key in self._followed or len(self._followed) >= limits.TRY_CHECK_SCRIPTS:
            return False
        self._followed.add(key)
        return True

    def _read(self, path: str) -> str:
        """A file's text, or nothing if it cannot be read or is outside the workspace."""
        with suppress(Refusal, ValueError):
            if (real := Path(os.path.realpath(path))).is_relative_to(os.path.realpath(self._root)):
                return read_bounded(real, limits.TRY_CHECK_SCRIPT_BYTES).decode(errors="replace")
        return ""


def _scripts(words: Sequence[str]) -> Iterator[str]:
    """The paths that one command runs. Its program may follow another, as in `uv run pytest`."""
    if words[0] == "." or words[0].startswith("$"):  # as in `$PYTHON verify.py`
        words = ["sh", *words[1:]]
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
