"""Finds the thread, turn or checkpoint that a user names, and completes threads in a shell."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import click
from click.shell_completion import CompletionItem

from threadfork import limits
from threadfork.cli.client import fresh_settings, with_server
from threadfork.cli.errors import Failure
from threadfork.cli.options import F
from threadfork.cli.projects import way_up
from threadfork.cli.text import plain
from threadfork.cli.ui.terminal import (
    clip,
    count,
    hint,
    mention,
    own_name,
    path_for_people,
    short_id,
)
from threadfork.ids import is_uuid
from threadfork_client import Client, ThreadHandle, ThreadNotFound
from threadfork_protocol import methods
from threadfork_protocol.checkpoints import Checkpoint
from threadfork_protocol.history import ThreadTurnsListParams
from threadfork_protocol.threads import Thread
from threadfork_protocol.workspaces import ThreadWorkspace

_NUMBER = re.compile(rf"-?[0-9]{{1,{limits.CLI_SHORT_ID_CHARS - 1}}}")
# Bash puts a completion on the command line as it is, after expanding any pattern in it.
_ONE_WORD = re.compile(r"\w[\w.+/-]*")


@dataclass(frozen=True)
class Candidate:
    id: str
    name: str | None
    preview: str
    mark: str

    @property
    def about(self) -> str:
        return clip(self.name or self.preview, limits.CLI_TITLE_CELLS) + self.mark


def candidates_of(threads: Iterable[Thread], mark: str = "") -> list[Candidate]:
    """Threads to choose from. A fork that shares its parent's name is marked as a fork."""
    return [
        Candidate(each.id, each.name, each.preview, ", a fork" * _is_namesake(each) + mark)
        for each in threads
    ]


def _is_namesake(thread: Thread) -> bool:
    return thread.forked_from_id is not None and own_name(thread.name) == thread.name


async def stored_threads(client: Client, search: str | None = None) -> list[Candidate]:
    find = partial(client.threads, search=search, sub_agents=True)
    return candidates_of(await find()) + candidates_of(await find(archived=True), ", archived")


async def free_names(client: Client, stem: str, wanted: int) -> list[str]:
    """Unused names of the form `STEM-1`, numbered on from the highest in use."""
    pattern = re.compile(rf"{re.escape(stem)}-([0-9]{{1,9}})")
    names = [own_name(each.name) or "" for each in await stored_threads(client, stem)]
    owned = (each.workspace_fork for each in await client.workspaces())  # they outlive threads
    names += [each.name or "" for each in owned if each.status != "removed"]
    used = max((int(found[1]) for name in names if (found := pattern.fullmatch(name))), default=0)
    return [f"{stem}-{used + number}" for number in range(1, wanted + 1)]


async def next_name(client: Client, taken: str) -> str:
    """An unused name for a thread that is made from the one named `taken`."""
    stem = re.sub(r"-[0-9]+$", "", taken)[: limits.CLI_TITLE_CELLS]
    return (await free_names(client, stem, 1))[0]


async def rename_copy(client: Client, copy: ThreadHandle) -> None:
    """Number the name of a thread that a rewrite has made, or its original would share it."""
    if taken := own_name(copy.info.name):
        await copy.rename(await next_name(client, taken))


async def find_thread(client: Client, given: str) -> ThreadHandle:
    if is_uuid(given.lower()):
        try:
            return await client.thread(given.lower())
        except ThreadNotFound:
            raise Failure(f"no thread has the id {given}") from None
    return await client.thread(choose(given, await stored_threads(client)))


async def find_threads(client: Client, given: Iterable[str]) -> list[ThreadHandle]:
    """Find several threads, each once. It fails if any is not found."""
    found = [await find_thread(client, each) for each in given]
    return list({each.id: each for each in found}.values())


async def chosen_thread(client: Client, given: str | None, last: bool) -> ThreadHandle | None:
    """The thread that `--thread` or `--last` means.

    The last is the latest of this folder, or else of the nearest above it in the same project.
    """
    if given is not None and last:
        raise click.UsageError("--thread cannot be combined with --last")
    if given is not None:
        return await find_thread(client, given)
    if not last:
        return None
    here = str(fresh_settings()["cwd"])
    for folder in (here, *way_up(here)[1:]):
        for found in await client.threads(cwd=folder, limit=1):
            if folder != here:
                hint(f"Using {mention(found)}, the latest thread of {path_for_people(folder)}.")
            return await client.thread(found.id)
    raise Failure(f"no thread has worked in {here} yet (`threadfork list` shows the others)")


