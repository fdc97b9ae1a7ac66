"""Judges a command line by the user's command rules.

A restriction holds for a command anywhere in the line, so a shell parser finds them all. An `allow`
takes a line out of the sandbox, so it holds only for a form that is too plain to be misread.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from threadfork import limits
from threadfork.config.rules import Decision, Rule, Rules
from threadfork.tools.shell.environment import default_shell

if TYPE_CHECKING:
    from tree_sitter import Node

_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin")
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
# What runs the command that follows it, and the letters of its options that take a value.
_WRAPPERS = {
    "doas": "Cu",
    "env": "CPSau",
    "exec": "a",
    "nice": "n",
    "stdbuf": "eio",
    "sudo": "CDRTUghprtu",
    "time": "fo",
    "timeout": "ks",
    "xargs": "EIJLPRSadns",
    **dict.fromkeys(("builtin", "busybox", "command", "nohup", "setsid"), ""),
    # The parser takes these for programs in some places, such as after `time`.
    **dict.fromkeys(("!", "{", "coproc", "do", "elif", "else", "if", "then", "until", "while"), ""),
}

_PLAIN_WORD = r"""(?!=)(?:[\w@%+=:,./!-]|'[^']*'|"[^"$`\\]*")+"""
_PLAIN_COMMAND = rf"[\w@+:,./-]+(?:(?: \\\n|[ \t])+{_PLAIN_WORD})*"
_PLAIN_JOINT = r"[ \t]*(?:&&|\|\||[|;\n])[ \t\n]*"
_PLAIN_LINE = rf"{_PLAIN_COMMAND}(?:{_PLAIN_JOINT}{_PLAIN_COMMAND})*[ \t]*;?"
_QUOTED = r"""\\(.)|\$'((?:\\.|[^'\\])*)'|'([^']*)'|\$?"((?:\\.|[^"\\])*)["]"""
_SUBSTITUTION = r"\\.|`((?:\\.|[^`\\])*)`|\$\(((?:[^()]|\([^()]*\))*)\)"
_ASSIGNMENT = r"\w+\+?="


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the rules say of a command line. `reason` is for the user and the model."""

    decision: Decision
    reason: str
    keeps_sandbox: bool = False


@dataclass(frozen=True, slots=True)
class _Command:
    words: Sequence[str]
    stdin: str = ""  # from a here-document or a here-string


class _TooComplex(Exception):
    """A line has more nested in it than we will read."""


def judge(rules: Rules, argv: Sequence[str]) -> Verdict | None:
    """The strictest decision for a shell's `argv`, or None if the rules leave it open."""
    if not rules.commands:
        return None
    script, plain = _script_in(argv)
    if restrictions := [rule for rule in rules.commands if rule.decision != "allow"]:
        # As in Codex, a rule about the shell itself spares a plain line, or nothing could run.
        start: list[_Command | str] = [*map(_Command, plain)] if plain else [_Command(argv), script]
        try:
            if verdict := _restriction(restrictions, _every_command(start)):
                return verdict
        except _TooComplex:
            return Verdict(
                "forbidden", "This is too long or too deeply nested to check by the rules."
            )
    if plain and all(_is_allowed(rules, words) for words in plain):
        lifting = rules.only(lambda rule: not rule.keeps_sandbox)
        stays = not all(_is_allowed(lifting, words) for words in plain)
        return Verdict("allow", "The rules allow every command in this line.", stays)
    return None


def first_not_allowed(rules: Rules, argv: Sequence[str]) -> list[str]:
    """The first command that no rule allows. Empty if there is none, or the line is not plain."""
    return next((words for words in _script_in(argv)[1] if not _is_allowed(rules, words)), [])


def runs_other_commands(program: str) -> bool:
    return program in _SHELLS or program in _WRAPPERS


def _script_in(argv: Sequence[str]) -> tuple[str, list[list[str]]]:
    """A shell's script, and its commands if it is plain."""
    script = argv[2] if len(argv) == 3 and argv[1] in ("-c", "-lc") else ""
    return script, plain_commands(script) if script and is_system_shell(argv[0]) else []


def programs_in(script: str) -> Iterator[str]:
    """The programs that a script runs, as far as it can be read."""
    with suppress(_TooComplex):
        yield from (words[0] for words in _every_command([script]))


