"""Permission profiles: the `[permissions.NAME]` tables, which say what a command may reach."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from threadfork.config.table import Table
from threadfork.refusal import Refusal

Access = Literal["deny", "read", "write"]

BUILT_IN_PROFILES = {
    ":read-only": "read-only",
    ":workspace": "workspace-write",
    ":danger-full-access": "danger-full-access",
}
ROOT, MINIMAL, WORKSPACE = ":root", ":minimal", ":workspace_roots"
SLASH_TMP, TMPDIR = ":slash_tmp", ":tmpdir"
_PLACES = (ROOT, MINIMAL, WORKSPACE, SLASH_TMP, TMPDIR)
_ACCESS: dict[str, Access] = {"read": "read", "write": "write", "deny": "deny", "none": "deny"}
_BASES: dict[str, dict[str, Access]] = {
    ":read-only": {ROOT: "read"},
    ":workspace": {ROOT: "read", WORKSPACE: "write", SLASH_TMP: "write", TMPDIR: "write"},
}


def is_pattern(path: str) -> bool:
    return bool(re.search(r"[*?[]", path))


def _flattened(table: dict[str, Any]) -> dict[str, Access]:
    """One access for each path, which is absolute or starts with `~` or with a named place."""
    paths: dict[str, Access] = {}
    for key, value in table.items():
        if key == "glob_scan_max_depth":  # we look at every depth, which only denies more
            continue
        base = WORKSPACE if key == ":project_roots" else key
        if not (base in _PLACES or re.match(r"/|~(/|$)", base)) or "\0" in base:
            raise ValueError(f"`{key}` should be absolute, start with `~/`, or be one of {_PLACES}")
        for below, word in value.items() if isinstance(value, dict) else [(".", value)]:
            if below.startswith("/") or ".." in below.split("/") or "\0" in below:
                raise ValueError(f"`{below}` should be a path below `{key}`, without `..`")
            path = (base if below == "." else f"{base}/{below}").removesuffix("/**") or "/"
            if not isinstance(word, str) or word not in _ACCESS:
                raise ValueError(f"`{path}` should be 'read', 'write' or 'deny'")
            if is_pattern(path) and _ACCESS[word] != "deny":
                raise ValueError(f"`{path}` is a pattern, which can only deny; name the folder")
            paths[path] = _ACCESS[word]
    return paths


class NetworkTable(Table):
    enabled: bool | None = None
    mode: Literal["limited", "full"] | None = None
    domains: dict[str, Literal["allow", "deny"]] = {}


class ProfileTable(Table):
    description: str | None = None
    extends: str | None = None
    workspace_roots: dict[str, bool] = {}
    filesystem: Annotated[dict[str, Any], AfterValidator(_flattened)] = {}
    network: NetworkTable = Field(default_factory=NetworkTable)


@dataclass(frozen=True, slots=True)
class Profile:
    """A permission profile, with all that it inherits."""

    paths: Mapping[str, Access]  # the deepest that matches decides; what none matches is denied
    workspace_roots: tuple[str, ...]
    network: bool
    network_filter: str | None  # a key that lets only some of the network through

    @property
    def denied(self) -> list[str]:
        return [path for path, access in self.paths.items() if access == "deny" and path != ROOT]


def find_profile(name: str, tables: Mapping[str, ProfileTable]) -> Profile:
    """Return a profile by name. Raises Refusal if it, or one that it extends, is not defined."""
    paths: dict[str, Access] = {}
    roots: dict[str, bool] = {}
    enabled, domains, mode = False, dict[str, str](), None
    for step in reversed(list(_ancestry(name, tables))):
        table = tables.get(step) or ProfileTable()
        paths |= _BASES.get(step, table.filesystem)
        roots |= table.workspace_roots
        enabled = enabled if table.network.enabled is None else table.network.enabled
        domains |= table.network.domains
        mode = table.network.mode or mode
    is_open = not domains or (domains.get("*") == "allow" and "deny" not in domains.values())
    key = "mode" if mode == "limited" else None if is_open else "domains"
    filtered = f"permissions.{name}.network.{key}" if enabled and key else None
    return Profile(paths, tuple(root for root in roots if roots[root]), enabled, filtered)


def _ancestry(name: str, tables: Mapping[str, ProfileTable]) -> Iterator[str]:
    passed: list[str] = []
    step: str | None = name
    while step is not None:
        if step in passed:
            raise _unusable(name, f"it extends itself: {' -> '.join([*passed, step])}")
        if step not in _BASES and (step not in tables or step.startswith(":")):
            raise _unusable(name, f"undefined profile `{step}`; add a [permissions.{step}] table")
        passed.append(step)
        yield step
        step = None if step in _BASES else tables[step].extends


def _unusable(name: str, why: str) -> Refusal:
    return Refusal("invalid-config", f"cannot use the permission profile `{name}`: {why}")
