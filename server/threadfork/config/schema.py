"""The keys of `config.toml` that threadfork uses. `codex_keys.py` deals with all the others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from threadfork import limits
from threadfork.config.environment import EnvironmentPolicy
from threadfork.config.mcp import McpServerConfig
from threadfork.config.permissions import ProfileTable, find_profile
from threadfork.config.providers import (
    BUILT_IN,
    ECHO,
    OPENAI,
    OPENAI_URL,
    ProviderConfig,
    Url,
    built_in_provider,
    is_same_server,
    vendor_of,
)
from threadfork.config.requirements import ApprovalPolicy, Requirements, Reviewer
from threadfork.config.rules import Rules
from threadfork.config.table import Count, Positive, Table


class WorkspaceWrite(Table):
    writable_roots: list[str] = []
    network_access: bool = False
    exclude_slash_tmp: bool = False
    exclude_tmpdir_env_var: bool = False


class ForkGuard(Table):
    max_parent_tokens: Positive | None = None
    on_too_large: Literal["compact", "isolate", "refuse"] = "compact"


class WorkspaceOptions(Table):
    root: str | None = None
    snapshots: bool = True


class SkillOptions(Table):
    config: Any = None
    include_instructions: bool = True
    max_context_tokens: Count | None = None


class Project(Table):
    trust_level: Literal["trusted", "untrusted"] | None = None


class Authority(Table):
    """The keys that say what a new thread may do. `sandbox_mode` decides if both are set."""

    approval_policy: ApprovalPolicy = "on-request"
    sandbox_mode: Literal["read-only", "workspace-write", "danger-full-access"] | None = None
    default_permissions: Annotated[str, Field(min_length=1)] | None = None


@dataclass(frozen=True, slots=True)
class ConfigContext:
    """What holds for a thread besides the merged keys: the other files, and where they all are."""

    requirements: Requirements
    rules: Rules
    saved: Authority  # by the files alone, without flags or a request
    is_untrusted: bool  # the user has said so of the thread's project
    warnings: tuple[str, ...]
    unmet: Mapping[tuple[str, ...], str]  # restrictions that we cannot honour, and where each is
    user_folders: tuple[Path, ...]  # of the user's own settings: the home, then Codex's if shared
    private_paths: tuple[Path, ...]  # the server's home and its token
    secret_variables: set[str] = field(repr=False)  # of every config that the server has loaded

    @property
    def config_files(self) -> tuple[Path, ...]:
        return tuple(folder / "config.toml" for folder in self.user_folders)


class Config(Authority):
    model: str | None = None
    model_provider: str | None = None
    model_providers: dict[str, ProviderConfig] = {}
    openai_base_url: Url = OPENAI_URL
    model_context_window: Positive | None = None
    model_context_windows: dict[str, Positive] = {}
    model_auto_compact_token_limit: Positive | None = None
    model_reasoning_effort: str | None = None
    model_reasoning_summary: Literal["auto", "concise", "detailed", "none"] | None = None
    service_tier: str | None = None
    instructions: str | None = None
    developer_instructions: str | None = None
    include_environment_context: bool = True
    include_permissions_instructions: bool = True
    include_collaboration_mode_instructions: bool = True
    approvals_reviewer: Reviewer = "user"
    sandbox_workspace_write: WorkspaceWrite = Field(default_factory=WorkspaceWrite)
    permissions: dict[str, ProfileTable] = {}
    readable_credentials: list[Annotated[str, Field(pattern=r"^(/|~/)")]] = []
    shell_environment_policy: EnvironmentPolicy = Field(default_factory=EnvironmentPolicy)
    allow_login_shell: bool = True
    tool_output_token_limit: Count | None = None
    features: dict[str, Any] = {}
    tools: dict[str, Any] = {}
    skills: SkillOptions = Field(default_factory=SkillOptions)
    mcp_servers: dict[str, McpServerConfig] = {}
    projects: dict[str, Project] = {}
    project_root_markers: list[str] = [".git"]
    project_doc_max_bytes: Annotated[int, Field(ge=0, le=limits.PROJECT_DOC_BYTES)] = (
        32 * limits.KIB
    )
    thread_unload_delay_secs: Count = 0
    fork: ForkGuard = Field(default_factory=ForkGuard)
    workspaces: WorkspaceOptions = Field(default_factory=WorkspaceOptions)
    profiles: Any = Field(None, repr=False)
    strict_config: bool = False

    _context: ConfigContext = PrivateAttr()

    @property
    def context(self) -> ConfigContext:
        return self._context

    def with_context(self, context: ConfigContext) -> "Config":
        self._context = context
        return self

    @property
    def default_provider(self) -> str:
        return (self.provider_for(self.model) if self.model else self.model_provider) or ECHO

    @property
    def has_model(self) -> bool:
        """Whether it names a model and it is known who serves it."""
        return bool(self.model and self.provider_for(self.model)) or self.model_provider == ECHO

    @property
    def disabled_tools(self) -> list[str]:
        switches = {
            "exec_command": [self.features.get("shell_tool")],
            "write_stdin": [self.features.get("shell_tool")],
            "view_image": [self.features.get("view_image"), self.tools.get("view_image")],
            "update_plan": [self.tools.get("update_plan")],
        }
        off = (False, {"enabled": False})
        return [name for name, values in switches.items() if any(v in off for v in values)]

    def provider_for(self, model: str) -> str | None:
        """The chosen provider, else the model's vendor, else an address that the user has given."""
        moved = (each for each in (OPENAI, "anthropic") if not self.is_at_vendor(each))
        return self.model_provider or vendor_of(model) or next(moved, None)

    def provider(self, provider_id: str) -> ProviderConfig | None:
        table = self.model_providers.get(provider_id)
        if provider_id in BUILT_IN:
            return built_in_provider(provider_id, table, self.openai_base_url)
        return table

    def knows_provider(self, provider_id: str) -> bool:
        return provider_id == ECHO or self.provider(provider_id) is not None

    def is_at_vendor(self, provider_id: str) -> bool:
        """Whether a provider is a hosted built-in one, at its vendor's own address."""
        usual, provider = BUILT_IN.get(provider_id, {}), self.provider(provider_id)
        return bool(
            provider and "env_key" in usual and is_same_server(provider.base_url, usual["base_url"])
        )

    def denied_paths(self, profile: str | None) -> list[str]:
        """What the default permission profile denies, and what this one does."""
        names = {self.default_permissions, profile} & self.permissions.keys()
        return [
            path for name in names if name for path in find_profile(name, self.permissions).denied
        ]

    def provider_variables(self) -> set[str]:
        """The environment variables that hold a provider's key."""
        names = {keys.get("env_key") for keys in BUILT_IN.values()}
        for table in self.model_providers.values():
            names |= {table.env_key, *table.env_http_headers.values()}
        return {name for name in names if name}

    def mcp_variables(self) -> set[str]:
        """The environment variables that hold an MCP server's secret."""
        return {name for server in self.mcp_servers.values() for name in server.secret_variables()}
