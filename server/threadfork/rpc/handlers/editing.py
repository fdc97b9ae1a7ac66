"""Name, metadata, archive, unarchive, revert, repair and delete."""

import re

from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.handlers.history import backwards_cursors
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.threads import (
    ThreadDeleteParams,
    ThreadMetadataUpdateParams,
    ThreadRevertParams,
    ThreadScoped,
    ThreadSetNameParams,
)

_URL_CREDENTIALS = re.compile(r"(?i)(?<=^https://)[^/]*@|(?<=://)[^/:]*:[^/]*@|(?<=^http://)[^/]*@")


@serves(methods.THREAD_NAME_SET)
async def set_name(call: Call, params: ThreadSetNameParams) -> JsonObject:
    await call.manager.rename(call, inputs.thread_id(params.thread_id), params.name)
    return {}


@serves(methods.THREAD_METADATA_UPDATE)
async def update_metadata(call: Call, params: ThreadMetadataUpdateParams) -> JsonObject:
    if params.project_id:
        raise Refusal("not-supported", "this server has no projects to assign a thread to")
    patch = (
        params.git_info.model_dump(exclude_unset=True, by_alias=False) if params.git_info else {}
    )
    if not patch and params.project_id is None:
        raise Refusal("invalid-input", "thread metadata update must include at least one field")
    if any(value is not None and not value.strip() for value in patch.values()):
        raise Refusal("invalid-input", "a gitInfo field must not be empty; a null clears it")
    if url := patch.get("origin_url"):
        patch["origin_url"] = _URL_CREDENTIALS.sub("", url)
    view = await call.manager.set_git_info(inputs.thread_id(params.thread_id), patch)
    return {"thread": views.thread(view)}


@serves(methods.THREAD_ARCHIVE)
async def archive(call: Call, params: ThreadScoped) -> JsonObject:
    await call.manager.archive(call, inputs.thread_id(params.thread_id, "session"))
    return {}


@serves(methods.THREAD_UNARCHIVE)
async def unarchive(call: Call, params: ThreadScoped) -> JsonObject:
    view = await call.manager.unarchive(call, inputs.thread_id(params.thread_id, "session"))
    return {"thread": views.thread(view)}


@serves(methods.THREAD_REVERT)
async def revert(call: Call, params: ThreadRevertParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    view = await call.manager.revert(call, thread_id, params.before_turn_id)
    return {"thread": views.thread(view), **backwards_cursors(view.info)}


@serves(methods.THREAD_REPAIR)
async def repair(call: Call, params: ThreadScoped) -> JsonObject:
    view, accepted = await call.manager.repair(inputs.thread_id(params.thread_id))
    return {"thread": views.thread(view, holes=accepted)}


@serves(methods.THREAD_DELETE)
async def delete(call: Call, params: ThreadDeleteParams) -> JsonObject:
    if params.saved_side_chat_ids:
        raise Refusal(
            "not-supported", "this server has no side chats; delete each thread by its id"
        )
    await call.manager.delete(call, inputs.thread_id(params.thread_id))
    return {}
