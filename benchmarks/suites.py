"""Every row: its work, its sides and its target."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from benchmarks import children, load, trials
from benchmarks.building import Plan
from benchmarks.homes import STANDARD, TEN_TIMES, Home, Side
from benchmarks.tables import Row
from benchmarks.trials import Sample, Samples, Trial, cold, peak_memory, warm

OURS, CODEX = "threadfork", "Codex"
WARM, COLD, STEADY = 11, 5, 3  # rounds
CLOSE = 31  # for a row that is nearer to its target than one sample is to the next
LENGTHS = (10, 30, 100, 300, 1000)
SMALL_REQUEST_MS = 50


@dataclass(frozen=True)
class Run:
    sides: list[Side]  # ours is last
    rounds: int | None
    only: list[str]

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only

    def ours(self, plan: Plan) -> Home:
        return Home(self.sides[-1], plan)

    def on_each_side(self, trial: Trial, plan: Plan) -> dict[str, Samples]:
        return {side.name: trial(Home(side, plan)) for side in self.sides}

    def interleave(self, columns: Mapping[str, Samples], rounds: int) -> dict[str, list[Sample]]:
        """The columns take turns, so that they share the machine's noise."""
        samples: dict[str, list[Sample]] = {column: [] for column in columns}
        with ExitStack() as stack:
            for each in columns.values():
                stack.enter_context(closing(each))
            for _ in range(self.rounds or rounds):
                for column, each in columns.items():
                    samples[column].append(next(each))
        return samples


@dataclass(frozen=True)
class Work:
    title: str
    trial: Trial
    rounds: int
    unit: str = "ms"


WORK = {
    "fork": Work("Fork the long thread (`excludeTurns`), warm", warm(trials.fork), WARM),
    "fork-cold": Work("Fork the long thread (`excludeTurns`), cold", cold(trials.fork), COLD),
    "fork-middle": Work("Fork it at its middle turn, warm", warm(trials.fork_in_the_middle), WARM),
    "fork-file": Work("The size of a fork's file", warm(trials.fork_bytes), 1, "bytes"),
    "fork-turn": Work("Fork and its first turn", warm(trials.fork_and_turn), WARM),
    "resume": Work("Resume the long thread (`excludeTurns`), cold", cold(trials.resume), COLD),
    "read-deep": Work("Read the deepest fork with its turns, cold", cold(trials.read_deep), STEADY),
    "read": Work("Read the long thread with its turns, cold", cold(trials.read_long), COLD),
    "read-warm": Work("Read it with its turns, warm", warm(trials.read_long), WARM),
    "page": Work("The long thread's last 20 turns, cold", cold(trials.last_page), COLD),
    "list": Work("List 50 threads, cold", cold(trials.list_threads), COLD),
    "turn": Work("A turn in a short thread", warm(trials.short_turn), WARM),
    "turn-git": Work("The same in a git repository of 100 files", trials.short_turn_in_git, WARM),
    "turn-long": Work("A turn in the long thread", trials.long_turn, WARM),
    "deltas": Work(
        "A turn that streams 20,000 deltas", warm(partial(trials.short_turn, tag="deltas")), COLD
    ),
    "chunks": Work(
        "The same with each delta in its own HTTP chunk",
        warm(partial(trials.short_turn, tag="chunks")),
        STEADY,
    ),
    "memory-read": Work(
        "Peak memory, reading the long thread", peak_memory(trials.read_long), 1, "MB"
    ),
    "memory-forks": Work(
        "Peak memory, 10 live forks of it, each after a turn",
        peak_memory(trials.ten_live_forks),
        1,
        "MB",
    ),
    "next-turn": Work("Resume and the next turn, cold", cold(trials.resume_and_turn), COLD),
    "memory-next-turn": Work("Its peak memory", peak_memory(trials.resume_and_turn), 1, "MB"),
}

Targets = Mapping[str, float | None]


def versus(run: Run) -> Iterator[Row]:
    """Against Codex: 1,000 turns, 500 short threads, a chain of 100 forks"""
    targets: Targets = {
        "fork": 0.02,
        "fork-cold": 0.05,
        "fork-turn": 0.05,
        "resume": 0.05,
        "read-deep": 0.02,
        "read": 0.25,
        "page": 0.4,
        "list": 0.3,
        "turn": 0.5,
        "turn-git": None,
        "turn-long": 0.5,
        "deltas": 0.25,
        "chunks": None,
        "memory-read": 0.9,
        "memory-forks": 0.35,
    }
    for name in filter(run.wants, targets):
        work = WORK[name]
        rounds = CLOSE if name == "read" else work.rounds
        samples = run.interleave(run.on_each_side(work.trial, STANDARD), rounds)
        yield Row(name, work.title, work.unit, samples, OURS, CODEX, targets[name])


def startup(run: Run) -> Iterator[Row]:
    """Start-up, against the floor that our libraries set"""
    for name, title, with_turn, most in (
        ("initialize", "From spawning to the reply to `initialize`", False, 2),
        ("first-turn", "From spawning to the first finished turn", True, None),
    ):
        if run.wants(name):
            sides = run.on_each_side(trials.starting(with_turn=with_turn), STANDARD)
            samples = run.interleave({"Floor": trials.floor(run.ours(STANDARD)), **sides}, CLOSE)
            yield Row(name, title, "ms", samples, OURS, "Floor", most)
    if run.wants("acp"):
        home = run.ours(STANDARD)
        usual = trials.starting(with_turn=False)(home)
        samples = run.interleave({"app-server": usual, "acp": trials.starting_acp(home)}, CLOSE)
        title = "From spawning to the reply to ACP's `initialize`"
        yield Row("acp", title, "ms", samples, "acp", "app-server", 1)


