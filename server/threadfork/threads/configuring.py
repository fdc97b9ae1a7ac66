"""Works out a thread's config and settings for one request, and refuses those that may not run."""

from dataclasses import dataclass, replace

from threadfork.config.overrides import merged
from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
from threadfork.files.access import absolute
from threadfork.history.outline import Summary
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.threads.authority import (
    check_can_run,
    refuse_unmet,
    unmet_for_commands,
    within_requirements,
)
from threadfork.threads.overrides import Overrides, resolve
from threadfork.threads.workspace_paths import chain_of, source_folder
from threadfork.workspaces.service import Workspaces

_NO_OVERRIDES = Overrides()


@dataclass(frozen=True, slots=True)
class Configured:
    settings: Settings
    config: Config
    warnings: list[str]  # about the thread; those about the config are in its context


@dataclass(frozen=True, slots=True)
class Configurer:
    source: ConfigSource
    workspaces: Workspaces

    def config(self, own: JsonObject, settings: Settings | None, cwd: str | None = None) -> Config:
        """The config with a thread's `own`, and that of its project.

        For a thread in a workspace, that is the project which it was forked from: the user trusts
        that folder, and the copy may be of an older state.
        """
        cwd = absolute("cwd", cwd or (settings.cwd if settings else "."))
        chain = chain_of(settings, self.workspaces) if settings else []
        own = merged((settings and settings.config) or {}, own)
        return self.source.load(own, source_folder(cwd, chain))

    def configure(
        self,
        own: JsonObject,
        base: Settings | None,
        overrides: Overrides = _NO_OVERRIDES,
        *,
        exactly: bool = False,
    ) -> Configured:
        """`base` is None for a new thread.

        As in Codex, a value that the administrator bars gives way to an allowed one, with a
        warning. With `exactly`, it is refused if this request has asked for it.
        """
        config = self.config(own, base, overrides.values.get("cwd"))
        settings, barred = _allowed(base, overrides, config, exactly=exactly)
        check_can_run(settings, config)
        warnings = [f"{why}, so one that it allows is used." for why in barred]
        return Configured(settings, config, warnings)

    def for_command(self, overrides: Overrides) -> tuple[Settings, Config]:
        """Work out the settings for a client's own command, which needs no model."""
        config = self.config({}, None, overrides.values.get("cwd"))
        settings = _allowed(None, overrides, config, exactly=True)[0]
        refuse_unmet(unmet_for_commands(settings.sandbox, config))
        return settings, config


def _allowed(
    base: Settings | None, overrides: Overrides, config: Config, *, exactly: bool
) -> tuple[Settings, list[str]]:
    settings, barred = within_requirements(resolve(base, overrides, config), config)
    for name, why in barred.items():
        if exactly and (overrides.names_sandbox if name == "sandbox" else name in overrides.values):
            raise Refusal("restricted", f"{why}; ask for one that it lists")
    return settings, list(barred.values())


def mark_imported_cwd(settings: Settings, summary: Summary) -> Settings:
    """Mark the cwd of an imported thread that was stored without the mark."""
    is_unmarked = summary.origin and settings.cwd_from_file is None
    return replace(settings, cwd_from_file=True) if is_unmarked else settings
