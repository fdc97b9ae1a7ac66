"""Changes paths that lead into a source, so that they lead to the same place in its workspace."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import cached_property
from urllib.parse import quote, unquote

from threadfork.system import copying
from threadfork.workspaces.workspace import Workspace

_SHEBANG = re.compile(r"#!(/\S*/(?:python|pypy)[^\s/]*)(.*)\n")
_SHEBANG_BYTES = 255  # Linux reads no more
_APOSTROPHES = ("'\"'\"'", "'\\''", "'")  # as shell scripts spell one, and as it is


class Relocation:
    """A set of moves, each from a real folder to another. The deepest that fits a path applies."""

    def __init__(self, moves: Mapping[str, str]) -> None:
        self.moves = dict(sorted(moves.items(), key=lambda move: -len(move[0])))

    @classmethod
    def through(cls, chain: Sequence[Workspace]) -> "Relocation":
        """The moves into the last of these workspaces. Each is a fork of the one before."""
        moves: dict[str, str] = {}
        for each in chain:
            step = cls({each.source_path: each.path, **dict(each.copies), each.path: each.path})
            moves = {old: step.path(new) for old, new in moves.items()} | step.moves
        return cls(moves)

    def path(self, path: str) -> str:
        """Move an absolute path, even one that reaches the source through a link."""
        if not path.startswith("/"):
            return path
        normal = os.path.normpath(path)
        if moved := self._moved(normal):
            return moved
        for link in filter(os.path.islink, (*copying.parents(normal), normal)):
            if moved := self._moved(os.path.realpath(link) + normal[len(link) :]):
                return moved
        return path

    def link(self, old: str, new: str) -> str:
        """Return the target for `new`, a copy of the link `old`. It stays relative if it can."""
        target = os.readlink(old)
        was, would_be = (
            os.path.normpath(os.path.join(os.path.dirname(link), target)) for link in (old, new)
        )
        wanted = self.path(was)
        return target if wanted == would_be else wanted

    def text(self, text: str, name: str) -> str:
        """Move the paths and the file URLs in the text of the file `name`."""
        is_shell = name.startswith("activate") or text.startswith("#!/bin/sh")

        def replacement(found: re.Match[str]) -> str:
            old = found[0]
            if found["url"]:
                path = unquote(found["url"], errors="surrogateescape")
                new = self.path(path)
                return old if new == path else f"file://{quote(os.fsencode(new))}"
            new = self._spellings.get(old) or self.path(old)
            is_bare = is_shell and text[found.start() - 1] in "= "
            return shlex.quote(new) if is_bare and new != old else new

        moved = self._paths.sub(replacement, text)
        if moved != text and (shebang := _SHEBANG.match(text)):
            python, (line, _, body) = self.path(shebang[1]), moved.partition("\n")
            if " " in python or len(os.fsencode(line)) > _SHEBANG_BYTES:
                # The shell runs the second line, and Python takes it for a string.
                start = f'{shlex.quote(python)}{shebang[2]} "$0" "$@"'
                return f"#!/bin/sh\n'''exec' {start} #'''\n{body}"
        return moved

    def _moved(self, path: str) -> str | None:
        for old, new in self.moves.items():
            if f"{path}/".startswith(f"{old}/"):
                return new + path[len(old) :]
        return None

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {
            old.replace("'", apostrophe): new.replace("'", apostrophe)
            for old, new in self.moves.items()
            for apostrophe in _APOSTROPHES
        }

    @cached_property
    def _paths(self) -> re.Pattern[str]:
        """Matches a file URL, a folder that moves, or any other path, which may hold a link."""
        known = "|".join(map(re.escape, self._spellings))
        folder = rf"""(?:{known})(?=[/'":;,)\r\n]|$)(?!/\.\./)"""
        return re.compile(
            rf"""file://(?P<url>/[^\s"]*)|(?<![\w./}}~-])(?:{folder}|/[^\s'":;,)]+)"""
        )
