"""What was measured, against its target, as rows of Markdown."""

from dataclasses import dataclass
from statistics import median

from benchmarks.trials import Sample


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: str
    samples: dict[str, list[Sample]]  # by column
    judged: str  # the column that the target is for
    against: str | None = None  # with none, the target is for the figure itself
    most: float | None = None

    def figure(self, column: str) -> float:
        return median(sample.value for sample in self.samples[column])

    @property
    def score(self) -> float | None:
        if self.against is None:
            return self.figure(self.judged)
        if self.against not in self.samples:
            return None
        return self.figure(self.judged) / self.figure(self.against)

    @property
    def missed(self) -> bool:
        return self.most is not None and self.score is not None and self.score > self.most

    def cells(self, *, with_cpu: bool) -> dict[str, str]:
        cells = {"Row": f"`{self.name}`", "Work": self.title}
        for column, samples in self.samples.items():
            cells[column] = f"{number(self.figure(column))} {self.unit}"
            if with_cpu and (cpu := [s.cpu_ms for s in samples if s.cpu_ms is not None]):
                cells[column] += f" (CPU {number(median(cpu))})"
        if self.score is None:
            return cells
        if self.against:
            cells["Ratio"] = number(self.score)
        if self.most is None:
            return cells | {"At most": "", "Target": "none"}
        most = f"{self.most:g}" if self.against else f"{self.most:,g} {self.unit}"
        return cells | {"At most": most, "Target": "**MISSED**" if self.missed else "met"}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 0.1 else f"{value:#.2g}"


class Printer:
    """Prints each row as it comes, and begins a new table when the columns change."""

    def __init__(self, *, with_cpu: bool) -> None:
        self._with_cpu = with_cpu
        self._columns: list[str] = []

    def heading(self, title: str) -> None:
        print(f"\n## {title}", flush=True)
        self._columns = []

    def row(self, row: Row) -> None:
        cells = row.cells(with_cpu=self._with_cpu)
        if list(cells) != self._columns:
            self._columns = list(cells)
            print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
        print(f"| {' | '.join(cells.values())} |", flush=True)
