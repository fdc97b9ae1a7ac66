"""What the chat lets the agent do: the question in a new project, `/permissions`, and edits."""

import os
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync

from threadfork.cli.client import settings
from threadfork.cli.errors import Failure
from threadfork.cli.options import config_source
from threadfork.cli.text import one_line
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import hint, note, paint, path_for_people, pick, yes_or_no
from threadfork.config.overrides import joined_key
from threadfork.files.repository import up_to_project_root
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork_client import Client, RequestError, ThreadHandle
from threadfork_protocol import methods
from threadfork_protocol.actions import FileUpdateChange
from threadfork_protocol.catalog import PermissionProfileListParams
from threadfork_protocol.config import ConfigReadParams, ConfigValueWriteParams

SANDBOX_KEYS = {"sandbox_mode", "default_permissions"}
MODES = {
    "read-only": "Reads files, and asks before it changes one.",
    "workspace-write": "Changes files in this folder, and asks before it goes beyond.",
    "danger-full-access": "No sandbox, until you leave the chat.",
}


async def for_new_thread(client: Client, cwd: str) -> JsonObject:
    """The config for a new thread: what the user has said of its project, after asking once."""
    if (settings()["config"] or {}).keys() & {*SANDBOX_KEYS, "profile"}:
        return {}
    if not (project := _project_of(cwd)):
        return {}
    config = (await client.request(methods.CONFIG_READ, ConfigReadParams(cwd=cwd))).config
    entry = config.get("projects", {}).get(project, {})
    if (may_write := entry.get("chat_may_write")) is None:
        if config.keys() & SANDBOX_KEYS or entry.get("trust_level") == "untrusted":
            return {}
        if "workspace-write" not in await _choices(client, cwd):
            return {}
        hint("The agent's commands run in a sandbox. If you say no, it asks before a change.")
        may_write = yes_or_no(f"May the agent change files in {path_for_people(project)}?")
        await remember(client, cwd, may_write)
    elif may_write and entry.get("trust_level") == "untrusted":
        screen().warn("The project is marked as untrusted, so the chat starts read-only.")
        may_write = False
    elif may_write and "default_permissions" in config:
        screen().warn(
            "This project's `chat_may_write` takes the place of your `default_permissions`. "
            "Remove it from the config to use that profile here."
        )
    return {"sandbox_mode": "workspace-write" if may_write else "read-only"}


async def choose(client: Client, thread: ThreadHandle, given: str) -> JsonObject:
    """The config for a sandbox mode or a permission profile. If none is given, ask."""
    choices = await _choices(client, thread.info.cwd)
    if not given:
        size = max(map(len, choices))
        for number, (name, about) in enumerate(choices.items(), 1):
            note(f"{number:3}  {paint(one_line(name).ljust(size), 'cyan')}  {one_line(about)}")
        given = pick("Which? Ctrl-C keeps the present one:", list(choices))
    if given not in choices:
        raise Failure(f"/permissions takes one of {', '.join(choices)}")
    return {"sandbox_mode" if given in MODES else "default_permissions": given}


async def remember(client: Client, cwd: str, may_write: bool) -> None:
    """Save the answer for this folder's project, in the user's own config."""
    if project := _project_of(cwd):
        key = joined_key(("projects", project, "chat_may_write"))
        edit = ConfigValueWriteParams(key_path=key, value=may_write, merge_strategy="upsert")
        try:
            await client.request(methods.CONFIG_VALUE_WRITE, edit)
        except RequestError as error:
            screen().warn(f"The answer holds for this chat only: {error.message}")
        else:
            hint(f"Saved for new chats in {path_for_people(project)}. /permissions changes it.")


async def are_in_folder(changes: Sequence[FileUpdateChange], cwd: str) -> bool:
    """Whether changes touch only what `workspace-write` opens in a folder: so no `.git`."""
    from threadfork.history.settings import Sandbox  # these are slow to load
    from threadfork.tools.bounds import bounds_for
    from threadfork.tools.file_access import file_access

    only_cwd = Sandbox("workspace-write", exclude_slash_tmp=True, exclude_tmpdir=True)
    try:
        bounds = bounds_for(only_cwd, cwd, config_source().load(cwd=cwd))
        files = await run_sync(file_access, bounds)
    except Refusal:
        return False
    paths = [path for each in changes for path in (each.path, each.kind.move_path) if path]
    both = (each for path in map(Path, paths) for each in (path, files.resolve(path)))
    return bool(paths) and all(map(files.may_write, both))


async def _choices(client: Client, cwd: str) -> dict[str, str]:
    """The sandbox modes and the user's permission profiles, but for those that are barred."""
    from threadfork.config.permissions import BUILT_IN_PROFILES

    params = PermissionProfileListParams(cwd=cwd)
    rows = (await client.request(methods.PERMISSION_PROFILE_LIST, params)).data
    named = {BUILT_IN_PROFILES.get(each.id, each.id): each for each in rows if each.allowed}
    return {name: MODES.get(name, each.description or "") for name, each in named.items()}


def _project_of(cwd: str) -> str | None:
    """The repository around a folder, or else the folder. `~` and what is above it is neither."""
    folder, home = os.path.realpath(cwd), Path.home().resolve()
    candidates = (up_to_project_root(folder)[-1], folder)
    return next((each for each in candidates if not home.is_relative_to(each)), None)
