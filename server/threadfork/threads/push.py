"""Pushes a thread to a git remote: its history, its snapshots, and nothing else."""

import os
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, takewhile
from pathlib import Path
from typing import Literal

from threadfork import limits
from threadfork.history.operations import Operation
from threadfork.history.records import ItemDone
from threadfork.history.redaction import MARK, Redaction
from threadfork.refusal import Refusal
from threadfork.snapshots import trees
from threadfork.snapshots.blame import trees_of
from threadfork.snapshots.folder import Folder, path_key
from threadfork.snapshots.reversal import start_of
from threadfork.snapshots.store import SnapshotStore
from threadfork.store.queries import no_rollout
from threadfork.system import copying, disk
from threadfork.system.git import joined, split
from threadfork.threads.blocking import blocking
from threadfork.threads.diffs import folder_of, read_turns
from threadfork.threads.remotes import (
    Local,
    begins,
    connected,
    git_at,
    ids_for,
    project_at,
    read_local,
    unshared,
)
from threadfork.threads.rewrite import Outcome, RewriteRequest
from threadfork.threads.services import Services
from threadfork.threads.turn_changes import TurnChanges
from threadfork.threads.workspace_paths import chain_of
from threadfork.transfer.remotes import layout
from threadfork.transfer.remotes.connection import BRANCHES, HIDDEN, Remote
from threadfork.transfer.remotes.layout import Change, Head, Shot
from threadfork.transfer.remotes.secrets import (
    Secret,
    SecretsFound,
    own_secrets,
    secrets_in,
    words_of,
)
from threadfork.workspaces.workspace import naming, too_many

_WITHHELD = "these stay here, since git ignores or filters them, or they are in a nested repository"

_UNCREDITED = "for blame to know who wrote their lines after a pull, push these threads too"


@dataclass(frozen=True, slots=True)
class PushRequest:
    thread_id: str
    remote: str | None
    files: bool = True
    allow_secrets: bool = False
    redact: bool = False
    branch: bool = False
    dry_run: bool = False


@dataclass(frozen=True, slots=True)
class Pushed:
    """What went to the remote, or would go."""

    status: Literal["pushed", "unchanged", "diverged"]
    thread_id: str  # on the remote
    url: str
    is_first: bool  # of this home's pushes to that remote
    warnings: list[str]
    turns: int = 0
    files: Sequence[str] = ()
    untracked: Sequence[str] = ()


async def push(
    services: Services,
    request: PushRequest,
    rewrite: Callable[[RewriteRequest], Awaitable[Outcome]],
) -> Pushed:
    """Push the thread, or with `redact` a copy that `rewrite` makes without its secrets."""
    if request.redact and request.allow_secrets:
        raise Refusal("conflicting-params", "a push can redact secrets or allow them, but not both")
    try:
        return await blocking(_push, services, request)
    except SecretsFound as found:
        if not request.redact:
            raise
        secrets = found.values
    if request.dry_run:  # the copy would have the same turns and paths
        listed = await blocking(_push, services, replace(request, allow_secrets=True))
        files, untracked = Redaction(secrets).value((listed.files, listed.untracked))
        return replace(listed, files=files, untracked=untracked)
    copy = (await rewrite(RewriteRequest(request.thread_id, redact=secrets))).view
    assert copy
    return await blocking(_push, services, replace(request, thread_id=copy.info.id))


def _push(services: Services, request: PushRequest) -> Pushed:
    if (info := services.store.info(request.thread_id)) is None:
        raise no_rollout(request.thread_id)
    try:
        folder, has_folder = folder_of(services, info.id).folder, True
    except Refusal:  # as for a thread that was imported from another machine
        folder, has_folder = project_at(services, os.getcwd()), False
    wants_files = request.files and has_folder
    link = connected(services, request.remote, folder, with_files=wants_files, is_push=True)
    with link as (remote, store):
        local = read_local(services, remote, info, folder.root if has_folder else None)
        if not any(link.turn_id for link in local.links):
            raise Refusal("thread-not-materialized", f"thread {info.id} has no ended turn to push")
        if request.files and not has_folder:
            local.warnings.append("The thread's folder is gone, so no files go with it.")
        local = replace(local, shots=_without_other_threads(services, store, local))
        return _Push(services, request, remote, store, folder, local).run()


