"""Prints each suite as a Markdown table, and exits non-zero if a target is missed. Linux only."""

import argparse
import fcntl
import json
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import threadfork
from benchmarks import plot
from benchmarks.homes import CACHE, Side
from benchmarks.model import running_model
from benchmarks.suites import CODEX, LENGTHS, OURS, SUITES, Run
from benchmarks.tables import Printer, Row

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = (
    "workspaces",
    "rewinding",
    "blaming",
    "pushing",
    "importing",
    "searching",
)  # each judges its own figures
PLOT = ROOT / "docs" / "images" / "history-cost.svg"


def main() -> None:
    options = _options()
    if options.codex and [name for _, name in socket.if_nameindex()] != ["lo"]:
        _start_again_offline()
    print(_setting(options.codex))
    names = options.suites or [*SUITES, *(() if options.only else SCRIPTS)]
    with _run(options) as run:
        measured = _measure(run, [name for name in names if name in SUITES], options.cpu)
    failed = [name for name in names if name in SCRIPTS and not _script_passes(name)]
    rows = [(suite, row) for suite, its_rows in measured.items() for row in its_rows]
    if options.only and (unknown := set(options.only) - {row.name for _, row in rows}):
        sys.exit(f"no row of these suites is called {', '.join(sorted(unknown))}")
    if rows:
        saved = CACHE / time.strftime("results-%Y%m%d-%H%M%S.json")
        results = [{"suite": suite, **asdict(row), "missed": row.missed} for suite, row in rows]
        saved.write_text(json.dumps({"setting": _setting(options.codex), "rows": results}))
        print(f"\nEvery sample is in {saved.relative_to(ROOT)}.")
    if options.codex and len(measured.get("history", ())) == len(plot.PANELS) * len(LENGTHS):
        PLOT.parent.mkdir(exist_ok=True)
        PLOT.write_text(plot.history_plot(measured["history"]))
        print(f"The plot is in {PLOT.relative_to(ROOT)}.")
    if missed := [f"{suite} {row.name}" for suite, row in rows if row.missed] + failed:
        sys.exit(f"MISSED: {', '.join(missed)}")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choice = f"any of {', '.join([*SUITES, *SCRIPTS])} (the default is all)"
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=choice)
    parser.add_argument("--only", action="append", default=[], metavar="ROW", help="repeatable")
    parser.add_argument("--rounds", type=int, metavar="N", help="samples for each figure")
    parser.add_argument("--codex", type=Path, metavar="EXE", help="Codex's native executable")
    parser.add_argument("--cpu", action="store_true", help="show the servers' CPU time too")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in (*SUITES, *SCRIPTS)]:
        parser.error(f"there is no suite {unknown[0]}: give {choice}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.codex and not _is_native(options.codex):
        parser.error(f"{options.codex} is no native executable; npm's launcher would add its own")
    return options


def _is_native(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _start_again_offline() -> None:
    """Codex calls its vendor when it can, which is no part of the work."""
    script = ROOT / "tests" / "support" / "loopback_only.sh"
    os.execv(script, [str(script), *sys.orig_argv])


def _setting(codex: Path | None) -> str:
    parts = [f"threadfork {threadfork.__version__}"]
    if codex:
        with tempfile.TemporaryDirectory() as home:
            env = {"HOME": home, "CODEX_HOME": home}
            asked = subprocess.run([codex, "--version"], env=env, capture_output=True, check=True)
        parts.append(asked.stdout.decode().strip())
    parts += [f"Python {platform.python_version()}", f"{os.cpu_count()} cores"]
    if not Path(threadfork.__file__).is_relative_to(sys.prefix):
        parts.append("not an installed copy")
    return ", ".join(parts)


@contextmanager
def _run(options: argparse.Namespace) -> Iterator[Run]:
    executables = {CODEX: options.codex.resolve()} if options.codex else {}
    executables[OURS] = Path(sys.executable).with_name("threadfork")
    project = Path(tempfile.gettempdir(), f"threadfork-bench-{os.getuid()}")
    project.mkdir(mode=0o700, exist_ok=True)
    if any(project.iterdir()) or any((folder / ".git").exists() for folder in project.parents):
        sys.exit(f"{project} must be empty and in no git repository; set TMPDIR")
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock, running_model() as model:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"another run is using {CACHE}")
        sides = [Side(name, path, model, project) for name, path in executables.items()]
        yield Run(sides, options.rounds, options.only)


def _measure(run: Run, suites: list[str], with_cpu: bool) -> dict[str, list[Row]]:
    printer, measured = Printer(with_cpu=with_cpu), dict[str, list[Row]]()
    for suite in suites:
        for row in SUITES[suite](run):
            if suite not in measured:
                printer.heading(f"{SUITES[suite].__doc__} (`{suite}`)")
            printer.row(row)
            measured.setdefault(suite, []).append(row)
    return measured


def _script_passes(name: str) -> bool:
    print(f"\n## `{name}`\n", flush=True)
    return subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT).returncode == 0


main()
