"""What a command finds around it: its variables and its shell."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from typing import Literal

from threadfork.config import secrecy
from threadfork.config.schema import Config
from threadfork.workspaces.relocation import Relocation
from threadfork.workspaces.workspace import Workspace

# Nobody is there to page, edit or type a password, and colours are noise to a model. A program's
# own variable is set too, because it wins over that program's config file.
_PAGERS = "PAGER GIT_PAGER GH_PAGER MANPAGER SYSTEMD_PAGER AWS_PAGER BAT_PAGER PSQL_PAGER"
_EDITORS = """
    EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GH_EDITOR HGEDITOR JJ_EDITOR SVN_EDITOR KUBE_EDITOR
    SUDO_EDITOR SYSTEMD_EDITOR
"""
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    **dict.fromkeys(_PAGERS.split(), "cat"),
    **dict.fromkeys(_EDITORS.split(), "true"),
    # With no terminal, Vim would wait for ever on its stderr. It quits after any `-c` commands.
    "VIMINIT": "if has('nvim') | runtime init.lua init.vim | elseif !has('ttyin') "
    "| set shortmess+=A nomore | execute 'autocmd VimEnter * cquit' | endif",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # so git tries neither `core.askPass` nor SSH_ASKPASS
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
}
_BOURNE_SHELLS = ("bash", "zsh")

# confined: in the sandbox. unconfined: with full access. approved: typed or allowed by the user.
Standing = Literal["confined", "unconfined", "approved"]

_SCRIPT = "THREADFORK_AFTER_PROFILE"
_LIST_SECRETS = (
    "BEGIN { for (n in ENVIRON) if (n ~ /^[A-Za-z_][A-Za-z0-9_]*$/ && n !~ ARGV[1]"
    " && (toupper(n) ~ ARGV[2] || ENVIRON[n] ~ ARGV[3])) print n }"
)

# The variables by which programs find a project's code, or its dependencies.
_LEADS_TO_CODE = (
    "(PATH|LIB|_(ENV|ENVIRONMENT|PREFIX|PROJECT|PYTHON|ROOT|DIR))$"
    "|^(PYTHONHOME|PYTHONUSERBASE|GEM_HOME|BUNDLE_GEMFILE|GOWORK|INIT_CWD)$"
)
# Prints an `export` for each of them that changes. It takes that pattern, then pairs of folders.
_EXPORT_MOVED = r"""BEGIN {
    for (n in ENVIRON) if (n ~ /^[A-Za-z_][A-Za-z0-9_]*$/ && toupper(n) ~ ARGV[1]) {
        count = split(ENVIRON[n], paths, ":"); value = ""
        for (i = 1; i <= count; i++) {
            for (j = 2; j < ARGC && index(paths[i] "/", ARGV[j] "/") != 1; j += 2);
            if (j < ARGC) paths[i] = ARGV[j + 1] substr(paths[i], length(ARGV[j]) + 1)
            value = value (i > 1 ? ":" : "") paths[i]
        }
        if (value == ENVIRON[n]) continue
        gsub("\047", "\047\"\047\"\047", value); print "export " n "=\047" value "\047"
    }
}"""


def variables_for(config: Config, standing: Standing) -> dict[str, str]:
    """A command's environment. No command inherits a model's key, and a confined one no secret."""
    policy = config.shell_environment_policy
    withheld = set(config.context.secret_variables)
    if standing == "approved":  # `gh` needs GITHUB_TOKEN, though an MCP server uses it too
        withheld -= config.mcp_variables() - config.provider_variables()
    kept = {}
    for name, value in os.environ.items():
        is_secret = standing == "confined" and secrecy.looks_secret(name, value)
        if name not in withheld and (policy.asks_for(name) or not is_secret):
            kept[name] = value
        elif name.startswith("GIT_CONFIG_VALUE_"):  # git does not start with one missing
            kept[name] = ""
    return policy.applied_to(kept)


def leading_into(workspaces: Sequence[Workspace], variables: dict[str, str]) -> dict[str, str]:
    """Make the variables that lead into a project lead into the last of its `workspaces`."""
    env, relocation = dict(variables), Relocation.through(workspaces)
    if own_code := [path for workspace in workspaces for path in workspace.python_path]:
        env["PYTHONPATH"] = ":".join(filter(None, [env.get("PYTHONPATH"), *own_code]))
    for name, value in env.items() if workspaces else ():
        if re.search(_LEADS_TO_CODE, name.upper()):
            env[name] = ":".join(map(relocation.path, value.split(":")))
    return env


def shell_command(
    argv: tuple[str, str, str],
    config: Config,
    standing: Standing,
    cwd: str,
    workspaces: Sequence[Workspace],
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The arguments and the variables to start a thread's shell with.

    `workspaces` are the copies of the project that led to the thread's folder. A variable that
    leads into the project leads into the last of them, even if the shell's profile sets it.
    """
    env = leading_into(workspaces, _unattended_variables(config, standing, cwd))
    steps = [_dropping_secrets(env, config)] if standing == "confined" else []
    if workspaces:
        folders = (
            folder for move in Relocation.through(workspaces).moves.items() for folder in move
        )
        words = shlex.join([_EXPORT_MOVED, _LEADS_TO_CODE, *folders])
        steps.append(f'{_SCRIPT}=$(command -p awk {words}) || exit; eval "${_SCRIPT}"')
    shell, options, line = argv
    name = os.path.basename(shell)
    reads_profile = "l" in options or name == "zsh" or "BASH_ENV" in env
    if not (steps and reads_profile) or name in ("fish", "nu", "pwsh", "csh", "tcsh"):
        return argv, env
    script = "; ".join([*steps, f"unset {_SCRIPT}"])
    return (shell, options, f'eval "${_SCRIPT}"; {line}'), env | {_SCRIPT: script}


def _unattended_variables(config: Config, standing: Standing, cwd: str) -> dict[str, str]:
    """The environment of a command in a turn, in which no program waits for a person.

    A variable that the user's config sets keeps that value.
    """
    given, policy = variables_for(config, standing), config.shell_environment_policy
    given.pop("GPG_TTY", None)  # gpg would ask on the terminal that started the server
    chosen = {name: value for name, value in given.items() if name in policy.set}
    return given | _UNATTENDED | chosen | {"PWD": cwd}


def _dropping_secrets(env: dict[str, str], config: Config) -> str:
    """A script that drops the secrets which a confined shell's profile exports.

    The sandbox blanks the secrets that a profile spells out. This is for those that it computes.
    """
    asked = (each for each in env if config.shell_environment_policy.asks_for(each))
    spared = "|".join(
        ["GIT_CONFIG_VALUE_.*", "(GIT|SSH)_ASKPASS", *filter(str.isidentifier, asked)]
    )
    patterns = (
        f"{secrecy.NOT_SECRET_NAME}|^({spared})$",
        secrecy.SECRET_NAME,
        secrecy.SECRET_VALUE,
    )
    keys = filter(str.isidentifier, sorted(config.context.secret_variables - env.keys()))
    return (
        f"{_SCRIPT}=$(command -p awk {shlex.join([_LIST_SECRETS, *patterns])}) || exit; "
        f"unset $(echo ${_SCRIPT}) {shlex.join([_SCRIPT, *keys])}"
    )


def default_shell() -> str:
    """Return the user's shell, if it takes the syntax that models write, or else a standard one."""
    own = os.environ.get("SHELL", "")
    if os.path.basename(own) in _BOURNE_SHELLS and os.path.isabs(own) and os.access(own, os.X_OK):
        return own
    return shutil.which("bash", path=os.defpath) or "/bin/sh"
