"""Makes a new thread from another, with turns dropped, squashed or picked, or secrets redacted."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse

from threadfork import limits
from threadfork.agent.compaction import transcript_of
from threadfork.config.schema import Config
from threadfork.history import rewriting
from threadfork.history.items import Message, Text
from threadfork.history.names import checked_name
from threadfork.history.operations import Change
from threadfork.history.outline import counted_at
from threadfork.history.records import (
    Body,
    Context,
    FilesSeen,
    Gap,
    Header,
    NewRecord,
    TokensUsed,
    Totals,
    Usage,
)
from threadfork.history.redaction import Redaction
from threadfork.history.rewriting import Line, Squash, Stretch
from threadfork.history.settings import Settings, settings_from_json, settings_to_json
from threadfork.history.summaries import SummaryTurn
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.secrets import snapshots_holding
from threadfork.store.fork_points import AtInherited
from threadfork.store.queries import ForkOrigin, ThreadInfo, no_rollout
from threadfork.threads import agent_family, events, forking, state, summaries
from threadfork.threads.blocking import blocking, unless_set, within_blocking
from threadfork.threads.editing import acceptance
from threadfork.threads.events import ThreadView
from threadfork.threads.garbage import release_unstored
from threadfork.threads.git_info import git_info_of
from threadfork.threads.opening import NewThread, new_header, open_new
from threadfork.threads.rewrite_files import NewFiles, RewriteFiles, TurnConflict
from threadfork.threads.services import Services
from threadfork.threads.settings import Configured, Overrides
from threadfork.threads.subscriptions import Caller
from threadfork.threads.workspace_setup import set_up
from threadfork.workspaces.workspace import naming

_FORGOTTEN = (
    "The user has taken some turns out of this conversation. What you changed in them is still in "
    "these files, though you no longer remember it"
)
_NOT_BROUGHT = (
    "The last turns are from another conversation, and their files did not come along. What they "
    "changed in these files may not be there"
)
_IN_WORKSPACES = (
    "these threads' workspaces may hold the secret, even after a removal and a delete, until "
    "`threadfork workspace remove --discard THREAD`"
)
_ELSEWHERE = "The last turns ran in {}. Where they name a path there, use your own folder instead."


@dataclass(frozen=True, slots=True)
class RewriteRequest:
    thread_id: str
    drop: Sequence[str] = ()
    squash: Sequence[Squash] = ()
    pick: Sequence[tuple[str, str]] = ()  # a thread and one of its turns
    redact: Sequence[str] = field(default=(), repr=False)
    files: bool = False
    name: str | None = None
    dry_run: bool = False

    @property
    def moves_turns(self) -> bool:
        return bool(self.drop or self.squash or self.pick)


@dataclass(frozen=True, slots=True)
class Remains:
    """Where the home still holds a redacted secret, besides the original's own history."""

    thread_ids: list[str]
    snapshots: dict[str, list[str]]  # by the thread that holds them, the files that have it
    paths: list[str]


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a rewrite has made, or would make. No secret is in it."""

    tokens_before: int
    tokens_after: int
    changes: list[Change]
    conflicts: list[TurnConflict]
    warnings: list[str]
    view: ThreadView | None = None
    remains: Remains | None = None


@dataclass(frozen=True, slots=True)
class _Source:
    """The original as it was read, and what becomes of its last stretches and of the picks."""

    end: ForkOrigin
    tail: Sequence[Stretch]
    lines: Sequence[Line]
    letters: Sequence[str]  # news that waits for its model
    folders: Sequence[str]  # where picked turns ran, if that is elsewhere
    gaps: Sequence[Gap]  # from before a compaction, so they kept the original from no turn


@dataclass(frozen=True, slots=True)
class _Plan:
    outcome: Outcome
    configured: Configured
    own_config: JsonObject
    store: Callable[[], ThreadInfo] | None = None  # None if no thread is to be made
    set_up: Callable[[], Awaitable[list[str]]] | None = None


async def rewrite(
    services: Services,
    caller: Caller,
    request: RewriteRequest,
    unlock: Callable[[], Awaitable[None]],
) -> Outcome:
    """Store the new thread and load it. `unlock` lets go of the original, once that is read."""
    if not (request.moves_turns or request.redact):
        raise Refusal("nothing-to-rewrite", "give `drop`, `squash`, `pick` or `redact`")
    redaction = Redaction(request.redact)
    source = await blocking(_read, services, request)
    await unlock()
    lines = [await _summed_up(services, caller, request, x, redaction) for x in source.lines]
    planning = _planned(services, caller, request, replace(source, lines=lines), redaction)
    async with within_blocking(planning) as plan:
        warnings = redaction.value(await plan.set_up()) if plan.set_up else []
        info = await blocking(plan.store) if plan.store else None
    outcome = replace(plan.outcome, warnings=plan.outcome.warnings + warnings)
    if info:
        live = services.threads.add(info.summary.header, plan.configured.settings, plan.own_config)
        view = open_new(services, caller, live, info, plan.configured, outcome.warnings).view
        caller.hold(request.thread_id)
        services.subscriptions.broadcast(request.thread_id, events.Forked(view))
        outcome = replace(outcome, view=view)
    if redaction and not outcome.conflicts:
        remains = await blocking(_remains, services, request, redaction)
        owners = {each.id for each in await blocking(services.workspaces.all)}
        warnings = naming(_IN_WORKSPACES, owners.intersection(remains.snapshots))
        outcome = replace(outcome, remains=remains, warnings=outcome.warnings + warnings)
    return outcome


def _read(services: Services, request: RewriteRequest) -> _Source:
    store, thread_id = services.store, request.thread_id
    ends = (each for s in request.squash for each in (s.first_turn_id, s.last_turn_id))
    named = {*request.drop, *ends}
    end = store.fork_origin(thread_id, None)
    _require_ended(services, thread_id, end.last_turn_id)
    tail, gaps = store.stretches.tail(thread_id, named, whole=bool(request.redact))
    lines = rewriting.lines_for(thread_id, tail, set(request.drop), request.squash)
    taken = set(store.turn_places(thread_id) if request.pick else ()).difference(request.drop)
    folders = []
    for other_id, turn_id in request.pick:
        [stretch], its_gaps = store.stretches.turn(other_id, turn_id)
        gaps += its_gaps
        cwd = _require_ended(services, other_id, turn_id).brief_settings.cwd
        picked = rewriting.as_picked(stretch, is_repeat=turn_id in taken)
        lines.append(Line("pick", picked, other_id, (turn_id,)))
        folders += [cwd] * (cwd != end.settings.cwd and cwd not in folders)
        taken.add(turn_id)
    letters = list(store.pending_context.waiting(thread_id).values())
    return _Source(end, tail, lines, letters, folders, gaps)


def _require_ended(services: Services, thread_id: str, turn_id: str | None) -> ThreadInfo:
    """Refuse a turn that is still running, in this server or another."""
    if (info := services.store.info(thread_id)) is None:
        raise no_rollout(thread_id)
    live = services.threads.get(thread_id)
    if turn_id == info.summary.open_turn_id and ((live and live.turn) or info.runs_elsewhere):
        state.check("run_alone", "running", thread_id)
    return info


async def _summed_up(
    services: Services, caller: Caller, request: RewriteRequest, line: Line, redaction: Redaction
) -> Line:
    """Give a squash its summary. The model that writes it sees no secret and no dropped turn."""
    if line.verb != "squash":
        return line
    written = summaries.Written((line.summary or "").strip())
    if len(written.text.encode()) > limits.SUMMARY_BYTES:
        raise Refusal("invalid-input", f"a summary is longer than {limits.SUMMARY_BYTES} bytes")
    if not (written.text or request.dry_run):
        entries = await blocking(
            lambda: redaction.value(rewriting.own_entries(line.stretch.records))
        )
        try:
            async with unless_set(caller.client.leaving) as scope:
                written = await summaries.summarize(services, request.thread_id, entries)
        except Refusal as refusal:
            said = f"{redaction.text(refusal.message)}. Try again, or give a summary of your own"
            raise Refusal(refusal.reason, said) from None
        if scope.cancelled_caught:
            raise Refusal("interrupted", "the connection ended before the summary; nothing made")
    count = len(line.turn_ids)
    heading = f"(A summary takes the place of {count} turn{'s' * (count > 1)} here.)"
    records = SummaryTurn(heading, written.text, written.spent).records(Totals())
    return rewriting.as_summary(line, [each.body for each in records[1:-1]])


@contextmanager
def _planned(
    services: Services,
    caller: Caller,
    request: RewriteRequest,
    source: _Source,
    redaction: Redaction,
) -> Iterator[_Plan]:
    """Work out the new thread, and make its workspace. That is taken back if the body fails."""
    own_config = redaction.settings(services.threads.config_of(request.thread_id))
    settings = settings_from_json(redaction.settings(settings_to_json(source.end.settings)))
    found = services.configurer.configure(own_config, settings)
    settings = forking.in_parents_workspace(services.workspaces, found.settings, [], has_cwd=False)
    with ExitStack() as held:
        files = RewriteFiles(services, request.thread_id, held, is_dry=request.dry_run)
        draft = _draft(services, request, source, redaction, files)
        name = _name(request, source, redaction)
        warnings = [*draft.warnings, *files.warnings, *_unfound(request, redaction)]
        if not (request.moves_turns or redaction.found):
            _require_secret(services, request.thread_id, redaction)
        changes, conflicts = draft.files.changes, draft.files.conflicts
        for turn_id in dict.fromkeys(each.turn_id for each in conflicts):
            paths = [each.file.path for each in conflicts if each.turn_id == turn_id]
            warnings += naming(f"turn {turn_id} conflicts in", paths)
        outcome = Outcome(*draft.tokens, changes, conflicts, warnings)
        if request.dry_run or conflicts:
            yield _Plan(redaction.value(outcome), found, own_config)
            return
        header, setting_up = _header(caller, source.end, settings, name), None
        if request.files:
            making = _workspace(services, own_config, header, settings, files.folder, warnings)
            settings, project, folder = held.enter_context(making)
            files.write(draft.files, folder)
            header = replace(header, git_info=git_info_of(settings.cwd))
            if project.workspaces.setup:
                leaving, workspaces = caller.client.leaving, services.workspaces
                setting_up = partial(set_up, workspaces, settings, project, leaving, network=True)
        store = partial(_store, services, request, header, settings, draft, files, redaction)
        configured = replace(found, settings=settings)
        yield _Plan(redaction.value(outcome), configured, own_config, store, setting_up)


@contextmanager
def _workspace(
    services: Services,
    own_config: JsonObject,
    header: Header,
    settings: Settings,
    source: Folder,
    warnings: list[str],
) -> Iterator[tuple[Settings, Config, Folder]]:
    """Make a workspace with the original's present files, which are then its base."""
    workspaces = services.workspaces
    asked = forking.WorkspaceOptions(None if source.repository else "copy", "current", {})
    request, project = forking.workspace_request(
        services, own_config, header, settings, header.name, asked, "current"
    )
    with forking.in_new_workspace(workspaces, request, settings, warnings) as moved:
        yield moved, project, workspaces.folder_around(moved.cwd, request.root, header.id)


