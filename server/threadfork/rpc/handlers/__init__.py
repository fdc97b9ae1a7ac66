"""A file for each family of methods. Importing one registers its handlers."""

from threadfork.rpc.handlers import (
    catalog,
    config,
    editing,
    files,
    history,
    listing,
    opening,
    search,
    session,
    skills,
    turns,
    watches,
)

__all__ = [
    "catalog",
    "config",
    "editing",
    "files",
    "history",
    "listing",
    "opening",
    "search",
    "session",
    "skills",
    "turns",
    "watches",
]
