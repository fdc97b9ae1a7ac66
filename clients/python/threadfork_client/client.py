"""The client, and the two ways to get one: `spawn` and `connect`."""

import os
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import IO, Any, Unpack

import anyio
from anyio.abc import ByteStream

from threadfork_client import limits
from threadfork_client.callbacks import Callbacks, OnApproval, Tools
from threadfork_client.connection import Notice, NoticeQueue, P, R
from threadfork_client.errors import CannotConnect
from threadfork_client.questions import OnElicitation, OnQuestion
from threadfork_client.session import OnNotice, Session
from threadfork_client.threads import Settings, ThreadHandle, as_params
from threadfork_protocol import methods, remotes
from threadfork_protocol.account import LoginAccountParams
from threadfork_protocol.base import Empty
from threadfork_protocol.blame import (
    ThreadBlameParams,
    ThreadBlameResponse,
    ThreadWhyParams,
    ThreadWhyResponse,
)
from threadfork_protocol.library import ThreadSearchParams, ThreadSearchResult
from threadfork_protocol.session import ClientInfo, InitializeCapabilities, InitializeParams
from threadfork_protocol.starting import ThreadStartParams
from threadfork_protocol.threads import Thread, ThreadListParams, ThreadReadParams
from threadfork_protocol.tries import Comparison, ComparisonScoped, TryListParams
from threadfork_protocol.workspaces import ThreadWorkspace, WorkspaceListParams


