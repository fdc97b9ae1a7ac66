"""A project's own `.codex` folders, which count only if the user trusts the project."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from threadfork.config.layers import Layer, at
from threadfork.config.schema import Config, Project
from threadfork.files.repository import main_checkout, up_to_project_root

# These say where prompts, keys and files go, which only the user's own config may.
_USER_ONLY = """
    model_provider model_providers openai_base_url chatgpt_base_url profile profiles projects
    project_root_markers readable_credentials workspaces codex notify otel
"""


@dataclass(frozen=True, slots=True)
class ProjectFolders:
    trusted: tuple[Path, ...] = ()  # outermost first
    is_untrusted: bool = False  # in so many words
    warnings: tuple[str, ...] = ()


def project_folders(cwd: str, config: Config, own_file: Path, codex_home: Path) -> ProjectFolders:
    """Those from the project's root down to `cwd`. `config` is the user's, without any of them."""
    if not os.path.isabs(cwd) or "\0" in cwd:
        return ProjectFolders()
    trusted, warnings = [], []
    for folder in reversed(up_to_project_root(cwd, config.project_root_markers)):
        dot_codex = Path(folder, ".codex")
        has_settings = any(
            os.path.isfile(dot_codex / name) for name in ("config.toml", "hooks.json")
        ) or any(dot_codex.glob("rules/*.rules"))
        homes = (codex_home, Path.home() / ".codex")
        if not has_settings or os.path.realpath(dot_codex) in map(os.path.realpath, homes):
            continue
        if _trust(folder, config.projects) == "trusted":
            trusted.append(dot_codex)
        else:
            warnings.append(
                f"The settings and rules in {dot_codex} are not used, because the project is not "
                f'trusted. To use them, set trust_level = "trusted" under [projects."{folder}"] '
                f"in {own_file}."
            )
    is_untrusted = bool(config.projects) and _trust(cwd, config.projects) == "untrusted"
    return ProjectFolders(tuple(trusted), is_untrusted, tuple(warnings))


def limited(layer: Layer) -> tuple[Layer, list[str]]:
    """A project's layer without the keys that it may not set, and a warning for each of those."""
    assert layer.path
    barred = [key for key in _USER_ONLY.split() if key in layer.values]
    values = {key: value for key, value in layer.values.items() if key not in barred}
    match at(values, ("sandbox_workspace_write", "writable_roots")):
        case list(roots) if all(isinstance(root, str) for root in roots):
            roots = [os.path.join(layer.path.parent, os.path.expanduser(root)) for root in roots]
            values["sandbox_workspace_write"] = values["sandbox_workspace_write"] | {
                "writable_roots": roots
            }
    warnings = [
        f"`{key}` in {layer.path} is ignored: only your own config sets it." for key in barred
    ]
    return Layer("project", values, layer.path, layer.text), warnings


def _trust(folder: str, projects: Mapping[str, Project]) -> str | None:
    """The folder's own entry decides, else its repository's, else that of the main checkout."""
    levels = {os.path.normpath(path): entry.trust_level for path, entry in projects.items()}
    return next(filter(None, map(levels.get, _names(folder))), None)


def _names(folder: str) -> Iterator[str]:
    root = up_to_project_root(folder)[-1]
    for each in (folder, root, str(main_checkout(Path(root)))):
        yield from (each, os.path.realpath(each))
