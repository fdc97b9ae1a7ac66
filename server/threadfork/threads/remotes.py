"""What a push and a pull share, and the two small jobs on a remote: list and delete. Blocking."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from anyio import from_thread

from threadfork.history.records import FilesSeen
from threadfork.refusal import Refusal
from threadfork.snapshots.blame import trees_of
from threadfork.snapshots.folder import SHA256_SUFFIX, Folder
from threadfork.snapshots.listing import list_work
from threadfork.snapshots.store import SnapshotStore, open_store, stores_in, unlocked_store
from threadfork.store.queries import ThreadInfo
from threadfork.system import git
from threadfork.system.git import Git, joined
from threadfork.threads.services import Services
from threadfork.transfer.remotes import layout
from threadfork.transfer.remotes.connection import Remote
from threadfork.transfer.remotes.layout import Head, Link, Shot
from threadfork.transfer.values import derived_id

_NO_PROJECT = "remotes"  # the store that lends its scratch folder when no files are wanted


@dataclass(frozen=True, slots=True)
class Local:
    """One of this home's threads, as the commits that a push would make of it."""

    info: ThreadInfo
    links: list[Link]
    commits: list[str]  # one for each link
    shots: dict[Shot, str]
    warnings: list[str]


def project_at(services: Services, cwd: str) -> Folder:
    root = services.configurer.config({}, None).workspaces.root
    return services.workspaces.folder_around(cwd, root)


@contextmanager
def connected(
    services: Services,
    given: str | None,
    folder: Folder,
    *,
    with_files: bool,
    is_push: bool = False,
) -> Iterator[tuple[Remote, SnapshotStore]]:
    """List a remote, and make its scratch repository in the home, where no command can write."""
    home, default = services.workspaces.home, services.configurer.source.load().remote.default
    if given is None and default is None:
        advice = "name a git URL, a path or one of the project's remotes, or set `remote.default`"
        raise Refusal("invalid-input", f"there is no remote to use: {advice}")
    if not git.is_installed():
        raise Refusal("git-missing", "this needs git, which is not on the PATH")
    with open_store(home, folder.store if with_files else _NO_PROJECT) as store:
        remote = Remote(
            (default or "") if given is None else given,
            folder.root,
            folder.repository,
            store.spare_path(),
            from_thread.check_cancelled,
            is_push=is_push,
        )
        is_sha256 = folder.store.endswith(SHA256_SUFFIX)
        # A project that has moved has its older snapshots in another store.
        names = [
            n for n in stores_in(home) if with_files and n.endswith(SHA256_SUFFIX) == is_sha256
        ]
        remote.begin([unlocked_store(home, name).objects for name in names], is_sha256=is_sha256)
        yield remote, store


def read_local(services: Services, remote: Remote, info: ThreadInfo, root: Path | None) -> Local:
    """Commit a thread's ended turns in the scratch repository, and find their snapshots."""
    history = services.store.stored_history(info.id)
    turns = list(history)
    warnings = [f"The history has a gap: {gap.message}" for gap in history.gaps]
    if turns and info.summary.open_turn_id and turns[-1].id == info.summary.open_turn_id:
        turns.pop()
        warnings.append("A turn is still running, and is left out.")
    ends = {(turn.holder_id, turn.id): (at, turn.seq) for at, turn in enumerate(turns)}
    sightings = services.store.sightings(list({turn.holder_id for turn in turns}))
    own = [s for s in sightings if s.seq <= ends.get((s.header.id, s.turn_id), (0, 0))[1]]
    own.sort(key=lambda seen: (ends[seen.header.id, seen.turn_id][0], not seen.is_start))
    roots = {seen.repository.removesuffix("/.git") for seen in own}
    roots.update(path for w in services.workspaces.all() for path in (w.path, w.source_path))
    links = list(layout.links_of(turns, [*roots, str(root or info.brief_settings.cwd)]))
    known = trees_of(remote.git, {seen.tree for seen in own})
    # Only a rewrite's copies, which are older than their thread, can have that mark.
    copied = [s.turn_id for s in own if s.at_ms < s.header.created_at_ms]
    marked = services.store.turn_records(
        info.id, copied, lambda r: isinstance(r.body, FilesSeen) and bool(r.body.agent_only)
    )
    shots = {
        Shot(
            turn=s.turn_id,
            moment="start" if s.is_start else "end",
            model=s.model,
            agent_only=bool(marked.get(s.turn_id)) or None,
            merged_from=s.merged_from,
        ): s.tree
        for s in own
        if s.tree in known
    }
    return Local(info, links, layout.commit_turns(remote.git, links), shots, warnings)


def git_at(store: SnapshotStore, folder: Folder) -> Git:
    """Return a git that reads a folder's attributes and ignore rules, also outside a repository."""
    return folder.repository.git if folder.repository else store.at(folder.root)


def unshared(store: SnapshotStore, folder: Folder, paths: Collection[str]) -> set[str]:
    """Return the files that git filters, and the nested repositories that hold any of the paths.

    Neither is pushed. A snapshot has a filtered file, such as git-crypt's, as plain text.
    """
    its_git = git_at(store, folder)
    work = list_work(folder.root, None if folder.repository else its_git, folder.skip)
    nested = (*filter(None, work.repositories), *(f"{path}/" for path in work.hollow))
    found = {prefix[:-1] for prefix in nested if any(path.startswith(prefix) for path in paths)}
    outer = joined(path for path in paths if not path.startswith(nested))
    said = its_git.fields("check-attr", "-z", "--stdin", "filter", stdin=outer)
    filters = zip(said[::3], said[2::3], strict=True)
    return found | {path for path, name in filters if name not in ("unspecified", "unset")}


def ids_for(thread_id: str, side: str) -> Iterator[str]:
    """Yield a thread's id, and then those of the forks that it gets each time two sides part."""
    yield thread_id
    yield from (derived_id(thread_id, side, number) for number in count(1))


def begins(chain: Sequence[str], longer: Sequence[str]) -> bool:
    """Whether one chain of commits is the start of another, or all of it."""
    return not chain or longer[len(chain) - 1 : len(chain)] == chain[-1:]


def not_on(remote: Remote, thread_id: str) -> Refusal:
    advice = "; it has threads of a later layout, so upgrade threadfork" * remote.has_later_layout
    return Refusal("thread-not-found", f"{remote.shown} has no thread {thread_id}{advice}")


def list_threads(
    services: Services, given: str | None, cwd: str
) -> tuple[dict[str, Head], list[str]]:
    """Return a remote's threads, the last changed first, and warnings about those left out."""
    folder = project_at(services, cwd)
    with connected(services, given, folder, with_files=False) as (remote, _):
        found = {}
        for thread_id, commit in remote.fetch(remote.threads, heads_only=True).items():
            with suppress(Refusal):
                found[thread_id] = layout.read_head(remote.git, commit)
        warnings = [f"Thread {each} is damaged." for each in remote.threads if each not in found]
        warnings += ["Some threads need a later threadfork."] * remote.has_later_layout
    return dict(sorted(found.items(), key=lambda pair: -pair[1].updated_at_ms)), warnings


def delete_thread(services: Services, given: str | None, thread_id: str, cwd: str) -> None:
    folder = project_at(services, cwd)
    with connected(services, given, folder, with_files=False, is_push=True) as (remote, _):
        if thread_id not in remote.threads:
            raise not_on(remote, thread_id)
        for ref in remote.refs:
            if ref.endswith(f"/threadfork-threads/v1/{thread_id}"):
                remote.push("", ref)