async def find_owner(client: Client, given: str) -> tuple[str, ThreadWorkspace | None]:
    """Find a thread's id, and the workspace that it owns or shares. It may outlive the thread."""
    owned = {each.thread_id: each for each in await client.workspaces()}
    if given in owned and owned[given].workspace_fork.status != "removed":
        return given, owned[given]
    candidates = {
        thread_id: Candidate(thread_id, each.workspace_fork.name, "", ", deleted")
        for thread_id, each in owned.items()
        if each.workspace_fork.status != "removed"
    } | {each.id: each for each in await stored_threads(client)}
    thread_id = given if given in owned else choose(given, list(candidates.values()))
    with suppress(ThreadNotFound):
        if shared := (await client.thread(thread_id)).info.shared_workspace:
            return thread_id, ThreadWorkspace(thread_id=thread_id, workspace_fork=shared)
    return thread_id, owned.get(thread_id)


def choose(given: str, candidates: Sequence[Candidate]) -> str:
    """The id of the thread that fits: by exact name, else in any case, else by part of an id."""
    word = given.strip()
    folded = word.casefold()
    tests: list[Callable[[Candidate], bool]] = [
        lambda each: word in (each.name, own_name(each.name)),
        lambda each: folded in ((name := (each.name or "").casefold()), own_name(name)),
        lambda each: _fits(folded, each.id),
    ]
    for test in tests if word else ():
        found = [each for each in candidates if test(each)]
        if len(found) == 1:
            return found[0].id
        if found:
            named = [
                f"{short_id(each.id)} ({each.about})" for each in found[: limits.CLI_CANDIDATES]
            ]
            more = f" and {len(found) - len(named):,} more" if len(found) > len(named) else ""
            raise Failure(f"{given!r} fits {len(found):,} threads: {', '.join(named)}{more}")
    raise Failure(f"no thread has the name or id {given!r} (`threadfork list --all` shows them)")


async def find_turn(client: Client, thread_id: str, given: str) -> str:
    return numbered("turn", given, await turn_ids(client, thread_id))


async def turn_ids(client: Client, thread_id: str) -> list[str]:
    params = ThreadTurnsListParams(
        thread_id=thread_id, limit=limits.PAGE_MAX, sort_direction="asc", items_view="notLoaded"
    )
    pages = client.pages(methods.THREAD_TURNS_LIST, params)
    return [turn.id async for page in pages for turn in page.data]


async def find_checkpoint(thread: ThreadHandle, given: str) -> Checkpoint:
    found = {each.id: each for each in reversed(await thread.checkpoints())}
    return found[numbered("checkpoint", given, list(found))]


def numbered(noun: str, given: str, ids: Sequence[str]) -> str:
    """The id that `given` means: a number (1 is the first, -1 the last), an id or part of one."""
    if _NUMBER.fullmatch(given):
        if 0 < abs(number := int(given)) <= len(ids):
            return ids[number - 1 if number > 0 else number]
        raise Failure(f"there is no {noun} {given}: the thread has {count(len(ids), noun)}")
    found = [given] if given in ids else [each for each in ids if _fits(given.lower(), each)]
    if len(found) == 1:
        return found[0]
    if not found:
        raise Failure(f"the thread has no {noun} with the id {given!r}")
    named = ", ".join(map(short_id, found[: limits.CLI_CANDIDATES]))
    more = ", …" * (len(found) > limits.CLI_CANDIDATES)
    raise Failure(f"{given!r} fits {count(len(found), noun)}: {named}{more}")


def _fits(part: str, full_id: str) -> bool:
    return bool(part) and (full_id.startswith(part) or short_id(full_id).startswith(part))


def thread_argument(command: F) -> F:
    return click.argument("given", metavar="THREAD", shell_complete=complete_thread)(command)


def threads_argument(command: F) -> F:
    return click.argument(
        "given", metavar="THREAD...", nargs=-1, required=True, shell_complete=complete_thread
    )(command)


def complete_thread(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    async def candidates(client: Client) -> list[Candidate]:
        if context.command.name == "unarchive":
            return candidates_of(await client.threads(archived=True, sub_agents=True))
        return await stored_threads(client)

    try:
        with context.scope(cleanup=False):
            found = with_server(candidates)
    except click.ClickException:
        return []
    offered = [
        CompletionItem(word, help=plain(each.about) or None)
        for each in found
        for word in words_for(each, start)
    ]
    return list({item.value: item for item in offered}.values())[: limits.CLI_COMPLETIONS]


def words_for(thread: Candidate, start: str) -> list[str]:
    words = [short_id(thread.id), own_name(thread.name) or ""]
    fitting = [word for word in words if word.startswith(start) and _ONE_WORD.fullmatch(word)]
    return fitting or [thread.id] * thread.id.startswith(start)
