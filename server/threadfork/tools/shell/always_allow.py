"""Chooses the prefix of a command that the user may always allow, and saves it as a rule."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from threadfork import limits
from threadfork.config.rules import Rule, Rules
from threadfork.system import disk
from threadfork.tools.shell.rules import first_not_allowed, runs_other_commands

# Only these get a rule that lifts the sandbox: with any arguments, they run no code, show no file's
# text and overwrite none. A build, a test or git would run what the agent has written.
_HARMLESS = re.compile(
    r"(echo|true|sleep|pwd|ls|stat|df|touch|mkdir|which|id|whoami|uname|uptime|ping|nslookup"
    r"|docker (ps|images|version))( .*)?"
)
# With more arguments, these run any code, or read or change any file.
_OPEN_ENDED = re.compile(
    r"(python|pypy|node|perl|ruby|php|lua|julia|java)[\d.]*|deno|bun|npx|uvx|fish|pwsh|osascript"
    r"|[gm]?awk|sed|find|ssh|su|source|eval|\.|vim?|nvim|emacs|tar|unzip|rsync|scp|dd|tee|install"
    r"|rm|cp|mv|ln|chmod|chown|truncate|curl|wget|sort|cat|head|tail|less|[ef]?grep|rg|diff|base64"
)
# These do anything until a subcommand narrows them.
_NEED_A_SUBJECT = re.compile(
    r"git|gh|npm|pnpm|yarn|pip3?|uv|cargo|go|docker|podman|kubectl|aws|gcloud|az"
)


def prefix_to_offer(
    rules: Rules, argv: Sequence[str], suggested: Sequence[str], *, keeps_sandbox: bool
) -> tuple[str, ...]:
    """The words to offer: the model's `suggested` start of the command, or else all of it.

    Empty if a rule could allow a different kind of thing than the user is looking at.
    """
    if not (words := first_not_allowed(rules, argv)):
        return ()
    begins_it = bool(suggested) and list(suggested) == words[: len(suggested)]
    choices = [suggested, words] if begins_it else [words]
    safe = (each for each in choices if keeps_sandbox or _HARMLESS.fullmatch(shlex.join(each)))
    return next((tuple(each) for each in safe if _is_narrow(each)), ())


def _is_narrow(words: Sequence[str]) -> bool:
    program, line = os.path.basename(words[0]).lower(), " ".join(words)
    if len(line) > limits.SAVED_PREFIX_CHARS or not line.isprintable():
        return False
    if program.startswith("python") and len(words) > 2 and words[1] == "-m":
        return _is_narrow(words[2:])
    if _NEED_A_SUBJECT.fullmatch(program):
        subject = [word for word in words[1:] if not word.startswith("-")]
        return bool(subject) and not words[1].startswith("-") and subject not in (["run"], ["exec"])
    return not (_OPEN_ENDED.fullmatch(program) or runs_other_commands(program))


def save_rule(home: Path, rule: Rule) -> None:
    """Append the rule to the home's `rules/default.rules`, which no sandbox can write. Blocks."""
    pattern = json.dumps([word for (word,) in rule.pattern], ensure_ascii=False)
    kept = ", keep_sandbox=True" if rule.keeps_sandbox else ""
    line = f'prefix_rule(pattern={pattern}, decision="allow"{kept})\n'
    disk.make_folder(folder := home / "rules")
    fd = os.open(folder / "default.rules", os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        disk.append(fd, line.encode(), durable=True)
    finally:
        os.close(fd)
