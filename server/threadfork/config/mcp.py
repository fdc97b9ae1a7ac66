"""One `[mcp_servers.<name>]` table."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

_SOUNDS_SECRET = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)


def _local_names(entries: object) -> object:
    """The names in `env_vars`, but for those whose `source` is another machine."""
    if not isinstance(entries, list):
        return entries
    tables = (entry if isinstance(entry, dict) else {"name": entry} for entry in entries)
    return [table.get("name") for table in tables if table.get("source", "local") == "local"]


Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
ApprovalMode = Literal["auto", "prompt", "writes", "approve"]


class McpToolConfig(BaseModel):
    """One `[mcp_servers.<name>.tools.<tool>]` table."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    approval_mode: ApprovalMode | None = None
    output_token_limit: PositiveInt | None = None


class McpServerConfig(BaseModel):
    """A table that names no usable server is that server's failure, not the whole config's."""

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

    enabled: bool = True
    required: bool = False
    environment_id: str = "local"
    startup_timeout_sec: Seconds | None = None
    startup_timeout_ms: PositiveInt = 30_000
    tool_timeout_sec: Seconds = 60.0
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    omit_tools_from: list[Literal["direct", "deferred", "code_mode"]] = []
    default_tools_approval_mode: ApprovalMode = "auto"
    tools: dict[str, McpToolConfig] = {}

    @property
    def startup_seconds(self) -> float:
        return self.startup_timeout_sec or self.startup_timeout_ms / 1000

    def secret_variables(self) -> set[str]:
        """Not all of `env_vars`: it also passes the likes of DISPLAY, which commands need too."""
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
