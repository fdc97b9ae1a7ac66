"""Says which turn wrote each line of a file, and prepares the fork that can be asked why."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.history.items import UserMessage, text_of
from threadfork.history.records import ItemDone
from threadfork.ids import now_ms
from threadfork.refusal import Refusal
from threadfork.snapshots import trees
from threadfork.snapshots.blame import Commit, Source, Version, commits_of, trace, trees_of
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.store import SnapshotStore, open_store, stores_in, unlocked_store
from threadfork.store.fork_points import AtTurn
from threadfork.store.queries import Sighting, parents_first
from threadfork.system.git import Git
from threadfork.threads.forking import ForkRequest, WorkspaceOptions
from threadfork.threads.opening import NewThread
from threadfork.threads.services import Services
from threadfork.threads.settings import Overrides
from threadfork.threads.timeline import Timeline
from threadfork.threads.turn_actions import TurnActions

_DEFAULT_QUESTION = "Why is it there, and why is it written that way?"
_SURE_CHARS = 100  # of a commit's new text: two people do not write as much alike


@dataclass(frozen=True, slots=True)
class Author:
    """A turn that wrote some lines."""

    thread_id: str
    turn_id: str
    prompt: str
    provider: str
    model: str
    at_ms: int


@dataclass(frozen=True, slots=True)
class Credit:
    """A run of lines that one turn wrote, and where the first of them stood after that turn."""

    first: int
    last: int
    author: Author
    old_path: str
    old_line: int


@dataclass(frozen=True, slots=True)
class Blame:
    root: str
    path: str  # from the root
    lines: Sequence[str]
    credits: Sequence[Credit]


def blame(services: Services, path: str, line: int | None) -> Blame:
    """Find the authors of a file's lines as they are now, or of one line. Blocking."""
    file, workspaces = Path(os.path.realpath(path)), services.workspaces
    text = _read(file)
    folder = workspaces.folder_around(str(file.parent), _workspaces_root(services))
    folder = _plain_project(services, folder)
    workspaces.migration.attempt(folder.identity)
    name = str(file.relative_to(folder.root))
    lines = text.decode(errors="replace").removesuffix("\n").split("\n") if text else []
    if line is not None and line > len(lines):
        raise Refusal("invalid-input", f"there is no line {line}: {path} has {len(lines)}")
    found: dict[int, Credit] = {}
    if lines and folder.store in stores_in(workspaces.home):
        with open_store(workspaces.home, folder.store, is_read_only=True) as store:
            found = _Search(services, store, folder, name, text, lines).credits()
    wanted = sorted(found.keys() & ({line} if line else found.keys()))
    return Blame(str(folder.root), name, lines, list(_joined([found[each] for each in wanted])))


def question_for(found: Blame, line: int, question: str | None) -> tuple[ForkRequest, str]:
    """Return a fork of the turn that wrote a line, read-only and with its files, and its prompt."""
    if not found.credits:
        message = f"no stored turn wrote line {line} of {found.path}"
        raise Refusal("no-author", f"{message}; if it came from someone else, pull their thread")
    [credit] = found.credits
    nothing_runs = {"workspaces": {"dependencies": False, "setup": ""}}
    values = {"cwd": found.root, "approval_policy": "never"}
    new = NewThread(
        Overrides(values, "read-only", config=nothing_runs), name=f"why {found.path}:{line}"
    )
    at, files = AtTurn("after", credit.author.turn_id), WorkspaceOptions("copy", "turn", {})
    prompt = (
        f"In your last turn you wrote line {credit.old_line} of {credit.old_path}:\n\n"
        f"    {found.lines[line - 1].strip()[: limits.BLAME_QUOTED_CHARS]}\n\n"
        f"{question or _DEFAULT_QUESTION}\n\n"
        "The files are as you left them, and you cannot change them. Say so if you do not know."
    )
    return ForkRequest(credit.author.thread_id, at, new, workspace=files), prompt


