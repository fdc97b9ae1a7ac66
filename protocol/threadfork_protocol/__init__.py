"""The wire protocol of threadfork as pydantic models. `methods` is the table of all messages."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

PROTOCOL_VERSION = "0.177.3"
"""The version of `codex app-server` whose protocol this is."""

if TYPE_CHECKING:
    from threadfork_protocol import account as account
    from threadfork_protocol import blame as blame
    from threadfork_protocol import catalog as catalog
    from threadfork_protocol import checkpoints as checkpoints
    from threadfork_protocol import commands as commands
    from threadfork_protocol import config as config
    from threadfork_protocol import features as features
    from threadfork_protocol import files as files
    from threadfork_protocol import goals as goals
    from threadfork_protocol import history as history
    from threadfork_protocol import hooks as hooks
    from threadfork_protocol import items as items
    from threadfork_protocol import library as library
    from threadfork_protocol import mcp as mcp
    from threadfork_protocol import opening as opening
    from threadfork_protocol import operations as operations
    from threadfork_protocol import questions as questions
    from threadfork_protocol import remotes as remotes
    from threadfork_protocol import rewriting as rewriting
    from threadfork_protocol import session as session
    from threadfork_protocol import starting as starting
    from threadfork_protocol import threads as threads
    from threadfork_protocol import tools as tools
    from threadfork_protocol import tries as tries
    from threadfork_protocol import turns as turns
    from threadfork_protocol import workspaces as workspaces
else:

    def __getattr__(name):
        """A module of models is loaded when it is first named."""
        if name.isidentifier() and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
