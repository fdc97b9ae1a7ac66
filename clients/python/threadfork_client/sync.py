"""The same client without `await`. Its event loop runs in a thread of its own.

with sync.spawn() as client:
    print(client.start().run("Hello").text)
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from threadfork_client import client, process, sockets, threads, turns
from threadfork_client.errors import ServerClosed
from threadfork_protocol import methods
from threadfork_protocol.base import WireModel
from threadfork_protocol.opening import ThreadStartResponse
from threadfork_protocol.threads import Thread

A = ParamSpec("A")
T = TypeVar("T")
P = TypeVar("P", bound=WireModel)
R = TypeVar("R", bound=WireModel)


class _Blocking(Generic[T]):
    def __init__(self, portal: BlockingPortal, inner: T) -> None:
        self._portal = portal
        self._inner = inner

    def _wait(self, function: Callable[[], Awaitable[Any]]) -> Any:
        try:
            future = self._portal.start_task_soon(function)
        except RuntimeError:
            raise ServerClosed("the client is closed, or was called from `on_notice`") from None
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def _each(self, source: AsyncIterator[Any]) -> Iterator[Any]:
        async def step() -> Any:
            return await anext(source, None)

        while (value := self._wait(step)) is not None:
            yield value


def _plain(method: Callable[Concatenate[Any, A], Awaitable[T]]) -> Callable[Concatenate[Any, A], T]:
    @wraps(method)
    def call(self: _Blocking[Any], /, *args: A.args, **kwargs: A.kwargs) -> T:
        result: T = self._wait(partial(method, self._inner, *args, **kwargs))
        return result

    return call


def _handle(
    method: Callable[Concatenate[Any, A], Awaitable[Any]], wrap: Callable[[BlockingPortal, Any], T]
) -> Callable[Concatenate[Any, A], T]:
    @wraps(method)
    def call(self: _Blocking[Any], /, *args: A.args, **kwargs: A.kwargs) -> T:
        return wrap(self._portal, self._wait(partial(method, self._inner, *args, **kwargs)))

    return call


def _thread(portal: BlockingPortal, inner: threads.ThreadHandle) -> "ThreadHandle":
    return ThreadHandle(portal, inner)


class TurnHandle(_Blocking[turns.TurnHandle]):
    wait = _plain(turns.TurnHandle.wait)
    steer = _plain(turns.TurnHandle.steer)
    interrupt = _plain(turns.TurnHandle.interrupt)

    @property
    def id(self) -> str:
        return self._inner.id

    def __iter__(self) -> Iterator[turns.TurnEvent]:
        return self._each(self._inner)

    def text(self) -> Iterator[str]:
        return self._each(self._inner.text())


class ThreadHandle(_Blocking[threads.ThreadHandle]):
    send = _handle(threads.ThreadHandle.send, TurnHandle)
    shell = _handle(threads.ThreadHandle.shell, TurnHandle)
    compact = _handle(threads.ThreadHandle.compact, TurnHandle)
    fork = _handle(threads.ThreadHandle.fork, _thread)
    run = _plain(threads.ThreadHandle.run)
    interrupt = _plain(threads.ThreadHandle.interrupt)
    tree = _plain(threads.ThreadHandle.tree)
    diff = _plain(threads.ThreadHandle.diff)
    merge = _plain(threads.ThreadHandle.merge)
    remove_workspace = _plain(threads.ThreadHandle.remove_workspace)
    checkpoints = _plain(threads.ThreadHandle.checkpoints)
    restore = _plain(threads.ThreadHandle.restore)
    revert = _plain(threads.ThreadHandle.revert)
    read = _plain(threads.ThreadHandle.read)
    rename = _plain(threads.ThreadHandle.rename)
    archive = _plain(threads.ThreadHandle.archive)
    unarchive = _plain(threads.ThreadHandle.unarchive)
    delete = _plain(threads.ThreadHandle.delete)
    repair = _plain(threads.ThreadHandle.repair)
    resume = _plain(threads.ThreadHandle.resume)
    release = _plain(threads.ThreadHandle.release)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def info(self) -> Thread:
        return self._inner.info

    @property
    def opened(self) -> ThreadStartResponse | None:
        return self._inner.opened

    @property
    def warnings(self) -> list[str]:
        return self._inner.warnings

    def __repr__(self) -> str:
        return repr(self._inner)

    def stream(self, prompt: turns.Prompt) -> Iterator[str]:
        return self._each(self._inner.stream(prompt))


class Client(_Blocking[client.Client]):
    start = _handle(client.Client.start, _thread)
    thread = _handle(client.Client.thread, _thread)
    threads = _plain(client.Client.threads)
    workspaces = _plain(client.Client.workspaces)

    def request(self, method: methods.Request[P, R], params: P) -> R:
        result: R = self._wait(partial(self._inner.request, method, params))
        return result

    def pages(self, method: methods.Request[P, R], params: P) -> Iterator[R]:
        return self._each(self._inner.pages(method, params))


def _opening(
    opener: Callable[A, AbstractAsyncContextManager[client.Client]],
) -> Callable[A, AbstractContextManager[Client]]:
    @contextmanager
    @wraps(opener)
    def opened(*args: A.args, **kwargs: A.kwargs) -> Iterator[Client]:
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(opener(*args, **kwargs)) as inner,
        ):
            yield Client(portal, inner)

    return opened


spawn = _opening(process.spawn)
connect = _opening(sockets.connect)
