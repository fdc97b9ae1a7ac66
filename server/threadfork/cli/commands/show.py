"""`threadfork list`, `show` and `tree`."""

import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import click

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import served, this_folder
from threadfork.cli.filters import filter_options
from threadfork.cli.lookup import thread_argument
from threadfork.cli.options import json_option
from threadfork.cli.projects import Projects
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    clip,
    hint,
    paint,
    path_for_people,
    print_json,
    say,
    shown_id,
    table,
    time_for_people,
    usage_facts,
)
from threadfork_client import Client, ThreadHandle
from threadfork_protocol import methods
from threadfork_protocol.history import ThreadTurnsListParams, ThreadTurnsListResponse
from threadfork_protocol.threads import Thread, ThreadListParams
from threadfork_protocol.turns import Turn

_PROJECT_CELLS = 24
_Listed = tuple[Thread, bool]  # and whether it is archived


@click.command("list")
@click.option("--archived", is_flag=True, help="List archived threads instead.")
@click.option("-a", "--all", "both", is_flag=True, help="List archived threads too.")
@filter_options
@click.option("-n", "--limit", metavar="N", type=click.IntRange(1), help="Only the latest N.")
@json_option("an array of threads")
@served
async def list_(
    client: Client,
    archived: bool,
    both: bool,
    here: bool,
    since: int,
    limit: int | None,
    as_json: bool,
) -> None:
    """List threads, the last changed first, each with its sub-agents below it.

    A terminal gets short ids. Elsewhere a row is the whole id, the time, the kind, the title and
    the project's folder, with tabs between them.
    """
    owned = (each.workspace_fork for each in await client.workspaces())
    projects = Projects({each.path: each.source_path for each in owned})
    in_folder = projects.around(this_folder()) if here else None

    async def latest(archived: bool, kind: str, limit: int | None) -> list[Thread]:
        size = min(limit, limits.PAGE_MAX) if limit and not here else limits.PAGE_MAX
        params = ThreadListParams(
            archived=archived, sort_key="updated_at", limit=size, source_kinds=[kind]
        )
        found: list[Thread] = []
        async for page in client.pages(methods.THREAD_LIST, params):
            recent = [each for each in page.data if each.updated_at >= since]
            found += (each for each in recent if not in_folder or in_folder(each.cwd))
            if len(recent) < len(page.data) or (limit and len(found) >= limit):
                break
        return found

    async def of_kind(kind: str, limit: int | None) -> list[_Listed]:
        found = [
            (thread, is_archived)
            for is_archived in ((False, True) if both else (archived,))
            for thread in await latest(is_archived, kind, limit)
        ]
        return sorted(found, key=lambda each: -each[0].updated_at)[:limit]

    found = _with_sub_agents(await of_kind("vscode", limit), await of_kind("subAgent", None), limit)
    if as_json:
        print_json([thread for thread, _ in found])
    elif found:
        headings = ("ID", "CHANGED", "KIND", "PROJECT", "TITLE")
        table(headings, [_row(*each, projects) for each in found])
    elif here or since:
        hint(f"No threads{' of this project' * here}{' changed since then' * bool(since)}.")
    else:
        hint("No archived threads." if archived else "No threads. `threadfork chat` starts one.")


def _with_sub_agents(
    threads: list[_Listed], agents: list[_Listed], limit: int | None
) -> list[_Listed]:
    """Put each sub-agent after its parent. One whose parent is not listed stands for itself."""
    ids = {thread.id for thread, _ in (*threads, *agents)}
    below = defaultdict[str | None, list[_Listed]](list)
    for each in sorted(agents, key=lambda each: each[0].id, reverse=True):
        below[each[0].parent_thread_id if each[0].parent_thread_id in ids else None].append(each)
    tops = sorted([*threads, *below[None]], key=lambda each: -each[0].updated_at)[:limit]
    found, waiting = [], tops[::-1]
    while waiting:
        found.append(each := waiting.pop())
        waiting += below[each[0].id]
    return found


def _row(thread: Thread, archived: bool, projects: Projects) -> Sequence[str]:
    kind = "fork" if thread.forked_from_id else "thread"
    if (workspace := thread.workspace_fork) and workspace.status == "active":
        kind = "fork+files"
    elif (shared := thread.shared_workspace) and shared.status == "active":
        kind = "fork+shared"
    if thread.parent_thread_id:
        kind = "sub-agent" + "+files" * kind.endswith("+files")
    kind += ",unconfined" * thread.unconfined + ",archived" * archived
    title = " · ".join(filter(None, (thread.name, clip(thread.preview, limits.CLI_PREVIEW_CELLS))))
    if thread.parent_thread_id:  # its preview may be its parent's
        title = "└ " * sys.stdout.isatty() + (thread.name or title)
    start = (shown_id(thread.id), time_for_people(thread.updated_at), kind)
    if sys.stdout.isatty():
        return (*start, clip(projects.name(thread.cwd), _PROJECT_CELLS), title)
    return (*start, title, projects.top(thread.cwd))


