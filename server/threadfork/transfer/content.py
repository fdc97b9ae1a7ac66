"""What readers share to make events: text and images, token counts, commands and file changes."""

import re
import shlex
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from threadfork import jsontext, limits
from threadfork.history.images import image_from_file, image_from_url
from threadfork.history.items import FileEdit, Image, Part, Text
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.refusal import Refusal
from threadfork.tools.patch import syntax
from threadfork.tools.patch.diffs import unified_hunks
from threadfork.tools.tool import ToolError
from threadfork.transfer.events import Event, Parts, Tokens
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.values import count, table, tables, text, texts

Edits = tuple[FileEdit, ...]

_DETAILS = ("low", "high", "original")
_FIRST_HUNK = re.compile(r"^@@ ", re.MULTILINE)


def parts_of(content: object, reader: Reader) -> Parts:
    """From a string, or from blocks of text and images in the shapes of the models' APIs."""
    if isinstance(content, str):
        return (Text(content),)
    parts: list[Part] = []
    for block in tables(content):
        if type(words := block.get("text")) is str:  # the usual case, and `match` is slow
            parts.append(Text(words))
        else:
            parts += _image_in(block, reader)
    return tuple(parts)


def words_of(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in tables(content) if type(block.get("text")) is str]


def blocks_of(content: object) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else tables(content)


def _image_in(block: JsonObject, reader: Reader) -> Parts:
    match block:
        case {"image_url": str(url)} | {"type": "image", "source": {"url": str(url)}}:
            return image_at(url, reader, block.get("detail"))
        case {"type": "image", "data": str(data)} | {
            "type": "image",
            "source": {"data": str(data)},
        }:
            # The bytes tell their own type.
            return image_at(f"data:application/octet-stream;base64,{data}", reader)
    kind = text(block.get("type"))[:64]
    reader.pass_over(f"{kind} content", f"Left out content of the type `{kind}`.")
    return ()


def image_at(url: str, reader: Reader, detail: object = None) -> tuple[Image, ...]:
    try:
        return (image_from_url(url, detail if detail in _DETAILS else None),)
    except Refusal as refusal:
        reader.pass_over("unusable image", f"Left out an image: {refusal.message}.")
        return ()


def image_in_file(path: Path, reader: Reader) -> tuple[Image, ...]:
    try:
        data = side_file(path, reader)
        return () if data is None else (image_from_file(data, str(path), None),)
    except Refusal as refusal:
        reader.pass_over("unusable image", f"Left out an image: {refusal.message}.")
        return ()


def side_file(path: Path, reader: Reader) -> bytes | None:
    """A file that a source keeps beside itself. A link could lead anywhere, and is not followed."""
    with suppress(OSError, ValueError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= limits.IMPORT_SIDE_FILE_BYTES:
            return path.read_bytes()
    reader.pass_over("side file", f"Left out {path}, which is missing, too large or a link.")
    return None


def tokens(
    fresh: object, cached: object, written: object, made: object, more: int = 0
) -> list[Event]:
    """The count of a response whose `fresh` input is without the cache. `more` is its reasoning."""
    given, output = count(fresh) + count(cached) + count(written), count(made) + more
    counts = given, count(cached), count(written), output, more, given + output
    return [Tokens(counts)] if given + output else []


def exit_code(value: object) -> int | None:
    return value if type(value) is int and abs(value) < 2**31 else None


def as_json(value: object) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value).decode()


def arguments_in(arguments: str) -> JsonObject:
    """A call's arguments as an object that can be stored, whatever their text holds."""
    value, most = parsed(arguments), limits.JSON_DEPTH // 2
    may_be_deep = arguments.count("{") + arguments.count("[") > most
    if isinstance(value, dict) and not (may_be_deep and jsontext.is_deeper_than(value, most)):
        return value
    return {"input": arguments}


def command_line(command: object) -> str:
    if isinstance(command, str):
        return command
    match texts(command):
        case [_, "-c" | "-lc", script]:
            return script
        case argv:
            return shlex.join(argv)


def absolute(path: object, cwd: str) -> str:
    given = text(path)
    is_relative = given and cwd.startswith("/") and not given.startswith(("/", "~"))
    return f"{cwd.rstrip('/')}/{given.removeprefix('./')}" if is_relative else given


def written(path: str, content: object) -> Edits:
    return (FileEdit(path, "add", text(content)),) if path else ()


def replaced(path: str, changes: Iterable[object], old: str, new: str) -> Edits:
    """From objects that hold a piece of a file and its replacement, under those two names."""
    pairs = [(text(table(each).get(old)), text(table(each).get(new))) for each in changes]
    sides = [[f"{side}\n".encode() if side else b"" for side in pair] for pair in pairs]
    diff = b"".join(unified_hunks(*each) for each in sides).decode()
    return (FileEdit(path, "update", diff),) if path else ()


def with_diff(path: str, diff: object) -> Edits:
    """From a unified diff of one file."""
    hunk = _FIRST_HUNK.search(whole := text(diff))
    return (FileEdit(path, "update", whole[hunk.start() :]),) if hunk else ()


def patched(patch: object, cwd: str) -> Edits:
    """From the text of an `apply_patch`. A patch that cannot be parsed has none."""
    try:
        return tuple(_edit(operation, cwd) for operation in syntax.parse(text(patch)))
    except ToolError:
        return ()


def _edit(operation: syntax.Operation, cwd: str) -> FileEdit:
    path = absolute(operation.path, cwd)
    if isinstance(operation, syntax.Update):
        diff = "".join(map(_hunk, operation.hunks))
        return FileEdit(path, "update", diff, absolute(operation.move_to, cwd) or None)
    if isinstance(operation, syntax.Add):
        return FileEdit(path, "add", operation.text)
    return FileEdit(path, "delete", "")


def _hunk(hunk: syntax.Hunk) -> str:
    """A patch has no line numbers, so each hunk is said to begin at the first line."""
    old, new = (sum(not line.startswith(mark) for line in hunk.lines) for mark in "+-")
    header = f"@@ -{min(old, 1)},{old} +{min(new, 1)},{new} @@"
    return "\n".join((header, *hunk.lines, ""))
