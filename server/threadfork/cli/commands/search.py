"""`threadfork search`."""

import json
import os
import sys
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import cache

import click

from threadfork.cli.client import this_folder
from threadfork.cli.filters import filter_options
from threadfork.cli.options import config_source, home_options
from threadfork.cli.projects import Projects
from threadfork.cli.text import one_line
from threadfork.limits import PAGE_DEFAULT
from threadfork.refusal import Refusal
from threadfork.rpc.views import search_results
from threadfork.store.queries import ThreadInfo
from threadfork.store.search import Hit, SearchQuery
from threadfork.store.search.words import places, words_in
from threadfork.store.store import Store
from threadfork.threads.events import ThreadView
from threadfork.threads.workspace_paths import view_of
from threadfork.workspaces.service import Workspaces

_TITLE_CHARS = 60


class _BriefErrors(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            hint = " Put -- before words that begin with a dash."
            unknown = isinstance(error, click.NoSuchOption)
            raise click.UsageError(one_line(error.format_message() + hint * unknown)) from None


@click.command(cls=_BriefErrors)
@click.argument("words", nargs=-1, required=True)
@click.option("--archived", is_flag=True, help="Search archived threads instead.")
@click.option("-a", "--all", "both", is_flag=True, help="Search archived threads too.")
@filter_options
@click.option("--forks", is_flag=True, help="Also show each fork that only inherits a match.")
@click.option(
    "-n",
    "--limit",
    metavar="N",
    type=click.IntRange(1, 2**31),
    default=PAGE_DEFAULT,
    help=f"The most threads to show [default: {PAGE_DEFAULT}].",
)
@click.option("--json", "as_json", is_flag=True, help="Print an array of thread/search's results.")
@home_options
def search(
    words: tuple[str, ...],
    archived: bool,
    both: bool,
    here: bool,
    since: int,
    forks: bool,
    limit: int,
    as_json: bool,
) -> None:
    """Find the threads in which one turn, or the name, holds all of WORDS.

    It looks at messages, commands and the names of edited files. A word may be part of a longer
    one. Case and accents are ignored, and nothing is an operator. The most recently active thread
    comes first.
    """
    query = SearchQuery(
        " ".join(words),
        limit + 1,
        None if both else archived,
        "updated_at",
        distinct=not forks,
        since_ms=since * 1000,
    )
    if not query.term.strip():
        raise click.ClickException("give a word to search for")
    found, threads, projects = _find(query, this_folder() if here else None)
    hits = found[:limit]
    if as_json:
        _print_json(hits, threads)
        return
    for hit in hits:
        if thread := threads.get(hit.thread_id):
            click.echo(f"{_heading(thread.info, projects)}\n    {_marked(hit.snippet, query.term)}")
    if not hits:
        hint = "" if both or archived else " Add --all to search archived threads too."
        place = " of this project" * here + " that changed since then" * bool(since)
        click.echo(f"No thread{place} matches.{hint}", err=True)
    elif len(found) > limit:
        click.echo("More threads match. Raise --limit to see them.", err=True)


def _find(
    query: SearchQuery, here: str | None
) -> tuple[list[Hit], dict[str, ThreadView], Projects]:
    @cache  # so that it is said once
    def waiting() -> None:
        if sys.stderr.isatty():
            click.echo("Indexing what is new since the last search...", err=True)

    home = config_source().home
    try:
        if not home.is_dir():
            raise click.ClickException(one_line(f"there are no threads: {home} is not a folder"))
        with closing(Store(home)) as store:
            workspaces = Workspaces(home, store.has_file, store.old_snapshots)
            projects = Projects({each.path: each.source_path for each in workspaces.all()})
            in_folder = projects.around(here) if here else None
            hits = store.search.find(replace(query, in_folder=in_folder), waiting)
            infos = store.infos([hit.thread_id for hit in hits])
            views = {i.id: view_of(i, "unloaded", workspaces) for i in infos}
            return hits, views, projects
    except (Refusal, OSError) as error:
        raise click.ClickException(one_line(str(error))) from None


def _print_json(hits: list[Hit], threads: dict[str, ThreadView]) -> None:
    results = search_results(hits, threads.values())
    click.echo(json.dumps(results, indent=2))  # ASCII: safe on a terminal


def _heading(info: ThreadInfo, projects: Projects) -> str:
    title = one_line(info.summary.name or info.preview)
    if len(title) > _TITLE_CHARS:
        title = f"{title[: _TITLE_CHARS - 3]}..."
    day = f"{datetime.fromtimestamp(info.summary.updated_at_ms // 1000).astimezone():%Y-%m-%d}"
    marks = " (fork)" * bool(info.summary.header.forked_from_id) + " (archived)" * info.archived
    project = _styled(one_line(projects.name(info.brief_settings.cwd)), "cyan")
    return f"{_styled(info.id, 'yellow')}  {day}  {project}  {title}{marks}"


def _marked(snippet: str, term: str) -> str:
    text, shown, done = one_line(snippet), "", 0
    for start, end in sorted(places(text, words_in(term))):
        if start >= done:
            shown += text[done:start] + _styled(text[start:end], "red")
            done = end
    return shown + text[done:]


def _styled(text: str, colour: str) -> str:
    """Colour a word. Where the output is not a terminal, `click.echo` takes the colour out."""
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, bold=True)