@dataclass(frozen=True, slots=True)
class _Draft:
    """The new history: all up to `cut`, if anything, and then its own records."""

    cut: AtInherited | None
    records: list[NewRecord]
    holders: set[str]  # the threads whose snapshots those may name
    files: NewFiles
    tokens: tuple[int, int]
    warnings: list[str]


def _draft(
    services: Services,
    request: RewriteRequest,
    source: _Source,
    redaction: Redaction,
    files: RewriteFiles,
) -> _Draft:
    if request.files:
        squashed = [files.settled(x) if x.verb == "squash" else x for x in source.lines]
        lines, new_files = files.merged(squashed)
        told, warnings = list[str](), list[str]()
    else:
        told, warnings = _unmatched_files(source.lines, files)
        lines, new_files = list(map(files.settled, source.lines)), NewFiles()
    history = rewriting.rewritten(
        files.redacted(lines, redaction) if redaction else lines, redaction
    )
    told = [*source.letters, *told, *map(_ELSEWHERE.format, source.folders)]
    news = (Context(Message("developer", (Text(redaction.text(each)),))) for each in told)
    records = [*filterfalse(_lists_sub_agents, history.records), *map(NewRecord, news)]
    records += map(NewRecord, acceptance(source.gaps) if source.gaps else ())
    warnings += (f"the new thread lacks what is lost: {gap.message}" for gap in source.gaps)
    last = source.tail[history.shared - 1] if history.shared else None
    cut = AtInherited(last.holder_id, last.seq) if last else None
    shared = services.store.fork_origin(request.thread_id, cut).tally if cut else Totals()
    old = (record.body for each in source.tail[history.shared :] for record in each.records)
    before = counted_at(source.end.tally) or 0
    new: Iterator[Body] = (record.body for record in records)
    after = rewriting.tokens_after(before, counted_at(shared) or 0, old, new)
    if records:  # the counts in the copies are of another context
        spent = source.end.tally.tokens.total if source.end.tally.tokens else Usage()
        records.append(NewRecord(TokensUsed(Usage(input=after, total=after), spent)))
    if history.lost_checkpoints:
        warnings.append(
            "a compaction covered turns that have changed, so its summary is left out, and the "
            "model gets the turns again"
        )
    holders = {each.holder_id for each in (*source.tail, *(line.stretch for line in lines))}
    return _Draft(cut, records, holders, new_files, (before, after), warnings)


