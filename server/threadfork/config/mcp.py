"""One `[mcp_servers.<name>]` table."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_SOUNDS_SECRET = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)


def _name(entry: object) -> object:
    return entry.get("name") if isinstance(entry, dict) else entry


Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class McpServerConfig(BaseModel):
    """A table that names no usable server is that server's failure, not the whole config's."""

    # Input stays out of errors and reprs because any value may be a secret.
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True, hide_input_in_errors=True)

    command: str | None = None
    args: list[str] = Field([], repr=False)
    env: dict[str, str] = Field({}, repr=False)
    env_vars: list[Annotated[str, BeforeValidator(_name)]] = []
    cwd: str | None = None

    url: str | None = Field(None, repr=False)
    bearer_token_env_var: str | None = Field(None, repr=False)
    http_headers: dict[str, str] = Field({}, repr=False)
    env_http_headers: dict[str, str] = {}

    enabled: bool = True
    startup_timeout_sec: Seconds = 30.0
    tool_timeout_sec: Seconds = 60.0
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []

    def secret_variables(self) -> set[str]:
        """Not all of `env_vars`: it also passes the likes of DISPLAY, which commands need too."""
        passed = filter(_SOUNDS_SECRET.search, self.env_vars)
        names = {self.bearer_token_env_var, *self.env_http_headers.values(), *passed}
        return {name for name in names if name}

    def allows(self, tool: str) -> bool:
        enabled = self.enabled_tools is None or tool in self.enabled_tools
        return enabled and tool not in self.disabled_tools
