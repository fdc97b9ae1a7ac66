"""An administrator's `requirements.toml`: limits that no user's setting or request can lift."""

import re
import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, Field

from threadfork.config.permissions import BUILT_IN_PROFILES
from threadfork.config.table import Table
from threadfork.jsontext import JsonObject


def check_approval_policy(policy: object) -> object:
    if isinstance(policy, dict) and isinstance(rules := policy.get("granular"), dict):
        unset = dict.fromkeys(("mcp_elicitations", "rules", "sandbox_approval"), False)
        return {"granular": unset | {name: value is True for name, value in rules.items()}}
    if policy not in ("untrusted", "on-request", "on-failure", "never"):
        raise ValueError("should be 'untrusted', 'on-request', 'never' or a `granular` table")
    return "on-request" if policy == "on-failure" else policy


def _with_read_only(modes: list[str]) -> list[str]:
    if "read-only" not in modes:
        raise ValueError("should include 'read-only'")
    return modes


def _check_denials(paths: list[str]) -> list[str]:
    if not all(re.match(r"/|~/", path) and "\0" not in path for path in paths):
        raise ValueError("each path should be absolute, or start with `~/`")
    return [path.removesuffix("/**") for path in paths]


ApprovalPolicy = Annotated[Any, AfterValidator(check_approval_policy)]
Reviewer = Literal["user", "auto_review", "guardian_subagent"]
_Mode = Literal["read-only", "workspace-write", "danger-full-access", "external-sandbox"]
_Modes = Annotated[list[_Mode], AfterValidator(_with_read_only)]


class _HostModes(Table):
    hostname_patterns: list[str]
    allowed_sandbox_modes: _Modes


class _Denials(Table):
    deny_read: Annotated[list[str], AfterValidator(_check_denials)] = []


class _Permissions(Table, extra="allow"):
    """The `[permissions]` table of the requirements. Its other keys are profiles."""

    filesystem: _Denials = Field(default_factory=_Denials)


class Requirements(Table):
    allowed_approval_policies: Annotated[list[ApprovalPolicy], Field(min_length=1)] | None = None
    allowed_approvals_reviewers: list[Reviewer] | None = None
    allowed_sandbox_modes: _Modes | None = None
    remote_sandbox_config: list[_HostModes] = []
    allowed_permission_profiles: dict[str, bool] | None = None
    default_permissions: str | None = None
    permissions: _Permissions = Field(default_factory=_Permissions)
    allowed_model_providers: list[str] | None = None
    model_provider: str | None = None
    model_providers: dict[str, dict[str, Any]] = Field({}, repr=False)
    mcp_servers: dict[str, dict[str, Any]] | None = Field(None, repr=False)
    features: dict[str, Any] = Field(
        {}, validation_alias=AliasChoices("features", "feature_requirements")
    )
    allow_local: bool = True
    allowed_web_search_modes: list[str] | None = None
    allow_login_shell: bool | None = None
    additional_developer_instructions: str | None = None
    experimental_network: dict[str, Any] = Field(
        {}, repr=False, validation_alias=AliasChoices("experimental_network", "network_proxy")
    )

    @property
    def denied_paths(self) -> list[str]:
        return self.permissions.filesystem.deny_read

    @property
    def sandbox_modes(self) -> list[_Mode] | None:
        """The sandbox modes that are allowed on this machine, or None if all are."""
        for entry in self.remote_sandbox_config:
            host = socket.gethostname().lower()
            if any(fnmatchcase(host, pattern.lower()) for pattern in entry.hostname_patterns):
                return entry.allowed_sandbox_modes
        return self.allowed_sandbox_modes

    def barring_key(self, mode: str, profile: str | None) -> str | None:
        """The key that forbids a sandbox, if one does."""
        if self.denied_paths and mode not in ("read-only", "workspace-write"):
            return "permissions.filesystem.deny_read"
        if (modes := self.sandbox_modes) and {mode, f"{mode}-sandbox"}.isdisjoint(modes):
            return "allowed_sandbox_modes"
        name = profile or next((k for k, v in BUILT_IN_PROFILES.items() if v == mode), mode)
        listed = self.allowed_permission_profiles
        return None if listed is None or listed.get(name) else "allowed_permission_profiles"

    def imposed_on(self, tree: JsonObject) -> JsonObject:
        """The settings, with the values that are required in place of their own."""

        def table(name: str) -> JsonObject:
            return found if isinstance(found := tree.get(name), dict) else {}

        tree = tree | self.model_dump(
            include={"model_provider", "allow_login_shell"}, exclude_none=True
        )
        for name, required in (
            ("features", self.features),
            ("model_providers", self.model_providers),
            ("permissions", self.permissions.model_extra),
        ):
            if required:
                tree[name] = table(name) | required
        if self.default_permissions:
            tree.setdefault("default_permissions", self.default_permissions)
        for name, server in table("mcp_servers").items():
            if isinstance(server, dict) and not self._allows_server(name, server):
                tree["mcp_servers"] = table("mcp_servers") | {name: server | {"enabled": False}}
        return tree

    def _allows_server(self, name: str, server: JsonObject) -> bool:
        if self.mcp_servers is None:
            return True
        match self.mcp_servers.get(name, {}).get("identity"), server:
            case _, {"command": _, "url": _}:
                return False
            case {"command": {"executable": program, "args": list(wanted)}}, {"command": command}:
                given = server.get("args", [])
                fits = isinstance(given, list) and len(given) == len(wanted)
                return command == program and fits and all(map(_fits, wanted, given))
            case ({"command": wanted}, {"command": given}) | ({"url": wanted}, {"url": given}):
                return _fits(wanted, given)
        return False


def _fits(wanted: object, given: object) -> bool:
    match wanted, given:
        case (str(text), _) | ({"match": "exact", "value": str(text)}, _):
            return given == text
        case {"match": "prefix", "value": str(text)}, str(word):
            return word.startswith(text)
        case {"match": "regex", "expression": str(pattern)}, str(word):
            with suppress(re.error):
                return bool(re.fullmatch(pattern, word))
    return False
