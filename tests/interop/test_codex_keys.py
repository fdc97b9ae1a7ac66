"""Every key of Codex's config and every param of a method that we serve has been decided on."""

import json
import mmap
import re
import subprocess
from pathlib import Path

import pytest

from tests.interop.programs import HERE
from tests.support.servers import Site
from threadfork.config.codex_keys import CONFIG, REQUIREMENTS
from threadfork_protocol import methods

# The params that threadfork does not read. None of them restricts anything that it has.
ONLY_ADD = """
    allowProviderModelFallback daybreakEnabled daybreakProgramPropagationEnrolled serviceName
    mockExperimentalField multiAgentMode personality projectId useSearchMcp
    selectedCapabilityRoots sessionStartSource experimentalPredictionMode
    includeAttachedThreads useStateDbOnly deferOutput forceReload cyberAccessProgram parentTurnId
    responsesapiClientMetadata responsesapiClientMetadataPatch rootTurnId turnTrigger includeHidden
    reloadUserConfig refreshToken effort disableMcp interruptOnCancel threadSource origin
    clientRegistration _meta
"""
# These lists are empty, and no login is ever pending, whatever the params say.
EMPTY_OR_DONE = ("plugin/", "app/", "account/login/cancel")
LIMIT_WHAT_WE_LACK = """
    disabledPluginIds currentAccountOnly environmentId originCallId target connectorId
"""


@pytest.fixture
def codex(tmp_path, model):
    (native,) = HERE.glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex")
    with Site(tmp_path, model.url, lambda *_: None, str(native)) as site:
        yield site


def output_of(site, *args):
    ended = subprocess.run([site.executable, *args], env=site.env, capture_output=True, check=True)
    return ended.stdout.decode()


def test_every_key_that_codex_reports_is_in_the_tables(codex):
    codex.config.write_text(codex.config.read_text() + "[hooks]\n[sandbox_workspace_write]\n")
    config = codex.spawn().call("config/read")["config"]
    features = {
        line.split()[0].split(".")[0] for line in output_of(codex, "features", "list").splitlines()
    }

    assert len(config) > 100
    assert len(features) > 200
    assert config.keys() - CONFIG.keys() == set()
    assert features - CONFIG["features"].keys() == set()
    for table in ("hooks", "sandbox_workspace_write"):
        assert config[table].keys() <= CONFIG[table].keys()
        assert config[table]


def test_no_table_of_codex_has_more_keys_than_ours(codex):
    """Codex lists no keys for these, but its messages hold how many each has."""
    profile = CONFIG["permissions"]["*"]
    ours = {
        "ConfigRequirementsToml": REQUIREMENTS.keys() - {"feature_requirements", "network_proxy"},
        "ModelProviderInfo": CONFIG["model_providers"]["*"].keys() - {"max_output_tokens"},
        "RawMcpServerConfig": CONFIG["mcp_servers"]["*"],
        "ShellEnvironmentPolicyTomlRaw": CONFIG["shell_environment_policy"],
        "PermissionProfileToml": profile,
        "NetworkToml": profile["network"],
        "ProjectConfig": CONFIG["projects"]["*"].keys() - {"chat_may_write"},
        "ToolsToml": CONFIG["tools"].keys() - {"view_image", "recall"},
    }
    with (
        open(codex.executable, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        found = re.findall(rb"struct (\w+) with (\d+) element", data)

    counts = {name.decode(): int(count) for name, count in found if name.decode() in ours}
    assert counts == {name: len(keys) for name, keys in ours.items()}


def test_every_param_of_a_method_that_we_serve_is_read_or_restricts_nothing(codex):
    folder = Path(codex.root, "schema")
    output_of(codex, "app-server", "generate-json-schema", "--experimental", "--out", folder)
    schema = json.loads((folder / "ClientRequest.json").read_text())

    unread = set()
    for request in (each["properties"] for each in schema["oneOf"]):
        if ours := methods.REQUESTS.get(request["method"]["enum"][0]):
            names = re.findall(r"#/definitions/(\w+)", json.dumps(request.get("params")))
            theirs = {
                key for name in names for key in schema["definitions"][name].get("properties", ())
            }
            if not ours.name.startswith(EMPTY_OR_DONE):
                unread |= theirs - {field.alias for field in ours.params.model_fields.values()}

    assert unread == set(f"{ONLY_ADD} {LIMIT_WHAT_WE_LACK}".split())
