"""A review: an ordinary turn that is asked to find faults, and may write nothing."""

import shlex
from dataclasses import dataclass

from threadfork.history.settings import Sandbox, Settings

INSTRUCTIONS = (
    "The next request is a code review, and these rules hold for it alone. Change no file. Read "
    "the change and the code around it, and report the faults that its author would want to fix, "
    "most serious first, each with its file and line and when it goes wrong. If you find none, "
    "say so."
)


@dataclass(frozen=True, slots=True)
class Review:
    label: str
    prompt: str


def of_uncommitted_changes() -> Review:
    how = "See `git status` and `git diff HEAD`, and read the untracked files."
    return Review("current changes", f"Review the uncommitted changes. {how}")


def against_branch(branch: str) -> Review:
    how = f"See `git diff --merge-base --end-of-options {shlex.quote(branch)}`."
    return Review(f"changes against '{branch}'", f"Review the changes against {branch}. {how}")


def of_commit(sha: str, title: str | None) -> Review:
    label = f"commit {sha[:7]}" + (f": {title}" if title else "")
    return Review(label, f"Review {label}. See `git show --end-of-options {shlex.quote(sha)}`.")


def sandbox(settings: Settings) -> Sandbox:
    """Read-only. But where the client confines the server itself, ours may not work."""
    return settings.sandbox if settings.sandbox.mode == "external" else settings.sandbox.read_only()
