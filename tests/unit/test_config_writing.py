import tomllib

import pytest

from threadfork.config.secrecy import public
from threadfork.config.source import ConfigSource
from threadfork.config.writing import parse_edit, write
from threadfork.refusal import Refusal

TEXT = """\
# My settings
model = "old"  # the usual one

[first]
a = 1  # stays
b = { x = 1, y = 2 }

# About the second
[second]
c = 3
"""


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    return tmp_path / "config.toml"


@pytest.fixture
def own(theirs):
    (theirs.parent / "home").mkdir()
    return theirs.parent / "home/config.toml"


def save(own, key, value, *, merge=False, file=None, flags=None):
    edits = [parse_edit(key, value, merge=merge)]
    return write(ConfigSource(own.parent, flags or {}), edits, file, None)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be")]
)
def test_only_the_edited_bytes_change(own, mark, encoding, ending):
    def saved(text):
        return (mark + text.replace("\n", ending)).encode(encoding)

    own.write_bytes(saved(TEXT))

    save(own, "model", "né")
    save(own, "second.d", 4)

    assert own.read_bytes() == saved(TEXT.replace("old", "né") + "d = 4\n")


@pytest.mark.parametrize(
    ("key", "value", "merge", "first"),
    [
        ("first", {"b": {"x": 5}}, True, {"a": 1, "b": {"x": 5, "y": 2}}),
        ("first", {"a": 1, "b": {"z": {"w": 5}}}, False, {"a": 1, "b": {"z": {"w": 5}}}),
        ("first.b.x", None, False, {"a": 1, "b": {"y": 2}}),
        ("first.b", [{"n": "a\nb"}], False, {"a": 1, "b": [{"n": "a\nb"}]}),
        ('first."/p.q".r', True, False, {"a": 1, "b": {"x": 1, "y": 2}, "/p.q": {"r": True}}),
        ("first", None, False, None),
        ("first", "flat", False, "flat"),
    ],
)
def test_an_edit_merges_replaces_or_deletes_and_spares_its_neighbours(
    own, key, value, merge, first
):
    own.write_text(TEXT)

    save(own, key, value, merge=merge)

    text = own.read_text()
    assert {"first": None} | tomllib.loads(text) == tomllib.loads(TEXT) | {"first": first}
    assert text.count("# About the second") == 1
    assert ("# stays" in text) == isinstance(first, dict)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("model", 3, "model: Input should be a valid string"),
        ("model_provider", "nope", "`nope` not found"),
        ("profiles.idle.sandbox_mode", "open", "profiles.idle.sandbox_mode"),
        ("model.name", "x", "`model` is not a table"),
        ("a..b", 1, "none empty"),
        ("list", [None], "cannot hold null"),
    ],
)
def test_a_bad_edit_is_refused_even_if_a_flag_would_hide_it(own, theirs, key, value, cause):
    theirs.write_text(TEXT)

    with pytest.raises(Refusal, match=cause):
        save(own, key, value, flags={"model": "flagged"})

    assert list(own.parent.iterdir()) == []


@pytest.mark.parametrize("linked", [False, True])
def test_a_write_leaves_the_rest_to_codexs_file_and_its_later_edits(
    own, theirs, linked, monkeypatch
):
    theirs.write_text(TEXT)
    if linked:
        monkeypatch.delenv("CODEX_HOME")
        monkeypatch.setenv("HOME", str(own.parent))
        (own.parent / ".codex").symlink_to(theirs.parent)
        own.symlink_to(theirs)

    save(own, "model", "new", file=str(theirs))
    save(own, "first", {"b": {"x": 1}})
    assert theirs.read_text() == TEXT
    theirs.write_text(TEXT.replace("c = 3", "c = 4").replace("x = 1", "x = 7"))

    tree = ConfigSource(own.parent, {}).layers().tree()
    assert (tree["model"], tree["first"], tree["second"]) == ("new", {"b": {"x": 7}}, {"c": 4})
    assert own.lstat().st_mode & 0o777 == 0o600


def test_a_home_that_is_codexs_is_not_written(theirs):
    with pytest.raises(Refusal, match="Codex's file"):
        save(theirs, "model", "new")


