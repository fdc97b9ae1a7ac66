"""Where users keep their credentials: the one list of what a sandbox hides from the model."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from threadfork import limits
from threadfork.config.home import codex_home
from threadfork.config.secrecy import without_secrets
from threadfork.files.access import read_bounded
from threadfork.refusal import Refusal

_APPS = "~/Library/Application Support"

# By folder, the names to hide in it. A name may be a pattern.
_HIDDEN = {
    "~": """
        .ssh .gnupg .password-store .pki .authinfo .authinfo.gpg .netrc _netrc .vault-token
        .aws .azure .oci .aliyun .boto .s3cfg .gsutil .kube .databrickscfg .terraformrc .wrangler
        .git-credentials .git-credential-cache .gitcookies .hgrc .cvspass
        .yarnrc .yarnrc.yml .bunfig.toml .pypirc .dockercfg .kaggle .sentryclirc
        .pgpass .pg_service.conf .my.cnf .mylogin.cnf .msmtprc .Xauthority .env .secrets
        .mozilla .thunderbird .librewolf .waterfox .zen
        .history .*_history .*_history.* .zhistory .histfile .bash_sessions .zsh_sessions .viminfo
        .claude.json* .aider.conf.yml .aider.*history* .threadfork .continue .cline .copilot
    """,
    "$XDG_CONFIG_HOME": """
        gh hub glab-cli tea gcloud doctl hcloud scw linode-cli rclone op 1Password sops age netlify
        stripe heroku .wrangler configstore github-copilot anthropic openai keepassxc Bitwarden*
        google-chrome* chromium BraveSoftware microsoft-edge* vivaldi opera mozilla
        Code Code?-* VSCodium Cursor Windsurf Claude Slack discord Signal
    """,
    "$XDG_CONFIG_HOME/git": "credentials",
    "$XDG_CONFIG_HOME/containers": "auth.json",
    "$XDG_CONFIG_HOME/helm": "registry repositories.yaml",
    "$XDG_CONFIG_HOME/pypoetry": "auth.toml",
    "$XDG_CONFIG_HOME/composer": "auth.json",
    "$XDG_CONFIG_HOME/pnpm": "rc auth.ini",
    "$XDG_CONFIG_HOME/goose": "secrets.yaml",
    "$XDG_CONFIG_HOME/opencode": "opencode.json*",
    "$XDG_DATA_HOME": "keyrings kwalletd python_keyring atuin opencode goose amp com.vercel.cli",
    "$XDG_DATA_HOME/fish": "fish_history",
    "$XDG_DATA_HOME/gem": "credentials",
    "$XDG_DATA_HOME/uv": "credentials",
    "$XDG_STATE_HOME": "opencode goose",
    "$XDG_STATE_HOME/bash": "history",
    "$XDG_STATE_HOME/zsh": "history",
    "$XDG_RUNTIME_DIR/containers": "auth.json",
    "$DOCKER_CONFIG": "config.json contexts machine trust",
    "$CARGO_HOME": "credentials credentials.toml",
    "$GRADLE_USER_HOME": "gradle.properties",
    "$HF_HOME": "token stored_tokens",
    "~/.m2": "settings.xml settings-security.xml",
    "~/.ivy2": ".credentials",
    "~/.sbt": ".credentials",
    "~/.gem": "credentials",
    "~/.bundle": "config",
    "~/.composer": "auth.json",
    "~/.nuget/NuGet": "NuGet.Config",
    "~/.subversion": "auth",
    "~/.terraform.d": "credentials.tfrc.json",
    "~/.pulumi": "credentials.json",
    "~/.fly": "config.yml",
    "~/.huggingface": "token",
    "~/.ollama": "id_ed25519 history",
    "~/snap": "firefox chromium brave thunderbird",
    "~/.var/app": "org.mozilla.* org.chromium.* com.google.Chrome* com.brave.* com.microsoft.Edge",
    "~/Library": "Keychains Cookies Safari",
    _APPS: "Google Firefox Chromium BraveSoftware Microsoft?Edge Arc Code Cursor Claude",
    "/run": "secrets",
    "/tmp": "krb5cc_*",
    # Other agents keep programs and skills beside their logins and conversations.
    "$CLAUDE_CONFIG_DIR": """
        .credentials.json *.json* projects sessions session-env history* file-history todos plans
        shell-snapshots paste-cache debug backups ide
    """,
    "~/.gemini": "*.json .env tmp history",
    "~/.qwen": "*.json .env tmp projects",
    "~/.cursor": "*.json chats projects",
    "~/.pi/agent": "*.json sessions",
    "~/.openclaw": "*.json* .env credentials agents identity devices state logs memory",
    "$CODEX_HOME": """
        auth.json .credentials.json .env secrets *.toml *.json* *.sqlite* sqlite threadfork
        sessions archived_sessions shell_snapshots memories log logs generated_images
    """,
}

# A variable moves a folder, or names one more. The usual place stays hidden too.
_USUAL_FOLDERS = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}",
    "DOCKER_CONFIG": "~/.docker",
    "CARGO_HOME": "~/.cargo",
    "GRADLE_USER_HOME": "~/.gradle",
    "HF_HOME": "~/.cache/huggingface",
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
}
_NAMING_VARIABLES = """
    GNUPGHOME PASSWORD_STORE_DIR NETRC HISTFILE XAUTHORITY PGPASSFILE KUBECONFIG GH_CONFIG_DIR
    AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR
    GOOGLE_APPLICATION_CREDENTIALS CLOUDSDK_CONFIG REGISTRY_AUTH_FILE
