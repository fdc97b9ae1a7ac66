"""The MCP pool against real servers, over stdio and loopback HTTP."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anyio
import httpx2
import pytest

from tests.support import mcp_plain
from tests.support.fake_host import FakeHost
from tests.support.proxies import SOCKS_CONNECTED, answering
from threadfork import limits
from threadfork.config.schema import Config, McpServerConfig
from threadfork.history.items import ExternalCall, Image, Text, text_of
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.rpc.handlers.mcp import mcp_status
from threadfork.tools.mcp import McpPool
from threadfork.tools.tool import ToolError
from threadfork.tools.toolbox import Toolbox
from threadfork_protocol.mcp import McpServerStatus

pytestmark = pytest.mark.anyio

SECRET = "hunter2-hunter2"
SDK_SERVER = str(Path(mcp_plain.__file__).with_name("mcp_sdk.py"))  # importing it sets up logging


def plain(**table):
    return McpServerConfig(**mcp_plain.table(**table))


class Thread(FakeHost):
    def __init__(self, pool, cwd, **servers):
        super().__init__()
        self.lease = pool.lease()
        self.lease.connect(servers, str(cwd))

    async def names(self):
        return [tool.spec.name for tool in (await self.lease.tools())[0]]

    async def ask(self, question):
        self.questions.append(question)
        return {"action": "accept", "_meta": {"persist": "session"}}

    async def use(self, name, **arguments):
        tools = {tool.spec.name: tool for tool in (await self.lease.tools())[0]}
        return await tools[f"mcp__s__{name}"].run(self.invocation(arguments))

    async def about(self):
        return json.loads(text_of(await self.use("about")))

    async def status(self):
        (status,) = map(mcp_status, await self.lease.statuses())
        McpServerStatus.model_validate(status, extra="forbid", by_name=False)
        return status

    async def connected(self):
        await until(lambda status: status["runtimeStatus"] == "connected", self.status)


async def until(holds, ask):
    with anyio.fail_after(20):
        while not holds(await ask()):
            await anyio.wait_all_tasks_blocked()


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(limits, "MCP_WAIT_SECONDS", 30.0)


@pytest.fixture
async def pool(tmp_path):
    async with anyio.create_task_group() as tasks:
        yield McpPool(tasks, tmp_path)
        tasks.cancel_scope.cancel()


@contextmanager
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, SDK_SERVER, str(listener.fileno()), SECRET]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with process:
        try:
            yield origin, process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def origin():
    with http_server() as (origin, _):
        yield origin


def remote(url):
    return McpServerConfig(url=url, http_headers={"Authorization": f"Bearer {SECRET}"})


def test_the_sdk_is_not_imported_with_the_pool():
    code = "import sys, threadfork.tools.mcp; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_tools_are_paged_filtered_sorted_and_follow_changes(pool, tmp_path):
    config = plain(enabled_tools=["odd.name", "grow", "grown", "die"], disabled_tools=["die"])
    thread = Thread(pool, tmp_path, s=config, off=plain(enabled=False))
    assert await thread.names() == ["mcp__s__grow", "mcp__s__odd_name"]
    await thread.use("grow")
    assert await thread.names() == ["mcp__s__grow", "mcp__s__grown", "mcp__s__odd_name"]
    assert [status.state for status in await thread.lease.statuses()] == ["disabled", "connected"]


async def test_a_result_becomes_text_and_images_within_the_limit(pool, tmp_path):
    thread = Thread(pool, tmp_path, s=plain())
    image = {"type": "image", "mimeType": "image/png", "data": mcp_plain.PNG}
    given = {"content": [image, image | {"data": "AAAA"}], "structuredContent": {"n": 1}}
    parts = await thread.use("reply", **given)
    assert parts[:2] == (Text('{"n":1}'), Image("image/png", mcp_plain.PNG))
    assert parts[2].text.startswith("[left out")
    assert thread.call.item == ExternalCall(
        "call-1", "mcp", "s", "reply", given, "completed", parts
    )
    long = await thread.use("reply", content=[{"type": "text", "text": "x" * 300_000}])
    assert 0 < len(text_of(long).encode()) <= limits.TOOL_OUTPUT_BYTES


async def test_a_server_gets_only_the_variables_that_its_table_passes(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("PASSED", "yes")
    certificates = {"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"}
    for name in certificates:
        monkeypatch.setenv(name, "/company.pem")
    (tmp_path / "sub").mkdir()
    config = plain(env={"SET": "1"}, env_vars=["PASSED"], cwd="sub")
    about = await Thread(pool, tmp_path, s=config).about()
    assert "OPENAI_API_KEY" not in about["env"]
    assert certificates <= about["env"].keys()
    assert (about["env"]["SET"], about["env"]["PASSED"]) == ("1", "yes")
    assert about["cwd"] == str(tmp_path.resolve() / "sub")


async def test_errors_fail_the_item_and_hide_secrets(pool, tmp_path, capfd, caplog):
    thread = Thread(pool, tmp_path, s=plain(env={"SECRET": SECRET}))
    await thread.use("reply", isError=True, content=[{"type": "text", "text": f"no {SECRET}"}])
    assert (thread.call.item.status, thread.call.item.parts) == ("failed", (Text("no [hidden]"),))
    with pytest.raises(ToolError, match=r"bad key \[hidden\]$") as raised:
        await thread.use("refuse")
    assert thread.call.item.parts == (Text(str(raised.value)),)
    assert (capfd.readouterr().err, caplog.text) == ("", "")


async def test_a_call_that_times_out_is_cancelled_at_the_server(pool, tmp_path):
    thread = Thread(pool, tmp_path, s=plain(tool_timeout_sec=0.5))
    with pytest.raises(ToolError, match="timed out"):
        await thread.use("hang")
    assert (await thread.about())["cancelled"] == 1


async def test_an_interrupted_call_is_cancelled_at_the_server(pool, tmp_path):
    thread = Thread(pool, tmp_path, s=plain())
    await thread.names()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(thread.use, "hang")
        await thread.about()
        tasks.cancel_scope.cancel()
    assert (await thread.about())["cancelled"] == 1


async def test_a_server_that_dies_fails_the_call_and_comes_back(pool, tmp_path):
    thread = Thread(pool, tmp_path, s=plain(env={"SECRET": SECRET}))
    first = await thread.about()
    with pytest.raises(ToolError, match=r"exited with status 1.* crashed with \[hidden\]"):
        await thread.use("die")
    tools, (warning,) = await thread.lease.tools()
    assert "`s` failed" in warning
    assert len(tools) == len(mcp_plain.NAMES)
    await thread.connected()
    assert (await thread.about())["pid"] != first["pid"]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"command": "/absent/server"}, "could not run it"),
        ({"command": "sleep", "args": ["60"], "startup_timeout_sec": 0.05}, "did not start within"),
        ({"command": "sleep", "args": ["60"], "startup_timeout_ms": 50}, "within 0.05 s"),
        ({"command": "true", "environment_id": "far"}, "`environment_id`"),
        ({}, "either `command` or `url`"),
        ({"url": "ftp://127.0.0.1"}, "http or https"),
    ],
)
async def test_a_dead_server_is_reported_once_and_the_others_work(pool, tmp_path, table, said):
    thread = Thread(pool, tmp_path, dead=McpServerConfig(**table), s=plain())
    tools, (warning,) = await thread.lease.tools()
    assert said in warning
    assert len(tools) == len(mcp_plain.NAMES)
    assert (await thread.lease.tools())[1] == []


async def test_a_message_past_the_limit_ends_the_connection(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MCP_MESSAGE_BYTES", 1000)
    with pytest.raises(ToolError, match="larger than"):
        await Thread(pool, tmp_path, s=plain()).use("reply", padding="x" * 500_000)


async def test_a_slow_server_joins_a_later_turn(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MCP_WAIT_SECONDS", 0.0)
    os.mkfifo(gate := tmp_path / "gate")
    thread = Thread(pool, tmp_path, s=plain(env={"GATE": str(gate)}))
    tools, (warning,) = await thread.lease.tools()
    assert (tools, "still starting" in warning) == ([], True)
    await anyio.Path(gate).write_text("go")
    await thread.connected()
    assert "mcp__s__reply" in await thread.names()


async def test_a_turn_does_not_wait_for_a_retry(pool, tmp_path):
    (gate := tmp_path / "gate").write_text("fail")
    thread = Thread(pool, tmp_path, s=plain(env={"GATE": str(gate)}))
    (connection,) = thread.lease._held
    await until(bool, lambda: anyio.to_thread.run_sync(lambda: connection.failure))
    gate.unlink()
    os.mkfifo(gate)
    assert await thread.names() == []
    async with await anyio.open_file(gate, "w"):  # the retry has begun, and is held here
        assert "told to fail" in (await thread.status())["toolsError"]
    await thread.connected()


async def test_threads_share_a_server_until_the_last_lets_go(pool, tmp_path):
    one, two = Thread(pool, tmp_path, s=plain()), Thread(pool, tmp_path, s=plain())
    pid = (await one.about())["pid"]
    one.lease.close()
    two.lease.connect({"s": plain()}, str(tmp_path))
    assert (await two.about())["pid"] == pid
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as held:  # noqa: ASYNC230
        await two.use("spawn", fifo=str(fifo))
        two.lease.close()
        with anyio.fail_after(20):
            await anyio.wait_readable(held)  # at its end, when the server and its child are gone
        assert held.read() == b""


async def test_cancelling_the_pool_ends_a_server_that_ignores_sigterm(tmp_path):
    async with anyio.create_task_group() as tasks:
        thread = Thread(McpPool(tasks, tmp_path), tmp_path, s=plain())
        pid = (await thread.about())["pid"]
        await thread.use("spawn", fifo=os.devnull)
        tasks.cancel_scope.cancel()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_an_sdk_server_works_over_stdio(pool, tmp_path):
    config = McpServerConfig(command=sys.executable, args=[SDK_SERVER])
    assert await Thread(pool, tmp_path, s=config).use("add", a=1, b=2) == (Text("3"),)


async def test_an_http_server_is_called_and_described(pool, tmp_path, origin, monkeypatch):
    monkeypatch.setenv("MCP_TOKEN", SECRET)
    config = McpServerConfig(url=f"{origin}/mcp?key=1", bearer_token_env_var="MCP_TOKEN")
    thread = Thread(pool, tmp_path, s=config)
    assert await thread.use("add", a=1, b=2) == (Text("3"),)
    status = await thread.status()
    assert (status["authStatus"], status["httpOrigin"]) == ("bearerToken", origin)
    assert status["tools"]["add"]["inputSchema"]["required"] == ["a", "b"]
    assert status["resources"][0]["uri"] == "note://one"
    assert status["resourceTemplates"][0]["uriTemplate"] == "note://by/{name}"


async def test_a_server_without_the_handshake_works_and_is_followed(pool, tmp_path, origin):
    thread = Thread(pool, tmp_path, s=remote(f"{origin}/modern"))
    await thread.use("grow")
    await until(lambda names: "mcp__s__grown" in names, thread.names)


@pytest.mark.parametrize("table", [{}, {"bearer_token_env_var": SECRET}])
async def test_missing_credentials_are_reported_as_such(pool, tmp_path, origin, table):
    status = await Thread(pool, tmp_path, s=McpServerConfig(url=origin, **table)).status()
    assert (status["runtimeStatus"], status["authStatus"]) == (
        "authenticationRequired",
        "notLoggedIn",
    )
    assert SECRET not in status["toolsError"]


async def test_a_loopback_server_works_whatever_the_proxy(pool, tmp_path, origin, monkeypatch):
    monkeypatch.setenv("http_proxy", "nonsense://")
    monkeypatch.setenv("no_proxy", "")
    assert await Thread(pool, tmp_path, s=remote(f"{origin}/mcp")).use("add", a=1, b=2)


@pytest.mark.parametrize(
    ("scheme", "replies", "words"),
    [
        ("http", [b"HTTP/1.1 407 No\r\n\r\n"], "HTTP 407"),
        ("http", [b"hunter22\r\n\r\n"], "[hidden]"),
        ("socks", [b"\5\2", b"\1\0", SOCKS_CONNECTED, b"HTTP/1.1 418 No\r\n\r\n"], "HTTP 418"),
        ("ftp", [], "must be http"),
    ],
)
async def test_an_error_names_the_proxy(pool, tmp_path, monkeypatch, scheme, replies, words):
    async with answering(*replies) as address:
        monkeypatch.setenv("http_proxy", f"{scheme}://me:hunter22@{address}")
        monkeypatch.setenv("no_proxy", "")
        said = (await Thread(pool, tmp_path, s=remote("http://mcp.invalid")).status())["toolsError"]
    assert (words in said, address in said, "hunter22" in said) == (True, True, False)


async def test_a_call_to_an_http_server_that_has_gone_fails(pool, tmp_path):
    with http_server() as (origin, _):
        thread = Thread(pool, tmp_path, s=remote(origin))
        await thread.connected()
    with pytest.raises(ToolError, match="server is down"):
        await thread.use("add", a=1, b=2)
    assert (await thread.status())["runtimeStatus"] == "failed"


async def test_a_required_server_is_waited_for_however_slow(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MCP_WAIT_SECONDS", 0.0)
    os.mkfifo(gate := tmp_path / "gate")
    thread = Thread(pool, tmp_path, s=plain(required=True, env={"GATE": str(gate)}))
    assert await thread.names() == []

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.Path(gate).write_text, "go")
        await thread.lease.start_required()
        assert "mcp__s__reply" in await thread.names()


async def test_a_required_server_that_fails_is_refused_until_it_is_mended(pool, tmp_path):
    (gate := tmp_path / "gate").write_text("fail")
    servers = {
        "s": plain(required=True, env={"GATE": str(gate)}),
        "optional": McpServerConfig(command="/absent"),
        "off": McpServerConfig(command="/absent", required=True, enabled=False),
    }
    thread = Thread(pool, tmp_path, **servers)
    for _ in range(3):  # by the last, a retry in the background would be far off
        with pytest.raises(Refusal, match=r"start: `s`: [^`]*told to fail$"):
            await thread.lease.start_required()

    gate.unlink()
    await thread.lease.start_required()
    assert "mcp__s__reply" in await thread.names()


async def test_a_required_server_that_dies_stops_only_new_threads(pool, tmp_path):
    config = plain(required=True, env={"GATE": str(gate := tmp_path / "gate")})
    thread = Thread(pool, tmp_path, s=config)
    await thread.lease.start_required()
    gate.write_text("fail")
    with pytest.raises(ToolError):
        await thread.use("die")

    await thread.lease.start_required()
    with pytest.raises(Refusal):
        await Thread(pool, tmp_path, s=config).lease.start_required()


async def test_an_approval_for_the_session_ends_when_the_servers_table_changes(pool, tmp_path):
    thread = Thread(pool, tmp_path)
    for config, asked in [(plain(), 1), (plain(), 1), (plain(env={"STAGE": "live"}), 2)]:
        thread.lease.connect({"s": config}, str(tmp_path))
        await thread.about()
        assert len(thread.questions) == asked


async def test_a_tools_token_limit_cuts_only_what_the_model_reads(pool, tmp_path):
    thread = Thread(pool, tmp_path, s=plain(tools={"reply": {"output_token_limit": 20}}))
    told = text_of(await thread.use("reply", content=[{"type": "text", "text": "x" * 500}]))

    assert len(told.encode()) <= 20 * limits.BYTES_PER_TOKEN
    assert text_of(thread.call.item.parts) == "x" * 500


async def test_tools_that_are_omitted_from_direct_use_are_not_offered(pool, tmp_path):
    assert await Thread(pool, tmp_path, s=plain(omit_tools_from=["direct"])).names() == []
    assert await Thread(pool, tmp_path, s=plain(omit_tools_from=["code_mode"])).names()


async def test_a_variable_of_another_machine_is_not_taken_from_this(pool, tmp_path, monkeypatch):
    for name in ("NEAR", "FAR"):
        monkeypatch.setenv(name, "set")
    entries = [{"name": "NEAR", "source": "local"}, {"name": "FAR", "source": "remote"}]
    about = await Thread(pool, tmp_path, s=plain(env_vars=entries)).about()
    assert {"NEAR", "FAR"} & set(about["env"]) == {"NEAR"}


async def test_structured_content_reaches_the_model_once(pool, tmp_path):
    thread = Thread(pool, tmp_path, s=plain())
    for texts, structured, told in [
        (["Found 1"], {"ids": [7]}, '{"ids":[7]}\nFound 1'),
        (['{ "n": 1 }'], {"n": 1}, '{ "n": 1 }'),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        ([], {"result": []}, '{"result":[]}'),
    ]:
        content = [{"type": "text", "text": text} for text in texts]
        parts = await thread.use("reply", content=content, structuredContent=structured)
        assert text_of(parts) == told


async def test_a_tool_that_is_only_for_an_apps_interface_is_not_offered(pool, tmp_path):
    audiences = {"about": ["app"], "reply": ["app", "model"]}
    meta = json.dumps({name: {"ui": {"visibility": each}} for name, each in audiences.items()})
    config = plain(env={"META": meta}, enabled_tools=["about", "reply", "grow"])
    assert await Thread(pool, tmp_path, s=config).names() == ["mcp__s__grow", "mcp__s__reply"]


async def test_a_servers_instructions_are_told_once_however_its_tools_are_offered(
    pool, tmp_path, monkeypatch
):
    thread = Thread(pool, tmp_path, s=plain(env={"INSTRUCTIONS": "Log in first."}))
    tools, _ = await thread.lease.tools()

    def carriers(**settings):
        specs = Toolbox(Settings(**settings), [], tools, None).specs()
        return [spec.name for spec in specs if "Log in first." in spec.description]

    assert carriers() == ["mcp__s__about"]
    assert carriers(tool_allowlist=["mcp__s__reply"]) == ["mcp__s__reply"]
    monkeypatch.setattr(limits, "MCP_TOOLS_OFFERED", 1)
    assert carriers(selected_tools=["mcp__s__reply"]) == ["tool_search"]


@pytest.mark.parametrize("status", [404, 400])
async def test_calls_that_meet_an_expired_session_are_repeated(pool, tmp_path, origin, status):
    config = remote(f"{origin}/mcp")
    threads, sums = [Thread(pool, tmp_path, s=config) for _ in range(3)], []

    async def add(thread):
        sums.append(text_of(await thread.use("add", a=1, b=2)))

    await add(threads[0])
    async with httpx2.AsyncClient(headers=config.http_headers, trust_env=False) as client:
        await client.post(f"{origin}/forget/{status}")
    async with anyio.create_task_group() as tasks:
        for thread in threads:
            tasks.start_soon(add, thread)

    assert sums == ["3"] * 4
    assert (await threads[0].lease.tools())[1] == []


async def test_a_call_starts_a_server_that_is_down(pool, tmp_path):
    thread = Thread(pool, tmp_path, s=plain())
    for _ in range(3):  # by the last, a retry in the background would be far off
        with pytest.raises(ToolError, match="exited"):
            await thread.use("die")
    assert await thread.about()


async def test_an_invalid_table_fails_that_server_alone(pool, tmp_path):
    tables = {
        "a": mcp_plain.table(args=SECRET, bearer_token_env_var="A_TOKEN"),
        "b": mcp_plain.table(tools={"die": {"approval_mode": "ask"}}),
        "c": SECRET,
        "off": {"command": 5, "enabled": False},
        "s": mcp_plain.table(),
    }
    config = Config.model_validate({"mcp_servers": tables})

    tools, warnings = await Thread(pool, tmp_path, **config.mcp_servers).lease.tools()

    assert {tool.connection.name for tool in tools} == {"s"}
    causes = ["`args`", "`tools.die.approval_mode`", "should be a table"]
    assert all(cause in warning for cause, warning in zip(causes, warnings, strict=True))
    assert (SECRET in str(warnings), config.mcp_variables()) == (False, {"A_TOKEN"})
