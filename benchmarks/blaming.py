"""What does the blame of a 2,000-line file cost among 5,000 turns, over the protocol?

Exits non-zero if it takes more than 5 times `git blame`, on a commit for each of the same turns.
The two sides take turns.
"""

import os
import random
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks.workspaces import build_repository, git, report, timed
from threadfork.history.items import FileChange, FileEdit, Text, UserMessage
from threadfork.history.records import (
    FilesSeen,
    Header,
    ItemDone,
    NewRecord,
    TurnEnded,
    TurnStarted,
)
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.snapshots.folder import store_name
from threadfork.snapshots.store import open_store
from threadfork.store.store import Store
from threadfork.system.git import without_files
from threadfork_client.sync import spawn

TURNS, THREADS, LINES, FILES, ROUNDS, MOST_RATIO = 5000, 50, 2000, 200, 5, 5.0
BLAMED = "blamed.py"


def commit_turns(project, one_in):
    """Make a commit for each turn, of which one in so many rewrites three lines of the file.

    Returns what each one added, and where.
    """
    chance, script, patches = random.Random(0), [], []
    branch = git(project, "symbolic-ref", "HEAD").decode().strip()
    lines = [f"value_{n} = compute({chance.random()})\n" for n in range(LINES)]
    for turn in range(-1, TURNS):
        added = [f"value = turn_{turn}({chance.random()})\n" for _ in range(3)]
        if turn < 0:
            path, text = BLAMED, "".join(lines)
        elif turn % one_in:
            path, text = f"other/{turn % 50}.py", "".join(added)
        else:
            at = chance.randrange(LINES - 3)
            lines[at : at + 3] = added
            path, text = BLAMED, "".join(lines)
        patches.append((path, "".join(f"+{line}" for line in added)))
        script.append(f"commit {branch}\ncommitter <> {now_ms() // 1000} +0000\ndata 0\n")
        script.append(f"from {branch}^0\n" * (turn < 0))
        script.append(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n")
    script = "".join(script).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=project, input=script, check=True)
    git(project, "reset", "-q", "--hard")
    git(project, "repack", "-adfq")
    return patches[1:]


def store_turns(home, project, patches):
    """Store the same history as threads, with the commits' trees as their snapshots."""
    trees = git(project, "log", "--reverse", "--format=%T").decode().split()[1:]
    repository, began = project / ".git", now_ms() - 10 * TURNS
    name, settings = store_name(repository), settings_to_json(Settings(cwd=str(project)))
    with closing(Store(home)) as store, open_store(home, name) as snapshots:
        snapshots.fetch(without_files(repository), trees)
        for number, (path, diff) in enumerate(patches):
            if number % (TURNS // THREADS) == 0:
                store.start(Header(thread := new_id(), thread, began, settings), ephemeral=False)
                snapshots.set_ref(f"snapshots/{thread}/{trees[number]}", trees[number])
            patch = FileChange(
                new_id(), (FileEdit(f"{project}/{path}", "update", diff),), "completed"
            )
            bodies = (
                TurnStarted(),
                ItemDone(UserMessage(new_id(), (Text(f"Change {number}"),)), began),
                FilesSeen("start", str(repository), trees[number], store=name),
                ItemDone(patch, began),
                FilesSeen("end", str(repository), trees[number + 1], store=name),
                TurnEnded("completed"),
            )
            turn, at_ms = new_id(), began + 10 * number
            records = [NewRecord(body, turn, at_ms + n) for n, body in enumerate(bodies)]
            store.append(thread, records, durable=False)


def time_blames(scratch, one_in):
    build_repository(project := scratch / "project", FILES)
    store_turns(scratch / "home", project, commit_turns(project, one_in))
    expected = (project / BLAMED).read_text().count("turn_")
    ours, theirs = [], []
    with spawn(home=scratch / "home") as client:
        client.threads()  # once the index is built
        for _ in range(ROUNDS):
            found, elapsed = timed(client.blame, project / BLAMED)
            assert sum(each.end_line - each.start_line + 1 for each in found.data) == expected
            ours.append(elapsed)
            theirs.append(timed(git, project, "blame", BLAMED)[1])
    return median(ours), median(theirs)


def main():
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    print(f"{'median, ms':<28}{'ours':>9}{'git':>9}{'ratio':>8}{'limit':>8}")
    met = []
    for label, one_in in {"blame, every turn edits it": 1, "blame, one turn in ten": 10}.items():
        with tempfile.TemporaryDirectory() as scratch:
            met.append(report(label, *time_blames(Path(scratch).resolve(), one_in), MOST_RATIO))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
