"""A *comparison*: the tries of one prompt, how each did, and their ranking.

Each try is one file, `tries/<fork>.<parent>.<comparison>`, so deleting a fork erases its part.
Field names here are part of the stored format.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from threadfork.history.codec import from_json
from threadfork.history.operations import Change
from threadfork.history.records import Outcome, PricedUsage, Usage
from threadfork.system import disk

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Check:
    """One run of the user's check."""

    exit_code: int
    output: str
    timed_out: bool = False

    @property
    def has_passed(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


@dataclass(frozen=True, slots=True)
class Try:
    """One fork of a comparison. Its usage and its time are those of all its rounds."""

    thread_id: str
    name: str
    model: str
    status: Outcome | Literal["running", "waiting", "checking"] = "running"
    round: int = 1
    activity: str | None = None  # the command that it is running
    turn_id: str | None = None  # its last
    answer: str = ""
    error: str | None = None
    usage: Usage | None = None
    duration_ms: int = 0
    files: tuple[Change, ...] = ()
    diff: str = ""
    lines_added: int = 0
    lines_removed: int = 0
    token: str | None = None  # merges `files` and nothing else
    check: Check | None = None
    edited_checks: tuple[str, ...] = ()  # those of `files` that the check runs
    warnings: tuple[str, ...] = ()
    cleared: bool = False
    recovery: str | None = None  # where its files are kept, once it is cleared away

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "interrupted")

    @property
    def has_passed(self) -> bool:
        return self.check is not None and self.check.has_passed

    @property
    def can_win(self) -> bool:
        """Whether it passed its check, and changed none of the files that the check runs."""
        return self.has_passed and not self.edited_checks


@dataclass(frozen=True, slots=True)
class Comparison:
    """The tries of one prompt, in the order of their making."""

    id: str
    thread_id: str  # their parent
    prompt: str  # its start
    created_at_ms: int
    check: str | None
    rounds: int
    root: str = ""  # the folder that their files came from
    status: Literal["running", "completed", "stopped"] = "running"
    tries: tuple[Try, ...] = ()
    winner_id: str | None = None
    merge: Literal["merged", "conflict", "failed"] | None = None
    operation_id: str | None = None
    warnings: tuple[str, ...] = ()

    def ranked(self) -> list[Try]:
        """The tries, best first."""
        return sorted(self.tries, key=_rank)


def _rank(each: Try) -> tuple[int, ...]:
    usage = each.usage or Usage()
    is_diff_cut = each.diff.count("\ndiff --git ") + 1 < len(each.files)
    return (
        not each.can_win,
        not each.has_passed,
        each.status != "completed",
        not each.files,  # doing nothing would always be the smallest change
        is_diff_cut,
        each.lines_added + each.lines_removed,
        usage.total,
        usage.nanodollars if isinstance(usage, PricedUsage) else 0,
        each.duration_ms,
    )


class Comparisons:
    """The stored comparisons of one home."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "tries"

    def save(self, comparison: Comparison, one: Try) -> None:
        data = json.dumps(asdict(replace(comparison, tries=(one,)))).encode()
        disk.create(self._folder / f"{one.thread_id}.{comparison.thread_id}.{comparison.id}", data)

    def find(self, any_id: str | None) -> Iterator[Comparison]:
        """Those that have this id, parent or try, or else all, newest first."""
        groups: dict[str, list[str]] = {}
        for name in self._names():  # a fork's id begins with its time
            groups.setdefault(name.rpartition(".")[2], []).append(name)
        for names in reversed(groups.values()):
            is_wanted = any_id is None or any(any_id in name.split(".") for name in names)
            if is_wanted and (parts := list(filter(None, map(self._read, names)))):
                yield replace(parts[0], tries=tuple(one for part in parts for one in part.tries))

    def forget(self, thread_id: str) -> None:
        for name in self._names():
            if name.startswith(f"{thread_id}."):
                disk.remove(self._folder / name)

    def _names(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            names = (name for name in os.listdir(self._folder) if not name.startswith("."))
            return sorted(name for name in names if name.count(".") == 2)
        return []

    def _read(self, name: str) -> Comparison | None:
        try:
            return from_json(Comparison, json.loads((self._folder / name).read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, AttributeError):
            _log.warning("the try %s is damaged, and is left out", self._folder / name)
            return None
