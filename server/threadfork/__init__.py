"""The threadfork server. Its modules are internal; programs use the wire or `threadfork_client`."""

__version__ = "0.1.0"
