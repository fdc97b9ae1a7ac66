"""The ways that messages travel: stdio, Unix sockets and WebSocket."""
