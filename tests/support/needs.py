"""Marks that skip a test where a real program is not installed. In CI, any skip is a failure."""

import shutil

import pytest


def _needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


needs_bubblewrap = _needs("bwrap")
needs_fish = _needs("fish")
needs_git = _needs("git")
needs_git_crypt = _needs("git-crypt")
needs_git_lfs = _needs("git-lfs")
needs_ssh = _needs("ssh-keygen")
needs_strace = _needs("strace")
needs_vim = _needs("vim")
