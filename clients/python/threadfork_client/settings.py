"""The settings that a thread can be started, resumed or forked with."""

import os
from collections.abc import Sequence
from typing import Any, TypedDict

from threadfork_protocol.base import JsonObject
from threadfork_protocol.policies import AskForApproval, SandboxMode


class Settings(TypedDict, total=False):
    """What is left out comes from the config for a new thread, and else stays as it was."""

    cwd: str | os.PathLike[str] | None
    model: str | None
    model_provider: str | None
    sandbox: SandboxMode | None
    permissions: str | None
    approval_policy: AskForApproval | None
    runtime_workspace_roots: Sequence[str | os.PathLike[str]] | None
    base_instructions: str | None
    developer_instructions: str | None
    tool_allowlist: list[str] | None
    config: JsonObject | None


def as_params(settings: Settings) -> dict[str, Any]:
    # The wire ignores unknown fields, so a misspelt `sandbox` would silently not hold.
    if unknown := settings.keys() - Settings.__annotations__.keys():
        known = ", ".join(Settings.__annotations__)
        raise TypeError(f"unknown setting {min(unknown)!r}; the settings are {known}")
    cwd, roots = settings.get("cwd"), settings.get("runtime_workspace_roots")
    params = {**settings, "cwd": None if cwd is None else os.path.abspath(cwd)}
    if isinstance(roots, str):  # each "/" in it would make the whole disk writable
        raise TypeError("runtime_workspace_roots is a list of folders")
    if roots:
        params["runtime_workspace_roots"] = [os.path.abspath(root) for root in roots]
    return params
