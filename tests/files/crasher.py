"""Does one job, and dies at the nth step that reaches the disk or starts git.

In place of a number, a step may be the name of the file that is about to be moved or removed.
"""

import itertools
import os
import sys
from pathlib import Path

from tests.files.projects import Desk
from tests.support.workspaces import create  # noqa: F401 (once, for all the forks)

STEPS = (
    "subprocess.Popen",
    "os.link",
    "os.mkdir",
    "os.remove",
    "os.rename",
    "os.truncate",
    "shutil.rmtree",
)


def crash(folder, job, step, *args):
    def watch(event, details):
        is_named = event in ("os.rename", "os.remove") and details[0] == step
        if is_named or (event in STEPS and str(next(count)) == step):
            os._exit(9)

    count = itertools.count(1)
    sys.addaudithook(watch)
    getattr(Desk(Path(folder)), job)(*args)


def serve():
    """A fork for each line of input costs far less than a new interpreter."""
    for line in sys.stdin:
        if not (child := os.fork()):
            folder, job, step, *args = line.rstrip("\n").split("\t")
            crash(folder, job, step, *args)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()
