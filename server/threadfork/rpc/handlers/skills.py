"""Listing skills."""

import os

from anyio.to_thread import run_sync

from threadfork.config.home import codex_home
from threadfork.config.schema import Config
from threadfork.config.skills import is_enabled
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.files.repository import up_to_project_root
from threadfork.files.skills import Fault, find_skills
from threadfork.jsontext import JsonObject
from threadfork.rpc.dispatch import serves
from threadfork.rpc.handlers.files import path_of
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.catalog import SkillsListParams


@serves(methods.SKILLS_LIST)
async def list_skills(call: Call, params: SkillsListParams) -> JsonObject:
    cwds = params.cwds or [os.getcwd()]
    return {"data": [await run_sync(_entry, call.manager.config, cwd) for cwd in cwds]}


def _entry(source: ConfigSource, cwd: str) -> JsonObject:
    folder, broken = str(path_of(cwd)), []
    try:
        config = source.load(cwd=folder)
    except ConfigError as error:
        config, broken = Config(), [Fault(error.path or source.path, error.message)]
    folders = up_to_project_root(folder, config.project_root_markers)
    skills, faults = find_skills(folders, (source.home, codex_home()))
    rows = [
        {
            "name": skill.name,
            "description": skill.description,
            "shortDescription": skill.short_description,
            "path": str(skill.path),
            "scope": skill.scope,
            "enabled": is_enabled(config.skills.config, skill.name, skill.path),
        }
        for skill in skills
    ]
    errors = [{"path": str(fault.path), "message": fault.message} for fault in faults + broken]
    return {"cwd": cwd, "skills": rows, "errors": errors}