def _restriction(rules: Sequence[Rule], commands: Iterator[Sequence[str]]) -> Verdict | None:
    verdict = None
    for program, *rest in commands:
        name = os.path.basename(program)
        # On macOS, `RM` runs `rm`.
        for spelling in dict.fromkeys((program, name, name.lower())):
            words = [spelling, *rest]
            for rule in (rule for rule in rules if rule.matches(words)):
                prefix = shlex.join(words[: len(rule.pattern)])
                why = f": {rule.justification}" if rule.justification else "."
                if rule.decision == "forbidden":
                    return Verdict("forbidden", f"A rule forbids `{prefix}`{why}")
                verdict = verdict or Verdict("prompt", f"A rule asks before `{prefix}` runs{why}")
    return verdict


def _is_allowed(rules: Rules, words: Sequence[str]) -> bool:
    """Whether a rule allows a command.

    A rule that names a program covers only those paths to it that the model cannot write.
    """
    folder, name = os.path.split(words[0])
    listed = dict(rules.executables).get(name)
    is_known = folder in _SYSTEM_FOLDERS if listed is None else words[0] in listed
    spellings = (words, [name, *words[1:]]) if is_known else (words,)
    allowing = (rule for rule in rules.commands if rule.decision == "allow")
    return any(rule.matches(spelling) for rule in allowing for spelling in spellings)


def is_system_shell(program: str) -> bool:
    path = program if "/" in program else shutil.which(program) or ""
    folder, name = os.path.split(path)
    return path == default_shell() or (folder in _SYSTEM_FOLDERS and name in _SHELLS)


def plain_commands(script: str) -> list[list[str]]:
    """The commands of a list or pipeline of literal words. Empty for any other line."""
    if not re.fullmatch(_PLAIN_LINE, script.strip(" \t\n")):
        return []
    commands = re.findall(_PLAIN_COMMAND, script)
    return [[unquoted(word) for word in re.findall(_PLAIN_WORD, each)] for each in commands]


def _every_command(start: Sequence[_Command | str]) -> Iterator[Sequence[str]]:
    """The words of each command in some commands and scripts, at any depth."""
    waiting, seen, chars_left = list(start), set(), limits.RULES_JUDGED_CHARS
    for item in waiting:  # which grows
        if isinstance(item, _Command):
            if item.words:
                yield item.words
            found = _run_by(item)
        elif item and item not in seen:
            seen.add(item)
            found = _parse(item)
        else:
            continue
        for each in found:
            chars_left -= len(each if isinstance(each, str) else " ".join(each.words)) + 1
            if chars_left < 0:
                raise _TooComplex
            waiting.append(each)


def _run_by(command: _Command) -> Iterator[_Command | str]:
    """The commands and scripts that a wrapper, a shell or `eval` is told to run."""
    program, *rest = command.words or [""]
    name = os.path.basename(program)
    if re.match(_ASSIGNMENT, program):
        yield _Command(rest, command.stdin)
    elif name == "eval":
        yield " ".join(rest[1:] if rest[:1] == ["--"] else rest)
    elif name in _SHELLS:
        for start in _operand_starts(rest, "oO"):
            options = "".join(word for word in rest[:start] if re.fullmatch(r"-\w+", word))
            if "c" in options:
                yield from rest[start : start + 1]
            elif "s" in options or start == len(rest):
                yield command.stdin
    elif name in _WRAPPERS and not (name == "command" and rest[:1] in (["-v"], ["-V"])):
        for start in _operand_starts(rest, _WRAPPERS[name]):
            yield _Command(rest[start + (name == "timeout") :], command.stdin)  # past a duration
        if name == "env" and (split := re.match(r"-S|--split-string=?", " ".join(rest))):
            yield f"env {split.string[split.end() :]}"


def _operand_starts(args: Sequence[str], valued: str) -> Iterator[int]:
    """Each place where a program's options may end. Any long option may take a value."""
    is_value = may_be_value = False
    for index, word in enumerate(args):
        if is_value:
            is_value = False
        elif word.startswith(("-", "+")):
            first = next((at for at, letter in enumerate(word) if letter in valued), None)
            is_value = first == len(word) - 1 and not word.startswith("--")
            may_be_value = bool(re.fullmatch(r"--[^=]+", word))
        else:
            yield index
            if not may_be_value:
                return
            may_be_value = False
    yield len(args)