"""

_ZSH = ".zshenv .zprofile .zshrc .zlogin"
# Shells and builds need these, so they stay readable, with any secret in them blanked.
_PROFILES = {
    "~": f".profile .bash_profile .bash_login .bashrc .bash_aliases {_ZSH}",
    "$ZDOTDIR": _ZSH,
    "$XDG_CONFIG_HOME/fish": "config.fish fish_variables",
    "/etc": "environment profile",
    "/etc/profile.d": "*.sh",
}
_SETTINGS = {
    "~": ".gitconfig .condarc .curlrc .wgetrc",
    "~/.pip": "pip.conf",
    "$XDG_CONFIG_HOME/git": "config",
    "$XDG_CONFIG_HOME/pip": "pip.conf",
    "$XDG_CONFIG_HOME/uv": "uv.toml",
}
_NPM_SETTING = re.compile(r"(@[\w.-]+:)?[a-z][a-z-]*(\[\])? *=")
_SOURCED = re.compile(r"""(?:^|[\s;&|])(?:source|\.)\s+["']?([^\s;&|]+?)["']?(?=[\s;&|]|$)""")


def credential_paths() -> Iterator[Path]:
    """The paths to hide, whether or not they exist. A link among a folder's files counts too."""
    named = (os.environ.get(name, "").split(os.pathsep) for name in _NAMING_VARIABLES.split())
    moved = (Path(path) for paths in named for path in paths if os.path.isabs(path))
    for path in (*_listed(_HIDDEN), *moved):
        if path.name == ".env" and os.path.isdir(path):
            continue  # a virtual environment
        yield path
        if path.name.startswith("."):  # a dotfile manager links each file of ~/.ssh to elsewhere
            yield from (Path(e.path) for e in _entries(path) if e.is_symlink() and e.is_file())


def blanked_files(git_configs: list[Path]) -> dict[Path, bytes]:
    """The profiles and settings that hold a secret, by real path, and their text without it."""
    pending = [(path, False) for path in (*_listed(_SETTINGS), *git_configs)]
    pending += ((path, True) for path in _listed(_PROFILES))
    npm = (Path.home() / ".npmrc", Path(os.environ.get("NPM_CONFIG_USERCONFIG", "/")))
    pending += ((path, False) for path in npm)
    seen, blanked = set[Path](), {}
    for path, is_shell in pending:
        if not os.path.isfile(path) or (real := Path(os.path.realpath(path))) in seen:
            continue
        seen.add(real)
        with suppress(Refusal):
            text = os.fsdecode(read_bounded(real, limits.PROFILE_BYTES))
            clean = without_secrets(text, is_shell=is_shell)
            if path in npm:  # mostly logins, so only what is plainly a setting stays
                lines = clean.splitlines(keepends=True)
                clean = "".join(line for line in lines if _NPM_SETTING.match(line))
            if clean != text:
                blanked[real] = os.fsencode(clean)
            if is_shell and len(seen) < limits.PROFILE_FILES:
                pending += ((sourced, True) for sourced in _sourced_by(text))
    return blanked


def _sourced_by(script: str) -> Iterator[Path]:
    for word in _SOURCED.findall(script):
        path = os.path.expanduser(os.path.expandvars(word.replace('"', "")))
        if os.path.isabs(path) and "\0" not in path:
            yield Path(path)


def _listed(table: dict[str, str]) -> Iterator[Path]:
    for place, names in table.items():
        for folder in _folders(place):
            patterns = [name for name in names.split() if "*" in name or "?" in name]
            found = [entry.name for entry in _entries(folder)] if patterns else []
            yield from (folder / name for name in names.split() if name not in patterns)
            yield from (folder / n for n in found if any(fnmatchcase(n, p) for p in patterns))


def _folders(place: str) -> set[Path]:
    if not place.startswith("$"):
        return {Path(os.path.expanduser(place))}
    variable, _, rest = place[1:].partition("/")
    chosen = str(codex_home()) if variable == "CODEX_HOME" else os.environ.get(variable, "")
    folders = (os.path.expanduser(each) for each in (chosen, _USUAL_FOLDERS.get(variable, "")))
    return {Path(folder, rest) for folder in folders if os.path.isabs(folder)}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
