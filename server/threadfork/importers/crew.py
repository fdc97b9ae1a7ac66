"""Carries out a plan for a command, which has no thread loaded and may use every core."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import groupby, zip_longest
from pathlib import Path

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.importers import sidecars
from threadfork.importers.merging import WriterNeeded
from threadfork.importers.plan import Plan, Result
from threadfork.importers.run import Import
from threadfork.importers.source import Source
from threadfork.refusal import Refusal
from threadfork.store.store import Store


def carry_out(
    plan: Plan,
    home: Path,
    config: Config,
    *,
    dry_run: bool,
    on_read: Callable[[Source, int], None],
    on_done: Callable[[Source], None],
) -> None:
    """No store may be open in this process. Fills in the plan's results."""

    def work(
        sources: Iterable[Source], on_read: Callable[[Source, int], None]
    ) -> Iterator[tuple[str, Result]]:
        def report(size: int) -> None:
            on_read(source, size)

        with (
            closing(Store(home)) as store,
            closing(Import(store, config, plan, dry_run=dry_run, on_read=report)) as run,
        ):
            for source in sources:
                _take(store, run, source)
                yield source.thread_id, plan.by_id[source.thread_id]

    left = {source.thread_id: source for source in plan.sources}
    shares = _shares(plan) if sidecars.can_start() else []
    if shares and not dry_run:
        with closing(Store(home)) as store:  # or each copy would replace a damaged one
            store.catalog.check_index()
    with sidecars.running(work(share, lambda *_: None) for share in shares) as streams:
        for results in zip_longest(*map(_as_far_as_it_gets, streams)):
            for thread_id, plan.by_id[thread_id] in filter(None, results):
                on_done(left.pop(thread_id))
    for thread_id, _ in work(left.values(), on_read):
        on_done(left[thread_id])


def _as_far_as_it_gets(results: Iterator[tuple[str, Result]]) -> Iterator[tuple[str, Result]]:
    with suppress(sidecars.Lost):
        yield from results


def _shares(plan: Plan) -> list[list[Source]]:
    """Whole families, in shares of like weight. One that far outweighs the rest is in none."""
    families = [list(f) for _, f in groupby(plan.sources, lambda s: plan.roots[s.thread_id])]
    families.sort(key=_weight)
    total = _weight(plan.sources)
    while families and _weight(families[-1]) > total * 2 / 3:
        total -= _weight(families.pop())
    if total < limits.IMPORT_ALONE_BYTES:
        return []
    shares: list[list[Source]] = [[] for _ in range(limits.IMPORT_CREW)]
    weights = [0] * len(shares)
    for family in reversed(families):
        lightest = weights.index(min(weights))
        shares[lightest] += family
        weights[lightest] += _weight(family)
    return [share for share in shares if share]


def _weight(sources: Sequence[Source]) -> int:
    return sum(source.size + limits.IMPORT_SOURCE_BYTES for source in sources)


def _take(store: Store, run: Import, source: Source) -> None:
    writing: set[str] = set()
    with ExitStack() as claims:
        while True:
            try:
                run.take(source, writing)
                return
            except WriterNeeded as needed:
                thread_id = needed.thread_id
            try:
                store.claim(thread_id)
            except Refusal as refusal:
                run.postpone(source, refusal)
                return
            claims.callback(store.release, thread_id)
            writing.add(thread_id)