@click.command()
@thread_argument
@click.option("-n", "--last", metavar="N", type=click.IntRange(1), help="Only the last N turns.")
@click.option("--full", is_flag=True, help="With reasoning, and whole outputs and patches.")
@json_option("the thread with its turns")
@served
async def show(client: Client, given: str, last: int | None, full: bool, as_json: bool) -> None:
    """Show a thread's turns, inherited ones included.

    The turns are numbered as `threadfork fork --at` takes them.
    """
    thread = await lookup.find_thread(client, given)
    if not as_json:
        say(*_heading(thread.info))
        await show_turns(client, thread, last, full=full)
    elif last:
        pages = [page async for page in _pages(client, thread.id, last)]
        turns = [turn for page in pages for turn in page.data]
        gaps = [gap for page in pages for gap in page.history_gaps]
        print_json(thread.info.model_copy(update={"turns": turns, "history_gaps": gaps}))
    else:
        print_json(await thread.read())


@click.command()
@thread_argument
@json_option("an array of the family's threads")
@served
async def tree(client: Client, given: str, as_json: bool) -> None:
    """Show a thread's whole family of forks and sub-agents."""
    thread = await lookup.find_thread(client, given)
    if as_json:
        print_json(await thread.tree())
    else:
        say(*transcript.tree_lines(await thread.tree(), thread.id))


async def show_turns(
    client: Client, thread: ThreadHandle, last: int | None, *, full: bool = False
) -> None:
    info, number = thread.info, 0
    async for page in _pages(client, thread.id, last):
        if last:
            number = await _turns_before(thread, page)
        for gap in page.history_gaps:
            screen().warn(gap.message)
        for turn in page.data:
            number += 1
            say("", *_turn_lines(turn, number, info.cwd, full))
            if turn.id == info.forked_at_turn_id and info.forked_from_id:
                parent = shown_id(info.forked_from_id)
                say(
                    "",
                    paint(f"── forked here from {parent}; the turns above are inherited", "green"),
                )


async def _pages(
    client: Client, thread_id: str, last: int | None
) -> AsyncIterator[ThreadTurnsListResponse]:
    """A thread's turns in pages, oldest first. The `last` turns come as one page."""
    params = ThreadTurnsListParams(
        thread_id=thread_id,
        items_view="full",
        limit=min(last or limits.CLI_SHOWN_PAGE, limits.CLI_SHOWN_PAGE),
        sort_direction="desc" if last else "asc",
    )
    whole = ThreadTurnsListResponse(data=[])
    async for page in client.pages(methods.THREAD_TURNS_LIST, params):
        if not last:
            yield page
            continue
        whole.data += page.data
        whole.history_gaps += page.history_gaps
        if len(whole.data) >= last:
            break
    if last:
        yield whole.model_copy(update={"data": whole.data[:last][::-1]})


async def _turns_before(thread: ThreadHandle, page: ThreadTurnsListResponse) -> int:
    (total,) = (node.turn_count for node in await thread.tree() if node.id == thread.id)
    return max(0, total - len(page.data))


def _heading(thread: Thread) -> list[str]:
    facts = {
        "Name": thread.name and one_line(thread.name),
        "Model": one_line(f"{thread.model or 'none'} ({thread.model_provider})"),
        "Folder": path_for_people(thread.cwd),
        "Sandbox": "none: it is unconfined, with full access" if thread.unconfined else None,
        "Parent": thread.parent_thread_id
        and f"{shown_id(thread.parent_thread_id)}, whose sub-agent it is",
        "Fork of": thread.forked_from_id and shown_id(thread.forked_from_id),
    }
    if workspace := thread.workspace_fork:
        source = path_for_people(workspace.source_path)
        facts["Files"] = (
            f"its own ({one_line(workspace.provider)}, {workspace.status}), from {source}"
        )
    elif shared := thread.shared_workspace:
        facts["Files"] = f"those of {shown_id(shared.id)} ({shared.status})"
    lines = [f"{label + ':':9}{text}" for label, text in facts.items() if text]
    return [paint(f"Thread   {thread.id}", "yellow"), *lines]


def _turn_lines(turn: Turn, number: int, cwd: str, full: bool) -> list[str]:
    facts = [f"Turn {number}", shown_id(turn.id)]
    facts += [time_for_people(turn.started_at)] if turn.started_at else []
    status = "cut off" if turn.interrupted_by == "server" else turn.status
    facts += {"completed": [], "inProgress": ["running"]}.get(status, [status])
    facts += usage_facts(turn.usage)
    lines = [paint(f"── {' · '.join(facts)}", "dim")]
    lines += transcript.turn_lines(turn.items, cwd, full=full)
    if turn.error:
        failed = "Failed: " * (turn.status == "failed")
        lines.append(paint(f"{failed}{one_line(turn.error.message)}", "red"))
    return lines
