"""Checks the config, the programs that it relies on, and whether its model can be reached.

The provider is asked only about its models, which costs nothing.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

import anyio

from threadfork import limits
from threadfork.config.home import codex_home
from threadfork.config.providers import ECHO, LOCAL, unknown_vendor
from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError
from threadfork.doctor.findings import Finding, Level, Verdict
from threadfork.history.settings import Settings
from threadfork.models.endpoint import Endpoint, endpoint_for
from threadfork.models.model import ModelError
from threadfork.models.registry import Providers
from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.threads.authority import default_sandbox, refuse_unmet, unmet_restrictions
from threadfork.tools.bounds import Bounds
from threadfork.tools.sandbox import NoSandbox, broker, working_program

_GIT_THAT_MERGES = (2, 38)
_LOAD_APPARMOR_PROFILE = (
    "sudo apt install apparmor-profiles && sudo install -m 644 "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)

_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")


def check_config(source: ConfigSource) -> tuple[Verdict, Config | None]:
    """Check the config as a thread in the current folder would have it."""
    try:
        config = source.load(cwd=_current_folder())
    except ConfigError as error:
        finding = Finding("problem", error.detail, "Correct it: until then no thread can start.")
        return Verdict("cannot be loaded", [finding]), None
    context = config.context
    findings = [
        Finding("problem" if warning in context.mistyped else "note", warning)
        for warning in context.warnings
    ]
    if len(context.user_folders) == 1 and os.path.isfile(codex_home() / "config.toml"):
        message = f"the config and rules in {codex_home()} are not used, and so restrict nothing"
        advice = f'To share them, set codex.home = "{codex_home()}" in {source.path}.'
        findings.append(Finding("note", message, advice))
    try:
        sandbox = default_sandbox(config, config)
        refuse_unmet(
            unmet_restrictions(Settings(provider=config.default_provider, sandbox=sandbox), config)
        )
    except Refusal as refusal:
        findings.append(Finding("problem", refusal.message))
    files = " over ".join(str(path) for path in context.config_files if os.path.exists(path))
    return Verdict(files or f"none at {source.path}", [*findings, *_mcp_programs(config)]), config


def check_sandbox(config: Config | None) -> Verdict:
    try:
        anyio.run(working_program, Bounds(True))
    except NoSandbox as lack:
        level: Level = "problem" if config and _confines_commands(config) else "note"
        advice = (
            "Until one works, each command needs approval to run unconfined. On Linux, install "
            "bubblewrap and allow unprivileged user namespaces. Ubuntu 24.04 allows them through "
            f"the AppArmor profile bwrap-userns-restrict: `{_LOAD_APPARMOR_PROFILE}`."
        )
        return Verdict("none works", [Finding(level, str(lack), advice)])
    if sys.platform == "linux" and not broker.works():
        message = "commands cannot make Unix sockets, so Python's forkserver and Manager fail"
        advice = "That needs Linux 5.6, and kernel.yama.ptrace_scope at 0 or 1."
        return Verdict("works", [Finding("note", message, advice)])
    return Verdict("works")


def check_git(config: Config | None) -> Verdict:
    advice = "Install git 2.38 or newer, for workspace forks and the snapshots of turns."
    try:
        said = git.version(limits.DOCTOR_PROBE_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        chosen = config.workspaces.model_dump(exclude_unset=True) if config else {}
        level: Level = "problem" if chosen.get("snapshots") else "note"
        why = "git is not on the PATH" if isinstance(error, FileNotFoundError) else str(error)
        return Verdict("cannot be run", [Finding(level, why, advice)])
    if tuple(map(int, re.findall(r"\d{1,9}", said)[:2])) < _GIT_THAT_MERGES:
        message = "this git cannot merge a workspace into a source that has changed"
        return Verdict(said, [Finding("note", message, advice)])
    return Verdict(said.strip())


def _current_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def _confines_commands(config: Config) -> bool:
    runs_commands = bool(config.model) and "exec_command" not in config.disabled_tools
    return runs_commands and config.sandbox_mode != "danger-full-access"


def _mcp_programs(config: Config) -> Iterator[Finding]:
    """Report MCP servers whose table is invalid, or whose program is missing. None is started.

    A relative path depends on a thread's folder, and is not checked.
    """
    for name, server in config.mcp_servers.items():
        program = os.path.expanduser(server.command or "")
        is_findable = os.path.isabs(program) or (program and "/" not in program)
        if server.enabled and server.fault:
            yield Finding(
                "problem", f"[mcp_servers.{name}] is invalid: {server.fault}", "Correct it."
            )
        elif (
            server.enabled
            and is_findable
            and not shutil.which(program, path=server.env.get("PATH"))
        ):
            # The command is not shown: people write arguments, and so secrets, into it.
            message = f"the `command` of [mcp_servers.{name}] is not a program that can be found"
            yield Finding("problem", message, "Install it, correct it, or set `enabled = false`.")


def check_provider(config: Config | None, config_path: Path, *, offline: bool) -> Verdict:
    if config is None:
        return Verdict("not checked, for want of a config")
    if config.model and not config.has_model:
        return Verdict("none", [Finding("problem", unknown_vendor(config.model))])
    if not config.has_model:
        message = "no model is configured, so the offline `echo` provider answers"
        advice = f"Run `threadfork init`, or set `model` and `model_provider` in {config_path}."
        return Verdict(ECHO, [Finding("note", message, advice)])
    provider_id = config.default_provider
    if provider_id == ECHO or (provider := config.provider(provider_id)) is None:
        return Verdict(ECHO)
    try:
        endpoint = endpoint_for(provider_id, provider)
    except ModelError as error:
        return Verdict(provider_id, [Finding("problem", error.failure.message)])
    summary = f"{config.model} from {provider_id} at {_ROUTE.sub('', endpoint.shown_url)}"
    if offline:
        return Verdict(f"{summary}, not contacted")
    return Verdict(summary, anyio.run(_probe, config, endpoint))


async def _probe(config: Config, endpoint: Endpoint) -> list[Finding]:
    providers = Providers()
    try:
        with anyio.fail_after(limits.DOCTOR_PROBE_SECONDS):
            status, listed = await providers.get_models(endpoint)
        findings = [_judged(endpoint, status)]
        if config.model and (b'"id"' in listed or endpoint.provider_id in LOCAL):
            provider_id = endpoint.provider_id
            facts = await providers.facts(config, provider_id, config.model, {}, may_load=False)
            findings.append(Finding("note", facts.warning) if facts.warning else None)
        return list(filter(None, findings))
    except TimeoutError:
        message = f"it gave no answer in {limits.DOCTOR_PROBE_SECONDS} seconds"
        return [Finding("problem", message, "Check `base_url`, the server, and any proxy.")]
    except ModelError as error:
        named = f"provider `{endpoint.provider_id}` at {endpoint.shown_url}"
        return [Finding("problem", error.failure.message.replace(named, "it"))]
    finally:
        await providers.close()


def _judged(endpoint: Endpoint, status: int) -> Finding | None:
    if 200 <= status < 300:
        return None
    if status == HTTPStatus.UNAUTHORIZED:
        where = "the variable that `env_key` names" if endpoint.config.env_key else "the config"
        return Finding("problem", "it refused the key (HTTP 401)", f"Put a valid one in {where}.")
    if endpoint.proxy and status in (
        HTTPStatus.PROXY_AUTHENTICATION_REQUIRED,
        HTTPStatus.BAD_GATEWAY,
    ):
        return Finding("problem", endpoint.failure(f"answered HTTP {status}", "").message)
    if 300 <= status < 400:
        advice = "Set `base_url` to the final address: redirects are not followed."
        return Finding("problem", f"it redirects (HTTP {status})", advice)
    if status >= 500 and status != HTTPStatus.NOT_IMPLEMENTED:
        return Finding("problem", f"it is failing (HTTP {status})", "Try again later.")
    message = f"it answers, but gave no list of models (HTTP {status}), so the key is untested"
    return Finding("note", message, "If turns fail, check the path in `base_url` and the key.")
