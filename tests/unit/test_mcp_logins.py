"""Where the tokens of an MCP login may go."""

import anyio
import httpx2
import pytest

from threadfork.tools.mcp.oauth import refuse_exposure
from threadfork.tools.mcp.server import McpFailure


def test_no_token_is_posted_in_the_clear():
    anyio.run(refuse_exposure, httpx2.Request("POST", "https://login.example/token"))
    with pytest.raises(McpFailure, match="not https"):
        anyio.run(refuse_exposure, httpx2.Request("POST", "http://login.example/token"))
