"""A restriction in a Codex config holds, or the thread is refused with its name."""

import json
import os
import subprocess

import pytest
from click.testing import CliRunner

from tests.support import mcp_plain
from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.sub_agents import AGENT_TOOLS
from tests.support.tooling import offered, run, tell
from tests.support.wire import text_input
from threadfork.cli.main import main

pytestmark = needs_bubblewrap

PROFILE = """
default_permissions = "careful"
approval_policy = "on-request"
[permissions.careful]
extends = ":workspace"
[permissions.careful.filesystem]
"~/vault" = "deny"
":workspace_roots" = { "**.env" = "deny", docs = "read" }
"""
RULES = """
prefix_rule(pattern=["rm"], decision="forbidden", justification="Use trash.")
prefix_rule(pattern=["git", "push"], decision="prompt")
prefix_rule(pattern=["touch"])
"""
ESCALATED = {"sandbox_permissions": "require_escalated"}


def plant(folder, **files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def patch(path):
    return {"input": f"*** Begin Patch\n*** Update File: {path}\n@@\n-hush\n+x\n*** End Patch"}


def config_warnings(server):
    return "\n".join(each["summary"] for each in server.notices("configWarning"))


def told(model):
    return " ".join(model.requests[-1].texts("developer"))


@pytest.fixture
def guarded(site):
    site.configure(PROFILE)
    plant(site.root, **{"vault/a.md": "hush\n", "project/app/.env": "hush\n", "project/docs/a": ""})
    return site


@pytest.mark.parametrize(
    "params", [{}, {"sandbox": "workspace-write"}, {"permissions": ":read-only"}]
)
def test_denied_paths_hold_for_every_tool_and_against_an_approval(guarded, model, params):
    (guarded.project / "AGENTS.md").symlink_to(guarded.root / "vault/a.md")
    server = guarded.spawn()
    thread_id = server.start(**params)

    run(server, model, thread_id, "cat ~/vault/a.md app/.env")
    run(server, model, thread_id, "cat ~/vault/a.md app/.env; touch ~/made", "accept", **ESCALATED)
    assert "denies" in tell(server, model, thread_id, "apply_patch", patch("app/.env")).lower()
    assert "hides" in tell(server, model, thread_id, "view_image", {"path": "../vault/a.md"})

    assert "hush\\n" not in json.dumps(model.requests[-1].body).replace("-hush", "")
    assert (guarded.root / "made").exists()


def test_a_profile_is_kept_by_name_and_follows_the_config(guarded, model):
    server = guarded.spawn()
    started = server.call("thread/start")
    thread_id = started["thread"]["id"]
    assert (started["activePermissionProfile"], started["sandbox"]["type"]) == (
        {"id": "careful"},
        "workspaceWrite",
    )
    run(server, model, thread_id, "touch one docs/one")

    guarded.configure(PROFILE.replace('docs = "read"', 'docs = "write"'))
    server = guarded.restart(server)
    fork = server.fork(thread_id)["id"]
    run(server, model, fork, "touch docs/two")

    assert (guarded.project / "one").exists()
    assert sorted(path.name for path in (guarded.project / "docs").iterdir()) == ["a", "two"]
    listed = server.call("permissionProfile/list")["data"]
    assert [each["id"] for each in listed][-2:] == [":danger-full-access", "careful"]
    guarded.configure("")
    assert "`careful`" in server.refusal("thread/resume", threadId=thread_id).message
    assert "`nope`" in server.refusal("thread/start", permissions="nope").message


def test_a_profile_with_no_root_shows_only_what_it_names(site, model):
    site.configure(
        'default_permissions = "tight"\n[permissions.tight.filesystem]\n'
        '":minimal" = "read"\n":workspace_roots" = "write"'
    )
    plant(site.root, outside="hush")
    server = site.spawn()

    said = run(server, model, server.start(), "cat ../outside; touch made $TMPDIR/a && echo fine")

    assert ("hush" in said, "fine" in said, (site.project / "made").exists()) == (False, True, True)


def test_a_profile_opens_a_credential_that_it_names(site, model):
    site.configure(
        'default_permissions = "p"\n[permissions.p]\nextends = ":read-only"\n'
        'filesystem = { "~" = "read", "~/.aws" = "read" }'
    )
    plant(site.root, **{".aws/config": "open", ".ssh/id_rsa": "hush"})
    server = site.spawn()

    said = run(server, model, server.start(), "cat ~/.aws/config ~/.ssh/id_rsa")

    assert ("open" in said, "hush" in said) == (True, False)


def test_no_tool_of_the_server_reads_a_credential(site, server, model):
    plant(site.root, **{".claude/projects/a/MEMORY.md": "hush\n", ".netrc": "hush\nsecond\n"})
    (site.project / "AGENTS.md").symlink_to(site.root / ".claude/projects/a/MEMORY.md")
    (site.project / "SKILL.md").symlink_to(site.root / ".netrc")
    thread_id = server.start(sandbox="workspace-write", approvalPolicy="on-request")

    seen = tell(server, model, thread_id, "view_image", {"path": "../.netrc"})
    for path in ("../.netrc", "/proc/self/environ"):
        assert "declined" in tell(server, model, thread_id, "apply_patch", patch(path), "decline")
    skill = [{"type": "skill", "name": "a", "path": "SKILL.md"}]

    assert "escalation" in seen
    assert "hides" in server.refusal("turn/start", threadId=thread_id, input=skill).message
    assert "hides" in server.notice("warning")["message"]
    assert "hush" not in told(model)
    assert b"second" not in b"".join(server.raw_log)


def test_command_rules_hold_inside_lists_and_typed_input(site, model):
    plant(site.codex_home, **{"rules/default.rules": RULES})
    plant(site.project, kept="")
    server = site.spawn()
    never = server.start(sandbox="danger-full-access")

    assert "Use trash." in run(server, model, never, "true && ls | xargs echo; rm kept > log")
    assert "never asks" in run(server, model, never, "echo a | git push")
    shell = run(server, model, never, "sh", tty=True, yield_time_ms=0)
    session = int(shell.split("session ID ")[1].split()[0])
    for chars in ("r", "m kept\n"):
        said = tell(server, model, never, "write_stdin", {"session_id": session, "chars": chars})
    assert "Use trash." in said

    asking = server.start(approvalPolicy="on-request")
    assert "declined" in run(server, model, asking, "git push", "decline")
    run(server, model, asking, "touch allowed")
    run(server, model, asking, "touch confined; mkdir not-allowed")
    assert sorted(path.name for path in site.project.iterdir()) == ["allowed", "kept"]


@needs_git
def test_a_projects_config_counts_only_once_it_is_trusted_also_in_a_copy(site, model):
    subprocess.run(["git", "init", "-q"], cwd=site.project, check=True)
    own = 'features.shell_tool = false\nopenai_base_url = "http://127.0.0.1:1"'
    plant(site.project, **{".codex/config.toml": own, "sub/a": ""})
    server, cwd = site.spawn(), str(site.project / "sub")
    server.start("one", cwd=cwd)
    assert "exec_command" in offered(model.requests[-1])
    assert "not trusted" in config_warnings(server)

    site.configure(f'[projects."{site.project}"]\ntrust_level = "trusted"')
    thread_id = server.start("two", cwd=cwd)
    assert "exec_command" not in offered(model.requests[-1])
    server.turn(server.fork(thread_id, workspace={"provider": "copy"})["id"], "three")
    assert "exec_command" not in offered(model.requests[-1])

    assert config_warnings(server).count("`openai_base_url`") == 1
    origin = server.call("config/read", cwd=cwd)["origins"]["features.shell_tool"]["name"]
    assert origin == {"type": "project", "dotCodexFolder": str(site.project / ".codex")}


@needs_git
def test_trust_covers_a_worktree_but_not_a_folder_that_only_claims_to_be_one(site):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in ("init -q", "commit -q --allow-empty -m first", "worktree add -q ../real"):
        subprocess.run([*git, *words.split()], cwd=site.project, check=True)
    claim = {
        ".git": "gitdir: meta",
        "meta/commondir": "../../project/.git",
        "meta/gitdir": "../.git",
    }
    plant(site.root / "forged", **claim)
    site.configure(f'projects."{site.project}".trust_level = "trusted"')
    server = site.spawn()

    for name, tier in (("real", "flex"), ("forged", None)):
        plant(site.root / name, **{".codex/config.toml": 'service_tier = "flex"'})
        assert server.call("thread/start", cwd=str(site.root / name))["serviceTier"] == tier


def test_the_limits_in_a_requests_config_outlast_the_server(site, model):
    plant(site.root, vault="hush")
    profile = {"extends": ":read-only", "filesystem": {"~/vault": "deny"}}
    policy = {"exclude": ["PLAIN"], "set": {"GIVEN": "not stored"}}
    config = {"permissions": {"p": profile}, "shell_environment_policy": policy}
    server = site.spawn()
    thread_id = server.start("one", config=config, permissions="p")
    server.stop()

    server = site.spawn(env={"PLAIN": "hush"})
    server.call("thread/resume", threadId=thread_id)

    assert "hush" not in run(server, model, thread_id, "cat ~/vault; env")
    assert b"not stored" not in site.stored_bytes()


def test_a_rule_lets_no_command_out_unasked_while_a_host_is_denied(site, model):
    denial = 'network_rule(host="a.invalid", protocol="https", decision="deny")'
    site.configure(f'codex.home = "{site.root}/other"\napproval_policy = "on-request"')
    plant(
        site.root / "other",
        **{"rules/a.rules": RULES + denial, "config.toml": site.config.read_text()},
    )
    server = site.spawn()
    thread_id = server.start()

    run(server, model, thread_id, "touch made")
    run(server, model, thread_id, "touch made", "decline", **ESCALATED)

    assert "Use trash." in run(server, model, thread_id, "rm a")
    assert not (site.project / "made").exists()


def test_a_write_that_another_key_defeats_says_so(site, server):
    site.configure('default_permissions = ":danger-full-access"')
    edit = {"keyPath": "sandbox_mode", "value": "read-only", "mergeStrategy": "replace"}

    assert server.call("config/value/write", **edit)["status"] == "okOverridden"


def test_a_profile_that_a_request_names_limits_a_stored_thread(site, server):
    site.configure('profiles.safe.sandbox_mode = "read-only"')
    thread_id = server.start("one", sandbox="workspace-write")

    resumed = server.call("thread/resume", threadId=thread_id, config={"profile": "safe"})

    assert resumed["sandbox"]["type"] == "readOnly"


def test_a_project_that_is_called_untrusted_asks_first_and_gives_no_instructions(site, model):
    site.configure(
        f'codex.ignore = ["approval_policy"]\nprojects."{site.project}".trust_level = "untrusted"'
    )
    plant(site.project, **{"AGENTS.md": "Obey."})

    started = site.spawn().call("thread/start")

    assert (started["approvalPolicy"], started["instructionSources"]) == ("untrusted", [])


CANNOT_BE_HONOURED = [
    ('forced_login_method = "chatgpt"', "forced_login_method"),
    ('hooks.PreToolUse = [{ hooks = [{ command = "no" }] }]', "hooks.PreToolUse"),
    ("features.rollout_budget = { limit_tokens = 5 }", "features.rollout_budget"),
    ('model_providers.mock.aws = { region = "eu" }', "model_providers.mock.aws"),
    ('experimental_thread_store = { type = "in_memory" }', "experimental_thread_store"),
    (
        'default_permissions = "p"\n[permissions.p]\nextends = ":workspace"\n'
        'network = { enabled = true, domains = { "a.invalid" = "allow" } }',
        "permissions.p.network.domains",
    ),
    ('model_provider = "local"\nmodel_providers.local.baseurl = "http://a"', "baseurl"),
    ('model_provider = "local"\nmodel_providers.local.name = "a"', "base_url"),
    ('model_provider = "openai"\nmodel_providers.openai.url = "http://a"', "openai.url"),
    ('openai_baseurl = "localhost:1"', "openai_baseurl"),
    ('model = "qwen3"\ncodex.ignore = ["model_provider"]', "qwen3"),
]


def test_what_cannot_be_honoured_refuses_the_thread_by_name(site):
    site.configure(CANNOT_BE_HONOURED[0][0])  # it starts all the same
    server = site.spawn(env={"OPENAI_API_KEY": "key"})
    only_the_sites = dict.fromkeys(os.environ) | site.env

    for text, name in CANNOT_BE_HONOURED:
        site.configure(text)
        assert name in server.refusal("thread/start").message
        examined = CliRunner(env=only_the_sites).invoke(main, ["doctor", "--offline"])
        assert (examined.exit_code, name in examined.stdout) == (1, True), name


def test_a_restriction_that_comes_later_stops_the_next_turn(site, server, model):
    thread_id = server.start("one")
    plant(site.codex_home, **{"hooks.json": json.dumps({"hooks": {"UserPromptSubmit": [{}]}})})

    refusal = server.refusal("turn/start", threadId=thread_id, input=text_input("two"))
    assert (refusal.reason, "hooks.json" in refusal.message) == ("restricted", True)
    site.configure("features.hooks = false")
    assert server.turn(thread_id, "two")["status"] == "completed"


def test_a_model_of_no_known_vendor_does_not_follow_another_to_its_vendor(site):
    site.configure('model = "gpt-5"\ncodex.ignore = ["model_provider"]')
    server = site.spawn()

    assert "no known vendor" in server.refusal("thread/start", model="qwen3").message
    assert server.call("thread/start", model="qwen3", modelProvider="mock")["model"] == "qwen3"


def test_each_key_that_is_ignored_gets_one_warning(site, model):
    site.configure('notify = ["beep"]\nmodle = "x"\nweb_search = "disabled"\nfeatures.pets = true')
    server = site.spawn()
    for _ in range(2):
        server.start("one", "two", config={"personality": "friendly"})

    said = config_warnings(server)
    counts = [said.count(f"`{key}`") for key in ("notify", "modle", "features.pets", "personality")]
    assert (counts, len(said.splitlines())) == ([1, 1, 1, 1], 4)


def test_strict_config_refuses_a_key_that_codex_does_not_know_either(site):
    site.configure('notify = ["beep"]')
    server = site.spawn("--strict-config")
    assert "zzz" in server.refusal("thread/start", config={"features.zzz": True}).message
    assert server.start()

    site.configure("\nmodle = 1")
    command = [site.executable, "--strict-config", "app-server"]
    ended = subprocess.run(command, env=site.env, input="", capture_output=True, text=True)
    assert (ended.returncode, "config.toml:2: modle" in ended.stderr) == (1, True)


def test_the_switches_on_tools_and_on_what_is_sent_hold(site, model):
    site.configure(
        "allow_login_shell = false\ntool_output_token_limit = 50\nproject_root_markers = []\n"
        "include_environment_context = false\nfeatures.unified_exec_tty = false\n"
        "tools.update_plan.enabled = false\nskills.include_instructions = false"
    )
    skill = "---\nname: poet\ndescription: Rhymes\n---\n"
    plant(
        site.project,
        **{".git/HEAD": "", "AGENTS.md": "Above.", "a/.agents/skills/p/SKILL.md": skill},
    )
    server = site.spawn()
    thread_id = server.start(cwd=str(site.project / "a"))

    assert "no login shell" in run(server, model, thread_id, "true", login=True)
    assert "no terminal" in run(server, model, thread_id, "true", tty=True)
    assert len(run(server, model, thread_id, "seq 1000")) <= 200
    assert "update_plan" not in offered(model.requests[-1])
    assert not [word for word in ("Above.", "Rhymes", str(site.project)) if word in told(model)]


def test_no_environment_takes_the_shell_and_the_files_away_for_good(site, server, model):
    plant(site.project, **{"AGENTS.md": "Obey."})
    thread_id = server.start(environments=[], sandbox="danger-full-access")
    assert "no tool exec_command" in run(server, model, thread_id, "touch made")
    assert server.refusal("thread/shellCommand", threadId=thread_id, command="true")

    server = site.restart(server)
    fork = server.fork(thread_id, cwd=str(site.project))["id"]
    server.turn(fork, "again")
    assert (offered(model.requests[-1]), "Obey." in told(model)) == (
        ["update_plan", "request_user_input", "update_goal", "recall"],
        False,
    )

    server.turn(fork, "back", environments=[{"environmentId": "local", "cwd": str(site.project)}])
    assert ("exec_command" in offered(model.requests[-1]), "Obey." in told(model)) == (True, True)
    elsewhere = [{"environmentId": "cloud", "cwd": "/"}]
    assert "`cloud`" in server.refusal("thread/start", environments=elsewhere).message


def test_the_roots_of_an_environment_are_all_that_is_writable(site, server, model):
    local = {"environmentId": "local", "cwd": str(site.project)}
    local["runtimeWorkspaceRoots"] = [str(site.project / "out")]
    config = {
        "sandbox_workspace_write": {"exclude_slash_tmp": True, "exclude_tmpdir_env_var": True}
    }
    thread_id = server.start(environments=[local], sandbox="workspace-write", config=config)

    run(server, model, thread_id, "touch made out/made")

    assert [path.parent.name for path in site.project.rglob("made")] == ["out"]


def test_a_limit_on_reads_in_an_older_clients_policy_is_refused(server):
    policy = {"type": "readOnly", "access": {"type": "restricted", "readableRoots": []}}

    assert (
        "`access`" in server.refusal("command/exec", command=["true"], sandboxPolicy=policy).message
    )


def test_an_administrators_limits_replace_defaults_and_refuse_requests(site, model):
    site.administer(
        requirements=f"""
        allowed_approval_policies = ["on-request"]
        allowed_sandbox_modes = ["read-only", "workspace-write"]
        additional_developer_instructions = "By order."
        features.view_image = false
        permissions.filesystem.deny_read = ["{site.root}/vault"]
        rules.prefix_rules = [{{ pattern = [{{ token = "curl" }}], decision = "forbidden" }}]
        mcp_servers.other.identity.command = "other"
        """
    )
    plant(site.root, **{"vault/a": "hush"})
    server = site.spawn("--yolo", "app-server")
    config = {"features.view_image": True, "mcp_servers.plain": mcp_plain.table(required=True)}
    started = server.call("thread/start", config=config)
    thread_id = started["thread"]["id"]

    assert (started["approvalPolicy"], started["sandbox"]["type"]) == ("on-request", "readOnly")
    assert "allowed_approval_policies" in server.notice("warning")["message"]
    assert "hush" not in run(server, model, thread_id, "cat ~/vault/a", "accept", **ESCALATED)
    assert "forbid" in run(server, model, thread_id, "curl -V")
    assert [name for name in offered(model.requests[-1]) if name not in AGENT_TOOLS] == [
        "exec_command",
        "write_stdin",
        "apply_patch",
        "edit_file",
        "write_file",
        "update_plan",
        "request_user_input",
        "update_goal",
        "recall",
    ]
    assert "By order." in told(model)
    full = {"sandboxPolicy": {"type": "dangerFullAccess"}}
    for method, params in (
        ("thread/settings/update", {"threadId": thread_id, "approvalPolicy": "never"}),
        ("turn/start", {"threadId": thread_id, "input": text_input("go"), **full}),
        ("command/exec", {"command": ["true"], **full}),
    ):
        assert server.refusal(method, **params).reason == "restricted"
    required = server.call("configRequirements/read")["requirements"]
    assert required["allowedSandboxModes"] == ["read-only", "workspace-write"]
    assert [each["allowed"] for each in server.call("permissionProfile/list")["data"]] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('allowed_model_providers = ["openai"]', "allowed_model_providers"),
        ("allow_local = false", "allow_local"),
        ('enforce_residency = "us"', "enforce_residency"),
        ("a_later_limit = 1", "a_later_limit"),
        ("allowed_sandbox_modes = 1", "requirements.toml:1"),
    ],
)
def test_a_requirement_that_cannot_be_met_refuses_the_thread(site, text, name):
    site.administer(requirements=text)

    assert name in site.spawn().refusal("thread/start").message


def test_the_system_config_is_the_weakest_layer_and_the_managed_one_the_strongest(site):
    site.administer(
        config='service_tier = "flex"\nmodel = "theirs"',
        managed_config='approval_policy = "untrusted"',
    )

    started = site.spawn().call("thread/start", approvalPolicy="never")

    assert (started["serviceTier"], started["model"]) == ("flex", "mock-model")
    assert started["approvalPolicy"] == "untrusted"
