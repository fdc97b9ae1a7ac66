"""Reads a TOML file as people save it, and says where in it a fault is."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from threadfork import limits
from threadfork.files import access
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.system import text as system_text
from threadfork.system.text import InvalidText, decode_text

BOM = "\ufeff"
_USUAL_BYTES = 16 * limits.KIB  # a read sets aside room for all that it asks for
_POSITION = r" \(at (?:line (\d+), column \d+|end of document)\)$"
_KEY = r"\s*(?:([\w.-]+)\s*=|\[+([\w.-]+))"


class ConfigError(Refusal):
    def __init__(
        self, problem: str, source: Path | str, line: int | None = None, key: str | None = None
    ) -> None:
        where = f"{source}:{line}" if line else str(source)
        self.detail = ": ".join(part for part in (where, key, problem) if part)
        self.path = source if isinstance(source, Path) else None
        self.line = line
        super().__init__("invalid-config", f"failed to load configuration: {self.detail}")


def read_text(path: Path) -> str:
    """The file's text with LF line endings; empty if there is no file."""
    return with_lf(read_as_saved(path)[0])


def with_lf(text: str) -> str:
    return system_text.with_lf(text.removeprefix(BOM))


def read_as_saved(path: Path) -> tuple[str, str]:
    """The text with its own line endings and any byte order mark, and its encoding."""
    try:
        with access.open_regular(path, "rb") as file:
            data = file.read(_USUAL_BYTES)
            data += file.read(limits.CONFIG_BYTES) if len(data) == _USUAL_BYTES else b""
    except (FileNotFoundError, NotADirectoryError):
        return "", "utf-8"
    except Refusal:
        raise ConfigError("is a directory, a pipe or a device, not a file", path) from None
    except OSError as error:
        raise ConfigError(error.strerror or "cannot be read", path) from None
    if len(data) > limits.CONFIG_BYTES:
        raise ConfigError(f"is larger than {limits.CONFIG_BYTES // limits.MIB} MiB", path)
    try:
        text, encoding = decode_text(data, path)
    except InvalidText as error:
        raise ConfigError("is not UTF-8; save the file as UTF-8", path, error.line) from None
    return BOM + text if data.startswith(BOM.encode(encoding)) else text, encoding


def parse(text: str, path: Path) -> JsonObject:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ConfigError("is nested too deeply", path) from None
    except tomllib.TOMLDecodeError as error:
        lines = text.rstrip("\n").split("\n")
        position = re.search(_POSITION, str(error))
        line = min(int(position[1]), len(lines)) if position and position[1] else len(lines)
        key = re.match(_KEY, lines[line - 1])
        problem = re.sub(_POSITION, "", str(error))
        raise ConfigError(problem, path, line, key[1] or key[2] if key else None) from None


def line_of(text: str, key: Sequence[str | int]) -> int:
    """The line that sets a key of a valid file. tomllib keeps no positions, so search prefixes."""
    lines = text.split("\n")

    def is_set_by(count: int) -> bool:
        for end in range(count, len(lines) + 1):  # a value may go on for more lines
            try:
                return has_key(tomllib.loads("\n".join(lines[:end])), key)
            except tomllib.TOMLDecodeError:
                continue
        return True

    return bisect_left(range(len(lines) + 1), True, key=is_set_by)


def has_key(tree: object, key: Sequence[str | int]) -> bool:
    for name in key:
        if not isinstance(tree, dict):
            return isinstance(tree, list)  # an element counts as its list
        if name not in tree:
            return False
        tree = tree[name]
    return True
