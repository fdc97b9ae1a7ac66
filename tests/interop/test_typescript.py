import subprocess

from tests.interop.programs import HERE, node_program


def test_the_published_types_narrow_and_refuse_wrong_use():
    argv = [node_program("tsc"), "--project", HERE / "typescript"]
    compiled = subprocess.run(argv, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stdout + compiled.stderr
