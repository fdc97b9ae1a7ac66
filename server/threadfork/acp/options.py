"""What a user can choose in a session: the sandbox as its mode, the model, the effort, planning."""

from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from threadfork import limits
from threadfork.config.permissions import BUILT_IN_PROFILES
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.models.catalogue import Facts
from threadfork.refusal import Refusal
from threadfork.threads.authority import is_profile_allowed
from threadfork.threads.manager import ThreadManager
from threadfork.threads.model_choices import ModelChoice, efforts_of
from threadfork.threads.settings import Overrides

MODE = "mode"

_DEFAULT = "default"
_SANDBOXES = {
    "read-only": ("Read only", "Reads files. A change needs your approval."),
    "workspace-write": ("Workspace write", "Changes files in this project."),
    "danger-full-access": ("Full access", "Runs with no sandbox."),
}


@dataclass(frozen=True, slots=True)
class Options:
    """A session's choices, as the config and the provider gave them when it was opened."""

    modes: dict[str, tuple[str, str | None]]  # by id: the name and the description
    models: dict[str, Facts]
    folders: list[str]  # the editor's others, which stay writable through a change of mode

    def mode_state(self, settings: Settings) -> JsonObject:
        rows = [
            {"id": mode, "name": name, "description": about}
            for mode, (name, about) in self._modes(settings).items()
        ]
        return {"currentModeId": mode_of(settings), "availableModes": rows}

    def config_options(self, settings: Settings) -> list[JsonObject]:
        facts = self.models.get(settings.model, Facts())
        efforts = efforts_of(settings.provider, facts, settings.effort)
        modes = {mode: name for mode, (name, _) in self._modes(settings).items()}
        found = [
            _select(MODE, "Sandbox", "mode", mode_of(settings), modes),
            _select("model", "Model", "model", settings.model, {m: m for m in self.models}),
        ]
        if efforts:
            names = {_DEFAULT: "Default effort"} | {each: each.capitalize() for each in efforts}
            current = settings.effort or _DEFAULT
            found.append(_select("effort", "Effort", "thought_level", current, names))
        ways = {_DEFAULT: "Act", "plan": "Plan"}
        return [*found, _select("planning", "Planning", None, settings.mode, ways)]

    def overrides(self, settings: Settings, option: str, value: str) -> Overrides:
        """The change that a choice stands for. Raises Refusal if it is not on offer."""
        offered = {
            each["id"]: [row["value"] for row in each["options"]]
            for each in self.config_options(settings)
        }
        if option not in offered:
            problem = f"there is no option `{option}`; the session has {', '.join(offered)}"
            raise Refusal("invalid-input", problem)
        if value not in offered[option]:
            raise Refusal("invalid-input", f"`{option}` takes one of {', '.join(offered[option])}")
        match option:
            case "model":
                return Overrides({"model": value, "provider": settings.provider})
            case "effort":
                return Overrides({"effort": None if value == _DEFAULT else value})
            case "planning":
                return Overrides({"mode": value, "mode_instructions": ""})
        if value == mode_of(settings):
            return Overrides()
        if value in _SANDBOXES:
            return Overrides(sandbox_mode=value, workspace_roots=self.folders)
        return Overrides(permissions=value, workspace_roots=self.folders)

    def _modes(self, settings: Settings) -> dict[str, tuple[str, str | None]]:
        current = mode_of(settings)
        return self.modes | {current: self.modes.get(current, (current, None))}


async def options_for(
    manager: ThreadManager, thread_id: str, settings: Settings, folders: list[str]
) -> Options:
    config = await manager.config_of(thread_id)
    modes: dict[str, tuple[str, str | None]] = {
        mode: _SANDBOXES[mode]
        for name, mode in BUILT_IN_PROFILES.items()
        if is_profile_allowed(name, config)
    }
    for name, table in config.permissions.items():
        if is_profile_allowed(name, config):
            modes[name] = name, table.description
    choices: Sequence[ModelChoice] = ()
    if config.knows_provider(settings.provider):
        with anyio.move_on_after(limits.ACP_MODEL_LIST_SECONDS):
            choices = await manager.models(settings.provider)
    models = {m.name: facts for m, facts in choices if m.provider == settings.provider}
    facts = manager.providers.known_facts(config, settings.provider, settings.model, {})
    return Options(modes, {settings.model: facts} | models, folders)


def mode_of(settings: Settings) -> str:
    return settings.sandbox.profile or settings.sandbox.mode


def _select(
    option: str, name: str, category: str | None, current: str, names: dict[str, str]
) -> JsonObject:
    names = names | {current: names.get(current, current)}
    return {
        "id": option,
        "name": name,
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": [{"value": value, "name": label} for value, label in names.items()],
    }
