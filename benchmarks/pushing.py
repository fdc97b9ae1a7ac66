"""How many bytes does the push of one more turn send, for a thread of 1,000 turns?

Exits non-zero if it is more than 3 times what that turn added to the rollout, plus 10 KB. It counts
the bodies of all the requests that a real `git http-backend` gets.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.workspaces import build_repository, git, timed
from tests.support.git_host import PASSWORD, USER, git_host
from threadfork_client.sync import spawn

TURNS, FILES, MOST_RATIO, ALLOWANCE = 1000, 200, 3, 10_000
TURN = "head -c 500 /dev/urandom | od -x | tee -a package0/notes.txt"


def main():
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    with (
        tempfile.TemporaryDirectory() as scratch,
        git_host(Path(scratch)) as host,
        spawn(home=f"{scratch}/home") as client,
    ):
        build_repository(project := Path(scratch, "project"), FILES)
        git(scratch, "init", "-q", "--bare", "remote.git")
        url = f"{host.url.replace('//', f'//{USER}:{PASSWORD}@')}/remote.git"
        thread = client.start(cwd=project)
        for number in range(TURNS):
            thread.shell(TURN.replace("notes", f"notes{number % 50}")).wait()
        _, first_ms = timed(thread.push, url)
        print(f"the first push: {host.received:,} bytes in {first_ms:,.0f} ms")
        before, host.received = os.path.getsize(thread.read().path), 0
        thread.shell(TURN).wait()
        own = os.path.getsize(thread.read().path) - before
        pushed, ms = timed(thread.push, url)
        assert pushed.turn_count == 1
    most = MOST_RATIO * own + ALLOWANCE
    print(
        f"one more turn of {own:,} bytes: {host.received:,} bytes (limit {most:,}) in {ms:,.0f} ms"
    )
    return 0 if host.received <= most else 1


if __name__ == "__main__":
    sys.exit(main())
