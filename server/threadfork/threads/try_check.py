"""Runs the user's check in a try's workspace, and tells a try that it has failed."""

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.store.comparisons import Check
from threadfork.threads.workspace_paths import chain_of
from threadfork.threads.workspace_setup import run_line
from threadfork.tools.sandbox import NoSandbox
from threadfork.tools.shell.process import CannotStart
from threadfork.workspaces.service import Workspaces


async def run_check(
    workspaces: Workspaces, settings: Settings, config: Config, line: str, seconds: float
) -> Check:
    """Run a line in a thread's folder and sandbox."""
    chain, sandbox = chain_of(settings, workspaces), settings.sandbox_in_effect
    try:
        code, timed_out, output = await run_line(
            line, sandbox, settings.cwd, config, chain, seconds
        )
    except NoSandbox as lack:
        raise Refusal("no-sandbox", f"the check cannot be confined: {lack}") from None
    except CannotStart as error:
        raise Refusal("cannot-start", f"the check could not start: {error}") from None
    return Check(code, output.text(limits.TRY_CHECK_OUTPUT_BYTES), timed_out)


def another_round(line: str, check: Check) -> str:
    """The prompt for a try that has failed its check."""
    how = "ran out of time" if check.timed_out else f"failed with exit code {check.exit_code}"
    return (
        f"The check `{line}` {how}. Fix the cause, and leave the check and its tests as they are. "
        f"Its output:\n\n<output>\n{check.output}\n</output>"
    )
