"""Tests of real programs are skipped where those are not installed, except in CI."""

import os
import shutil

import pytest


def _needs(program):
    missing = not shutil.which(program) and os.environ.get("CI") != "true"
    return pytest.mark.skipif(missing, reason=f"{program} is not installed")


needs_bubblewrap = _needs("bwrap")
needs_git = _needs("git")
