"""Shows a tool call to hooks as Codex would, so that a hook written for Codex sees every call.

A command is `Bash`, and any edit is `apply_patch`. Both have their text in `command`.
"""

from dataclasses import dataclass

from threadfork.jsontext import JsonObject
from threadfork.tools.patch.applying import as_patch
from threadfork.tools.shell.patch_command import patch_in
from threadfork.tools.specs import EDITING
from threadfork.tools.tool import Invocation

_ALIASES = {"apply_patch": ("Edit", "Write"), "spawn_agent": ("Agent",)}
_COMMAND_ARGUMENTS = {"exec_command": "cmd", "write_stdin": "chars"}


@dataclass(frozen=True, slots=True)
class HookView:
    name: str
    input: JsonObject
    argument: str | None = None  # the call's own name for `command`, if it has one

    @property
    def names(self) -> tuple[str, ...]:
        """What a matcher may call it."""
        return (self.name, *_ALIASES.get(self.name, ()))

    def rewritten(self, arguments: JsonObject, new_input: JsonObject) -> JsonObject | None:
        """The call's arguments under a hook's `updatedInput`. None if they cannot express it."""
        if self.name not in ("Bash", "apply_patch"):
            return new_input
        if self.argument and isinstance(command := new_input.get("command"), str):
            return arguments | {self.argument: command}
        return None


def views_of(tool: str, call: Invocation) -> list[HookView]:
    """The call as hooks see it. A command that applies a patch is seen as both. Blocks."""
    if tool in EDITING:
        argument = "input" if tool == "apply_patch" else None
        return [HookView("apply_patch", {"command": as_patch(tool, call)}, argument)]
    if (argument := _COMMAND_ARGUMENTS.get(tool)) is None:
        return [HookView(tool, call.arguments)]
    command = str(call.arguments.get(argument) or "")
    views = [HookView("Bash", {"command": command}, argument)]
    if tool == "exec_command" and (found := patch_in(command)):
        views.append(HookView("apply_patch", {"command": found.patch}))
    return views