def scale(run: Run) -> Iterator[Row]:
    """Ten times the size: 10,000 turns, 5,000 short threads, a chain of 1,000 forks"""
    targets = {"fork": 2, "fork-cold": 2, "resume": 2, "page": 2, "list": 2}
    homes = {"Standard": STANDARD, "Ten times": TEN_TIMES}
    return _by_size(run, homes, targets | {"read": 12, "read-deep": 12})


def forks(run: Run) -> Iterator[Row]:
    """The cost of a fork against its parent's length"""
    targets = dict.fromkeys(("fork", "fork-middle", "fork-cold", "fork-file"), 2)
    return _by_size(run, {"10 turns": Plan(10), "10,000 turns": TEN_TIMES}, targets)


def rewrite(run: Run) -> Iterator[Row]:
    """A rewrite against a fork, of 1,000 turns"""
    if run.wants("drop"):
        steps, home = {"Fork": trials.fork, "Rewrite": trials.drop_a_late_turn}, run.ours(STANDARD)
        with trials.settled(home) as server:
            columns = {name: trials.repeated(step, server, home) for name, step in steps.items()}
            samples = run.interleave(columns, CLOSE)
        yield Row("drop", "Drop the tenth turn from the end", "ms", samples, "Rewrite", "Fork", 5)


def compaction(run: Run) -> Iterator[Row]:
    """A thread of 10,000 turns that was compacted 10 turns ago"""
    homes = {"10 turns": Plan(10), "Compacted": Plan(10_000, turns_since_compaction=10)}
    return _by_size(run, homes, {"next-turn": 2, "memory-next-turn": 2})


def latency(run: Run) -> Iterator[Row]:
    """The 99th percentile of a small request to a busy server, at ten times the size"""
    loads = {
        "streaming": ("100 threads stream 50 deltas a second each", load.streaming("paced")),
        "flood": ("100 threads are sent 3,000 deltas at once each", load.streaming("flood")),
        "reading": ("10,000 turns are read", load.full_read),
        "rebuilding": ("the index is rebuilt", load.index_rebuild),
    }
    for load_name, (title, busy) in loads.items():
        for suffix, method in (("", "thread/loaded/list"), ("-store", "thread/read")):
            if run.wants(name := load_name + suffix):
                trial = load.slowest_percent(busy, method)
                samples = run.interleave({OURS: trial(run.ours(TEN_TIMES))}, 1)
                yield Row(
                    name, f"`{method}` while {title}", "ms", samples, OURS, None, SMALL_REQUEST_MS
                )


def agents(run: Run) -> Iterator[Row]:
    """50 sub-agents of the long thread, against 50 forks of it with a turn each in Codex"""
    for name, title, unit, trial, against, most in (
        ("children", "Until all have sent their first request", "ms", children.timed, CODEX, 0.1),
        ("children-disk", "What they add to the home by then", "bytes", children.size, None, 1e6),
    ):
        if run.wants(name):
            step = cold(trial)
            sides = (
                run.on_each_side(step, STANDARD) if against else {OURS: step(run.ours(STANDARD))}
            )
            samples = run.interleave(sides, STEADY if against else 1)
            yield Row(name, title, unit, samples, OURS, against, most)


def cycles(run: Run) -> Iterator[Row]:
    """Memory over many threads"""
    if run.wants("cycles"):
        early, late = (f"After {count:,}" for count in (load.CYCLES_TO_WARM, load.CYCLES))
        sizes = load.memory_over_cycles(run.ours(Plan(10)))
        samples = {early: [Sample(sizes[0])], late: [Sample(sizes[1])]}
        yield Row("cycles", "Start, a turn and unload", "MB", samples, late, early, 1.1)


def history(run: Run) -> Iterator[Row]:
    """Cost against the length of the history"""
    for name in filter(run.wants, ("fork", "turn-long", "read-warm")):
        for turns in LENGTHS:
            plan = STANDARD if turns == STANDARD.turns else Plan(turns)
            samples = run.interleave(run.on_each_side(WORK[name].trial, plan), COLD)
            yield Row(name, f"{turns:,} turns", "ms", samples, OURS, CODEX)


def _by_size(run: Run, plans: Mapping[str, Plan], targets: Targets) -> Iterator[Row]:
    small, large = plans
    for name in filter(run.wants, targets):
        work = WORK[name]
        columns = {column: work.trial(run.ours(plan)) for column, plan in plans.items()}
        samples = run.interleave(columns, work.rounds)
        yield Row(name, work.title, work.unit, samples, large, small, targets[name])


SUITES: dict[str, Callable[[Run], Iterator[Row]]] = {
    suite.__name__: suite
    for suite in (
        versus,
        startup,
        scale,
        forks,
        rewrite,
        compaction,
        latency,
        agents,
        cycles,
        history,
    )
}
