"""Recognises a command line that is a call of `apply_patch`, which models take for a program."""

import re
import shutil
from dataclasses import dataclass

from threadfork.tools.shell.rules import programs_in, unquoted
from threadfork.tools.tool import ToolError

_NAME = "apply_?patch"
_WORD = r"""(?:\$'(?:[^'\\]|\\.)*'|[^\s'"\\;&|<>$`()]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"""
_OPEN = r"""<<(?P<tabs>-?)[ \t]*(?P<quote>['"]?)\\?(?P<end>[\w.-]+)(?P=quote)"""
_BODY = r"(?: 2>&1)?[ \t\r]*\n(?P<patch>(?:(?!\t*(?P=end)\r?$)[^\n]*(?:\n|\Z))*)(?:\t*(?P=end))?"
_IDLE = r"(?:(?:#[^\n]*\n|set -[eux]+(?:o pipefail)?[;\n])\s*)*"
_CD = rf"(?:cd[ \t]+(?:--[ \t]+)?(?P<folder>{_WORD})[ \t]*(?:&&|;|\n)\s*)?"
_FORMS = (
    rf"{_NAME}(?:[ \t]+-)?[ \t]*{_OPEN}{_BODY}",
    rf"cat[ \t]*{_OPEN}[ \t]*\|[ \t]*{_NAME}{_BODY}",
    rf'{_NAME}[ \t]+"\$\(cat[ \t]*{_OPEN}{_BODY}\s*\)"',
    rf"{_NAME}(?:[ \t]*<<<[ \t]*|[ \t]+)(?P<word>{_WORD})",
)


@dataclass(frozen=True, slots=True)
class PatchCommand:
    patch: str
    folder: str  # that a `cd` before it names


def patch_in(line: str) -> PatchCommand | None:
    """Return the patch that a command line applies, or None if it applies none. Blocks.

    The patch is taken as it is written, with no variable expanded. Raises ToolError if the line
    does more than that, since its other commands would run without the patch.
    """
    if not re.search(_NAME, line):
        return None
    for form in _FORMS:
        if found := re.fullmatch(_IDLE + _CD + form, line.strip(), re.M | re.S):
            parts = found.groupdict("")
            patch = unquoted(parts["word"]) if "word" in parts else parts["patch"]
            patch = re.sub(r"(?m)^\t+", "", patch) if parts.get("tabs") else patch
            return PatchCommand(patch, unquoted(parts["folder"]))
    if inner := re.fullmatch(rf"(?:\S*/)?(?:ba|z)?sh -l?c ({_WORD})", line.strip(), re.S):
        return patch_in(unquoted(inner[1]))
    if any(re.fullmatch(_NAME, name) and not shutil.which(name) for name in programs_in(line)):
        raise ToolError(
            "Nothing was run, because `apply_patch` is no program. Send the patch alone, as "
            "`apply_patch <<'EOF'`, and the other commands in calls of their own."
        )
    return None
