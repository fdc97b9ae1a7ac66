"""The keys of `config.toml` that threadfork uses. `codex_keys.py` deals with all the others."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    PrivateAttr,
    ValidationError,
)

from threadfork import limits
from threadfork.config.login import KEY_VARIABLE, takes_login
from threadfork.config.permissions import ProfileTable, find_profile
from threadfork.config.providers import (
    ANTHROPIC,
    BUILT_IN,
    ECHO,
    OPENAI,
    OPENAI_URL,
    ModelConfig,
    ProviderConfig,
    Url,
    built_in_provider,
    is_vendors_address,
    vendor_of,
)
from threadfork.config.requirements import ApprovalPolicy, Requirements, Reviewer
from threadfork.config.rules import Rules
from threadfork.config.table import Count, Positive, Table

if TYPE_CHECKING:
    from threadfork.config.hooks import Hooks

_CORE = "PATH SHELL TMPDIR TEMP TMP HOME LANG LC_ALL LC_CTYPE LOGNAME USER"
_DEFAULT_EXCLUDES = ("*KEY*", "*SECRET*", "*TOKEN*")
_AGENT_TOOLS = ("spawn_agent", "wait_agent", "send_input", "close_agent", "merge_agent")

_SOUNDS_SECRET = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
ApprovalMode = Literal["auto", "prompt", "writes", "approve"]


class EnvironmentPolicy(Table):
    inherit: Literal["all", "core", "none"] = "all"
    ignore_default_excludes: bool = True
    exclude: list[str] = []
    include_only: list[str] = []
    filters: dict[str, Literal["include", "exclude"]] = {}  # another spelling of those two
    set: dict[str, str] = Field({}, repr=False)

    def applied_to(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Apply the policy to variables, in Codex's order: inherit, exclude, set, include only."""
        inherited = {"all": ["*"], "core": _CORE.split(), "none": []}[self.inherit]
        excluded = [*self.exclude, *self._filters("exclude")]
        excluded += () if self.ignore_default_excludes else _DEFAULT_EXCLUDES
        kept = {
            name: value
            for name, value in variables.items()
            if _matches(name, inherited) and not _matches(name, excluded)
        }
        included = self._included or ["*"]
        return {
            name: value for name, value in (kept | self.set).items() if _matches(name, included)
        }

    def asks_for(self, name: str) -> bool:
        """Whether the user has named this very variable, and so wants commands to have it."""
        return name in self.set or name in self._included

    @property
    def _included(self) -> list[str]:
        return [*self.include_only, *self._filters("include")]

    def _filters(self, kind: str) -> list[str]:
        return [pattern for pattern, chosen in self.filters.items() if chosen == kind]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a name matches a pattern. Only `*` and `?` are special, and case does not count."""
    return any(fnmatchcase(name.lower(), each.lower().replace("[", "[[]")) for each in patterns)


def _local_names(entries: object) -> object:
    """The names in `env_vars`, but for those whose `source` is another machine."""
    if not isinstance(entries, list):
        return entries
    tables = (entry if isinstance(entry, dict) else {"name": entry} for entry in entries)
    return [table.get("name") for table in tables if table.get("source", "local") == "local"]


class McpToolConfig(BaseModel):
    """One `[mcp_servers.<name>.tools.<tool>]` table."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    approval_mode: ApprovalMode | None = None
    output_token_limit: PositiveInt | None = None


