"""Shows the conflicts of a three-way merge with git's markers."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from threadfork import limits
from threadfork.snapshots import trees
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import LINK, Blob, BlobReader, ThreeWay
from threadfork.system import copying

_CONTEXT_LINES = 3
_NO_LINES = "It cannot be compared by lines: it was moved, or is binary, large, a link or a folder."
_BLOCKED = (
    "It cannot be replaced: it is unreadable, is outside the sparse checkout or in a conflict of "
    "git's, or an ignored file is in its way."
)


@dataclass(frozen=True, slots=True)
class Conflict:
    """One conflicting file, as the user is told of it."""

    path: str
    hunks: str
    marked_text: str | None = None


def marked_files(
    store: SnapshotStore, merge: ThreeWay, paths: Collection[str], labels: tuple[str, str]
) -> dict[str, bytes]:
    """Return the conflicting text files with markers, whose `labels` name our side and theirs."""
    if not paths:
        return {}
    base, ours, theirs, merged = (
        trees.blobs(store.git, tree) for tree in (*merge.commits, merge.marked)
    )
    folders = {parent for path in (*ours, *theirs) for parent in copying.parents(path)}
    names = dict(zip(merge.commits, ("base", *labels), strict=True))
    found = {}
    with trees.blob_reader(store.git) as reader:
        for path in set(paths).intersection((*ours, *theirs)) - folders:
            mine, old, other, text = (
                _text(reader, side.get(path)) for side in (ours, base, theirs, merged)
            )
            if mine is None or old is None or other is None or text is None:
                continue
            labelled = _relabelled(text, names)
            found[path] = labelled if labelled != text else _whole(mine, old, other, labels)
    return found


def described(
    store: SnapshotStore, merges: Mapping[str, ThreeWay | None], labels: tuple[str, str]
) -> list[Conflict]:
    """Describe the first conflicts. Each path has the merge that it conflicts in, if any."""
    paths = sorted(merges)[: limits.CONFLICTS_SHOWN]
    texts: dict[str, bytes] = {}
    for merge in {id(each): each for path in paths if (each := merges[path])}.values():
        texts |= marked_files(store, merge, [p for p in paths if merges[p] is merge], labels)
    found, room = [], limits.WORKSPACE_DIFF_BYTES
    for path in paths:
        if (data := texts.get(path)) is None:
            found.append(Conflict(path, _NO_LINES if merges[path] else _BLOCKED))
            continue
        text, room = data.decode(errors="replace"), room - len(data)
        is_whole = room >= 0 and text.encode() == data
        found.append(Conflict(path, _hunks(text), text if is_whole else None))
    return found


def _text(reader: BlobReader, blob: Blob | None) -> bytes | None:
    """Read a text file. An absent one is empty, and any other gives None."""
    data = b""
    for piece in reader.read(blob) if blob else ():
        data += piece if len(data) <= limits.WORKSPACE_DIFF_BYTES else b""
    is_text = len(data) <= limits.WORKSPACE_DIFF_BYTES and b"\0" not in data
    return data if is_text and not (blob and blob.mode == LINK) else None


def _relabelled(text: bytes, names: Mapping[str, str]) -> bytes:
    """Put names in place of the commit ids in git's markers."""
    for commit, name in names.items():
        marker = rb"(?m)^([<|>]+ )%b[0-9a-f]*" % commit[:7].encode()
        text = re.sub(marker, rb"\g<1>" + name.encode(), text)
    return text


def _whole(ours: bytes, base: bytes, theirs: bytes, labels: tuple[str, str]) -> bytes:
    """Mark a whole file, where git marks none: as when one side has deleted it."""
    ours, base, theirs = (t + b"\n" * (t[-1:] not in b"\n") for t in (ours, base, theirs))
    first, second = (label.encode() for label in labels)
    parts = (first, ours, base, theirs, second)
    return b"<<<<<<< %b\n%b||||||| base\n%b=======\n%b>>>>>>> %b\n" % parts


def _hunks(text: str) -> str:
    lines, shown, start, depth = text.split("\n"), "", 0, 0
    for number, line in enumerate(lines):
        if line.startswith("<<<<<<<"):
            start, depth = start if depth else number, depth + 1  # a side may hold markers too
        elif line.startswith(">>>>>>>") and not (depth := max(0, depth - 1)):
            hunk = lines[max(0, start - _CONTEXT_LINES) : number + 1 + _CONTEXT_LINES]
            shown += f"@@ line {start + 1} @@\n" + "\n".join(hunk).rstrip("\n") + "\n"
        if len(shown) > limits.CONFLICT_CHARS:
            return shown[: limits.CONFLICT_CHARS] + "\n[cut short]\n"
    return shown or text[: limits.CONFLICT_CHARS]  # its markers do not pair up
