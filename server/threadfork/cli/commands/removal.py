"""Around a workspace's removal: what it would leave behind, and `threadfork workspace leave`."""

from collections.abc import Sequence

import click

from threadfork import limits
from threadfork.cli.client import served
from threadfork.cli.lookup import find_thread, thread_argument
from threadfork.cli.options import json_option
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import (
    can_ask,
    mention,
    note,
    path_for_people,
    print_json,
    say,
    shown_id,
    yes_or_no,
)
from threadfork_client import Client, ThreadHandle
from threadfork_protocol import methods
from threadfork_protocol.threads import ThreadScoped


async def tell_what_depends(client: Client, thread_id: str) -> None:
    """Before a question: say what exists only in a thread's workspace, and what needs it."""
    status = await client.request(
        methods.THREAD_WORKSPACE_STATUS, ThreadScoped(thread_id=thread_id)
    )
    facts = {
        "Not merged": status.unmerged or (),
        "Ignored, and not in the source": status.ignored,
        "Threads that work there too": list(map(shown_id, status.shared_by)),
        "Workspaces forked from it": [fork.name or shown_id(fork.id) for fork in status.forks],
    }
    if lines := [f"  {label}: {_some(names)}" for label, names in facts.items() if names]:
        note(f"In {path_for_people(status.workspace_fork.path)}:", *lines)


def _some(names: Sequence[str]) -> str:
    shown = names[: limits.WORKSPACE_PATHS_NAMED]
    rest = len(names) - len(shown)
    return one_line(", ".join(shown)) + (f" and {rest:,} more" if rest else "")


async def offer_to_leave(thread: ThreadHandle) -> bool:
    """If its workspace is gone, ask whether a thread is to go on without. Says whether it does."""
    workspace = thread.info.workspace_fork or thread.info.shared_workspace
    if workspace is None or workspace.status == "active" or not can_ask():
        return False
    gone = f"Its workspace, {path_for_people(workspace.path)}, is {workspace.status}."
    if not yes_or_no(f"{gone} Go on in the folder that it came from?"):
        return False
    await thread.leave_workspace()
    note(f"It now works in {path_for_people(thread.info.cwd)}.")
    return True


@click.command()
@thread_argument
@json_option("the thread")
@served
async def leave(client: Client, given: str, as_json: bool) -> None:
    """Let a thread whose workspace is gone go on in the folder that it came from."""
    thread = await find_thread(client, given)
    await thread.leave_workspace()
    if as_json:
        print_json(thread.info)
    else:
        say(f"{mention(thread.info)} works in {path_for_people(thread.info.cwd)}.")
