"""The way to a model."""

import gc
from urllib.parse import urlsplit

import pytest

from tests.support.apis import of
from tests.support.proxies import SOCKS_CONNECTED, answering
from threadfork.models.model import MessageDone, ModelError
from threadfork.models.proxies import proxy_for

pytestmark = pytest.mark.anyio

FAR = {"base_url": "http://model.invalid/v1"}
ANSWER = b'data: {"choices":[{"delta":{"content":"far"},"finish_reason":"stop"}]}\n\n'


@pytest.fixture
def api():
    return "chat"


@pytest.mark.parametrize(
    ("url", "is_direct"),
    [
        *((f"http://{host}:1", True) for host in ("localhost", "127.8.0.1", "[::1]", "0.0.0.0")),
        *((f"https://{host}", True) for host in ("a.corp.invalid", "10.1.2.3", "one.invalid:8")),
        *((f"https://{host}", False) for host in ("xcorp.invalid", "11.0.0.1", "one.invalid")),
    ],
)
def test_loopback_and_what_no_proxy_lists_are_reached_directly(monkeypatch, url, is_direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.invalid:1")
    monkeypatch.setenv("NO_PROXY", ".corp.invalid, 10.0.0.0/8,one.invalid:8,[")

    assert proxy_for(urlsplit(url)) == (None if is_direct else "http://proxy.invalid:1")


async def test_a_loopback_model_works_whatever_the_proxy(ask, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "nonsense://")

    assert of(MessageDone, await ask()) == [MessageDone("done")]


@pytest.mark.parametrize("scheme", ["socks", "socks5", "socks5h"])
async def test_a_socks_proxy_carries_the_request(ask, monkeypatch, scheme):
    ask.table = FAR
    async with answering(b"\5\0", SOCKS_CONNECTED, b"HTTP/1.1 200 OK\r\n\r\n" + ANSWER) as address:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://{address}/")

        assert of(MessageDone, await ask()) == [MessageDone("far")]


@pytest.mark.parametrize(
    ("scheme", "reply"),
    [
        ("http", b"HTTP/1.1 407 No\r\n\r\nbad hunter22"),
        ("http", b"?\r\n\r\n"),
        ("socks5", b"?"),
        ("ftp", b""),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_proxys_error_names_it_without_its_password(ask, monkeypatch, scheme, reply):
    ask.table = FAR
    async with answering(reply) as address:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter22@{address}")

        with pytest.raises(ModelError, match=f"proxy {scheme}://{address}") as caught:
            await ask()

    assert "hunter22" not in caught.value.failure.message
    del caught
    gc.collect()  # httpcore leaves the socket of a failed SOCKS handshake to the collector
