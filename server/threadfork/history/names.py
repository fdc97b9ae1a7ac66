"""Thread names."""

from threadfork import jsontext, limits
from threadfork.refusal import Refusal

_FORK_FRAME = "… (fork: )"


def checked_name(name: str) -> str:
    if not (name := name.strip()):
        raise Refusal("invalid-name", "thread name must not be empty")
    if _size(name) > limits.NAME_BYTES:
        raise Refusal("invalid-name", f"thread name is longer than {limits.NAME_BYTES} bytes")
    return name


def fork_name(parent: str | None, name: str | None) -> str | None:
    """An unnamed fork keeps its parent's name. In a long chain, the parent's part is cut."""
    if name is None or not name.strip():
        return parent
    name = checked_name(name)
    if not parent:
        return f"fork: {name}"
    room = max(0, limits.NAME_BYTES - _size(name + _FORK_FRAME))
    kept = parent[:room]
    while _size(kept) > room:
        kept = kept[:-1]
    return f"{kept}{'' if kept == parent else '…'} (fork: {name})"


def _size(text: str) -> int:
    return len(jsontext.dumps(text)) - len('""')
