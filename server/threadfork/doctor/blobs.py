"""Every blob that a rollout names, against its digest."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from threadfork.doctor.findings import Finding, Track, Verdict, counted
from threadfork.doctor.rollouts import Survey
from threadfork.ids import is_uuid
from threadfork.store.store import Store


def check_blobs(store: Store, survey: Survey, told: Sequence[Finding], track: Track) -> Verdict:
    """A loss that costs a thread its history or settings is among those `told` already."""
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
