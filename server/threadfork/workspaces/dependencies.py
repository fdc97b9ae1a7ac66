"""Gives a workspace its own copy of the source's virtual environments and `node_modules`.

Installers write the project's path into links, scripts and a few other files. The copies get the
workspace's path, so they run its code. They share no file with the source, but by reflinks.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from glob import escape, glob
from itertools import count
from pathlib import Path

from threadfork import limits
from threadfork.files.access import read_bounded
from threadfork.refusal import Refusal
from threadfork.snapshots import listing
from threadfork.snapshots.listing import NODE_MODULES, PLACEHOLDERS, VENV_MARK
from threadfork.system import copying
from threadfork.workspaces.provider import Plan
from threadfork.workspaces.relocation import Relocation
from threadfork.workspaces.workspace import Workspace, naming

# The files in which an installer may have written a path.
_HOLDS_PATHS = re.compile(
    r"""
    bin/[^/]+ | pyvenv\.cfg | share/jupyter/kernels/[^/]+/kernel\.json
    | lib[^/]*/[^/]+/site-packages/
      ( [^/]+\.(pth|egg-link) | _[^/]*\.py | [^/]+\.dist-info/(direct_url\.json|RECORD) )
    | (.*/)?\.bin/[^/]+ | \.(modules|package-|pnpm-|yarn-)[^/]+
    """,
    re.VERBOSE,
)
_BUILD_CACHES = (".cache", ".vite", ".vite-temp")  # in `node_modules`; made from the source's code
_QUOTED_PATH = re.compile(r"""(['"])(/.*?)\1""")

_SHARED = (
    "these Python environments have the source installed as editable, and were not copied. "
    "The fork's commands get its own code through PYTHONPATH, but should install nothing in them"
)


@dataclass(frozen=True, slots=True)
class Installed:
    """The dependencies of a source, by their paths in it."""

    folders: dict[str, Path]  # each with its real place, which for a link is elsewhere
    mixed: list[Path]  # virtual environments that are among the project's own files


def find(
    plan: Plan, list_work: Callable[[], Collection[str]], is_hidden: Callable[[Path], bool]
) -> Installed:
    """Find a source's dependencies. A folder that holds any of the project's work is none.

    A link is followed only to what a confined command could read anyway.
    """
    found = {name: (plan.source / name).resolve() for name in _candidates(plan)}
    tops = tuple(f"{name}/" for name in found)
    work = [path for path in list_work() if f"{path}/".startswith(tops)] if found else []
    held = listing.holding(found, work)
    folders = {
        name: real
        for name, real in found.items()
        if name not in held
        and (
            real == plan.source / name or not (plan.source.is_relative_to(real) or is_hidden(real))
        )
    }
    mixed = [
        plan.source / name for name in ("", *held) if (plan.source / name / VENV_MARK).exists()
    ]
    return Installed(folders, mixed)


def _candidates(plan: Plan) -> Iterator[str]:
    waiting, skipped = [""], set(map(str, plan.skip))
    while waiting:
        prefix = waiting.pop()
        try:
            with os.scandir(plan.source / prefix) as scanned:
                entries = {entry.name: entry for entry in scanned}
        except OSError:
            continue
        if prefix and VENV_MARK in entries and "bin" in entries:
            yield prefix[:-1]
        elif not (prefix and listing.CACHE_MARK in entries):
            for name, entry in entries.items():
                if entry.is_symlink():
                    yield from [prefix + name] * listing.leads_to_dependencies(entry.path)
                elif not entry.is_dir() or entry.path in skipped:
                    continue
                elif name == NODE_MODULES or name.endswith(listing.EGG_INFO):
                    yield prefix + name
                elif name != ".git" and name not in listing.REBUILDABLE:
                    waiting.append(f"{prefix}{name}/")


def bring(
    plan: Plan, installed: Installed, workspace: Workspace, *, is_wanted: bool
) -> tuple[Workspace, list[str]]:
    """Copy the dependencies, if they are wanted, and an activated environment that needs it.

    Returns the workspace with what its commands must know of them, and warnings.
    """
    source, fork, warnings = plan.source, Path(workspace.path), []
    folders = {
        name: real
        for name, real in installed.folders.items()
        if is_wanted and _belongs(source, fork, name, real)
    }
    moves = {str(source): str(fork)} | {str(path): str(path) for path in plan.skip}
    in_place = {source / name for name in installed.folders}
    editable = {
        prefix: paths
        for prefix in dict.fromkeys([*_installations(), *installed.mixed])
        if prefix not in in_place and (paths := _import_paths(prefix, Relocation(moves)))
    }
    for prefix in editable:
        if is_wanted and _is_activated(prefix, source) and prefix not in folders.values():
            names = (f".venv-{number}" if number > 1 else ".venv" for number in count(1))
            name = next(n for n in names if n not in folders and not os.path.lexists(fork / n))
            folders[name] = prefix
            warnings.append(f"the fork's commands use {name}, a copy of the activated {prefix}")
    copied = {source / name for name in folders}
    copies = {str(real): str(fork / name) for name, real in folders.items() if real not in copied}
    interpreters = {path: path for real in folders.values() for path in _interpreter(real, source)}
    relocation = Relocation(moves | copies | interpreters)
    for name, real in folders.items():
        try:
            _copy(source / name, real, fork / name, relocation)
        except OSError as error:
            clear(fork, [name])
            copies.pop(str(real), None)
            warnings.append(f"{name} could not be copied, so the fork lacks it ({error})")
    shared = {str(prefix): paths for prefix, paths in editable.items() if str(prefix) not in copies}
    python_path = tuple(dict.fromkeys(path for paths in shared.values() for path in paths))
    workspace = replace(workspace, copies=tuple(copies.items()), python_path=python_path)
    return workspace, warnings + naming(_SHARED, shared)


def clear(fork: Path, names: Collection[str]) -> bool:
    """Delete what a provider or an old snapshot has put in these folders. Says if there was any."""
    doomed: list[Path] = []
    for place in (fork / name for name in filter(copying.Folders(fork).lead_to, names)):
        if place.is_symlink():
            doomed.append(place)
        elif place.is_dir():
            doomed += (path for path in place.iterdir() if path.name not in PLACEHOLDERS)
    for path in doomed:
        copying.delete(path)
    return bool(doomed)


def _belongs(source: Path, fork: Path, name: str, real: Path) -> bool:
    """Whether the fork has a place for a folder: its package, or for an environment, any."""
    lacking = [parent for parent in copying.parents(name) if not os.path.lexists(fork / parent)]
    if not copying.Folders(fork).lead_to(lacking[0] if lacking else name):
        return False
    is_other_project = any(os.path.lexists(source / parent / ".git") for parent in lacking)
    return not lacking or ((real / VENV_MARK).exists() and not is_other_project)


def _copy(old: Path, real: Path, new: Path, relocation: Relocation) -> None:
    """Copy the dependencies at `old`, which really lie at `real`."""
    new.parent.mkdir(parents=True, exist_ok=True)
    if relocation.path(str(real)) != str(new):  # a link to another folder that is copied
        new.symlink_to(os.path.relpath(relocation.path(str(real)), new.parent))
        return
    new.mkdir(real.stat().st_mode & 0o777 | 0o700, exist_ok=True)
    left_out = {*os.listdir(new), *(_BUILD_CACHES if old.name == NODE_MODULES else ())}
    waiting, with_paths = [""], []
    while waiting:
        prefix = waiting.pop()
        # A file may vanish meanwhile, as when Python writes its bytecode.
        with suppress(FileNotFoundError), os.scandir(f"{real}/{prefix}") as entries:
            for entry in entries:
                name = prefix + entry.name
                if name in left_out:
                    continue
                if entry.is_symlink():
                    os.symlink(relocation.link(entry.path, f"{new}/{name}"), f"{new}/{name}")
                elif entry.is_dir():
                    os.mkdir(f"{new}/{name}")
                    waiting.append(f"{name}/")
                elif entry.is_file():
                    with suppress(FileNotFoundError):
                        copying.copy_file(entry.path, f"{new}/{name}")
                        with_paths += [new / name] if _HOLDS_PATHS.fullmatch(name) else []
    for file in with_paths:
        _rewrite(file, relocation)
    with suppress(FileExistsError), (new / ".gitignore").open("x") as ignore:
        ignore.write("*\n")  # the project's own rules may miss the folder


def _rewrite(file: Path, relocation: Relocation) -> None:
    text = _text_of(file)
    if (moved := relocation.text(text, file.name)) != text:
        mode = file.stat().st_mode
        file.unlink()  # it may be read-only
        file.write_bytes(os.fsencode(moved))
        file.chmod(mode)
        for bytecode in file.parent.glob(f"__pycache__/{escape(file.stem)}.*.pyc"):
            if not bytecode.parent.is_symlink():
                bytecode.unlink()


def _text_of(file: Path) -> str:
    """Read a text file. One that is large, binary or unreadable counts as empty."""
    try:
        data = read_bounded(file, limits.WORKSPACE_SCRIPT_BYTES)
    except Refusal:
        return ""
    return "" if b"\0" in data else os.fsdecode(data)


def _interpreter(environment: Path, source: Path) -> list[str]:
    """The Python that an environment is made from, if it lies in the source. It is not copied."""
    homes = re.findall(r"^home *= *(.+)/bin$", _text_of(environment / VENV_MARK), re.MULTILINE)
    inside = (home for home in homes if source in Path(home).parents)
    return [home for home in inside if not os.path.exists(f"{home}/{VENV_MARK}")]


def _installations() -> list[Path]:
    """The Python installations that the server's variables lead to."""
    prefixes = [*_activated(), os.path.expanduser("~/.local")]
    for shims in (folder for folder in os.get_exec_path() if folder.endswith("/shims")):
        prefixes += glob(f"{escape(os.path.dirname(shims))}/versions/*")  # pyenv's
    return [Path(os.path.realpath(each)) for each in prefixes if os.path.isabs(each)]


def _activated() -> list[str]:
    named = (os.environ.get(name, "") for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"))
    on_path = (os.path.dirname(folder.rstrip("/")) for folder in os.get_exec_path())
    return [os.path.realpath(each) for each in (*named, *on_path) if os.path.isabs(each)]


def _is_activated(prefix: Path, source: Path) -> bool:
    """Whether this is a virtual environment that is in use, and lies apart from the source."""
    is_apart = not (prefix.is_relative_to(source) or source.is_relative_to(prefix))
    return is_apart and (prefix / VENV_MARK).exists() and str(prefix) in _activated()


def _import_paths(prefix: Path, relocation: Relocation) -> list[str]:
    """The fork's folders that stand for those from which an installation imports the source."""
    paths: list[str] = []
    for packages in map(escape, glob(f"{escape(str(prefix))}/lib/py*/*-packages")):
        for file in glob(f"{packages}/*.pth"):
            paths += _text_of(Path(file)).splitlines()
        for file in glob(f"{packages}/_*editable*.py"):  # it names each package's own folder
            named = (path for _, path in _QUOTED_PATH.findall(_text_of(Path(file))))
            paths += (os.path.dirname(path.removesuffix("/__init__.py")) for path in named)
    return [moved for path in paths if (moved := relocation.path(path)) != path]