class Client:
    """Starts and finds threads on one server. Any number of tasks may use it at once."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def start(
        self,
        name: str | None = None,
        *,
        on_approval: OnApproval | None = None,
        tools: Tools = (),
        ephemeral: bool = False,
        source: str | None = None,
        **settings: Unpack[Settings],
    ) -> ThreadHandle:
        """A new thread. Its forks inherit its callbacks. `source` labels who made it."""
        callbacks = Callbacks().changed(list(tools) or None, on_approval)
        specs = callbacks.specs
        params = ThreadStartParams(
            dynamic_tools=specs, ephemeral=ephemeral, thread_source=source, **as_params(settings)
        )
        opened = await self.request(methods.THREAD_START, params)
        thread = ThreadHandle(self._session, opened.thread, opened)
        self._session.callbacks[thread.id] = callbacks
        if name is not None:
            await thread.rename(name)
        return thread

    async def thread(
        self, thread_id: str, *, on_approval: OnApproval | None = None, tools: Tools | None = None
    ) -> ThreadHandle:
        """A stored thread, loaded only if a turn needs it. `tools` replace those that it has."""
        params = ThreadReadParams(thread_id=thread_id)
        thread = ThreadHandle(
            self._session, (await self.request(methods.THREAD_READ, params)).thread
        )
        if tools is not None and thread.id in self._session.subscribed:
            await thread.resume(tools=tools)  # its other handles will not load it again
            tools = None
        callbacks = self._session.callbacks_of(thread.id).changed(tools, on_approval)
        if callbacks != Callbacks():
            self._session.callbacks[thread.id] = callbacks
        return thread

    async def threads(
        self,
        *,
        archived: bool = False,
        cwd: str | os.PathLike[str] | None = None,
        search: str | None = None,
        limit: int | None = None,
        sub_agents: bool = False,
    ) -> list[Thread]:
        """Stored threads, the last changed first. `search` looks in names and previews.

        Sub-agents are among them only with `sub_agents`.
        """
        params = ThreadListParams(
            archived=archived,
            search_term=search,
            source_kinds=["vscode", "subAgent"] if sub_agents else None,
            sort_key="updated_at",
            limit=min(limit or limits.PAGE, limits.PAGE),
            **as_params({"cwd": cwd}),
        )
        found: list[Thread] = []
        async for page in self.pages(methods.THREAD_LIST, params):
            found += page.data
            if limit is not None and len(found) >= limit:
                break
        return found[:limit]

    async def search(
        self,
        words: str,
        *,
        archived: bool = False,
        cwd: str | os.PathLike[str] | None = None,
        since: int | None = None,
        distinct: bool = True,
    ) -> list[ThreadSearchResult]:
        """The threads that hold all the words, the last changed first. `since` is a Unix time."""
        params = ThreadSearchParams(
            search_term=words,
            archived=archived,
            updated_since=since,
            distinct=distinct,
            source_kinds=["vscode", "subAgent"],
            sort_key="updated_at",
            limit=limits.PAGE,
            **as_params({"cwd": cwd}),
        )
        return [
            hit async for page in self.pages(methods.THREAD_SEARCH, params) for hit in page.data
        ]

    async def blame(
        self, path: str | os.PathLike[str], line: int | None = None
    ) -> ThreadBlameResponse:
        """The turns that wrote a file's lines, or one of them. People's lines have none."""
        params = ThreadBlameParams(path=_absolute(path), line=line)
        return await self.request(methods.THREAD_BLAME, params)

    async def fork_author(
        self, path: str | os.PathLike[str], line: int, question: str | None = None
    ) -> ThreadHandle:
        """Fork the turn that wrote a line. The fork's `opened` has its `author` and a `prompt`."""
        params = ThreadWhyParams(path=_absolute(path), line=line, question=question)
        opened = await self.request(methods.THREAD_WHY, params)
        return ThreadHandle(self._session, opened.thread, opened)

    async def why(
        self, path: str | os.PathLike[str], line: int, question: str | None = None
    ) -> str:
        """Ask the agent that wrote a line about it, in a read-only fork, and return its answer."""
        fork = await self.fork_author(path, line, question)
        assert isinstance(fork.opened, ThreadWhyResponse)
        return (await fork.run(fork.opened.prompt)).text

    async def remote_threads(
        self, remote: str | None = None, cwd: str | os.PathLike[str] = "."
    ) -> remotes.RemoteThreadListResponse:
        """The threads on a git remote. `cwd` is in the project whose remotes and logins count."""
        params = remotes.RemoteThreadListParams(remote=remote, cwd=_absolute(cwd))
        return await self.request(methods.REMOTE_THREAD_LIST, params)

    async def pull(
        self, thread_id: str, remote: str | None = None, cwd: str | os.PathLike[str] = "."
    ) -> remotes.ThreadPullResponse:
        """Fetch a thread into the clone at `cwd`, whose own files do not change."""
        params = remotes.ThreadPullParams(remote=remote, thread_id=thread_id, cwd=_absolute(cwd))
        return await self.request(methods.THREAD_PULL, params)

    async def delete_remote_thread(
        self, thread_id: str, remote: str | None = None, cwd: str | os.PathLike[str] = "."
    ) -> None:
        """Take a thread off a git remote."""
        params = remotes.RemoteThreadDeleteParams(
            remote=remote, thread_id=thread_id, cwd=_absolute(cwd)
        )
        await self.request(methods.REMOTE_THREAD_DELETE, params)

    async def workspaces(self, *, details: bool = False) -> list[ThreadWorkspace]:
        """The workspaces of forks, also of archived and deleted ones. `details` are slow to get."""
        params = WorkspaceListParams(limit=limits.PAGE, details=details)
        pages = self.pages(methods.WORKSPACE_LIST, params)
        return [workspace async for page in pages for workspace in page.data]

    async def login(self, api_key: str) -> None:
        """Store an OpenAI API key in the server's home, for the turns of OpenAI's models."""
        params = LoginAccountParams(type="apiKey", api_key=api_key)
        await self.request(methods.ACCOUNT_LOGIN_START, params)

    async def logout(self) -> None:
        """Remove the stored key."""
        await self.request(methods.ACCOUNT_LOGOUT, Empty())

    async def comparisons(
        self,
        *,
        thread: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        limit: int | None = None,
    ) -> list[Comparison]:
        """The stored results of `try_`, newest first, without their tries' `details`."""
        size = min(limit or limits.PAGE, limits.PAGE)
        params = TryListParams(thread_id=thread, limit=size, **as_params({"cwd": cwd}))
        found: list[Comparison] = []
        async for page in self.pages(methods.TRY_LIST, params):
            found += page.data
            if limit is not None and len(found) >= limit:
                break
        return found[:limit]

    async def comparison(self, comparison_id: str) -> Comparison:
        """One stored result of `try_`, whole."""
        params = ComparisonScoped(comparison_id=comparison_id)
        return (await self.request(methods.TRY_READ, params)).comparison

    async def request(self, method: methods.Request[P, R], params: P) -> R:
        """Call any method in `threadfork_protocol.methods`."""
        return await self._session.connection.request(method, params)

    async def pages(self, method: methods.Request[P, R], params: P) -> AsyncIterator[R]:
        """Each page of a list, from `params.cursor` on."""
        async for page in self._session.connection.pages(method, params):
            yield page

    @contextmanager
    def notifications(self) -> Iterator[AsyncIterator[Notice]]:
        """Every notification from now on, until the server closes."""
        self._session.readers.add(queue := NoticeQueue())
        if self._session.connection.closed:
            queue.close()
        try:
            yield queue
        finally:
            self._session.readers.remove(queue)
            queue.close()


