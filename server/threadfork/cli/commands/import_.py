"""`threadfork import`."""

import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click

from threadfork.cli.options import config_source, home_options
from threadfork.cli.text import one_line
from threadfork.refusal import Refusal
from threadfork.store.store import Store
from threadfork.threads.settings import settings_for_import
from threadfork.transfer.plan import Plan, Result, usual_places
from threadfork.transfer.run import Import
from threadfork.transfer.source import Source


@click.command("import")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("-n", "--dry-run", is_flag=True, help="Say what would happen, and write nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print thread/import's result.")
@home_options
def import_(paths: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Bring in conversations from Claude Code, Codex, opencode, pi, OpenClaw or an export.

    PATH is a file, a database or a folder. Without one, those programs' usual places are searched.
    Sources are only read, and a second import adds only what is new.
    """
    places = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths] or usual_places()
    try:
        results = _run(places, dry_run=dry_run)
    except (Refusal, OSError) as error:
        raise click.ClickException(one_line(str(error))) from None
    if as_json:
        rows = [result.as_row() for result in results]
        click.echo(json.dumps({"data": rows, "nextCursor": None}, indent=2))
    elif results:
        _report(results, dry_run=dry_run)
    else:
        where = ", ".join(map(str, places)) or "the usual places of the programs that it knows"
        click.echo(one_line(f"Found no conversations in {where}."))
    for result in results:
        if result.error:
            click.echo(f"Error: {one_line(result.error)}", err=True)
    sys.exit(any(result.error for result in results))


def _run(places: Sequence[Path], *, dry_run: bool) -> list[Result]:
    source = config_source()
    with ExitStack() as stack:
        home = source.home
        if dry_run and not home.exists():  # even a reader makes an index
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        show, settings = stack.enter_context(_progress()), settings_for_import(source.load())
        plan = Plan(places, home)
        bar = _Bar(show, plan.sources)
        store = stack.enter_context(closing(Store(home)))
        with closing(Import(store, settings, plan, dry_run=dry_run, on_read=bar.on_read)) as run:
            for each in plan.sources:
                run.take_claiming(each)
                bar.on_done()
        return plan.results


_Show = Callable[[str, int, int], None]


class _Bar:
    """Counts the sources' bytes: half as they are read, and half as their turns are written."""

    def __init__(self, show: _Show, sources: Sequence[Source]) -> None:
        self._show = show
        self._sizes = [source.size for source in sources]
        self._count, self._total = len(sources), sum(self._sizes)
        self._finished = self._done = self._read = 0
        self._update(0)

    def on_read(self, size: int) -> None:
        self._read += size
        self._update(min(self._sizes[self._finished], self._read // 2))

    def on_done(self) -> None:
        self._done += self._sizes[self._finished]
        self._finished, self._read = self._finished + 1, 0
        self._update(0)

    def _update(self, more: int) -> None:
        label = f"Thread {min(self._finished + 1, self._count):,} of {self._count:,}"
        self._show(label, self._done + more, self._total)


@contextmanager
def _progress() -> Iterator[_Show]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Looking for conversations", total=None)
        yield lambda label, done, total: progress.update(
            task, description=label, completed=done, total=total
        )


def _report_losses(results: Sequence[Result]) -> None:
    """Each warning once, and the count of each kind of record that was passed over."""
    warned = defaultdict[str, list[Path]](list)
    passed_over = Counter[str]()
    for result in results:
        passed_over.update(result.passed_over)
        for warning in result.warnings:
            warned[warning].append(result.path)
    for warning, (path, *others) in warned.items():
        where = f"{path} and {len(others):,} more" if others else path
        click.echo(one_line(f"Warning: {where}: {warning}"), err=True)
    if passed_over:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in passed_over.most_common())
        click.echo(one_line(f"Passed over: {counts}."))


def _report(results: Sequence[Result], *, dry_run: bool) -> None:
    for result in results:
        if result.status in ("imported", "updated"):
            count = len(result.branch_thread_ids)
            branches = f" (and {count} side branch{'es' * (count != 1)})" * bool(count)
            title = one_line(result.name or result.path.name)
            click.echo(f"{result.status:8}  {result.thread_id}  {title}{branches}")
    _report_losses(results)
    counts = Counter[str](result.status for result in results)
    statuses = ("imported", "updated", "unchanged", "failed")
    summary = ", ".join(f"{counts[status]:,} {status}" for status in statuses if counts[status])
    click.echo(f"Dry run, so nothing was written: {summary}." if dry_run else f"{summary}.")