def _lists_sub_agents(record: NewRecord) -> bool:
    """The sub-agents stay with the original, and their list quotes the turns that started them."""
    return isinstance(record.body, Context) and record.body.topic == agent_family.TOPIC


def _unmatched_files(lines: Sequence[Line], files: RewriteFiles) -> tuple[list[str], list[str]]:
    """What the model and the user are told of the changes that no longer match the turns."""
    named = {verb: {x.turn_ids for x in lines if x.verb == verb} for verb in ("drop", "pick")}
    moved, told, warnings = named["drop"] & named["pick"], [], []
    for verb, news, warning in (
        ("drop", _FORGOTTEN, "the dropped turns' changes stay in"),
        ("pick", _NOT_BROUGHT, "the picked turns' changes are not brought into"),
    ):
        chosen = (line for line in lines if line.verb == verb and line.turn_ids not in moved)
        if paths := sorted({path for line in chosen for path in files.changed_by(line)}):
            listed = [f"- {path}" for path in paths[: limits.MERGED_FILES_LISTED]]
            listed += [f"- and {len(paths) - len(listed)} more"] * (len(paths) > len(listed))
            told.append("\n".join([f"{news}:", *listed]))
            warnings += naming(f"{warning} these files", paths)
    return told, warnings


def _name(request: RewriteRequest, source: _Source, redaction: Redaction) -> str | None:
    """The name that was asked for, or else the original's, unless a dropped turn may be in it.

    Clients often name a thread after its first prompt.
    """
    name = source.end.parent.name
    inherited = name and redaction.name(name)
    if request.name and request.name.strip():
        return checked_name(redaction.text(request.name))
    dropped = [line.stretch for line in source.lines if line.verb == "drop"]
    if not (inherited and dropped):
        return inherited
    records = [record for each in dropped for record in each.records]
    said = transcript_of(rewriting.own_entries(records)).decode().casefold()
    is_echo = any(word in said for word in re.findall(r"\w{4,}", inherited.casefold()))
    first = source.end.tally.first_prompt
    has_first = first and any(record.digest == first.digest for record in records)
    return None if is_echo or has_first else inherited


