"""The same client without `await`. Its event loop runs in a thread of its own.

with sync.spawn() as client:
    print(client.start().run("Hello").text)

The methods are made from those of the async classes. `sync.pyi` has their types, and
`clients/python/write_stub.py` writes it.
"""

import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

import threadfork_client as api
from threadfork_client import limits

_WRAPPERS: dict[type, type["_Blocking"]] = {}


class _Blocking:
    """Wraps an async object. It has the same attributes, and methods that block."""

    def __init__(self, portal: BlockingPortal, inner: Any) -> None:
        self._portal = portal
        self._inner = inner

    def __init_subclass__(cls, of: type) -> None:
        def blocking(method: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(method)
            def call(self: _Blocking, /, *args: Any, **kwargs: Any) -> Any:
                bound = partial(method, self._inner, *args, **kwargs)
                if inspect.isasyncgenfunction(method):
                    return self._each(bound())
                return self._wrapped(self._wait(bound))

            return call

        _WRAPPERS[of] = cls
        for name, member in vars(of).items():
            is_async = inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member)
            if is_async and not name.startswith("_"):
                setattr(cls, name, blocking(member))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or callable(value := getattr(self._inner, name)):
            raise AttributeError(f"{name!r} is not in the client without `await`")
        return value

    def __repr__(self) -> str:
        return repr(self._inner)

    def _wait(self, function: Callable[[], Awaitable[Any]]) -> Any:
        finished = threading.Event()

        async def call() -> Any:
            try:
                return await function()
            finally:
                finished.set()

        try:
            future = self._portal.start_task_soon(call)
        except RuntimeError:
            raise api.ServerClosed("the client is closed, or was called from `on_notice`") from None
        try:
            return future.result()
        finally:
            if future.cancel():  # after Ctrl-C: let `run` interrupt its turn before we disconnect
                finished.wait(limits.INTERRUPT_SECONDS)

    def _each(self, source: AsyncIterator[Any]) -> Iterator[Any]:
        return map(self._wrapped, iter(partial(self._wait, lambda: anext(source, None)), None))

    def _wrapped(self, value: Any) -> Any:
        wrapper = _WRAPPERS.get(type(value))
        return wrapper(self._portal, value) if wrapper else value


class TurnHandle(_Blocking, of=api.TurnHandle):
    def __iter__(self) -> Iterator[api.TurnEvent]:
        return self._each(self._inner)


class ThreadHandle(_Blocking, of=api.ThreadHandle):
    pass


class Client(_Blocking, of=api.Client):
    pass


def _blocking_opener(opener: Callable[..., Any]) -> Callable[..., Any]:
    @contextmanager
    @wraps(opener)
    def opened(*args: Any, **kwargs: Any) -> Iterator[Client]:
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(opener(*args, **kwargs)) as inner,
        ):
            yield Client(portal, inner)

    return opened


spawn = _blocking_opener(api.spawn)
connect = _blocking_opener(api.connect)