class McpServerConfig(BaseModel):
    """One `[mcp_servers.<name>]` table.

    If it is invalid or names no usable server, that server alone fails.
    """

    # Input stays out of errors and reprs because any value may be a secret.
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True, hide_input_in_errors=True)

    command: str | None = None
    args: list[str] = Field([], repr=False)
    env: dict[str, str] = Field({}, repr=False)
    env_vars: Annotated[list[str], BeforeValidator(_local_names)] = []
    cwd: str | None = None

    url: str | None = Field(None, repr=False)
    bearer_token_env_var: str | None = Field(None, repr=False)
    http_headers: dict[str, str] = Field({}, repr=False)
    env_http_headers: dict[str, str] = {}
    scopes: list[str] | None = None
    oauth: dict[str, Any] = Field({}, repr=False)

    enabled: bool = True
    required: bool = False
    environment_id: str = "local"
    startup_timeout_sec: Seconds | None = None
    startup_timeout_ms: PositiveInt = 30_000
    tool_timeout_sec: Seconds = 300.0
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    omit_tools_from: list[Literal["direct", "deferred", "code_mode"]] = []
    default_tools_approval_mode: ApprovalMode = "auto"
    tools: dict[str, McpToolConfig] = {}

    _fault: str | None = PrivateAttr(None)

    @classmethod
    def read(cls, table: object) -> "McpServerConfig":
        """Check a table. An invalid one gets a `fault`, and keeps its valid keys.

        Those still say whether it is enabled or required, and which variables are secret.
        """
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            faults = error.errors()
        if not isinstance(table, dict):
            server, fault = cls(), "it should be a table"
        else:
            bad = {each["loc"][0] for each in faults}
            server = cls.model_validate({key: table[key] for key in table.keys() - bad})
            fault = f"`{'.'.join(map(str, faults[0]['loc']))}`: {faults[0]['msg']}"
        server._fault = fault
        return server

    @property
    def fault(self) -> str | None:
        """What is wrong with the table. A server that has a fault is never started."""
        return self._fault

    @property
    def startup_seconds(self) -> float:
        return self.startup_timeout_sec or self.startup_timeout_ms / 1000

    def secret_variables(self) -> set[str]:
        """The variables that hold this server's secrets.

        That is not all of `env_vars`, which also passes the likes of DISPLAY. Commands need those
        too.
        """
        passed = filter(_SOUNDS_SECRET.search, self.env_vars)
        names = {self.bearer_token_env_var, *self.env_http_headers.values(), *passed}
        return {name for name in names if name}

    def allows(self, tool: str) -> bool:
        enabled = self.enabled_tools is None or tool in self.enabled_tools
        return enabled and tool not in self.disabled_tools and "direct" not in self.omit_tools_from

    def approval_mode(self, tool: str) -> ApprovalMode:
        own = self.tools.get(tool, McpToolConfig()).approval_mode
        return own or self.default_tools_approval_mode

    def output_token_limit(self, tool: str) -> int | None:
        return self.tools.get(tool, McpToolConfig()).output_token_limit


class WorkspaceWrite(Table):
    writable_roots: list[str] = []
    network_access: bool = False
    exclude_slash_tmp: bool = False
    exclude_tmpdir_env_var: bool = False


class ForkGuard(Table):
    max_parent_tokens: Positive | None = None
    on_too_large: Literal["compact", "isolate", "refuse"] = "compact"


class AgentOptions(Table):
    enabled: bool = True
    max_depth: Count = limits.AGENT_DEPTH
    max_concurrent_threads_per_session: Positive | None = None
    max_threads: Positive | None = None  # its older name

    @property
    def most_running(self) -> int:
        given = filter(None, (self.max_concurrent_threads_per_session, self.max_threads))
        return min(given, default=limits.AGENTS_RUNNING)


class WorkspaceOptions(Table):
    root: str | None = None
    snapshots: bool = True
    dependencies: bool = True
    setup: str | None = None


class RemoteOptions(Table):
    default: str | None = None


class WebSearchTable(Table):
    context_size: Literal["low", "medium", "high"] | None = None
    allowed_domains: list[str] | None = None
    location: dict[Literal["city", "country", "region", "timezone"], str] | None = None


class ToolOptions(Table):
    view_image: Any = None
    update_plan: Any = None
    recall: Any = None
    experimental_request_user_input: Any = None
    web_search: WebSearchTable | bool | None = None


class GoalOptions(Table):
    max_goal_token_budget: Positive | None = None


class SkillOptions(Table):
    config: Any = None
    include_instructions: bool = True
    max_context_tokens: Count | None = None


class Project(Table):
    trust_level: Literal["trusted", "untrusted"] | None = None
    chat_may_write: bool | None = None  # the answer that the terminal's chat was given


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
    mistyped: tuple[str, ...]  # those of the warnings that are about a likely typo
    unmet: Mapping[tuple[str, ...], str]  # restrictions that we cannot honour, and where each is
    user_folders: tuple[Path, ...]  # of the user's own settings: the home, then Codex's if shared
    private_paths: tuple[Path, ...]  # the server's home and its token
    secret_variables: set[str] = field(repr=False)  # of every config that the server has loaded
    skill_roots: tuple[str, ...]  # more folders of skills, which a client has named
    hooks: "Hooks"

    @property
    def config_files(self) -> tuple[Path, ...]:
        return tuple(folder / "config.toml" for folder in self.user_folders)


