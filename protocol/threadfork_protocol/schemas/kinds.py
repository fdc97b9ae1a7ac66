"""The table of methods, sorted into kinds of message."""

from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass
from typing import Any

from threadfork_protocol import methods
from threadfork_protocol.base import WireModel

# The table names its classes as a client sees them. Any other class keeps its own name.
_NAMES = {"Request": "ClientRequest", "Notification": "ServerNotification"}


@dataclass(frozen=True)
class Method:
    """A notification has no `result`."""

    name: str
    params: type[WireModel]
    result: type[WireModel] | None
    summary: str
    extension: bool


Kinds = dict[str, list[Method]]


def kinds_in_table() -> Kinds:
    return sort_into_kinds(vars(methods).values())


def sort_into_kinds(entries: Iterable[Any]) -> Kinds:
    """Each class of entry is a kind, so the table can gain one with no change here."""
    kinds: Kinds = {}
    for entry in entries:
        if is_dataclass(type(entry)):
            kind, result = type(entry).__name__, getattr(entry, "result", None)
            method = Method(entry.name, entry.params, result, entry.summary, entry.extension)
            kinds.setdefault(_NAMES.get(kind, kind), []).append(method)
    return {kind: sorted(kinds[kind], key=lambda method: method.name) for kind in sorted(kinds)}
