"""A confined command gets none of the user's secrets, from a file or from a variable."""

import shutil
from dataclasses import replace

import pytest

from tests.support.needs import needs_bubblewrap
from tests.support.shells import FULL_ACCESS, READ_ONLY, WORKSPACE, open_shell, succeeding
from threadfork.config.secrecy import looks_secret

pytestmark = [pytest.mark.anyio, needs_bubblewrap]

CREDENTIALS = """
    .ssh/id_ed25519 .gnupg/private-keys-v1.d/a.key .aws/credentials .azure/msal_token_cache.json
    .config/gcloud/credentials.db .kube/config .docker/config.json .config/containers/auth.json
    .npmrc .pypirc .cargo/credentials.toml .m2/settings.xml .git-credentials .config/git/credentials
    .config/gh/hosts.yml .config/glab-cli/config.yml .netrc .local/share/keyrings/login.keyring
    .password-store/a.gpg .mozilla/firefox/a/logins.json .config/google-chrome/Default/Cookies
    .bash_history .zsh_history .python_history .local/share/fish/fish_history .codex/auth.json
    .codex/sessions/a.jsonl .codex/state_5.sqlite .claude.json .claude/.credentials.json
    .claude/projects/a/b.jsonl .pi/agent/auth.json .openclaw/agents/main/sessions/a.jsonl
    .local/share/opencode/auth.json .cache/huggingface/token .threadfork/config.toml
"""
ORDINARY = """
    notes.txt .bashrc .gitconfig .cargo/bin/cargo .cargo/config.toml .m2/repository/a.jar
    .cache/pip/a .config/ruff/ruff.toml .local/share/pnpm/a .docker/cli-plugins/a .env/pyvenv.cfg
    .codex/skills/a/SKILL.md .claude/skills/a/SKILL.md .cache/huggingface/hub/a
"""
SECRETS = {
    "GITHUB_TOKEN": "hush1",
    "AWS_SECRET_ACCESS_KEY": "hush2",
    "PGPASSWORD": "hush3",
    "SSHPASS": "hush3",
    "npm_config__authToken": "hush4",
    "DATABASE_URL": "postgres://me:hush5@db/app",
    "CACHE": "redis://:hush6@cache",
    "ORIGIN": "https://ghp_hush7hush7hush7hush7hush7@example.invalid/a",
    "DB": "host=db password=hush8",
    "GIT_CONFIG_VALUE_0": "Authorization: Basic hush9",
}
HARMLESS = {
    "TOKENIZERS_PARALLELISM": "false",
    "GIT_AUTHOR_NAME": "Me",
    "KEYBOARD_LAYOUT": "de",
    "MAX_TOKENS": "100",
    "PROXY_BYPASS": "local",
    "MONKEY": "patch",
    "PIP_INDEX_URL": "https://mirror.invalid:8443/simple",
    "NPM_REGISTRY": "http://mirror.invalid:4873/@scope/",
    "REMOTE": "ssh://git@example.invalid/a",
    "PROJECT": "/src/task-runner-for-something-long",
    "GIT_CONFIG_KEY_0": "http.extraheader",
}


@pytest.fixture
async def shell(tmp_path):
    async with open_shell(tmp_path) as shell:
        shell.sandbox = WORKSPACE
        yield shell


def plant(folder, names, text):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"# {text}\n")


@pytest.mark.parametrize("where", ["read-only", "in a project", "in the home"])
async def test_credentials_are_hidden_and_ordinary_files_are_not(shell, where):
    plant(shell.user_home, CREDENTIALS, "hush")
    plant(shell.user_home, ORDINARY, "plain")
    shell.sandbox = READ_ONLY if where == "read-only" else WORKSPACE
    shell.cwd = shell.user_home if where == "in the home" else shell.cwd
    found = (await shell.run("cd; grep -rsl -e hush -e plain .")).output
    assert sorted(found.split()) == sorted(f"./{name}" for name in ORDINARY.split())
    assert bool(await succeeding(shell, "mkdir ~/new")) == (where == "in the home")


async def test_a_credential_is_hidden_wherever_a_link_or_a_variable_puts_it(shell, monkeypatch):
    plant(shell.cwd, "dotfiles/aws/credentials dotfiles/key xdg/gh/hosts.yml cluster.yaml", "hush")
    (shell.user_home / ".aws").symlink_to(shell.cwd / "dotfiles/aws")
    (shell.user_home / ".ssh").mkdir()
    (shell.user_home / ".ssh/id_rsa").symlink_to(shell.cwd / "dotfiles/key")
    (shell.user_home / ".bash_history").symlink_to("/dev/null")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(shell.cwd / "xdg"))
    monkeypatch.setenv("KUBECONFIG", f"/missing:{shell.cwd}/cluster.yaml")
    attempts = ["grep -Rs hush . ~ | grep .", "mv dotfiles old"]
    assert await succeeding(shell, "echo >/dev/null", *attempts) == ["echo >/dev/null"]


async def test_a_credential_that_is_saved_while_a_command_runs_stays_hidden(shell):
    plant(shell.user_home, ".netrc .config/other/a", "old")
    session = await shell.background("echo ready; read; grep -rs hush ~", "ready", tty=True)
    plant(shell.user_home, "draft .aws/credentials .config/gh/hosts.yml", "hush")
    (shell.user_home / "draft").replace(shell.user_home / ".netrc")
    assert "hush" not in (await shell.type(session, "\n")).output


