"""Page sizes and cursors. A cursor names a place, not a count, so later changes shift nothing."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from typing import Any, TypeVar

from threadfork import jsontext, limits
from threadfork.refusal import Refusal
from threadfork.store.pages import Anchor
from threadfork_protocol.base import PageParams

T = TypeVar("T")


def page_size(limit: int | None) -> int:
    return limits.PAGE_DEFAULT if limit is None else max(1, min(limit, limits.PAGE_MAX))


def history_cursor(anchor: Anchor) -> str:
    return _encode(["history", *anchor])


def history_anchor(cursor: str) -> Anchor:
    match _decode(cursor):
        case ["history", str(turn_id), str() | None as item_id, bool(inclusive)]:
            return Anchor(turn_id, item_id, inclusive)
    raise invalid(cursor)


def list_cursor(sort_key: str, value: int, thread_id: str, *, inclusive: bool) -> str:
    return _encode([sort_key, value, thread_id, inclusive])


def list_anchor(cursor: str, sort_key: str) -> tuple[tuple[int, str], bool]:
    match _decode(cursor):
        case [key, int(value), str(thread_id), bool(inclusive)] if key == sort_key:
            if abs(value) < 2**63:
                return (value, thread_id), inclusive
    raise invalid(cursor)


def invalid(cursor: str) -> Refusal:
    return Refusal("invalid-cursor", f"invalid cursor: {cursor}")


def _encode(values: list[object]) -> str:
    return urlsafe_b64encode(jsontext.dumps(values)).decode()


def _decode(cursor: str) -> Any:
    try:
        return jsontext.loads(urlsafe_b64decode(cursor))
    except ValueError:
        return None


def page_of(
    rows: list[T], params: PageParams, key: Callable[[T], str]
) -> tuple[list[T], str | None]:
    """Return one page of a short list, and the next cursor: the `key` of the row that follows."""
    keys = list(map(key, rows))
    if params.cursor and params.cursor not in keys:
        raise invalid(params.cursor)
    start = keys.index(params.cursor) if params.cursor else 0
    end = len(rows) if params.limit is None else start + page_size(params.limit)
    return rows[start:end], keys[end] if end < len(rows) else None
