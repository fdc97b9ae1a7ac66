"""A small file system of a test's own, in a private mount namespace."""

import errno
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

_PRIVATE = ["unshare", "--map-root-user", "--mount"]


class Mount:
    """`path` is where its servers see it, and `outside` is where the test does."""

    def __init__(self, path, size="4m"):
        path.mkdir()
        self.path = path
        self._mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", str(path)]

    def __enter__(self):
        has_programs = all(map(shutil.which, ("unshare", "nsenter", "mount")))
        probe = has_programs and subprocess.run([*_PRIVATE, *self._mount], capture_output=True)
        if not probe or probe.returncode:
            pytest.skip("private mounts are not permitted here")
        script = f"{shlex.join(self._mount)} && echo && exec cat"
        pipe = subprocess.PIPE
        self._holder = subprocess.Popen([*_PRIVATE, "sh", "-c", script], stdin=pipe, stdout=pipe)
        assert self._holder.stdout.readline()
        self.outside = Path(f"/proc/{self._holder.pid}/root{self.path}")
        self._enter = [f"--target={self._holder.pid}", "-U", "-m", "--preserve-credentials"]
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def spawn(self, site):
        own, site.executable = site.executable, "nsenter"
        try:
            inside = ["env", "-C", str(site.project), own, "app-server", "--home", str(self.path)]
            return site.spawn(*self._enter, *inside)
        finally:
            site.executable = own

    def remount(self, mode):
        command = ["nsenter", *self._enter, "mount", "-o", f"remount,bind,{mode}", str(self.path)]
        subprocess.run(command, check=True)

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
