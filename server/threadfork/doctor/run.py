"""Runs the doctor's checks, in order."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from threadfork.config.source import ConfigSource
from threadfork.doctor import indexes, machine, references
from threadfork.doctor.findings import Finding, Track, Verdict, counted
from threadfork.doctor.garbage import check_garbage, check_snapshots
from threadfork.doctor.machine import check_provider
from threadfork.doctor.rollouts import Survey, check_blobs, check_rollouts
from threadfork.refusal import Refusal
from threadfork.store.index import Index
from threadfork.store.store import Store
from threadfork.workspaces.registry import Registry
from threadfork.workspaces.service import Workspaces


def examine(source: ConfigSource, track: Track, *, fix: bool, offline: bool) -> dict[str, Verdict]:
    config_verdict, config = machine.check_config(source)
    verdicts = {
        "config": config_verdict,
        "provider": check_provider(config, source.path, offline=offline),
        "sandbox": machine.check_sandbox(config),
        "git": machine.check_git(config),
        "home": _check_home(source.home),
    }
    if os.path.isdir(source.home) and os.access(source.home, os.R_OK | os.X_OK):
        verdicts.update(_check_contents(source.home, track, fix=fix))
    return verdicts


def _check_home(home: Path) -> Verdict:
    nearest = next(path for path in (home, *home.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):
        fault = f"{nearest} is not a folder"
    elif not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        fault = f"{nearest} cannot be both read and written"
    else:
        return Verdict(str(home) if nearest == home else f"{home}, once there is a thread")
    advice = "No thread can be stored there. Correct that, or choose another with `--home`."
    return Verdict(str(home), [Finding("problem", fault, advice)])


def _check_contents(home: Path, track: Track, *, fix: bool) -> Iterator[tuple[str, Verdict]]:
    """Check the home's contents against a fresh index that is built from the files.

    The home's own index is used only for repairs.
    """
    true, survey = Index(None), Survey()
    with closing(Store(home, true)) as store, closing(Store(home)) as shared:
        mender = shared if fix else None
        with store.locks.no_deletes():  # or a history could seem to lose its start
            rollouts = check_rollouts(store, survey, track)
            followed, gaps = references.find_gaps(store, survey, track)
            told = [
                *rollouts.findings,
                *references.check_gaps(followed, gaps, survey, None).findings,
            ]
            blobs = check_blobs(store, survey, told, track)
            index = indexes.check_index(store, true, survey, track)
        index = indexes.with_search_index(index, shared, track)
        if fix:
            index = _attempt(lambda: indexes.rebuild(index, shared, track))
        yield "rollouts", rollouts
        yield "references", references.check_gaps(followed, gaps, survey, mender)
        yield "blobs", blobs
        yield "index", index
        may_undo = fix and not survey.is_partial  # a workspace's thread may only be out of reach
        workspaces = Workspaces(store.home, store.has_file, store.old_snapshots)
        yield "workspaces", _attempt(lambda: _check_workspaces(workspaces, fix=may_undo))
        yield "garbage", _attempt(lambda: check_garbage(store, survey, mender))
        yield (
            "snapshots",
            _attempt(lambda: check_snapshots(store, survey, workspaces.snapshots, fix=fix)),
        )


def _check_workspaces(workspaces: Workspaces, *, fix: bool) -> Verdict:
    found = left = workspaces.problems()
    if fix:
        workspaces.recover()
        workspaces.migration.everything(again=True)
        left = workspaces.problems()
    findings = [_workspace_problem(message) for message in left]
    findings += (Finding("fixed", each, "Cleared it up.") for each in found if each not in left)
    findings += (Finding("note", f"kept from {each}") for each in workspaces.kept())
    entries = Registry(workspaces.home).entries()
    in_use = sum(entry.workspace.status != "removed" for entry in entries)
    return Verdict(counted(in_use, "workspace"), findings)


def _workspace_problem(message: str) -> Finding:
    if "was cut short" in message:
        return Finding("problem", message, "So does `--fix`.", fixable=True)
    return Finding("problem", message)


def _attempt(check: Callable[[], Verdict]) -> Verdict:
    """Run one check. If a full or read-only disk stops it, the others still run."""
    try:
        return check()
    except (OSError, Refusal, sqlite3.Error) as error:
        advice = "Remove the cause, and run the doctor again."
        return Verdict("not finished", [Finding("problem", str(error), advice)])
