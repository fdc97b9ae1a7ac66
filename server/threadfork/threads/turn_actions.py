"""Reads from a turn's records which files its patches and its commands may have written."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from threadfork.history.items import (
    AgentCall,
    CommandRun,
    ExternalCall,
    FileChange,
    FileEdit,
    ToolCall,
)
from threadfork.history.records import Context, FilesSeen, ItemDone, Record

# Programs that change no file, and programs that change just the files that they are given.
_READS = re.compile(
    r"(cat|cd|cut|diff|echo|file|grep|head|ls|nl|printf|pwd|rg|sleep|stat|tail|test|true|wc|which"
    r"|sed(?!.* -\w*i)|find(?!.* -(delete|exec|ok|fprint))"
    r"|git (blame|diff|grep|log|ls-files|rev-parse|show|status))( |$)"
)
_WRITES = re.compile(r"(chmod|cp|ln|mkdir|mv|rm|rmdir|sed|tee|touch|truncate|git (mv|rm))( |$)")
_FILLS = re.compile(r"(cp|mv|sed|tee)( |$)")  # of those, the ones that put lines in a file
_SPELLS = re.compile(r"(echo|printf)( [^$`]*)?$")  # its output is in its words
_UNCLEAR = re.compile(r"`|[$<>]\(|\(\s*cd |sed .*-i[^\s]")  # it may write what it does not name
_LAYOUT = re.compile(r"""[\s'"(),;\\]""")  # what formatters add and take away
_SEPARATORS = ";&|\n()"
_BLANK = "\ufeff \t\r"
_BY_CHANCE = 3  # so many letters of a line may stand in any command


class TurnActions:
    """What one turn did that can change files. Paths are relative to one of the project's `roots`.

    This decides what a rewind leaves alone, and what blame credits. No safety rests on it.
    """

    def __init__(self, records: Sequence[Record], roots: Sequence[str]) -> None:
        self.snapshots: dict[str, FilesSeen] = {}  # by the moment
        self.patches: defaultdict[str, list[FileEdit]] = defaultdict(list)
        self.moves: dict[str, str] = {}  # by a patch, from each new path to the old
        self.outside: set[str] = set()  # patched, and in none of the roots
        self.git_commands: set[str] = set()  # such as `commit`; none that only reads
        self.may_write_any = False
        self.by_user = False  # it is the user's own command
        self.began_ms = records[0].at_ms if records else 0
        self.ended_ms = records[-1].at_ms if records else 0
        self._filled: set[str] = set()  # where commands put lines that they do not spell out
        self._scripts: set[str] = set()  # the commands that may write
        self._roots, self._named = sorted(roots, key=len, reverse=True), set[str]()
        for record in records:
            match record.body:
                case FilesSeen() as seen:
                    self.snapshots[seen.moment] = seen
                case ItemDone(item=FileChange(status="completed", edits=edits)):
                    for edit in edits:
                        self._add_patch(edit)
                case ItemDone(item=CommandRun() as run) if run.status != "declined":
                    self._add_command(run)
                case Context(entry=ToolCall(name="write_stdin")):
                    self.may_write_any = True
                case ItemDone(item=ExternalCall() as call) if call.status != "declined":
                    self.may_write_any = True
                case ItemDone(item=AgentCall()):  # a sub-agent may share the files
                    self.may_write_any = True

        if any(seen.agent_only for seen in self.snapshots.values()):
            self._named, self._filled, self.outside = {"*"}, {"*"}, set()

    @property
    def commands_write(self) -> bool:
        return self.may_write_any or bool(self._named)

    @property
    def is_merge(self) -> bool:
        """Whether it is a merge's summary turn, whose snapshots differ by the merged work."""
        return any(seen.merged_from for seen in self.snapshots.values())

    def names(self, path: str) -> bool:
        """Whether a command was told to write this file, or a folder around it."""
        return _is_among(path, self._named)

    def written(self, path: str, lines: set[str], *, by_name: bool = True) -> set[str]:
        """Choose, of the lines that a file gained in the turn, those that the turn itself wrote.

        The others may be the user's. A command that spells some lines out wrote only those.
        Without `by_name`, it is not enough that a command was told to write the file.
        """
        added = list(_added_by(self.patches.get(path, ())))
        known = set(added)
        patched = {line for line in lines if line.strip(_BLANK) in known}
        if self.commands_write or not by_name:
            patched |= _reformatted(lines - patched, added, patched)
        scripts = [script for script in self._scripts if os.path.basename(path) in script]
        letters = " ".join(map(_letters, scripts))
        spelled = {line for line in lines - patched if _letters(line) in letters}
        is_sure = any(len(_letters(line)) > _BY_CHANCE for line in spelled)
        if by_name and not is_sure and _is_among(path, self._filled):
            return lines
        # A line with no letters, such as a brace, must stand there as it is.
        marks = {line for line in spelled if any(line.strip(_BLANK) in each for each in scripts)}
        marks = {line for line in marks if is_sure or line.strip(_BLANK)}
        return patched | marks | set(filter(_letters, spelled))

    def explains(self, path: str, old: bytes, new: bytes) -> bool:
        """Whether a file has gained and lost just the lines that its patches have."""
        if path in self.moves or path in self.moves.values():
            return True
        left = Counter(_lines(new.decode(errors="replace")))
        left.subtract(_lines(old.decode(errors="replace")))
        for patch in self.patches[path]:
            mark = {"add": "+", "delete": "-", "update": ""}[patch.kind]
            for line in (mark + line for line in _lines(patch.diff)):
                left[line[1:]] -= {"+": 1, "-": -1}.get(line[:1], 0)
        return not any(left.values())

    def _add_patch(self, edit: FileEdit) -> None:
        old, new = self._inside(edit.path), self._inside(edit.moved_to or edit.path)
        for path in filter(None, {old, new}):
            self.patches[path].append(edit)
        if new and edit.moved_to:
            self.moves[new] = self.moves.get(old or "", old or edit.path)
        if not (old and new):
            self.outside.add(edit.moved_to if old and edit.moved_to else edit.path)

    def _add_command(self, run: CommandRun) -> None:
        cwd = run.cwd
        self.by_user |= bool(run.by_user)
        self.may_write_any |= bool(_UNCLEAR.search(run.command))
        for words, targets in commands_in(run.command):
            line = " ".join(words)
            filled = {
                *(() if _SPELLS.match(line) else targets),
                *(words[1:] if _FILLS.match(line) and not _READS.match(line) else ()),
            }
            if words[:1] == ["cd"]:
                cwd = os.path.join(cwd, *words[1:2])
            elif line and not _READS.match(line):
                self.git_commands.update(words[1:] if words[0] == "git" else ())
                self.may_write_any |= not _WRITES.match(line)
                targets += words[1:] if _WRITES.match(line) else ()
            if set(targets) - {"/dev/null"} or (line and not _READS.match(line)):
                self._scripts.add(run.command)
            for word in set(targets) - {"/dev/null"}:
                place = os.path.normpath(os.path.join(cwd, word.replace("\0", "")))
                paths = set(filter(None, map(self._inside, (place, os.path.realpath(place)))))
                self._named |= paths
                self._filled |= paths if word in filled else set()
                self.may_write_any |= not paths or bool(re.search(r"[${~]", word))

    def _inside(self, path: str) -> str | None:
        def below(spelling: str) -> str | None:
            root = next((each for each in self._roots if spelling.startswith(f"{each}/")), None)
            return None if root is None else spelling[len(root) + 1 :]

        return below(path) or below(os.path.realpath(path.replace("\0", "")))


def commands_in(line: str) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each command's words, and where its output goes. An odd line is one unknown command."""
    words: list[str] = []
    targets: list[str] = []
    with suppress(ValueError):
        match shlex.split(line):
            case [_, "-c" | "-lc", script]:
                line = script
        lexer = shlex.shlex(f"{line};", posix=True, punctuation_chars=f"{_SEPARATORS}<>")
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
        for word in lexer:
            if word and not word.strip(_SEPARATORS):
                yield words, targets
                words, targets = [], []
            elif ">" in word and not word.strip("<>&|"):
                targets += [each for each in [next(lexer, "")] if not each.isdecimal()]
            else:
                words.append(word)
        return
    yield ["?"], []


def _is_among(path: str, words: set[str]) -> bool:
    return path in words or any(fnmatchcase(f"{path}/", f"{word}/*") for word in words)


def _reformatted(lines: set[str], added: Sequence[str], intact: set[str]) -> set[str]:
    """Choose the lines that a formatter has made of patched ones, which are no longer `intact`."""
    there = {line.strip(_BLANK) for line in intact}
    gone = _LAYOUT.sub("", "".join(line for line in added if line not in there))
    found = {line for line in lines if _LAYOUT.sub("", line) in gone}
    return found if any(len(_letters(line)) > _BY_CHANCE for line in found) else set()


def _letters(text: str) -> str:
    """Leave out all but letters and digits, so that a command's quoting does not matter."""
    return re.sub(r"\W", "", text)


def _added_by(patches: Sequence[FileEdit]) -> Iterator[str]:
    for patch in patches:
        mark = {"add": "+", "delete": "-", "update": ""}[patch.kind]
        lines = (mark + line for line in _lines(patch.diff))
        yield from (line[1:].strip(_BLANK) for line in lines if line.startswith("+"))


def _lines(text: str) -> list[str]:
    return [line.strip("\r\ufeff") for line in text.removesuffix("\n").split("\n")] if text else []
