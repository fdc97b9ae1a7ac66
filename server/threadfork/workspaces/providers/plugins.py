"""Finds and loads workspace providers: the two built-in ones, and those of other packages."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from threadfork.refusal import Refusal
from threadfork.workspaces.provider import ENTRY_POINT_GROUP, Provider
from threadfork.workspaces.providers.copy import CopyProvider
from threadfork.workspaces.providers.worktree import WorktreeProvider

DEFAULT = "git-worktree"

_log = logging.getLogger(__name__)
_Factories = dict[str, Callable[[], Provider]]
_BUILT_IN: _Factories = {DEFAULT: WorktreeProvider, "copy": CopyProvider}
_MEMBERS = ("description", "makes_branch", "available", "check", "create", "remove")


@dataclass(frozen=True, slots=True)
class Offer:
    id: str
    description: str
    available: bool


def offers() -> list[Offer]:
    found = []
    for name, factory in _installed().items():
        try:
            with blaming(name):
                provider = factory()
                found.append(Offer(name, str(provider.description), bool(provider.available())))
        except Refusal as refusal:
            found.append(Offer(name, refusal.message, False))
    return found


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN


def load(name: str) -> Provider:
    factories = _BUILT_IN if name in _BUILT_IN else _installed()
    if name not in factories:
        message = f"there is no workspace provider {name!r}; there are: {', '.join(factories)}"
        raise Refusal("provider-not-found", message)
    with blaming(name):
        return factories[name]()


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn an exception from another package's provider into a Refusal that names it."""
    try:
        yield
    except Refusal:
        raise
    except (Exception, SystemExit) as error:
        if name in _BUILT_IN:
            raise
        # The exception's text may quote the provider's config, which may hold a secret.
        cause = str(error) if isinstance(error, ImportError) else type(error).__name__
        message = f"the workspace provider {name!r} failed: {cause}"
        _log.warning("%s", message)
        raise Refusal("provider-failed", message) from None


def _installed() -> _Factories:
    from importlib.metadata import entry_points

    def factory(name: str, loader: Callable[[], Callable[[], Provider]]) -> Callable[[], Provider]:
        def make() -> Provider:
            provider = loader()()
            if lacking := [member for member in _MEMBERS if not hasattr(provider, member)]:
                message = f"the workspace provider {name!r} lacks {', '.join(lacking)}"
                raise Refusal("provider-failed", message)
            return provider

        return make

    factories = dict(_BUILT_IN)
    try:
        points = entry_points(group=ENTRY_POINT_GROUP)
    except (OSError, TypeError, ValueError) as error:
        _log.warning("a package's entry points cannot be read: %s", error)
        return factories
    for point in sorted(points, key=lambda point: point.name):
        factories.setdefault(point.name, factory(point.name, point.load))
    return factories
