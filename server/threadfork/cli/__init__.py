"""The `threadfork` command."""
