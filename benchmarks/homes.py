"""Homes that are built once, kept under `.cache/`, and put back as built before each use."""

import hashlib
import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import threadfork
from benchmarks import building, work
from benchmarks.building import Contents, Plan
from benchmarks.model import Model
from benchmarks.wire import Server

STANDARD = Plan(turns=1000, short_threads=500, depth=100)
TEN_TIMES = Plan(turns=10_000, short_threads=5000, depth=1000)

# Not the system's scratch folder, which may be in memory, where fsync costs nothing.
CACHE = Path(__file__).resolve().parent.parent / ".cache" / "benchmarks"

_CONFIG = """\
model = "mock-model"
model_provider = "mock"
model_context_window = 100000000
approval_policy = "never"
sandbox_mode = "read-only"
check_for_update_on_startup = false
thread_unload_delay_secs = 0
analytics.enabled = false
[features]
apps = false
plugins = false
remote_plugin = false
shell_snapshot = false
daemon_auto_start = false
[model_providers.mock]
name = "mock"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


@dataclass(frozen=True)
class Side:
    name: str
    executable: Path
    model: Model
    project: Path  # every thread's cwd: an empty folder in no git repository

    @property
    def is_ours(self) -> bool:
        return self.name == "threadfork"

    @cached_property
    def key(self) -> str:
        """Changes with the server, and with all else that decides what a home holds."""
        digest = hashlib.sha256(f"{_CONFIG} {self.project} {CACHE}".encode())
        sources = [Path(work.__file__), Path(building.__file__)]
        if self.is_ours:
            sources += sorted(Path(threadfork.__file__).parent.rglob("*.py"))
        else:
            stat = self.executable.stat()
            digest.update(f"{self.executable} {stat.st_size} {stat.st_mtime_ns}".encode())
        for source in sources:
            digest.update(source.read_bytes())
        return digest.hexdigest()[:16]


class Home:
    """Codex stores absolute paths, so a home is always used where it was built."""

    def __init__(self, side: Side, plan: Plan) -> None:
        self.side = side
        self.plan = plan
        folder = CACHE / side.name / side.key / "-".join(map(str, asdict(plan).values()))
        self.path, self._as_built = folder / "in-use", folder / "as-built"
        manifest = folder / "contents.json"
        if not manifest.exists():
            print(f"Building for {side.name}: {plan}", file=sys.stderr)
            stale = [other for other in (CACHE / side.name).glob("*") if other.name != side.key]
            for each in (*stale, folder):
                shutil.rmtree(each, ignore_errors=True)
            contents = self._build()
            shutil.copytree(self.path, self._as_built, symlinks=True)
            os.sync()
            manifest.write_text(json.dumps(asdict(contents)))
        self.contents = Contents(**json.loads(manifest.read_text()))

    def restore(self) -> None:
        _mirror(self._as_built, self.path)

    def spawn(self, command: str = "app-server") -> Server:
        (self.path / "config.toml").write_text(_CONFIG.format(url=self.side.model.url))
        env = {"PATH": os.environ["PATH"], "HOME": str(self.path), "CODEX_HOME": str(self.path)}
        return Server(self.side.executable, env, self.side.project, command)

    def _build(self) -> Contents:
        self.path.mkdir(parents=True)
        with self.spawn() as server:
            server.initialize()
            builder = building.ThroughServer(server)
            contents = building.fill(builder, Plan(turns=2) if self.side.is_ours else self.plan)
        if self.side.is_ours:
            with building.through_store(self.path / "threadfork", contents.long_id) as store:
                contents = building.fill(store, self.plan)
        with self.spawn() as server:  # leaves the index as a server that is in use has it
            server.initialize()
            if self.plan.turns_since_compaction:
                building.compact_and_go_on(server, self.plan, contents)
            server.call("thread/list", limit=50)
        return contents


def _mirror(source: Path | str, target: Path | str) -> None:
    """Copy only what differs, with its times, and leave no write for a later fsync to pay for."""
    os.makedirs(target, mode=0o700, exist_ok=True)
    wanted = {entry.name: entry for entry in os.scandir(source)}
    present = {entry.name: entry for entry in os.scandir(target)}
    for name, entry in present.items():
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_folder and name not in wanted:
            shutil.rmtree(entry)
        elif not is_folder and (name not in wanted or _stamp(entry) != _stamp(wanted[name])):
            os.unlink(entry)
    for name, entry in wanted.items():
        path = os.path.join(target, name)
        if entry.is_dir(follow_symlinks=False):
            _mirror(entry.path, path)
        elif not os.path.lexists(path):
            shutil.copy2(entry, path, follow_symlinks=False)
            if entry.is_file(follow_symlinks=False):
                with open(path, "rb") as copy:
                    os.fsync(copy)
    shutil.copystat(source, target)


def _stamp(entry: os.DirEntry[str]) -> tuple[int, int]:
    stat = entry.stat(follow_symlinks=False)
    return stat.st_size, stat.st_mtime_ns
