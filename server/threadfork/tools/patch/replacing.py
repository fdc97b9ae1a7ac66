"""Replaces exact text in a file's bytes, or all of them. Line endings and a BOM stay. Pure."""

import re
from codecs import BOM_UTF8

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

    def replacement(found: re.Match[str]) -> str:
        new = original.respell(edit.new, found[0])
        if names_endings or "\n" not in new:
            return new
        endings = _ENDING.findall(found[0])
        near = _ENDING.search(text, found.start()) or _ENDING.search(text)
        in_order = iter(endings)
        return _ENDING.sub(lambda _: next(in_order, near[0] if near else "\n"), new)

    return encoded(pattern.sub(replacement, text))


def rewrite(data: bytes, edit: Write) -> bytes:
    text = edit.text
    original = Original(edit.path, data)
    if "\r" not in text and 2 * data.count(b"\r\n") > data.count(b"\n"):
        text = text.replace("\n", "\r\n")
    new = encoded(original.respell(text, ""))
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if data.startswith(BOM_UTF8) else new
