"""Finds a workspace's source again, after its folder was renamed or moved."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from threadfork.snapshots.folder import pointer, repository_at
from threadfork.workspaces import commits
from threadfork.workspaces.registry import Registration, fingerprint


def followed(entry: Registration) -> Registration:
    """Return the entry with its source's present path. It is unchanged if that is not found."""
    if entry.workspace.status == "removed":
        return entry
    source = entry.source
    if not entry.is_fork_of_a_workspace and _may_have_moved(entry):  # a workspace never moves
        places = dict.fromkeys(Path(os.path.realpath(place)) for place in _places(entry))
        found = [place for place in places if _is_the_same_folder(place, entry)]
        # After a move to another disk only git can tell, and only if no copy says the same.
        if not (found or source.is_dir()):
            found = [place for place in places if _lists_the_worktree(place, entry)]
        source = found[0] if len(found) == 1 else source
    if entry.repository and (source != entry.source or not os.path.isdir(entry.repository)):
        if (repository := repository_at(source)) is None:
            return entry
        entry = replace(entry, repository=str(repository.common_dir))
    if source == entry.source:
        return entry
    workspace = replace(entry.workspace, source_path=str(source))
    return replace(entry, workspace=workspace, fingerprint=fingerprint(source))


def repair_worktree(entry: Registration) -> None:
    """Point a worktree at its repository's new place, as `git worktree repair` would."""
    link = entry.path / ".git"
    if link.is_file() and (own := commits.worktree_entry(entry)):
        link.write_bytes(b"gitdir: %b\n" % bytes(own))


def _may_have_moved(entry: Registration) -> bool:
    now = fingerprint(entry.source)
    return now is None or (entry.fingerprint is not None and now != entry.fingerprint)


def _places(entry: Registration) -> Iterator[Path]:
    """Yield where the source may be: where git says, beside its old place, or around our cwd."""
    own = repository_at(entry.path)
    for common in filter(None, (str(own.common_dir) if own else None, entry.repository)):
        yield Path(common).parent
        links = map(pointer, Path(common).glob("worktrees/*/gitdir"))
        yield from (link.parent for link in links if link)
    with suppress(OSError):
        yield from (Path.cwd(), *Path.cwd().parents)
    with suppress(OSError):
        renamed = next(p for p in (entry.source, *entry.source.parents) if p.parent.is_dir())
        rest = entry.source.relative_to(renamed)
        yield from (sibling / rest for sibling in renamed.parent.iterdir())


def _is_the_same_folder(place: Path, entry: Registration) -> bool:
    """Compare fingerprints, and then contents, because some file systems reuse an inode at once."""
    if not entry.fingerprint or fingerprint(place) != entry.fingerprint:
        return False
    repository = repository_at(place)
    if repository and entry.workspace.branch:
        return commits.worktree_entry(entry, repository.common_dir) is not None
    with suppress(OSError):
        names = set(os.listdir(entry.path))
        return 2 * len(names.intersection(os.listdir(place))) >= len(names)
    return False


def _lists_the_worktree(place: Path, entry: Registration) -> bool:
    was_main = entry.repository == str(entry.source / ".git")
    with suppress(OSError):
        return was_main and commits.worktree_entry(entry, place / ".git") is not None
    return False
