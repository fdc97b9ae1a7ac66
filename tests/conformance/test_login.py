"""Logging in with an API key, and where that key goes."""

import subprocess

import pytest

KEY = "sk-test-0123456789abcdefghij"


@pytest.fixture
def site(site):
    """The mock asks for the login, and the provider `other`, at the same address, does not."""
    text = site.config.read_text()
    other = text[text.index("[model_providers.mock]") :].replace("mock", "other")
    site.config.write_text(f"{text}requires_openai_auth = true\n{other}")
    return site


def login_status(site):
    asked = [site.executable, "login", "status"]
    return subprocess.run(asked, env=site.env, cwd=site.project, capture_output=True, text=True)


def sent_key(server, model, **params):
    server.start("one", **params)
    return model.requests[-1].headers.get("authorization")


def files_with_key(site):
    files = (path for path in site.root.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if KEY.encode() in path.read_bytes()]


def test_a_key_is_kept_for_the_user_alone_and_goes_only_to_its_provider(site, model):
    server = site.spawn()
    before = server.call("account/read")
    assert (before["account"], before["requiresOpenaiAuth"]) == (None, True)

    assert server.call("account/login/start", type="apiKey", apiKey=KEY) == {"type": "apiKey"}

    assert server.notice("account/login/completed")["success"]
    assert server.notice("account/updated")["authMode"] == "apikey"
    status = login_status(site)
    assert (status.returncode, "API key" in status.stderr, KEY in status.stderr) == (0, True, False)
    server = site.restart(server)
    assert server.call("account/read")["account"] == {"type": "apiKey"}
    assert sent_key(server, model) == f"Bearer {KEY}"
    assert sent_key(server, model, modelProvider="other") is None
    assert [path.stat().st_mode & 0o777 for path in files_with_key(site)] == [0o600]

    server.write(b'{"id": "out", "method": "account/logout"}')

    assert server.result("out") == {}
    assert server.notice("account/updated")["authMode"] is None
    assert server.call("account/read")["account"] is None
    assert files_with_key(site) == []
    assert (login_status(site).returncode, KEY in str(server.log)) == (1, False)


def test_an_ephemeral_login_reaches_no_file(site, model):
    server = site.spawn("-c", 'cli_auth_credentials_store="ephemeral"')
    server.call("account/login/start", type="apiKey", apiKey=KEY)

    assert sent_key(server, model) == f"Bearer {KEY}"
    assert files_with_key(site) == []


@pytest.mark.extension
def test_a_login_that_cannot_be_kept_as_asked_is_refused(site, server, model):
    def reason(**params):
        return server.refusal("account/login/start", **params).reason

    assert reason(type="chatgpt") == "vendor-service"
    assert reason(type="apiKey", apiKey="two words") == reason(type="apiKey") == "invalid-input"
    site.configure('cli_auth_credentials_store = "keyring"')
    assert reason(type="apiKey", apiKey=KEY) == "restricted"
    assert files_with_key(site) == []

    site.configure(f'openai_base_url = "{model.url}"')
    server.call("account/login/start", type="apiKey", apiKey=KEY)
    assert sent_key(server, model, modelProvider="openai") == f"Bearer {KEY}"
    site.configure('model_provider = "openai"\nopenai_base_url = "https://api.deepseek.com/v1"')
    assert server.call("account/read")["account"] is None


@pytest.mark.extension
def test_a_login_brings_a_model_and_leaves_a_gateway_its_own_key(site, model):
    site.config.write_text(f'openai_base_url = "{model.url}"\n')
    server = site.spawn()
    server.call("account/login/start", type="apiKey", apiKey=KEY)

    assert sent_key(server, model) == f"Bearer {KEY}"
    assert server.call("model/list")["data"][0]["model"] == model.requests[-1].body["model"]

    site.env["OPENAI_API_KEY"] = "the-gateways"
    site.configure('model = "gpt-5"')
    assert sent_key(site.restart(server), model) == "Bearer the-gateways"
