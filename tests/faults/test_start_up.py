import json
import subprocess
import sys

INITIALIZE = {
    "id": 1,
    "method": "initialize",
    "params": {"clientInfo": {"name": "a", "version": "1"}},
}


def test_the_handshake_loads_neither_threads_nor_the_dispatcher(site):
    argv = [sys.executable, "-X", "importtime", "-m", "threadfork", "app-server"]
    with (site.root / "output").open("w+") as output:  # one file keeps the order of the two streams
        with subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=output, stderr=output, env=site.env, text=True
        ) as server:
            listing = {"id": 2, "method": "thread/loaded/list"}
            server.communicate(f"{json.dumps(INITIALIZE)}\n{json.dumps(listing)}\n")
        output.seek(0)
        before, _, after = output.read().partition('{"id":1,"result"')
    for module in ("threadfork.store.store", "threadfork.rpc.dispatch", "jsonrpcserver"):
        assert f" {module}\n" not in before
        assert f" {module}\n" in after
    assert " click\n" not in before + after
    assert '{"id":2,"result":{"data":[]' in after
