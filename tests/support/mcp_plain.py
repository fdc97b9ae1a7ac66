"""A stdio MCP server with no SDK behind it: quick to start, and as sloppy as real ones are.

If the file that GATE names exists it is read first, so a FIFO holds the start; "fail" fails it.
HINTS holds the annotations of every tool, and META the `_meta` of some by name, as JSON. NOTE is
the text of its one resource. Given `elicit`, the tool `reply` asks that, and returns the answer.
"""

import base64
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

PNG = base64.b64encode(b"\x89PNG pixels").decode()
NAMES = ["reply", "about", "grow", "hang", "die", "refuse", "spawn", "odd.name"]
TOML = f"[mcp_servers.plain]\ncommand = '{sys.executable}'\nargs = ['-IS', '{__file__}']\n"
NOTE = {"uri": "note://one", "mimeType": "text/plain"}
RESOURCES = {"resources": {}} if "NOTE" in os.environ else {}
cancelled = []


def table(**more):
    """The config that starts this server."""
    return {"command": sys.executable, "args": ["-IS", __file__], **more}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def call(name, arguments):
    match name:
        case "reply" if "elicit" in arguments:
            send(id="asked", method="elicitation/create", params=arguments["elicit"])
            answers = (each for each in map(json.loads, sys.stdin) if each.get("id") == "asked")
            return text(next(answers).get("result"))
        case "reply":
            return arguments
        case "about":
            about = {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}
            return text(about | {"cancelled": len(cancelled)})
        case "grow":
            NAMES.append("grown")
            send(method="notifications/tools/list_changed")
            return text("ok")
        case "spawn":  # from here on, only SIGKILL ends either of them
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            subprocess.Popen(["sleep", "60"], stdout=os.open(arguments["fifo"], os.O_WRONLY))
            return text("ok")
        case "die":
            sys.exit(f"crashed with {os.environ.get('SECRET')}")
        case "refuse":
            raise ValueError(f"bad key {os.environ['SECRET']}")
    return None


def answer(method, params):
    match method:
        case "initialize":
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}} | RESOURCES,
                "serverInfo": {"name": "plain", "version": "1"},
                "instructions": os.environ.get("INSTRUCTIONS", ""),
            }
        case "tools/list":
            at = int(params.get("cursor", 0))
            tool = {"inputSchema": {}, "annotations": json.loads(os.environ.get("HINTS", "{}"))}
            meta = json.loads(os.environ.get("META", "{}"))
            page = {
                "tools": [{"name": n, "_meta": meta.get(n, {}), **tool} for n in NAMES[at:][:3]]
            }
            return page | ({"nextCursor": str(at + 3)} if NAMES[at + 3 :] else {})
        case "tools/call":
            return call(params["name"], params.get("arguments"))
        case "resources/list" if RESOURCES:
            return {"resources": [NOTE | {"name": "one"}]}
        case "resources/templates/list" if RESOURCES:
            return {"resourceTemplates": []}
        case "resources/read" if params["uri"] == NOTE["uri"]:
            return {"contents": [NOTE | {"text": os.environ["NOTE"]}]}
        case "notifications/cancelled":
            cancelled.append(params)
        case _ if not method.startswith("notifications/"):  # Codex would wait 10 s for silence
            raise ValueError(f"no method {method}")
    return None


def main():
    print("a banner, where only JSON belongs", flush=True)
    print("noise\n" * 50_000, file=sys.stderr)
    gate = Path(os.environ.get("GATE", "/absent"))
    if gate.exists() and gate.read_text() == "fail":
        sys.exit("told to fail")
    for line in sys.stdin:
        request = json.loads(line)
        try:
            if (result := answer(request["method"], request.get("params", {}))) is not None:
                send(id=request["id"], result=result)
        except ValueError as error:
            send(id=request["id"], error={"code": -32603, "message": str(error)})
    if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
        signal.pause()


if __name__ == "__main__":
    main()
