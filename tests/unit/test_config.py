import pytest

from threadfork.config.home import find_home
from threadfork.config.overrides import from_dotted, from_flags
from threadfork.config.source import ConfigSource
from threadfork.config.toml_file import ConfigError

GOOD = """\
model = "müller"
model_provider = "local"
notes = '''
request_max_retries = "only a note"
'''
[model_providers.other]
request_max_retries = 1
[model_providers.local]
base_url = "http://127.0.0.1:1/v1"
request_max_retries = 2
"""


@pytest.fixture(autouse=True)
def no_homes(monkeypatch):
    for name in ("THREADFORK_HOME", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)


def load(home, data, *flags, request=None):
    (home / "config.toml").write_bytes(data.encode() if isinstance(data, str) else data)
    return ConfigSource(home, from_flags(flags)).load(from_dotted(request or {}))


def test_the_home_is_found_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert find_home(None) == tmp_path / ".threadfork"
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    assert find_home(None) == tmp_path / "threadfork"
    monkeypatch.setenv("THREADFORK_HOME", "~/own")
    assert find_home(None) == tmp_path / "own"
    assert find_home("/flag/../x").as_posix() == "/x"


def test_the_home_s_file_lies_over_that_of_codex(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    (tmp_path / "config.toml").write_text(
        f'service_tier = "flex"\nsandbox_mode = "read-only"\n{GOOD}'
    )
    (tmp_path / "own").mkdir()
    own = 'model = "mine"\ndefault_permissions = ":workspace"\ncodex.ignore = ["service_tier"]'

    config = load(tmp_path / "own", own)

    assert (config.model, config.model_provider, config.service_tier) == ("mine", "local", None)
    assert (config.sandbox_mode, config.default_permissions) == (None, ":workspace")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    config = load(tmp_path, GOOD.replace("\n", newline).encode(encoding))

    assert (config.model, config.provider("local").request_max_retries) == ("müller", 2)


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        ('"müller"', "3", ":1: model: "),
        ('"müller"', "unquoted", ":1: model: "),
        ('"local"', '"typo"', ":2: model_provider: Model provider `typo` not found"),
        ("= 2", '= "sk-secret"', ":10: model_providers.local.request_max_retries: "),
        ("= 2", "= -1", ":10: model_providers.local.request_max_retries: "),
        ("= 2", '= "sk-secret', ":10: request_max_retries: "),
        ("http://", "sk-secret@", ":9: model_providers.local.base_url: should be an http"),
        ("notes", 'profile = "work"\nnotes', ":3: profile: there is no [profiles.work]"),
        ("= 2", "= 2\n[sandbox_workspace_write]\nwritable_roots = [\n1]", ":12: sandbox_workspace"),
    ],
)
def test_a_fault_names_its_file_line_and_key_but_no_value(tmp_path, old, new, where):
    with pytest.raises(ConfigError) as caught:
        load(tmp_path, GOOD.replace(old, new))

    assert f"{tmp_path}/config.toml{where}" in caught.value.message
    assert "sk-secret" not in caught.value.message


def test_a_file_in_another_encoding_is_refused_with_its_line(tmp_path):
    with pytest.raises(ConfigError, match=r"config\.toml:2: is not UTF-8"):
        load(tmp_path, f"\n{GOOD}".encode("latin-1"))


def test_a_profile_then_flags_then_a_request_override_the_file(tmp_path):
    text = f'profile = "work"\n{GOOD}[profiles.work]\nmodel = "of profile"\n'
    assert load(tmp_path, text).model == "of profile"
    assert load(tmp_path, text, "model=bare text").model == "bare text"
    assert load(tmp_path, text, "model=x", request={"model": "asked"}).model == "asked"
    assert load(tmp_path, text, 'model="x"', request={"model": None}).model == "x"

    flags = ("model_providers.local.stream_max_retries=9", 'model_providers."a.b".name=n')
    config = load(tmp_path, text, *flags)
    local = config.provider("local")
    assert (local.request_max_retries, local.stream_max_retries) == (2, 9)
    assert config.provider("a.b").name == "n"
    with pytest.raises(ConfigError, match=r"-c: model_context_window: "):
        load(tmp_path, text, "model_context_window=big")
