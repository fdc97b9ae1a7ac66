"""Keeps the config's secrets out of errors and replies, for providers and MCP servers alike."""

from collections.abc import Iterable

from threadfork import limits

# People paste a key where the name of its variable belongs, so only what fits this is shown.
VARIABLE_NAME = r"[A-Z_][A-Z0-9_]*|[a-z_]+"
_SHORTEST_SECRET = 6  # hiding "1" or "true" would only garble a message


def redacted(text: str, secrets: Iterable[str]) -> str:
    """The longest go first, because one secret may hold another."""
    for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    return text


def quoted(text: str, secrets: Iterable[str]) -> str:
    """Text from a server or a library, as one short line that is fit to store and to show."""
    return " ".join(redacted(text, secrets).split())[: limits.ERROR_TEXT_CHARS]
