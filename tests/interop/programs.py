"""Where the pinned clients are installed."""

from pathlib import Path

HERE = Path(__file__).parent


def node_program(name):
    path = HERE / "node_modules/.bin" / name
    assert path.exists(), f"{name} is not installed; run `make test-interop`"
    return str(path)