def _read(file: Path) -> bytes:
    with refusing("read", file):
        if file.stat().st_size > limits.SNAPSHOT_FILE_BYTES:
            raise Refusal("too-large", f"{file} is over 10 MB, which is too large to blame")
        if not file.is_file() or b"\0" in (text := file.read_bytes()):
            raise Refusal("invalid-input", f"{file} is not a text file, so it has no lines")
    return text


def _workspaces_root(services: Services) -> str | None:
    return services.configurer.config({}, None).workspaces.root


def _plain_project(services: Services, folder: Folder) -> Folder:
    """Outside git, a file's project is the nearest folder above it in which a thread has run."""
    known = set(stores_in(services.workspaces.home))
    if folder.repository or folder.store in known:
        return folder
    root = _workspaces_root(services)
    above = (services.workspaces.folder_around(str(each), root) for each in folder.root.parents)
    return next((each for each in above if each.store in known), folder)


class _Search:
    """Looks for the authors of one file's lines, among the turns of its project."""

    def __init__(
        self,
        services: Services,
        store: SnapshotStore,
        folder: Folder,
        path: str,
        text: bytes,
        lines: Sequence[str],
    ) -> None:
        self._services, self._store, self._folder = services, store, folder
        self._path, self._text, self._lines = path, text, lines

    def credits(self) -> dict[int, Credit]:
        services, folder, home = self._services, self._folder, self._services.workspaces.home
        thread_ids = self._store.ref_names("snapshots")
        if not (sightings := services.store.sightings(thread_ids)):
            return {}
        logs = map(services.store.operations.of, thread_ids)
        operations = list({each.id: each for log in logs for each in log if each.files}.values())
        # A project that has moved has its older snapshots in another store.
        stores = {each.store for each in sightings}.intersection(stores_in(home)) - {folder.store}
        objects = [unlocked_store(home, name).objects for name in stores if name]
        objects += [folder.repository.common_dir / "objects"] if folder.repository else []
        git, present = self._store.git.also_reading(*objects), self._present()
        moves = [each.files for each in operations if each.files]
        names = {
            present,
            *(s.tree for s in sightings),
            *(t for m in moves for t in (m.before, m.after)),
        }
        workspaces = services.workspaces.all()
        timeline = Timeline(sightings, operations, workspaces, trees_of(git, names))
        owner = next((w.id for w in workspaces if w.path == str(folder.root)), None)
        info = services.store.info(owner) if owner else None
        after = info.summary.tally.last_turn_id if info else None
        timeline.add_present(str(folder.root), present, now_ms(), after)
        sources = trace(git, timeline.versions, self._path)
        found = self._confirmed(timeline, sources)
        found |= self._through_formatters(git, timeline, sources, found)
        # A line of the first version is older than every turn.
        unknown = {line for line, source in sources.items() if source.version} - found.keys()
        if folder.repository and unknown:
            since = min(each.at_ms for each in sightings) // 1000
            commits = commits_of(folder.repository, self._path, self._text, since)
            rest = {line: commit for line, commit in commits.items() if line in unknown}
            with suppress(Refusal):  # a partial clone may lack what a commit holds
                found |= self._through_commits(git, timeline, rest) if rest else {}
        return found

    def _present(self) -> str:
        """Store the folder as it is now, which shows a rename, with the file as it was read."""
        store = self._store
        with self._services.workspaces.snapshots.journal.reading(self._folder.root):
            tree = capture(store, self._folder).tree
        return trees.edited(
            store, tree, {self._path: trees.Blob("100644", trees.stored(store, self._text))}
        )

    def _through_formatters(
        self, git: Git, timeline: Timeline, sources: Mapping[int, Source], found: Container[int]
    ) -> dict[int, Credit]:
        """Trace the lines that changed in a turn which did not write them, to one that did."""
        rest = {n: s for n, s in sources.items() if n not in found and timeline.running[s.version]}
        if not rest:
            return {}
        passing = {source.version for source in rest.values()}
        older = trace(git, timeline.versions, self._path, passing)
        return self._confirmed(timeline, {line: older[line] for line in rest}, by_name=False)

    def _through_commits(
        self, git: Git, timeline: Timeline, commits: Mapping[int, Commit]
    ) -> dict[int, Credit]:
        """Trace lines that came by a commit into the folders as they were when it was made.

        No record ties a commit to a folder. So the folder's turns must account for half of the
        commit's lines or for much text, or a blank line or a brace would match by chance.
        """
        *versions, present = timeline.versions
        first, ordered = len(versions), sorted(set(commits.values()))
        commit_trees = trees_of(git, [commit.id for commit in ordered])
        for commit in ordered:
            earlier = [len(versions) - 1] * (len(versions) > first)
            folders = [each for each in timeline.around(commit.seconds) if each < first]
            versions.append(
                Version(commit_trees[commit.id], tuple(dict.fromkeys(earlier + folders)))
            )
        versions.append(replace(present, parents=tuple(reversed(range(first, len(versions))))))
        sources = trace(git, versions, self._path)
        traced = {line: sources[line] for line in commits if sources[line].version < first}
        found = self._confirmed(timeline, traced)
        brought, matched = Counter[Commit](), Counter[Commit]()
        for line, commit in commits.items():
            chars = sum(map(str.isalnum, self._lines[line - 1]))
            brought[commit] += chars
            matched[commit] += chars * (line in found)
        sure = {
            c for c, chars in matched.items() if chars and chars >= min(brought[c] / 2, _SURE_CHARS)
        }
        return {line: credit for line, credit in found.items() if commits[line] in sure}

    def _confirmed(
        self, timeline: Timeline, sources: Mapping[int, Source], *, by_name: bool = True
    ) -> dict[int, Credit]:
        """Credit the lines that came about while a turn ran, where its own actions wrote them."""
        new = defaultdict[tuple[int, str], list[int]](list)
        for line, source in sources.items():
            new[source.version, source.path].append(line)
        found = {}
        for (version, path), numbers in new.items():
            for turn in reversed(timeline.running[version]):
                author, actions = self._read_turn(turn, timeline.roots_of(turn))
                own = actions.written(path, {self._lines[n - 1] for n in numbers}, by_name=by_name)
                for n in numbers:
                    if author and self._lines[n - 1] in own:
                        found[n] = Credit(n, n, author, path, sources[n].line)
        return found

    def _read_turn(self, turn: Sighting, roots: list[str]) -> tuple[Author | None, TurnActions]:
        records = self._services.store.records_around(turn)
        items = [record.body.item for record in records if isinstance(record.body, ItemDone)]
        prompt = next((text_of(item.parts) for item in items if isinstance(item, UserMessage)), "")
        actions = TurnActions(records, roots)
        thread_id = self._find_holder(turn) if turn.header.deleted else turn.header.id
        if actions.by_user or not thread_id:
            return None, actions
        prompt = prompt.strip()[: limits.PREVIEW_CHARS]
        provider, _, model = turn.model.partition("/")
        return Author(thread_id, turn.turn_id, prompt, provider, model, turn.at_ms), actions

    def _find_holder(self, turn: Sighting) -> str | None:
        """Find a fork that has kept a turn of a deleted thread."""
        store = self._services.store
        for info in parents_first(store.infos(store.family_ids(turn.header.family_id))):
            with suppress(Refusal):
                store.check_fork_point(info.id, AtTurn("after", turn.turn_id))
                return info.id
        return None


def _joined(single: Sequence[Credit]) -> Iterator[Credit]:
    """Join neighbouring lines of one author."""
    for _, run in groupby(
        enumerate(single), lambda pair: (pair[1].first - pair[0], pair[1].author)
    ):
        lines = [credit for _, credit in run]
        yield replace(lines[0], last=lines[-1].last)