def _without_other_threads(
    services: Services, store: SnapshotStore, local: Local
) -> dict[Shot, str]:
    """Return the snapshots, with each picked turn's change made on the snapshot before it.

    As they are stored, a picked turn's hold all the files of the thread that it came from.
    """
    marked = [shot.turn for shot in local.shots if shot.agent_only]
    records = services.store.turn_records(local.info.id, marked)
    picked = {t for t in marked if any(isinstance(r.body, ItemDone) for r in records[t])}
    shots: dict[Shot, str] = {}
    for turn_id, group in groupby(local.shots.items(), lambda pair: pair[0].turn):
        own = dict(group)
        if turn_id in picked:  # and not a summary, which has no actions
            pair, last = list(own.values()), next(reversed(shots.values()), None)
            if not last or len(trees_of(store.git, {*pair, last})) < len({*pair, last}):
                continue
            merged = trees.three_way(store, None, pair[0], last, pair[-1])
            own = {shot: last if shot.moment == "start" else merged.tree for shot in own}
        shots |= own
    return shots


def _is_agents_work(services: Services, store: SnapshotStore, merge: Operation) -> bool:
    """Whether a merge brought just what the agent is known to have done in the fork's turns."""
    with suppress(Refusal):  # the fork is deleted
        if merge.files and (fork_id := merge.workspace_id):
            place, turn_ids = folder_of(services, fork_id), merge.merged_turn_ids[::-1]
            turns = read_turns(services, fork_id, place, turn_ids, holding=True)
            snapshots = services.workspaces.snapshots
            changes = TurnChanges(snapshots, store, place.folder, turns, is_rewind=False)
            without = start_of(store, place.folder, merge.files.after, changes.steps)
            return without == (merge.files.before, set()) and not changes.may_be_users
    return False


