import os
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING = {
    "test_marked.py": "@pytest.mark.skip(reason='marked')\ndef test(): pass",
    "test_inside.py": "def test(): pytest.skip('inside')",
    "test_module.py": "pytest.skip('module', allow_module_level=True)",
}


@pytest.mark.parametrize(
    ("ci", "status", "summary"), [("true", 1, "1 failed, 2 errors"), ("", 0, "3 skipped")]
)
def test_a_skip_fails_the_run_only_in_ci(tmp_path, ci, status, summary):
    for name, code in SKIPPING.items():
        (tmp_path / name).write_text(f"import pytest\n{code}\n")
    checkout = str(Path(__file__).parents[2])
    env = os.environ | {"CI": ci, "PYTHONPATH": checkout, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ["-q", "-p", "tests.support.skips", "--continue-on-collection-errors"]
    argv = [sys.executable, "-m", "pytest", *options]

    run = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert (run.returncode, summary in run.stdout) == (status, True), run.stdout
