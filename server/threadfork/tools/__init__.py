"""What the agent can do: shell, patches, client tools and MCP, under approvals and a sandbox."""