async def test_the_model_is_told_that_it_may_ask_and_then_gets_the_file(shell):
    plant(shell.user_home, ".aws/credentials", "hush")
    refused = await shell.run("cat ~/.aws/credentials")
    assert "hides" in refused.told[-1]
    assert "require_escalated" in refused.told[-1]
    assert len((await shell.run("cat ~/missing")).told) == 2
    approved = await shell.run("cat ~/.aws/credentials", sandbox_permissions="require_escalated")
    assert "hush" in approved.output


async def test_the_config_opens_a_credential_and_no_other(shell):
    plant(shell.user_home, ".npmrc .ssh/known_hosts .ssh/id_rsa .aws/config", "hush")
    shell.flags["readable_credentials"] = ["~/.npmrc", "~/.ssh/known_hosts"]
    allowed = ["grep hush ~/.npmrc", "grep hush ~/.ssh/known_hosts"]
    attempts = ["cat ~/.ssh/id_rsa", "cat ~/.aws/config", "echo >~/.npmrc"]
    assert await succeeding(shell, *allowed, *attempts) == allowed


async def test_npm_keeps_its_registry_without_its_logins(shell):
    kept = "@team:registry=https://npm.invalid/\nfund=false\n"
    (shell.user_home / ".npmrc").write_text(f"//npm.invalid/:_authToken=hush\n_auth=hush\n{kept}")
    assert (await shell.run("cat ~/.npmrc")).output == kept


def test_what_looks_like_a_secret():
    assert {
        name for name, value in (SECRETS | HARMLESS).items() if looks_secret(name, value)
    } == set(SECRETS)


async def test_only_an_approved_or_unconfined_command_gets_secret_variables(shell, monkeypatch):
    for name, value in (SECRETS | HARMLESS | {"GIT_CONFIG_COUNT": "1"}).items():
        monkeypatch.setenv(name, value)
    shell.flags["mcp_servers"] = {"gh": {"url": "http://x", "bearer_token_env_var": "GITHUB_TOKEN"}}
    confined = await shell.run("env; cat /proc/*/environ; git config --list")
    assert "hush" not in confined.output
    assert confined.item.exit_code == 0
    assert all(f"{name}={value}\n" in confined.output for name, value in HARMLESS.items())
    approved = await shell.run("env", sandbox_permissions="require_escalated")
    assert all(f"{name}={value}\n" in approved.output for name, value in SECRETS.items())
    shell.sandbox = FULL_ACCESS
    assert "hush2" in (await shell.run("env")).output


@pytest.mark.parametrize("name", ["bash", "sh"])
async def test_a_profile_gives_its_settings_and_none_of_its_secrets(shell, name):
    (shell.user_home / "vault").write_text("hsuh\n")
    (shell.user_home / ".profile").write_text(
        "export EDITOR=nano NPM_TOKEN='hush one'\n"
        'if true; then API_KEY="hush-two"; export API_KEY; fi\n'
        'export COMPUTED_TOKEN="$(rev ~/vault)" DSN2=mysql://me:$(rev ~/vault)@db\n'
        '[ -f "$HOME/.extra" ] && . "$HOME/.extra"\n'
    )
    (shell.user_home / ".extra").write_text("export GITHUB_TOKEN=hush-three EXTRA=yes\n")
    login = {"login": True, "shell": shutil.which(name)}
    done = await shell.run("env; cat ~/.profile ~/.extra", **login)
    assert "hush" not in done.output
    assert {"EDITOR=nano", "EXTRA=yes"} <= set(done.output.splitlines())
    assert "hush-" not in (await shell.run("bash -lc env")).output
    shell.sandbox = replace(WORKSPACE, mode="danger-full-access")
    assert (await shell.run("env", **login)).output.count("hush") == 5


async def test_git_keeps_its_settings_without_the_logins_in_them(shell):
    (shell.user_home / ".gitconfig").write_text(
        '[user]\n\tname = Me\n[url "https://me:hush@example.invalid/"]\n\tinsteadOf = ex:\n'
        "[github]\n\ttoken = hush-hush\n"
    )
    (shell.cwd / ".git").mkdir()
    (shell.cwd / ".git/config").write_text(
        '[remote "a"]\n\turl = https://me:hush@example.invalid/a\n'
    )
    done = await shell.run("git config --list; git config -f .git/config --list")
    assert "hush" not in done.output
    assert {"user.name=Me", "remote.a.url=https://example.invalid/a"} <= set(done.output.split())


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"inherit": "none", "set": {"MY_TOKEN": "given"}}, {"MY_TOKEN"}),
        ({"inherit": "core"}, {"USER"}),
        ({"exclude": ["my_?"], "set": {"MY_B": "again"}}, {"USER", "MY_B"}),
        ({"include_only": ["MY_*"], "set": {"USER": "x"}}, {"MY_A", "MY_B"}),
        ({"include_only": ["MY_TOKEN"]}, {"MY_TOKEN"}),
        ({"filters": {"MY_*": "include", "*_b": "exclude"}}, {"MY_A"}),
        ({"include_only": ["MY_TOKEN"], "ignore_default_excludes": False}, set()),
    ],
)
async def test_the_environment_policy_holds(shell, monkeypatch, policy, expected):
    names = {"USER", "MY_A", "MY_B", "MY_TOKEN"}
    for name in names:
        monkeypatch.setenv(name, "x")
    shell.flags["shell_environment_policy"] = policy
    assert set((await shell.run("compgen -e")).output.split()) & names == expected
