"""Takes the sources of a plan into a home, one at a time."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from threadfork import jsontext, limits
from threadfork.history.names import fork_name
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.rollout import Rollout
from threadfork.store.store import Store
from threadfork.transfer import mending
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.plan import Plan, Result, cause_of
from threadfork.transfer.reconcile import Hold, Merger, ThreadChange, WriterNeeded
from threadfork.transfer.source import Source
from threadfork.transfer.tree import read_conversation
from threadfork.transfer.turns import Branch, Conversation, Turns
from threadfork.transfer.values import derived_id
from threadfork.transfer.writer import READING, KnownTurns, import_state_of

log = logging.getLogger(__name__)


class Import:
    """Call `take` for a family's sources in order, and at last `close`. Every call blocks."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        plan: Plan,
        *,
        dry_run: bool,
        on_read: Callable[[int], None],
    ) -> None:
        self._roots, self._results = plan.roots, plan.by_source
        self.started: list[str] = []
        self._store = store
        self._dry_run = dry_run
        self._on_read = on_read
        self._settings = settings
        self._stored_ids = store.stored_ids()
        self._root: str | None = None
        self._merger = self._new_merger()
        self._turns = Turns(self._merger.reader.scratch)
        self._read: tuple[Source, Conversation] | None = None  # kept for a second try
        self._taken: dict[str, Source] = {}  # by the id of the thread that each came to
        self._moved: dict[str, str] = {}  # the threads of sources whose ids have changed

    def take(self, source: Source, writing: Collection[str] = ()) -> list[ThreadChange]:
        """Raises WriterNeeded if a thread must change that is not among those in `writing`."""
        if self._roots[source.thread_id] != self._root:
            self.close()
            self._root, self._merger = self._roots[source.thread_id], self._new_merger()
            self._turns = Turns(self._merger.reader.scratch)
        merger, result = self._merger, self._results[source]
        try:
            conversation = self._conversation_of(source)
            with nullcontext(lambda _: None) if self._dry_run else self._store.importing() as hold:
                self._merge(source, conversation, writing, hold)
        except WriterNeeded:
            raise
        except Exception as error:
            log.debug("the import of %s failed", source.path, exc_info=True)
            self._fail(source, cause_of(error))
        result.warnings = list(merger.reader.warnings)
        result.passed_over = dict(merger.reader.passed_over)
        changes, merger.changes = merger.changes, []
        return changes

    def take_claiming(self, source: Source) -> None:
        """As `take`, for a caller with no thread loaded: it claims each thread that must change."""
        writing: set[str] = set()
        with ExitStack() as claims:
            while True:
                try:
                    self.take(source, writing)
                    return
                except WriterNeeded as needed:
                    thread_id = needed.thread_id
                try:
                    self._store.claim(thread_id)
                except Refusal as refusal:
                    self.postpone(source, refusal)
                    return
                claims.callback(self._store.release, thread_id)
                writing.add(thread_id)

    def postpone(self, source: Source, refusal: Refusal) -> None:
        """Fail a source because the caller could not become its thread's writer."""
        self._fail(source, f"{refusal.message}; import it again once that thread is closed")

    def close(self) -> None:
        self._merger.reader.close()

    def _fail(self, source: Source, cause: str) -> None:
        result = self._results[source]
        result.status, result.error = "failed", f"{source.path}: {cause}"

    def _conversation_of(self, source: Source) -> Conversation:
        if not self._read or self._read[0] is not source:
            reader = self._merger.reader
            reader.warnings, reader.passed_over = {}, Counter()
            for duplicate in source.duplicates:
                warning = f"{duplicate} is another copy with the same id, and was not read."
                reader.pass_over("copy of the conversation", "" if source.is_primary else warning)
            conversation = read_conversation(source, reader, self._turns)
            self._read = source, replace(conversation, name=_fitted(conversation.name))
        return self._read[1]

    def _merge(
        self, given: Source, conversation: Conversation, writing: Collection[str], hold: Hold
    ) -> None:
        result, merger = self._results[given], self._merger
        hold(given.thread_id)
        is_taken = self._taken.get(given.thread_id, given) is not given
        home_id = merger.thread_id_of(given, conversation, is_taken=is_taken)
        if home_id in given.former_ids:
            self._moved[given.thread_id] = home_id
        parent_id, agent_of = (
            self._moved.get(i or "", i) for i in (given.parent_id, given.agent_of)
        )
        source = replace(given, thread_id=home_id, parent_id=parent_id, agent_of=agent_of)
        if (first := self._taken.setdefault(home_id, given)) is not given:
            source = replace(source, archived=first.archived)
        thread_id, status = merger.merge(source, conversation, writing, hold)
        result.thread_id, result.name, result.branch_thread_ids = thread_id, conversation.name, []
        self._stored_ids.update(filter(None, [thread_id]))
        if result.status == "failed":  # else this is a second try, as the writer of a branch
            result.status = status
        if first is not given and status == "unchanged":
            result.is_copy = True
            self._results[first].warnings.append(f"{given.path} is a copy of it, or of a part.")
        source = replace(source, parent_id=thread_id or home_id)
        self._merge_branches(source, conversation, result, writing, hold)

    def _merge_branches(
        self,
        source: Source,
        conversation: Conversation,
        result: Result,
        writing: Collection[str],
        hold: Hold,
    ) -> None:
        is_known = conversation.is_tree and result.status != "imported"
        older_ids, strays = self._older_branches(source, conversation) if is_known else ({}, [])
        statuses = [self._merger.archive(rollout, writing) for rollout in strays]
        if "updated" in statuses:
            self._merger.reader.warn("A fork that an earlier import made in error is now archived.")
        for tip, was_reset in conversation.branches:
            branch_id = older_ids.get(tip.key) or derived_id(source.thread_id, "branch", tip.key)
            branch = replace(source, thread_id=branch_id, archived=source.archived or was_reset)
            name = fork_name(conversation.name, "before a reset" if was_reset else "side branch")
            named = replace(conversation, tip=tip, name=name)
            thread_id, status = self._merger.merge(branch, named, writing, hold)
            self._stored_ids.add(branch_id)
            self._stored_ids.update(made := [thread_id] if thread_id else [])
            result.branch_thread_ids += made
            statuses.append(status)
        if result.status == "unchanged" and set(statuses) - {"unchanged"}:
            result.status = "updated"

    def _older_branches(
        self, source: Source, conversation: Conversation
    ) -> tuple[dict[str, str], list[Rollout]]:
        """The forks that an older reading made of branches: by key, and those that are none."""
        main = self._find(source.thread_id, None)
        state = main and import_state_of(main)
        if not (main and state and state.first_reading < READING):
            return {}, []
        ids: dict[str, str] = {}
        strays: list[Rollout] = []
        for info in sorted(self._store.family(main.id), key=lambda each: each.id):
            fork = info.summary.header.forked_from_id == main.id and self._store.find(info.id)
            if not (fork and _is_branch_of(main.id, fork, self._store)):
                continue
            free: list[Branch] = [each for each in conversation.branches if each.tip.key not in ids]
            if branch := mending.branch_for(self._store, fork.id, free, conversation.turns):
                ids[branch.tip.key] = fork.id
            else:
                strays.append(fork)
        return ids, strays

    def _new_merger(self) -> Merger:
        store, reader = self._store, Reader(self._on_read)
        places = KnownTurns(store, reader.scratch)
        return Merger(
            store, places, reader, self._settings, self._find, self._dry_run, self.started
        )

    def _find(self, thread_id: str, created_at_ms: int | None) -> Rollout | None:
        """The store lists every folder to be sure that a thread is missing. This does not."""
        if thread_id not in self._stored_ids:
            live = layout.live_path(thread_id, created_at_ms or 0)  # from another import just now
            if not any((self._store.home / p).exists() for p in (live, layout.archive_path(live))):
                return None
        return self._store.find(thread_id)


def _is_branch_of(thread_id: str, fork: Rollout, store: Store) -> bool:
    """Whether an older reading made a fork of a branch, whose first key its id then came from."""
    state = import_state_of(fork)
    if state is None or state.first_reading >= READING:
        return False
    keys = (note.state["key"] for note in store.origin_notes(fork) if "key" in note.state)
    return fork.id == derived_id(thread_id, "branch", next(keys, ""))


def _fitted(name: str | None) -> str | None:
    name = (name or "").strip()[: limits.NAME_BYTES]
    while len(jsontext.dumps(name)) > limits.NAME_BYTES:
        name = name[:-1]
    return name or None
