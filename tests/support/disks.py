"""Two ways to give servers a home that the kernel finds full or read-only.

In both, `path` is where servers see the home and `outside` is where the test does. `FULL` and
`READ_ONLY` are the kernel's words for a write that fails.
"""

import errno
import functools
import resource
import shlex
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

from tests.support.permissions import bound_by_permissions

_PRIVATE = ["unshare", "--map-root-user", "--mount"]


def _mount_command(path):
    return ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", str(path)]


@functools.cache
def can_mount():
    """Whether this machine lets a user mount a file system in a private namespace."""
    if not all(map(shutil.which, ("unshare", "nsenter", "mount"))):
        return False
    with tempfile.TemporaryDirectory() as folder:
        probe = subprocess.run([*_PRIVATE, *_mount_command(folder)], capture_output=True)
    return probe.returncode == 0


class MountedDisk:
    """A small file system of a test's own, in a private mount namespace."""

    FULL, READ_ONLY = "No space", "Read-only"

    def __init__(self, path):
        path.mkdir()
        self.path = path

    def __enter__(self):
        script = f"{shlex.join(_mount_command(self.path))} && echo && exec cat"
        pipe = subprocess.PIPE
        self._holder = subprocess.Popen([*_PRIVATE, "sh", "-c", script], stdin=pipe, stdout=pipe)
        assert self._holder.stdout.readline()
        self.outside = Path(f"/proc/{self._holder.pid}/root{self.path}")
        self._enter = [f"--target={self._holder.pid}", "-U", "-m", "--preserve-credentials"]
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def spawn(self, site):
        inside = ["nsenter", *self._enter, "env", "-C", str(site.project)]
        return _spawn_under(inside, site, self.path)

    def set_writable(self, writable):
        options = f"remount,bind,{'rw' if writable else 'ro'}"
        subprocess.run(["nsenter", *self._enter, "mount", "-o", options, self.path], check=True)

    def fill(self):
        with (self.outside / "filler").open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(4096))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def make_room(self):
        (self.outside / "filler").unlink()


class LimitedDisk:
    """A plain folder, which needs no mount.

    It is full when its servers' limit on file size is zero, and read-only when its files have no
    write permission.
    """

    FULL, READ_ONLY = "File too large", "Permission denied"

    def __init__(self, path):
        path.mkdir()
        self.path = self.outside = path
        self._limit = resource.RLIM_INFINITY
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.make_room()
        self.set_writable(True)

    @bound_by_permissions
    def spawn(self, site):
        server = _spawn_under(["prlimit", f"--fsize={self._limit}:"], site, self.path)
        self._processes.append(server.process)
        return server

    def set_writable(self, writable):
        for path in (self.path, *self.path.rglob("*")):
            mode = path.stat().st_mode
            path.chmod(mode | stat.S_IWUSR if writable else mode & ~0o222)

    def fill(self):
        self._set_limit(0)

    def make_room(self):
        self._set_limit(resource.RLIM_INFINITY)

    def _set_limit(self, limit):
        self._limit = limit
        for process in self._processes:
            if process.poll() is None:
                limits = (limit, resource.RLIM_INFINITY)
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)


def _spawn_under(wrapper, site, home):
    """Start a server on `home`, through a command that sets something up and then becomes it."""
    own, site.executable = site.executable, wrapper[0]
    try:
        return site.spawn(*wrapper[1:], own, "app-server", "--home", str(home))
    finally:
        site.executable = own
