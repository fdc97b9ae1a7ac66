"""A user who edits files. Each write adds a line that is like no other, so a lost one shows.

Forks write at the top of a file, patches in the middle, and the project's user at the end. So none
of them conflicts with another.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

EDITED = ("a.txt", "sub/b.txt")
MIDDLE = "middle"
_LINE = re.compile(r"^<\w+ \d+>$", re.MULTILINE)


def fill(project):
    (project / "sub").mkdir()
    (project / ".gitignore").write_text("*.log\n")
    for name in (*EDITED, "merge-0.txt", "patch-0.txt"):
        half = "".join(f"Line {n} of {name}, which git can follow in a move\n" for n in range(8))
        (project / name).write_text(f"{half}{MIDDLE}\n{half.upper()}")


def files_in(folder):
    """The files in a folder, without git's own."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git"})
        yield from (Path(parent, name) for name in sorted(names) if name != ".git")


def lines_of(text):
    return set(_LINE.findall(text))


def lines_in(*folders, pattern="*"):
    paths = (path for folder in folders for path in files_in(folder) if path.match(pattern))
    return lines_of("\n".join(path.read_text(errors="replace") for path in paths))


@dataclass(frozen=True)
class Work:
    """What one merge or patch does: a line for each edited file and a new one, and a move."""

    lines: dict  # by path
    moved: str
    moved_to: str

    @property
    def patch(self):
        parts = [
            f"*** Update File: {name}\n@@\n {MIDDLE}\n+{line}"
            if name in EDITED
            else f"*** Add File: {name}\n+{line}"
            for name, line in self.lines.items()
        ]
        parts += [f"*** Update File: {self.moved}\n*** Move to: {self.moved_to}\n@@\n {MIDDLE}"]
        return "\n".join(["*** Begin Patch", *parts, "*** End Patch"])

    def parts_in(self, folder):
        """Whether each part is done there, by the path that it changes."""
        lines = lines_in(folder)
        return {name: line in lines for name, line in self.lines.items()} | {
            self.moved: not (folder / self.moved).exists(),
            self.moved_to: (folder / self.moved_to).exists(),
        }


class User:
    def __init__(self, project):
        self.written = {}  # each line, and the file that it went to
        self._project = project
        self._buffers = {}
        self._numbers = count(1)

    def plan(self, kind, folder):
        """New work for a "merge" or a "patch", on the files of `folder`."""
        number = next(self._numbers)
        names = (*EDITED, f"new-{number}/c.txt")
        lines = {name: f"<{kind} {next(self._numbers)}>" for name in names}
        return Work(lines, min(folder.glob(f"{kind}-*.txt")).name, f"{kind}-{number}.txt")

    def do(self, work, fork):
        for name, line in work.lines.items():
            (path := fork / name).parent.mkdir(exist_ok=True)
            path.write_text(f"{line}\n{path.read_text() if name in EDITED else ''}")
            self.written[line] = path
        (fork / work.moved).rename(fork / work.moved_to)

    def open_files(self, *folders):
        """Read the edited files into an editor, which can save them even while they are missing."""
        self._buffers = {f / name: (f / name).read_text() for f in folders for name in EDITED}

    def edit(self, folder, random, name=None):
        """Save one file, in place or by a rename, and say what happened."""
        number = next(self._numbers)
        movable = [path for kind in ("merge", "patch") for path in sorted(folder.glob(f"{kind}-*"))]
        missing = [each for each in EDITED if not (folder / each).exists()]
        names = missing or (*EDITED, *EDITED, *movable, f"sub/own-{number}.txt", "results.log")
        path, line = folder / (name or random.choice(names)), f"<user {number}>"
        is_in_place = random.random() < 0.5
        with suppress(FileNotFoundError):
            old = path.read_text() if path.exists() else self._buffers.get(path, "")
            self._buffers[path] = f"{old}{line}\n" if folder == self._project else f"{line}\n{old}"
            draft = path if is_in_place else path.with_name("draft")
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT), "w") as file:  # never seen empty
                file.write(self._buffers[path])
            draft.replace(path)
            self.written[line] = path
            return (
                f"the user wrote {line} to {path}, {'in place' if is_in_place else 'by a rename'}"
            )
        return f"the user found no {path.parent}"
