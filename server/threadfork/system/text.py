"""Decodes text files as people save them: in UTF-8 or UTF-16, with any line endings."""

from pathlib import Path

import webencodings

from threadfork.refusal import Refusal


class InvalidText(Refusal):
    """A file is not text. `line` is where that first shows."""

    def __init__(self, name: Path | str, line: int) -> None:
        super().__init__(
            "invalid-input", f"{name} is not UTF-8 text (line {line}); save it as UTF-8"
        )
        self.line = line


def plain_text(data: bytes, name: Path | str) -> str:
    """A text file's contents with LF line endings. Raises InvalidText, which gives `name`."""
    return with_lf(decode_text(data, name)[0])


def decode_text(data: bytes, name: Path | str) -> tuple[str, str]:
    """Decode UTF-8, or UTF-16 that has a byte order mark. Returns the text and its encoding."""
    try:
        text, encoding = webencodings.decode(data, webencodings.UTF8, errors="strict")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding)
        raise InvalidText(name, before.count("\n") + 1) from None
    if "\0" in text:  # a binary file, or UTF-16 with no mark, can be valid UTF-8 by accident
        raise InvalidText(name, text.count("\n", 0, text.index("\0")) + 1)
    return text, encoding.name


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
