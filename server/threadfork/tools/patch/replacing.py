"""Replaces exact text in a file's bytes, or all of them. Line endings and a BOM stay. Pure."""

import re
from codecs import BOM_UTF8

from threadfork import limits
from threadfork.tools.patch.spelling import RAW_BYTE, UNSEEN, Original, encoded
from threadfork.tools.patch.syntax import Replace, Write
from threadfork.tools.tool import ToolError

_ENDING = re.compile(r"\r?\n")


def replace_text(data: bytes, edit: Replace) -> bytes:
    original = Original(edit.path, data)
    text = original.text
    names_endings = "\r" in edit.old  # then the model sees them, and may be changing them
    source = re.escape(edit.old).replace(UNSEEN, RAW_BYTE)
    pattern = re.compile(source if names_endings else source.replace("\\\n", _ENDING.pattern))
    if not (first := pattern.search(text)):
        raise ToolError(
            f"{edit.path} does not hold `old_string`. Read the file again, and copy the text "
            "exactly, with its indentation."
        )
    after = first.start() + (2 if first[0].startswith("\r\n") else 1)
    if not edit.everywhere and (second := pattern.search(text, after)):
        one, other = (text.count("\n", 0, each.start()) + 1 for each in (first, second))
        raise ToolError(
            f"{edit.path} holds `old_string` more than once, as at lines {one} and {other}. "
            "Add the lines around it, or set `replace_all`."
        )

    if len(pattern.findall(text)) * len(edit.new) > limits.PATCH_FILE_BYTES:
        raise ToolError(f"That would add over {limits.PATCH_FILE_BYTES // limits.MIB} MiB of text.")
    usual = _usual_ending(data)

    def replacement(found: re.Match[str]) -> str:
        new = original.respell(edit.new, found[0])
        if names_endings or "\n" not in new:
            return new
        endings = iter(_ENDING.findall(found[0]))
        return _ENDING.sub(lambda _: next(endings, usual), new)

    return encoded(pattern.sub(replacement, text))


def rewrite(data: bytes, edit: Write) -> bytes:
    text = edit.text if "\r" in edit.text else edit.text.replace("\n", _usual_ending(data))
    new = encoded(Original(edit.path, data).respell(text, ""))
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if data.startswith(BOM_UTF8) else new


def _usual_ending(data: bytes) -> str:
    return "\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else "\n"
