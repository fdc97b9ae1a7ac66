"""The manual's list of Codex's methods is whole, and says truly which of them are served."""

import re
import subprocess

from docs import write_codex_methods as manual
from tests.interop.programs import HERE
from tests.support.servers import Site


def test_the_manual_lists_each_method_of_codex_as_the_server_treats_it(tmp_path, model):
    (codex,) = HERE.glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex")
    with Site(tmp_path, model.url, lambda *_: None) as site:
        argv = [codex, "app-server", "generate-json-schema", "--experimental", "--out", "."]
        subprocess.run(argv, env=site.env, cwd=site.project, check=True)
        names, text = manual.names_in_schemas(site.project), manual.PAGE.read_text("utf-8")
        assert text == manual.page(names), "run `make schemas`"

        server = site.spawn()
        for name in names["ClientRequest"]:
            error = server.reply(server.send(name)).get("error", {})
            (listed,) = re.findall(rf"(?m)^\| `{name}` \| (served|refused)", text)
            assert listed == ("refused" if error.get("code") == -32601 else "served"), name
