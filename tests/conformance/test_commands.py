import base64
import os
import shutil
import signal

import anyio
import pytest

from tests.support.needs import needs_bubblewrap
from tests.support.shells import lifeline

FREE = {"type": "dangerFullAccess"}
WORKSPACE = {"type": "workspaceWrite", "excludeSlashTmp": True, "excludeTmpdirEnvVar": True}
DELTA = "command/exec/outputDelta"


def begin(server, script, **params):
    params = {"sandboxPolicy": FREE, **params}
    return server.send("command/exec", command=["/bin/sh", "-c", script], **params)


def run(server, script, **params):
    return server.result(begin(server, script, **params))


def encoded(data):
    return base64.b64encode(data).decode()


def streamed(server, process_id):
    deltas = (each for each in server.notices(DELTA) if each["processId"] == process_id)
    return b"".join(base64.b64decode(each["deltaBase64"]) for each in deltas)


def test_a_command_is_answered_with_its_output_within_its_limits(site):
    server = site.spawn(env={"GONE": "here"})
    done = run(server, "echo $NEW $GONE; pwd >&2; exit 3", env={"NEW": "new", "GONE": None})
    assert done == {"exitCode": 3, "stdout": "new\n", "stderr": f"{site.project}\n"}
    assert run(server, "echo abcdef", outputBytesCap=3)["stdout"] == "abc"
    assert run(server, "exec sleep 1000", timeoutMs=20)["exitCode"] == 124


@pytest.mark.every_transport
def test_input_and_output_are_streamed_in_order(server):
    request = begin(server, "cat", processId="a", streamStdin=True, streamStdoutStderr=True)
    pieces = [b"\xff" * 200_000, b"end"]
    for piece in pieces:
        server.send("command/exec/write", processId="a", deltaBase64=encoded(piece))
    server.call("command/exec/write", processId="a", closeStdin=True)
    assert server.result(request) == {"exitCode": 0, "stdout": "", "stderr": ""}
    assert streamed(server, "a") == b"".join(pieces)

    run(server, "seq 100000", processId="b", streamStdoutStderr=True, outputBytesCap=4)
    assert streamed(server, "b") == b"1\n2\n"
    assert server.notices(DELTA)[-1]["capReached"]


def test_a_terminal_is_resized_and_terminated(server):
    script = "stty size; read line; stty size"
    request = begin(server, script, processId="a", tty=True, size={"rows": 10, "cols": 20})
    server.notice(DELTA)
    server.call("command/exec/resize", processId="a", size={"rows": 30, "cols": 40})
    server.call("command/exec/write", processId="a", deltaBase64=encoded(b"\n"))
    server.result(request)
    assert streamed(server, "a").split() == [b"10", b"20", b"30", b"40"]

    request = begin(server, "exec sleep 1000", processId="b", tty=True, disableTimeout=True)
    server.call("command/exec/terminate", processId="b")
    assert server.result(request)["exitCode"] != 0


@pytest.mark.extension
def test_a_request_that_makes_no_sense_is_refused(server):
    begin(server, "exec sleep 1000", processId="a")
    true = {"command": ["true"], "sandboxPolicy": FREE}
    for method, params, reason in [
        ("", {"command": []}, "invalid-input"),
        ("", {**true, "tty": True}, "invalid-input"),
        ("", {**true, "timeoutMs": 0, "disableTimeout": True}, "conflicting-params"),
        ("", {**true, "processId": "a"}, "process-exists"),
        ("", {**true, "command": ["/missing"]}, "cannot-start"),
        ("", {**true, "cwd": "missing"}, "cannot-start"),
        ("", {**true, "env": {"a=b": "c"}}, "cannot-start"),
        ("/write", {"processId": "a", "deltaBase64": "é"}, "invalid-input"),
        ("/write", {"processId": "a", "deltaBase64": "YQ=="}, "input-closed"),
        ("/resize", {"processId": "a", "size": {"rows": 1, "cols": 1}}, "invalid-input"),
        ("/terminate", {"processId": "b"}, "process-not-found"),
    ]:
        assert server.refusal(f"command/exec{method}", **params).reason == reason, params
    server.call("command/exec/terminate", processId="a")


@needs_bubblewrap
@pytest.mark.extension
def test_a_command_is_confined_and_gets_no_key(site):
    server = site.spawn(env={"OPENAI_API_KEY": "secret"})
    script = f"echo $OPENAI_API_KEY; cat {site.config}; touch made"
    by_config = run(server, script, sandboxPolicy=None)
    assert (by_config["exitCode"], by_config["stdout"]) == (1, "\n")
    assert run(server, script, sandboxPolicy=WORKSPACE)["exitCode"] == 0


@needs_bubblewrap
@pytest.mark.extension
def test_a_command_that_cannot_be_confined_is_refused(server):
    folders = [
        each for each in ("/usr/bin", *os.get_exec_path()) if shutil.which("bwrap", path=each)
    ]
    policy = {**WORKSPACE, "writableRoots": folders}  # so that no bwrap can be trusted
    refusal = server.refusal("command/exec", command=["true"], sandboxPolicy=policy)
    assert refusal.reason == "no-sandbox"


@pytest.mark.extension
@pytest.mark.parametrize(
    ("policy", "stop"),
    [
        (FREE, None),
        (FREE, signal.SIGKILL),
        pytest.param(WORKSPACE, signal.SIGKILL, marks=needs_bubblewrap),
    ],
)
@pytest.mark.every_transport
def test_a_command_and_its_children_end_with_the_server(site, server, policy, stop):
    with lifeline(site.project) as line:
        params = {"processId": "a", "streamStdoutStderr": True, "disableTimeout": True}
        begin(server, f"{line.child}; wait", sandboxPolicy=policy, **params)
        server.notice(DELTA)
        assert server.stop(stop) == (-stop if stop else 0)
        assert anyio.run(line.cut)
