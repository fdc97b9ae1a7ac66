"""Reading and writing config.toml over the wire."""

import json
import tomllib

import pytest

SECRETS = """\
[model_providers.far]
base_url = "https://me:SECRET@far.invalid/v1?key=SECRET#SECRET"
env_key = "sk-SECRET"
experimental_bearer_token = "SECRET"
http_headers = { x-key = "SECRET" }
query_params = { key = "SECRET" }
[mcp_servers.tool]
url = "https://tool.invalid/SECRET/mcp"
args = ["--token", "SECRET"]
env = { TOKEN = "SECRET" }
[profiles.other.model_providers.far]
experimental_bearer_token = "SECRET"
[not_yet_invented]
password = "SECRET"
"""


def edit(key, value, strategy="replace"):
    return {"keyPath": key, "value": value, "mergeStrategy": strategy}


def test_a_write_is_read_back_and_a_stale_or_invalid_one_changes_nothing(site, server):
    def code(**params):
        reply = server.reply(server.send("config/batchWrite", **params))
        return reply["error"]["data"]["config_write_error_code"]

    version = server.call("config/read")["origins"]["model"]["version"]

    written = server.call("config/value/write", **edit("model", "new"), expectedVersion=version)

    other = edit("model", "other")
    assert code(edits=[other], expectedVersion=version) == "configVersionConflict"
    assert code(edits=[other, edit("sandbox_mode", 3)]) == "configValidationError"
    assert code(edits=[other], filePath=str(site.root / "x.toml")) == "configLayerReadonly"
    read = server.call("config/read")
    assert (read["config"]["model"], read["config"]["model_provider"]) == ("new", "mock")
    assert read["origins"]["model"]["version"] == written["version"]
    assert read["origins"]["model"]["name"]["file"] == written["filePath"]
    assert server.call("thread/start")["model"] == "new"


def test_a_write_that_a_flag_hides_says_so(site):
    server = site.spawn("-c", "model=flagged")

    written = server.call("config/value/write", **edit("model", "new"))

    assert written["status"] == "okOverridden"
    assert written["overriddenMetadata"]["effectiveValue"] == "flagged"
    layers = server.call("config/read", includeLayers=True)["layers"]
    assert [(layer["name"]["type"], layer["config"]["model"]) for layer in layers[:2]] == [
        ("sessionFlags", "flagged"),
        ("user", "new"),
    ]


@pytest.mark.extension
def test_no_secret_reaches_a_reply(site):
    site.config.write_text(site.config.read_text() + SECRETS)
    token = "model_providers.far.experimental_bearer_token"
    server = site.spawn("-c", f"{token}=SECRET-flag")

    config = server.call("config/read", includeLayers=True)["config"]
    server.call("modelProvider/list")
    assert server.call("config/value/write", **edit(token, "SECRET2"))["status"] == "okOverridden"
    server.refusal("config/value/write", **edit("model_providers.far.base_url", "SECRET"))

    assert config["model_providers"]["far"] == {"base_url": "https://far.invalid/v1"}
    assert "SECRET" not in json.dumps(server.log)


@pytest.mark.extension
def test_two_servers_that_write_at_once_lose_nothing_and_leave_codexs_file(site):
    original = site.config.read_text()
    servers = {"a": site.spawn(), "b": site.spawn()}

    def send(name, n):
        edits = [edit(f"marks.{name}{n}", n), edit(f"last.{name}", n)]
        return servers[name].send("config/batchWrite", edits=edits)

    for name, request in [(name, send(name, n)) for n in range(10) for name in servers]:
        servers[name].result(request)

    saved = tomllib.loads((site.home / "config.toml").read_text())
    assert (len(saved["marks"]), saved["last"]) == (20, {"a": 9, "b": 9})
    assert site.config.read_text() == original
