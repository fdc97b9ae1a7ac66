"""The order of a family of forks."""

from collections import defaultdict
from collections.abc import Sequence

from threadfork.store.info import ThreadInfo


def parents_first(members: Sequence[ThreadInfo]) -> list[ThreadInfo]:
    """Depth first, with siblings in the order of their making."""
    by_age = sorted(members, key=lambda info: (info.summary.header.created_at_ms, info.id))
    ids = {info.id for info in members}
    children: defaultdict[str | None, list[ThreadInfo]] = defaultdict(list)
    for info in by_age:
        parent_id = info.summary.header.forked_from_id
        children[parent_id if parent_id in ids else None].append(info)
    ordered: dict[str, ThreadInfo] = {}
    waiting = [*children[None], *by_age][::-1]  # the rest only counts if parents form a cycle
    while waiting:
        info = waiting.pop()
        if info.id not in ordered:
            ordered[info.id] = info
            waiting += reversed(children[info.id])
    return list(ordered.values())
