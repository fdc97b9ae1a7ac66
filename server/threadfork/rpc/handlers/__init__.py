"""A file for each family of methods. Importing one registers its handlers."""

from threadfork.rpc.handlers import editing, history, listing, opening, session, turns

__all__ = ["editing", "history", "listing", "opening", "session", "turns"]
