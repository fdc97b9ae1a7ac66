"""Writes a thread as git commits, and reads those of a stranger. This is layout version 1.

A thread has a chain of commits for its turns and one for its snapshots. Neither holds a time or a
name of its own, so the same history makes the same commits in any home, and forks share them. The
*head* names both chains, and follows the head that was pushed before it.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import MISSING, astuple, fields, is_dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from threadfork import jsontext, limits
from threadfork.history.codec import TYPES
from threadfork.history.items import CommandRun, FileChange, ImageView, Message
from threadfork.history.records import (
    Body,
    CommandUpdated,
    Compacted,
    Context,
    ItemDone,
    NewRecord,
    TokensUsed,
    Usage,
)
from threadfork.history.turns import whole_turn
from threadfork.ids import UUID_PATTERN
from threadfork.refusal import Refusal
from threadfork.snapshots import trees
from threadfork.snapshots.listing import GITLINK
from threadfork.snapshots.trees import Blob
from threadfork.store.pages import StoredTurn
from threadfork.system.git import Git
from threadfork.transfer.formats.portable import checked_record

_TURN_FILE, _HEAD_FILE = "turn.json", "thread.json"
_ENTRY_BYTES = 100  # that a listed file costs, besides its path
_TREE_MIB = limits.REMOTE_LISTING_BYTES // limits.MIB + 1  # the most pieces that are read of a tree
_FILE_MODES = ("100644", "100755", trees.LINK, GITLINK)
_MOST_COUNTED = 2**53  # of tokens or nanodollars
_NO_NAME = re.compile(r"(?is)\.\.?|\.git[. ]*|git~1|.*/.*")
_UNSEEN = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")  # by macOS, in a name
_Commit = Annotated[str, Field(pattern="^[0-9a-f]{40,64}$")]
_ThreadId = Annotated[str, Field(pattern=f"^{UUID_PATTERN}$")]
_Time = Annotated[int, Field(ge=0, lt=10**14)]
_Label = Annotated[str, Field(min_length=1, max_length=limits.NAME_BYTES)]


class Head(BaseModel, frozen=True):
    """What a list shows of a pushed thread, and the tips of its two chains."""

    turns: _Commit
    files: _Commit | None = None
    name: _Label | None = None
    preview: str = Field(max_length=limits.PREVIEW_CHARS)
    turn_count: int = Field(ge=0, le=limits.REMOTE_COMMITS)
    forked_from_id: _ThreadId | None = None
    family_id: _ThreadId
    created_at_ms: _Time
    updated_at_ms: _Time
    cwd: str  # from the project's root


class Shot(BaseModel, frozen=True):
    """The message of a snapshot's commit, whose tree is the snapshot itself."""

    turn: _Label
    moment: Literal["start", "end"]
    model: _Label  # `provider/model`, for blame
    agent_only: bool | None = None  # these two are as in `FilesSeen`
    merged_from: _Label | None = None


class Link(NamedTuple):
    """One commit of the turns' chain: a turn, or a record that stands between two."""

    turn_id: str | None
    data: bytes
    place: tuple[str, int] | None  # the thread and the record with which it ends, in this home


class Change(NamedTuple):
    """One version of a file in the snapshots."""

    path: str
    blob: Blob


def damaged(what: str) -> Refusal:
    return Refusal("remote-failed", f"the remote's thread is refused, because {what}")


# Writing


def links_of(history: Iterable[StoredTurn], roots: Sequence[str]) -> Iterator[Link]:
    """Encode a history, with paths from the project's root, and without its instructions.

    Those come from the sender's config and files, and the next model is told its own.
    """
    relative = partial(_relative, sorted(roots, key=len, reverse=True))
    commands: set[str] = set()
    for turn in history:
        kept = [record for record in turn.records if _goes(record.body, commands)]
        rows = [
            {
                "at_ms": r.at_ms,
                "type": TYPES[type(r.body)],
                "payload": _brief(_moved(r.body, relative)),
            }
            for r in kept
        ]
        groups = [rows] if turn.id else [[row] for row in rows]  # more may follow those
        for group in groups:
            place = (turn.holder_id, turn.seq) if group is groups[-1] else None
            yield Link(turn.id, jsontext.dumps({"id": turn.id, "records": group}), place)


def _goes(body: Body, commands: set[str]) -> bool:
    """Whether a record is pushed. `commands` collects those of the history so far."""
    match body:
        case ItemDone(item=CommandRun() as run):
            commands.add(run.key)
        case CommandUpdated(item=run):  # its turn may have been taken back while it ran
            return run.key in commands
        case Context(topic=topic):
            return not topic
    return True


def commit_turns(git: Git, links: Sequence[Link]) -> list[str]:
    return _chain(git, [_data(b"turn") + _file(_TURN_FILE, link.data) for link in links], ())


