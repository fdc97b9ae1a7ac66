"""OAuth for remote MCP servers, through the SDK: the user's login, and the use of its tokens."""

import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qsl, urlsplit

import anyio
import httpx2
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)
from pydantic import ValidationError

from threadfork import __version__, limits
from threadfork.config.schema import McpServerConfig
from threadfork.models.proxies import http_client, is_loopback, proxy_for
from threadfork.tools.mcp import server
from threadfork.tools.mcp.logins import LoginFile
from threadfork.tools.mcp.server import McpFailure, Unauthorized

_HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "threadfork", "version": __version__},
}


@dataclass(slots=True)
class _Storage:
    """The SDK's view of a login. Nothing is written until there are tokens."""

    file: LoginFile
    client: OAuthClientInformationFull | None = None
    tokens: OAuthToken | None = None

    def load(self) -> None:
        stored = self.file.read()
        try:
            self.client = OAuthClientInformationFull.model_validate(stored.get("client"))
            self.tokens = OAuthToken.model_validate(stored.get("tokens"))
        except ValidationError:
            self.tokens = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client = client_info

    async def set_tokens(self, tokens: OAuthToken) -> None:
        assert self.client
        self.tokens = tokens
        values = {"client": self.client.model_dump(mode="json"), "tokens": tokens.model_dump()}
        with anyio.CancelScope(shield=True):  # the old refresh token may be void already
            await anyio.to_thread.run_sync(self.file.write, values)


def _metadata(redirect_uri: str) -> OAuthClientMetadata:
    return OAuthClientMetadata.model_validate(
        {
            "client_name": "threadfork",
            "redirect_uris": [redirect_uri],
            "token_endpoint_auth_method": "none",
        }
    )


class StoredLogin(OAuthClientProvider):
    """Sends the stored token, and refreshes it. It never begins a login."""

    def __init__(self, url: str, file: LoginFile) -> None:
        self.has_lapsed = False
        self._storage = _Storage(file)
        metadata = _metadata("http://127.0.0.1/callback")
        super().__init__(url, metadata, self._storage, select_scopes=self._lapse)

    def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        # Another connection may have refreshed them, and a refresh token may work only once.
        self._storage.load()
        self.context.current_tokens = self._storage.tokens
        self.context.client_info = self._storage.client
        return super().async_auth_flow(request)

    async def _lapse(self, offered: list[str]) -> list[str]:
        """Stop the SDK, which asks for scopes as the first step of a new login."""
        self.has_lapsed = True
        raise Unauthorized("its login has lapsed")


@dataclass(frozen=True, slots=True)
class LoginOptions:
    scopes: Sequence[str] | None
    seconds: int
    port: int  # of the callback, or 0 for any
    redirect_uri: str | None  # by default, that port on loopback


async def log_in(
    config: McpServerConfig, file: LoginFile, options: LoginOptions, show: Callable[[str], None]
) -> None:
    """Have the user log in at the page that `show` is given. Raises McpFailure."""
    if not (server.origin(config) and _is_private(config.url or "")):
        raise McpFailure("its `url` is not https, so its token could be read on the way")
    browser = _Browser(show)
    try:
        with anyio.fail_after(options.seconds):
            listener = await anyio.create_tcp_listener(
                local_host="127.0.0.1", local_port=options.port
            )
            async with listener, anyio.create_task_group() as tasks:
                tasks.start_soon(listener.serve, browser.receive)
                own = f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}/callback"
                await _authorize(config, file, options.redirect_uri or own, options.scopes, browser)
                tasks.cancel_scope.cancel()
    except TimeoutError:
        raise McpFailure(f"the login was not finished within {options.seconds} s") from None
    except Exception as error:
        leaf = server.leaf_of(error)
        # A parser's message would quote the reply, which may hold a token.
        said = "" if "validation error" in str(leaf) else server.quote(str(leaf), config)
        raise McpFailure(said or type(leaf).__name__) from None


async def _authorize(
    config: McpServerConfig,
    file: LoginFile,
    redirect_uri: str,
    scopes: Sequence[str] | None,
    browser: "_Browser",
) -> None:
    """Greet the server with no token. Its refusal sets the SDK's flow going."""

    async def select_scopes(offered: list[str]) -> list[str]:
        return offered if scopes is None else list(scopes)

    url, metadata, storage = config.url or "", _metadata(redirect_uri), _Storage(file)
    if client_id := config.oauth.get("client_id"):
        known = metadata.model_dump(mode="json") | {"client_id": client_id}
        storage.client = OAuthClientInformationFull.model_validate(known)
    provider = OAuthClientProvider(
        url,
        metadata,
        storage,
        browser.send_to,
        browser.result,
        select_scopes=select_scopes,
        generate_state=browser.new_state,
    )
    headers = server.headers(config) | {"accept": "application/json, text/event-stream"}
    hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": _HELLO}
    proxy, patience = proxy_for(urlsplit(url)), limits.CONNECT_SECONDS
    client = await anyio.to_thread.run_sync(
        partial(http_client, secure=True, proxy=proxy, timeout=patience)
    )
    client.event_hooks["request"].append(refuse_exposure)
    async with (
        client,
        client.stream("POST", url, json=hello, headers=headers, auth=provider) as reply,
    ):
        if storage.tokens is None:
            raise McpFailure(f"it asks for no login (HTTP {reply.status_code})")


class _Browser:
    """The user's part of a login: the page to visit, and the request that comes back from it."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._state = secrets.token_urlsafe(32)
        self._query: dict[str, str] = {}
        self._is_back = anyio.Event()

    async def new_state(self) -> str:
        return self._state

    async def send_to(self, url: str) -> None:
        if not _is_private(url):
            raise McpFailure("its login page is not an https address")
        self._show(url)

    async def result(self) -> AuthorizationCodeResult:
        await self._is_back.wait()
        query = self._query
        if "code" not in query:
            why = query.get("error_description") or query.get("error") or "no code came back"
            raise McpFailure(f"the login was refused: {why}")
        return AuthorizationCodeResult(code=query["code"], state=self._state, iss=query.get("iss"))

    async def receive(self, stream: SocketStream) -> None:
        """Answer one request. Only one that has the login's `state` ends the wait."""
        async with stream:
            with suppress(Exception):  # any program may connect, and say anything
                lines = BufferedByteReceiveStream(stream)
                head = await lines.receive_until(b"\r\n\r\n", limits.MCP_CALLBACK_BYTES)
                query = dict(parse_qsl(urlsplit(head.split()[1].decode()).query))
                if not secrets.compare_digest(query.get("state", ""), self._state):
                    await stream.send(_page("400 Bad Request", "This is not the login that waits."))
                    return
                self._query = query
                try:
                    await stream.send(_page("200 OK", "You can close this page, and go back."))
                finally:
                    self._is_back.set()


async def refuse_exposure(request: httpx2.Request) -> None:
    """Stop a code or a token from going in the clear, to an endpoint that a server has named."""
    if request.method == "POST" and not _is_private(str(request.url)):
        raise McpFailure("its login has an endpoint that is not https, so no token is sent there")


def _is_private(url: str) -> bool:
    """Whether a token or a password that goes to this address is safe on its way."""
    parts = urlsplit(url)
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))


def _page(status: str, text: str) -> bytes:
    head = f"HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {len(text)}"
    return f"{head}\r\nconnection: close\r\n\r\n{text}".encode()
