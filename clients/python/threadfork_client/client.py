"""The client: where threads come from."""

import os
from collections.abc import Callable
from typing import Any, Unpack

from threadfork_client import limits
from threadfork_client.callbacks import Callbacks, OnApproval, Tools
from threadfork_client.errors import ServerClosed
from threadfork_client.session import Session
from threadfork_client.settings import Settings, as_params
from threadfork_client.threads import ThreadHandle
from threadfork_protocol import methods
from threadfork_protocol.inputs import TextInput
from threadfork_protocol.opening import ThreadForkParams, ThreadResumeParams
from threadfork_protocol.starting import ThreadStartParams, TurnStartParams
from threadfork_protocol.threads import Thread, ThreadListParams, ThreadReadParams, ThreadScoped
from threadfork_protocol.turns import Turn
from threadfork_protocol.workspaces import ThreadWorkspace, WorkspaceListParams


class Client(Session):
    """Get one from `spawn` or `connect`. Any number of tasks may use it at once."""

    async def start(
        self,
        name: str | None = None,
        *,
        on_approval: OnApproval | None = None,
        tools: Tools = (),
        ephemeral: bool = False,
        **settings: Unpack[Settings],
    ) -> ThreadHandle:
        """A new thread. Its forks inherit its callbacks."""
        callbacks = Callbacks.of(on_approval, tools)
        specs = [tool.spec for tool in callbacks.tools.values()] or None
        params = ThreadStartParams(dynamic_tools=specs, ephemeral=ephemeral, **as_params(settings))
        opened = await self.request(methods.THREAD_START, params)
        thread = ThreadHandle(self, opened.thread, opened)
        self._callbacks[thread.id] = callbacks
        if name is not None:
            await thread.rename(name)
        return thread

    async def thread(
        self, thread_id: str, *, on_approval: OnApproval | None = None, tools: Tools = ()
    ) -> ThreadHandle:
        """A stored thread, loaded only if a turn needs it. `tools` serve those it began with."""
        params = ThreadReadParams(thread_id=thread_id)
        thread = ThreadHandle(self, (await self.request(methods.THREAD_READ, params)).thread)
        if (callbacks := Callbacks.of(on_approval, tools)) != Callbacks():
            self._callbacks[thread.id] = callbacks
        return thread

    async def threads(
        self,
        *,
        archived: bool = False,
        cwd: str | os.PathLike[str] | None = None,
        search: str | None = None,
        limit: int | None = None,
    ) -> list[Thread]:
        """Stored threads, the last changed first. `search` looks in names and previews."""
        params = ThreadListParams(
            archived=archived,
            search_term=search,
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

    async def workspaces(self) -> list[ThreadWorkspace]:
        """The workspaces of forks, also of archived and deleted ones."""
        pages = self.pages(methods.WORKSPACE_LIST, WorkspaceListParams(limit=limits.PAGE))
        return [workspace async for page in pages for workspace in page.data]

    # The methods below take and give the protocol's own objects, in place of handles.

    async def start_thread(self, *, cwd: str | None = None, model: str | None = None) -> Thread:
        params = ThreadStartParams(cwd=cwd, model=model)
        return (await self.request(methods.THREAD_START, params)).thread

    async def resume_thread(self, thread_id: str) -> Thread:
        params = ThreadResumeParams(thread_id=thread_id, exclude_turns=True)
        return (await self.request(methods.THREAD_RESUME, params)).thread

    async def fork_thread(
        self, thread_id: str, *, name: str | None = None, last_turn_id: str | None = None
    ) -> Thread:
        params = ThreadForkParams(
            thread_id=thread_id, name=name, last_turn_id=last_turn_id, exclude_turns=True
        )
        return (await self.request(methods.THREAD_FORK, params)).thread

    async def read_thread(self, thread_id: str) -> Thread:
        """The thread with all its turns. The other methods leave `turns` empty."""
        params = ThreadReadParams(thread_id=thread_id, include_turns=True)
        return (await self.request(methods.THREAD_READ, params)).thread

    async def archive_thread(self, thread_id: str) -> None:
        await self.request(methods.THREAD_ARCHIVE, ThreadScoped(thread_id=thread_id))

    async def unarchive_thread(self, thread_id: str) -> Thread:
        params = ThreadScoped(thread_id=thread_id)
        return (await self.request(methods.THREAD_UNARCHIVE, params)).thread

    async def run_turn(
        self, thread_id: str, text: str, *, on_text: Callable[[str], Any] | None = None
    ) -> Turn:
        """Run a turn to its end, and return it with its items. Check its `status`."""
        params = TurnStartParams(thread_id=thread_id, input=[TextInput(text=text)])
        with self.notifications() as notices:
            turn_id = (await self.request(methods.TURN_START, params)).turn.id
            items = []
            async for notice in notices:
                if notice.params.get("turnId") == turn_id:
                    if on_text and notice.method == methods.AGENT_MESSAGE_DELTA.name:
                        on_text(notice.params["delta"])
                    elif completed := notice.read(methods.ITEM_COMPLETED):
                        items.append(completed.item)
                elif (ended := notice.read(methods.TURN_COMPLETED)) and ended.turn.id == turn_id:
                    return ended.turn.model_copy(update={"items": items, "items_view": "full"})
        raise ServerClosed("the server closed during the turn")
