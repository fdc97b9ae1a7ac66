"""The keys of `config.toml` that threadfork uses. All others are ignored."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

ECHO = "echo"
OPENAI = "openai"
_OPENAI_URL = "https://api.openai.com/v1"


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


class WorkspaceWrite(Table):
    writable_roots: list[str] = []
    network_access: bool = False
    exclude_slash_tmp: bool = False
    exclude_tmpdir_env_var: bool = False


class Config(Table):
    model: str | None = None
    model_provider: str | None = None
    model_providers: dict[str, ProviderConfig] = {}
    openai_base_url: Url = _OPENAI_URL
    model_context_window: Positive | None = None
    model_reasoning_effort: str | None = None
    model_reasoning_summary: Literal["auto", "concise", "detailed", "none"] | None = None
    service_tier: str | None = None
    instructions: str | None = None
    developer_instructions: str | None = None
    approval_policy: Annotated[Any, AfterValidator(_check_policy)] = "on-request"
    approvals_reviewer: Literal["user", "auto_review", "guardian_subagent"] = "user"
    sandbox_mode: Literal["read-only", "workspace-write", "danger-full-access"] = "read-only"
    thread_unload_delay_secs: Count = 0
    sandbox_workspace_write: WorkspaceWrite = Field(default_factory=WorkspaceWrite)

    @property
    def default_provider(self) -> str:
        return self.model_provider or (OPENAI if self.model else ECHO)

    @property
    def has_model(self) -> bool:
        return bool(self.model) or self.model_provider == ECHO

    def provider(self, provider_id: str) -> ProviderConfig | None:
        if provider_id == OPENAI and OPENAI not in self.model_providers:
            return ProviderConfig(base_url=self.openai_base_url, env_key="OPENAI_API_KEY")
        return self.model_providers.get(provider_id)

    def knows_provider(self, provider_id: str) -> bool:
        return provider_id == ECHO or self.provider(provider_id) is not None