def _unfound(request: RewriteRequest, redaction: Redaction) -> list[str]:
    missing = [str(at + 1) for at in range(len(request.redact)) if at not in redaction.found]
    what = "these strings to redact, counted from 1, are not in the thread's history"
    return naming(what, missing)


def _require_secret(services: Services, thread_id: str, redaction: Redaction) -> None:
    """Refuse a redaction that finds nothing, unless a turn that was taken back holds the secret."""
    if thread_id not in (holders := services.store.stretches.threads_holding(redaction)):
        others = "".join(f"; {each}" for each in naming("these threads have it", holders))
        raise Refusal("nothing-to-rewrite", f"the text to redact is not in the thread{others}")


def _header(caller: Caller, end: ForkOrigin, settings: Settings, name: str | None) -> Header:
    original = end.parent.header
    return replace(
        new_header(caller, NewThread(Overrides()), settings),
        family_id=original.family_id,
        forked_from_id=original.id,
        history_mode=original.history_mode,
        name=name,
    )


def _store(
    services: Services,
    request: RewriteRequest,
    header: Header,
    settings: Settings,
    draft: _Draft,
    files: RewriteFiles,
    redaction: Redaction,
) -> ThreadInfo:
    """Write the thread, unless one that it is made from was deleted meanwhile."""
    store, stored = services.store, settings_to_json(settings)
    if redaction:
        store.stretches.redact_chat_history(redaction)
    try:
        with store.no_deletes():
            for other_id, _ in request.pick:
                store.check_fork_point(other_id, None)
            origin = store.fork_origin(request.thread_id, draft.cut)
            first = settings_to_json(origin.settings) if draft.cut else stored
            origin = origin if draft.cut else origin.emptied()
            header = replace(header, settings=stored, forked_at_turn_id=origin.last_turn_id)
            records = list(rewriting.with_settings(draft.records, first, stored))
            seen = [each.body for each in records if isinstance(each.body, FilesSeen)]
            with services.workspaces.snapshots.until_stored(header.id) if seen else nullcontext():
                files.hold(header.id, seen, draft.holders)
                return store.fork(header, origin, ephemeral=False, copies=records)
    except BaseException:
        release_unstored(store)
        raise


def _remains(services: Services, request: RewriteRequest, redaction: Redaction) -> Remains:
    others = [
        x for x in services.store.stretches.threads_holding(redaction) if x != request.thread_id
    ]
    held = sorted(snapshots_holding(services.workspaces.home, redaction).items())
    snapshots = {each: sorted(paths)[: limits.WORKSPACE_PATHS_NAMED] for each, paths in held}
    paths = services.store.stretches.files_holding(redaction, [request.thread_id, *others])
    return Remains(others, redaction.value(snapshots), redaction.value(paths))
