"""The operations on files that a model can ask for, and how a patch spells them. Pure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from threadfork import limits
from threadfork.tools.tool import ToolError

_BEGIN, _END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*)")
_MOVE = "*** Move to:"
_LINE_NUMBERS = re.compile(r"@@ -(\d{1,18})(,\d+)? \+\d+(?:,\d+)? @@(.*)")

_Numbered = tuple[int, str]


@dataclass(frozen=True, slots=True)
class Hunk:
    anchors: tuple[str, ...]
    lines: tuple[str, ...]  # each starts with a space, `-` or `+`
    at_end: bool = False
    # From a unified diff's header. Models get these wrong, so they only choose among matches.
    place: int | None = None  # how many of the old file's lines lie above the hunk
    heading: str = ""


@dataclass(frozen=True, slots=True)
class Add:
    path: str
    text: str


@dataclass(frozen=True, slots=True)
class Update:
    path: str
    hunks: tuple[Hunk, ...]
    move_to: str | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    path: str


@dataclass(frozen=True, slots=True)
class Replace:
    path: str
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True, slots=True)
class Write:
    """Adds a file, or replaces all that it holds."""

    path: str
    text: str


Operation = Add | Update | Delete | Replace | Write


def parse(patch: str) -> tuple[Operation, ...]:
    sections: list[list[_Numbered]] = []
    for line in _unwrapped(patch):
        if _HEADER.match(line[1]):
            sections.append([line])
        elif sections:
            sections[-1].append(line)
        elif line[1].strip():
            raise _fault(line, "expected `*** Add File:`, `*** Update File:` or `*** Delete File:`")
    if not sections:
        raise ToolError("The patch names no file.")
    return tuple(_operation(section[0], section[1:]) for section in sections)


def quoted(line: str) -> str:
    most = limits.PATCH_QUOTED_CHARS
    return f"`{line[:most]}{'…' if len(line) > most else ''}`"


def names_a_file(path: str) -> bool:
    return "\0" not in path and path.rpartition("/")[2] not in ("", ".", "..")


def _unwrapped(patch: str) -> Iterator[_Numbered]:
    """The lines between the markers. A heredoc or a code fence lies outside them."""
    indent: str | None = None
    began = False
    for number, raw in enumerate(patch.removeprefix("\ufeff").split("\n"), 1):
        text = raw.removesuffix("\r").removeprefix(indent or "")
        if indent is None:
            if text.strip() == _BEGIN:
                indent, began = text[: text.index("*")], True
            elif _HEADER.match(text):
                raise _fault((number, text), f"this must come after `{_BEGIN}`")
        elif text.rstrip() == _END:
            indent = None
        else:
            yield number, text
    if not began:
        raise ToolError(f"A patch must start with the line `{_BEGIN}`.")
    if indent is not None:
        raise ToolError(f"A patch must end with the line `{_END}`.")


def _operation(header: _Numbered, body: list[_Numbered]) -> Operation:
    path = _path(header)
    if header[1].startswith("*** Update"):
        move_to = _path(body.pop(0)) if body and body[0][1].startswith(_MOVE) else None
        hunks = tuple(_hunks(body))
        if not hunks and move_to is None:
            raise _fault(header, "no hunk follows")
        return Update(path, hunks, move_to)
    while body and body[-1][1].rstrip() in ("", _END_OF_FILE):
        body.pop()
    if header[1].startswith("*** Delete"):
        if body:
            raise _fault(body[0], "nothing may follow `*** Delete File:`")
        return Delete(path)
    for line in body:
        if line[1][:1] not in ("+", ""):
            raise _fault(line, f"each line of the new file {path} must start with `+`")
    return Add(path, "".join(f"{text[1:]}\n" for _, text in body))


def _path(line: _Numbered) -> str:
    path = line[1].partition(":")[2].strip()
    if not names_a_file(path):
        raise _fault(line, "expected the path of a file")
    return path


def _hunks(body: Sequence[_Numbered]) -> Iterator[Hunk]:
    anchors: list[str] = []
    lines: list[str] = []
    place: int | None = None
    heading = ""
    for number, text in body:
        at_end = text.rstrip() == _END_OF_FILE
        if at_end or text.startswith("@@"):
            if lines:
                yield Hunk(tuple(anchors), tuple(lines), at_end, place, heading)
                anchors, lines, place, heading = [], [], None, ""
            if header := _LINE_NUMBERS.match(text):
                # An empty range names the line before it.
                place = max(int(header[1]) - (header[2] != ",0"), 0)
                heading = header[3].strip()
            elif not at_end and text.strip("@ \t"):
                anchors.append(text[2:].removeprefix(" ").removesuffix(" @@"))
        elif text.startswith((" ", "-", "+")):
            lines.append(text)
        elif not text:
            lines += [" "] if lines else []
        elif not text.startswith("\\ No newline"):
            raise _fault((number, text), "a hunk's line must start with a space, `-` or `+`")
    if lines:
        yield Hunk(tuple(anchors), tuple(lines), False, place, heading)


def _fault(line: _Numbered, problem: str) -> ToolError:
    return ToolError(f"Line {line[0]} of the patch, {quoted(line[1])}: {problem}.")