class Config(Authority):
    """The merged and checked settings."""

    model: str | None = None
    model_provider: str | None = None
    model_providers: dict[str, ProviderConfig] = {}
    openai_base_url: Url = OPENAI_URL
    cli_auth_credentials_store: str = "file"
    model_context_window: Positive | None = None
    model_context_windows: dict[str, Positive] = {}
    models: dict[str, ModelConfig] = {}
    fallback_models: list[Annotated[str, Field(min_length=1)]] = []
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
    max_turn_steps: Positive = limits.TURN_STEPS
    tool_output_token_limit: Count | None = None
    features: dict[str, Any] = {}
    tools: ToolOptions = Field(default_factory=ToolOptions)
    web_search: Literal["disabled", "cached", "indexed", "live"] | None = None
    skills: SkillOptions = Field(default_factory=SkillOptions)
    mcp_servers: dict[str, Annotated[McpServerConfig, BeforeValidator(McpServerConfig.read)]] = {}
    mcp_oauth_credentials_store: Literal["auto", "file", "keyring"] = "auto"
    mcp_oauth_callback_port: Annotated[int, Field(gt=0, lt=2**16)] | None = None
    mcp_oauth_callback_url: str | None = None
    projects: dict[str, Project] = {}
    project_root_markers: list[str] = [".git"]
    project_doc_max_bytes: Annotated[int, Field(ge=0, le=limits.PROJECT_DOC_BYTES)] = (
        32 * limits.KIB
    )
    thread_unload_delay_secs: Count = 0
    remote: RemoteOptions = Field(default_factory=RemoteOptions)
    goals: GoalOptions = Field(default_factory=GoalOptions)
    fork: ForkGuard = Field(default_factory=ForkGuard)
    agents: AgentOptions = Field(default_factory=AgentOptions)
    workspaces: WorkspaceOptions = Field(default_factory=WorkspaceOptions)
    profiles: Any = Field(None, repr=False)
    strict_config: bool = False

    _context: ConfigContext = PrivateAttr()
    _login_key: str | None = PrivateAttr(None)

    @property
    def context(self) -> ConfigContext:
        return self._context

    @property
    def login_key(self) -> str | None:
        return self._login_key

    def with_context(self, context: ConfigContext, login_key: str | None = None) -> "Config":
        self._context, self._login_key = context, login_key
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
        agents = [self.features.get("multi_agent"), self.agents.enabled, self.agents.max_depth > 0]
        switches = {
            **dict.fromkeys(_AGENT_TOOLS, agents),
            "exec_command": [self.features.get("shell_tool")],
            "write_stdin": [self.features.get("shell_tool")],
            "view_image": [self.features.get("view_image"), self.tools.view_image],
            "update_plan": [self.tools.update_plan],
            "recall": [self.tools.recall],
            "request_user_input": [self.tools.experimental_request_user_input],
            "web_search": [self.web_search != "disabled"],
            "update_goal": [self.features.get("goals")],
        }
        off = (False, {"enabled": False})
        return [name for name, values in switches.items() if any(v in off for v in values)]

    def provider_for(self, model: str) -> str | None:
        """The chosen provider, else the model's vendor, else an address that the user has given.

        Such an address comes before the smaller vendors, since gateways serve their models too.
        """
        if self.model_provider or (vendor := vendor_of(model)) in (OPENAI, ANTHROPIC):
            return self.model_provider or vendor
        return next((each for each in (OPENAI, ANTHROPIC) if not self.is_at_vendor(each)), vendor)

    def provider(self, provider_id: str) -> ProviderConfig | None:
        """A provider as a turn uses it: with the key of the login, if it takes that."""
        provider = self.provider_without_login(provider_id)
        if provider and self._login_key and takes_login(provider_id, provider):
            key = {"env_key": None, "experimental_bearer_token": self._login_key}
            return provider.model_copy(update=key)
        return provider

    def provider_without_login(self, provider_id: str) -> ProviderConfig | None:
        table = self.model_providers.get(provider_id)
        if provider_id in BUILT_IN:
            return built_in_provider(provider_id, table, self.openai_base_url)
        return table

    def knows_provider(self, provider_id: str) -> bool:
        return provider_id == ECHO or self.provider(provider_id) is not None

    def is_at_vendor(self, provider_id: str) -> bool:
        """Whether a provider is a hosted built-in one, at its vendor's own address."""
        provider = self.provider(provider_id)
        return bool(provider and is_vendors_address(provider_id, provider.base_url))

    def denied_paths(self, profile: str | None) -> list[str]:
        """What the default permission profile denies, and what this one does."""
        names = {self.default_permissions, profile} & self.permissions.keys()
        return [
            path for name in names if name for path in find_profile(name, self.permissions).denied
        ]

    def provider_variables(self) -> set[str]:
        """The environment variables that hold a provider's key."""
        names = {keys.get("env_key") for keys in BUILT_IN.values()} | {KEY_VARIABLE}
        for table in self.model_providers.values():
            names |= {table.env_key, *table.env_http_headers.values()}
        return {name for name in names if name}

    def mcp_variables(self) -> set[str]:
        """The environment variables that hold an MCP server's secret."""
        return {name for server in self.mcp_servers.values() for name in server.secret_variables()}
