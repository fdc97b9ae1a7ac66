"""What does the rewind of one turn cost on 10,000 files, over the protocol?

Exits non-zero if it takes more than 3 times `git status`. The two sides take turns.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.workspaces import build_repository, git, report, settle, timed
from threadfork_client.sync import spawn

ROUNDS, MOST_RATIO = 21, 3.0
EDITED = "package0/module0/file0.txt"
TURN = f"sed -i '1s/^/agent /' {EDITED}; echo new > package0/new.txt"


def time_rewinds(thread, project, *, with_users_edit):
    ours, theirs = [], []
    for _ in range(ROUNDS):
        turn = thread.shell(TURN).wait()
        if with_users_edit:
            with (project / EDITED).open("a") as file:
                file.write("\nmine")
        done, elapsed = timed(thread.rewind, turn.id)
        assert (len(done.files), done.warnings) == (2, [])
        ours.append(elapsed)
        theirs.append(timed(git, project, "status")[1])
    return median(ours), median(theirs)


def main():
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    print(f"{'median, ms':<28}{'ours':>9}{'git':>9}{'ratio':>8}{'limit':>8}")
    with tempfile.TemporaryDirectory() as scratch, spawn(home=f"{scratch}/home") as client:
        build_repository(project := Path(scratch, "project"))
        settle(project)
        thread = client.start(cwd=project)
        met = [
            report(label, *time_rewinds(thread, project, with_users_edit=edits), MOST_RATIO)
            for label, edits in {"rewind": False, "rewind, past an edit": True}.items()
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
