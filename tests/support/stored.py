"""Unpacks a site that a release has stored, and relocates it to a test's own folder."""

import json
import re
import subprocess
from hashlib import sha256
from pathlib import Path

STORED = Path(__file__).parents[1] / "stored"
_WRITTEN_IN = b"/home/user"
_FILES_WITH_PATHS = (
    "codex/threadfork/workspaces/*.json",
    "codex/threadfork/operations/*/*",
    "project/.git/worktrees/*/gitdir",
    ".local/share/threadfork/workspaces/*/*/.git",
)


def unpack_site(site, release):
    """Put the release's home, project and workspaces in the site. Returns its `expected.json`."""
    archive = STORED / release / "site.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "--no-same-owner", "-C", site.root], check=True)

    def relocated(path):
        return path.read_bytes().replace(_WRITTEN_IN, bytes(site.root))

    for pattern in _FILES_WITH_PATHS:
        for path in filter(Path.is_file, site.root.glob(pattern)):
            path.write_bytes(relocated(path))
    new_digests = {}
    for path in site.rollouts():  # oldest first, so a reference's target is done before it
        lines = relocated(path).splitlines()
        path.write_bytes(b"".join(_with_new_digests(line, new_digests) for line in lines))
    return json.loads(relocated(STORED / release / "expected.json"))


def _with_new_digests(line, new_digests):
    """The line with its own digest made again, and those of the records that it names replaced."""
    covered, _, ending = line.rpartition(b',"digest":"')
    covered = re.sub(rb"\b[0-9a-f]{32}\b", lambda old: new_digests.get(old[0], old[0]), covered)
    digest = new_digests[ending[:32]] = sha256(covered).hexdigest()[:32].encode()
    return b'%b,"digest":"%b"}\n' % (covered, digest)
