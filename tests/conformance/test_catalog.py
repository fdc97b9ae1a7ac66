"""What clients ask at start-up: models, providers, the account, permissions and skills."""

import pytest


def write_skill(folder, front_matter):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\n{front_matter}\n---\nThe steps.\n")
    return str(folder / "SKILL.md")


def test_a_client_can_start_without_a_login(server):
    account = server.call("account/read")
    pages = server.pages("permissionProfile/list", limit=2)
    profiles = [profile["id"] for page in pages for profile in page]

    assert (account["account"], account["requiresOpenaiAuth"]) == (None, False)
    assert server.call("configRequirements/read")["requirements"] is None
    assert server.call("modelProvider/list")["defaultProviderId"] == "mock"
    (default,) = (model for model in server.call("model/list")["data"] if model["isDefault"])
    efforts = {each["reasoningEffort"] for each in default["supportedReasoningEfforts"]}
    assert efforts >= {"low", "high", default["defaultReasoningEffort"]}
    assert "invalid cursor" in server.refusal("model/list", cursor="nonsense").message
    assert profiles == [":read-only", ":workspace", ":danger-full-access"]
    for profile in profiles:
        server.start(permissions=profile)


@pytest.mark.extension
def test_the_models_are_those_that_the_config_names_or_else_the_stand_in(site, server):
    profiles = '[profiles.a]\nmodel = "big"\n[profiles.b]\nmodel = "far"\nmodel_provider = "openai"'
    site.config.write_text(site.config.read_text() + profiles)

    def names(**params):
        return [model["id"] for page in server.pages("model/list", **params) for model in page]

    assert names(limit=1) == ["mock-model", "big"]
    assert names(modelProvider="openai") == ["far"]
    assert "`nope` not found" in server.refusal("model/list", modelProvider="nope").message
    site.config.unlink()
    (echo,) = server.call("model/list")["data"]
    assert "not a language model" in echo["description"]
    assert server.call("config/read")["config"] == {"model_provider": "echo"}
    assert server.call("modelProvider/list")["defaultProviderId"] == "echo"


@pytest.mark.extension
def test_the_vendors_services_are_refused_as_such(server):
    for method in ("account/rateLimits/read", "plugin/install", "thread/realtime/start"):
        refusal = server.refusal(method)
        assert (refusal.code, refusal.reason) == (-32601, "vendor-service")
        assert "does not offer" in refusal.message
    assert server.refusal("application/list").reason == "method-not-found"


def test_skills_come_from_the_repository_and_the_user_and_bad_ones_are_named(site):
    (site.project / ".git").mkdir()
    (site.project / ".git/HEAD").write_text("ref: refs/heads/main\n")
    cwd = site.project / "sub"
    write_skill(site.project / ".agents/skills/group/a", "name: deploy\ndescription: Ship it")
    write_skill(cwd / ".codex/skills/lint", "description: 'Use when: it is untidy'")
    write_skill(site.root / ".agents/skills/c", "name: mine\ndescription: >\n  Two\n  lines")
    off = write_skill(site.codex_home / "skills/d", "name: off\ndescription: Unused")
    bad = write_skill(site.project / ".agents/skills/bad", "name: bad")
    rule = f'[[skills.config]]\npath = "{off}"\nenabled = false\n'
    site.config.write_text(site.config.read_text() + rule)

    (entry,) = site.spawn().call("skills/list", cwds=[str(cwd)])["data"]

    skills = [skill for skill in entry["skills"] if skill["scope"] != "system"]
    assert [(s["name"], s["description"], s["scope"], s["enabled"]) for s in skills] == [
        ("deploy", "Ship it", "repo", True),
        ("lint", "Use when: it is untidy", "repo", True),
        ("mine", "Two lines", "user", True),
        ("off", "Unused", "user", False),
    ]
    (error,) = entry["errors"]
    assert error["path"] == bad
    assert "`description`" in error["message"]


def test_a_client_adds_a_folder_of_skills_and_switches_one_off(server, site, model):
    def enabled():
        (entry,) = server.call("skills/list", forceReload=True)["data"]
        return [skill["enabled"] for skill in entry["skills"] if skill["name"] == "far"]

    path = write_skill(site.root / "second/far", "name: far\ndescription: From elsewhere")
    server.call("skills/extraRoots/set", extraRoots=[str(site.root / "second")])
    server.notice("skills/changed")
    server.start("one")
    assert "far/SKILL.md" in str(model.requests[-1].body)

    for wanted in (False, True):
        result = server.call("skills/config/write", path=path, enabled=wanted)
        assert (result["effectiveEnabled"], enabled()) == (wanted, [wanted])
    server.call("skills/extraRoots/set", extraRoots=[])
    assert enabled() == []


def test_a_settings_page_is_told_what_is_on_and_what_is_installed(site):
    server = site.spawn("--disable", "view_image")
    pages = server.pages("experimentalFeature/list", limit=100)
    features = {each["name"]: each["enabled"] for page in pages for each in page}

    assert [features[name] for name in ("shell_tool", "view_image", "apps")] == [True, False, False]
    assert server.call("modelProvider/capabilities/read")["webSearch"]
    assert server.call("plugin/list")["marketplaces"] == []
    assert server.call("plugin/installed")["marketplaces"] == []
    assert server.call("app/list")["data"] == server.call("app/installed")["apps"] == []