class _Push:
    """One push, from the first look at the remote's threads to the moving of the ref."""

    def __init__(
        self,
        services: Services,
        request: PushRequest,
        remote: Remote,
        store: SnapshotStore,
        folder: Folder,
        local: Local,
    ) -> None:
        self._services, self._request, self._remote, self._local = services, request, remote, local
        self._git, self._store, self._folder = remote.git, store, folder
        self._marker = services.workspaces.home / "remotes" / path_key(Path(remote.shown))
        self._project_git = git_at(store, folder)
        self._withheld = self._staying(store) if local.shots else set()

    def run(self) -> Pushed:
        local, remote = self._local, self._remote
        layout.commit_files(self._git, local.shots, self._withheld)  # so that no fetch brings them
        heads = remote.fetch(self._related_ids())
        target, old, theirs = self._target(heads)
        warnings = [*local.warnings, *naming(_WITHHELD, self._withheld)]
        result = Pushed("unchanged", target, remote.shown, not self._marker.exists(), warnings)
        if len(theirs) > len(local.commits):
            warnings.append("The remote has later turns of this thread; pull it to get them.")
            return result
        head = self._head(target, old, self._new_shots(old, warnings))
        if old and (old.turns, old.files, old.name) == (head.turns, head.files, head.name):
            return result
        result = self._checked(result, head, heads.values())
        if not self._request.dry_run:
            ref = (
                remote.threads.get(target)
                or f"{BRANCHES if self._request.branch else HIDDEN}{target}"
            )
            remote.push(layout.commit_head(self._git, head, heads.get(target)), ref)
            with suppress(OSError):
                disk.create(self._marker, b"")
        return replace(result, status="pushed" if target == local.info.id else "diverged")

    def _staying(self, store: SnapshotStore) -> set[str]:
        """Return what must stay here of the snapshots, such as a file that is ignored by now."""
        workspaces, root = self._services.workspaces, self._folder.root
        paths = {each.path for each in layout.changes_in(self._git, self._local.shots.values())}
        found = unshared(store, self._folder, paths)
        # A turn in a workspace may have taken a filter out of its `.gitattributes`.
        for first in chain_of(self._local.info.brief_settings, workspaces)[:1]:
            if os.path.isdir(first.source_path):
                found |= unshared(store, project_at(self._services, first.source_path), paths)
        folders = copying.Folders(root)
        rest = (path for path in paths if found.isdisjoint((path, *copying.parents(path))))
        asked = joined(f"./{path}" for path in rest if not _is_behind_link(folders, root, path))
        ignored = self._project_git.run("check-ignore", "-z", "--stdin", stdin=asked, accept=(0, 1))
        return found | {path.removeprefix("./") for path in split(ignored.stdout)}

    def _related_ids(self) -> list[str]:
        """The remote's copies of the thread, and its nearest relatives, whose turns it shares."""
        info, there = self._local.info, self._remote.threads
        header = info.summary.header
        copies = list(takewhile(there.__contains__, ids_for(info.id, "pushed")))
        family = (header.forked_from_id, *self._services.store.family_ids(header.family_id))
        others = dict.fromkeys(
            each for each in family if each and each in there and each not in copies
        )
        return [*copies, *islice(others, limits.REMOTE_RELATIVES)]

    def _target(self, heads: dict[str, str]) -> tuple[str, Head | None, list[str]]:
        """Find the remote thread that ours goes on from or is part of, or else a free id."""
        ours = self._local.commits
        for thread_id in ids_for(self._local.info.id, "pushed"):
            if thread_id not in heads:
                break
            head = layout.read_head(self._git, heads[thread_id])
            theirs = layout.turn_commits(self._git, head)
            if begins(theirs, ours) or begins(ours, theirs):
                return thread_id, head, theirs
        return thread_id, None, []

    def _new_shots(self, old: Head | None, warnings: list[str]) -> dict[Shot, str]:
        """Return the snapshots that the remote's thread lacks.

        A merged fork stays here, so blame may credit its lines to the merge's summary turn. That
        turn is marked for it, unless the user may have written some of them.
        """
        services, store, local = self._services, self._services.store, self._local
        sent = layout.read_shots(self._git, old.files if old else None)
        there = {(shot.turn, shot.moment) for shot in sent}
        shots = {s: tree for s, tree in local.shots.items() if (s.turn, s.moment) not in there}
        forks = {shot.turn: shot.merged_from for shot in shots if shot.merged_from}
        logs = chain.from_iterable(map(store.operations.of, set(forks.values())))
        merges = {op.summary.id: op for op in logs if op.summary and op.summary.id in forks}
        marked = {t for t, op in merges.items() if _is_agents_work(services, self._store, op)}
        unknown = {fork for turn, fork in forks.items() if turn not in marked and store.info(fork)}
        warnings += naming(_UNCREDITED, unknown - self._remote.threads.keys())
        return {
            shot.model_copy(update={"agent_only": True}) if shot.turn in marked else shot: tree
            for shot, tree in shots.items()
        }

    def _head(self, target: str, old: Head | None, shots: dict[Shot, str]) -> Head:
        local, info, root = self._local, self._local.info, self._folder.root
        header, cwd = info.summary.header, Path(os.path.realpath(info.brief_settings.cwd))
        return Head(
            turns=local.commits[-1],
            files=layout.commit_files(self._git, shots, self._withheld, old.files if old else None),
            name=info.summary.name or (old.name if old else None),
            preview=info.preview,
            turn_count=sum(bool(link.turn_id) for link in local.links),
            forked_from_id=header.forked_from_id if target == info.id else info.id,
            family_id=header.family_id,
            created_at_ms=header.created_at_ms,
            updated_at_ms=info.summary.updated_at_ms,
            cwd=str(cwd.relative_to(root)) if cwd.is_relative_to(root) else ".",
        )

    def _checked(self, result: Pushed, head: Head, known: Collection[str]) -> Pushed:
        """Add what is new to the remote to the result, and refuse it if that holds a secret."""
        local = self._local
        new = set(self._git.line("rev-list", head.turns, "--not", *known, "--").split())
        tips = (head.files, *(layout.read_head(self._git, each).files for each in known))
        ours, *theirs = (layout.read_shots(self._git, tip).values() for tip in tips)
        changes = layout.changes_in(self._git, ours, chain.from_iterable(theirs))
        paths = sorted({change.path for change in changes})
        if not self._request.allow_secrets:
            self._refuse_secrets(new, head, changes)
        pairs = zip(local.links, local.commits, strict=True)
        return replace(
            result,
            turns=sum(bool(link.turn_id) for link, commit in pairs if commit in new),
            files=paths[: limits.WORKSPACE_CHANGES],
            untracked=self._untracked(paths)[: limits.WORKSPACE_CHANGES],
            warnings=result.warnings + too_many(paths, "files"),
        )

    def _untracked(self, paths: Sequence[str]) -> list[str]:
        if not (paths and self._folder.repository):
            return list(paths)
        tracked = set(self._project_git.fields("ls-files", "-z"))
        return [path for path in paths if path not in tracked]

    def _refuse_secrets(self, new: set[str], head: Head, changes: Sequence[Change]) -> None:
        own = own_secrets(self._services.configurer.config({}, None, str(self._folder.root)))
        found = [
            (place, secret)
            for place, text in self._texts(new, head)
            for secret in secrets_in(text, own)
        ]
        public = self._public_blobs() if changes else set()
        private = [each for each in changes if each.blob.id not in public]
        names = os.fsencode("\n".join({each.path for each in private}))
        found += (("a file's name", secret) for secret in secrets_in(names, own))
        with trees.blob_reader(self._git) as reader:
            for path, blob in {each.blob.id: each for each in private}.values():
                secrets = secrets_in(b"".join(reader.read(blob)), own)
                found += ((f"{path}:{secret.line}", secret) for secret in secrets)
        if found:
            raise _refusal_for(found)

    def _texts(self, new: set[str], head: Head) -> Iterator[tuple[str, bytes]]:
        """Yield the words that are new to the remote, each with its place in the thread."""
        yield "the thread's name", (head.name or "").encode()
        number = 0
        for link, commit in zip(self._local.links, self._local.commits, strict=True):
            number += bool(link.turn_id)
            place = f"turn {number} ({link.turn_id})" if link.turn_id else f"after turn {number}"
            if commit in new:
                yield place, words_of(link.data)

    def _public_blobs(self) -> set[str]:
        """The files on the remote's own branches. To push one of those again leaks nothing."""
        if not self._folder.repository:
            return set()
        git = self._project_git
        tips = {tip for ref, tip in self._remote.refs.items() if ref.startswith("refs/heads/")}
        name = self._request.remote or ""
        if git.attempt("config", "--", f"remote.{name}.url").stdout.strip() == os.fsencode(
            self._remote.url
        ):  # its branches may have moved on since they were fetched
            listed = git.line("for-each-ref", "--format=%(objectname)", f"refs/remotes/{name}/")
            tips.update(listed.split())
        tops = "".join(f"{tree}\n" for tree in trees_of(git, tips).values()).encode()
        flags = ("--objects", "--no-object-names", "--missing=allow-any", "--stdin")
        return set(git.line("rev-list", *flags, stdin=tops).split())


def _is_behind_link(folders: copying.Folders, root: Path, path: str) -> bool:
    """Whether one of a path's folders has become a link, which git refuses to look behind."""
    return not folders.lead_to(path) and any((root / p).is_symlink() for p in copying.parents(path))


def _refusal_for(found: Sequence[tuple[str, Secret]]) -> SecretsFound:
    values = list(dict.fromkeys(secret.value for _, secret in found))
    places = list(dict.fromkeys(f"{place}: {secret.kind}" for place, secret in found))
    listed = places[: limits.WORKSPACE_PATHS_NAMED]
    listed += [f"and {len(places) - len(listed):,} more"] * (len(places) > len(listed))
    message = "nothing was pushed, because these seem to be secrets:\n  " + ";\n  ".join(listed)
    for value in values:  # a file's name may hold one too
        message = message.replace(value, MARK)
    advice = (
        "`--redact` (`redact`) pushes a copy of the thread in which they are redacted. A file that "
        "git ignores stays here. If they are no secrets, pass `--allow-secrets` (`allowSecrets`)"
    )
    return SecretsFound(f"{message}.\n{advice}", values)
