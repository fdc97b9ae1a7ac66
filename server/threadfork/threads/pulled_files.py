"""`PulledFiles`: checks a pulled thread's snapshots, and puts its work in a workspace. Blocking."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from threadfork import limits
from threadfork.history.records import FilesSeen, Header, NewRecord
from threadfork.history.settings import Settings
from threadfork.snapshots import trees, writing
from threadfork.snapshots.blame import trees_of
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.listing import GITLINK
from threadfork.snapshots.reversal import Step, plan_reversal
from threadfork.snapshots.service import Snapshot
from threadfork.snapshots.store import SnapshotStore
from threadfork.system import copying
from threadfork.system.git import Git
from threadfork.threads import forking
from threadfork.threads.diffs import folder_of
from threadfork.threads.remotes import unshared
from threadfork.threads.services import Services
from threadfork.threads.workspace_paths import moved_into
from threadfork.transfer.remotes import layout
from threadfork.transfer.remotes.layout import Change, Shot
from threadfork.workspaces.bases import Base
from threadfork.workspaces.workspace import Workspace, naming

_UNSAFE = "these links lead out of the project, or are nested repositories, and are left out"
_IN_A_FORK = "the turns are in a fork, since"
_LINK_BYTES = 4096


class PulledFiles:
    """The snapshots of a fetched thread. Its *work* is the change from a `base` to a `tree`.

    Merges here use no attributes: a stranger's could choose a filter, and supply its script.
    """

    def __init__(
        self,
        services: Services,
        git: Git,
        store: SnapshotStore,
        clone: Folder,
        tip: str | None,
        warnings: list[str],
    ) -> None:
        self._services, self._git, self._store, self._clone = services, git, store, clone
        self._warnings = warnings
        self.shots = layout.read_shots(git, tip)
        if self.shots and not clone.is_project:
            warnings.append("That folder is no project, so the files stay behind.")
            self.shots = {}
        self._versions = layout.changes_in(git, self.shots.values())
        sizes = layout.sizes_of(git, [each.blob.id for each in self._versions])
        if sum(sizes) > limits.REMOTE_FILE_BYTES:
            raise layout.damaged(f"its files are over {limits.REMOTE_FILE_BYTES // 10**9} GB")
        self._unsafe = set(_unsafe(git, self._versions, sizes))
        if self._unsafe:
            warnings += naming(_UNSAFE, self._unsafe)
            self.shots = layout.read_shots(git, layout.commit_files(git, self.shots, self._unsafe))

    def record_of(self, shot: Shot) -> FilesSeen:
        clone, tree = self._clone, self.shots[shot]
        marks = (shot.agent_only, shot.model, shot.merged_from)
        return FilesSeen(shot.moment, str(clone.identity), tree, (), clone.store, *marks)

    def hold(self, thread_id: str, turns: Sequence[Sequence[NewRecord]]) -> None:
        """Keep the snapshots of these turns in the project's store."""
        named = {r.body.tree for records in turns for r in records if isinstance(r.body, FilesSeen)}
        self._copy_in(list(named))
        for tree in named:
            self._store.set_ref(f"snapshots/{thread_id}/{tree}", tree)

    def whole_work(self) -> tuple[str, str] | None:
        """Return the work of all the turns, from as far as the clone has come.

        A file that the clone lacks counts as their work. One that it has as some turn had it
        counts from there.
        """
        if not (found := list(self.shots.values())):
            return None
        self._copy_in([found[0], found[-1]])
        versions = set(self._versions)
        reached = {
            edit.path: edit.after
            for edit in trees.edits(self._store.git, found[0], self._present(self._clone))
            if not edit.after or (edit.path, edit.after) in versions
        }
        return trees.edited(self._store, found[0], reached), found[-1]

    def for_new_thread(
        self, made: ExitStack, header: Header, settings: Settings, base: str, tree: str
    ) -> Settings:
        """Return a new thread's settings, in a workspace if the clone lacks some of its files."""
        if self._lacks(self._clone, base, tree) or self._has_uncommitted(base, tree):
            return self._make_workspace(made, header, settings, self._clone, base, tree)
        return settings

    def for_update(
        self, made: ExitStack, header: Header, settings: Settings, base: str, tree: str
    ) -> Settings | None:
        """Give a thread the work of its new turns. Returns its settings, or None if that fails."""
        own = self._services.workspaces.get(header.id)
        folder = folder_of(self._services, header.id).folder
        if folder.store != self._clone.store:
            self._warnings.append(f"{_IN_A_FORK} the thread works in another project")
            return None
        if own and own.status == "missing":
            self._warnings.append(f"{_IN_A_FORK} the thread's workspace {own.path} is missing")
            return None
        if own and own.status == "active":
            if not self._bring_into(own, base, tree):
                return None
            chain = settings.workspaces or []
            if own.id in chain:
                return settings
            # A kill came between the making of the workspace and the thread's move into it.
            return replace(moved_into(settings, own), workspaces=[*chain, own.id])
        if self._lacks(folder, base, tree):
            return self._make_workspace(made, header, settings, folder, base, tree)
        return settings

    def _present(self, folder: Folder) -> str:
        with self._services.workspaces.snapshots.journal.reading(folder.root):
            return capture(self._store, folder).tree

    def _lacks(self, folder: Folder, base: str, tree: str) -> bool:
        self._copy_in([base, tree])
        present = self._present(folder)
        merged = trees.three_way(self._store, None, base, present, tree)
        return bool(merged.conflicts) or merged.tree != present

    def _has_uncommitted(self, base: str, tree: str) -> bool:
        """Whether the turns ran beside edits that neither the clone nor its commits have."""
        if not self._clone.repository:
            return False
        git, present = self._store.git, self._present(self._clone)
        own = {edit.path for edit in trees.edits(git, base, tree)}
        other = [
            e.after.id for e in trees.edits(git, present, tree) if e.after and e.path not in own
        ]
        return -1 in layout.sizes_of(self._clone.repository.git, other)

    def _make_workspace(
        self,
        made: ExitStack,
        header: Header,
        settings: Settings,
        source: Folder,
        base: str,
        tree: str,
    ) -> Settings:
        """Give the thread these files, and a base from which a merge brings what is new in them."""
        services, workspaces = self._services, self._services.workspaces
        never_sent = self._never_sent(source)
        base, tree = (trees.edited(self._store, each, never_sent) for each in (base, tree))
        earlier = workspaces.get(header.id)
        if earlier:
            self._warnings += workspaces.retire(header.id)
        request, _ = forking.workspace_request(
            services,
            {},
            replace(header, forked_from_id=header.id),  # no other thread works in the source
            settings,
            earlier.name if earlier else header.name,
            forking.WorkspaceOptions(None, "turn", {}),
            Snapshot(str(source.identity), tree, (), source.store),
        )
        moved = made.enter_context(
            forking.in_new_workspace(workspaces, request, settings, self._warnings)
        )
        commit = source.repository.git.resolve("HEAD^{commit}") if source.repository else None
        Base(base, commit).store_as(self._store, header.id, "origin")
        return moved

    def _never_sent(self, source: Folder) -> dict[str, trees.Blob]:
        """The source's files of the kinds that do not travel. A workspace needs them too."""
        files = trees.blobs(self._store.git, self._present(source))
        kinds = unshared(self._store, source, files) | self._unsafe
        return {
            path: blob
            for path, blob in files.items()
            if not kinds.isdisjoint((path, *copying.parents(path)))
        }

    def _bring_into(self, workspace: Workspace, base: str, tree: str) -> bool:
        """Merge work into the thread's workspace, unless it conflicts."""
        self._copy_in([base, tree])
        store, workspaces = self._store, self._services.workspaces
        folder = workspaces.folder_around(workspace.path, None, workspace.id)
        journal = workspaces.snapshots.journal
        with closing(workspaces.using(workspace.id)), journal.writing(folder.root):
            paths = {edit.path for edit in trees.edits(store.git, base, tree)}
            now = capture(store, folder, also=paths).tree
            merged = trees.three_way(store, None, base, now, tree)
            if not (conflicts := set(merged.conflicts)):
                step = Step(merged.tree, now, trees.edits(store.git, merged.tree, now))
                plan = plan_reversal(store, folder, [step])
                if not (conflicts := set(plan.conflicts)):
                    writing.write(journal, store, plan, None)
        self._warnings += naming(f"{_IN_A_FORK} you too have changed", conflicts)
        return not conflicts

    def _copy_in(self, wanted: Sequence[str]) -> None:
        """Copy trees into the project's store, but for the objects that its present files have."""
        known = trees_of(self._store.git, wanted)
        if missing := [tree for tree in wanted if tree not in known]:
            self._store.fetch(self._git, [*missing, f"^{self._present(self._clone)}"])


def _unsafe(git: Git, changes: Sequence[Change], sizes: Sequence[int]) -> Iterator[str]:
    """Yield nested repositories, and any link but one that goes up in the project, then down."""
    with trees.blob_reader(git) as reader:
        for (path, blob), size in zip(changes, sizes, strict=True):
            if blob.mode == GITLINK:
                yield path
            elif size < 0:
                raise layout.damaged("one of its files is missing")
            elif blob.mode == trees.LINK:
                target = b"".join(reader.read(blob)) if size < _LINK_BYTES else b"/"
                if not _stays_inside(target, path.count("/")):
                    yield path


def _stays_inside(target: bytes, depth: int) -> bool:
    down = re.sub(rb"^(\.\./)+", b"", target + b"/")
    ups, parts = (len(target) + 1 - len(down)) // 3, set(down.lower().split(b"/"))
    is_path = bool(target) and b"\0" not in target
    return is_path and ups <= depth and not down.startswith(b"/") and not {b"..", b".git"} & parts
