"""The results of the doctor's checks."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from threadfork import limits

Level = Literal["problem", "fixed", "note"]
Track = Callable[[Collection[str], str], Iterable[str]]
"""Goes through the names, and shows how far the work with this title has come."""


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    message: str
    advice: str = ""
    thread_ids: Sequence[str] = ()
    fixable: bool = False  # by `--fix`

    def fixed(self, how: str) -> "Finding":
        return replace(self, level="fixed", advice=how, fixable=False)


@dataclass(frozen=True, slots=True)
class Verdict:
    summary: str
    findings: Sequence[Finding] = field(default_factory=list)

    @property
    def status(self) -> Level | Literal["ok"]:
        levels: tuple[Level, ...] = ("problem", "fixed", "note")
        return next((x for x in levels if any(f.level == x for f in self.findings)), "ok")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(values: Sequence[object]) -> str:
    rest = len(values) - limits.DOCTOR_NAMED_AT_MOST
    return ", ".join(map(str, values[: limits.DOCTOR_NAMED_AT_MOST])) + f" and {rest:,} more" * (
        rest > 0
    )