def test_a_link_to_another_file_is_written_through(own, tmp_path):
    (tmp_path / "dotfile").write_text(TEXT)
    own.symlink_to(tmp_path / "dotfile")

    save(own, "model", "new")

    assert (tmp_path / "dotfile").read_text() == TEXT.replace("old", "new")


def test_a_bad_value_can_be_mended_but_a_file_that_is_not_toml_is_left(own):
    own.write_text("model = 3")
    assert save(own, "model", "new").config().model == "new"

    own.write_text("model = ")
    with pytest.raises(Refusal, match=r"config\.toml:1"):
        save(own, "model", "new")
    assert own.read_text() == "model = "


SERVERS = """\
[mcp_servers.a]
command = "run"
args = ["--token", "secret"]
env = { KEY = "secret" }

[mcp_servers.b]
url = "https://example.test/secret"
enabled = false
"""


@pytest.mark.parametrize("merge", [False, True])
def test_writing_back_what_was_read_keeps_what_was_hidden(own, merge):
    own.write_text(SERVERS)
    read = public(tomllib.loads(SERVERS))["mcp_servers"]
    read["b"]["enabled"] = True
    read["a"]["command"] = "go"

    save(own, "mcp_servers", read | {"c": {"command": "new"}}, merge=merge)

    changed = SERVERS.replace("false", "true").replace("run", "go")
    assert own.read_text() == changed + '\n[mcp_servers.c]\ncommand = "new"\n'


@pytest.mark.parametrize(
    ("value", "servers"),
    [
        ({"a": {"args": None, "env": {"B": "c"}}}, {"a": {"env": {"B": "c"}}}),
        ({"b": {"url": "http://other.test"}}, {"b": {"url": "http://other.test"}}),
    ],
)
def test_a_hidden_key_goes_if_it_is_named_or_its_entry_goes(own, value, servers):
    own.write_text(SERVERS)
    assert save(own, "mcp_servers", value).own.values == {"mcp_servers": servers}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("web_search", "disabled"),
        ("plan_mode_reasoning_effort", "high"),
        ("model_instructions_file", "/a.md"),
        ("skills", {"config": [{"path": "/a", "enabled": False}]}),
        ("tools", {"view_image": False}),
        ("model_providers", {"a": {"max_output_tokens": 9}}),
        ("desktop", {"on": False, "pane": {"width": 0, "zoom": 1.5}}),
    ],
)
def test_a_harmless_setting_reads_back(own, key, value):
    assert public(save(own, key, value).own.values)[key] == value


def test_a_clients_own_text_and_numbers_that_json_lacks_stay_hidden():
    assert public({"desktop": {"a": "secret", "b": ["secret"], "c": float("inf")}}) == {
        "desktop": {}
    }


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ('[mcp_servers.a]\ncommand = "x"\n', "mcp_servers.a", None),
        ('[mcp_servers.a]\ncommand = "x"\n', "mcp_servers", {}),
        ('[mcp_servers.a]\n[mcp_servers.a.env]\nA = "x"\n', "mcp_servers.a", None),
        ("[mcp_servers.a]\n[other]\n[mcp_servers.b]\n", "mcp_servers", {}),
        ("features.a = true\n", "features.a", None),
        ("features.a = true\nfeatures.b = true\n", "features", {}),
        ("features.a = true\n", "features", {"a": None}),
        ("a.b.c = 1\n", "a.b.c", None),
    ],
)
def test_the_last_child_of_a_table_with_no_header_can_be_removed(own, text, key, value):
    own.write_text('model = "m"\n' + text)

    left = save(own, key, value).own.values

    assert {name: item for name, item in left.items() if item} == {"model": "m"}


def test_an_invalid_mcp_table_is_not_written_and_blocks_no_other_edit(own):
    own.write_text("[mcp_servers.a]\ncommand = 5\n")
    assert save(own, "mcp_servers.b.command", "b").config().mcp_servers["b"].command == "b"
    with pytest.raises(Refusal, match="`args`"):
        save(own, "mcp_servers.b.args", "-v")