def commit_files(
    git: Git, shots: dict[Shot, str], without: Collection[str] = (), after: str | None = None
) -> str | None:
    """Commit snapshots, less some paths, and return the tip of their chain."""
    quoted = ("".join(f"\\{byte:03o}" for byte in os.fsencode(path)) for path in sorted(without))
    deletions = "".join(f'D "{path}"\n' for path in quoted)
    bodies = [
        _data(shot.model_dump_json(exclude_none=True).encode())
        + f'M 040000 {tree} ""\n{deletions}'.encode()
        for shot, tree in shots.items()
    ]
    return [after, *_chain(git, bodies, [after] if after else [])][-1]


def commit_head(git: Git, head: Head, before: str | None) -> str:
    body = _data(b"thread") + b"deleteall\n" + _file(_HEAD_FILE, head.model_dump_json().encode())
    return _chain(git, [body], list(filter(None, (before, head.turns, head.files))))[0]


def _chain(git: Git, bodies: Sequence[bytes], parents: Sequence[str]) -> list[str]:
    """Commit each message and its files. A ref names the last, so that no fetch brings them."""
    start = f"commit refs/made/{os.urandom(8).hex()}\nmark :1\n"
    start += "committer threadfork <threadfork@localhost> 0 +0000\n"
    first = "".join(f"{'merge' if n else 'from'} {each}\n" for n, each in enumerate(parents))
    script = []
    for number, body in enumerate(bodies):
        message, _, files = body.partition(b"\0")
        script += [
            start.encode(),
            message,
            b"" if number else first.encode(),
            files,
            b"\nget-mark :1\n",
        ]
    return git.line("fast-import", "--quiet", stdin=b"".join(script)).split() if bodies else []


def _data(message: bytes) -> bytes:
    return b"data %d\n%b\n\0" % (len(message), message)


def _file(name: str, data: bytes) -> bytes:
    return b"M 100644 inline %b\ndata %d\n%b\n" % (name.encode(), len(data), data)


def _brief(value: Any) -> object:
    """Leave out each field that has its default, so that a new field changes no commit."""
    if isinstance(value, tuple):
        return list(map(_brief, value))
    kind: type = type(value)
    if not is_dataclass(value):
        return value
    pairs = ((name, default, getattr(value, name)) for name, default in _defaults(kind))
    return {name: _brief(own) for name, default, own in pairs if own != default}


@cache
def _defaults(kind: type) -> list[tuple[str, object]]:
    return [
        (
            f.name,
            MISSING
            if f.name == "type"
            else f.default_factory()
            if callable(f.default_factory)
            else f.default,
        )
        for f in fields(kind)
    ]


def _moved(body: Body, move: Callable[[str], str]) -> Body:
    """Change the paths that clients show of an action. No note speaks as the developer's."""
    match body:
        case Context(entry=Message(role="developer") as note):
            return replace(body, entry=replace(note, role="user"), blob_bytes=0)
        case Context():
            return replace(body, blob_bytes=0)
        case ItemDone(item=CommandRun() as run) | CommandUpdated(item=run):
            return replace(body, item=replace(run, cwd=move(run.cwd)))
        case ItemDone(item=ImageView() as view):
            return replace(body, item=replace(view, path=move(view.path)))
        case ItemDone(item=FileChange() as change):
            edits = (
                replace(edit, path=move(edit.path), moved_to=edit.moved_to and move(edit.moved_to))
                for edit in change.edits
            )
            return replace(body, item=replace(change, edits=tuple(edits)))
    return body


def _relative(roots: Sequence[str], path: str) -> str:
    root = next((each for each in roots if f"{path}/".startswith(f"{each}/")), None)
    return path if root is None else f".{path[len(root) :]}"


def _absolute(root: str, path: str) -> str:
    is_inside = f"{path}/".startswith("./") and ".." not in path.split("/")
    return root + path[1:] if is_inside else path


# Reading


def read_head(git: Git, commit: str) -> Head:
    [data] = _files(git, [commit], _HEAD_FILE, limits.REMOTE_HEAD_BYTES)
    try:
        return Head.model_validate_json(data)
    except ValueError:
        raise damaged(f"its {_HEAD_FILE} is not valid") from None


def turn_commits(git: Git, head: Head) -> list[str]:
    return [line.split()[0] for line in _log(git, head.turns)]


def read_shots(git: Git, tip: str | None) -> dict[Shot, str]:
    """Read a chain of snapshots: the tree of each, oldest first."""
    try:
        rows = [line.split(" ", 2) for line in _log(git, tip)] if tip else []
        return {Shot.model_validate_json(message): tree for _, tree, message in rows}
    except ValueError:
        raise damaged("a snapshot's message is not valid") from None


