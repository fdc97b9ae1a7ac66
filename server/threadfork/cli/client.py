"""Gives a command a server of its own, and a client of it."""

import json
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial, wraps
from typing import IO, Concatenate, ParamSpec, TypeVar

import anyio
import click
from anyio.abc import TaskGroup

from threadfork.cli.errors import Conflict, Failure
from threadfork.cli.options import config_flags, flag, given_home, home_options, server_overrides
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.sub_agents import sub_agents
from threadfork.cli.ui.transcript import poll_lines
from threadfork.config.home import find_home
from threadfork_client import (
    Client,
    MergeConflict,
    Notice,
    RequestError,
    RewindConflict,
    ServerClosed,
    Settings,
    ThreadforkError,
    spawn,
)
from threadfork_protocol import methods
from threadfork_protocol.actions import CommandExecutionItem
from threadfork_protocol.items import ThreadItem

A = ParamSpec("A")
T = TypeVar("T")

_ADVICE = {
    "thread-archived": "see `threadfork unarchive`",
    "thread-has-writer": "stop its work there, or continue in a `threadfork fork` of it",
    "history-damaged": "`threadfork repair` accepts the loss",
    "not-a-git-repository": "that is --copy",
    "not-a-workspace-fork": "`threadfork fork --worktree` makes a fork that has one",
    "unmerged-changes": "see `threadfork merge` and --force",
}
_LAST_WORDS_BYTES = 4096
_CLIENT = "threadfork.client"


def served(body: Callable[Concatenate[Client, A], Awaitable[None]]) -> Callable[A, None]:
    """Makes a click callback of an async function whose first argument is the client."""

    @home_options
    @wraps(body)
    def command(*args: A.args, **kwargs: A.kwargs) -> None:
        with_server(lambda client: body(client, *args, **kwargs))

    return command


def with_server(body: Callable[[Client], Awaitable[T]]) -> T:
    """Start a server, run `body` with a client of it, and turn its errors into failures."""
    from threadfork.cli.ui.questions import ask_elicitation, ask_question  # which imports this

    home = given_home()
    if (folder := find_home(home)).exists() and not folder.is_dir():  # or it reads as empty
        raise Failure(f"the home {folder} is not a folder")
    start = partial(spawn, home=home, config=server_overrides(), on_notice=_on_notice)
    start = partial(start, on_question=ask_question, on_elicitation=ask_elicitation)

    async def session(log: IO[bytes]) -> T:
        async with start(stderr=None if os.environ.get("THREADFORK_DEBUG") else log) as client:
            click.get_current_context().meta[_CLIENT] = client
            return await body(client)

    # The server's log repeats what its replies and warnings say, so only its end is of use.
    with tempfile.TemporaryFile() as log:
        try:
            return anyio.run(session, log)
        except ServerClosed as error:
            raise Failure(": ".join([str(error), *_last_line(log)])) from None
        except ThreadforkError as error:
            raise failure_of(error) from None


def current_client() -> Client:
    """The client that `with_server` has given to this run of the command."""
    client: Client = click.get_current_context().meta[_CLIENT]
    return client


def failure_of(error: ThreadforkError) -> Failure:
    if isinstance(error, MergeConflict | RewindConflict):
        return Conflict(str(error))
    if isinstance(error, RequestError) and (advice := _ADVICE.get(error.reason or "")):
        return Failure(f"{error.message} ({advice})")
    message = str(error).replace("`thread/workspace/leave`", "`threadfork workspace leave THREAD`")
    return Failure(message.replace('the scope "conversation"', "--conversation"))


def settings() -> Settings:
    """Turn the flags into a request's settings. Config alone would not change a stored thread."""
    chosen: Settings = {"config": json.loads(json.dumps(config_flags(), default=str)) or None}
    if folders := flag("cd"):
        chosen["cwd"] = _folder(folders[-1], "-C")
    if folders := flag("add_dir"):
        chosen["runtime_workspace_roots"] = [_folder(each, "--add-dir") for each in folders]
    return chosen


def fresh_settings() -> Settings:
    chosen = settings()
    return chosen if "cwd" in chosen else {"cwd": this_folder(), **chosen}


def this_folder() -> str:
    """The current folder. It may be gone, as a workspace is once it has been removed."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise Failure("the current folder no longer exists") from None


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group that raises its first error itself, not in an exception group."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None


def _folder(path: str, option: str) -> str:
    if not os.path.isdir(path):
        raise click.BadParameter(f"{path} is not a folder", param_hint=option)
    return os.path.abspath(path)


def _on_notice(notice: Notice) -> None:
    sub_agents().take(notice)
    if warning := notice.read(methods.WARNING):
        screen().warn(warning.message)
    elif problem := notice.read(methods.CONFIG_WARNING):
        screen().add_config_warning(problem.summary)
    elif (news := notice.read(methods.THREAD_GOAL_UPDATED)) and news.goal.status == "active":
        screen().active_goals.add(news.thread_id)
    elif tokens := notice.read(methods.THREAD_TOKEN_USAGE_UPDATED):
        screen().usage[tokens.thread_id] = tokens.token_usage
    elif screen().left_running and (done := notice.read(methods.ITEM_COMPLETED)):
        _show_late_end(done.item)


def _show_late_end(item: ThreadItem) -> None:
    if item.id in screen().left_running and isinstance(item, CommandExecutionItem):
        screen().left_running.remove(item.id)
        screen().lines(*poll_lines(item, None, full=False))


def _last_line(log: IO[bytes]) -> list[str]:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
    return log.read().decode(errors="replace").strip().splitlines()[-1:]
