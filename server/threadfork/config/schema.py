"""The keys of `config.toml` that threadfork uses. All others are ignored."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from threadfork import limits
from threadfork.config.mcp import McpServerConfig

ECHO = "echo"
OPENAI = "openai"
ANTHROPIC = "anthropic"
_OPENAI_URL = "https://api.openai.com/v1"
BUILT_IN: dict[str, dict[str, Any]] = {
    OPENAI: {"env_key": "OPENAI_API_KEY"},
    ANTHROPIC: {
        "base_url": "https://api.anthropic.com/v1",
        "wire_api": "messages",
        "env_key": "ANTHROPIC_API_KEY",
    },
    "ollama": {"base_url": "http://127.0.0.1:11434/v1", "wire_api": "chat"},
    "lmstudio": {"base_url": "http://127.0.0.1:1234/v1", "wire_api": "chat"},
}
_MODEL_NAMES = {OPENAI: r"gpt-|o\d|codex-|chatgpt-|ft:", ANTHROPIC: r"claude-"}


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise ValueError("should be an http or https URL, such as http://127.0.0.1:8080/v1")
    return url


def _check_policy(policy: object) -> object:
    if isinstance(policy, dict) and isinstance(rules := policy.get("granular"), dict):
        unset = dict.fromkeys(("mcp_elicitations", "rules", "sandbox_approval"), False)
        return {"granular": unset | {name: value is True for name, value in rules.items()}}
    if policy not in ("untrusted", "on-request", "on-failure", "never"):
        raise ValueError("should be 'untrusted', 'on-request', 'never' or a `granular` table")
    return "on-request" if policy == "on-failure" else policy


Url = Annotated[str, AfterValidator(_check_url)]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Positive = Annotated[int, Field(gt=0, lt=2**53)]


class Table(BaseModel):
    # Input stays out of errors and reprs because any value may be a secret.
    model_config = ConfigDict(
        strict=True,
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )


class ProviderConfig(Table):
    name: str | None = None
    base_url: Url = _OPENAI_URL
    wire_api: Literal["responses", "chat", "messages"] = "responses"
    env_key: str | None = None
    env_key_instructions: str | None = None
    experimental_bearer_token: str | None = Field(None, repr=False)
    http_headers: dict[str, str] = Field({}, repr=False)
    env_http_headers: dict[str, str] = {}
    query_params: dict[str, str] = Field({}, repr=False)
    request_max_retries: Count = 4
    stream_max_retries: Count = 5
    stream_idle_timeout_ms: Positive = 300_000
    max_output_tokens: Positive | None = None


class WorkspaceWrite(Table):
    writable_roots: list[str] = []
    network_access: bool = False
    exclude_slash_tmp: bool = False
    exclude_tmpdir_env_var: bool = False


class EnvironmentPolicy(Table):
    exclude: list[str] = []
    include_only: list[str] = []

    def withheld(self, names: Iterable[str]) -> set[str]:
        def among(name: str, patterns: list[str]) -> bool:
            return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

        kept = self.include_only or ["*"]
        return {name for name in names if among(name, self.exclude) or not among(name, kept)}


class ForkGuard(Table):
    max_parent_tokens: Positive | None = None
    on_too_large: Literal["compact", "isolate", "refuse"] = "compact"


class WorkspaceOptions(Table):
    root: str | None = None
    snapshots: bool = True


class Config(Table):
    model: str | None = None
    model_provider: str | None = None
    model_providers: dict[str, ProviderConfig] = {}
    openai_base_url: Url = _OPENAI_URL
    model_context_window: Positive | None = None
    model_context_windows: dict[str, Positive] = {}
    model_auto_compact_token_limit: Positive | None = None
    model_reasoning_effort: str | None = None
    model_reasoning_summary: Literal["auto", "concise", "detailed", "none"] | None = None
    service_tier: str | None = None
    instructions: str | None = None
    developer_instructions: str | None = None
    approval_policy: Annotated[Any, AfterValidator(_check_policy)] = "on-request"
    approvals_reviewer: Literal["user", "auto_review", "guardian_subagent"] = "user"
    sandbox_mode: Literal["read-only", "workspace-write", "danger-full-access"] = "read-only"
    shell_environment_policy: EnvironmentPolicy = Field(default_factory=EnvironmentPolicy)
    features: dict[str, Any] = {}
    tools: dict[str, Any] = {}
    skills: dict[str, Any] = {}
    mcp_servers: dict[str, McpServerConfig] = {}
    project_doc_max_bytes: Annotated[int, Field(ge=0, le=limits.PROJECT_DOC_BYTES)] = (
        32 * limits.KIB
    )
    thread_unload_delay_secs: Count = 0
    sandbox_workspace_write: WorkspaceWrite = Field(default_factory=WorkspaceWrite)
    fork: ForkGuard = Field(default_factory=ForkGuard)
    workspaces: WorkspaceOptions = Field(default_factory=WorkspaceOptions)
    profiles: Any = Field(None, repr=False)

    @property
    def default_provider(self) -> str:
        return self.provider_for(self.model) if self.model else self.model_provider or ECHO

    @property
    def has_model(self) -> bool:
        return bool(self.model) or self.model_provider == ECHO

    @property
    def disabled_tools(self) -> list[str]:
        shell = ["exec_command", "write_stdin"] if self.features.get("shell_tool") is False else []
        images = any(table.get("view_image") is False for table in (self.features, self.tools))
        return [*shell, "view_image"] if images else shell

    def provider_for(self, model: str) -> str:
        """The chosen provider, else the vendor that the name suggests, else one with a key."""
        if self.model_provider:
            return self.model_provider
        named = (vendor for vendor, start in _MODEL_NAMES.items() if re.match(start, model))
        return next(named, None) or next(filter(self._has_key, _MODEL_NAMES), OPENAI)

    def provider(self, provider_id: str) -> ProviderConfig | None:
        """A table with a built-in's id overrides only the keys that it sets."""
        table = self.model_providers.get(provider_id)
        if provider_id not in BUILT_IN:
            return table
        keys: dict[str, Any] = {"base_url": self.openai_base_url} | BUILT_IN[provider_id]
        if table and table.experimental_bearer_token:
            keys.pop("env_key", None)
        return ProviderConfig(**keys | (table.model_dump(exclude_unset=True) if table else {}))

    def knows_provider(self, provider_id: str) -> bool:
        return provider_id == ECHO or self.provider(provider_id) is not None

    def secret_variables(self) -> set[str]:
        """Every environment variable that holds a provider's or an MCP server's secret."""
        names = {keys.get("env_key") for keys in BUILT_IN.values()}
        for table in self.model_providers.values():
            names |= {table.env_key, *table.env_http_headers.values()}
        for server in self.mcp_servers.values():
            names |= server.secret_variables()
        return {name for name in names if name}

    def _has_key(self, provider_id: str) -> bool:
        provider = self.provider(provider_id)
        if provider and provider.env_key:
            return bool(os.environ.get(provider.env_key, "").strip())
        return bool(provider and provider.experimental_bearer_token)