def read_turns(git: Git, commits: Sequence[str], root: str) -> Iterator[list[NewRecord]]:
    """Yield the checked records of each commit, with paths in the project at `root`."""
    for data in _files(git, commits, _TURN_FILE, limits.IMPORT_LINE_BYTES):
        try:
            turn = jsontext.loads(data)
            turn_id = turn["id"]
            if not (turn_id is None or re.fullmatch(r"[\w.:-]{1,128}", turn_id)):
                raise ValueError("its id is not valid")
            records = [checked_record(record, turn_id) for record in turn["records"]]
            counts = (n for r in records for usage in _usage_in(r.body) for n in astuple(usage))
            if not all(0 <= each < _MOST_COUNTED for each in counts):
                raise ValueError("a count of tokens is out of range")
        except (LookupError, TypeError, ValueError, AttributeError, Refusal) as error:
            raise damaged(f"a turn is not valid ({' '.join(str(error).split())[:200]})") from None
        records = [
            replace(record, body=_moved(record.body, partial(_absolute, root)))
            for record in records
            if not (isinstance(record.body, Context) and record.body.topic)
        ]
        yield whole_turn(records) if turn_id else records


def _usage_in(body: Body) -> list[Usage]:
    match body:
        case TokensUsed(last, total):
            return [last, total]
        case Compacted():
            return [*_usage_in(body.tokens), Usage(body.tokens_before), body.spent or Usage()]
    return []


def changes_in(git: Git, snapshots: Iterable[str], known: Iterable[str] = ()) -> list[Change]:
    """List every version of a file in some trees, but for those in the `known` ones.

    git cannot do this: a few small trees that name each other many times would fill its memory.
    """
    seen, left = set[Change](), limits.REMOTE_LISTING_BYTES

    def new_in(tops: Iterable[str]) -> Iterator[Change]:
        nonlocal left
        waiting = [("", tree) for tree in set(tops)]
        while waiting:
            prefix, tree = waiting.pop()
            if len(listing := b"".join(islice(reader.read(Blob("", tree)), _TREE_MIB))) > left:
                raise _too_many_files()
            for name, blob in _checked_entries(listing, tree):
                if (change := Change(prefix + name, blob)) not in seen:
                    seen.add(change)
                    if (left := left - len(change.path) - _ENTRY_BYTES) < 0:
                        raise _too_many_files()
                    if blob.mode == trees.FOLDER:
                        waiting.append((f"{change.path}/", blob.id))
                    else:
                        yield change

    with trees.blob_reader(git) as reader:
        deque(new_in(known), 0)
        return list(new_in(snapshots))


def _checked_entries(listing: bytes, tree: str) -> list[tuple[str, Blob]]:
    """Parse a tree that names each file once, inside itself. Not every fetch checks that."""
    entries = list(trees.entries_of(listing, tree))
    size = sum(
        len(blob.mode) + len(os.fsencode(name)) + 2 + len(tree) // 2 for name, blob in entries
    )
    if (
        size != len(listing)
        or len(dict(entries)) != len(entries)
        or any(_NO_NAME.fullmatch(_UNSEEN.sub("", name)) for name, _ in entries)
        or any(blob.mode not in (trees.FOLDER, *_FILE_MODES) for _, blob in entries)
    ):
        raise damaged("a snapshot has a file's name twice, or one such as `..` or `.git`")
    return entries


def _too_many_files() -> Refusal:
    return Refusal("too-large", "the thread's snapshots hold too many files; push it without them")


def sizes_of(git: Git, names: Sequence[str]) -> list[int]:
    """Return the size of each of these blobs, or -1 for any other name."""
    asked = "".join(f"{name}\n" for name in names).encode()
    said = git.line(
        "cat-file", "--buffer", "--batch-check=%(objecttype) %(objectsize)", stdin=asked
    )
    return [int(line[5:]) if line.startswith("blob ") else -1 for line in said.splitlines()]


def _log(git: Git, tip: str) -> list[str]:
    flags = (
        "--first-parent",
        f"--max-count={limits.REMOTE_COMMITS + 1}",
        "--format=%H %T %<(2000,trunc)%s",
    )
    found = git.attempt("log", *flags, f"{tip}^{{commit}}", "--")
    lines = found.stdout.decode(errors="replace").split("\n")[:-1]
    if found.returncode or len(lines) > limits.REMOTE_COMMITS:
        raise damaged(
            f"a chain of its commits is missing, or is over {limits.REMOTE_COMMITS:,} long"
        )
    return lines[::-1]


def _files(git: Git, commits: Sequence[str], name: str, most: int) -> Iterator[bytes]:
    names = [f"{commit}:{name}" for commit in commits]
    sizes = sizes_of(git, names)
    if not all(0 <= size <= most for size in sizes) or sum(sizes) > limits.REMOTE_BYTES:
        raise damaged(f"a {name} is missing or too large")
    with trees.blob_reader(git) as reader:
        for each in names:
            yield b"".join(reader.read(Blob("", each)))
