"""Name, archive, unarchive and revert."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.handlers.history import backwards_cursors
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.threads import ThreadRevertParams, ThreadScoped, ThreadSetNameParams


@serves(methods.THREAD_NAME_SET)
async def set_name(call: Call, params: ThreadSetNameParams) -> JsonObject:
    await call.manager.editor.rename(call, inputs.thread_id(params.thread_id), params.name)
    return {}


@serves(methods.THREAD_ARCHIVE)
async def archive(call: Call, params: ThreadScoped) -> JsonObject:
    await call.manager.editor.archive(call, inputs.thread_id(params.thread_id, "session"))
    return {}


@serves(methods.THREAD_UNARCHIVE)
async def unarchive(call: Call, params: ThreadScoped) -> JsonObject:
    view = await call.manager.editor.unarchive(call, inputs.thread_id(params.thread_id, "session"))
    return {"thread": views.thread(view)}


@serves(methods.THREAD_REVERT)
async def revert(call: Call, params: ThreadRevertParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    view = await call.manager.editor.revert(call, thread_id, params.before_turn_id)
    return {"thread": views.thread(view), **backwards_cursors(view.info)}
