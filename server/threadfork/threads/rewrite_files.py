"""The files' side of a rewrite: what its turns changed, and the snapshots of the copies. Blocking.

Nothing here starts git for turns that changed no file.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

from threadfork import limits
from threadfork.history.items import FileChange
from threadfork.history.operations import Change
from threadfork.history.records import FilesSeen, ItemDone, TurnEnded
from threadfork.history.redaction import Redaction
from threadfork.history.rewriting import Line
from threadfork.refusal import Refusal
from threadfork.snapshots import conflicts, trees, writing
from threadfork.snapshots.capture import capture
from threadfork.snapshots.conflicts import Conflict
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.reversal import Step, plan_reversal, reverse, start_of
from threadfork.snapshots.secrets import SecretFinder, secret_finder
from threadfork.snapshots.store import SnapshotStore, open_store, stores_in
from threadfork.threads.diffs import folder_of, no_snapshot, read_turns
from threadfork.threads.services import Services
from threadfork.threads.turn_actions import TurnActions
from threadfork.threads.turn_changes import TurnChanges
from threadfork.workspaces.workspace import too_many

_UNKNOWN = "(any that their commands wrote)"
_LABELS = {"drop": ("now", "without the turn"), "pick": ("now", "with the turn")}


@dataclass(frozen=True, slots=True)
class TurnConflict:
    """A file in which a dropped turn's change cannot be taken out, or a picked one's put in."""

    turn_id: str
    file: Conflict


@dataclass(frozen=True, slots=True)
class NewFiles:
    """How the new thread's files differ from the original's present ones."""

    step: Step | None = None
    changes: list[Change] = field(default_factory=list)
    conflicts: list[TurnConflict] = field(default_factory=list)


class RewriteFiles:
    """Works on one rewrite's snapshots. The stores that it opens stay so until `held` is closed."""

    def __init__(
        self, services: Services, thread_id: str, held: ExitStack, *, is_dry: bool
    ) -> None:
        self.warnings: list[str] = []
        self._services, self._thread_id, self._held = services, thread_id, held
        self._snapshots, self._home = services.workspaces.snapshots, services.workspaces.home
        self._open = partial(open_store, self._home, is_read_only=is_dry)
        self._stores: dict[str, SnapshotStore] = {}
        self._place = cache(partial(folder_of, services))
        self._made: set[str] = set()  # trees that no thread may hold yet

    @property
    def folder(self) -> Folder:
        return self._place(self._thread_id).folder

    def settled(self, line: Line) -> Line:
        """Give a squash or a pick two snapshots that differ by the agent's work alone.

        The records of such a turn cannot tell that from the user's: they are gone, or name files
        in another folder.
        """
        if line.verb in ("squash", "pick") and _may_have_written(line):
            with suppress(Refusal):  # the folder is gone, and the turn keeps what it has
                folder = self._place(line.thread_id).folder
                store = self._store(folder.store)
                changes = self._changes(line, store)
                if steps := changes.steps:
                    ends = (x.tree for x in line.stretch.snapshots[-1:] if x.moment == "end")
                    end = next(filter(store.has, ends), steps[0].after)
                    start, _ = start_of(store, folder, end, steps)
                    is_mixed = line.verb == "squash" and changes.may_be_users
                    return self._between(line, folder, start, end, is_mixed=is_mixed)
        return line

    def changed_by(self, line: Line) -> list[str]:
        """Name the files that a turn changed, as far as anything tells."""
        if line.stretch.snapshots and not _may_have_written(line):
            return []
        actions = TurnActions(line.stretch.records, [])  # with no root, all patches are outside
        paths = actions.outside | ({_UNKNOWN} if actions.commands_write else set())
        if not line.stretch.snapshots:
            return sorted(paths)
        with suppress(Refusal):
            folder = self._place(line.thread_id).folder
            changes = self._changes(line, self._store(folder.store))
            if changes.has_snapshot:
                seen = {edit.path for step in changes.steps for edit in step.edits}
                ends = tuple(f"/{path}" for path in seen)
                unsure = paths & {_UNKNOWN} if len(line.stretch.snapshots) == 1 else set()  # no end
                paths = seen.union(unsure, (p for p in actions.outside if not p.endswith(ends)))
        return sorted(paths)

    def merged(self, lines: Sequence[Line]) -> tuple[list[Line], NewFiles]:
        """Take the dropped turns' changes out of the present files, and put the picked ones' in.

        The other turns' snapshots follow, so that a fork at one of them agrees with its history.
        """
        if not self.folder.is_project:
            raise no_snapshot(self._thread_id, "; leave out `files`")
        store, folder = self._store(self.folder.store), self.folder
        steps = {at: self._step(line) for at, line in enumerate(lines) if line.verb in _LABELS}
        paths = {edit.path for step in steps.values() if step for edit in step.edits}
        with self._snapshots.journal.reading(folder.root):
            now = tree = capture(store, folder, also=paths).tree
        new, clashes = list(self._rebased(lines, steps)), dict[str, TurnConflict]()
        dropped = [at for at in reversed(steps) if lines[at].verb == "drop"]
        for at in (*dropped, *(at for at in steps if lines[at].verb == "pick")):
            line, before = lines[at], tree
            if step := steps[at]:
                step = step if line.verb == "drop" else _backwards(step)
                tree, merges = reverse(store, folder.repository, tree, [step])
                shown = conflicts.described(store, merges, _LABELS[line.verb])
                for each in (*shown, *(Conflict(path, "") for path in merges)):
                    clashes.setdefault(each.path, TurnConflict(line.turn_ids[0], each))
            if line.verb == "pick":
                new[at] = self._between(line, folder, before, tree)
        changes, most = trees.changes(store.git, now, tree), limits.WORKSPACE_CHANGES
        self.warnings += too_many(changes, "changed files") + too_many(clashes, "conflicts")
        whole = Step(now, tree, trees.edits(store.git, now, tree))
        return new, NewFiles(whole, changes[:most], [clashes[p] for p in sorted(clashes)[:most]])

    def write(self, files: NewFiles, folder: Folder) -> None:
        """Make the change in a new workspace. Its base stays, so a merge brings the change home."""
        if not (files.step and files.step.edits):
            return
        store, journal = self._store(folder.store), self._snapshots.journal
        with journal.writing(folder.root):
            plan = plan_reversal(store, folder, [_backwards(files.step)])
            if plan.conflicts:
                why = "these were saved meanwhile, or cannot be replaced"
                message = f"no thread was made, since {why}: {', '.join(sorted(plan.conflicts))}"
                raise Refusal("source-changed", message)
            writing.write(journal, store, plan, None, like=self.folder.root)

    def redacted(self, lines: Sequence[Line], redaction: Redaction) -> list[Line]:
        """Give each turn snapshots without the secrets, so that the old ones can be erased."""
        known = stores_in(self._home)

        @cache
        def finder(name: str) -> SecretFinder:
            return self._held.enter_context(secret_finder(self._store(name), redaction))

        def clean(seen: FilesSeen) -> str:
            return finder(seen.store).redacted(seen.tree) if seen.store in known else seen.tree

        return [line if line.verb == "drop" else self._with_trees(line, clean) for line in lines]

    def hold(self, thread_id: str, snapshots: Sequence[FilesSeen], holders: set[str]) -> None:
        """Have the new thread hold its snapshots, which were made here or are one of `holders`'."""
        for name, tree in {(seen.store, seen.tree) for seen in snapshots}:
            for each in stores_in(self._home):
                if name in (None, each) and tree.isalnum():
                    store = self._store(each)
                    refs = (store.ref(f"snapshots/{holder}/{tree}") for holder in holders)
                    if (name and tree in self._made) or any(refs):
                        store.set_ref(f"snapshots/{thread_id}/{tree}", tree)

    def _store(self, name: str) -> SnapshotStore:
        if name not in self._stores:
            self._stores[name] = self._held.enter_context(self._open(name))
        return self._stores[name]

    def _changes(self, line: Line, store: SnapshotStore) -> TurnChanges:
        place, newest_first = self._place(line.thread_id), line.turn_ids[::-1]
        holding = line.verb != "pick"  # a turn whose files were rewound can still be picked
        turns = read_turns(self._services, line.thread_id, place, newest_first, holding=holding)
        is_drop = line.verb == "drop"
        return TurnChanges(self._snapshots, store, place.folder, turns, is_rewind=is_drop)

    def _step(self, line: Line) -> Step | None:
        if line.stretch.snapshots and not _may_have_written(line):
            return None
        changes = self._changes(line, self._store(self.folder.store))
        if changes.is_unknown:
            raise no_snapshot(line.thread_id, f", in turn {line.turn_ids[0]}; leave out `files`")
        self.warnings += [each for each in changes.warnings if each not in self.warnings]
        return next(iter(changes.steps), None)

    def _rebased(self, lines: Sequence[Line], steps: dict[int, Step | None]) -> Iterator[Line]:
        """Take the dropped changes out of the later snapshots, with one merge for each tree."""
        store, folder = self._store(self.folder.store), self.folder
        old = new = ""  # the last tree that was met, and the same without those changes

        def follow(tree: str) -> str:
            nonlocal old, new
            if old != new and tree != old:
                rules = folder.repository
                new = trees.three_way(store, rules, old, tree, new, has_drivers=False).tree
            elif old == new:
                new = tree
            old = tree
            return new

        def moved(seen: FilesSeen) -> str:
            is_there = old != new and seen.store == folder.store and store.has(seen.tree)
            return follow(seen.tree) if is_there else seen.tree

        for at, line in enumerate(lines):
            if line.verb == "drop" and (step := steps[at]):
                new, _ = reverse(store, folder.repository, follow(step.after), [step])
            yield line if line.verb in _LABELS else self._with_trees(line, moved)

    def _with_trees(self, line: Line, tree_for: Callable[[FilesSeen], str]) -> Line:
        bodies = []
        for body in (record.body for record in line.stretch.records):
            if isinstance(body, FilesSeen) and (tree := tree_for(body)) != body.tree:
                self._made.add(tree)
                body = replace(body, tree=tree)
            bodies.append(body)
        return replace(line, stretch=line.stretch.with_bodies(bodies))

    def _between(
        self, line: Line, folder: Folder, start: str, end: str, *, is_mixed: bool = False
    ) -> Line:
        """Put two trees in place of a turn's snapshots.

        If the user may have written some of the change, as of any merge, blame must not credit the
        turn with it. It then looks for the authors in the thread that the turn came from.
        """
        is_mixed |= any(x.merged_from and not x.agent_only for x in line.stretch.snapshots)
        self._made |= {start, end}
        first, *rest = (r for r in line.stretch.records if not isinstance(r.body, FilesSeen))
        old = {r.body.moment: r for r in line.stretch.records if isinstance(r.body, FilesSeen)}
        ending = [each for each in rest[-1:] if isinstance(each.body, TurnEnded)]
        seen = FilesSeen(
            "start",
            str(folder.identity),
            start,
            store=folder.store,
            agent_only=None if is_mixed else True,
            pulled=next((each.pulled for each in line.stretch.snapshots), None),
            merged_from=line.thread_id if is_mixed else None,
        )
        records = [
            first,
            replace(old.get("start", first), body=seen),
            *rest[: len(rest) - len(ending)],
            replace(old.get("end", (first, *rest)[-1]), body=replace(seen, moment="end", tree=end)),
            *ending,
        ]
        return replace(line, stretch=replace(line.stretch, records=records, is_shareable=False))


def _may_have_written(line: Line) -> bool:
    """False if a turn has no patch, and its snapshots are whole and the same, or it has none."""
    seen, bodies = line.stretch.snapshots, (record.body for record in line.stretch.records)
    has_patch = any(isinstance(b, ItemDone) and isinstance(b.item, FileChange) for b in bodies)
    return has_patch or len(seen) == 1 or len({each.tree for each in seen}) > 1


def _backwards(step: Step) -> Step:
    """The step whose reversal makes this one."""
    edits = [trees.Edit(edit.path, edit.after, edit.before) for edit in step.edits]
    return Step(step.after, step.before, edits)