def _parse(script: str) -> Iterator[_Command | str]:
    """The commands of a script, and the parts of it that must be parsed on their own."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    if "\\\n" in script:  # the parser takes this for a space, even inside a word
        yield re.sub(r"(\\[^\n])|\\\n", r"\1", script)
    source = script.encode(errors="replace")
    root = Parser(Language(tree_sitter_bash.language())).parse(source).root_node
    without_documents = bytearray(source)
    waiting: list[tuple[Node, list[Node]]] = [(root, [])]
    while waiting:
        node, redirects = waiting.pop()
        children = node.children
        match node.type:
            case "command" | "declaration_command" | "unset_command":
                yield from _simple_commands(source, children + redirects)
            case "redirected_statement":
                children, redirects = children[:1], children[1:] + redirects
                waiting += ((each, []) for each in reversed(node.children[1:]))
            case "heredoc_body":
                without_documents[node.start_byte : node.end_byte] = b" " * len(node.text or b"")
            case "heredoc_redirect":
                parts = {child.type: _text(child) for child in children}
                if not re.search(r"""['"\\]""", parts.get("heredoc_start", "")):
                    yield from _substitutions(parts.get("heredoc_body", ""))
            case "word" | "regex" | "command_substitution" if not _text(node).startswith("$("):
                yield from _substitutions(_text(node))
        # The parser gives a whole list the redirections, and later words, of its last command.
        if node.type not in ("redirected_statement", "list", "pipeline", "negated_command"):
            redirects = []
        waiting += ((each, [] if at else redirects) for at, each in enumerate(reversed(children)))
    if root.has_error:  # a shell may run it all the same, so cut it at every operator too
        text = without_documents.decode(errors="replace")
        for piece in re.finditer(rf"(?:{_QUOTED}|[^;&|()`\n])+", text, re.S):
            words = re.finditer(rf"(?:{_QUOTED}|\S)+", piece[0], re.S)
            yield _Command([unquoted(word[0]) for word in words])


def _simple_commands(source: bytes, parts: Sequence["Node"]) -> Iterator[_Command]:
    """The command that these nodes spell. It is several if the parser missed a line's end."""
    nodes: list[Node] = []
    stdin = ""
    for part in parts:
        match part.type:
            case "file_redirect":
                nodes += part.children_by_field_name("destination")[1:]
            case "heredoc_redirect":
                nodes += part.children_by_field_name("argument")
                stdin = "".join(_text(c) for c in part.children if c.type == "heredoc_body")
            case "herestring_redirect":
                stdin = unquoted(_text(part.children[-1]))
            case _:
                nodes.append(part)
    commands: list[list[str]] = [[]]
    end = None
    for node in nodes:
        word = _text(node).lstrip()
        gap = source[end : node.end_byte - len(word.encode())] if end else b" "
        if b"\n" in gap.replace(b"\\\n", b""):
            commands.append([word])
        elif gap:
            commands[-1].append(word)
        else:
            commands[-1][-1] += word
        end = node.end_byte
    return (_Command([unquoted(word) for word in words], stdin) for words in commands)


def _substitutions(text: str) -> Iterator[str]:
    """The scripts in `...` and $(...). The parser misses some, as in a here-document."""
    for found in re.finditer(_SUBSTITUTION, text, re.S):
        if script := found[2] or re.sub(r"\\([`\\$])", r"\1", found[1] or ""):
            yield script


def unquoted(word: str) -> str:
    """A shell's word without its quotes and escapes. Nothing is expanded."""

    def contents(quoted: re.Match[str]) -> str:
        escaped, ansi, single, double = quoted.groups("")
        known = r"""\\(?:x[0-9a-fA-F]{2}|[0-3]?[0-7]{1,2}|[nt\\'"])"""
        ansi = re.sub(known, lambda code: code[0].encode().decode("unicode_escape"), ansi)
        return escaped + ansi + single + re.sub(r'\\([$`"\\])', r"\1", double)

    return re.sub(_QUOTED, contents, word, flags=re.S)


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")
