"""Plays the session in `docs/protocol.md` against a real server."""

import json
import re
from pathlib import Path

from tests.support.model import completed, says
from tests.support.needs import needs_bubblewrap
from tests.support.shapes import OUR_BUNDLE, OurBundle
from tests.support.tooling import results, will_call
from threadfork_protocol import methods

PAGE = Path(__file__).parents[2] / "docs/protocol.md"
PLACEHOLDER = re.compile(r"[A-Z]{3,}\d?")


def messages():
    blocks = re.findall(r"^```jsonl\n(.*?)^```", PAGE.read_text("utf-8"), re.S | re.M)
    return re.findall(r"^([<>]) (.*\n(?: .*\n)*)", "".join(blocks), re.M)


def fits(shown, real, names):
    """Whether the real value has all that is shown. A new placeholder is added to `names`."""
    match shown, real:
        case dict(), dict():
            return all(key in real and fits(shown[key], real[key], names) for key in shown)
        case list(), list() if len(shown) == len(real):
            return all(fits(*pair, names) for pair in zip(shown, real, strict=True))
        case str(), str() if PLACEHOLDER.fullmatch(shown):
            return names.setdefault(shown, real) == real
    return shown == real


def schema_of(sent, received):
    """Where the bundle has the schema of a request, or of the result in a reply."""
    if "method" in sent:
        return "/$defs/ClientRequest"
    (asked,) = (each for each in received if "method" in each and each.get("id") == sent["id"])
    return f"/$defs/{methods.SERVER_REQUESTS[asked['method']].result.__name__}"


@needs_bubblewrap
def test_the_server_says_what_the_page_shows_in_that_order(site, model, project):
    model.script(*says("Hello!"), completed())
    will_call(model, "exec_command", {"cmd": "ls", "shell": "/bin/sh"}, "c1")
    model.script(*says("Only a.txt."), completed())
    will_call(model, "ticket", {"number": 7}, "c2")
    model.script(*says("It says that the parser is slow."), completed())
    server, names = site.spawn(initialize=False), {"FOLDER": str(project)}
    bundle = OurBundle(OUR_BUNDLE)

    for direction, text in messages():
        if direction == ">":
            sent = json.loads(PLACEHOLDER.sub(lambda found: names[found[0]], text))
            bundle.check(schema_of(sent, server.log), sent.get("result", sent), "the page")
            server.write(json.dumps(sent).encode())
            continue
        shown = json.loads(text)
        while not fits(shown, real := server.take(lambda _: True), dict(names)):
            is_skipped = "id" not in real and real["method"] != "turn/completed"
            assert is_skipped, f"the page shows {shown}, but the server went on to {real}"
        fits(shown, real, names)

    assert "FORK" in names
    assert results(model.requests[-1])[-1] == "The parser is slow"
