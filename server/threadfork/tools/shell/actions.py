"""Says whether a command line only reads, lists or searches, so that a client can label it.

A client may show the label in place of the line. So a line that could do anything more, or is not
plain enough to be sure of, is `unknown` as a whole.
"""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from threadfork import limits
from threadfork.tools.shell.rules import is_system_shell, plain_commands

Kind = Literal["read", "list", "search", "unknown"]

_GREP = "-A -B -C -D -d -e -f -m --after-context --before-context --context --max-count --regexp"
_GREP += " --include --exclude --exclude-dir --file"
# For each program, what it does and which of its options take a value.
_PROGRAMS: dict[str, tuple[Kind, str]] = {
    "cat": ("read", ""),
    "head": ("read", "-n -c --lines --bytes"),
    "tail": ("read", "-n -c --lines --bytes"),
    "nl": ("read", "-b -i -n -s -v -w"),
    "sed": ("read", ""),
    "ls": ("list", "-I -w --ignore --hide"),
    "tree": ("list", "-I -L -P"),
    "git ls-files": ("list", "-x --exclude"),
    "find": ("list", ""),
    "rg": ("search", f"{_GREP} -E -M -T -g -j -r -t --glob --iglob --type --type-not --max-depth"),
    **dict.fromkeys(("grep", "egrep", "fgrep", "git grep"), ("search", _GREP)),
}
# Options that make such a program write a file or run another.
_DOES_MORE = {
    "find": r"-(delete|exec|ok|fprint|fls)",
    "rg": r"--(pre|hostname-bin|search-zip)|-\w*z",
    "git grep": r"-\w*O|--(op|textc|ext-)",
    "tree": r"-\w*[oR]",
}
_LINE_RANGES = r"(\d+(,(\d+|\$))?p;? ?)+"
# These only cut down or arrange what is piped in.
_FILTER = (
    rf"(head|tail|wc|nl|cat|uniq|sort)( -[bcfhlnruw]+| [-+]?\d+|( -n|-n)\d+)*|sed -n {_LINE_RANGES}"
)


@dataclass(frozen=True, slots=True)
class CommandAction:
    kind: Kind
    command: str
    path: str | None = None  # absolute for a read, and otherwise as typed
    query: str | None = None


def actions_of(command: str, cwd: str) -> Sequence[CommandAction]:
    """What a stored command does. It may name the shell that runs it."""
    if len(command) > limits.COMMAND_LABELLED_CHARS:
        return [CommandAction("unknown", command)]
    return _actions(command, cwd)


@lru_cache(maxsize=1024)
def _actions(command: str, cwd: str) -> Sequence[CommandAction]:
    script, found = _script(command), []
    for words in plain_commands(script):
        if words[0] == "cd" and len(words) == 2 and words[1] != "-":
            cwd = os.path.join(cwd, words[1])
        elif action := _action(words, cwd):
            found.append(action)
        elif not (found and re.fullmatch(_FILTER, " ".join(words))):
            return [CommandAction("unknown", script)]
    return found or [CommandAction("unknown", script)]


def _script(command: str) -> str:
    """The line inside `bash -c`. A shell that the model may have written stays in view."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if is_system_shell(shell):
                return script
    return command


def _action(words: list[str], cwd: str) -> CommandAction | None:
    size = 2 if words[0] == "git" else 1
    program, arguments, command = " ".join(words[:size]), words[size:], shlex.join(words)
    if program not in _PROGRAMS:
        return None
    if program in _DOES_MORE and any(re.match(_DOES_MORE[program], each) for each in arguments):
        return None
    kind, valued = _PROGRAMS[program]
    operands, values = _split(arguments, valued.split())
    match program, arguments:
        case "sed", ["-n", ranges, file] if re.fullmatch(_LINE_RANGES, ranges) and file[:1] != "-":
            operands = [file]
        case "sed", _:
            return None
        case "find", _:
            values = _split(arguments, ["-name", "-iname", "-path", "-regex"])[1]
            query = next(iter(values.values()), None)
            path = arguments[0] if arguments[:1] == operands[:1] and operands else None
            return CommandAction("search", command, path, query)
        case "rg", _ if "--files" in arguments:
            kind = "list"
    if kind == "read":
        if len(operands) != 1:
            return None
        return CommandAction(kind, command, os.path.normpath(os.path.join(cwd, operands[0])))
    query = None
    if kind == "search":
        query = values.get("-e") or values.get("--regexp")
        if query is None and operands:
            query = operands.pop(0)
    return CommandAction(kind, command, next(iter(operands), None), query)


def _split(arguments: Sequence[str], valued: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """A command's operands, and the values of those options that take one."""
    operands, values, words = [], {}, iter(arguments)
    for word in words:
        if word == "--":
            operands += list(words)
        elif word in valued:
            values[word] = next(words, "")
        elif not word.startswith("-"):
            operands.append(word)
    return operands, values
