"""A file for each family of methods. Importing one registers its handlers."""

from threadfork.rpc.handlers import (
    catalog,
    commands,
    config,
    editing,
    files,
    finding,
    history,
    importing,
    listing,
    opening,
    search,
    session,
    skills,
    tools,
    turns,
    watches,
)

__all__ = [
    "catalog",
    "commands",
    "config",
    "editing",
    "files",
    "finding",
    "history",
    "importing",
    "listing",
    "opening",
    "search",
    "session",
    "skills",
    "tools",
    "turns",
    "watches",
]
