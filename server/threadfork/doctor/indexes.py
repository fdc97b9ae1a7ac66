"""Checks `index.sqlite` and `search.sqlite`, and rebuilds them."""

import sqlite3
from contextlib import closing
from dataclasses import replace

from threadfork.doctor.findings import Finding, Track, Verdict, counted, some
from threadfork.doctor.rollouts import Survey
from threadfork.refusal import Refusal
from threadfork.store.database import delete_database
from threadfork.store.index import Index, Indexed, StaleIndex
from threadfork.store.search import SearchQuery
from threadfork.store.search.tables import has_trigrams
from threadfork.store.store import Store

_FILE = "index.sqlite"
# Not the offsets: which span a blank line falls to depends on when the file was read.
_COLUMNS = {
    "threads": "archived, deleted, in_turn, family_id, created_at, updated_at, recency_at, cwd, "
    "provider, name, prompt_thread_id, prompt_seq",
    "spans": "first, last, records, digest, turn_id, is_reference, started_at_ms, linked, tally",
    "marks": "kind, seq, value",
    "uses": "name",
}
_ADVICE = "`--fix` rebuilds it from the rollouts."


def with_search_index(verdict: Verdict, store: Store, track: Track) -> Verdict:
    """Check the search index, and add what is found to the verdict on the other index."""
    findings = list(verdict.findings)
    if not has_trigrams():
        message = f"SQLite {sqlite3.sqlite_version} has no trigram index, so searches are slow"
        findings.append(Finding("note", message, "Use a Python with SQLite 3.34 or later."))
    try:
        for _ in track(["search.sqlite"], "Checking the search index"):
            store.search.check()
    except Refusal as refusal:
        findings.append(Finding("note", f"search.sqlite was not checked: {refusal.message}"))
    except sqlite3.DatabaseError as error:
        if not _is_out_of_reach(error):
            message = f"search.sqlite is damaged: {error}"
            findings.append(Finding("problem", message, _ADVICE, fixable=True))
    return replace(verdict, findings=findings)


def check_index(store: Store, true: Index, survey: Survey, track: Track) -> Verdict:
    """Compare `index.sqlite` with `true`, which was just made from the files.

    A row that is only behind its file is no fault: the next read brings it up to date.
    """
    if not (store.home / _FILE).exists():
        return Verdict("none yet; a server makes it")
    shared = Index(store.home / _FILE)
    try:
        with closing(shared.database):
            shared.database.check()
            known = shared.stamps()
            # The outline of a damaged file, too, depends on when it was read.
            sound = {i for i, reading in survey.readings.items() if not reading.unsound}
            checked = track(sound & known.keys(), "Checking the index")
            wrong = sorted(i for i in checked if _disagree(shared, true, i))
    except sqlite3.DatabaseError as error:
        if _is_out_of_reach(error):
            message = f"{_FILE} cannot be opened ({error}), so each server builds one in memory"
            return Verdict("not checked", [Finding("note", message, "Make the home writable.")])
        message = f"{_FILE} cannot be used: {error}"
        return Verdict("unusable", [Finding("problem", message, _ADVICE, fixable=True)])
    findings = []
    if wrong:
        message = f"{_FILE} disagrees with the rollouts of {some(wrong)}"
        findings.append(Finding("problem", message, _ADVICE, wrong, fixable=True))
    if gone := sorted(known.keys() - store.backend.paths().keys()):
        survey.doubts += (f"the rollout of thread {each} is missing" for each in gone)
        message = f"these rollouts were here and are gone: {some([known[i].path for i in gone])}"
        advice = "If that was not meant, put them back now: `--fix` forgets them."
        findings.append(Finding("note", message, advice, gone, fixable=True))
    return Verdict(counted(len(known), "rollout"), findings)


def rebuild(verdict: Verdict, store: Store, track: Track) -> Verdict:
    """Build both indexes again. Running servers notice, and go over to the new files."""
    with store.locks.deleting():  # so that nobody is erasing on the old one's word
        delete_database(store.home / _FILE)
    thread_ids = store.backend.paths()
    for thread_id in track(thread_ids, "Rebuilding the index"):
        store.infos([thread_id])
    store.search.discard()
    for word in track(["threadfork"], "Rebuilding the search index"):
        store.search.find(SearchQuery(word, 1))  # any search indexes all that is new
    findings = [f.fixed(_done(f)) if f.fixable else f for f in verdict.findings]
    summary = f"rebuilt from {counted(len(thread_ids), 'rollout')}, with the search index"
    return replace(verdict, summary=summary, findings=findings)


def _done(finding: Finding) -> str:
    if finding.level == "note" and finding.thread_ids:
        return "Forgot them. The next `--fix` removes the blobs that only they need."
    return "Rebuilt it."


def _is_out_of_reach(error: sqlite3.DatabaseError) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)


def _disagree(shared: Index, true: Index, thread_id: str) -> bool:
    given, right = shared.get(thread_id), true.get(thread_id)
    if not (given and right and given.stamp == right.stamp and right.summary.header_intact):
        return False
    try:
        differ = _contents(shared, given) != _contents(true, right)
    except StaleIndex:
        differ = True
    return differ and shared.get(thread_id) == given  # or a server has just moved on


def _contents(index: Index, indexed: Indexed) -> list[object]:
    span = indexed.summary.last_span
    index.spans(indexed.scan, 1, span.last if span else 0, False, -1)  # checks their checksums
    queries = (f"SELECT {names} FROM {table} WHERE scan = ?" for table, names in _COLUMNS.items())
    summary = replace(indexed.summary, last_span=span and span._replace(start=0, end=0))
    return [summary, *(set(map(tuple, index.database.rows(sql, indexed.scan))) for sql in queries)]
