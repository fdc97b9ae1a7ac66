"""Runs one hook's command, and reads from its exit code and its output what it wants."""

import os
import re
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Literal

import anyio

from threadfork import jsontext, limits
from threadfork.config.hooks import GUARDS, Hook
from threadfork.config.layers import at
from threadfork.jsontext import JsonObject
from threadfork.system.processes import signal_group
from threadfork.tools.results import clip

EntryKind = Literal["warning", "stop", "feedback", "context", "error"]

_BLOCKS = 2  # the exit code
_CAN_BLOCK = (*GUARDS, "Stop", "SubagentStop")
_TEXT_IS_CONTEXT = ("SessionStart", "SubagentStart", "UserPromptSubmit")
_PASSES = (None, "", "approve", "allow")
_OBJECTION = re.compile(
    r'"(decision|permissionDecision|behavior)"\s*:\s*"(block|deny|ask)"|"continue"\s*:\s*false'
)


@dataclass(slots=True)
class Verdict:
    """What came of one run of a hook."""

    run_id: str
    status: Literal["completed", "failed", "blocked", "stopped"] = "completed"
    entries: list[tuple[EntryKind, str]] = field(default_factory=list)  # to show to the user
    objection: str | None = None  # why what it was asked about must not go on
    allows: bool = False
    new_input: JsonObject | None = None

    @property
    def context(self) -> list[str]:
        return [text for kind, text in self.entries if kind == "context"]

    def refuse(self, status: Literal["blocked", "stopped"], reason: object) -> None:
        self.objection = clip(str(reason or "").strip() or "The hook gave no reason.")
        self.status = status
        self.entries.append(("feedback" if status == "blocked" else "stop", self.objection))

    def fail(self, why: str, *, blocks: bool) -> None:
        self.status, self.objection = "failed", why if blocks else None
        self.entries.append(("error", why))


async def run_hook(
    hook: Hook, run_id: str, argv: Sequence[str], env: Mapping[str, str], given: JsonObject
) -> Verdict:
    """Run the hook outside any sandbox, in the folder `given["cwd"]`, with `given` as its input."""
    verdict = Verdict(run_id)
    try:
        # Files and not pipes, so that a child which the hook leaves running holds up nothing.
        with (
            tempfile.TemporaryFile() as stdin,
            tempfile.TemporaryFile() as stdout,
            tempfile.TemporaryFile() as stderr,
        ):
            stdin.write(jsontext.dumps(given) + b"\n")
            stdin.seek(0)
            with anyio.fail_after(hook.seconds):
                code = await _exit_code(argv, env, given["cwd"], stdin, stdout, stderr)
            _judge(hook, code, _text_of(stdout), _text_of(stderr), verdict)
    except (OSError, ValueError) as error:
        is_late = isinstance(error, TimeoutError)
        why = f"hook timed out after {hook.seconds}s" if is_late else str(error)
        verdict.fail(why, blocks=hook.handler.on_failure == "block")
    return verdict


async def _exit_code(argv: Sequence[str], env: Mapping[str, str], cwd: str, *io: IO[bytes]) -> int:
    with anyio.CancelScope(shield=True):  # a child that was half started could be lost
        process = await anyio.open_process(
            argv, stdin=io[0], stdout=io[1], stderr=io[2], cwd=cwd, env=env, start_new_session=True
        )
    try:
        return await process.wait()
    except BaseException:
        signal_group(process.pid, signal.SIGKILL)
        raise
    finally:
        with anyio.CancelScope(shield=True):
            await process.aclose()


def _text_of(file: IO[bytes]) -> str:
    return (
        os.pread(file.fileno(), limits.HOOK_OUTPUT_BYTES, 0).decode("utf-8-sig", "replace").strip()
    )


def _judge(hook: Hook, code: int, stdout: str, stderr: str, verdict: Verdict) -> None:
    """Fill in the verdict. Raises ValueError if the hook has failed."""
    if code == _BLOCKS and hook.event in _CAN_BLOCK:
        verdict.refuse("blocked", stderr)
    elif code:
        raise ValueError(f"hook exited with code {code}")
    elif stdout.startswith("{"):
        try:
            said = jsontext.loads(stdout.encode())
        except ValueError:
            # An objection that quotes the model's text is broken by a quote in it, or cut short.
            if not (hook.event in GUARDS and _OBJECTION.search(stdout)):
                raise ValueError("hook wrote invalid JSON") from None
            verdict.fail("hook objected in invalid JSON", blocks=True)
        else:
            _obey(hook, said, verdict)
    elif hook.event in _TEXT_IS_CONTEXT:
        _add_context(hook, stdout, verdict)
    elif hook.event in GUARDS and _OBJECTION.search(stdout):
        verdict.fail("hook objected, but wrote other text before its JSON", blocks=True)


def _obey(hook: Hook, said: JsonObject, verdict: Verdict) -> None:
    own = said.get("hookSpecificOutput")
    if warning := said.get("systemMessage"):
        verdict.entries.append(("warning", clip(str(warning))))
    _add_context(hook, str(at(own, ["additionalContext"]) or ""), verdict)
    decision = at(own, ["permissionDecision"]) or at(own, ["decision", "behavior"])
    if (plain := said.get("decision") or said.get("permissionDecision")) not in _PASSES:
        decision = plain
    reason = at(own, ["permissionDecisionReason"]) or at(own, ["decision", "message"])
    rewrites = at(own, ["decision", "updatedInput"]) or at(own, ["updatedMCPToolOutput"])
    if said.get("continue") is False:
        verdict.refuse("stopped", said.get("stopReason"))
    elif hook.event not in _CAN_BLOCK:
        return
    elif decision in ("block", "deny"):
        verdict.refuse("blocked", reason or said.get("reason"))
    elif decision not in (None, "allow") or rewrites:
        # It wanted less than what would now happen, so that must not go ahead.
        what = "a rewrite" if rewrites else f"the decision `{decision}`"
        verdict.fail(f"hook asked for {what}, which is not supported", blocks=True)
    else:
        verdict.allows = decision == "allow"
        verdict.new_input = new if isinstance(new := at(own, ["updatedInput"]), dict) else None


def _add_context(hook: Hook, text: str, verdict: Verdict) -> None:
    tokens = hook.handler.context_tokens
    most = (limits.HOOK_CONTEXT_TOKENS if tokens is None else tokens) * limits.BYTES_PER_TOKEN
    if text.strip():
        verdict.entries.append(("context", clip(text, most or limits.HOOK_OUTPUT_BYTES)))
