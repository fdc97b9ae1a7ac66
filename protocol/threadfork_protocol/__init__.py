"""The wire protocol of threadfork as pydantic models. `methods` is the table of all messages."""

PROTOCOL_VERSION = "0.177.3"
"""The version of `codex app-server` whose protocol this is."""
