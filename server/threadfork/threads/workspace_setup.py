"""Runs `workspaces.setup`, the user's command that prepares a new workspace."""

from contextlib import closing
from dataclasses import replace

import anyio

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.threads.authority import mode_sandbox, unmet_for_commands
from threadfork.threads.workspace_paths import chain_of, settled
from threadfork.tools.bounds import bounds_for
from threadfork.tools.results import Excerpt
from threadfork.tools.sandbox import NoSandbox, SandboxSession
from threadfork.tools.shell.environment import default_shell, shell_command
from threadfork.tools.shell.process import CannotStart, Launch, Stream, spawn
from threadfork.workspaces.service import Workspaces


async def set_up(
    workspaces: Workspaces,
    settings: Settings,
    config: Config,
    leaving: anyio.Event,
    *,
    network: bool,
) -> list[str]:
    """Run the command at the top of a thread's workspace. Returns a warning if it fails.

    Raises Refusal if the client is `leaving` first, as nobody would learn of a setup cut short.
    """

    async def stop_on_leaving() -> None:
        await leaving.wait()
        tasks.cancel_scope.cancel()

    fault: str | None = None
    has_ended = False
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stop_on_leaving)
        try:
            fault = await _run(workspaces, settings, config, network=network)
        except (CannotStart, NoSandbox, Refusal) as error:
            fault = f"could not start: {error}"
        has_ended = True
        tasks.cancel_scope.cancel()
    if not has_ended:
        message = "the connection ended before `workspaces.setup` did, so no fork was made"
        raise Refusal("setup-interrupted", message)
    return [f"the fork is made, but `workspaces.setup` {fault}"] if fault else []


async def _run(
    workspaces: Workspaces, settings: Settings, config: Config, *, network: bool
) -> str | None:
    """Run the command, and say what went wrong."""
    if settings.no_environment:
        return "did not run: the thread has no shell"
    if key := config.context.requirements.barring_key("workspace-write", None):
        return f"did not run: `{key}` in requirements.toml does not allow `workspace-write`"
    denials_of = settings.sandbox.profile or settings.sandbox.denials_of
    sandbox = replace(mode_sandbox("workspace-write", config), network=True, denials_of=denials_of)
    # We cannot filter the network, so a config that asks for that gets none.
    sandbox = replace(sandbox, network=network and not unmet_for_commands(sandbox, config))
    sandbox = settled(replace(settings, sandbox=sandbox), workspaces).sandbox
    if not network and settings.sandbox.is_confined:  # a model's fork gets no more than it has
        sandbox = replace(settings.sandbox_in_effect, network=False)
    chain, output = chain_of(settings, workspaces), Excerpt()
    top, seconds = chain[-1].path, limits.WORKSPACE_SETUP_SECONDS
    asked = (default_shell(), "-c", config.workspaces.setup or "")
    argv, env = shell_command(asked, config, "confined", top, chain)

    async def keep(_: Stream, data: bytes) -> None:
        output.add(data.decode(errors="replace"))

    with closing(SandboxSession()) as own:
        confiner, _ = await own.confiner(bounds_for(sandbox, top, config, chain))
        async with spawn(Launch(argv, top, env, confiner, seconds * 1000)) as process:
            code = await process.run(keep)
    if code == 0:
        return None
    how = f"was stopped after {seconds} seconds" if process.timed_out else f"exited with {code}"
    said = output.text(limits.WORKSPACE_SETUP_OUTPUT_BYTES).strip()
    return f"{how}; run it again in {top}" + (f". Its output:\n{said}" if said else "")
