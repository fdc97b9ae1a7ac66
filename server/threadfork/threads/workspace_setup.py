"""Runs `workspaces.setup`, the user's command that prepares a new workspace."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import anyio

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.history.settings import Sandbox, Settings
from threadfork.refusal import Refusal
from threadfork.threads.authority import mode_sandbox, unmet_for_commands
from threadfork.threads.blocking import unless_set
from threadfork.threads.workspace_paths import chain_of, settled
from threadfork.tools.bounds import bounds_for
from threadfork.tools.results import Excerpt
from threadfork.tools.sandbox import NoSandbox, SandboxSession
from threadfork.tools.shell.environment import Standing, default_shell, shell_command
from threadfork.tools.shell.process import CannotStart, Launch, Stream, spawn
from threadfork.workspaces.service import Workspaces
from threadfork.workspaces.workspace import Workspace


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
    async with unless_set(leaving) as scope:
        try:
            fault = await _run(workspaces, settings, config, network=network)
        except (CannotStart, NoSandbox, Refusal) as error:
            fault = f"could not start: {error}"
    if scope.cancelled_caught:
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
    chain, seconds = chain_of(settings, workspaces), limits.WORKSPACE_SETUP_SECONDS
    top, line = chain[-1].path, config.workspaces.setup or ""
    code, timed_out, output = await run_line(line, sandbox, top, config, chain, seconds)
    if code == 0:
        return None
    how = f"was stopped after {seconds} seconds" if timed_out else f"exited with {code}"
    said = output.text(limits.WORKSPACE_SETUP_OUTPUT_BYTES).strip()
    return f"{how}; run it again in {top}" + (f". Its output:\n{said}" if said else "")


async def run_line(
    line: str,
    sandbox: Sandbox,
    cwd: str,
    config: Config,
    chain: Sequence[Workspace],
    seconds: float,
) -> tuple[int, bool, Excerpt]:
    """Run a user's command line. Returns its exit code, whether it timed out, and its output."""
    bounds, output = bounds_for(sandbox, cwd, config, chain), Excerpt()
    standing: Standing = "confined" if bounds.protective else "unconfined"
    argv, env = shell_command((default_shell(), "-c", line), config, standing, cwd, chain)

    async def keep(_: Stream, data: bytes) -> None:
        output.add(data.decode(errors="replace"))

    with closing(SandboxSession()) as own:
        confiner, _ = await own.confiner(bounds)
        async with spawn(Launch(argv, cwd, env, confiner, round(seconds * 1000))) as process:
            code = await process.run(keep)
    return code, process.timed_out, output
