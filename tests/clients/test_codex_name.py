"""`threadfork link`, and the commands that set up what Codex's clients expect."""

import json
import subprocess

from tests.support.servers import THREADFORK
from threadfork import __version__


def test_the_link_answers_as_codex_and_never_replaces_another(cli, tmp_path):
    ours, theirs = tmp_path / "new/bin", tmp_path / "theirs"
    theirs.mkdir()
    (theirs / "codex").symlink_to("not-mounted/codex.js")

    cli(f"link {ours}")
    cli(f"link {ours}")
    cli(f"link {theirs}", code=1)

    assert (ours / "codex").samefile(THREADFORK)
    version = subprocess.check_output([ours / "codex", "--version"], text=True)
    assert version == f"codex-cli 0.177.3 (threadfork {__version__})\n"
    assert str((theirs / "codex").readlink()) == "not-mounted/codex.js"


def test_the_list_of_mcp_servers_holds_no_secret(cli, tmp_path):
    (tmp_path / "config.toml").write_text("""
        [mcp_servers.a]
        command = "x"
        args = ["--api-key", "hush", "--token=hush", "--port", "80"]
        env = { ANY = "hush" }
        [mcp_servers.b]
        url = "https://me:hush@example.com/hush?k=hush"
        http_headers = { Any = "hush" }
    """)

    listed = cli(f"mcp list --json --home {tmp_path}").stdout

    assert json.loads(listed)[0]["transport"]["args"][-2:] == ["--port", "80"]
    assert "hush" not in listed + cli(f"mcp list --home {tmp_path}").stdout