@asynccontextmanager
async def spawn(
    *,
    home: str | os.PathLike[str] | None = None,
    config: str | Sequence[str] = (),
    command: str | os.PathLike[str] | Sequence[str] | None = None,
    env: Mapping[str, str] | None = None,
    stderr: IO[Any] | None = None,
    on_approval: OnApproval | None = None,
    on_notice: OnNotice | None = None,
    on_question: OnQuestion | None = None,
    on_elicitation: OnElicitation | None = None,
) -> AsyncIterator[Client]:
    """Run a server, and give a client that has made the handshake.

    `config` holds `key=value` overrides. `command` is a program, or a list of it and its
    arguments; by default, the threadfork that is installed beside this package. `env` is added to
    this process's environment. On leaving, the server stores its running turns as interrupted and
    exits.
    """
    if isinstance(config, Mapping):
        raise TypeError('config is a list of text, such as ["model=gpt-5"]')
    if isinstance(command, str | os.PathLike):
        command = [os.fspath(command)]
    overrides = [config] if isinstance(config, str) else config
    argv = [*(command or (sys.executable, "-P", "-m", "threadfork")), "app-server"]
    argv += ["--home", os.fspath(home)] if home else []
    argv += [word for setting in overrides for word in ("-c", setting)]
    # In a session of its own, Ctrl-C does not reach it. It ends with its input, however we end.
    try:
        process = await anyio.open_process(
            argv, stderr=stderr, env={**os.environ, **(env or {})}, start_new_session=True
        )
    except OSError as error:
        raise CannotConnect(f"cannot start {argv[0]}: {error.strerror}") from None
    assert process.stdin
    assert process.stdout
    session = Session(
        process.stdout, process.stdin, on_approval, on_notice, on_question, on_elicitation
    )
    async with process, session.connection.running():
        try:
            yield await _initialize(session)
        finally:
            with anyio.move_on_after(limits.EXIT_SECONDS, shield=True):
                with suppress(OSError, anyio.BrokenResourceError):
                    await process.stdin.aclose()
                await process.wait()
            if process.returncode is None:
                process.kill()


@asynccontextmanager
async def connect(
    url: str,
    *,
    token: str | None = None,
    on_approval: OnApproval | None = None,
    on_notice: OnNotice | None = None,
    on_question: OnQuestion | None = None,
    on_elicitation: OnElicitation | None = None,
) -> AsyncIterator[Client]:
    """Give a client of the server at `ws://HOST:PORT`, `wss://…` or `unix://PATH`.

    On leaving, the server and its running turns go on.
    """
    async with AsyncExitStack() as stack:
        try:
            with anyio.fail_after(limits.CONNECT_SECONDS):
                stream = await stack.enter_async_context(await _open_socket(url, token))
            attached = attach(stream, on_approval, on_notice, on_question, on_elicitation)
            client = await stack.enter_async_context(attached)
        except (OSError, anyio.BrokenResourceError, anyio.EndOfStream) as error:
            raise CannotConnect(f"cannot connect to {url}: {_why(error)}") from None
        yield client


@asynccontextmanager
async def attach(
    stream: ByteStream,
    on_approval: OnApproval | None = None,
    on_notice: OnNotice | None = None,
    on_question: OnQuestion | None = None,
    on_elicitation: OnElicitation | None = None,
) -> AsyncIterator[Client]:
    """Give a client of the server at the other end of an open stream."""
    session = Session(stream, stream, on_approval, on_notice, on_question, on_elicitation)
    async with session.connection.running():
        with anyio.fail_after(limits.CONNECT_SECONDS):
            client = await _initialize(session)
        yield client


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.join(os.getcwd(), path)  # `abspath` would cut a link out of `link/..`


async def _initialize(session: Session) -> Client:
    info = ClientInfo(name="threadfork_client", version=version("threadfork"))
    capabilities = InitializeCapabilities(experimental_api=True, fork_api=True)
    hello = InitializeParams(client_info=info, capabilities=capabilities)
    await session.connection.request(methods.INITIALIZE, hello)
    return Client(session)


async def _open_socket(url: str, token: str | None) -> ByteStream:
    if url.startswith(("ws://", "wss://")):
        from threadfork_client.websocket import open_websocket  # websockets is slow to load

        return await open_websocket(url, token)
    if url.startswith("unix://") and (path := url.removeprefix("unix://")):
        return await anyio.connect_unix(os.path.expanduser(path))  # noqa: ASYNC240
    raise CannotConnect(f"expected ws://HOST:PORT, wss://HOST:PORT or unix://PATH, not {url!r}")


def _why(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {limits.CONNECT_SECONDS} s"
    for cause in (error, error.__cause__):
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
    return str(error) or "the connection was closed"
