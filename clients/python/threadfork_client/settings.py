"""The settings that a thread can be started, resumed or forked with."""

import os
from typing import Any, TypedDict

from threadfork_protocol.base import JsonObject
from threadfork_protocol.policies import AskForApproval, SandboxMode


class Settings(TypedDict, total=False):
    """What is left out comes from the config for a new thread, and else stays as it was."""

    cwd: str | os.PathLike[str] | None
    model: str | None
    model_provider: str | None
    sandbox: SandboxMode | None
    approval_policy: AskForApproval | None
    runtime_workspace_roots: list[str] | None
    base_instructions: str | None
    developer_instructions: str | None
    tool_allowlist: list[str] | None
    config: JsonObject | None


def as_params(settings: Settings) -> dict[str, Any]:
    # The wire ignores unknown fields, so a misspelt `sandbox` would silently not hold.
    if unknown := settings.keys() - Settings.__annotations__.keys():
        known = ", ".join(Settings.__annotations__)
        raise TypeError(f"unknown setting {min(unknown)!r}; the settings are {known}")
    cwd = settings.get("cwd")
    return {**settings, "cwd": None if cwd is None else os.path.abspath(cwd)}
