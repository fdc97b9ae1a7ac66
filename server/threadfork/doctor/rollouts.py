"""Checks every line of every rollout and every blob that it names, and notes what was found."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from threadfork.doctor.findings import Finding, Track, Verdict, counted, some
from threadfork.history.codec import Changed, decode
from threadfork.history.records import FilesSeen, Record
from threadfork.ids import is_uuid
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.rollout import Rollout
from threadfork.store.store import Store


@dataclass(slots=True)
class Reading:
    rollout: Rollout
    lines: int = 0
    unsound: list[int] = field(default_factory=list)  # the numbers of lines
    trees: set[tuple[str, str]] = field(default_factory=set)  # each with its repository


@dataclass(slots=True)
class Survey:
    readings: dict[str, Reading] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # why it is not known what all threads need
    is_partial: bool = False  # the system refused a file or folder, which may be sound

    def living(self) -> list[str]:
        return [i for i, each in self.readings.items() if not each.rollout.summary.header.deleted]


def check_rollouts(store: Store, survey: Survey, track: Track) -> Verdict:
    findings = list(_check_folders(store, survey))
    for thread_id in track(sorted(store.backend.paths()), "Reading rollouts"):
        try:
            if reading := read(store, thread_id):
                survey.readings[thread_id] = reading
                findings += _check(store, reading)
        except (Refusal, OSError) as error:
            is_refused = isinstance(error.__cause__ or error, OSError)
            survey.is_partial |= is_refused
            advice = "Make it readable" if is_refused else "Put the file back as it was"
            advice += ", or move it out of the home."
            findings.append(Finding("problem", str(error), advice, [thread_id]))
            survey.doubts.append(f"the rollout of thread {thread_id} cannot be read")
    living, lines = len(survey.living()), sum(each.lines for each in survey.readings.values())
    summary = f"{counted(living, 'thread')}, {counted(lines, 'line')}"
    if deleted := len(survey.readings) - living:
        summary += f", and what forks keep of {counted(deleted, 'deleted thread')}"
    return Verdict(summary, findings)


def read(store: Store, thread_id: str) -> Reading | None:
    if (rollout := store.backend.reading(partial(store.backend.find, thread_id))) is None:
        return None
    reading = Reading(rollout)
    for reading.lines, line in enumerate(store.backend.lines(rollout), 1):
        match decode(line):
            case Record(body=FilesSeen() as seen):
                reading.trees.add((seen.repository, seen.tree))
            case None if not line.endswith(b"\n") and store.locks.claimed_elsewhere(thread_id):
                pass  # it is being written
            case Changed() | None if line.strip():
                reading.unsound.append(reading.lines)
    return reading


def _check(store: Store, reading: Reading) -> Iterator[Finding]:
    rollout, summary = reading.rollout, reading.rollout.summary
    path, about = rollout.indexed.stamp.path, [rollout.id]
    if reading.unsound:
        lines = f"line{'s' * (len(reading.unsound) > 1)} {some(reading.unsound)}"
        advice = "Readers pass over such lines. A history that lacks one is under `references`."
        yield Finding(
            "note", f"{path} is torn, changed or not understood in {lines}", advice, about
        )
    if not summary.header_intact:
        message = f"{path} has lost its first line, and with it the thread's first settings"
        advice = "Put the file back as it was, or resume the thread to give it new settings."
        is_settled = bool(summary.settings)
        yield Finding(
            "note" if is_settled else "problem", message, advice * (not is_settled), about
        )
    if not summary.header.deleted:
        try:
            store.blobs.settings(rollout.id, summary.settings)
        except Refusal as refusal:
            yield Finding("problem", refusal.message, thread_ids=about)


def _check_folders(store: Store, survey: Survey) -> Iterator[Finding]:
    """Report files that the store skips in silence. One may be a rollout that someone wants."""
    copies: defaultdict[str, list[str]] = defaultdict(list)
    faults: list[OSError] = []
    with store.locks.no_moves():
        paths = list(_shelved_files(store.home, faults))
    for path in paths:
        shown = str(path.relative_to(store.home))
        if thread_id := layout.thread_id_in(shown):
            copies[thread_id].append(shown)
        elif "rollout-" in path.name:
            survey.doubts.append(message := f"{shown} is not named as a rollout, and is not read")
            yield Finding("note", message, "Give it its name back, or move it out of the home.")
    for fault in faults:
        survey.is_partial = True
        survey.doubts.append(message := f"{fault.filename} cannot be read: {fault.strerror}")
        yield Finding("problem", message, "Any thread in it is out of reach. Make it readable.")
    for thread_id, places in copies.items():
        if len(places) > 1:
            survey.doubts.append(f"thread {thread_id} has more than one rollout")
            message = f"of these copies only the longest is read: {some(sorted(places))}"
            yield Finding("note", message, "Move the others out of the home.", [thread_id])


def _shelved_files(home: Path, faults: list[OSError]) -> Iterator[Path]:
    """Every file among the rollouts. Links are followed, as the store follows them."""
    waiting = [
        path for path in (home / layout.LIVE, home / layout.ARCHIVE) if os.path.lexists(path)
    ]
    visited: set[tuple[int, int]] = set()
    while waiting:
        path = waiting.pop()
        try:
            stat = path.stat()
            if not path.is_dir():
                yield path
            elif (stat.st_dev, stat.st_ino) not in visited:
                visited.add((stat.st_dev, stat.st_ino))
                waiting += path.iterdir()
        except OSError as error:
            if not isinstance(error, FileNotFoundError) or os.path.islink(path):
                faults.append(error)


def check_blobs(store: Store, survey: Survey, told: Sequence[Finding], track: Track) -> Verdict:
    """Check every blob that a rollout names against its digest.

    A lost blob that the findings in `told` already name is not reported again.
    """
    users: defaultdict[str, list[str]] = defaultdict(list)
    for thread_id in survey.readings:
        for name in store.backend.reading(partial(_used_by, store, thread_id)):
            if not is_uuid(name):
                users[name].append(thread_id)
    findings, size, sound = [], 0, 0
    for name in track(sorted(users), "Reading blobs"):
        try:
            data = store.blobs.get(name)
        except OSError as error:
            findings.append(Finding("problem", str(error), "Make it readable.", users[name]))
            continue
        if data is not None:
            size, sound = size + len(data), sound + 1
        elif not any(name in finding.message for finding in told):
            advice = "No thread needs it to go on. Put it back, if you have a copy."
            findings.append(
                Finding("note", f"blobs/{name} is lost or changed", advice, users[name])
            )
    lost = f", and {len(users) - sound:,} lost" * (sound < len(users))
    return Verdict(f"{counted(sound, 'blob')}, {counted(size, 'byte')}{lost}", findings)


def _used_by(store: Store, thread_id: str) -> set[str]:
    rollout = store.backend.find_readable(thread_id)
    return store.backend.used_by(rollout) if rollout else set()
